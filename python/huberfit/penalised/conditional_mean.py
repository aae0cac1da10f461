"""tau="auto": alternates a robust pilot fit with the shared analysis of its residuals."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._calibration.conditional_mean import ResidualAnalysis, analyse_residuals
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats
from huberfit.penalised.objective import Objective, compute_robust_scale
from huberfit.penalised.reweighted_lasso import fit_reweighted_lasso

_MAX_PILOTS = 4
_WEIGHT_TOLERANCE = 0.1  # a smaller change in every inlier weight does not repeat the pilot
_RECOVERED_SCALE_RATIO = 0.2  # a pilot with a lower scale, relative to that of y, has the signal
_MAX_PREDICTORS, _ROWS_PER_PREDICTOR = 8, 20


class PilotFit(NamedTuple):
    coef: Floats
    fitted: Floats  # of every row; held out if the pilot is cross-validated
    parameter_count: float


type PilotRunner[Result] = Callable[[Objective], tuple[Result, PilotFit | None]]


def remove_contamination[Result](
    objective: Objective, run_pilot: PilotRunner[Result]
) -> tuple[Result, ResidualAnalysis]:
    """Return the result of `run_pilot` on the uncontaminated rows, and their weights.

    Each pilot without the rows found so far can reveal more, and every row is assessed again. A
    pilot of None ends the iteration.
    """
    analysis = ResidualAnalysis(np.ones(len(objective.y)))
    result, pilot = run_pilot(objective)
    if pilot and (unmasked := _unmask_outliers(objective, pilot, run_pilot)):
        return unmasked
    for _ in range(_MAX_PILOTS - 1):
        if pilot is None:
            break
        previous, analysis = analysis.inlier_weights, _analyse_pilot(objective, pilot)
        if np.abs(analysis.inlier_weights - previous).max() <= _WEIGHT_TOLERANCE:
            return result, analysis._replace(inlier_weights=previous)
        result, pilot = run_pilot(objective.with_inlier_weights(analysis.inlier_weights))
    return result, analysis


def _unmask_outliers[Result](
    objective: Objective, pilot: PilotFit, run_pilot: PilotRunner[Result]
) -> tuple[Result, ResidualAnalysis] | None:
    """Return the result without the outliers of a reweighted lasso, if that predicts far better.

    With few rows per true coefficient, even clipped outliers make the lasso miss the signal. Every
    residual is then large, and no gap separates the outliers.
    """

    def compute_scale(fit: PilotFit) -> float:
        return compute_robust_scale(objective.y - fit.fitted, objective.weights)

    scale = compute_scale(pilot)
    has_signal = scale < _RECOVERED_SCALE_RATIO * objective.response_scale
    if has_signal or objective.feature_count <= objective.n:
        return None
    coef = fit_reweighted_lasso(objective)
    sparse_fit = PilotFit(coef, objective.design.multiply(coef), int(np.count_nonzero(coef)))
    analysis = _analyse_pilot(objective, sparse_fit)
    if analysis.inlier_weights.min() > 0.5:
        return None
    result, trial = run_pilot(objective.with_inlier_weights(analysis.inlier_weights))
    if trial is None or compute_scale(trial) >= 0.8 * scale:
        return None
    return result, _analyse_pilot(objective, trial)._replace(inlier_weights=analysis.inlier_weights)


def _analyse_pilot(objective: Objective, pilot: PilotFit) -> ResidualAnalysis:
    residuals = ResidualArray(objective.y - pilot.fitted, objective.weights, objective.row_factors)
    fitted = residuals._replace(values=pilot.fitted).as_locations()[0]
    effects = np.abs(pilot.coef) * objective.problem.scales
    effects[: objective.has_intercept] = 0
    # Columns that entered by chance would make the tests of `analyse_residuals` reject.
    noise_level = math.sqrt(2 * math.log(objective.feature_count) / objective.n)
    active = np.flatnonzero(effects > noise_level * residuals.compute_scale())
    count = min(_MAX_PREDICTORS, int(objective.n / _ROWS_PER_PREDICTOR))
    columns = active[np.argsort(-effects[active], kind="stable")[:count]]
    # Beside all its clear columns, a held-out fit adds only the folds' errors, which correlate with
    # the residuals.
    needs_fitted = not 0 < len(active) <= count

    def analyse(columns: NDArray[np.intp]) -> ResidualAnalysis:
        predictors = objective.copy_columns(columns)
        if needs_fitted:
            predictors = np.column_stack([fitted, predictors])
        analysis = analyse_residuals(
            residuals, predictors, objective.weight_type, pilot.parameter_count
        )
        if objective.weights is not None:
            analysis.inlier_weights[objective.weights == 0] = 1
        return analysis

    analysis = analyse(columns)
    omitted = _find_explanatory_columns(objective, residuals, analysis.inlier_weights)
    return analyse(np.union1d(columns, omitted)) if omitted.size else analysis


def _find_explanatory_columns(
    objective: Objective, residuals: ResidualArray, inlier_weights: Floats
) -> NDArray[np.intp]:
    """Return the columns that correlate strongly with the signs of the contaminated rows.

    The penalty can exclude a rare indicator however large its effect, because ψ is bounded.
    """
    if residuals.compute_weighted_sum(1 - inlier_weights) < 2.5:
        return np.empty(0, np.intp)
    signs = np.sign(residuals.values) * (1 - inlier_weights)
    total_weight = residuals.compute_weighted_sum(np.ones(len(signs)))
    signs -= objective.design.has_intercept * residuals.compute_weighted_sum(signs) / total_weight
    covariances = objective.design.multiply_transposed(residuals.apply_weights(signs))
    scales = objective.problem.scales * np.sqrt(
        total_weight * residuals.compute_weighted_sum(signs**2)
    )
    correlations = np.abs(covariances) / np.where(scales > 0, scales, np.inf)
    correlations[: objective.has_intercept] = 0
    candidates = np.flatnonzero(correlations > 0.5)
    return candidates[np.argsort(-correlations[candidates], kind="stable")[:3]]
