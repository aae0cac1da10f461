"""The rules that `tau` can name, for data in memory or in partitions."""

import math
from collections.abc import Callable
from typing import NamedTuple

from huberfit._calibration.conditional_mean import fit_conditional_mean
from huberfit._calibration.contamination import find_contamination
from huberfit._calibration.intercept import (
    compute_censoring_target,
    estimate_mean_intercept,
    estimate_tail_bias,
)
from huberfit._calibration.row_model import RowModel, reweight_data
from huberfit._calibration.threshold_spec import TauRule
from huberfit._calibration.zero_scale import (
    MAX_TIED_FRACTION,
    ZeroScaleCause,
    compute_tied_fraction,
    compute_untied_scale,
    diagnose_zero_scale,
    find_tau_for_ties,
    format_zero_scale_message,
)
from huberfit._linear.regression_data import Fit, RegressionData
from huberfit._linear.residuals import (
    MAD_MULTIPLE,
    Intercept,
    ResidualArray,
    Residuals,
    get_effective_limit,
)

_UNDETECTED_SCALE_SLOPE = 5.0  # times 1/√n; from simulated coverage


class CalibratedFit(NamedTuple):
    fit: Fit
    scale: float | None = None  # None: the MAD scale of the fit's residuals
    intercept: Intercept | None = None
    note: str = ""  # describes the fallback, if the rule used one
    failure: str = ""  # the warning's text, if the fit does not satisfy the rule
    variance_inflation: float = 1.0  # corrects the variance for the selection of tau
    tail_bias: float = 0.0  # from `estimate_tail_bias`
    slope_bias: float = 0.0  # in the fitted values, from heteroscedasticity too weak to detect
    reweighted: RegressionData | None = None  # the data of `fit`, if the rule reweighted the rows
    inlier_weights: Residuals | None = None  # as the values of residuals; None if all are 1
    uses_scale_model: bool = False  # whether `reweighted` divides rows by their relative scales
    targets_mean: bool = False  # whether tau was raised so that the slopes are the mean's


def fit_mad(data: RegressionData, rule: TauRule = TauRule.MAD) -> CalibratedFit:
    """Fit with tau = 1.345 MAD scales. `rule` is the name that a failure reports."""
    fit = data.solve_mad()
    return CalibratedFit(fit, fit.tau / MAD_MULTIPLE, failure=_describe_failure(data, fit, rule))


def fit_two_step(data: RegressionData) -> CalibratedFit:
    mad = fit_mad(data, TauRule.TWO_STEP)
    if not data.has_intercept:
        return mad
    scale = mad.fit.tau / MAD_MULTIPLE
    return mad._replace(intercept=estimate_mean_intercept(mad.fit.residuals, data.n, scale))


def fit_tuning_free(data: RegressionData) -> CalibratedFit:
    target = compute_censoring_target(data.n, data.parameter_count)
    if target >= data.n > data.parameter_count:
        raise ValueError(
            f'tau="tuning-free" has no root with {data.n:g} rows: it needs more than '
            f'p + log n = {target:.1f}. Use tau="auto" or give a number'
        )
    fit = data.solve_censored(target) if target < data.n else data.solve_mad()
    return CalibratedFit(fit, failure=_describe_failure(data, fit, TauRule.TUNING_FREE))


