"""The variants of a cis window, ready for testing or fitting."""

import builtins
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit.genomics.genotypes import GenotypeBlock

MIN_RESIDUAL_VARIANCE = 1e-6  # a fraction; the resolution of single precision


@dataclass(frozen=True)
class Variants:
    """Variants sorted by position, with missing dosages imputed by the variant's mean."""

    table: pa.Table  # the block's columns, then af, ma_samples and ma_count
    positions: NDArray[np.int64]
    dosages: Floats  # variants × samples
    adjusted: Floats  # each variant's residual sum of squares on the covariates

    def slice(self, rows: builtins.slice) -> Variants:
        return Variants(
            self.table[rows], self.positions[rows], self.dosages[rows], self.adjusted[rows]
        )

    def take(self, rows: NDArray[np.intp]) -> Variants:
        arrays = self.positions[rows], self.dosages[rows], self.adjusted[rows]
        return Variants(self.table.take(rows), *arrays)

    def remove_axes(self, axes: Floats) -> Variants:
        """Adjust for further orthonormal columns. `adjusted` is inf where they leave nothing."""
        if not axes.size:
            return self
        adjusted = self.adjusted - np.square(self.dosages @ axes).sum(axis=1)
        adjusted[adjusted <= MIN_RESIDUAL_VARIANCE * self.adjusted] = np.inf
        return replace(self, adjusted=adjusted)


def filter_variants(
    block: GenotypeBlock,
    span: tuple[int, int],
    samples: NDArray[np.intp],
    basis: Floats,
    maf_threshold: float,
) -> Variants:
    """Keep the variants in `span` with MAF ≥ `maf_threshold` that `basis` does not span."""
    positions = block.variants["pos"].to_numpy()
    order = np.argsort(positions, kind="stable")
    block = block.take(order[(span[0] <= positions[order]) & (positions[order] <= span[1])])
    dosages = block.dosages(samples)
    counts = _count_alleles(dosages)
    impute_dosages(dosages)
    mean = 2 * counts["af"]

    sum_of_squares = np.einsum("ij,ij->i", dosages, dosages) - len(samples) * mean**2
    adjusted = sum_of_squares - np.square(dosages @ basis[:, 1:]).sum(axis=1)
    keep_mask = adjusted > MIN_RESIDUAL_VARIANCE * np.maximum(sum_of_squares, 1)
    keep_mask &= np.minimum(mean, 2 - mean) / 2 >= maf_threshold - 1e-12
    table = block.variants
    for name, values in counts.items():
        table = table.append_column(name, pa.array(values))
    if not keep_mask.all():
        table, dosages, adjusted = table.filter(keep_mask), dosages[keep_mask], adjusted[keep_mask]
    return Variants(table.combine_chunks(), table["pos"].to_numpy(), dosages, adjusted)


def impute_dosages(dosages: Floats) -> None:
    """Replace NaN by the mean of its row, or by 0 if the row has no call."""
    rows = np.flatnonzero(np.isnan(dosages.sum(axis=1)))
    is_missing = np.isnan(incomplete := dosages[rows])
    means = np.nansum(incomplete, axis=1) / np.maximum((~is_missing).sum(axis=1), 1)
    dosages[rows] = np.where(is_missing, means[:, None], incomplete)


def _count_alleles(dosages: Floats) -> dict[str, NDArray[Any]]:
    """Return the ALT frequency and the minor allele's carrier and copy counts, ignoring NaN."""
    alt_count, allele_count = dosages.sum(axis=1), np.full(len(dosages), 2 * dosages.shape[1])
    incomplete = dosages[rows := np.flatnonzero(np.isnan(alt_count))]
    alt_count[rows] = np.nansum(incomplete, axis=1)
    allele_count[rows] = 2 * np.count_nonzero(~np.isnan(incomplete), axis=1)
    carriers = np.where((2 * alt_count <= allele_count)[:, None], dosages > 0.5, dosages < 1.5)
    return {
        "af": alt_count / np.maximum(allele_count, 1),
        "ma_samples": carriers.sum(axis=1, dtype=np.int32),
        "ma_count": np.minimum(alt_count, allele_count - alt_count).round().astype(np.int32),
    }
