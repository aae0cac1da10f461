"""The low-rank problem as the core takes it: centred, weighted, and on X's principal axes.

Rotating X to those axes changes neither norm of B and makes XᵀX diagonal. The iteration count then
depends on the fraction of clipped values, not on the condition number of X.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from huberfit._core.low_rank import LowRankSolver
from huberfit._parallel.interrupt import call_interruptibly
from huberfit._utils.arrays import Floats, MatrixLike, as_design
from huberfit._utils.column_statistics import compute_column_medians
from huberfit.low_rank.standardisation import copy_column_major

_MAX_AXES = 1000  # above this, the eigendecomposition costs more than it saves
_MAX_EAGER_COST = 30  # precondition at once if that costs at most this many iterations


class MatrixPenalty(NamedTuple):
    """nuclear·‖B‖_* + ridge/2·‖B‖²_F"""

    nuclear: float
    ridge: float

    def scale_by(self, alpha: float) -> MatrixPenalty:
        return MatrixPenalty(alpha * self.nuclear, alpha * self.ridge)


@dataclass(frozen=True)
class LowRankFit:
    coef: Floats  # features × responses
    intercept: Floats
    rank: int
    iterations: int
    converged: bool

    def predict(self, X: MatrixLike) -> Floats:
        fitted: Floats = X @ self.coef
        fitted += self.intercept
        return fitted


class LowRankProblem:
    """The data of one fit, and the previous solution as a warm start."""

    def __init__(
        self,
        X: MatrixLike,
        Y: Floats,
        weights: Floats | None,
        fit_intercept: bool,
        precisions: Floats | None = None,
    ) -> None:
        if weights is not None and not weights.all():
            rows = weights > 0
            X, Y, weights = X[rows], Y[rows], weights[rows]
            precisions = None if precisions is None else precisions[rows]
        normalised_weights = (
            np.full(len(Y), 1 / len(Y)) if weights is None else weights / weights.sum()
        )
        # The core's objective is divided by the mean precision, so that its weights sum to 1.
        self._mean_precision = 1.0 if precisions is None else float(normalised_weights @ precisions)
        self._threshold_factors = np.sqrt(normalised_weights / self._mean_precision)
        if precisions is not None:
            normalised_weights = normalised_weights * (precisions / self._mean_precision)
        self._X, self._fit_intercept = X, fit_intercept
        self._sqrt_weights = np.sqrt(normalised_weights)[:, None]
        self._means = normalised_weights @ X if fit_intercept else np.zeros(X.shape[1])
        self._Y = copy_column_major(Y)
        self.offsets = (
            compute_column_medians(self._Y, weights) if fit_intercept else np.zeros(Y.shape[1])
        )
        self._Y -= self.offsets
        self._Y *= self._sqrt_weights
        # A well-conditioned X may converge in fewer iterations than a preconditioner would cost.
        # The preconditioner is the principal axes, or the diagonal of XᵀX if X is sparse or too
        # large.
        axes = min(X.shape)
        self._has_axes = axes <= _MAX_AXES and not sparse.issparse(X)
        self._remaining_iterations = (
            (axes + 4 * axes**2 / max(X.shape)) / Y.shape[1] if self._has_axes else 200
        )
        self._build_solver(precondition=self._remaining_iterations <= _MAX_EAGER_COST)

    def compute_max_nuclear_weight(self, tau: float) -> float:
        """Approximately the minimum weight of the nuclear norm that gives B = 0."""
        negative_gradient = self._solver.compute_initial_negative_gradient(tau)[1:]
        flops = 10 * negative_gradient.size * min(negative_gradient.shape)
        norm = float(call_interruptibly(flops, np.linalg.norm, negative_gradient, 2))
        return norm * self._mean_precision

    def solve(
        self, penalty: MatrixPenalty, tau: float, tolerance: float, max_iter: int
    ) -> LowRankFit:
        fit = self._solver.solve(
            *penalty.scale_by(1 / self._mean_precision),
            tau,
            tolerance,
            int(min(max_iter, self._remaining_iterations)),
        )
        self._remaining_iterations -= fit.iterations
        if self._remaining_iterations < 1:
            self._build_solver(precondition=True)
            return self.solve(penalty, tau, tolerance, max_iter)
        rotated = fit.coef
        coef = rotated[1:] if self._axes is None else self._axes @ rotated[1:]
        intercept = self.offsets + rotated[0] - self._means @ coef
        return LowRankFit(coef, intercept, fit.rank, fit.iterations, fit.converged)

    def _build_solver(self, precondition: bool) -> None:
        self._axes: Floats | None = None
        rotate = precondition and self._has_axes
        if sparse.issparse(self._X):
            X, curvatures = self._make_sparse_columns()
        else:
            X, curvatures = self._make_dense_columns(rotate)
        max_curvature = max(float(curvatures.max()), 0) or 1
        self.max_curvature = max_curvature * self._mean_precision
        metric = np.full(X.shape[1], max_curvature)
        metric[0], varying = 1, curvatures > 1e-24 * max_curvature
        # A scalar metric avoids the proximal map's inner iterations, but needs more outer ones.
        condition_number = max_curvature / curvatures.min(where=varying, initial=max_curvature)
        if rotate:
            max_condition = 10 if X.size * self._Y.shape[1] < 1e6 else 1
        else:
            max_condition = 1000 if precondition else 10**8
        if condition_number > max_condition:
            metric[1:][varying] = curvatures[varying]
        means = np.zeros(len(metric))
        if sparse.issparse(X):
            means[1:] = self._means
        design, Y = as_design(X, False), as_design(self._Y, False)
        self._solver = LowRankSolver(
            design, means, Y, self._threshold_factors, metric, _compute_leading_axes
        )
        if precondition:
            self._remaining_iterations, self._X = np.inf, None

    def _make_dense_columns(self, rotate: bool) -> tuple[Floats, Floats]:
        """√w·[1 | X − means], on its principal axes if `rotate`, and each column's curvature."""
        columns = np.empty((len(self._Y), self._X.shape[1] + 1), order="F")
        columns[:, 0], columns[:, 1:] = self._fit_intercept, self._X
        columns[:, 1:] -= self._means
        columns *= self._sqrt_weights
        if rotate:
            flops = 10 * columns.size * min(columns.shape)
            self._axes, columns = call_interruptibly(flops, _rotate_to_axes, columns)
        return columns, np.einsum("ij,ij->j", columns[:, 1:], columns[:, 1:])

    def _make_sparse_columns(self) -> tuple[MatrixLike, Floats]:
        """√w·[1 | X] and each centred column's curvature. The core subtracts the means."""
        X, sqrt_weights = self._X, self._sqrt_weights[:, 0]
        row_starts, values = X.indptr[:-1], X.data * np.repeat(sqrt_weights, np.diff(X.indptr))
        curvatures = np.bincount(X.indices, values**2, X.shape[1]) - self._means**2
        values = np.insert(values, row_starts, sqrt_weights * self._fit_intercept)
        indices = np.insert(X.indices + 1, row_starts, 0)
        row_offsets = X.indptr + np.arange(len(X.indptr))
        shape = (len(sqrt_weights), X.shape[1] + 1)
        return sparse.csr_array((values, indices, row_offsets), shape), curvatures


