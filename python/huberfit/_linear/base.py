"""The linear estimators' base class: prediction, per-row attributes and convergence warning."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import assert_all_finite

from huberfit._core.loss import HUBER, Loss
from huberfit._linear.residuals import MIN_INLIER_WEIGHT, ResidualArray, get_effective_limit
from huberfit._utils.arrays import Floats, MatrixLike, as_design
from huberfit._utils.estimator_input import check_predict_input
from huberfit._utils.validation import require_finite
from huberfit.leverage import LeverageGuard


def compute_linear_predictor(X: MatrixLike, coef: Floats, intercept: float | Floats) -> Floats:
    """Return X·coef + intercept. NaN or inf in X propagates to it, so X is read only once."""
    if isinstance(X, np.ndarray) and coef.ndim == 1:
        fitted = as_design(X, False).multiply(coef)  # a BLAS may skip a coefficient of zero
        if np.count_nonzero(np.isfinite(fitted)) < len(fitted):
            require_finite(X, "X")
    else:
        assert_all_finite(X, input_name="X")
        fitted = X @ coef
    fitted += intercept
    return fitted


def warn_unless_converged(
    converged: bool, solver_name: str, advice: str = "raise max_iter"
) -> None:
    if not converged:
        message = f"{solver_name} did not reach its optimality condition; {advice}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


class LinearRegressor(RegressorMixin, BaseEstimator):
    """Base of the estimators that predict `X @ coef_ + intercept_`."""

    coef_: Floats
    intercept_: float
    leverage_: LeverageGuard
    weight_type: str = "auto"  # for pickles that predate the parameter
    _accepts_sparse = True

    def predict(self, X: MatrixLike) -> Floats:
        """Return the fitted values for the rows of X."""
        has_guard = hasattr(self, "leverage_")
        X = check_predict_input(self, X, sparse=self._accepts_sparse, finite=has_guard)
        if has_guard:
            X = self.leverage_.transform(X)
        return compute_linear_predictor(X, self.coef_, self.intercept_)

    def _set_row_attributes(
        self, residuals: ResidualArray, tau: float, scale: float, loss: Loss = HUBER
    ) -> None:
        """Set `tau_`, `scale_`, `weights_` (ψ(r)/r), `clipped_` and `outliers_`."""
        self.tau_, self.scale_ = tau, scale
        magnitudes, threshold = np.abs(residuals.values), get_effective_limit(tau, residuals)
        self.weights_ = loss.weight(residuals.values, threshold)
        self.clipped_ = magnitudes > threshold
        self.outliers_ = magnitudes > get_effective_limit(3 * scale, residuals)

    def _set_contamination(self, inlier_weights: Floats) -> None:
        self.inlier_weights_ = inlier_weights
        self.contaminated_ = inlier_weights < MIN_INLIER_WEIGHT

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._accepts_sparse
        return tags
