"""The search for the threshold that minimises the slopes' variance, starting from the MAD fit.

Candidates are evaluated without refitting. With p parameters and k rows inside τ, a fit's
leave-one-out residuals are r̃ = r + ψ_τ(r)·p/(k − p). Clipping those at T approximates the fit at
τ = T·(1 − p/k_T), whose variance is proportional to Σψ_T(r̃)²/k_T². Unlike r, r̃ does not
concentrate at zero as τ decreases. A candidate's `tau` is T.
"""

import math
from functools import cache

import numpy as np
from scipy.special import chdtrc, chdtri

from huberfit._calibration.intercept import compute_censoring_target
from huberfit._calibration.variance_criterion import TauCandidate, evaluate_tau
from huberfit._core.tail_statistics import combine_clipped_terms
from huberfit._linear.regression_data import Fit, RegressionData, RowBlock, sum_fields
from huberfit._linear.residuals import MAD_MULTIPLE, ResidualArray, Residuals
from huberfit._utils.arrays import Floats

_GRID_RATIO = 1.5
_SMALLER_TAU_COUNT = 5
_MIN_IMPROVEMENT = 0.01  # in log variance, to justify a second fit
# The standard errors by which a candidate's log variance must be below the MAD fit's.
_SMALLER_TAU_MARGIN, _LARGER_TAU_MARGIN = 1.5, 0.5
_INFLATION_SLOPE = 3.0  # log variance per squared standard error; from coverage at n = 200
_HAUSMAN_LEVEL = 0.01
MEAN_TAU_SCALES = 10.0  # tau/scale that approximates the mean and still bounds the variance


def select_min_variance_tau(
    data: RegressionData, mad_fit: Fit, *, allow_smaller: bool = True
) -> tuple[Fit, float]:
    """Return the minimum-variance fit among those that pass a Hausman test against `mad_fit`.

    Also returns the factor that corrects the downward bias of a minimum of estimated variances.
    """
    p = data.parameter_count
    if data.matrix_free or p <= data.has_intercept:
        return mad_fit, 1.0
    loo_factor = p / max(mad_fit.residuals.compute_clipped_sums(0.0, mad_fit.tau).inside - p, 1)
    loo_residuals = mad_fit.residuals.map_arrays(_compute_loo_residuals, mad_fit.tau, loo_factor)
    base = _evaluate_candidate(data, loo_residuals, mad_fit.tau * (1 + loo_factor))
    max_ratio = max(math.sqrt(data.n / compute_censoring_target(data.n, p)), 3) / MAD_MULTIPLE
    larger_count = round(math.log(max_ratio, _GRID_RATIO))
    candidates = _evaluate_grid(data, loo_residuals, base, _GRID_RATIO, larger_count)
    if allow_smaller:
        candidates += _evaluate_grid(data, loo_residuals, base, 1 / _GRID_RATIO, _SMALLER_TAU_COUNT)
    for cost, candidate in sorted(candidates):
        if cost > -_MIN_IMPROVEMENT:
            break
        step = _compute_consistent_step(data, loo_residuals, base, candidate)
        if step is not None:
            fit = data.solve(candidate.tau * (1 - p / candidate.inlier_weight), mad_fit.coef + step)
            inflation = math.exp(
                _INFLATION_SLOPE * _estimate_log_ratio_se(data, base, candidate) ** 2
            )
            return fit._replace(iterations=mad_fit.iterations + fit.iterations), inflation
    return mad_fit, 1.0


def compute_hausman_pvalue(data: RegressionData, fit: Fit, scale: float) -> float:
    """Test that the slopes of `fit` equal those at a much larger tau, which approximate the mean's.

    This is a score test with a sandwich variance, so it is valid under heteroskedasticity.
    """
    base = _evaluate_candidate(data, fit.residuals, fit.tau)
    candidate = _evaluate_candidate(data, fit.residuals, max(MEAN_TAU_SCALES * scale, 3 * fit.tau))
    step, variance = sum_fields(data.gather(_sum_sandwich_terms, fit.residuals, base, candidate))
    first_slope = int(data.has_intercept)
    step, variance = step[first_slope:], variance[first_slope:, first_slope:]
    if not len(step):
        return 1.0
    eigenvalues, eigenvectors = np.linalg.eigh(variance)
    is_positive = eigenvalues > 1e-10 * eigenvalues[-1]
    statistic = np.sum((step @ eigenvectors)[is_positive] ** 2 / eigenvalues[is_positive])
    return float(chdtrc(len(step), statistic / data.design_effect))


