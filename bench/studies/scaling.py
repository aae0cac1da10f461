"""How time and peak memory grow at ten times the size, and the Ctrl-C latency. Linux only.

python -m bench.studies.scaling [--only TEXT]
"""

import argparse
import ctypes
import multiprocessing
import os
import re
import subprocess
import time
import warnings
from pathlib import Path

import numpy as np

import huberfit
from huberfit.datasets import make_regression


def make_fit_function(name, make_target=lambda X, y: y, **options):
    return lambda X, y: getattr(huberfit, name)(**options).fit(X, make_target(X, y))


def make_responses(X, y):
    return y[:, None] * np.linspace(-1, 1, 5) + X[:, :5]


TALL, WIDE = [(100_000, 20), (1_000_000, 20)], [(200, 20_000), (200, 200_000)]
DEFAULT_ESTIMATORS = (
    "AdaptiveHuberRegressor MEstimator LTSRegressor SEstimator MMRegressor RANSACRegressor"
)
WORKLOADS = [
    *((name, make_fit_function(name), TALL) for name in DEFAULT_ESTIMATORS.split()),
    ("TheilSenRegressor", make_fit_function("TheilSenRegressor"), TALL),
    ("absolute loss", make_fit_function("MEstimator", loss="absolute"), TALL),
    ('leverage="filter"', make_fit_function("AdaptiveHuberRegressor", leverage="filter"), TALL),
    ("fit and summary", lambda X, y: huberfit.AdaptiveHuberRegressor().fit(X, y).summary(), TALL),
    ("HuberLasso", make_fit_function("HuberLasso"), TALL),
    ("HuberLasso", make_fit_function("HuberLasso"), WIDE),
    ("HuberLassoCV", make_fit_function("HuberLassoCV"), TALL),
    ("HuberLassoCV", make_fit_function("HuberLassoCV"), WIDE),
    ("GeneralizedHuberRegressor", make_fit_function("GeneralizedHuberRegressor"), TALL),
    ("HuberClassifier", make_fit_function("HuberClassifier", lambda X, y: y > 0), TALL),
    ("HuberClassifier", make_fit_function("HuberClassifier", lambda X, y: y > 0), WIDE),
    (
        "LowRankHuberRegressor",
        make_fit_function("LowRankHuberRegressor", make_responses),
        [(20_000, 20), (200_000, 20)],
    ),
    (
        "KernelHuberRegressor",
        make_fit_function("KernelHuberRegressor"),
        [(20_000, 5), (200_000, 5)],
    ),
    (
        "fit_many, 5 responses",
        lambda X, y: huberfit.fit_many(X, make_responses(X, y), test=0),
        TALL,
    ),
    ("huber_cov", lambda X, y: huberfit.huber_cov(X), TALL),
]


def read_status_megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_workload(index, shape):
    """Return CPU seconds, peak additional megabytes, and the latency of a SIGINT sent halfway."""
    warnings.simplefilter("ignore")
    run_workload = WORKLOADS[index][1]
    run_workload(*make_regression(200, 10)[:2])
    X, y, _ = make_regression(*shape, informative=5, errors="t2.1", seed=77)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    baseline_memory, start = read_status_megabytes("VmRSS"), time.process_time()
    run_workload(X, y)
    seconds, peak = time.process_time() - start, read_status_megabytes("VmHWM") - baseline_memory
    return (
        seconds,
        peak,
        measure_interrupt_latency(lambda: run_workload(X, y), seconds / 2) if seconds > 1 else None,
    )


def measure_interrupt_latency(call, delay):
    """Another process sends the signal, since a call that holds the GIL would delay a thread."""
    signal_time = time.perf_counter() + delay
    with subprocess.Popen(f"sleep {delay}; kill -INT {os.getpid()}", shell=True):
        try:
            call()
            time.sleep(delay)
        except KeyboardInterrupt:
            return time.perf_counter() - signal_time


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the workloads whose names contain this")
    name_filter = parser.parse_args().only
    print("| Work | Larger X | Time | Growth | Extra memory / X | Growth | Ctrl-C |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for index, (name, _, shapes) in enumerate(WORKLOADS):
            if name_filter not in name:
                continue
            small, large = (pool.apply(measure_workload, (index, shape)) for shape in shapes)
            rows, features = shapes[1]
            cells = [
                name,
                f"{rows:,} × {features:,}",
                f"{large[0]:.2g} s" if large[0] < 10 else f"{large[0]:.0f} s",
                f"{large[0] / small[0]:.0f}×",
                f"{large[1] * 2**20 / (8 * rows * features):.2f}",
                f"{large[1] / small[1]:.0f}×",
                "" if large[2] is None else f"{large[2]:.2f} s",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
