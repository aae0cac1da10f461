import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats

class Design:
    """A view of [1 | X − centre], or of X alone without an intercept."""

    @property
    def rows(self) -> int: ...
    @property
    def cols(self) -> int: ...
    @property
    def has_intercept(self) -> bool: ...
    @property
    def centre(self) -> Floats: ...
    def multiply(self, coef: Floats) -> Floats: ...
    def multiply_transposed(self, v: Floats) -> Floats: ...
    def copy_rows(self, indices: NDArray[np.intp]) -> Floats: ...
    def compute_gram(
        self, weights: Floats | None = None, basis: Floats | None = None
    ) -> Floats: ...
    def compute_standardisation(self, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Each column's weighted mean, and its root mean square about that mean.

        The means are of X − centre, and are 0 without an intercept. A constant column has scale 0;
        the intercept has mean 0 and scale 1. Raises ValueError if X or X² is not finite.
        """

    def uncentre_coef(self, coef: Floats) -> Floats: ...
    def centre_coef(self, coef: Floats) -> Floats: ...

class DenseDesign(Design):
    def __init__(self, values: Floats, intercept: bool, weights: Floats | None) -> None: ...

class SparseDesign(Design):
    def __init__(
        self,
        shape: tuple[int, int],
        by_rows: bool,
        starts: NDArray[np.int64],
        indices: NDArray[np.int32],
        values: Floats,
        intercept: bool,
        weights: Floats | None,
    ) -> None: ...

class RowScaledDesign(Design):
    def __init__(self, inner: Design, factors: Floats) -> None: ...
