"""The markers of the whole-genome model: common autosomal variants, at two bits a call."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from huberfit._core.genotype_design import GenotypeDesign, store_markers
from huberfit._core.genotype_io import pack_calls
from huberfit._parallel.progress import show_progress
from huberfit._parallel.threads import parallel_map
from huberfit._utils.arrays import Floats
from huberfit.genomics.genotypes import ChromosomeKind, Genotypes
from huberfit.genomics.mixed_model.partition import Partition, partition_markers
from huberfit.genomics.mixed_model.tiles import TILE_MARKERS, TileStore

_MAX_MARKERS = 1_000_000  # a larger file is thinned evenly
_MIN_FREQUENCY, _MAX_MISSING_RATE = 0.01, 0.2
_READ_BYTES = 2**23
_PREVIEW_RUNS, _MIN_PREVIEW, _MAX_PREVIEW = 44, 8192, 32_768
_MIN_GENOME_SPAN = 10_000_000  # bases


@dataclass(frozen=True)
class Markers:
    tiles: TileStore
    means: Floats
    inverse_scales: Floats
    partition: Partition
    groups: NDArray[np.intp]  # of each marker
    excluded: list[NDArray[np.intp]]  # for each group, and last for none
    span: float = np.inf  # in bases, if there is only one chromosome

    def __len__(self) -> int:
        return len(self.means)

    def iter_designs(self) -> Iterator[tuple[slice, GenotypeDesign]]:
        """Consecutive markers as designs: one, unless they are streamed from disk."""
        for window in self.tiles.split_windows(len(self)):
            tiles = self.tiles.map_markers(window.start, window.stop)
            statistics = self.means[window], self.inverse_scales[window]
            yield window, GenotypeDesign(tiles, self.tiles.sample_count, *statistics)

    def copy_markers(self, indices: NDArray[np.intp]) -> NDArray[np.float32]:
        """Standardised, a row for each."""
        values = np.empty((len(indices), self.tiles.sample_count), np.float32)
        for window, design in self.iter_designs():
            rows = (window.start <= indices) & (indices < window.stop)
            values[rows] = design.copy_columns((indices[rows] - window.start).tolist())
        return values

    def subsample_markers(self, count: int) -> Markers:
        """At most `count` markers, evenly spaced."""
        if len(self) <= count:
            return self
        indices = np.arange(count) * len(self) // count
        tiles = self.tiles.select_markers(indices)
        statistics = self.means[indices], self.inverse_scales[indices]
        return Markers(tiles, *statistics, Partition({}), np.full(count, -1), [indices[:0]])

    def is_single_locus(self) -> bool:
        """Whether linkage disequilibrium spans the segments, so that they cannot show kinship."""
        if self.span >= _MIN_GENOME_SPAN:
            return False
        flank = len(self) // 20
        indices = np.linspace(0, len(self) - 1 - flank, 100).astype(np.intp)
        first, n = self.copy_markers(indices), self.tiles.sample_count
        adjacent, distant = (
            np.mean(np.square(np.vecdot(first, self.copy_markers(indices + lag)) / n)) - 1 / n
            for lag in (1, flank)
        )
        return bool(adjacent > 0.1 and distant > 0.03)


def find_model_variants(genotypes: Genotypes) -> NDArray[np.intp]:
    """The autosomal variants, or without any those on X."""
    classify = genotypes.chromosome_set.classify
    for kinds in [ChromosomeKind.AUTOSOME], [ChromosomeKind.X, ChromosomeKind.PAR]:
        spans = [span for name, span in genotypes.chromosome_spans if classify(name) in kinds]
        if spans:
            indices = np.concatenate([np.arange(span.start, span.stop) for span in spans])
            return indices[:: -(-len(indices) // _MAX_MARKERS)]
    return np.empty(0, np.intp)


def select_preview(variants: NDArray[np.intp]) -> NDArray[np.intp]:
    """A sample of `variants`, in runs because scattered reads are slow; all, if they are few."""
    count = int(np.clip(len(variants) // 8, _MIN_PREVIEW, _MAX_PREVIEW))
    if len(variants) <= 2 * count:
        return variants
    runs = np.array_split(variants, _PREVIEW_RUNS)
    return np.concatenate([run[: count // _PREVIEW_RUNS] for run in runs])


def load_markers(
    genotypes: Genotypes, samples: NDArray[np.intp], variants: NDArray[np.intp], threads: int = 1
) -> Markers:
    """Those of `variants` that are common and well called in `samples`. Dosages are rounded."""
    tiles, count = TileStore(len(samples), len(variants)), 0
    statistics, coordinates = [np.empty((0, 2))], [np.empty((2, 0), np.int64)]
    step = int(np.clip(4 * _READ_BYTES // genotypes.n_samples, 1, 4 * TILE_MARKERS))
    chunks = [variants[start : start + step] for start in range(0, len(variants), step)]
    with show_progress("model markers", len(chunks)) as advance:
        for batch in batched(chunks, threads, strict=False):
            results = parallel_map(partial(_read_calls, genotypes), batch, threads)
            for indices, (calls, positions) in zip(batch, results, strict=True):
                target = tiles.map_markers(count, count + len(calls))
                limits = _MIN_FREQUENCY, _MAX_MISSING_RATE
                moments = store_markers(
                    calls, samples, *limits, count % TILE_MARKERS, target, threads
                )
                passed = ~np.isnan(moments[:, 0])
                coordinates.append(np.array([positions[passed], indices[passed]]))
                statistics.append(moments[passed])
                count += int(passed.sum())
                advance()
    tiles.shrink(count)
    means, variances = np.concatenate(statistics).T
    positions, indices = np.hstack(coordinates)

    keys = [genotypes.chromosome_set.normalise(name) for name, _ in genotypes.chromosome_spans]
    codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    stops = [span.stop for _, span in genotypes.chromosome_spans]
    chromosomes = np.array([codes[key] for key in keys])[np.searchsorted(stops, indices, "right")]
    partition, groups, excluded = partition_markers(list(codes), chromosomes, positions, indices)
    span = float(np.ptp(positions)) if partition.segmented else np.inf
    return Markers(tiles, means.copy(), variances**-0.5, partition, groups, excluded, span)


def _read_calls(
    genotypes: Genotypes, indices: NDArray[np.intp]
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Rows as in a .bed file, and the variants' positions."""
    calls, positions = [], []
    for block in genotypes.read_unfiltered(indices):
        packed = block.values if block.is_packed else pack_calls(np.rint(block.values))
        assert packed is not None
        calls.append(packed)
        positions.append(np.from_dlpack(block.variants["pos"].combine_chunks()))
    return np.concatenate(calls) if len(calls) > 1 else calls[0], np.concatenate(positions)