def fit_auto(data: RegressionData) -> CalibratedFit:
    mad_fit, tied_fraction = data.solve_mad(), compute_tied_fraction(data.responses)
    if mad_fit.tau == 0:
        cause, nonzero_residuals = diagnose_zero_scale(data, mad_fit)
        if cause is ZeroScaleCause.EXACT:
            limit = get_effective_limit(0.0, mad_fit.residuals)
            inlier_weights = mad_fit.residuals.map_arrays(_indicate_within_limit, limit)
            return CalibratedFit(mad_fit, 0.0, inlier_weights=inlier_weights)
        if cause is ZeroScaleCause.TIES:
            return _fit_tied_responses(data)
        scale = nonzero_residuals.compute_scale()
        note = f"Since {cause.value}, tau is estimated from the non-zero residuals."
        return CalibratedFit(data.solve(MAD_MULTIPLE * scale, mad_fit.coef), scale, note=note)
    if tied_fraction > 0.5 and data.n > 2:
        return _fit_tied_responses(data)
    allow_smaller = tied_fraction <= max(MAX_TIED_FRACTION, 1.5 / data.n)
    result = fit_conditional_mean(data, mad_fit, allow_smaller=allow_smaller)
    calibrated = CalibratedFit(
        result.fit,
        result.scale,
        variance_inflation=result.variance_inflation,
        reweighted=result.data,
        inlier_weights=result.inlier_weights,
        uses_scale_model=result.uses_scale_model,
        targets_mean=result.mean_fraction > 0,
    )
    return _add_mean_intercept(result.data, calibrated, result.scale)


def _add_mean_intercept(
    data: RegressionData, calibrated: CalibratedFit, scale: float
) -> CalibratedFit:
    """Add the intercept of "auto", and the biases that its intervals allow for."""
    residuals = calibrated.fit.residuals
    intercept = estimate_mean_intercept(residuals, data.n, scale) if data.has_intercept else None
    if intercept is None:
        return calibrated
    # A slope of γ in log σ biases the robust slopes by γ times the intercept's shift.
    undetected_slope = _UNDETECTED_SCALE_SLOPE * math.sqrt(data.design_effect / data.n)
    return calibrated._replace(
        intercept=intercept,
        tail_bias=estimate_tail_bias(residuals, intercept, data.n, scale),
        slope_bias=0.0 if data.has_precision_weights else undetected_slope * intercept.shift,
    )


def _indicate_within_limit(residuals: ResidualArray, limit: float) -> ResidualArray:
    return ResidualArray((abs(residuals.values) <= limit).astype(float), residuals.weights)


def _fit_tied_responses(data: RegressionData) -> CalibratedFit:
    """Fallback for tied responses, whose MAD is 0.

    Exclude contamination, and use the tuning-free tau if it has a stable root; otherwise
    `find_tau_for_ties`.
    """
    max_tau = find_tau_for_ties(data.responses)
    fit, inlier_weights = data.solve(max_tau), None
    if max_tau < math.inf:
        scale = compute_untied_scale(data.responses)
        model = RowModel(contamination=find_contamination(fit.residuals, 0.0, scale))
        data, _, inlier_weights = reweight_data(data, fit.residuals, model)
        fit = data.solve(max_tau, fit.coef)
    action = "least squares was used" if max_tau == math.inf else "tau clips only extreme outliers"
    target = compute_censoring_target(data.n, data.parameter_count)
    if target < data.n:
        censored = data.solve_censored(target)
        is_valid = 0 < censored.tau < max_tau and censored.converged
        if is_valid and _is_stable_root(censored.tau, fit, target):
            fit, action = censored, "the tuning-free tau was used"
    note = f"Since {ZeroScaleCause.TIES.value}, {action}."
    return CalibratedFit(fit, note=note, reweighted=data, inlier_weights=inlier_weights)


def _is_stable_root(tau: float, reference_fit: Fit, target: float) -> bool:
    """Whether `tau` clips fewer than `target` residuals of a fit with a larger threshold.

    Otherwise the fit at `tau` is shrunk towards the tied value, where the root ceases to exist.
    """
    return reference_fit.residuals.compute_clipped_sums(0.0, tau).outside < target


def _describe_failure(data: RegressionData, fit: Fit, rule: TauRule) -> str:
    if fit.tau > 0 or (cause := diagnose_zero_scale(data, fit)[0]) is ZeroScaleCause.EXACT:
        return ""
    return format_zero_scale_message(rule, cause)


RULES: dict[TauRule, Callable[[RegressionData], CalibratedFit]] = {
    TauRule.AUTO: fit_auto,
    TauRule.MAD: fit_mad,
    TauRule.TUNING_FREE: fit_tuning_free,
    TauRule.TWO_STEP: fit_two_step,
}
