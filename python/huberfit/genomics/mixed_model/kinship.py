"""Products with the kinship matrix, which is never formed."""

from collections.abc import Sequence
from functools import reduce
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit.genomics.mixed_model.markers import Markers

type Vectors = NDArray[np.float32]  # one in each row

# Not a small number: simulated covariates from the same seed would equal a probe.
_SEED = 0x5EED_CAFE_F00D


class KinshipOperator(Protocol):
    def remove_covariates(self, vectors: NDArray[np.floating]) -> Vectors: ...
    def multiply(
        self, vectors: Vectors, groups: Sequence[int] = (), precise: bool = False
    ) -> Vectors: ...


class Kinship:
    """K = ZZᵀ/M, for M standardised markers Z in these `rows`, less their fit on `basis`.

    Where a method takes `groups`, vector k is multiplied by the K without group `groups[k]`.
    """

    def __init__(
        self, markers: Markers, rows: NDArray[np.intp], basis: Floats, threads: int = 1
    ) -> None:
        self.markers, self.threads = markers, threads
        self.sample_count, self.df = len(basis), len(basis) - basis.shape[1]
        self._rows = rows if len(rows) < markers.tiles.sample_count else None
        self._basis = np.ascontiguousarray(basis.T, np.float32)

    def remove_covariates(self, vectors: NDArray[np.floating]) -> Vectors:
        values = np.ascontiguousarray(vectors, np.float32)
        return np.asarray(values - (values @ self._basis.T) @ self._basis)

    def copy_markers(self, indices: NDArray[np.intp]) -> Vectors:
        return self._restrict_vectors(self.markers.copy_markers(indices))

    def multiply_transposed(
        self, vectors: Vectors, groups: Sequence[int] = (), precise: bool = False
    ) -> Vectors:
        """Zᵀv, for vectors that are orthogonal to the covariates; 0 for excluded markers."""
        if self._rows is not None:
            shape = len(vectors), self.markers.tiles.sample_count
            vectors, values = np.zeros(shape, np.float32), vectors
            vectors[:, self._rows] = values
        parts = [
            design.multiply_transposed_rounded(vectors, precise, self.threads)
            for _, design in self.markers.iter_designs()
        ]
        scores = np.hstack(parts) if len(parts) > 1 else parts[0]
        for row, group in enumerate(groups):
            scores[row, self.markers.excluded[group]] = 0
        return scores

    def multiply_markers(self, coefs: Vectors, precise: bool = False) -> Vectors:
        """Z·coefs"""
        parts = (
            design.multiply_rounded(coefs[:, window], precise, self.threads)
            for window, design in self.markers.iter_designs()
        )
        return self._restrict_vectors(reduce(np.add, parts))

    def multiply(
        self, vectors: Vectors, groups: Sequence[int] = (), precise: bool = False
    ) -> Vectors:
        """`precise` rounds the vectors to 16 bits. Eight bias one that has few distinct values."""
        products = self.multiply_markers(self.multiply_transposed(vectors, groups, precise))
        products /= self.count_markers(groups or [-1])
        return products

    def count_markers(self, groups: Sequence[int]) -> Vectors:
        """A column of M without each group."""
        counts = [[len(self.markers) - len(self.markers.excluded[group])] for group in groups]
        return np.maximum(np.array(counts, np.float32), 1)

    def draw_probes(self, count: int) -> Vectors:
        """Random signs, for estimates of traces. The seed is fixed."""
        bits = np.random.default_rng(_SEED).integers(2, size=(count, self.sample_count))
        return self.remove_covariates(2.0 * bits - 1)

    def _restrict_vectors(self, vectors: Vectors) -> Vectors:
        return self.remove_covariates(vectors if self._rows is None else vectors[:, self._rows])


def compute_dots(left: Vectors, right: Vectors) -> Vectors:
    """A column with the dot product of each pair of rows."""
    return np.asarray(np.vecdot(left, right)[:, None])
