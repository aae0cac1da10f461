"""Long runs in chunks: on threads or a Dask cluster, with progress, and resumable if killed."""

import hashlib
import os
import pickle
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from huberfit._parallel.dask_client import run_on_cluster
from huberfit._parallel.progress import show_progress
from huberfit._parallel.threads import parallel_map
from huberfit._utils.output_files import PathLike, annotate_write_errors, is_stream


def run_chunks[Task, Result](
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    n_jobs: int | None = None,
    client: Any = None,
    resume: Path | None = None,
    label: str = "",
    sink: Callable[[Result], object] | None = None,
) -> list[Result]:
    """Return [work(task) for task in tasks], or pass each result in order to `sink` and return [].

    `work` is picklable and holds every input and option; a Dask `client` sends it to each worker
    once. `resume` is a directory from `open_checkpoint_directory`, which stores finished chunks
    under a hash of `work` and `tasks`, so neither may depend on the number of threads or workers.
    """
    results: list[Result] = []
    store = _CheckpointStore(resume, (work, tasks)) if resume else None
    finished = store.list_indices() if store else set()
    if finished:
        warnings.warn(
            f"resuming: {len(finished)} of {len(tasks)} chunks are in {resume}", stacklevel=2
        )
    pending = [(index, task) for index, task in enumerate(tasks) if index not in finished]
    reorder_buffer = _ReorderBuffer(sink or results.append)
    if store:
        for index in sorted(finished):
            compute = partial(work, tasks[index])
            reorder_buffer.add_result(index, partial(store.load_result, index, compute))

    with show_progress(label, len(tasks), len(finished)) as advance_progress:

        def record_result(index: int, result: Result) -> None:
            if store:
                store.save_result(index, result)
            reorder_buffer.add_result(index, lambda: result)
            advance_progress()

        if client is None:
            job_count = limit_job_count(n_jobs, len(pending))
            parallel_map(lambda entry: record_result(entry[0], work(entry[1])), pending, job_count)
        elif pending:
            for index, result in run_on_cluster(client, work, pending):
                record_result(index, result)
    return results


def limit_job_count(n_jobs: int | None, task_count: int) -> int | None:
    """Skip counting the cores for a single task, since that takes longer than a small run."""
    return None if n_jobs == -1 and task_count <= 1 else n_jobs


@contextmanager
def open_checkpoint_directory(out: PathLike | None) -> Iterator[Path | None]:
    """Yield the directory OUT.chunks, or None unless `out` is a file.

    The directory remains only if the block raises after some chunks have finished.
    """
    if out is None or is_stream(out):
        yield None
        return
    directory = Path(f"{os.fspath(out)}.chunks")
    directory.mkdir(mode=0o700, exist_ok=True)
    # Chunks are pickles, so loading another user's file would run their code.
    if hasattr(os, "getuid") and directory.stat().st_uid != os.getuid():
        raise PermissionError(f"{directory} belongs to another user; choose another output name")
    try:
        yield directory
        for path in directory.glob("*.chunk"):
            path.unlink(missing_ok=True)
    finally:
        with suppress(OSError):  # not empty
            directory.rmdir()


class _ReorderBuffer:
    """Passes results to the sink in index order, on the thread that adds the next one due."""

    def __init__(self, sink: Callable[[Any], object]) -> None:
        self._sink = sink
        self._pending: dict[int, Callable[[], Any]] = {}
        self._next_index = 0
        self._lock = threading.Lock()

    def add_result(self, index: int, get_result: Callable[[], Any]) -> None:
        with self._lock:
            self._pending[index] = get_result
            while self._next_index in self._pending:
                self._sink(self._pending.pop(self._next_index)())
                self._next_index += 1


class _CheckpointStore:
    """Finished chunks, each in a file named by the run's fingerprint and the chunk's index."""

    def __init__(self, directory: Path, run: object) -> None:
        self._directory = directory
        self._run_id = _compute_fingerprint(run)

    def list_indices(self) -> set[int]:
        paths = self._directory.glob(f"{self._run_id}-*.chunk")
        return {int(path.stem.split("-")[1]) for path in paths}

    def save_result(self, index: int, result: object) -> None:
        temporary = self._directory / f"unfinished-{self._run_id}-{os.getpid()}-{index}.chunk"
        # Jobs on different chromosomes may share a prefix; the first to end removes the directory.
        self._directory.mkdir(mode=0o700, exist_ok=True)
        with suppress(FileNotFoundError), annotate_write_errors(self._directory):
            with temporary.open("wb") as file:
                pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)
            temporary.replace(self._get_path(index))

    def load_result(self, index: int, compute: Callable[[], Any]) -> Any:
        try:
            with self._get_path(index).open("rb") as file:
                return pickle.load(file)
        except pickle.UnpicklingError, EOFError, FileNotFoundError:  # truncated or removed
            return compute()

    def _get_path(self, index: int) -> Path:
        return self._directory / f"{self._run_id}-{index}.chunk"


class _FingerprintPickler(pickle.Pickler):
    """Pickles the result of `fingerprint()` in place of any object that defines it."""

    def persistent_id(self, obj: Any) -> Any:
        return obj.fingerprint() if hasattr(type(obj), "fingerprint") else None


def _compute_fingerprint(run: object) -> str:
    digest = hashlib.sha256()
    pickler = _FingerprintPickler(SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # no memo, so the hash depends on values and not on object identity
    install_time = Path(__file__).stat().st_mtime_ns  # another release may give other results
    pickler.dump((install_time, run))
    return digest.hexdigest()[:24]
