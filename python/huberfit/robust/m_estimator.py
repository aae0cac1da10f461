"""M-estimation with any of the classical losses and scales."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from huberfit._core.loss import Loss
from huberfit._core.stats import MAD_MULTIPLE, CensoredRule, MadRule, ThresholdRule
from huberfit._linear.base import warn_unless_converged
from huberfit._linear.rank import warn_if_rank_deficient
from huberfit._linear.regression_data import Fit, InMemoryData
from huberfit._linear.residuals import ResidualArray
from huberfit._linear.row_weights import RowWeights, resolve_row_weights
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.estimator_input import check_fit_input
from huberfit._utils.validation import check_count, check_number, require_choice
from huberfit.robust.consistency_constants import compute_clipped_variance
from huberfit.robust.m_inference import make_m_inference
from huberfit.robust.reports import (
    Deferred,
    GoodnessOfFit,
    LossRegressor,
    compute_loss_goodness,
    compute_null_residuals,
)
from huberfit.robust.ties import estimate_m_fallback_scale

# τ/σ for 95% efficiency under normal errors; Hampel's are the customary knots.
# Absolute loss is Huber's with a negligible τ.
DEFAULT_C: dict[str, float | tuple[float, ...]] = {
    "huber": MAD_MULTIPLE,
    "pseudo-huber": 1.287,
    "bisquare": 4.685,
    "hampel": (2.0, 4.0, 8.0),
    "andrews": 1.339,
    "cauchy": 2.385,
    "fair": 1.4,
    "logistic": 1.205,
    "talworth": 2.795,
    "welsch": 2.985,
    "absolute": 1e-9,
}
_SCIKIT_LEARN_EPSILON = 1.35


class MEstimator(LossRegressor):
    """Minimises Σρ(r/σ), as `MASS::rlm`, statsmodels' `RLM` and SAS ROBUSTREG do.

    It resists outliers in y, but not at leverage points: for those use `MMRegressor`. A loss that
    is not convex starts from the Huber fit.

    Parameters
    ----------
    loss : str
        "huber", "pseudo-huber", "fair", "logistic" or "absolute", which are convex; "bisquare",
        "hampel", "andrews", "talworth", "cauchy" or "welsch", which redescend.
    c : float, optional
        The threshold in units of σ; by default that of 95% efficiency. Hampel's loss takes its
        three knots, by default (2, 4, 8).
    scale : {"mad", "proposal2", "joint"} or float
        The estimator of σ, or its value. With "joint" the fit is that of
        scikit-learn's ``HuberRegressor(epsilon=c, alpha=alpha)``, and c defaults to 1.35.
    scale_c : float
        Where Proposal 2 clips, in units of σ. `rlm` uses 1.345.
    alpha : float
        Adds alpha·‖β‖²/2 to the mean loss; with ``scale="joint"`` it is scikit-learn's alpha.
    fit_intercept : bool
    weight_type : {"auto", "frequency", "sampling"}
        Whether `sample_weight` counts repeats or holds sampling weights, which give design-based
        standard errors. "auto" takes integers as repeats.
    max_iter : int
    tol : float
        Bound on the optimality residual, which is dimensionless.

    Attributes
    ----------
    coef_, intercept_
    scale_, tau_ : float
        σ and c·σ; 0 if most rows are fitted exactly.
    weights_, clipped_, outliers_ : arrays of shape (n_samples,)
        ψ(r)/r, |r| > tau and |r| > 3σ.
    n_iter_, converged_

    Examples
    --------
    >>> from huberfit import MEstimator
    >>> from huberfit.datasets import load_stackloss
    >>> model = MEstimator("bisquare").fit(*load_stackloss())
    >>> model.coef_.round(4), model.outliers_.nonzero()[0]
    (array([ 0.9276,  0.6507, -0.1123]), array([ 3, 20]))
    """

    def __init__(
        self,
        loss: str = "huber",
        *,
        c: float | Sequence[float] | None = None,
        scale: str | float = "mad",
        scale_c: float = 2.5,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-9,
    ) -> None:
        self.loss = loss
        self.c = c
        self.scale = scale
        self.scale_c = scale_c
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.max_iter = max_iter
        self.tol = tol

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        precision_weights: ArrayLike | None = None,
    ) -> Self:
        """Fit to X, dense or sparse. `precision_weights` are inverse variances of the errors."""
        settings, alpha = self._validate_settings(), check_number("alpha", self.alpha)
        X, y, weights = check_fit_input(self, X, y, sample_weight, core_checks_x=True)
        row_weights = resolve_row_weights(weights, precision_weights, self.weight_type, len(y))
        if settings.scale == "joint" and alpha:
            if weights is not None and (rescaled := row_weights.sample) is not None:
                # scikit-learn's alpha is relative to the weights as they were given.
                alpha *= float(rescaled.sum() / (weights @ (rescaled > 0)))
            data, fit = settings.solve_with_joint_ridge(
                X, y, self.fit_intercept, row_weights, alpha
            )
        else:
            data = row_weights.make_data(X, y, self.fit_intercept, alpha)
            fit = settings.solve(data)
        if settings.estimates_scale and (scale := estimate_m_fallback_scale(data, fit)):
            fit = settings._replace(scale=scale).solve(data)
        assert isinstance(fit.residuals, ResidualArray)
        residuals = fit.residuals
        scale = settings.compute_scale(fit)
        self.intercept_, self.coef_ = _split_coef(data, fit.coef)
        self.n_iter_, self.converged_ = fit.iterations, fit.converged
        self.rank_ = data.design.cols - len(data.aliased)
        self._set_row_attributes(residuals, fit.tau, scale, settings.loss)
        self._inference = make_m_inference(data, fit, scale, settings.loss, settings.absolute)
        self._goodness = Deferred(lambda: settings.compute_goodness(data, residuals, scale))
        warn_if_rank_deficient(self, data.aliased, data.n)
        warn_unless_converged(fit.converged, "MEstimator")
        if self.loss == "absolute" and not data.matrix_free:
            _warn_if_ill_conditioned(data, fit)
        return self

    def _validate_settings(self) -> _Settings:
        require_choice("loss", self.loss, DEFAULT_C)
        scale = self.scale
        if isinstance(scale, str):
            require_choice("scale", scale, ["mad", "proposal2", "joint"])
        else:
            scale = check_number("scale", scale, ends="()")
        if scale == "joint" and self.loss != "huber":
            raise ValueError(f'scale="joint" is defined for loss="huber", not {self.loss!r}')
        c, *knots = self._resolve_knots()
        name = "huber" if self.loss == "absolute" or np.isinf(c) else self.loss
        return _Settings(
            Loss(name, [knot / c for knot in knots]),
            c,
            scale,
            check_number("scale_c", self.scale_c, ends="()"),
            check_number("tol", self.tol, ends="()"),
            check_count("max_iter", self.max_iter),
            self.loss == "absolute",
        )

    def _resolve_knots(self) -> list[float]:
        default = _SCIKIT_LEARN_EPSILON if self.scale == "joint" else DEFAULT_C[self.loss]
        c = default if self.c is None or self.loss == "absolute" else self.c
        if self.loss != "hampel":
            return [check_number("c", c, 1 if self.scale == "joint" else 0, ends="(]")]
        if np.shape(c) != (3,):
            raise ValueError(
                f"for Hampel's loss c must be three knots, such as {default}, not {c!r}"
            )
        return [check_number("c", knot, ends="()") for knot in np.asarray(c)]

    def _get_loss(self) -> Loss:
        return self._validate_settings().loss

    def _refit_at_tau(self, X: MatrixLike, y: Floats, weights: RowWeights) -> Floats:
        if self.loss == "absolute":
            raise ValueError("absolute loss has no scale for the rho test; use wald_test")
        data = weights.make_data(X, y, self.fit_intercept)
        settings = self._validate_settings()._replace(scale=self.scale_)
        intercept, slopes = _split_coef(data, settings.solve(data).coef)
        fitted: Floats = X @ slopes + intercept
        return fitted

    def _format_header_fields(self) -> dict[str, str]:
        return {"Loss": self.loss, **super()._format_header_fields()}


def _split_coef(data: InMemoryData, coef: Floats) -> tuple[float, Floats]:
    coef = data.uncentre_coef(coef)
    return (float(coef[0]), coef[1:]) if data.has_intercept else (0.0, coef)


def _warn_if_ill_conditioned(data: InMemoryData, fit: Fit) -> None:
    """Warn if cancellation error in the fitted values bounds τ, which smooths the loss at 0."""
    gram = data.design.compute_gram(data.weights)
    coef = fit.coef / (np.abs(fit.coef).max() or 1)
    if coef @ gram @ coef < 1e-14 * (coef**2 @ np.diag(gram)):
        warnings.warn(
            "X is so ill-conditioned that the absolute loss's fit has only a few correct digits; "
            "drop or recode the nearly collinear columns",
            stacklevel=3,
        )


class _Settings(NamedTuple):
    """The estimator's validated parameters."""

    loss: Loss
    c: float
    scale: str | float
    scale_c: float
    tolerance: float
    max_iterations: int
    absolute: bool

    @property
    def estimates_scale(self) -> bool:
        """Whether the coefficients depend on a scale taken from the data."""
        return isinstance(self.scale, str) and not self.absolute and self.c < np.inf

    def solve(self, data: InMemoryData, start: Floats | None = None) -> Fit:
        if np.isinf(self.c):
            return data.solve(np.inf)
        threshold = self._make_threshold(data)
        if self.absolute or not self.loss.convex:
            pilot = data.solve_mad()
            if not pilot.tau and (self.absolute or isinstance(self.scale, str)):
                return pilot  # a Huber fit of scale 0 is the absolute-loss fit
            start, threshold = pilot.coef, self.c * pilot.tau if self.absolute else threshold
        return data.solve(threshold, start, self.loss, self.tolerance, self.max_iterations)

    def solve_with_joint_ridge(
        self, X: MatrixLike, y: Floats, fit_intercept: bool, weights: RowWeights, alpha: float
    ) -> tuple[InMemoryData, Fit]:
        """scikit-learn's ridge is alpha·σ/Σw on the mean loss, so σ is found by iteration."""
        total_weight = len(y) if weights.sample is None else weights.sample.sum()
        deviations = weights.scale_rows(y - ResidualArray(y, weights.sample).median())
        scale = ResidualArray(deviations, weights.sample).compute_scale()
        start = None
        for _ in range(self.max_iterations):
            data = weights.make_data(X, y, fit_intercept, alpha * scale / total_weight)
            fit = self.solve(data, start)
            previous, scale, start = scale, self.compute_scale(fit), fit.coef
            # The degrees of freedom that the ridge removes bound the effect of a change in σ.
            shrinkage = data.design.cols - len(data.aliased) - data.parameter_count
            sensitivity = min(shrinkage, 1) if previous and not data.matrix_free else 1
            if sensitivity * abs(scale - previous) <= 10 * self.tolerance * previous or not scale:
                return data, fit
        return data, fit._replace(converged=False)

    def compute_scale(self, fit: Fit) -> float:
        if fit.tau and (self.absolute or np.isinf(self.c)):
            scale = fit.residuals.compute_scale()
            return scale if scale > 2 * fit.tau or not self.absolute else 0.0
        return fit.tau / self.c

    def compute_goodness(
        self, data: InMemoryData, residuals: ResidualArray, scale: float
    ) -> GoodnessOfFit:
        weights = RowWeights(data.weights, None if data.column is None else data.column**2)
        null_residuals = compute_null_residuals(
            data.responses.values, weights, data.has_intercept, self.solve
        )
        measures = compute_loss_goodness(
            residuals, null_residuals, self.loss, self.c, scale, data.parameter_count
        )
        return GoodnessOfFit(measures.r_squared) if self.absolute else measures

    def _make_threshold(self, data: InMemoryData) -> float | ThresholdRule:
        if not isinstance(self.scale, str):
            return self.c * self.scale
        if self.scale == "joint":
            return CensoredRule(data.n / self.c**2)
        if self.scale == "mad" or data.n <= data.parameter_count:
            return MadRule(self.c)
        k = self.scale_c
        residual_df = data.n - data.parameter_count
        return CensoredRule(residual_df * compute_clipped_variance(k) / k**2, self.c / k)
