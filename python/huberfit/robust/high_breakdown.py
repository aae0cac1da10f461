"""The base class and the estimation steps common to LTS, S and MM."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from huberfit._core.loss import HUBER, Loss
from huberfit._core.subsets import BisquareScale, Criterion, TrimmedSquares
from huberfit._linear.base import warn_unless_converged
from huberfit._linear.rank import warn_if_rank_deficient
from huberfit._linear.regression_data import Fit, InMemoryData
from huberfit._linear.residuals import ResidualArray
from huberfit._linear.row_weights import RowWeights, resolve_row_weights
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.estimator_input import check_fit_input
from huberfit._utils.validation import check_count, check_number
from huberfit.inference import Inference
from huberfit.robust.consistency_constants import (
    BISQUARE,
    compute_trimmed_variance,
    find_c_for_breakdown,
)
from huberfit.robust.indicator_columns import refit_levels
from huberfit.robust.problem import SubsetProblem
from huberfit.robust.reports import Deferred, GoodnessOfFit, ReportingRegressor
from huberfit.robust.ties import estimate_subset_fallback_scale


class RawFit(NamedTuple):
    """The result of a subset search, in `SubsetProblem` coordinates."""

    coef: Floats
    scale: float
    steps: int
    converged: bool


class FinalFit(NamedTuple):
    """In `SubsetProblem` coordinates. `loss` HUBER means least squares within `tau` of `raw`."""

    coef: Floats
    scale: float
    tau: float
    loss: Loss
    steps: int
    converged: bool
    raw: RawFit


def search_lts(problem: SubsetProblem, h: float, **settings: Any) -> RawFit:
    fraction = h / problem.n

    def convert_to_scale(objective: float) -> float:
        return float(np.sqrt(objective / compute_trimmed_variance(fraction)))

    settings.setdefault("restarts", 60)
    return _search_subsets(problem, TrimmedSquares(fraction), convert_to_scale, **settings)


def estimate_lts_scale_bias(row_count: float, rank: int, fraction: float) -> float:
    """The median of the raw LTS scale under standard normal errors: below 1 unless n ≫ p.

    The form is fitted to simulations; bench/studies/robust.py checks it.
    """
    residual_df = max(row_count - rank, 1)
    log_trimming_bias = -12 * (1 - fraction) ** 1.5 * (rank - 0.7) / residual_df
    return float(np.exp(log_trimming_bias) * np.sqrt(residual_df / row_count))


def search_s(problem: SubsetProblem, breakdown: float, **settings: Any) -> RawFit:
    criterion, k = make_m_scale_criterion(problem, breakdown), find_c_for_breakdown(breakdown)
    return _search_subsets(
        problem, criterion, lambda tau: tau / k, first_steps=1, finalists=4, **settings
    )


def make_m_scale_criterion(problem: SubsetProblem, breakdown: float) -> Criterion:
    return BisquareScale(breakdown * max(1 - problem.rank / problem.n, 1e-9))


def _search_subsets(
    problem: SubsetProblem,
    criterion: Criterion,
    convert_to_scale: Callable[[float], float],
    **settings: Any,
) -> RawFit:
    if settings.get("subsamples_only"):
        result = problem.search(criterion, **settings)
    else:
        result = refit_levels(
            problem,
            problem.search(criterion, [problem.sample.fit_huber_start()], **settings),
            lambda result: 3 * convert_to_scale(result.objective),
            lambda start: problem.search(criterion, [start], **settings | {"trials": 0}),
        )
    return RawFit(result.coef, convert_to_scale(result.objective), result.steps, result.converged)


def refine_bisquare(problem: SubsetProblem, raw: RawFit, c: float, max_steps: int) -> FinalFit:
    """The bisquare M-estimate that IRLS reaches from `raw`, at the scale of `raw`."""
    scale = estimate_subset_fallback_scale(problem, raw.coef, raw.scale) or raw.scale
    if scale <= problem.estimate_rounding_error(raw.coef):
        return make_exact_fit(problem, raw)
    result = problem.solve_irls("bisquare", c * scale, raw.coef, max_steps=max_steps)
    converged = result.converged and raw.converged
    return FinalFit(result.coef, scale, c * scale, BISQUARE, result.steps, converged, raw)


def make_exact_fit(problem: SubsetProblem, raw: RawFit) -> FinalFit:
    coef = problem.refit_inliers(raw.coef, 10 * problem.estimate_rounding_error(raw.coef))
    return FinalFit(coef, 0.0, 0.0, BISQUARE, raw.steps, True, raw._replace(scale=0.0))


def convert_coef(problem: SubsetProblem, coef: Floats, data: InMemoryData) -> Floats:
    """Convert `coef` from the coordinates of `problem` to the centred columns of `data`."""
    intercept, slopes = problem.unscale_coef(coef)
    return np.append(intercept + data.centre[1:] @ slopes, slopes) if data.has_intercept else slopes


def exclude_outliers(problem: SubsetProblem, final: FinalFit) -> tuple[InMemoryData, Fit]:
    """The fit without its outliers: bad leverage points would shrink its standard errors."""
    is_least_squares = final.loss is HUBER
    residuals = problem.sample.compute_residuals(final.coef)
    tested = problem.sample.compute_residuals(final.raw.coef) if is_least_squares else residuals
    inlier_mask = np.abs(tested) <= (final.tau or 10 * problem.estimate_rounding_error(final.coef))
    weights = np.where(inlier_mask, 1.0 if problem.weights is None else problem.weights, 0.0)
    row_weights = problem.row_weights._replace(sample=weights)
    data = row_weights.make_data(problem.X, problem.y, problem.design.has_intercept)
    coef = convert_coef(problem, final.coef, data)
    residuals = np.where(inlier_mask, residuals, 0) * problem.response_scale
    tau = np.inf if is_least_squares else final.tau * problem.response_scale
    return data, Fit(coef, ResidualArray(residuals, data.weights, data.column), tau, 0, True)


class HighBreakdownRegressor(ReportingRegressor):
    """Base of the estimators that start from a subset search and have standard errors."""

    breakdown: float
    max_trials: int
    max_iter: int
    fit_intercept: bool
    random_state: Any
    n_jobs: int | None

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        precision_weights: ArrayLike | None = None,
    ) -> Self:
        """Fit to X, dense or sparse. `precision_weights` are inverse variances of the errors."""
        check_number("breakdown", self.breakdown, 0, 0.5, ends="(]")
        X, y, weights = check_fit_input(self, X, y, sample_weight, core_checks_x=True)
        row_weights = resolve_row_weights(weights, precision_weights, self.weight_type, len(y))
        problem, weights = self._make_problem(X, y, row_weights), row_weights.sample
        final = self._estimate_coef(problem)
        self.raw_intercept_, self.raw_coef_ = problem.unscale_coef(final.raw.coef)
        self.intercept_, self.coef_ = problem.unscale_coef(final.coef)
        residuals = problem.compute_unscaled_residuals(final.coef)
        scale, tau = final.scale * problem.response_scale, final.tau * problem.response_scale
        self._set_row_attributes(ResidualArray(residuals, weights), tau, scale, final.loss)
        self._set_extra_attributes(problem, final, ResidualArray(y, weights), residuals)
        self.n_iter_, self.converged_, self.rank_ = final.steps, final.converged, problem.rank
        self._rows_counted = problem.n
        self._inference = self._make_inference(problem, final)
        warn_if_rank_deficient(self, problem.sample.aliased, problem.n)
        warn_unless_converged(final.converged, type(self).__name__)
        return self

    def _make_problem(self, X: MatrixLike, y: Floats, weights: RowWeights) -> SubsetProblem:
        return SubsetProblem(X, y, weights, self.fit_intercept, self.random_state, self.n_jobs)

    def _validate_limits(self) -> dict[str, int]:
        trials = check_count("max_trials", self.max_trials)
        return {"trials": trials, "max_steps": check_count("max_iter", self.max_iter)}

    def _estimate_coef(self, problem: SubsetProblem) -> FinalFit:
        raise NotImplementedError

    def _set_extra_attributes(
        self, problem: SubsetProblem, final: FinalFit, y: ResidualArray, residuals: Floats
    ) -> None:
        """Set the attributes specific to this estimator, and `_goodness`."""
        raise NotImplementedError

    def _make_inference(self, problem: SubsetProblem, final: FinalFit) -> Inference:
        return Inference(*exclude_outliers(problem, final), self.scale_, loss=final.loss)

    def _format_header_fields(self) -> dict[str, str]:
        rejected_count = f"{np.count_nonzero(self.weights_ == 0):,}"
        return {
            "Rows": f"{self._rows_counted:,.10g}",
            "Rejected": rejected_count,
            **super()._format_header_fields(),
        }


def defer_scale_goodness(
    problem: SubsetProblem, scale: float, search: Callable[[SubsetProblem], RawFit]
) -> Deferred:
    """R² from `scale` and the scale that `search` finds with the intercept alone."""
    if not problem.design.has_intercept:
        return Deferred(GoodnessOfFit)
    y, weights, scale = problem.y.copy(), problem.row_weights, scale * problem.response_scale

    def compute_goodness() -> GoodnessOfFit:
        null = SubsetProblem(np.ones((len(y), 1)), y, weights, True)
        null_scale = search(null).scale * null.response_scale
        return GoodnessOfFit(1 - (scale / null_scale) ** 2 if null_scale > scale / 2 else np.nan)

    return Deferred(compute_goodness)
