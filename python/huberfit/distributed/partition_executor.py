"""Runs a task on each partition's worker, and records the network traffic."""

import asyncio
import concurrent.futures
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4
from weakref import WeakSet

from huberfit._linear.regression_data import RowsUnavailableError
from huberfit._parallel.dask_client import connect_client
from huberfit._parallel.threads import get_thread_count, parallel_map
from huberfit._utils.extras import require_extra
from huberfit.distributed.inputs import PartitionSource, is_future, is_lazy, load_partition
from huberfit.distributed.worker_tasks import (
    Task,
    ValueLostError,
    apply_in_sequence,
    load_and_run,
    run_memoised,
    run_on_local_values,
)

with require_extra("distributed"):
    import dask
    from distributed.system import MEMORY_LIMIT

    from distributed import Client, futures_of, wait

type TaskRunner = Callable[[Task], list[Any]]

_MAX_RESIDENT_FRACTION = 0.25  # of memory; larger data are reloaded in each pass
_POLL_SECONDS = 0.5


@dataclass
class Traffic:
    passes: int = 0  # over X
    rounds: int = 0  # exchanges with the partitions, including those over cached residuals
    bytes: int = 0  # of the pickled requests and results


class PartitionCache:
    """A value per partition, computed on first use and stored on the partition's worker.

    Tasks are sent directly to those workers, bypassing the scheduler. That is several times
    faster, and prevents work stealing from moving rows or residuals. If a worker is lost, the
    values are recomputed.
    """

    def __init__(
        self, executor: PartitionExecutor, compute_values: Callable[[], list[Any]]
    ) -> None:
        self._executor, self._compute_values = executor, compute_values
        self._values: list[Any] = []
        self._addresses: list[str] = []
        executor.caches.add(self)

    def clear(self) -> None:
        self._values = []

    def run(self, task: Task, indices: Sequence[int] | None = None) -> list[Any]:
        while True:
            try:
                return self._executor.record_traffic(task, self._run_once(task, indices))
            except ValueLostError:
                self._executor.clear_caches()

    def _run_once(self, task: Task, indices: Sequence[int] | None) -> list[Any]:
        executor = self._executor
        if not self._values:
            values = self._compute_values()
            self._values, self._addresses = values, executor.locate_futures(values)
        selected_indices = indices or range(len(self._values))
        if executor.client is None:
            return parallel_map(task, [self._values[k] for k in selected_indices], executor.n_jobs)
        keys = defaultdict(list)
        for k in selected_indices:
            keys[self._addresses[k]].append(self._values[k].key)
        results = {
            address: iter(worker_results)
            for address, worker_results in executor.run_on_workers(task, keys).items()
        }
        return [next(results[self._addresses[k]]) for k in selected_indices]


