"""Selection of tau and alpha when they are not given."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from huberfit._calibration.intercept import compute_censoring_target
from huberfit._calibration.moment_rules import moment_tau
from huberfit._calibration.threshold_spec import PENALISED_RULES, TauRule, ThresholdSpec, parse_tau
from huberfit._calibration.variance_criterion import evaluate_tau
from huberfit._calibration.zero_scale import (
    MAX_TIED_FRACTION,
    ZeroScaleCause,
    find_tau_for_ties,
    format_zero_scale_message,
)
from huberfit._core.loss import HUBER
from huberfit._core.optimize import FixedPointSearch
from huberfit._core.stats import MAD_MULTIPLE, CensoredRule, MadRule, ThresholdRule
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats
from huberfit.penalised.conditional_mean import PilotFit, remove_contamination
from huberfit.penalised.cross_validation import ZERO_SCALE_RATIO, PathCrossValidator
from huberfit.penalised.objective import Objective, Solution, compute_robust_scale
from huberfit.penalised.validation_curve import ValidationCurve

# Candidates for tau, as multiples of the held-out scale. Equal scores select the first.
_LIGHT_TAIL_MULTIPLES, _HEAVY_TAIL_MULTIPLES = (MAD_MULTIPLE, 4.0), (MAD_MULTIPLE, 0.5, 0.2)
_HEAVY_VARIANCE_RATIO = 1.3  # 0.95 for normal errors, 1.7 for t with 1.5 degrees of freedom
_MAX_FIXED_POINT_ITERATIONS = 500


def parse_penalised_tau(tau: object) -> ThresholdSpec:
    if isinstance(tau, str) and tau == TauRule.LEPSKI:
        raise ValueError(
            'tau="lepski" relies on error bounds that hold only for unpenalised fits. '
            'Use tau="cv" here, or AdaptiveHuberRegressor'
        )
    return parse_tau(tau, PENALISED_RULES)


class TauCandidates(NamedTuple):
    """The thresholds to cross-validate, and the threshold of the loss that scores them."""

    taus: Sequence[float]
    score_tau: float
    scale: float | None = None  # of the held-out residuals, if it was estimated


def prepare_search(
    objective: Objective,
    tau: ThresholdSpec | list[float],
    make_validator: Callable[[Objective], PathCrossValidator],
) -> tuple[PathCrossValidator, TauCandidates]:
    """Return the thresholds to search, and the validator, which "auto" gives inlier weights."""
    validators: list[PathCrossValidator] = []

    def run_pilot(
        objective: Objective,
    ) -> tuple[tuple[PathCrossValidator, TauCandidates], PilotFit | None]:
        for earlier in validators:
            earlier.clear_cache()
        validators.append(validator := make_validator(objective))
        candidates, curve = _select_tau_candidates(validator, tau)
        if tau is not TauRule.AUTO or curve is None:
            return (validator, candidates), None
        parameter_count = curve.active_counts[curve.best_index]
        return (validator, candidates), PilotFit(
            *validator.predict_held_out(curve), parameter_count
        )

    (validator, (taus, score_tau, scale)), analysis = remove_contamination(objective, run_pilot)
    if analysis.mean_fraction:
        taus = [analysis.adjust_tau(candidate) for candidate in taus]
        score_tau = analysis.adjust_tau(score_tau)
        taus = [t for k, t in enumerate(taus) if not any(0.8 < t / u < 1.25 for u in taus[:k])]
    return validator, TauCandidates(taus, score_tau, scale)


def _select_tau_candidates(
    validator: PathCrossValidator, tau: ThresholdSpec | list[float]
) -> tuple[TauCandidates, ValidationCurve | None]:
    """Also return the pilot's curve, unless tau is a number or the responses are tied."""
    if isinstance(tau, float):
        return TauCandidates([tau], tau), None
    objective = validator.objective
    scale, curve = (0.0, None) if _is_mostly_tied(objective) else validator.run_pilot()
    if curve is None or _has_zero_scale_from_ties(objective, scale):
        if isinstance(tau, list):
            return TauCandidates(tau, _select_tau_for_ties(objective, TauRule.AUTO)), None
        fallback_tau = _select_tau_for_ties(objective, tau)
        return TauCandidates([fallback_tau], fallback_tau), None
    positive_scale = _clamp_scale(objective, scale)
    score_tau = MAD_MULTIPLE * positive_scale
    if isinstance(tau, list):
        return TauCandidates(tau, score_tau), curve
    if tau in (TauRule.AUTO, TauRule.CV):
        held_out = validator.make_held_out_array(curve)
        allows_small_tau = objective.tied_fraction <= MAX_TIED_FRACTION
        is_heavy = allows_small_tau and _has_heavy_tails(held_out, positive_scale)
        multiples = _HEAVY_TAIL_MULTIPLES if is_heavy else _LIGHT_TAIL_MULTIPLES
        taus = [positive_scale * multiple for multiple in multiples]
        if tau is TauRule.CV:
            taus += _compute_moment_taus(objective)
        return TauCandidates(taus, score_tau, scale), curve
    rule = _make_threshold_rule(objective, tau)
    rule_tau = max(rule(curve.residuals, validator.held_out_weights), _clamp_scale(objective, 0))
    return TauCandidates([rule_tau], rule_tau, scale), curve


