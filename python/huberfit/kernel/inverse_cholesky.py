"""Inverse Cholesky factors, in single or double precision as the arrays are."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from huberfit._core.kernel import NOT_POSITIVE_DEFINITE_MESSAGE
from huberfit._utils.arrays import Floats


def compute_inverse_factor(matrix: NDArray[Any]) -> NDArray[Any]:
    """L⁻¹, where matrix = L·Lᵀ."""
    factor, invert = lapack.get_lapack_funcs(("potrf", "trtri"), [matrix])
    lower, failed = factor(matrix, lower=True)
    if failed:
        raise np.linalg.LinAlgError(NOT_POSITIVE_DEFINITE_MESSAGE)
    return np.asarray(invert(lower, lower=True, overwrite_c=True)[0])


def multiply_lower(
    lower: NDArray[Any], columns: NDArray[Any], transposed: bool = False
) -> NDArray[Any]:
    multiply = blas.get_blas_funcs("trmm", [lower])
    return np.asarray(multiply(1, lower, columns, lower=True, trans_a=transposed))


def compute_squared_norms(columns: NDArray[Any]) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", columns, columns), dtype=np.float64)


def compute_inverse_forms(matrix: NDArray[Any], blocks: Iterable[NDArray[Any]]) -> Floats:
    """φᵀ·matrix⁻¹·φ for each row φ of the blocks."""
    inverse = compute_inverse_factor(matrix)
    return np.concatenate(
        [compute_squared_norms(multiply_lower(inverse, block.T)) for block in blocks]
    )
