"""Array types, and the conversion of a validated array to the core's `Design`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._core.design import DenseDesign, Design, SparseDesign

type Floats = NDArray[np.float64]
type MatrixLike = Any  # an array, a data frame or a SciPy sparse matrix


def as_design(X: MatrixLike, fit_intercept: bool, weights: Floats | None = None) -> Design:
    """View a float64 array or a CSR or CSC matrix; only a strided array is copied."""
    if isinstance(X, np.ndarray):
        contiguous = X.flags.forc and X.flags.aligned
        return DenseDesign(X if contiguous else X.copy(order="K"), fit_intercept, weights)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return SparseDesign(
        X.shape,
        X.format == "csr",
        np.ascontiguousarray(X.indptr, dtype=np.int64),
        np.ascontiguousarray(X.indices, dtype=np.int32),
        np.ascontiguousarray(X.data),
        fit_intercept,
        weights,
    )


def split_intercept(design: Design, coef: Floats) -> tuple[float, Floats]:
    """Convert a design's coefficients to the intercept and slopes of the uncentred columns."""
    coef = design.uncentre_coef(coef)
    return (float(coef[0]), coef[1:]) if design.has_intercept else (0.0, coef)


def count_effective_rows(weights: Floats | None, row_count: int) -> float:
    """Return the sample size n of the threshold rules: max(Σw, rows with w > 0)."""
    if weights is None:
        return row_count
    return max(float(weights.sum()), int(np.count_nonzero(weights)))
