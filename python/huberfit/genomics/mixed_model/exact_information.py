"""Each variant's own information gᵀPg, for cohorts in which the mean ratio is too inexact."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit.genomics.mixed_model.information import solve_information
from huberfit.genomics.mixed_model.kinship import Kinship, Vectors
from huberfit.genomics.mixed_model.markers import Markers

_MAX_FACTORED_SAMPLES, _MAX_DENSE_SAMPLES = 1000, 5000
# Forming K repays its cost if the markers, and the tested variants, are this many per sample.
_MIN_DENSE_RATIO = 15


@dataclass
class ExactInformation:
    markers: Markers
    rows: NDArray[np.intp]
    basis: Floats
    ratios: Floats  # δ of each trait
    min_factor: float  # the smallest ratio expected, over the mean

    @staticmethod
    def can_factor_covariance(sample_count: int) -> bool:
        """If so, every variant gets its exact information; if not, those with small p-values."""
        return sample_count <= _MAX_FACTORED_SAMPLES

    def get_screening_limit(self, p_value: float) -> float:
        """The approximate p-value below which the exact one may be below `p_value`."""
        return float(p_value ** (0.9 * self.min_factor))

    def solve(self, dosages: Floats, group: int, variant_count: int) -> Floats:
        """gᵀPg over g's sum of squares after the covariates, traits × variants.

        `dosages` has a row per variant, with NaN where missing. The whole scan has `variant_count`.
        """
        counts = np.maximum(np.sum(~np.isnan(dosages), axis=1, keepdims=True), 1)
        centred = np.nan_to_num(dosages - np.nansum(dosages, axis=1, keepdims=True) / counts)
        adjusted, n = self._kinship.remove_covariates(centred), len(self.rows)
        if self.can_factor_covariance(n):
            return self._form_kinship(group).solve_information(adjusted)
        is_dense = n <= min(
            _MAX_DENSE_SAMPLES, variant_count / _MIN_DENSE_RATIO, len(self.markers) / 3
        )
        # In close families many neighbouring variants are identical.
        first_rows = dict[bytes, int]()
        duplicates = [first_rows.setdefault(row.tobytes(), k) for k, row in enumerate(centred)]
        distinct, inverse = np.unique(duplicates, return_inverse=True)
        kinship = self._form_kinship(group) if is_dense else self._kinship
        groups = [group] * len(distinct)
        return solve_information(kinship, adjusted[distinct], groups, self.ratios)[:, inverse]

    @cached_property
    def _kinship(self) -> Kinship:
        return Kinship(self.markers, self.rows, self.basis)

    @cached_property
    def _form_kinship(self) -> Callable[[int], _DenseKinship]:
        kinship, ratios = self._kinship, self.ratios
        total = _sum_outer_products(kinship, np.arange(len(self.markers)))
        return lru_cache(1)(lambda group: _DenseKinship(kinship, total, group, ratios))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}


class _DenseKinship:
    """K without one group, as a matrix. `total` is ZZᵀ over all markers."""

    def __init__(self, kinship: Kinship, total: Vectors, group: int, ratios: Floats) -> None:
        self._matrix = _sum_outer_products(kinship, kinship.markers.excluded[group])
        self._matrix -= total
        self._matrix /= -kinship.count_markers([group])
        self._kinship, self._ratios = kinship, ratios

    def remove_covariates(self, vectors: NDArray[np.floating]) -> Vectors:
        return self._kinship.remove_covariates(vectors)

    def multiply(
        self, vectors: Vectors, groups: Sequence[int] = (), precise: bool = False
    ) -> Vectors:
        product: Vectors = vectors @ self._matrix
        return product

    def solve_information(self, dosages: Vectors) -> Floats:
        from scipy.linalg import blas

        whitened = (blas.strsm(1, factor, dosages.T, lower=True).T for factor in self._factors)
        forms = np.array([np.vecdot(each, each) for each in whitened], float)
        return np.asarray(forms / np.maximum(np.vecdot(dosages, dosages), 1e-30))

    @cached_property
    def _factors(self) -> list[Vectors]:
        """Cholesky's, of I + δK for each trait."""
        from scipy.linalg import lapack

        identity = np.eye(len(self._matrix), dtype=np.float32)
        matrices = (identity + np.float32(ratio) * self._matrix for ratio in self._ratios)
        return [lapack.spotrf(matrix.T, lower=True, overwrite_a=True)[0] for matrix in matrices]


def _sum_outer_products(kinship: Kinship, indices: NDArray[np.intp]) -> Vectors:
    """ZZᵀ over these markers."""
    total = np.zeros((kinship.sample_count, kinship.sample_count), np.float32)
    for start in range(0, len(indices), 1024):
        markers = kinship.copy_markers(indices[start : start + 1024])
        total += markers.T @ markers
    return total
