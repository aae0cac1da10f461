"""Reads the variants of a window group in blocks of bounded size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from huberfit.genomics.genotypes import GenotypeBlock
from huberfit.genomics.regions.cis_windows import CisStudy, CisWindowGroup
from huberfit.genomics.regions.variants import Variants

_DOSAGES_PER_BLOCK = 1 << 23


class WindowReader:
    """Keeps the latest block, so that repeated passes over a single block decode it once."""

    def __init__(self, study: CisStudy, window_group: CisWindowGroup) -> None:
        self._study, self._phenotypes = study, window_group.phenotypes
        dosage_count = len(window_group.variants) * study.genotypes.n_samples
        self.block_count = -(-dosage_count // _DOSAGES_PER_BLOCK)
        self._block_indices = np.array_split(window_group.variants, self.block_count)
        self._blocks: dict[int, GenotypeBlock] = {}
        self._variants: dict[tuple[int, bytes], Variants] = {}

    def read_block(self, index: int, samples: NDArray[np.intp]) -> Variants:
        """Return the variants that pass the filters in `samples`, which index the study's."""
        if (key := (index, samples.tobytes())) not in self._variants:
            self._variants.clear()
            if index not in self._blocks:
                self._blocks = {index: self._study.genotypes.read(self._block_indices[index])}
            block = self._blocks[index]
            self._variants[key] = self._study.select_variants(block, self._phenotypes, samples)
        return self._variants[key]

    def iter_blocks(self, samples: NDArray[np.intp]) -> Iterator[Variants]:
        return (self.read_block(index, samples) for index in range(self.block_count))
