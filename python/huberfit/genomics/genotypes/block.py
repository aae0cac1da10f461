"""A block of variants with their genotypes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from huberfit._core.genotype_io import pack_calls
from huberfit._tables.cells import to_arrow_numbers
from huberfit._utils.arrays import Floats

MISSING = -9
_DOSAGE_OF_CODE = np.array([2, np.nan, 1, 0])
_DOSAGES_OF_BYTE = _DOSAGE_OF_CODE[np.arange(256)[:, None] >> np.array([0, 2, 4, 6]) & 3]
_DOSAGE_TOLERANCE = 0.01  # imputation programs print dosages such as 2.001


@dataclass(frozen=True)
class GenotypeBlock:
    """`values` has a row per variant: bytes of four calls as in a .bed file, or float dosages."""

    variants: pa.Table
    values: NDArray[Any]
    n_samples: int

    @classmethod
    def from_dosages(cls, variants: pa.Table, dosages: NDArray[Any], source: str) -> GenotypeBlock:
        """Pack `dosages` (NaN or −9 where missing) if they are all hard calls."""
        values = pack_calls(dosages)
        if values is None:
            values = dosages
            if not _is_in_range(values):
                values = np.where(dosages == MISSING, np.nan, dosages)
            if values is not dosages and not _is_in_range(values):
                row, sample = np.argwhere(np.abs(values - 1) > 1 + _DOSAGE_TOLERANCE)[0]
                raise ValueError(
                    f"{source}: variant {variants['id'][row]} has the dosage "
                    f"{values[row, sample]:g}; dosages run from 0 to 2, and NaN or −9 is missing"
                )
        return cls(variants, values, dosages.shape[1])

    @classmethod
    def join(cls, blocks: Sequence[GenotypeBlock]) -> GenotypeBlock:
        if len(blocks) == 1:
            return blocks[0]
        is_packed = all(block.is_packed for block in blocks)
        values = np.concatenate([b.values if is_packed else b.dosages() for b in blocks])
        variants = pa.concat_tables(block.variants for block in blocks)
        return cls(variants, values, blocks[0].n_samples)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_packed(self) -> bool:
        return bool(self.values.dtype == np.uint8)

    def slice(self, start: int, stop: int) -> GenotypeBlock:
        return GenotypeBlock(self.variants[start:stop], self.values[start:stop], self.n_samples)

    def take(self, rows: NDArray[np.intp]) -> GenotypeBlock:
        variants = self.variants.take(to_arrow_numbers(np.asarray(rows, dtype=np.intp)))
        return GenotypeBlock(variants, self.values[rows], self.n_samples)

    def append_column(self, name: str, values: NDArray[Any]) -> GenotypeBlock:
        variants = self.variants.append_column(name, to_arrow_numbers(values))
        return GenotypeBlock(variants, self.values, self.n_samples)

    def dosages(self, samples: NDArray[np.intp] | None = None) -> Floats:
        """ALT dosages, variants × samples (all, or those at given indices); NaN if missing."""
        values = self.values
        if self.is_packed:
            values = _DOSAGES_OF_BYTE.take(values, axis=0).reshape(len(self), 4 * values.shape[1])
        if samples is not None and not np.array_equal(samples, np.arange(self.n_samples)):
            return np.asarray(values.take(samples, axis=1), dtype=np.float64)
        return values[:, : self.n_samples].astype(np.float64, order="C")


def _is_in_range(dosages: NDArray[Any]) -> bool:
    """Whether every dosage but NaN is between 0 and 2."""
    return not ((dosages < -_DOSAGE_TOLERANCE).any() or (dosages > 2 + _DOSAGE_TOLERANCE).any())
