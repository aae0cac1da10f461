"""The exact kernel problem, which the core solves for the dual coefficients."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._core.kernel import KernelSolver
from huberfit._core.stats import median
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit.kernel.inverse_cholesky import (
    compute_inverse_factor,
    compute_squared_norms,
    multiply_lower,
)
from huberfit.kernel.kernels import iter_row_blocks
from huberfit.kernel.problem import FitSensitivity, KernelFit, Mask, find_unclipped_rows

_MAX_FLOPS_PER_CALL = 10**10  # BLAS cannot be interrupted, so large products run in blocks


class ExactProblem:
    """The dual problem on the full kernel matrix, warm-started from the previous solve."""

    def __init__(
        self, triangle: Floats, centres: MatrixLike, y: Floats, weights: Floats, fit_intercept: bool
    ) -> None:
        self._triangle, self._centres = triangle, centres
        self._weights, self._fit_intercept = weights, fit_intercept
        self._offset = median(y, weights) if fit_intercept else 0.0
        self._y = y - self._offset
        self._solver = KernelSolver(triangle, self._y, weights, fit_intercept)

    def solve(self, alpha: float, tau: float, tolerance: float, max_iter: int) -> KernelFit:
        fit = self._solver.solve(alpha, tau, tolerance, max_iter)
        intercept, fitted = fit.intercept + self._offset, fit.fitted + self._offset
        dual = fit.dual.copy()
        return KernelFit(self._centres, dual, intercept, fitted, fit.iterations, fit.converged)

    def compute_sensitivity(self, alpha: float, tau: float, max_iter: int) -> FitSensitivity:
        fit = self._solver.solve(alpha, tau, 1e-3, max_iter)
        ridge, residuals = alpha * self._weights.sum(), self._y - fit.fitted
        unclipped = find_unclipped_rows(residuals, tau)
        # The dual coefficient gives the residual of a nearly interpolated row without cancellation.
        fitted_from_dual = self._y - ridge / self._weights * fit.dual
        fitted = np.where(np.abs(residuals) <= tau, fitted_from_dual, fit.fitted) + self._offset
        return FitSensitivity(fitted, self._compute_sensitivities(ridge, unclipped), unclipped)

    def _compute_sensitivities(self, ridge: float, unclipped: Mask) -> Floats:
        """Sensitivities from the inverse Cholesky factor of K + ridge/w on the unclipped rows."""
        indices = np.arange(len(unclipped))
        diagonal = self._triangle[indices * (indices + 3) // 2]
        rows, clipped = indices[unclipped], indices[~unclipped]
        ridges = ridge / self._weights[rows]
        kernel_scale = np.abs(diagonal).max() + ridges.min()
        # float32 is twice as fast, and sufficient if the ridge dominates its rounding error.
        use_float32 = (
            len(rows) > 400
            and 1e-6 * len(rows) * kernel_scale < ridges.min()
            and ridges.max() < 1e9 * kernel_scale
        )

        def get_block(row_indices: Any, column_indices: Any) -> NDArray[Any]:
            values = self._solver.copy_block(row_indices, column_indices, 1 / kernel_scale)
            # The constant keeps the factor clear of subnormal numbers, which are slow.
            return np.add(values, 1e-9, dtype=np.float32) if use_float32 else values

        inverse = _compute_blocked_inverse_factor(get_block, rows, ridges / kernel_scale)
        whitened_ones = inverse.sum(axis=1) * self._fit_intercept
        intercept_variance = 1 / (whitened_ones @ whitened_ones) if self._fit_intercept else 0
        result = np.empty(len(unclipped))
        precisions = (
            compute_squared_norms(inverse) - intercept_variance * (whitened_ones @ inverse) ** 2
        )
        result[rows] = (1 - ridges / kernel_scale * precisions) / self._weights[rows]
        for block in iter_row_blocks(len(clipped), len(rows) ** 2, _MAX_FLOPS_PER_CALL):
            block_rows = clipped[block]
            whitened = multiply_lower(inverse, get_block(rows, block_rows))
            explained = (
                compute_squared_norms(whitened)
                - intercept_variance * (1 - whitened_ones @ whitened) ** 2
            )
            result[block_rows] = (diagonal[block_rows] - kernel_scale * explained) / ridge
        return result


def _compute_blocked_inverse_factor(
    get_block: Callable[[Any, Any], NDArray[Any]], rows: NDArray[np.intp], ridges: Floats
) -> NDArray[Any]:
    """The inverse Cholesky factor of get_block(rows, rows) + diag(ridges), by block rows."""
    inverse = get_block(rows[:0], rows[:0])
    flops_per_row = len(rows) ** 2
    max_flops = min(_MAX_FLOPS_PER_CALL, 400 * flops_per_row)
    for block in iter_row_blocks(len(rows), flops_per_row, max_flops):
        factored_rows, new_rows = rows[: block.start], rows[block]
        diagonal_block = get_block(new_rows, new_rows)
        diagonal_block[np.diag_indices(len(new_rows))] += ridges[block]
        if not block.start:
            inverse = compute_inverse_factor(diagonal_block)
            continue
        whitened = multiply_lower(inverse, get_block(factored_rows, new_rows))
        diagonal_inverse = compute_inverse_factor(diagonal_block - whitened.T @ whitened)
        size = len(factored_rows) + len(new_rows)
        extended = np.zeros((size, size), diagonal_block.dtype, order="F")
        extended[: block.start, : block.start], extended[block, block] = inverse, diagonal_inverse
        extended[block, : block.start] = (
            -diagonal_inverse @ multiply_lower(inverse, whitened, transposed=True).T
        )
        inverse = extended
    return inverse