class PartitionExecutor:
    """The partitions of one fit. `client` is a client, a scheduler's address or None."""

    def __init__(self, sources: list[PartitionSource], client: Any, n_jobs: int | None) -> None:
        self.n_jobs, self.traffic = n_jobs, Traffic()
        self.caches: WeakSet[PartitionCache] = WeakSet()
        self._sources = sources
        self._resident: PartitionCache | None = None
        self._memoised_token = ""  # identifies the residuals that the partitions cache
        self._pinned_workers: set[str] = set()
        self._futures = futures_of(list(sources[0]))
        self._cluster = client or (
            self._futures[0].client if self._futures else _get_default_client()
        )
        self.client: Any = None
        if all(is_future(source.X) or not is_lazy(source.X) for source in sources):
            self._resident = PartitionCache(self, self._load_partitions)

    @contextmanager
    def open_session(self) -> Iterator[None]:
        """Connect for a series of passes; on exit, release all values cached on the cluster."""
        with ExitStack() as stack:
            if isinstance(self._cluster, str):
                self.client = stack.enter_context(connect_client(self._cluster))
            elif self._cluster is None or self._cluster.status == "running":
                self.client = self._cluster
            elif self._futures or not self.traffic.rounds:
                raise RowsUnavailableError("the Dask client has been closed")
            try:
                yield
            finally:
                self.client = None
                self.clear_caches()

    def clear_caches(self) -> None:
        self._memoised_token = ""
        self._pinned_workers.clear()
        for cache in list(self.caches):
            cache.clear()

    def __len__(self) -> int:
        return len(self._sources)

    def cache_if_small(self, byte_count: float) -> None:
        """Keep the partitions in memory between passes, if `byte_count` is within the limit."""
        memory = MEMORY_LIMIT
        if self.client is not None:
            workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
            memory = sum(worker["memory_limit"] or MEMORY_LIMIT for worker in workers)
        if self._resident is None and byte_count <= _MAX_RESIDENT_FRACTION * memory:
            self._resident = PartitionCache(self, self._load_partitions)

    def run(self, task: Task, indices: Sequence[int] | None = None) -> list[Any]:
        """Call task(partition) for each partition, or for those in `indices`."""
        self.traffic.passes += indices is None
        if self._resident is not None:
            return self._resident.run(task, indices)
        pending = self._submit_streaming(task, indices)
        return self.record_traffic(
            task, pending if self.client is None else self.client.gather(pending)
        )

    def cache_results(self, task: Task) -> TaskRunner:
        """Return a runner of further tasks on task(partition), cached so that X is read once."""
        if self._resident is not None:
            return partial(self._run_memoised, self._resident, uuid4().hex, task)

        def compute_values() -> list[Any]:
            self.traffic.passes += 1
            return self._submit_streaming(task)

        return PartitionCache(self, compute_values).run

    def _run_memoised(
        self, resident: PartitionCache, token: str, first_task: Task, task: Task
    ) -> list[Any]:
        self.traffic.passes += token != self._memoised_token
        results = resident.run(
            partial(apply_in_sequence, partial(run_memoised, token, first_task), task)
        )
        self._memoised_token = token
        return results

    def record_traffic(self, task: Task, results: list[Any]) -> list[Any]:
        self.traffic.rounds += 1
        self.traffic.bytes += len(pickle.dumps(task)) * len(results) + len(pickle.dumps(results))
        return results

    def locate_futures(self, futures: list[Any]) -> list[str]:
        """Wait for `futures`, and return the address of the worker that holds each."""
        while self.client is not None:
            try:
                with self.client.as_current():
                    wait(futures, timeout=_POLL_SECONDS)
            except TimeoutError:
                self._require_workers_alive(self._pinned_workers)
                continue
            if failed := [future for future in futures if future.status == "error"]:
                failed[0].result()
            holders = self.client.who_has(futures)
            if all(holders.get(future.key) for future in futures):
                addresses = [holders[future.key][0] for future in futures]
                self._pinned_workers.update(addresses)
                return addresses
        return []

    def run_on_workers(self, task: Task, keys: dict[str, list[Any]]) -> dict[str, list[Any]]:
        """Call task(value) for each worker's `keys`; raise ValueLostError if a worker dies."""

        async def send_request() -> Any:
            return await self.client.run(
                run_on_local_values, task, keys, workers=list(keys), asynchronous=True
            )

        request = asyncio.run_coroutine_threadsafe(send_request(), self.client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([request], _POLL_SECONDS).done:
                self._require_workers_alive(keys)
            if isinstance(request.exception(), OSError):
                # The scheduler may detect a dead worker shortly after the connection breaks.
                time.sleep(_POLL_SECONDS)
                self._require_workers_alive(keys)
            results: dict[str, list[Any]] = request.result()
            return results
        finally:
            request.cancel()

    def _require_workers_alive(self, workers: Iterable[str]) -> None:
        if set(workers) - set(self.client.nthreads()):
            raise ValueLostError

    def _load_partitions(self) -> list[Any]:
        sources = self._sources
        if self.client is None and not any(
            is_lazy(value) for source in sources for value in source
        ):
            return [load_partition(*source, k) for k, source in enumerate(sources)]
        if not all(is_future(source.X) for source in sources):
            return self._submit_streaming(None)
        addresses = self.locate_futures([source.X for source in sources])
        submit = partial(self.client.submit, load_partition, pure=False)
        return [submit(*source, k, workers=[addresses[k]]) for k, source in enumerate(sources)]

    def _submit_streaming(
        self, task: Task | None, indices: Sequence[int] | None = None
    ) -> list[Any]:
        """Submit one Dask task per partition, which loads it, runs `task` and releases it."""
        delayed = dask.delayed(partial(load_and_run, task), name="huberfit", pure=False)
        calls = [delayed(*self._sources[k], k) for k in indices or range(len(self))]
        if self.client is not None:
            return list(self.client.compute(calls))
        threads = get_thread_count(self.n_jobs)
        return list(dask.compute(*calls, scheduler="threads", num_workers=threads))


def _get_default_client() -> Any:
    try:
        return Client.current()
    except ValueError:
        return None
