"""Output files that are written atomically and never overwrite an input."""

import errno
import fcntl
import glob
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

type PathLike = str | os.PathLike[str]


def is_standard_output(path: PathLike) -> bool:
    return os.fspath(path) in ("-", "/dev/stdout")


def is_stream(path: PathLike) -> bool:
    """Whether `path` is standard output, a pipe or a device, which cannot be replaced or read."""
    target = Path(path)
    return is_standard_output(path) or (
        target.exists() and not (target.is_file() or target.is_dir())
    )


def check_output(path: PathLike, *inputs: object) -> None:
    """Raise ValueError if `path` is unwritable or is among `inputs` (paths, or lists of them)."""
    if is_standard_output(path):
        return
    target = Path(path)
    if target.is_dir():
        raise ValueError(f"the output {path} is a directory; give a file name")
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no directory {target.parent}")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise ValueError(f"cannot write {path}: permission denied")
    for entry in inputs:
        for source in entry if isinstance(entry, list | tuple) else [entry]:
            if isinstance(source, str | os.PathLike) and _is_same_file(Path(source), target):
                raise ValueError(f"the output {path} would overwrite {source}; give another name")


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` if the block succeeds."""
    check_output(path)
    if is_stream(path):
        with annotate_write_errors(path):
            yield Path(path)
        return
    target, name = Path(path).resolve(), Path(path).name
    temporary = target.with_name(f".partial-{uuid.uuid4().hex[:8]}-{name}")
    with _lock_output(target), annotate_write_errors(path):
        try:
            yield temporary
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
            for orphan in target.parent.glob(f".partial-????????-{glob.escape(name)}"):
                orphan.unlink(missing_ok=True)  # from a run that was killed
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def open_output(path: PathLike) -> Iterator[BinaryIO]:
    """Open `path` for an atomic binary write; "-" is standard output."""
    if is_standard_output(path):
        sys.stdout.flush()
        with annotate_write_errors("standard output"):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        yield file


@contextmanager
def annotate_write_errors(path: PathLike) -> Iterator[None]:
    """Add `path` to the errors of a full disk, a quota or a file size limit, which name no file."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(f"cannot write {path}: {os.strerror(error.errno)}") from error


@contextmanager
def _lock_output(target: Path) -> Iterator[None]:
    """Hold an advisory lock, which the kernel releases if the process is killed."""
    lock_path = target.with_name(f".lock-{target.name}")
    with lock_path.open("ab") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(
                f"another run is writing {target}; wait for it, or give another output name"
            ) from None
        except OSError:  # some cluster file systems have no locks
            pass
        try:
            yield
        finally:
            lock_path.unlink(missing_ok=True)


def _is_same_file(first: Path, second: Path) -> bool:
    """Compare inodes where both exist, since the file system may ignore letter case."""
    if first.is_file() and second.is_file():
        return first.samefile(second)
    return first.resolve() == second.resolve()
