"""One-versus-rest fits, on the regression solvers.

With labels t = ±1 and r = 1 − t·f, the modified Huber loss is twice a one-sided Huber loss of r at
tau = 2. So a fit is a regression of ones on the rows t·x, with half the penalty. On many sparse
columns it is instead a regression of t on x, whose residuals are clipped to [t − 1, t + 1].
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from huberfit._core.design import RowScaledDesign
from huberfit._core.loss import Loss
from huberfit._core.penalised import ColumnCache, DualAscentProblem, PenalisedProblem
from huberfit._core.regression import RegressionProblem
from huberfit._utils.arrays import Floats, MatrixLike, as_design, split_intercept
from huberfit._utils.column_statistics import compute_clipped_variances

_LOSS, _TAU = Loss("one_sided_huber"), 2.0
_OUTLIER_LIMIT = 20  # in robust standard deviations
_MAX_NEWTON_STEPS = 1000  # a ridge that needs more is limited by rounding, or has no optimum
_MAX_CHEAP_HESSIAN_SIZE = 150  # up to this many columns a Hessian is cheap, however sparse X is


class BinaryFit(NamedTuple):
    intercept: float
    coef: Floats
    iterations: int
    converged: bool


class _Solution(NamedTuple):
    coef: Floats  # of the design's centred columns
    iterations: int
    converged: bool


type Solver = Callable[[Floats], BinaryFit]


class BinaryProblem:
    """The design and column scales that the fits of all classes share."""

    def __init__(
        self, X: MatrixLike, weights: Floats | None, fit_intercept: bool, standardize: bool
    ) -> None:
        self._by_rows = sparse.issparse(X) and X.shape[1] > _MAX_CHEAP_HESSIAN_SIZE
        self._X, self._weights = X.tocsr() if self._by_rows else X, weights
        self._design = as_design(self._X, fit_intercept, weights)
        self._first_slope = int(self._design.has_intercept)  # an index
        self._ones, self._scales = np.ones(X.shape[0]), np.ones(self._design.cols)
        if standardize:
            scales = self._compute_column_scales()
            self._scales[self._first_slope :] = np.where(scales > 0, scales, 1)

    def _compute_column_scales(self) -> Floats:
        """Return the columns' scales, clipping extreme outliers that would inflate a penalty."""
        X, weights = self._X, self._ones if self._weights is None else self._weights
        scales = self._design.compute_standardisation(self._weights)[1][self._first_slope :]
        sample = X[:: X.shape[0] // 100 + 1]
        if isinstance(X, np.ndarray):
            sample = np.sort(sample, axis=0)
            iqr = sample[3 * len(sample) // 4] - sample[len(sample) // 4]
            outlier_columns = np.flatnonzero((scales > 3 * iqr) & (iqr > 0))
        else:  # a column that is mostly zero has no robust deviation
            outlier_columns = np.flatnonzero(4 * np.bincount(sample.nonzero()[1]) > sample.shape[0])
        if self._first_slope and len(outlier_columns):
            clipped = np.sqrt(
                compute_clipped_variances(X[:, outlier_columns], weights, _OUTLIER_LIMIT)
            )
            scales[outlier_columns] = np.where(
                scales[outlier_columns] > 10 * clipped, clipped, scales[outlier_columns]
            )
        return scales

    def make_solver(self, alpha: float, l1_ratio: float, tol: float, max_iter: int) -> Solver:
        """Select the solvers, and return a function from the labels ±1 to their fit."""
        rows, features = self._X.shape
        ridge = partial(self._solve_ridge, alpha, tol)
        active_set = partial(self._solve_elastic_net, alpha, l1_ratio, tol, max_iter)
        initial_solver: Callable[[Floats], _Solution] | None = None
        newton = (
            active_set if alpha * l1_ratio else partial(ridge, min(max_iter, _MAX_NEWTON_STEPS))
        )
        if self._by_rows:
            # Sweeps are slow on nearly collinear data, so they stop at the cost of Newton's method.
            sweeps = 300 + min(rows, features) ** 3 // (10 * self._X.nnz + 1)
            initial_solver = self._make_dual_ascent_solver(
                alpha, l1_ratio, tol, min(sweeps, max_iter, 2**30)
            )
            newton = active_set if alpha else newton
        elif alpha and not l1_ratio and _MAX_CHEAP_HESSIAN_SIZE < features <= rows <= 4 * features:
            # Such classes can nearly always be separated. The ridge solver gets close in a few
            # steps, but is slow to identify the last rows on the margin.
            initial_solver, newton = partial(ridge, min(12, max_iter), start=None), active_set

        def solve(signs: Floats) -> BinaryFit:
            fit = initial_solver(signs) if initial_solver else newton(signs, None)
            if initial_solver and not fit.converged and fit.iterations < max_iter:
                fit = newton(signs, fit.coef if np.isfinite(fit.coef).all() else None)
            return BinaryFit(*split_intercept(self._design, fit.coef), *fit[1:])

        return solve

    def _make_dual_ascent_solver(
        self, alpha: float, l1_ratio: float, tol: float, sweeps: int
    ) -> Callable[[Floats], _Solution]:
        scales = np.r_[np.zeros(self._first_slope), self._scales[self._first_slope :]]
        lasso, ridge = alpha / 2 * l1_ratio * scales, alpha / 2 * (1 - l1_ratio) * scales**2
        problem = DualAscentProblem(self._design, self._weights, lasso, ridge)

        def solve(signs: Floats) -> _Solution:
            fit = problem.solve(signs, signs - 1, signs + 1, tol, sweeps)
            return _Solution(fit.coef, fit.sweeps, fit.optimality <= tol)

        return solve

    def _solve_ridge(
        self, alpha: float, tol: float, max_iter: int, signs: Floats, start: Floats | None
    ) -> _Solution:
        ridge = alpha / 2 * self._scales**2
        ridge[: self._first_slope] = 0
        problem = RegressionProblem(RowScaledDesign(self._design, signs), self._weights, ridge)
        fit = problem.solve(self._ones, _LOSS, _TAU, start, tol, max_iter)
        return _Solution(fit.coef, fit.iterations, fit.converged)

    def _solve_elastic_net(
        self,
        alpha: float,
        l1_ratio: float,
        tol: float,
        max_iter: int,
        signs: Floats,
        start: Floats | None,
    ) -> _Solution:
        X = self._standardised_columns
        # These solvers read columns in place, which a row-scaled view does not allow.
        if isinstance(X, np.ndarray):
            signed = np.multiply(X, signs[:, None], order="F")
        else:
            signed = sparse.csc_array((X.data * signs[X.indices], X.indices, X.indptr), X.shape)
        columns = ColumnCache(as_design(signed, fit_intercept=False))
        factors = np.r_[np.zeros(self._first_slope), np.ones(X.shape[1] - self._first_slope)]
        problem = PenalisedProblem(columns, self._weights, l1_ratio, 1 - l1_ratio, factors, False)
        start = None if start is None else start * self._scales
        fit = problem.solve(
            self._ones, _LOSS, _TAU, np.array([alpha / 2]), "auto", tol, max_iter, start
        )
        converged = bool(fit.converged[0])
        return _Solution(fit.get_coef(0) / self._scales, int(fit.iterations[0]), converged)

    @cached_property
    def _standardised_columns(self) -> MatrixLike:
        """The centred columns divided by their scales, as a column-major or CSC matrix."""
        if isinstance(self._X, np.ndarray):
            X = np.ones((self._design.rows, self._design.cols), order="F")
            np.subtract(
                self._X, self._design.centre[self._first_slope :], out=X[:, self._first_slope :]
            )
            X /= self._scales
            return X
        intercept = sparse.csc_array(np.ones((self._design.rows, self._first_slope)))
        X = sparse.hstack([intercept, self._X.tocsc()], format="csc")
        X.sum_duplicates()
        counts = np.diff(X.indptr)  # only columns with every entry stored have a centre
        X.data = (X.data - self._design.centre.repeat(counts)) / self._scales.repeat(counts)
        return X
