"""Random access to a text file, whether plain or compressed, without an index file."""

import shutil
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from isal import igzip, isal_zlib

from huberfit._tables import bgzip
from huberfit._tables.files import GZIP_MAGIC, ZSTD_MAGIC
from huberfit._utils.output_files import annotate_write_errors

MAX_LINE_BYTES = 1 << 28
_SEEK_POINT_SPACING = 1 << 18
_COPY_LOCK = threading.Lock()


class SeekableText:
    """Decompression can start at any member of a gzip file, so members serve as seek points.

    bgzip writes small members. Plain gzip and Zstandard have no seek points, so they are
    recompressed to a temporary file, once on each machine that reads them.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._copy: Path | None = None
        self._seek_points: list[tuple[int, int]] = []  # offsets in the text, and in the file
        with path.open("rb") as file:
            head = file.read(len(bgzip.EOF_MARKER))
            if bgzip.is_bgzip(head):
                check_eof_marker(path)
                self._seek_points = _select_seek_points(bgzip.iter_members(file))
            elif head.startswith((GZIP_MAGIC, ZSTD_MAGIC)):
                self._write_copy()

    @contextmanager
    def open(self, offset: int = 0) -> Iterator[BinaryIO]:
        """Open the text at this offset."""
        with _COPY_LOCK:
            if self._copy and not self._copy.is_file():
                self._write_copy()
        with (self._copy or self._path).open("rb") as file:
            if not self._seek_points:
                file.seek(offset)
                yield file
                return
            index = bisect_right(self._seek_points, offset, key=lambda point: point[0]) - 1
            text_offset, file_offset = self._seek_points[index]
            file.seek(file_offset)
            with _decompress(file) as text:
                text.read(offset - text_offset)
                yield text

    def iter_chunks(self, offset: int, size: int) -> Iterator[tuple[range, bytes]]:
        """Yield the byte range and text of chunks of about `size` bytes that end with a line."""
        with self.open(offset) as file:
            while text := file.read(size) + self.read_line(file):
                yield range(offset, offset + len(text)), text
                offset += len(text)

    def read_ranges(self, ranges: Iterable[range]) -> Iterator[bytes]:
        """Read ascending byte ranges, reopening the file only after a gap."""
        runs: list[list[range]] = []
        for span in ranges:
            if not runs or runs[-1][-1].stop != span.start:
                runs.append([])
            runs[-1].append(span)
        for run in runs:
            with self.open(run[0].start) as file:
                yield from (file.read(len(span)) for span in run)

    def read_line(self, file: BinaryIO) -> bytes:
        line = file.readline(MAX_LINE_BYTES)
        if len(line) == MAX_LINE_BYTES:
            raise ValueError(f"{self._path} has a line above the limit of {len(line) >> 20} MiB")
        return line

    def _write_copy(self) -> None:
        path, members = create_temporary_directory(self) / self._path.name, []
        with (
            annotate_write_errors(path),
            self._path.open("rb") as file,
            _decompress(file) as text,
            path.open("wb") as copy,
        ):
            while data := text.read(_SEEK_POINT_SPACING):
                members.append((len(data), copy.tell()))
                copy.write(igzip.compress(data, compresslevel=1))
        self._copy, self._seek_points = path, _select_seek_points(members)


def create_temporary_directory(owner: object) -> Path:
    """Create a directory that is removed when `owner` is garbage-collected."""
    directory = tempfile.mkdtemp(prefix="huberfit-")
    weakref.finalize(owner, shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)


def check_eof_marker(path: Path) -> None:
    with path.open("rb") as file:
        head = file.read(len(bgzip.EOF_MARKER))
        file.seek(max(path.stat().st_size - len(bgzip.EOF_MARKER), 0))
        bgzip.check_eof_marker(path, head, file.read())


@contextmanager
def _decompress(file: BinaryIO) -> Iterator[BinaryIO]:
    is_zstd = file.peek(4).startswith(ZSTD_MAGIC)  # type: ignore[attr-defined]
    try:
        with zstd.open(file) if is_zstd else igzip.GzipFile(fileobj=file) as text:  # type: ignore[no-untyped-call]
            yield cast(BinaryIO, text)
    except (EOFError, igzip.BadGzipFile, isal_zlib.error, zstd.ZstdError) as error:  # type: ignore[misc]
        raise ValueError(f"{file.name} is truncated or damaged: {error}") from None


def _select_seek_points(members: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """`members` gives each member's uncompressed size and file offset."""
    points, text_offset = [(0, 0)], 0
    for size, file_offset in members:
        if text_offset >= points[-1][0] + _SEEK_POINT_SPACING:
            points.append((text_offset, file_offset))
        text_offset += size
    return points