def _rotate_to_axes(columns: Floats) -> tuple[Floats, Floats]:
    """The principal axes of all columns but the first, and the columns along them."""
    X = columns[:, 1:]
    axes = np.linalg.eigh(X.T @ X)[1] if X.shape[0] >= X.shape[1] else _compute_wide_axes(X)
    rotated = np.empty((len(X), axes.shape[1] + 1), order="F")
    rotated[:, 0] = columns[:, 0]
    np.matmul(axes.T, X.T, out=rotated[:, 1:].T)
    # An axis along which X does not vary has a coefficient of zero.
    curvatures = np.einsum("ij,ij->j", rotated[:, 1:], rotated[:, 1:])
    nonzero_mask = curvatures >= 1e-24 * curvatures.max()
    if nonzero_mask.all():
        return axes, rotated
    return axes[:, nonzero_mask], rotated.T[np.r_[True, nonzero_mask]].T


def _compute_wide_axes(wide: Floats) -> Floats:
    """Right singular vectors of a wide matrix, from its faster X·Xᵀ if it is well-conditioned."""
    axes = wide.T @ np.linalg.eigh(wide @ wide.T)[1]
    values = np.sqrt(np.einsum("ij,ij->j", axes, axes))
    nonzero_mask = values > 1e-12 * values.max()
    if nonzero_mask.any() and values[nonzero_mask].min() > 1e-3 * values.max():
        return np.asarray(axes[:, nonzero_mask] / values[nonzero_mask])
    return np.asarray(np.linalg.svd(wide.T, full_matrices=False)[0])


def _compute_leading_axes(tall: Floats, threshold: float) -> Floats:
    """The right singular vectors whose singular values are above the threshold."""
    flops = 10 * tall.size * tall.shape[1]
    # The Gram matrix is several times faster, but loses singular values far below the largest.
    if threshold > 1e-4 * np.linalg.norm(tall):
        squares, right = call_interruptibly(flops, lambda: np.linalg.eigh(tall.T @ tall))
        return np.asarray(right[:, squares > threshold**2])
    _, values, transposed = call_interruptibly(flops, np.linalg.svd, tall, False)
    return np.asarray(transposed[values > threshold].T)