def _compute_loo_residuals(residuals: ResidualArray, tau: float, factor: float) -> ResidualArray:
    values, weights, column = residuals
    loo_values = combine_clipped_terms(values, None, (0.0, math.inf, 1.0), (0.0, tau, factor))
    return ResidualArray(loo_values, weights, column)


def _evaluate_candidate(
    data: RegressionData, residuals: Residuals, tau: float, centre: float = 0.0
) -> TauCandidate:
    return evaluate_tau(residuals, tau, centre, 0.03 if data.has_intercept else math.inf)


def _estimate_log_ratio_se(
    data: RegressionData, base: TauCandidate, candidate: TauCandidate
) -> float:
    """Return the standard error of the log variance ratio, from the count between the two taus."""
    inverse_difference = abs(1 / candidate.inlier_weight - 1 / base.inlier_weight)
    return 2 * math.sqrt(data.design_effect * inverse_difference)


def _evaluate_grid(
    data: RegressionData, residuals: Residuals, base: TauCandidate, ratio: float, count: int
) -> list[tuple[float, TauCandidate]]:
    """Evaluate base.tau·ratioᵏ for k = 1, …, `count`, until the variance clearly increases.

    Each candidate is paired with its cost: its log variance ratio plus a margin for noise.
    """
    margin = _LARGER_TAU_MARGIN if ratio > 1 else _SMALLER_TAU_MARGIN
    min_inlier_weight = 2 * data.parameter_count + 10 if ratio < 1 else data.parameter_count + 0.5
    candidates, candidate, min_log_ratio = [], base, 0.0
    for _ in range(count):
        candidate = _evaluate_candidate(data, residuals, candidate.tau * ratio, candidate.centre)
        if candidate.inlier_weight < min_inlier_weight:
            break
        log_ratio = candidate.log_variance - base.log_variance
        standard_error = _estimate_log_ratio_se(data, base, candidate)
        candidates.append((log_ratio + margin * standard_error, candidate))
        min_log_ratio = min(min_log_ratio, log_ratio)
        clips_nothing = candidate.inlier_weight >= data.n * (1 - 1e-12)
        if log_ratio > min_log_ratio + standard_error or clips_nothing:
            break
    return candidates


def _compute_consistent_step(
    data: RegressionData, residuals: Residuals, base: TauCandidate, candidate: TauCandidate
) -> Floats | None:
    """Return the Newton step from `base` to `candidate`; None if the Hausman test rejects it."""
    whitened_step, variance = sum_fields(data.gather(sum_step_terms, residuals, base, candidate))
    slopes = whitened_step[int(data.has_intercept) :]
    if slopes.dot(slopes) > data.design_effect * variance * _compute_critical_value(len(slopes)):
        return None
    step: Floats = data.basis.dot(whitened_step) * base.tau
    step[0] += candidate.centre
    return step


@cache
def _compute_critical_value(df: int) -> float:
    return float(chdtri(df, _HAUSMAN_LEVEL))


def compute_influence_difference(
    residuals: ResidualArray, base: TauCandidate, candidate: TauCandidate
) -> Floats:
    """Return each row's influence under `candidate` minus that under `base`, over `base.tau`."""
    return combine_clipped_terms(
        residuals.values,
        residuals.column,
        (candidate.centre, candidate.tau, 1 / (candidate.inlier_weight * base.tau)),
        (base.centre, base.tau, -1 / (base.inlier_weight * base.tau)),
    )


def sum_step_terms(
    block: RowBlock, residuals: ResidualArray, base: TauCandidate, candidate: TauCandidate
) -> tuple[Floats, float]:
    difference = compute_influence_difference(residuals, base, candidate)
    weighted = residuals.apply_weights(difference)
    return block.project_onto_basis(weighted), float(weighted.dot(difference))


def _sum_sandwich_terms(
    block: RowBlock, residuals: ResidualArray, base: TauCandidate, candidate: TauCandidate
) -> tuple[Floats, Floats]:
    difference = compute_influence_difference(residuals, base, candidate)
    weighted = residuals.apply_weights(difference)
    return block.project_onto_basis(weighted), block.compute_gram(weighted * difference)
