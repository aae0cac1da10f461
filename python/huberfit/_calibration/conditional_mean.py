"""tau="auto": the conditional mean of the uncontaminated rows.

A robust pilot fit gives each row's inlier weight and relative scale. On the reweighted rows, every
tau estimates the mean's slopes if the errors are symmetric or identically distributed, so the tau
of least variance is used. Otherwise tau is raised to the tuning-free value, which grows with n.
"""

import math
from typing import NamedTuple

import numpy as np

from huberfit._calibration.evidence import compute_evidence, convert_chi_square_to_z
from huberfit._calibration.intercept import (
    compute_censoring_target,
    estimate_mean_intercept,
    solve_censored_equation,
)
from huberfit._calibration.row_model import (
    fit_row_model,
    has_testable_slopes,
    reweight_data,
    select_scale_exponent,
)
from huberfit._calibration.variance_criterion import TauCandidate, evaluate_tau
from huberfit._calibration.variance_search import (
    MEAN_TAU_SCALES,
    compute_influence_difference,
    select_min_variance_tau,
    sum_step_terms,
)
from huberfit._linear.regression_data import Fit, InMemoryData, RegressionData, sum_fields
from huberfit._linear.residuals import MAD_MULTIPLE, ResidualArray, Residuals
from huberfit._utils.arrays import Floats, MatrixLike, count_effective_rows
from huberfit._utils.sample_weights import WeightType

_SKEW_Z = _HAUSMAN_Z = (2.5, 3.5)
_SKEW_TAU_SCALES = 4.0
_MAX_PREDICTORS = 50
# Weights estimated from skewed residuals add a variance of order 1/n; from simulated coverage.
_ESTIMATED_SCALE_ROWS = 50
# The mean's variance over the pilot's, between which tails go from light to heavy.
_LOG_VARIANCE_RATIOS = (math.log(1.5), math.log(2.5))


class ConditionalMeanFit(NamedTuple):
    data: RegressionData  # reweighted
    fit: Fit
    scale: float
    inlier_weights: Residuals | None
    uses_scale_model: bool
    mean_fraction: float  # from `_compute_mean_fraction`
    variance_inflation: float


class ResidualAnalysis(NamedTuple):
    inlier_weights: Floats
    mean_fraction: float = 0.0  # from `_compute_mean_fraction`
    mean_tau: float = 0.0
    skew: float = 0.0  # the evidence for it, from 0 to 1

    def adjust_tau(self, tau: float) -> float:
        """Return the threshold to use in place of the robust `tau`."""
        return _interpolate_tau(tau, self.mean_tau, self.mean_fraction)

    def estimate_intercept_shift(self, residuals: ResidualArray, tau: float) -> float:
        """Return the distance from a fit at `tau` to the mean, which is 0 for symmetric errors."""
        if not self.skew:
            return 0.0
        n = count_effective_rows(residuals.weights, len(residuals.values))
        intercept = estimate_mean_intercept(residuals, n, tau)
        return self.skew * intercept.shift if intercept else 0.0


def fit_conditional_mean(
    data: RegressionData, pilot: Fit, *, allow_smaller: bool
) -> ConditionalMeanFit:
    """Fit the slopes, given the MAD rule's fit with a positive tau."""
    model = select_scale_exponent(data, pilot, fit_row_model(data, pilot, data.parameter_count))
    reweighted, residuals, inlier_weights = reweight_data(data, pilot.residuals, model)
    base = pilot
    if reweighted is not data:
        tau = MAD_MULTIPLE * residuals.compute_scale() or pilot.tau
        base = reweighted.solve(tau, pilot.coef)
        base = base._replace(iterations=pilot.iterations + base.iterations)
    data = reweighted
    if isinstance(data, InMemoryData) and data.matrix_free:
        assert isinstance(base.residuals, ResidualArray)
        fitted = data.compute_unscaled_fitted(base.coef)[:, None]
        mean_fraction = analyse_residuals(base.residuals, fitted, data.weight_type).mean_fraction
    else:
        skew = _measure_skew(data, base)
        mean_fraction = _compute_mean_fraction(data, base, skew, model.heteroscedasticity)
    fit, inflation = base, 1.0
    if mean_fraction < 1:
        fit, inflation = select_min_variance_tau(data, base, allow_smaller=allow_smaller)
    if mean_fraction > 0:
        mean_tau = _estimate_mean_tau(data, base)
        mean_fit = data.solve(_interpolate_tau(fit.tau, mean_tau, mean_fraction), fit.coef)
        fit = mean_fit._replace(iterations=fit.iterations + mean_fit.iterations)
        inflation *= 1 + mean_fraction * model.scale_exponent * _ESTIMATED_SCALE_ROWS / data.n
    scale, uses_scale_model = base.tau / MAD_MULTIPLE, model.scale_exponent > 0
    return ConditionalMeanFit(
        data, fit, scale, inlier_weights, uses_scale_model, mean_fraction, inflation
    )