def _has_heavy_tails(residuals: ResidualArray, scale: float) -> bool:
    """Whether the variance Eψ²/(Eψ′)² is clearly greater at 4·`scale` than at 1.345·`scale`.

    Otherwise a small tau reduces it little, and cross-validation would often select one by chance.
    """
    at_default_tau, at_large_tau = (
        evaluate_tau(residuals, multiple * scale, tolerance=1e-6).log_variance
        for multiple in _LIGHT_TAIL_MULTIPLES
    )
    return at_large_tau > at_default_tau + math.log(_HEAVY_VARIANCE_RATIO)


class CalibratedFit(NamedTuple):
    objective: Objective  # with the inlier weights of "auto"
    solution: Solution
    scale: float | None = None  # of the noise, if it was estimated


def fit_calibrated(objective: Objective, tau: ThresholdSpec, alpha: float | None) -> CalibratedFit:
    """Fit without cross-validation."""
    if isinstance(tau, float) and alpha is not None:
        return CalibratedFit(objective, objective.solve(tau, alpha))

    def run_pilot(objective: Objective) -> tuple[CalibratedFit, PilotFit | None]:
        fit, scale = None, 0.0
        if isinstance(tau, float) or not _is_mostly_tied(objective):
            fit, scale = _fit_pilot(objective, tau if isinstance(tau, float) else None)
        if isinstance(tau, TauRule) and _has_zero_scale_from_ties(objective, scale):
            return fit_calibrated(objective, _select_tau_for_ties(objective, tau), alpha), None
        assert fit is not None
        if tau is TauRule.AUTO:
            pilot = PilotFit(
                fit.coef, objective.design.multiply(fit.coef), int(np.count_nonzero(fit.coef))
            )
            return CalibratedFit(objective, fit, scale), pilot
        if isinstance(tau, float):
            return CalibratedFit(objective, fit, scale), None
        return CalibratedFit(objective, _solve_tau_fixed_point(objective, tau, fit, alpha)), None

    result, analysis = remove_contamination(objective, run_pilot)
    objective, fit, scale = result
    threshold = analysis.adjust_tau(fit.tau) if analysis.mean_fraction else fit.tau
    if alpha is None and threshold != fit.tau:
        alpha = _compute_universal_alpha(
            objective, objective.compute_residuals(fit.coef), threshold
        )
    if alpha is None or (threshold, alpha) == (fit.tau, fit.alpha):
        return result
    return CalibratedFit(objective, objective.solve(threshold, alpha), scale)


def _fit_pilot(objective: Objective, tau: float | None) -> tuple[Solution, float]:
    """Iterate the universal alpha, and tau if it is None, to a fixed point. Also return the scale.

    At the universal alpha few noise columns enter, so the residual scale does not shrink to zero.
    """
    residuals, scale = objective.y - objective.location, objective.response_scale
    fit = None
    for _ in range(100):
        threshold = tau or MAD_MULTIPLE * _clamp_scale(objective, scale)
        alpha = _compute_universal_alpha(objective, residuals, threshold)
        has_alpha_converged = fit and math.isclose(alpha, fit.alpha, rel_tol=0.02)
        if fit and has_alpha_converged and math.isclose(threshold, fit.tau, rel_tol=0.02):
            break
        fit = objective.solve(threshold, alpha, fit.coef if fit else None)
        residuals = objective.compute_residuals(fit.coef)
        residual_df_fraction = max(1 - np.count_nonzero(fit.coef) / objective.n, 0.5)
        scale = compute_robust_scale(residuals, objective.weights) / math.sqrt(residual_df_fraction)
    assert fit is not None
    return fit, scale


