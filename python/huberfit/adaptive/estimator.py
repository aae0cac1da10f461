"""The dense estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from huberfit._calibration.moment_rules import fit_cv, fit_lepski
from huberfit._calibration.rules import RULES, CalibratedFit
from huberfit._calibration.threshold_spec import DENSE_RULES, TauRule, ThresholdSpec, parse_tau
from huberfit._linear.regression_data import InMemoryData
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import MatrixLike
from huberfit._utils.estimator_input import check_fit_input
from huberfit._utils.sample_weights import resolve_weights
from huberfit._utils.validation import check_number, check_weights, require_choice
from huberfit.adaptive.base import CalibratedRegressor
from huberfit.leverage import LeverageGuard


class AdaptiveHuberRegressor(CalibratedRegressor):
    """Linear regression with Huber's loss and a threshold chosen from the data.

    Minimises Σ w·ℓ_tau(y − b − xᵀβ)/Σw + alpha·‖β‖²/2.

    Parameters
    ----------
    tau : float or {"auto", "mad", "tuning-free", "two-step", "cv", "lepski"}
        Where the loss turns from quadratic to linear, in the units of y; ``inf`` is least squares.
        "auto" estimates the conditional mean of the uncontaminated rows. "mad" is the fit of
        ``MASS::rlm``. "tuning-free" estimates the conditional mean of all rows, and "two-step" does
        so for the intercept alone. "cv" and "lepski" are from Sun, Zhou and Fan (2020).
    alpha : float
        Ridge penalty on the slopes of the columns as given.
    fit_intercept : bool
    solver : {"auto", "irls"}
        Both reach the same optimum; "irls" is classical reweighting, and slower.
    leverage : {None, "truncate", "filter"}
        Guards against outlying rows of X, which Huber's loss does not: clip each column, or drop
        outlying rows.
    weight_type : {"auto", "frequency", "sampling"}
        Whether `sample_weight` counts repeats or holds sampling weights, which get design-based
        standard errors. "auto" is "frequency" if every weight is an integer.
    random_state : int, RandomState or None
        Shuffles the folds of ``tau="cv"``.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    intercept_ : float
    tau_, intercept_tau_ : float
        The thresholds of the slopes and of the intercept; 0 for an exact fit.
    scale_ : float
        A robust standard deviation of the residuals.
    weights_, clipped_, outliers_ : arrays of shape (n_samples,)
        min(1, tau/|r|), |r| > tau, and |r| > 3·scale, for the residuals of the slopes' fit.
    inlier_weights_, contaminated_ : arrays of shape (n_samples,)
        The factor, from 0 to 1, by which "auto" multiplies each row's weight, and whether it is
        below ½.
    relative_scales_ : array of shape (n_samples,)
        The divisor of each row and of its r: 1/√precision weight, or the relative error scale
        that "auto" estimated.
    clip_centre_ : float
        Where r = 0 lies among the residuals of `predict`, if the intercept was moved afterwards.
    clipped_share_, contaminated_share_ : float
    leverage_ : LeverageGuard
        The columns' bounds or the excluded rows, if `leverage` is given.
    rank_ : int or None
        Of the design with its intercept; None if it is too wide to factor.
    n_iter_ : int
    converged_ : bool

    Notes
    -----
    Standard errors are computed on first use, so the model refers to the training X until
    then. If a large X was changed meanwhile, they raise an error. A pickle holds sums, not X.

    Examples
    --------
    >>> from huberfit.datasets import load_stackloss
    >>> X, y = load_stackloss()
    >>> AdaptiveHuberRegressor(tau="mad").fit(X, y).coef_.round(3)
    array([ 0.829,  0.926, -0.128])
    """

    def __init__(
        self,
        tau: float | str = "auto",
        *,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        leverage: str | None = None,
        weight_type: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.tau = tau
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.leverage = leverage
        self.weight_type = weight_type
        self.random_state = random_state

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        precision_weights: ArrayLike | None = None,
    ) -> Self:
        """Fit to dense or sparse X.

        `weight_type` gives the meaning of `sample_weight`. `precision_weights` are inverse
        variances: they scale a row by √w and leave n alone.
        """
        tau, alpha = parse_tau(self.tau, DENSE_RULES), check_number("alpha", self.alpha)
        require_choice("solver", self.solver, ("auto", "irls"))
        X, y, weights = check_fit_input(self, X, y, sample_weight, core_checks_x=True)
        weights, weight_type = resolve_weights(weights, self.weight_type)
        precisions = check_weights(precision_weights, len(y), "precision_weights")
        if self.leverage is None:
            self.__dict__.pop("leverage_", None)
        else:
            self.leverage_ = LeverageGuard.fit(self.leverage, X, weights)
            X, weights = self.leverage_.apply(X, weights)
        data = InMemoryData(
            X, y, self.fit_intercept, weights, precisions, alpha, self.solver == "irls", weight_type
        )
        calibrated = self._fit_calibrated(data, tau)
        self._set_fitted_attributes(data, calibrated, tau)
        residuals = calibrated.fit.residuals
        assert isinstance(residuals, ResidualArray)
        self._set_row_attributes(residuals, self.tau_, self.scale_)
        inlier_weights, ones = calibrated.inlier_weights, np.ones(len(y))
        self._set_contamination(
            inlier_weights.values if isinstance(inlier_weights, ResidualArray) else ones
        )
        with np.errstate(divide="ignore"):
            self.relative_scales_ = ones / (1 if residuals.column is None else residuals.column)
        self.clip_centre_ = -calibrated.intercept.shift if calibrated.intercept else 0.0
        return self

    def _describe_contamination(self) -> str:
        indices = np.flatnonzero(self.contaminated_)
        listed = ", ".join(map(str, indices[:10])) + ", …" * (len(indices) > 10)
        noun = "index" if len(indices) == 1 else "indices"
        return f"{super()._describe_contamination()} ({noun} {listed}; see contaminated_)"

    def _prepare_predict_input(self, X: MatrixLike) -> MatrixLike:
        X = super()._prepare_predict_input(X)
        return self.leverage_.transform(X) if hasattr(self, "leverage_") else X

    def _fit_calibrated(self, data: InMemoryData, tau: ThresholdSpec) -> CalibratedFit:
        if not isinstance(tau, TauRule):
            return CalibratedFit(data.solve(tau))
        if tau is TauRule.CV:
            return fit_cv(data, self.random_state)
        return fit_lepski(data) if tau is TauRule.LEPSKI else RULES[tau](data)
