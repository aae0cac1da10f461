"""Joining a Dask cluster, and running tasks on it."""

import pickle
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from huberfit._utils.extras import require_extra

CONNECT_SECONDS = 5.0
_TASKS_PER_THREAD = 4  # submitted ahead, so that workers stay busy and few results queue


@contextmanager
def connect_client(address: str | None) -> Iterator[Any]:
    """Yield a client of the scheduler at `address` and close it afterwards; None yields None."""
    if address is None:
        yield None
        return
    with require_extra("distributed"):
        from distributed import Client
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"cannot connect to a Dask scheduler at {address} ({error}); "
            "give the address that `dask scheduler` prints, such as tcp://HOST:8786"
        ) from None
    with client:
        if not client.nthreads():
            warnings.warn(f"waiting for a worker; start one: dask worker {address}", stacklevel=3)
        yield client


def _run_task(work: Callable[[Any], Any], pickled_task: bytes) -> Any:
    return work(pickle.loads(pickled_task))


def run_on_cluster(
    client: Any, work: Callable[[Any], Any], tasks: Iterable[tuple[int, Any]]
) -> Iterator[tuple[int, Any]]:
    """Yield (index, work(task)) for each (index, task), in order of completion."""
    import cloudpickle  # type: ignore[import-untyped]

    from distributed import as_completed

    run_id = uuid.uuid4().hex

    def submit_call(key: str, function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(function, *arguments, key=key)

    # Unlike scattered data, a task's result is recomputed if its worker dies. Arguments are sent
    # pickled because Dask would interpret their tuples and lists as tasks.
    shared_work = submit_call(f"inputs-{run_id}", pickle.loads, cloudpickle.dumps(work))
    pending, indices = iter(tasks), dict[str, int]()
    running = as_completed(loop=client.loop)

    def fill_queue() -> None:
        capacity = _TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1) - len(indices)
        for index, task in islice(pending, max(capacity, 0)):
            key = f"chunk-{run_id}{index:x}"
            future = submit_call(key, _run_task, shared_work, cloudpickle.dumps(task))
            indices[future.key] = index
            running.add(future)

    try:
        fill_queue()
        for future in running:
            yield indices.pop(future.key), future.result()
            fill_queue()
    finally:
        running.clear()
        shared_work.cancel()
