"""The interface of every source of genotypes."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from huberfit.genomics.genotypes.block import GenotypeBlock
from huberfit.genomics.genotypes.chromosomes import ChromosomeSet
from huberfit.genomics.genotypes.sample_ids import SampleIds

_DOSAGES_PER_BLOCK = 1 << 19


class Genotypes(ABC):
    """Variants indexed from 0, with one ALT allele each. Haploid genotypes run from 0 to 2.

    A pickled copy reads the same files, in any process.

    Attributes
    ----------
    name : str
        The name of the source in messages.
    samples : list of str or None
        Each sample's IID, if the source has IDs. `sample_ids` adds FID and SID.
    sex : array of int8
        For each sample, 1 if male, 2 if female and 0 if unknown.
    sample_mask : array of bool or None
        The samples that pass `keep` and `remove`; None if all do. Blocks hold every sample.
    chromosome_set : ChromosomeSet
    chromosome_spans : list of (str, range)
        Each run of consecutive variants on one chromosome, with the source's spelling.
    extra_columns : list of str
        Which of "info" (MaCH r²) and "filter" the variant table of a block has.
    has_provisional_ref : bool
        Whether the format leaves open which allele is the reference genome's.
    files : list of pathlib.Path
    """

    name: str
    n_samples: int
    sex: NDArray[np.int8]
    chromosome_set: ChromosomeSet
    chromosome_spans: list[tuple[str, range]]
    sample_ids: SampleIds | None = None
    sample_mask: NDArray[np.bool_] | None = None
    extra_columns: Sequence[str] = ()
    has_provisional_ref = False
    files: Sequence[Path] = ()

    def __len__(self) -> int:
        return self.chromosome_spans[-1][1].stop if self.chromosome_spans else 0

    @abstractmethod
    def read_variants(self, indices: NDArray[np.intp]) -> pa.Table:
        """Read the variant table at these ascending indices, without genotypes."""

    @abstractmethod
    def read_unfiltered(self, indices: NDArray[np.intp]) -> Iterator[GenotypeBlock]:
        """Read the variants at these ascending indices. Blocks of dosages are small."""

    def iter_blocks(self, span: range) -> Iterator[GenotypeBlock]:
        """Yield consecutive variants: hard calls in as few blocks as possible, dosages in many.

        Variants that fail `geno` or `min_info` are omitted, so a block may be empty. The column
        "index" of its variant table gives each row's index.
        """
        blocks = self._read_filtered(np.arange(span.start, span.stop))
        for is_packed, group in groupby(blocks, lambda block: block.is_packed):
            yield from [GenotypeBlock.join(list(group))] if is_packed else group  # noqa: B031

    def read(self, indices: range | NDArray[np.intp]) -> GenotypeBlock:
        """Read the variants at these indices, in the order given, as one of `iter_blocks`."""
        requested = np.asarray(indices, dtype=np.intp)
        distinct = np.unique(requested)
        if not len(distinct):
            return self.read(range(1)).slice(0, 0)
        if distinct[0] < 0 or distinct[-1] >= len(self):
            raise IndexError(f"{self.name} has only {len(self)} variants")
        block = GenotypeBlock.join(list(self._read_filtered(distinct)))
        if np.array_equal(distinct, requested) or not len(block):
            return block
        passed = np.from_dlpack(block.variants["index"].combine_chunks())
        return block.take(passed.searchsorted(requested[np.isin(requested, passed)]))

    def variants(self) -> Any:
        """Every variant, as a pandas data frame: chrom, pos, id, ref and alt."""
        return self.read_variants(np.arange(len(self))).to_pandas(use_threads=False)

    @property
    def samples(self) -> list[str] | None:
        return None if self.sample_ids is None else self.sample_ids.parts["IID"]

    @property
    def chromosomes(self) -> list[str]:
        """The distinct names, as the source spells them."""
        return list(dict.fromkeys(name for name, _ in self.chromosome_spans))

    def locate(self, chromosome: object, first: float, last: float) -> NDArray[np.intp]:
        """Return the ascending indices of the variants at positions `first` to `last` inclusive.

        X and its pseudoautosomal regions count as one chromosome.
        """
        key = self.chromosome_set.get_coordinate_key(chromosome)
        if key not in self._position_index:
            return np.empty(0, dtype=np.intp)
        positions, indices = self._position_index[key]
        start, stop = positions.searchsorted(first), positions.searchsorted(last, "right")
        return np.sort(indices[start:stop])

    @property
    def dosage_block_size(self) -> int:
        """The number of variants in a block of dosages."""
        return max(_DOSAGES_PER_BLOCK // self.n_samples, 1)

    def _apply_filters(self, block: GenotypeBlock) -> GenotypeBlock:
        return block

    def _read_filtered(self, indices: NDArray[np.intp]) -> Iterator[GenotypeBlock]:
        for block in self.read_unfiltered(indices):
            yield self._apply_filters(block.append_column("index", indices[: len(block)]))
            indices = indices[len(block) :]

    @cached_property
    def _position_index(self) -> dict[str, tuple[NDArray[np.int64], NDArray[np.intp]]]:
        """For each chromosome, its sorted positions and their variants' indices."""
        column = self.read_variants(np.arange(len(self)))["pos"]
        positions = np.from_dlpack(column.combine_chunks()).astype(np.int64)
        runs = defaultdict(list)
        for name, span in self.chromosome_spans:
            key = self.chromosome_set.get_coordinate_key(name)
            runs[key].append(np.arange(span.start, span.stop))
        index = {}
        for key, parts in runs.items():
            indices = np.concatenate(parts)
            indices = indices[np.argsort(positions[indices], kind="stable")]
            index[key] = positions[indices], indices
        return index

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_position_index"}


def split_indices(
    indices: NDArray[np.intp], starts: NDArray[np.intp]
) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Group ascending `indices` by the interval of `starts` that they fall in.

    Yields the interval's number and the indices relative to its start.
    """
    intervals = starts.searchsorted(indices, "right") - 1
    for group in np.split(indices, np.flatnonzero(np.diff(intervals)) + 1):
        interval = int(starts.searchsorted(group[0], "right")) - 1
        yield interval, group - starts[interval]
