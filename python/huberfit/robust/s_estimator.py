"""S-estimation: the fit that minimises a robust scale."""

from typing import Any, NoReturn

import numpy as np

from huberfit._linear.regression_data import whiten_coef
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats
from huberfit.inference.contrast_covariance import Covariance
from huberfit.inference.record import Inference
from huberfit.robust.consistency_constants import (
    find_c_for_breakdown,
    find_c_for_efficiency,
)
from huberfit.robust.high_breakdown import (
    FinalFit,
    HighBreakdownRegressor,
    convert_coef,
    defer_scale_goodness,
    exclude_outliers,
    refine_bisquare,
    search_s,
)
from huberfit.robust.problem import SubsetProblem

# Given a difference of b standard errors, an exact 95% interval extends to the quantile of
# |N(b, 1)|. That is 1.96·√(1 + k·b²) with k from 0.8 at b = 1 to 0.45 at b = 4.
_DIFFERENCE_WEIGHT = 0.6


class SEstimator(HighBreakdownRegressor):
    """The fit whose residuals have the minimum bisquare M-scale.

    It resists outliers in X and y, but at a breakdown of a half its efficiency is only 29%;
    `MMRegressor` starts from it and reaches 95%. Its covariance is that of the MM fit, widened
    by its difference from that fit so that intervals keep their level.

    Parameters
    ----------
    breakdown : float
        The fraction of rows that may be outliers: 0.5 as in robustbase, or 0.25 as in SAS.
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
    coef_, intercept_
    scale_, tau_ : float
        The minimised scale and the residual at which a row's weight reaches 0; both are 0 if
        enough rows are fitted exactly.
    weights_, clipped_, outliers_ : arrays of shape (n_samples,)
    n_iter_, converged_, rank_
    """

    def __init__(
        self,
        *,
        breakdown: float = 0.5,
        max_trials: int = 500,
        max_iter: int = 1000,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.breakdown = breakdown
        self.max_trials = max_trials
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _estimate_coef(self, problem: SubsetProblem) -> FinalFit:
        raw = search_s(problem, self.breakdown, **self._validate_limits())
        final = refine_bisquare(problem, raw, find_c_for_breakdown(self.breakdown), self.max_iter)
        return final._replace(steps=raw.steps)

    def _set_extra_attributes(
        self, problem: SubsetProblem, final: FinalFit, y: ResidualArray, residuals: Floats
    ) -> None:
        breakdown = self.breakdown
        self._goodness = defer_scale_goodness(
            problem, final.scale, lambda null: search_s(null, breakdown, trials=50)
        )

    def _make_inference(self, problem: SubsetProblem, final: FinalFit) -> Inference:
        # A sandwich covariance from the S fit's residuals is too small, because the search selects
        # the local minimum whose residuals are most concentrated at 0. But the S fit is the MM fit
        # plus a difference that is observed, and nearly independent of it (Hausman, 1978).
        c = max(find_c_for_efficiency(0.95), find_c_for_breakdown(self.breakdown))
        efficient = final
        if final.scale:
            coef = problem.solve_irls("bisquare", c * final.scale, final.coef, tolerance=1e-6).coef
            efficient = final._replace(coef=coef, tau=c * final.scale)
        data, fit = exclude_outliers(problem, efficient)
        inference = _Widened(data, fit, self.scale_, loss=final.loss)
        if final.scale and not data.matrix_free:
            coef = convert_coef(problem, final.coef, data)
            inference.difference = whiten_coef(data, (coef - fit.coef) / self.scale_)
        return inference

    def bootstrap(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Unsupported: refits near one local minimum underestimate an S-estimate's variance."""
        raise ValueError(
            "an S-estimate cannot be bootstrapped locally; use conf_int, or MMRegressor"
        )


class _Widened(Inference):
    """Adds the square of `difference` to each covariance. Pickles record this class name."""

    difference: Floats | None = None  # in the coordinates of `Covariance.middle`
    factor = 1.0  # stored models have this multiplier instead

    def make_covariance(self, name: str, df: float, middle: Floats) -> Covariance:
        middle = middle * self.factor
        if self.difference is not None:
            middle += _DIFFERENCE_WEIGHT * np.outer(self.difference, self.difference)
        return super().make_covariance(name, df, middle)
