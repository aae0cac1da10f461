"""Storage for the tiles of a `GenotypeDesign`: in memory, or in a temporary file if too large."""

import tempfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._core.genotype_design import count_tile_bytes
from huberfit._utils.validation import get_memory_limit

TILE_MARKERS = 2048  # GenotypeTiles::kMarkers
LINE_BYTES = 64
_MAX_MEMORY_FRACTION = 0.5
_WINDOW_BYTES = 2**26  # of a file, mapped at one time


class TileStore:
    """Holds `capacity` markers, in blocks of TILE_MARKERS. Unused capacity commits no memory."""

    def __init__(self, sample_count: int, capacity: int) -> None:
        self.sample_count = sample_count
        self._block_bytes = count_tile_bytes(sample_count, 1)
        self._size = count_tile_bytes(sample_count, max(capacity, 1))
        self.is_on_disk = self._size > _MAX_MEMORY_FRACTION * get_memory_limit()
        if self.is_on_disk:
            self._file = tempfile.TemporaryFile(prefix="huberfit-")  # noqa: SIM115
            self._file.truncate(self._size)
        else:
            self._bytes = _allocate_aligned(self._size)

    @classmethod
    def from_bytes(cls, sample_count: int, tiles: NDArray[np.uint8]) -> TileStore:
        capacity = len(tiles) // count_tile_bytes(sample_count, 1) * TILE_MARKERS
        store = cls(sample_count, capacity)
        store.map_markers(0, capacity)[:] = tiles
        return store

    def map_markers(self, start: int, stop: int) -> NDArray[np.uint8]:
        """The writable blocks that hold these markers."""
        first = start // TILE_MARKERS * self._block_bytes
        last = -(-stop // TILE_MARKERS) * self._block_bytes
        if self.is_on_disk:
            return np.memmap(self._file, np.uint8, "r+", first, (last - first,))
        return self._bytes[first:last]

    def split_windows(self, marker_count: int) -> list[slice]:
        """Ranges of markers to map one at a time."""
        step = max(_WINDOW_BYTES // self._block_bytes, 1) * TILE_MARKERS
        step = step if self.is_on_disk else max(marker_count, 1)
        return [slice(k, min(k + step, marker_count)) for k in range(0, marker_count, step)]

    def select_markers(self, indices: NDArray[np.intp]) -> TileStore:
        """A copy of the markers at these ascending indices."""
        selected = TileStore(self.sample_count, len(indices))
        # Runs that lie within one block, both here and in the copy.
        blocks = indices // TILE_MARKERS + np.arange(len(indices)) // TILE_MARKERS
        for run in np.split(np.arange(len(indices)), np.flatnonzero(np.diff(blocks)) + 1):
            first = int(run[0])
            source, target = self._map_block(indices[first]), selected._map_block(first)
            start = first % TILE_MARKERS
            target[:, start : start + len(run)] = source.take(indices[run] % TILE_MARKERS, axis=1)
        return selected

    def _map_block(self, marker: int) -> NDArray[np.uint8]:
        """Strips × markers × bytes."""
        return self.map_markers(marker, marker + 1).reshape(-1, TILE_MARKERS, LINE_BYTES)

    def shrink(self, capacity: int) -> None:
        self._size = count_tile_bytes(self.sample_count, max(capacity, 1))

    def get_bytes(self) -> NDArray[np.uint8]:
        return np.asarray(self.map_markers(0, self._size // self._block_bytes * TILE_MARKERS))

    def __reduce__(self) -> tuple[Any, ...]:
        return TileStore.from_bytes, (self.sample_count, self.get_bytes())


def _allocate_aligned(size: int) -> NDArray[np.uint8]:
    padded = np.zeros(size + LINE_BYTES, np.uint8)
    start = -padded.ctypes.data % LINE_BYTES
    return padded[start : start + size]
