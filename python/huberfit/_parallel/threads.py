"""Python tasks on the core's threads, so that nesting and Ctrl-C are handled once."""

import os
import sys
from collections.abc import Callable, Sequence
from numbers import Integral

from huberfit._core.runtime import parallel_for


def get_thread_count(n_jobs: int | None) -> int:
    """Resolve scikit-learn's `n_jobs`: −1 is every core, −2 all but one.

    None is the `n_jobs` of an enclosing `joblib.parallel_config`, or else one thread.
    """
    if n_jobs is None and (joblib := sys.modules.get("joblib.parallel")):
        n_jobs = joblib.get_active_backend()[1]
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a non-zero integer or None, not {n_jobs!r}")
    if n_jobs > 0:
        return int(n_jobs)
    from joblib import cpu_count

    # joblib and Dask set OMP_NUM_THREADS to the number of cores per worker.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    core_count = min(cpu_count(), int(limit)) if limit.isdigit() else cpu_count()
    return max(int(core_count + 1 + n_jobs), 1)


def parallel_map[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None
) -> list[Result]:
    """Return [function(task) for task in tasks], concurrently where `function` releases the GIL."""
    results: dict[int, Result] = {}

    def run_task(index: int) -> None:
        results[index] = function(tasks[index])

    parallel_for(len(tasks), get_thread_count(n_jobs), run_task)
    return [results[index] for index in range(len(tasks))]
