"""A data set with its penalty, ready to be solved at any tau and alpha."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from huberfit._core.design import Design, RowScaledDesign
from huberfit._core.loss import HUBER
from huberfit._core.penalised import ColumnCache, PathFit, PenalisedProblem, solve_tall_paths
from huberfit._core.stats import NORMAL_QUARTILE, MadRule, compute_nonzero_mad, median
from huberfit._linear.residuals import ResidualArray
from huberfit._parallel.threads import get_thread_count
from huberfit._utils.arrays import (
    Floats,
    MatrixLike,
    as_design,
    count_effective_rows,
    split_intercept,
)
from huberfit._utils.sample_weights import WeightType
from huberfit._utils.validation import check_count, check_number, require_choice
from huberfit.penalised.column_groups import check_penalty_factors, parse_groups

_FOLD_TOLERANCE = 1e-4  # far below the error that changes a held-out score

compute_robust_scale = MadRule(1.0)


@dataclass(frozen=True)
class Settings:
    """The estimators' arguments of the same names."""

    l1_ratio: float = 1.0
    penalty: str = "l1"
    solver: str = "auto"
    standardize: bool = True
    penalty_factor: ArrayLike | None = None
    fit_intercept: bool = True
    tol: float = 1e-7
    max_iter: int = 100_000
    positive: bool = False
    groups: Any = None

    def __post_init__(self) -> None:
        check_number("l1_ratio", self.l1_ratio, 0, 1, ends="[]")
        require_choice("penalty", self.penalty, ("l1", "adaptive", "scad", "mcp"))
        require_choice("solver", self.solver, ("auto", "cd", "lamm"))
        check_number("tol", self.tol, ends="()")
        check_count("max_iter", self.max_iter)
        for name in ("standardize", "fit_intercept", "positive"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, not {value!r}")


class Solution(NamedTuple):
    tau: float
    alpha: float
    coef: Floats  # of the design's centred columns; see Objective.split_coef
    optimality: float
    iterations: int
    converged: bool


class Objective:
    """Borrows a float64 array or sparse matrix X, a finite y and checked weights.

    With `precision_weights`, the attributes `design` and `y` have their rows multiplied by
    `row_factors`, and the intercept is an unpenalised column of that design.
    """

    def __init__(
        self,
        X: MatrixLike,
        y: Floats,
        weights: Floats | None,
        settings: Settings,
        n_jobs: int | None = None,
        precision_weights: Floats | None = None,
        weight_type: WeightType | None = None,
    ) -> None:
        self.weight_type = weight_type
        self.settings, self.has_intercept = settings, bool(settings.fit_intercept)
        self.feature_count = X.shape[1]
        self._threads = get_thread_count(n_jobs)
        self._max_iterations = min(settings.max_iter, 2**30)
        by_columns = X if isinstance(X, np.ndarray) else X.tocsc()
        self._X = by_columns
        self.stored_count: int = by_columns.size
        self.groups = (
            None if settings.groups is None else parse_groups(settings.groups, self.feature_count)
        )
        factors = check_penalty_factors(settings.penalty_factor, self.groups, self.feature_count)
        self._factors = np.append(0.0, factors) if self.has_intercept else factors
        self.y, self.offset = y, 0.0
        self.row_factors: Floats | None = None
        centring_weights = weights
        if precision_weights is not None:
            centring_weights = precision_weights * (1.0 if weights is None else weights)
        self.unscaled_design = as_design(by_columns, self.has_intercept, centring_weights)
        self.design: Design = self.unscaled_design
        if precision_weights is not None:
            self.row_factors = np.sqrt(precision_weights)
            self.offset = median(y, centring_weights) if self.has_intercept else 0.0
            self.y = (y - self.offset) * self.row_factors
            self.design = RowScaledDesign(self.unscaled_design, self.row_factors)
            # Scaling would make a constant column vary.
            is_constant = self.unscaled_design.compute_standardisation(centring_weights)[1] == 0
            self._factors = np.where(is_constant, math.inf, self._factors)
        self.columns = ColumnCache(self.design, self._threads)
        self.inlier_weights: Floats | None = None  # set by with_inlier_weights()
        self._set_weights(weights, count_effective_rows(weights, len(y)))

    def _set_weights(self, weights: Floats | None, n: float) -> None:
        self.weights, self.n = weights, n
        self.location = median(self.y, weights) if self.design.has_intercept else 0.0
        for name in ("response_scale", "tied_fraction", "median_column_scale"):
            vars(self).pop(name, None)
        self.problem = self.make_problem(weights)

    @cached_property
    def response_scale(self) -> float:
        """The MAD scale of y, excluding ties if they make it 0; 0 if y is constant."""
        return compute_nonzero_mad(self.y - self.location, self.weights) / NORMAL_QUARTILE

    @cached_property
    def tied_fraction(self) -> float:
        """The fraction of rows whose response equals `location`; 0 if only one row does."""
        fraction = float(np.average(self.y == self.location, weights=self.weights))
        return fraction if fraction * self.n > 1.5 else 0.0

    def with_inlier_weights(self, inlier_weights: Floats) -> Self:
        """Return a copy with each row's weight multiplied, which shares the column cache."""
        other = copy(self)
        other.inlier_weights = inlier_weights
        weights = inlier_weights if self.weights is None else inlier_weights * self.weights
        other._set_weights(
            weights, self.n * float(np.average(inlier_weights, weights=self.weights))
        )
        return other

    def with_l1_ratio(self, l1_ratio: float) -> Self:
        """Return a copy with another `l1_ratio`, which shares the column cache."""
        other = copy(self)
        other.settings = replace(self.settings, l1_ratio=l1_ratio)
        other.problem = other.make_problem(self.weights)
        return other

    def make_weighted_lasso(self, multipliers: Floats) -> Self:
        """Return a standardised lasso with a loose tolerance and rescaled penalty factors."""
        other = copy(self)
        other.settings = Settings(tol=1e-2, positive=self.settings.positive)
        other.groups, other._factors = None, self._factors * multipliers
        other.problem = other.make_problem(self.weights)
        return other

    def make_problem(self, weights: Floats | None) -> PenalisedProblem:
        """Build the compiled problem for the row `weights`, such as those of a fold."""
        settings = self.settings
        is_mixed = settings.standardize and 0 < settings.l1_ratio < 1
        ridge = (1 - settings.l1_ratio) / ((self.response_scale or 1.0) if is_mixed else 1.0)
        groups = self.groups
        if groups is not None and self.has_intercept:
            groups = np.append(0, groups + 1)
        return PenalisedProblem(
            self.columns,
            weights,
            settings.l1_ratio,
            ridge,
            self._factors,
            bool(settings.standardize),
            settings.penalty,
            int(self.has_intercept) if settings.positive else None,
            groups,
        )

    @cached_property
    def median_column_scale(self) -> float:
        """The median scale of the columns to which the penalty applies; 1 if standardised."""
        scales = self.problem.scales[self.has_intercept :]
        if self.settings.standardize or not scales.any():
            return 1.0
        return median(scales[scales > 0])

    def make_alpha_grid(
        self, tau: float, alphas: int | ArrayLike, eps: float | None = None
    ) -> Floats:
        """Sort `alphas` in decreasing order, or for a count, space them from the null model's."""
        if not isinstance(alphas, Integral):
            return _sort_alphas(alphas)
        count = check_count("alphas", alphas)
        if self.settings.l1_ratio == 0:
            max_alpha, min_ratio = (
                10.0 * max(self.feature_count, 100) * self.median_column_scale**2,
                1e-7,
            )
        else:
            max_alpha = self.problem.compute_max_alpha(self.y, HUBER, tau) or 1.0
            min_ratio = 1e-2 if self.n < self.feature_count else 1e-4
        if eps is not None:
            min_ratio = check_number("eps", eps, 0, 1, ends="()")
        grid: Floats = max_alpha * min_ratio ** (np.arange(count) / max(count - 1, 1))
        return grid

    @property
    def is_tall(self) -> bool:
        """Whether the tall solver applies, and a pass over X costs far more than a Gram matrix."""
        rows = len(self.y) if self.weights is None else np.count_nonzero(self.weights)
        tall = rows >= 2000 and self.stored_count * rows / len(self.y) >= 40 * self.feature_count**2
        return bool(tall and self.settings.penalty == "l1" and self.settings.solver == "auto")

    def solve_paths(
        self,
        tau: float,
        alphas: Floats,
        starts: Sequence[Floats] = (),
        folds: list[PenalisedProblem] | None = None,
        *,
        interpolate: bool = False,
        max_active: float = math.inf,
    ) -> list[PathFit]:
        """Select a solver, and fit each of `folds` (by default, all rows) at decreasing `alphas`.

        `starts` is empty or has one entry per fold. `interpolate` allows the tall solver to
        interpolate between alphas. A concave fit with over `max_active` slopes ends its path.
        """
        problems, settings = folds or [self.problem], self.settings
        tolerance = max(settings.tol, _FOLD_TOLERANCE) if folds else settings.tol
        limits = tolerance, self._max_iterations
        # With most columns in a fit, the working-set solvers would copy all of a row-major X.
        is_dense_fit = len(alphas) == 1 and (
            4 * np.count_nonzero(starts[0]) > self.feature_count
            if starts
            else self.feature_count <= 128
        )
        if self.is_tall and (folds or is_dense_fit):
            start_matrix = np.transpose(starts) if starts else None
            return solve_tall_paths(
                problems, self.y, tau, alphas, *limits, start_matrix, interpolate, self._threads
            )
        return [
            problem.solve(self.y, HUBER, tau, alphas, settings.solver, *limits, start, max_active)
            for problem, start in zip_longest(problems, starts)
        ]

    def solve(self, tau: float, alpha: float, start: Floats | None = None) -> Solution:
        alphas = np.array([alpha], dtype=np.float64)
        [fit] = self.solve_paths(tau, alphas, [] if start is None else [start])
        optimality, iterations = float(fit.optimality[0]), int(fit.iterations[0])
        return Solution(tau, alpha, fit.get_coef(0), optimality, iterations, bool(fit.converged[0]))

    def compute_residuals(self, coef: Floats) -> Floats:
        return self.y - self.design.multiply(coef)

    def make_residual_array(self, coef: Floats) -> ResidualArray:
        return ResidualArray(self.compute_residuals(coef), self.weights, self.row_factors)

    def copy_columns(self, indices: NDArray[np.intp]) -> Floats:
        """Return the columns of `unscaled_design` at `indices`, other than the intercept's."""
        columns = self._X[:, indices - self.has_intercept]
        dense: Floats = columns if isinstance(columns, np.ndarray) else columns.toarray()
        dense -= self.unscaled_design.centre[indices]
        return dense

    def split_coef(self, coef: Floats) -> tuple[float, Floats]:
        """Return the intercept and the slopes in the units of X and y."""
        intercept, slopes = split_intercept(self.unscaled_design, coef)
        return intercept + self.offset, slopes


def _sort_alphas(alphas: ArrayLike) -> Floats:
    values = np.asarray(alphas)
    is_valid = values.ndim == 1 and values.size and values.dtype.kind in "fiu"
    if not (is_valid and values.min() >= 0 and values.max() < math.inf):
        raise ValueError(
            f"alphas must be a count or a list of non-negative numbers, not {alphas!r}"
        )
    return -np.sort(-values.astype(np.float64))
