"""Random sample consensus."""

import math
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

from huberfit._core.subsets import Consensus
from huberfit._linear.base import LinearRegressor
from huberfit._linear.rank import warn_if_rank_deficient
from huberfit._linear.row_weights import resolve_row_weights
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.estimator_input import check_fit_input
from huberfit._utils.validation import check_count, check_number, require_choice
from huberfit.robust.high_breakdown import estimate_lts_scale_bias, search_lts
from huberfit.robust.indicator_columns import refit_levels
from huberfit.robust.problem import SubsetProblem
from huberfit.robust.ties import estimate_subset_fallback_scale

_PILOT_ROWS, _SCORED_ROWS = 320, 640


class RANSACRegressor(LinearRegressor):
    """Least squares on the largest set of rows that lie within a threshold of one linear fit.

    Given a threshold, it can find a model that fewer than half the rows follow. The best trials are
    refitted to their inliers a few times before they are compared.

    Parameters
    ----------
    min_samples : int or float, optional
        Rows per trial, or their fraction of all rows. By default, the number of coefficients.
    residual_threshold : float, optional
        By default the smaller of median|y − median y| and about three robust standard deviations of
        the errors; if most responses are tied, it comes from the others.
    max_trials : int
    stop_n_inliers : float
        Stop at a trial with this many inliers.
    stop_probability : float
        Stop once a trial free of outliers has been drawn with this probability.
    loss : {"absolute_error", "squared_error"}
        What a given `residual_threshold` bounds.
    fit_intercept : bool
    random_state : int, RandomState or None
    n_jobs : int, optional
        The thread count, which does not change the result.

    Attributes
    ----------
    coef_, intercept_
    inlier_mask_, outliers_ : arrays of shape (n_samples,)
        The rows that were fitted, and their complement.
    threshold_ : float
        In the units of y.
    n_trials_, rank_ : int
    """

    def __init__(
        self,
        *,
        min_samples: float | None = None,
        residual_threshold: float | None = None,
        max_trials: int = 100,
        stop_n_inliers: float = np.inf,
        stop_probability: float = 0.99,
        loss: str = "absolute_error",
        fit_intercept: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.min_samples = min_samples
        self.residual_threshold = residual_threshold
        self.max_trials = max_trials
        self.stop_n_inliers = stop_n_inliers
        self.stop_probability = stop_probability
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        precision_weights: ArrayLike | None = None,
    ) -> Self:
        """Fit to X, dense or sparse. `precision_weights` are inverse variances of the errors."""
        require_choice("loss", self.loss, ["absolute_error", "squared_error"])
        trials = check_count("max_trials", self.max_trials)
        confidence = check_number("stop_probability", self.stop_probability, 0, 1, ends="[]")
        stop_count = check_number("stop_n_inliers", self.stop_n_inliers, ends="[]")
        X, y, weights = check_fit_input(self, X, y, sample_weight, core_checks_x=True)
        row_weights = resolve_row_weights(weights, precision_weights, self.weight_type, len(y))
        weights = row_weights.sample
        problem = SubsetProblem(
            X, y, row_weights, self.fit_intercept, self.random_state, self.n_jobs
        )
        subset_size = self._resolve_subset_size(problem)
        tau, ranking_tau, starts = self._resolve_thresholds(problem)
        steps = int(np.clip(10_000 / problem.n, 1, 10))  # more rows need fewer refits
        result = problem.search(
            Consensus(
                ranking_tau,
                self.residual_threshold is not None,
                subset_size,
                confidence,
                stop_count / problem.n,
            ),
            starts,
            trials=trials,
            subset_size=subset_size,
            first_steps=0,
            groups=1,
            group_rows=_SCORED_ROWS,
            finalists=3,
            max_steps=steps - 1,
        )
        refit = partial(problem.solve_irls, "talworth", tau, max_steps=steps)
        coef = refit_levels(problem, refit(result.coef), lambda _: tau, refit).coef
        inliers = np.abs(problem.compute_unscaled_residuals(coef)) <= tau * problem.response_scale
        self._require_consensus(problem, inliers if weights is None else inliers * weights)
        self.intercept_, self.coef_ = problem.unscale_coef(problem.refit_inliers(coef, tau))
        self.inlier_mask_, self.outliers_ = inliers, ~inliers
        self.threshold_ = tau * problem.response_scale
        self.n_trials_, self.rank_ = result.trials, problem.rank
        warn_if_rank_deficient(self, problem.sample.aliased, problem.n)
        return self

    @property
    def estimator_(self) -> Any:
        """The fit as a scikit-learn `LinearRegression`, where its RANSAC keeps the coefficients."""
        from sklearn.linear_model import LinearRegression

        model = LinearRegression(fit_intercept=self.fit_intercept)
        model.coef_, model.intercept_ = self.coef_, self.intercept_
        model.n_features_in_ = len(self.coef_)
        return model

    def _resolve_subset_size(self, problem: SubsetProblem) -> int:
        if self.min_samples is None:
            return problem.rank
        row_count = len(problem.y)
        if isinstance(self.min_samples, Integral):
            subset_size = check_count("min_samples", self.min_samples)
        else:
            fraction = check_number("min_samples", self.min_samples, 0, 1, ends="(]")
            subset_size = math.ceil(fraction * row_count)
        if subset_size > row_count:
            raise ValueError(f"min_samples is {subset_size}, but there are only {row_count} rows")
        return max(subset_size, problem.rank)

    def _resolve_thresholds(self, problem: SubsetProblem) -> tuple[float, float, list[Floats]]:
        """The inlier threshold, the threshold that ranks trials, and the pilot fit, if any.

        At three standard deviations, a fit biased by bad leverage points still has most clean rows
        as inliers; the smaller ranking threshold separates it from the correct fit.
        """
        if self.residual_threshold is not None:
            threshold = check_number("residual_threshold", self.residual_threshold)
            threshold = math.sqrt(threshold) if self.loss == "squared_error" else threshold
            tau = max(
                threshold / problem.response_scale, problem.estimate_rounding_error(np.ones(1))
            )
            return tau, tau, []
        h, row_count = problem.compute_h(0.5), max(_PILOT_ROWS, 8 * problem.rank)
        pilot_settings = {
            "trials": 10,
            "groups": 1,
            "finalists": 1,
            "subsamples_only": True,
            "restarts": 0,
            "max_steps": 12,
        }
        pilot = search_lts(problem, h, group_rows=row_count, **pilot_settings)
        if scale := estimate_subset_fallback_scale(problem, pilot.coef, pilot.scale):
            return 3 * scale, 3 * scale, []
        pilot_row_count = row_count if problem.n > 2 * row_count else problem.n
        scale = pilot.scale / estimate_lts_scale_bias(pilot_row_count, problem.rank, h / problem.n)
        # Student's t accounts for the error of the pilot, whose efficiency is about 1/3.
        quantile = stdtrit(max(pilot_row_count - problem.rank, 3) / 3, ndtr(3))
        max_tau = 1.0 if problem.design.has_intercept else np.inf  # the MAD of y is 1
        min_tau = 10 * problem.estimate_rounding_error(pilot.coef)
        tau, ranking_tau = (
            max(min(max_tau, multiple * scale), min_tau) for multiple in (quantile, 1.5)
        )
        return tau, ranking_tau, [pilot.coef]

    def _require_consensus(self, problem: SubsetProblem, inliers: Any) -> None:
        has_consensus = np.count_nonzero(inliers) > problem.rank or len(problem.y) <= problem.rank
        if not has_consensus and self.residual_threshold is not None:
            raise ValueError(
                "RANSAC found no consensus: no trial had an inlier outside its subset. "
                f"Raise residual_threshold from {self.residual_threshold}, or set it to None"
            )
