"""Functions that run on a worker, and apply one round's task to the values stored there."""

import asyncio
from collections.abc import Callable
from typing import Any

from huberfit.distributed.inputs import Partition, load_partition

type Task = Callable[[Any], Any]


class ValueLostError(Exception):
    """A worker has died, or no longer holds a value that it had."""


async def run_on_local_values(
    task: Task, keys: dict[str, list[Any]], dask_worker: Any
) -> list[Any]:
    """Call task(value) for each of this worker's keys, on the worker's thread pool."""
    semaphore, loop = asyncio.Semaphore(dask_worker.state.nthreads), asyncio.get_running_loop()

    async def run_on_value(key: Any) -> Any:
        async with semaphore:
            if key not in dask_worker.data:
                raise ValueLostError
            return await loop.run_in_executor(dask_worker.executor, task, dask_worker.data[key])

    return await asyncio.gather(*map(run_on_value, keys[dask_worker.address]))


def load_and_run(task: Task | None, *source: Any) -> Any:
    partition = load_partition(*source)
    return partition if task is None else task(partition)


def run_memoised(token: str, task: Task, partition: Partition) -> Any:
    """Return task(partition), cached under `token`. The cache holds one entry."""
    if token not in partition.memo:
        partition.memo.clear()
        partition.memo[token] = task(partition)
    return partition.memo[token]


def apply_in_sequence(first: Task, second: Task, value: Any) -> Any:
    return second(first(value))
