"""The base class of the four penalised estimators."""

import math
from dataclasses import fields

import numpy as np
from numpy.typing import ArrayLike

from huberfit._calibration.intercept import estimate_mean_intercept
from huberfit._calibration.threshold_spec import TauRule
from huberfit._linear.base import LinearRegressor, warn_unless_converged
from huberfit._linear.row_weights import resolve_row_weights
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.estimator_input import check_fit_input
from huberfit.leverage import LeverageGuard
from huberfit.penalised.cross_validation import ZERO_SCALE_RATIO
from huberfit.penalised.objective import Objective, Settings, Solution


class PenalisedRegressor(LinearRegressor):
    leverage: str | None
    # Defaults for pickles that predate these parameters.
    positive: bool = False
    groups: object = None

    def _make_settings(self, l1_ratio: float) -> Settings:
        arguments = {field.name: getattr(self, field.name) for field in fields(Settings)}
        arguments["l1_ratio"] = l1_ratio
        return Settings(**arguments)

    def _make_objective(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        precision_weights: ArrayLike | None,
        settings: Settings,
        n_jobs: int | None = None,
    ) -> tuple[MatrixLike, Floats, Objective]:
        """Return the validated X and y, and their objective."""
        is_unguarded = self.leverage is None
        X, target, weights = check_fit_input(
            self, X, y, sample_weight, sparse="csc", core_checks_x=is_unguarded
        )
        weights, precisions, weight_type = resolve_row_weights(
            weights, precision_weights, self.weight_type, len(target)
        )
        self.__dict__.pop("leverage_", None)
        if not is_unguarded:
            self.leverage_ = LeverageGuard.fit(self.leverage, X, weights)
            X, weights = self.leverage_.apply(X, weights)
        return X, target, Objective(X, target, weights, settings, n_jobs, precisions, weight_type)

    def _set_fitted_attributes(
        self,
        objective: Objective,
        tau: object,
        fit: Solution,
        scale: float | None,
        folds_converged: bool = True,
    ) -> None:
        """`tau` is the parsed argument; the rules "auto" and "two-step" move the intercept."""
        residuals = objective.make_residual_array(fit.coef)
        scale = residuals.compute_scale() if scale is None else scale
        if scale < 10 * ZERO_SCALE_RATIO * objective.response_scale:
            scale = 0.0
        self.intercept_, self.coef_ = objective.split_coef(fit.coef)
        self.intercept_tau_, self.clip_centre_ = fit.tau, 0.0
        estimates_mean = tau is TauRule.AUTO or tau is TauRule.TWO_STEP
        is_adjustable = estimates_mean and objective.has_intercept and fit.tau < math.inf
        if is_adjustable and (intercept := estimate_mean_intercept(residuals, objective.n, scale)):
            self.intercept_ += intercept.shift
            self.intercept_tau_, self.clip_centre_ = intercept.tau, -intercept.shift
        self._set_row_attributes(residuals, fit.tau, scale)
        inlier_weights = objective.inlier_weights
        self._set_contamination(
            np.ones(len(objective.y)) if inlier_weights is None else inlier_weights
        )
        self.alpha_, self.optimality_ = fit.alpha, fit.optimality
        self.n_iter_ = max(fit.iterations, 1)
        self.converged_ = folds_converged and fit.converged
        advice = (
            'raise max_iter or use solver="auto"'
            if objective.settings.solver != "auto"
            else "raise max_iter"
        )
        warn_unless_converged(self.converged_, type(self).__name__, advice)