def analyse_residuals(
    residuals: ResidualArray,
    predictors: Floats,
    weight_type: WeightType | None = None,
    parameter_count: float = 0,
) -> ResidualAnalysis:
    """Return the inlier weights and the change in tau that make a penalised fit estimate the mean.

    `residuals` are those of a robust fit with `parameter_count` degrees of freedom, preferably
    held out. `predictors` has the few columns on which their distribution may depend.
    """
    values, weights, column = residuals
    magnitudes = np.abs(predictors).max(axis=0)
    predictors = predictors / np.where(magnitudes > 0, magnitudes, 1)
    precisions = None
    if column is not None:
        values, precisions = values / np.where(column > 0, column, 1), column**2
    data = InMemoryData(predictors, values, True, weights, precisions, weight_type=weight_type)
    pilot, ones = data.solve_mad(), np.ones(len(values))
    if not pilot.tau:
        return ResidualAnalysis(ones)
    model = fit_row_model(data, pilot, data.parameter_count)
    reweighted, _, inlier_weights = reweight_data(data, pilot.residuals, model)
    if reweighted is not data:
        pilot = reweighted.solve(pilot.tau, pilot.coef)
    skew = _measure_skew(reweighted, pilot)
    mean_fraction = _compute_mean_fraction(reweighted, pilot, skew, model.heteroscedasticity)
    return ResidualAnalysis(
        inlier_weights.values if isinstance(inlier_weights, ResidualArray) else ones,
        mean_fraction,
        _estimate_mean_tau(reweighted, pilot, parameter_count) if mean_fraction else 0.0,
        skew,
    )


def select_predictors(fitted: Floats, X: MatrixLike) -> Floats:
    """Return the fitted values, followed by the columns of X if it is dense and narrow."""
    if isinstance(X, np.ndarray) and X.shape[1] <= min(len(X) / 20, _MAX_PREDICTORS):
        return np.column_stack([fitted, X])
    return fitted[:, None]


def _compute_mean_fraction(
    data: RegressionData, fit: Fit, skew: float, heteroscedasticity: float
) -> float:
    """Return the evidence, from 0 to 1, that the slopes of `fit` differ from the mean's.

    They do if the errors are skewed and heteroscedastic, or if a Hausman test rejects. The test is
    ignored for symmetric, heavy tails, where outliers that depend on x make it reject.
    """
    if not has_testable_slopes(data):
        return 0.0
    scale, tolerance = fit.tau / MAD_MULTIPLE, 1e-3 if data.has_intercept else math.inf
    base = evaluate_tau(fit.residuals, fit.tau)
    mean = evaluate_tau(fit.residuals, MEAN_TAU_SCALES * scale, 0.0, tolerance)
    if math.isinf(base.log_variance) or math.isinf(mean.log_variance):
        return 0.0
    heavy_tails = compute_evidence(mean.log_variance - base.log_variance, *_LOG_VARIANCE_RATIOS)
    fraction, max_fraction = skew * heteroscedasticity, max(skew, 1 - heavy_tails)
    if fraction >= max_fraction:
        return fraction
    step, variance = sum_fields(data.gather(sum_step_terms, fit.residuals, base, mean))
    slopes = step[int(data.has_intercept) :]
    statistic = float(slopes @ slopes) / (data.design_effect * variance + 1e-24)
    hausman = compute_evidence(convert_chi_square_to_z(statistic, len(slopes)), *_HAUSMAN_Z)
    return max(fraction, max_fraction * hausman)


def _measure_skew(data: RegressionData, fit: Fit) -> float:
    """Return the evidence that the residuals' Huber locations at two thresholds differ."""
    residuals = fit.residuals.map_arrays(_drop_column)
    base = evaluate_tau(residuals, fit.tau, 0.0, 1e-3)
    wide = evaluate_tau(residuals, _SKEW_TAU_SCALES / MAD_MULTIPLE * fit.tau, base.centre)
    if not base.inlier_weight:
        return 0.0
    differences = residuals.map_arrays(_compute_location_terms, base, wide)
    sums = differences.compute_clipped_sums(0.0, 1e6)
    z = abs(sums.linear_sum) / math.sqrt(data.design_effect * sums.square_sum + 1e-36)
    return compute_evidence(z, *_SKEW_Z)


def _drop_column(residuals: ResidualArray) -> ResidualArray:
    return ResidualArray(residuals.values, residuals.weights)


def _compute_location_terms(
    residuals: ResidualArray, base: TauCandidate, wide: TauCandidate
) -> ResidualArray:
    return residuals._replace(values=compute_influence_difference(residuals, base, wide))


def _estimate_mean_tau(data: RegressionData, fit: Fit, parameter_count: float = 0) -> float:
    target = min(compute_censoring_target(data.n, parameter_count), data.n / 3)
    return solve_censored_equation(fit.residuals, target, fit.tau * math.sqrt(data.n / target))[0]


def _interpolate_tau(tau: float, mean_tau: float, mean_fraction: float) -> float:
    return tau * math.pow(max(mean_tau / tau, 1), mean_fraction)
