"""Threads, forks, Ctrl-C, memory and start-up, across the library."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import huberfit
from huberfit import _core
from huberfit._parallel.threads import get_thread_count, parallel_map
from huberfit.datasets import make_expression, make_regression


def run_threaded_fits(_=None):
    X, y, _ = make_regression(120, 20)
    design, expression, _ = make_expression(100, 300)
    return np.concatenate(
        [
            huberfit.AdaptiveHuberRegressor().fit(X, y).coef_,
            huberfit.HuberLassoCV(n_jobs=2, alphas=20).fit(X, y).coef_,
            huberfit.MMRegressor(n_jobs=2).fit(X[:, :3], y).coef_,
            huberfit.fit_many(design, expression, n_jobs=2).coef.ravel(),
        ]
    )


def run_python(code, **environment):
    command, environment = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_concurrent_calls_give_identical_results():
    expected = run_threaded_fits()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(run_threaded_fits, range(4)):
            assert_array_equal(result, expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_process_gives_identical_results():
    expected = run_threaded_fits()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(run_threaded_fits).get(timeout=120), expected)


def test_joblib_workers_divide_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = joblib.Parallel(n_jobs=2)(joblib.delayed(get_thread_count)(-1) for _ in range(2))
    assert counts == [max(joblib.cpu_count() // 2, 1)] * 2


def test_nested_loops_start_no_more_threads():
    def collect_thread_ids(_):
        return set(parallel_map(lambda _: threading.get_ident(), range(50), n_jobs=4))

    assert [len(threads) for threads in parallel_map(collect_thread_ids, range(2), n_jobs=2)] == [
        1,
        1,
    ]


def test_task_error_propagates_to_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda task: 1 / task, range(-50, 50), n_jobs=2)


def test_sigint_interrupts_a_long_fit():
    X, y, _ = make_regression(2000, 20)
    estimator = huberfit.RANSACRegressor(
        max_trials=10**9, stop_probability=1, residual_threshold=1e-3, n_jobs=2
    )
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux reports it")
@pytest.mark.parametrize(
    ("estimator", "shape", "copies"),
    [
        ("AdaptiveHuberRegressor()", (50_000, 200), 0.25),
        ("HuberLassoCV(alphas=10, cv=10, n_jobs=2)", (200, 50_000), 1),
    ],
)
def test_peak_memory_is_bounded_by_input_size(estimator, shape, copies):
    process = run_python(f"""
import re, numpy as np, huberfit
def get_peak_memory():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
model, rng = huberfit.{estimator}, np.random.default_rng(0)
X = rng.random({shape})
y = 9 * X[:, 0] + rng.standard_t(3, len(X))
before = get_peak_memory()
model.fit(X, y)
print((get_peak_memory() - before) / X.nbytes)""")
    assert float(process.stdout) < copies


def test_help_loads_no_numerical_library():
    process = run_python("""
import sys, huberfit.cli
huberfit.cli.main(["--help"], standalone_mode=False)
print(sorted({"numpy", "scipy", "sklearn", "pandas", "pyarrow"} & set(sys.modules)))""")
    assert "gwas" in process.stdout
    assert process.stdout.endswith("[]\n")


def test_environment_variable_selects_simd_level():
    code, lowest = "from huberfit import _core; print(_core.level)", _core.usable_levels[-1]
    assert run_python(code, HUBERFIT_LEVEL=lowest).stdout.strip() == lowest
    assert "HUBERFIT_LEVEL may be one of" in run_python(code, HUBERFIT_LEVEL="sse9").stderr


def test_missing_extra_names_the_install_command():
    process = run_python("import sys; sys.modules['matplotlib'] = None; import huberfit.plot")
    assert 'pip install ".[plot]"' in process.stderr
