"""Each variant's missing rate and imputation quality."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._core.genotype_io import sum_dosages
from huberfit._utils.arrays import Floats
from huberfit.genomics.genotypes.block import GenotypeBlock

_BYTES_PER_PASS = 1 << 18  # keeps the temporary arrays in cache


class DosageMoments(NamedTuple):
    """For each variant, over the samples that have a genotype; the variance has divisor n."""

    missing_rate: Floats
    mean: Floats
    variance: Floats

    def compute_mach_r2(self, haploid_fraction: float) -> Floats:
        """Return the dosage variance over that of exact genotypes, or NaN if monomorphic.

        That is 2p(1 − p) for diploid samples, and twice as much for haploid ones coded 0 or 2.
        """
        expected = self.mean * (1 - self.mean / 2) * (1 + haploid_fraction)
        return np.asarray(self.variance / np.where(expected > 0, expected, np.nan))


def compute_dosage_moments(block: GenotypeBlock, sample_mask: NDArray[np.bool_]) -> DosageMoments:
    if block.is_packed:
        missing, total, squares = _sum_packed_calls(block.values, sample_mask)
    else:
        missing, total, squares = sum_dosages(block.values, sample_mask.view(np.uint8))
    sample_count = np.count_nonzero(sample_mask)
    called = np.maximum(sample_count - missing, 1)
    mean = total / called
    return DosageMoments(missing / sample_count, mean, np.maximum(squares / called - mean**2, 0))


def _sum_packed_calls(values: NDArray[np.uint8], sample_mask: NDArray[np.bool_]) -> Floats:
    """Return the missing count, sum and sum of squares. The codes 0 to 3 are 2, missing, 1, 0."""
    bits = np.zeros((len(sample_mask), 2), np.bool_)
    bits[:, 0] = sample_mask
    mask = np.packbits(bits, bitorder="little")
    counts, step = np.empty((3, len(values))), max(_BYTES_PER_PASS // len(mask), 1)
    for rows in (slice(start, start + step) for start in range(0, len(values), step)):
        low, high = values[rows] & mask, (values[rows] >> 1) & mask
        for code, flags in enumerate([low & ~high, high & ~low, mask & ~(low | high)]):
            counts[code, rows] = np.bitwise_count(flags).sum(axis=1, dtype=np.uint32)
    missing, ones, twos = counts
    return np.array([missing, ones + 2 * twos, ones + 4 * twos])
