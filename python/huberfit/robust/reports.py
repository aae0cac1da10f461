"""Goodness of fit and the ρ test, for the robust estimators that have standard errors."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc
from sklearn.utils.validation import check_is_fitted

from huberfit._core.loss import Loss
from huberfit._linear.base import LinearRegressor
from huberfit._linear.contrasts import resolve_columns
from huberfit._linear.regression_data import Fit, InMemoryData
from huberfit._linear.residuals import ResidualArray
from huberfit._linear.row_weights import RowWeights, resolve_row_weights
from huberfit._utils.arrays import Floats, MatrixLike, count_effective_rows
from huberfit._utils.estimator_input import check_predict_input
from huberfit._utils.sample_weights import WeightType
from huberfit._utils.validation import check_weights, require_finite
from huberfit.inference import InferenceMixin
from huberfit.robust.consistency_constants import compute_rho_test_factor
from huberfit.robust.outliers import Diagnostics, diagnostics


class GoodnessOfFit(NamedTuple):
    """With Q = Σρ(r/σ). LTS and S have only `r_squared`; what is undefined is NaN.

    Attributes
    ----------
    r_squared : float
        1 − Q/Q₀, where Q₀ is for a robust location alone. For LTS and S, 1 − σ²/σ₀², where σ₀
        is the scale of the location alone.
    deviance : float
        2σ²Q
    aicr, bicr : float
        2Q + 2p·mean(ψ²)/mean(ψ′) and 2Q + p·log n.
    """

    r_squared: float = np.nan
    deviance: float = np.nan
    aicr: float = np.nan
    bicr: float = np.nan


class RhoTest(NamedTuple):
    """The robust counterpart of the F test.

    Attributes
    ----------
    drop : float
        2·(Q without the columns − Q with them), at the full fit's scale.
    statistic, df, pvalue
        drop·E[ψ′]/E[ψ²], and its upper tail as χ² on `df` degrees of freedom.
    """

    drop: float
    statistic: float
    df: int
    pvalue: float


class Deferred:
    """A goodness of fit that is computed on first use. A pickle holds the result and no rows."""

    def __init__(self, compute: Callable[[], GoodnessOfFit]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> GoodnessOfFit:
        return self._compute()

    def __getstate__(self) -> dict[str, Any]:
        return {"value": self.value}


def compute_loss_goodness(
    residuals: ResidualArray,
    null_residuals: Floats,
    loss: Loss,
    c: float,
    scale: float,
    rank: float,
) -> GoodnessOfFit:
    if scale == 0:
        return GoodnessOfFit()
    weighted_sum = residuals.compute_weighted_sum
    u = _standardise_residuals(residuals.values, scale)
    q = weighted_sum(loss.value(u, c))
    null_loss = weighted_sum(loss.value(_standardise_residuals(null_residuals, scale), c))
    curvature_sum = weighted_sum(loss.curvature(u, c))
    psi_square_sum = weighted_sum(loss.psi(u, c) ** 2)
    aicr = 2 * q + 2 * rank * psi_square_sum / curvature_sum if curvature_sum > 0 else np.nan
    bicr = 2 * q + rank * float(np.log(count_effective_rows(residuals.weights, len(u))))
    r_squared = 1 - q / null_loss if null_loss else np.nan
    return GoodnessOfFit(r_squared, 2 * scale * scale * q, aicr, bicr)


def compute_null_residuals(
    y: Floats, weights: RowWeights, fit_intercept: bool, solve: Callable[[InMemoryData], Fit]
) -> Floats:
    """The residuals of a fit by `solve` with no columns but the intercept, if there is one."""
    if not fit_intercept:
        return weights.scale_rows(y)
    centred = y - ResidualArray(y, weights.sample).median()
    fit = solve(weights.make_data(np.ones((len(centred), 1)), centred, False))
    return weights.scale_rows(centred - fit.coef[0])


def _compute_loss_increase(
    loss: Loss, c: float, scale: float, residuals: Floats, change: Floats
) -> Floats:
    """ρ((r + change)/σ) − ρ(r/σ), with r clipped to avoid cancellation for extreme outliers."""
    limit = 1e7 * c * scale + 2 * np.abs(change)
    clipped = np.clip(residuals, -limit, limit)
    return loss.value((clipped + change) / scale, c) - loss.value(clipped / scale, c)


def _standardise_residuals(residuals: Floats, scale: float) -> Floats:
    return np.clip(residuals, -1e100 * scale, 1e100 * scale) / scale


class ReportingRegressor(InferenceMixin, LinearRegressor):
    """Base of the estimators with standard errors, a goodness of fit and diagnostics."""

    _goodness: Deferred

    def goodness_of_fit(self) -> GoodnessOfFit:
        """Robust R², deviance, AICR and BICR of the training rows."""
        check_is_fitted(self)
        return self._goodness.value

    def diagnostics(self, X: MatrixLike, y: ArrayLike, **options: Any) -> Diagnostics:
        """Outliers and leverage points; see `huberfit.robust.diagnostics` for the options."""
        return diagnostics(self, X, y, **options)

    def _format_header_fields(self) -> dict[str, str]:
        labels = ["Robust R²", "Deviance", "AICR", "BICR"]
        measures = zip(labels, self.goodness_of_fit(), strict=True)
        fields = {"Scale": f"{self.scale_:.5g}", "Outliers": f"{self.outliers_.sum():,}"}
        return fields | {label: f"{value:.6g}" for label, value in measures if not np.isnan(value)}


class LossRegressor(ReportingRegressor):
    """For estimators that minimise a loss at their scale."""

    def rho_test(
        self,
        X: MatrixLike,
        y: ArrayLike,
        columns: str | int | Sequence[str | int],
        sample_weight: ArrayLike | None = None,
        *,
        precision_weights: ArrayLike | None = None,
    ) -> RhoTest:
        """Test that some slopes are all zero, by the increase in loss without their columns.

        X, y and the weights are those of the fit. `columns` holds column names or indices.
        """
        X, target = check_predict_input(self, X), np.asarray(y, dtype=np.float64).ravel()
        if not len(target) == X.shape[0] == len(self.weights_):
            raise ValueError(f"X and y must be the {len(self.weights_)} rows of the fit")
        require_finite(target, "y")
        if reason := self._inference.get_unavailable_reason() or (
            "" if self.scale_ else "its scale is zero"
        ):
            raise ValueError(f"this fit cannot be tested: {reason}")
        counts, intercept = check_weights(sample_weight, len(target)), bool(self.fit_intercept)
        weights = resolve_row_weights(counts, precision_weights, self.weight_type, len(target))
        if weights.weight_type is WeightType.SAMPLING:
            raise ValueError("the rho test is not valid under sampling weights; use wald_test")
        tested_columns = resolve_columns(columns, self._get_coef_names()[intercept:])
        if not tested_columns:
            raise ValueError("columns is empty")
        reduced_columns = np.setdiff1d(np.arange(X.shape[1]), tested_columns)
        X_reduced = X[:, reduced_columns] if len(reduced_columns) else np.zeros((len(target), 1))
        rank = weights.make_data(X_reduced, target, intercept).parameter_count
        df = round(X.shape[1] + intercept - len(self._inference.aliased) - rank)
        if df < 1:
            raise ValueError("`columns` are linear combinations of the other columns of X")
        fitted = X @ self.coef_ + self.intercept_
        change = fitted - self._refit_at_tau(X_reduced, target, weights) if rank else fitted
        residuals = ResidualArray(weights.scale_rows(target - fitted), weights.sample)
        loss, c = self._get_loss(), self.tau_ / self.scale_
        increases = _compute_loss_increase(
            loss, c, self.scale_, residuals.values, weights.scale_rows(change)
        )
        drop = 2 * residuals.compute_weighted_sum(increases)
        statistic = max(drop, 0) / compute_rho_test_factor(loss, c)
        return RhoTest(drop, statistic, df, float(chdtrc(df, statistic)))

    def _get_loss(self) -> Loss:
        raise NotImplementedError

    def _refit_at_tau(self, X: MatrixLike, y: Floats, weights: RowWeights) -> Floats:
        """The fitted values of a refit to X at the fixed threshold `tau_`."""
        raise NotImplementedError
