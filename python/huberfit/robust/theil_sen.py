"""The Theil-Sen estimator."""

import itertools
import math
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from huberfit._core.stats import NORMAL_QUARTILE, median
from huberfit._core.subsets import compute_median_slope
from huberfit._linear.base import LinearRegressor, warn_unless_converged
from huberfit._linear.rank import warn_if_rank_deficient
from huberfit._linear.residuals import ResidualArray
from huberfit._linear.row_weights import RowWeights, resolve_row_weights
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.estimator_input import check_fit_input
from huberfit._utils.validation import check_count, check_number, require_memory
from huberfit.robust.problem import SubsetProblem


class TheilSenRegressor(LinearRegressor):
    """The median of the fits through small subsets of the rows.

    With one feature the slope is the exact median of all pairwise slopes, found in O(n log n) time,
    and the intercept is the median of y − slope·x. With more, the estimate is a spatial median,
    computed in an affine-equivariant metric. It resists fewer outliers as features are added:
    29% with one, 6% with ten.

    Parameters
    ----------
    fit_intercept : bool
    max_subpopulation : int
        If there are more subsets than this, as many are drawn at random.
    n_subsamples : int, optional
        Rows per subset. By default, as many as there are coefficients.
    max_iter : int
    tol : float
        Bound on the mean of the unit vectors from the estimate to the subsets' fits.
    random_state : int, RandomState or None
    n_jobs : int, optional
        The thread count, which does not change the result.

    Attributes
    ----------
    coef_, intercept_
    exact_ : bool
        Whether every subset was used, so that the seed has no effect.
    n_subpopulation_ : int
        The number of subsets.
    breakdown_ : float
    scale_, outliers_
        The MAD of the residuals, and the rows beyond three of those.
    n_iter_, converged_, rank_
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        max_subpopulation: float = 10_000,
        n_subsamples: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-8,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.max_subpopulation = max_subpopulation
        self.n_subsamples = n_subsamples
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: MatrixLike, y: ArrayLike, *, precision_weights: ArrayLike | None = None
    ) -> Self:
        """Fit to X, dense or sparse. `precision_weights` are inverse variances of the errors."""
        max_subsets = int(check_number("max_subpopulation", self.max_subpopulation, 1))
        X, y, _ = check_fit_input(self, X, y, core_checks_x=True)
        weights = resolve_row_weights(None, precision_weights, "auto", len(y))
        problem = SubsetProblem(X, y, weights, self.fit_intercept, self.random_state, self.n_jobs)
        n, rank, aliased = len(problem.y), problem.rank, problem.sample.aliased
        subset_size = (
            rank
            if self.n_subsamples is None
            else check_count("n_subsamples", self.n_subsamples, rank)
        )
        if subset_size > n:
            raise ValueError(f"n_subsamples is {subset_size}, but there are only {n} rows")
        columns = np.setdiff1d(
            np.arange(X.shape[1]), np.subtract(aliased, bool(self.fit_intercept))
        )
        if len(columns) <= 1 and subset_size == rank:
            residuals = self._fit_line(X, y, weights, columns)
        else:
            residuals = self._fit_subsets(problem, subset_size, max_subsets)
        self.rank_ = rank
        self.breakdown_ = (
            1 - (0.5 ** (1 / subset_size) * (n - subset_size + 1) + subset_size - 1) / n
        )
        self.scale_ = median(np.abs(residuals), weights.sample) / NORMAL_QUARTILE
        self.outliers_ = np.abs(residuals) > 3 * self.scale_
        if not self.scale_ and len(columns) and residuals.any() and np.ptp(y[residuals == 0]) == 0:
            warnings.warn(
                "most responses are tied, so their median fit is a constant", stacklevel=2
            )
        warn_if_rank_deficient(self, aliased, n)
        warn_unless_converged(self.converged_, "TheilSenRegressor")
        return self

    def _fit_line(self, X: MatrixLike, y: Floats, weights: RowWeights, columns: Any) -> Floats:
        x = np.asarray(
            (X[:, columns].toarray() if sparse.issparse(X) else X[:, columns]).sum(axis=1)
        )
        rows = slice(None) if weights.sample is None else weights.sample > 0
        x_used, y_used = x[rows], y[rows]
        factors = None if weights.precision is None else np.sqrt(weights.precision[rows])
        if self.fit_intercept:
            slope = compute_median_slope(x_used, y_used)
            self.n_subpopulation_ = math.comb(len(y_used), 2)
        else:
            with np.errstate(over="ignore"):
                slope = median(y_used[x_used != 0] / x_used[x_used != 0])
            self.n_subpopulation_ = len(y_used)
        self.coef_ = np.zeros(X.shape[1])
        self.coef_[columns] = slope
        self.intercept_ = median(y_used - slope * x_used, factors) if self.fit_intercept else 0.0
        self.exact_, self.n_iter_, self.converged_ = True, 1, True
        residuals: Floats = y - slope * x - self.intercept_
        residuals[np.abs(residuals) <= 1e-13 * (np.abs(y) + abs(self.intercept_))] = 0
        return weights.scale_rows(residuals)

    def _fit_subsets(self, problem: SubsetProblem, subset_size: int, max_subsets: int) -> Floats:
        n = len(problem.y)
        # C(n, k) ≥ 2^min(k, n − k), which avoids computing a number with a million digits.
        self.exact_ = (
            min(subset_size, n - subset_size) < 64 and math.comb(n, subset_size) <= max_subsets
        )
        subset_count = math.comb(n, subset_size) if self.exact_ else max_subsets
        byte_count = 8.0 * subset_count * (2 * problem.rank + subset_size * self.exact_)
        require_memory(
            byte_count, f"Theil-Sen with {subset_count:,} subsets", "lower max_subpopulation"
        )
        all_subsets = itertools.combinations(range(n), subset_size) if self.exact_ else ()
        options = problem.make_options(
            trials=subset_count,
            subset_size=subset_size,
            max_steps=check_count("max_iter", self.max_iter),
            tolerance=check_number("tol", self.tol),
        )
        result = problem.sample.compute_median_of_fits(
            np.fromiter(itertools.chain.from_iterable(all_subsets), np.intp), options
        )
        coef = result.coef
        if self.fit_intercept and subset_size == problem.rank:
            # The residuals' median resists far more outliers than the subsets' intercepts do.
            precisions = problem.row_weights.precision
            column = None if precisions is None else np.sqrt(precisions)
            residuals = ResidualArray(problem.sample.compute_residuals(coef), None, column)
            coef[0] += residuals.median() / problem.basis[0, 0]
        self.intercept_, self.coef_ = problem.unscale_coef(coef)
        self.n_subpopulation_ = result.trials
        self.n_iter_, self.converged_ = result.steps, result.converged
        return problem.compute_unscaled_residuals(coef)
