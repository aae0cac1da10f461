"""Least trimmed squares."""

import math
from typing import Any

import numpy as np

from huberfit._core.loss import HUBER
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import check_count, check_number
from huberfit.robust.consistency_constants import compute_trimmed_variance
from huberfit.robust.high_breakdown import (
    FinalFit,
    HighBreakdownRegressor,
    defer_scale_goodness,
    estimate_lts_scale_bias,
    make_exact_fit,
    search_lts,
)
from huberfit.robust.problem import SubsetProblem
from huberfit.robust.ties import estimate_subset_fallback_scale


class LTSRegressor(HighBreakdownRegressor):
    """Least trimmed squares, then least squares on the rows that it does not reject.

    The raw fit minimises the sum of the h smallest squared residuals, so it resists outliers in X
    as well as in y. Standard errors are those of the second fit.

    Parameters
    ----------
    breakdown : float
        The fraction of rows that may be outliers: 0.5 as in robustbase, or 0.25 as in SAS.
    h : int, optional
        The number of rows to keep, instead of `breakdown`.
    cutoff : float
        Rows beyond this many scales from the raw fit are rejected.
    max_trials : int
        The number of random subsets.
    max_iter : int
    fit_intercept : bool
    weight_type : {"auto", "frequency", "sampling"}
        Whether `sample_weight` counts repeats or holds sampling weights, which give design-based
        standard errors. "auto" takes integers as repeats.
    random_state : int, RandomState or None
    n_jobs : int, optional
        The thread count, which does not change the result.

    Attributes
    ----------
    coef_, intercept_, scale_
        Of the second fit. The scale is 0 if h rows are fitted exactly.
    inlier_mask_, outliers_ : arrays of shape (n_samples,)
        The rows that it used, and those beyond 3·`scale_` of it.
    raw_coef_, raw_intercept_, raw_scale_, objective_, h_
        Of the raw fit; `objective_` is its sum of squares.
    weighted_scale_ : float
        √(Σr²/(inliers − p)) over the raw residuals of the inliers: the Wscale of SAS.
    n_iter_, converged_, rank_
    """

    def __init__(
        self,
        *,
        breakdown: float = 0.5,
        h: int | None = None,
        cutoff: float = 3.0,
        max_trials: int = 500,
        max_iter: int = 1000,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.breakdown = breakdown
        self.h = h
        self.cutoff = cutoff
        self.max_trials = max_trials
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _estimate_coef(self, problem: SubsetProblem) -> FinalFit:
        cutoff = check_number("cutoff", self.cutoff, 1)
        self.h_ = h = self._resolve_h(problem)
        raw = search_lts(problem, h, **self._validate_limits())
        scale = estimate_subset_fallback_scale(problem, raw.coef, raw.scale)
        if not scale:
            scale = raw.scale / estimate_lts_scale_bias(problem.n, problem.rank, h / problem.n)
        if scale <= problem.estimate_rounding_error(raw.coef) or problem.n <= problem.rank:
            return make_exact_fit(problem, raw)
        coef = problem.refit_inliers(raw.coef, cutoff * scale)
        return FinalFit(coef, scale, cutoff * scale, HUBER, raw.steps, raw.converged, raw)

    def _resolve_h(self, problem: SubsetProblem) -> float:
        if self.h is None:
            return problem.compute_h(self.breakdown)
        min_h = max(problem.n / 2, problem.rank)
        if not min_h <= check_count("h", self.h) <= problem.n:
            raise ValueError(
                f"h must lie between {math.ceil(min_h)} and {problem.n:g}, not {self.h}"
            )
        return self.h

    def _set_extra_attributes(
        self, problem: SubsetProblem, final: FinalFit, y: ResidualArray, residuals: Floats
    ) -> None:
        raw, fraction = problem.compute_unscaled_residuals(final.raw.coef), self.h_ / problem.n
        self.raw_scale_ = final.raw.scale * problem.response_scale
        self.objective_ = (
            self.raw_scale_ * self.raw_scale_ * compute_trimmed_variance(fraction) * self.h_
        )
        self.inlier_mask_ = np.abs(raw) <= self.tau_ if self.tau_ else residuals == 0
        self.weights_, self.clipped_ = self.inlier_mask_.astype(np.float64), ~self.inlier_mask_
        self.weighted_scale_ = self._compute_inlier_scale(problem, y, raw)
        inlier_probability = math.erf(self.cutoff / math.sqrt(2))
        consistency_factor = math.sqrt(compute_trimmed_variance(inlier_probability))
        self.scale_ = self._compute_inlier_scale(problem, y, residuals) / consistency_factor
        self.outliers_ = np.abs(residuals) > 3 * self.scale_
        self._goodness = defer_scale_goodness(
            problem, final.raw.scale, lambda null: search_lts(null, fraction * null.n, trials=50)
        )

    def _compute_inlier_scale(
        self, problem: SubsetProblem, y: ResidualArray, residuals: Floats
    ) -> float:
        if not self.tau_:
            return 0.0
        counts = y.apply_weights(self.weights_) * (
            problem.n / y.compute_weighted_sum(np.ones(len(residuals)))
        )
        squares = counts @ np.square(np.where(self.inlier_mask_, residuals, 0) / self.tau_)
        return self.tau_ * math.sqrt(squares / max(counts.sum() - problem.rank, 1))