def _compute_universal_alpha(objective: Objective, residuals: Floats, tau: float) -> float:
    """Return rms ψ·√(2 log p/n), about the largest gradient that noise alone would give."""
    settings, n, p = objective.settings, objective.n, objective.feature_count
    if settings.l1_ratio == 0:
        # This ridge is optimal at a signal-to-noise ratio of 1.
        return float(p / n * objective.median_column_scale**2)
    abs_psi = np.abs(HUBER.psi(residuals, tau))
    if objective.weights is not None:
        abs_psi[objective.weights == 0] = 0
    max_psi = abs_psi.max() or 1.0
    rms = max_psi * math.sqrt(np.average((abs_psi / max_psi) ** 2, weights=objective.weights))
    min_rms = min(ZERO_SCALE_RATIO * objective.response_scale, tau)
    # A tail bound on χ²/k for groups of k columns; 2 log p for single columns.
    sizes = np.ones(1) if objective.groups is None else np.bincount(objective.groups)
    k = float(np.median(sizes))
    log_count = math.log(max(p if objective.groups is None else len(sizes), 2))
    chi_square = k - 1 + 2 * math.sqrt((k - 1) * log_count) + 2 * log_count
    l1_weight = max(rms, min_rms) * math.sqrt(chi_square / (k * n))
    return float(l1_weight * objective.median_column_scale / settings.l1_ratio)


def _solve_tau_fixed_point(
    objective: Objective, rule: TauRule, fit: Solution, alpha: float | None
) -> Solution:
    """Starting from `fit`, return the fit whose tau equals `rule` applied to its residuals."""
    compute_tau, min_tau = _make_threshold_rule(objective, rule), _clamp_scale(objective, 0)
    pilot_residuals = objective.compute_residuals(fit.coef)
    search, tau = FixedPointSearch(), fit.tau
    for _ in range(_MAX_FIXED_POINT_ITERATIONS):
        fit_alpha = (
            _compute_universal_alpha(objective, pilot_residuals, tau) if alpha is None else alpha
        )
        fit = objective.solve(tau, fit_alpha, fit.coef if fit.alpha < 3 * fit_alpha else None)
        residuals = objective.compute_residuals(fit.coef)
        target_tau = max(compute_tau(residuals, objective.weights), min_tau)
        tau = search.propose_tau(tau, target_tau)
        # If the target is discontinuous, as under a concave penalty, only the step converges.
        if any(math.isclose(fit.tau, value, rel_tol=1e-10) for value in (target_tau, tau)):
            break
    else:
        raise ValueError(
            f'tau="{rule}" reached no fixed point in {_MAX_FIXED_POINT_ITERATIONS} iterations. '
            'Use tau="auto" or give a number'
        )
    if fit.tau < 2 * min_tau and 2 * np.count_nonzero(fit.coef) > objective.n:
        raise ValueError(format_zero_scale_message(rule, ZeroScaleCause.EXACT))
    return fit


def _make_threshold_rule(objective: Objective, rule: TauRule) -> ThresholdRule:
    if rule is not TauRule.TUNING_FREE:
        return MadRule(MAD_MULTIPLE)
    censoring_target = compute_censoring_target(objective.n, math.log(objective.feature_count))
    if censoring_target >= objective.n:
        raise ValueError(
            f'tau="tuning-free" has no root with {objective.n:g} rows: it needs more than '
            f'log(n·p) = {censoring_target:.1f}. Use tau="auto" or give a number'
        )
    return CensoredRule(censoring_target)


def _compute_moment_taus(objective: Objective) -> list[float]:
    """Return c·sd(y)·√(n/(log p·log n)) for each c of Sun, Zhou and Fan."""
    y = objective.y if objective.weights is None else objective.y[objective.weights > 0]
    t = math.log(max(objective.feature_count, 3)) * math.log(max(objective.n, 3))
    return [moment_tau(y, t=t, multiple=multiple) for multiple in (0.5, 1.0, 1.5)]


def _clamp_scale(objective: Objective, scale: float) -> float:
    """Return `scale`, raised to a positive lower bound."""
    return max(scale, ZERO_SCALE_RATIO * objective.response_scale) or 1.0


def _is_mostly_tied(objective: Objective) -> bool:
    return objective.response_scale == 0 or objective.tied_fraction >= 0.5


def _has_zero_scale_from_ties(objective: Objective, scale: float) -> bool:
    """Whether the residual `scale` is near zero because of ties in y rather than an exact fit."""
    is_near_zero = scale <= 1e-3 * objective.response_scale
    return _is_mostly_tied(objective) or (
        is_near_zero and objective.tied_fraction > max(0.1, 2 / objective.n)
    )


def _select_tau_for_ties(objective: Objective, rule: TauRule) -> float:
    """Return the fallback tau for tied responses. Raises ValueError for a rule based on the MAD."""
    if objective.response_scale == 0:
        return math.inf
    if rule in (TauRule.MAD, TauRule.TWO_STEP):
        raise ValueError(format_zero_scale_message(rule))
    if rule is TauRule.TUNING_FREE:
        deviations = objective.y - np.average(objective.y, weights=objective.weights)
        return _make_threshold_rule(objective, rule)(deviations, objective.weights)
    return find_tau_for_ties(ResidualArray(objective.y, objective.weights))
