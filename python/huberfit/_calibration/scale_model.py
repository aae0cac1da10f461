"""A robust log-linear model of the relative error scale, σ(x) = exp(xᵀγ) with x centred.

γ solves Σ w·(ψ²(r/σ) − mean ψ²)·x = 0. It only weights rows, so it need not be the true model.
"""

import math
from typing import NamedTuple

import numpy as np

from huberfit._calibration.evidence import compute_evidence, convert_chi_square_to_z
from huberfit._core.loss import HUBER
from huberfit._linear.regression_data import (
    Fit,
    RegressionData,
    RowBlock,
    compute_slope_direction,
    sum_fields,
)
from huberfit._linear.residuals import MAD_MULTIPLE, ResidualArray, Residuals
from huberfit._utils.arrays import Floats

# The lower bound limits the weight that extrapolation can give a row of high leverage.
_LOG_SCALE_BOUNDS = (-1.5, 10.0)
_HETEROSCEDASTICITY_Z = (1.75, 2.5)
_LACK_OF_FIT_Z = (2.5, 4.0)
_MAX_STEPS, _STEP_TOLERANCE = 8, 0.25


class ScaleModel(NamedTuple):
    coef: Floats  # γ, shrunk towards 0
    evidence: float  # that the scale is not constant, from 0 to 1


def compute_log_scales(block: RowBlock, coef: Floats) -> Floats:
    return np.clip(block.compute_fitted(coef), *_LOG_SCALE_BOUNDS)


def fit_scale_model(data: RegressionData, fit: Fit) -> ScaleModel | None:
    """Return None unless a score test on the residuals of `fit` rejects a constant scale."""
    df = data.basis.shape[1] - data.has_intercept
    step, statistic = _compute_scoring_step(data, fit.residuals, fit.tau, is_fitted=True)
    if not statistic:
        return None
    # The scale most often follows the mean, so that direction is also tested on its own.
    cosine = abs(step @ compute_slope_direction(data, fit.coef)) / math.hypot(*step)
    z = max(
        convert_chi_square_to_z(statistic, df), convert_chi_square_to_z(statistic * cosine**2, 1)
    )
    evidence = compute_evidence(z, *_HETEROSCEDASTICITY_Z)
    if not evidence:
        return None
    coef = data.basis @ step
    for _ in range(_MAX_STEPS):
        if np.abs(step).max() < _STEP_TOLERANCE:
            break
        residuals = data.map_blocks(_standardise_residuals, fit.residuals, coef)
        if not (tau := MAD_MULTIPLE * residuals.compute_scale()):
            break
        step = _compute_scoring_step(data, residuals, tau, is_fitted=False)[0]
        coef += data.basis @ step
    return ScaleModel(coef * evidence * max(1 - df / statistic, 0), evidence)


def measure_lack_of_fit(
    data: RegressionData, residuals: Residuals, coef: Floats, scale: float
) -> float:
    """Return the evidence that weights of 1/σ² would change the estimand.

    If the mean is linear in x, the residuals are uncorrelated with 1/σ² given x. Otherwise a
    weighted fit would predict the rows of large σ badly.
    """
    projection = np.sum(data.gather(_project_precisions, residuals, coef), axis=0)
    linear_part = data.basis @ projection / data.n
    tau = math.sqrt(data.n / math.log(data.n))
    score, variance = sum_fields(
        data.gather(_sum_lack_of_fit_terms, residuals, coef, linear_part, scale, tau)
    )
    # The constant is negligible unless 1/σ² is linear in x, when both sums are rounding errors.
    z = abs(score) / math.sqrt(data.design_effect * variance + 1e-12 * data.n)
    return compute_evidence(z, *_LACK_OF_FIT_Z)


def _compute_scoring_step(
    data: RegressionData, residuals: Residuals, tau: float, *, is_fitted: bool
) -> tuple[Floats, float]:
    """Return Fisher's scoring step for γ in whitened coordinates, and its χ² statistic.

    If the residuals are fitted at `tau`, Σ w·ψ·x = 0. Subtracting a multiple of ψ then leaves the
    score unchanged, and makes its variance account for the error in the slopes.
    """
    sums = residuals.compute_clipped_sums(0.0, tau)
    mean = (sums.square_sum + sums.outside) / (sums.inside + sums.outside)
    psi_factor = 2 * sums.linear_sum / sums.inside if is_fitted and sums.inside else 0.0
    score, variance = sum_fields(data.gather(_sum_scale_terms, residuals, tau, mean, psi_factor))
    score[: data.has_intercept] = 0
    if not variance or not sums.square_sum:
        return np.zeros_like(score), 0.0
    return score / (2 * sums.square_sum), float(score @ score) / (data.design_effect * variance)


def _sum_scale_terms(
    block: RowBlock, residuals: ResidualArray, tau: float, mean: float, psi_factor: float
) -> tuple[Floats, float]:
    psi = HUBER.psi(residuals.values, tau) / tau
    terms = psi * (psi - psi_factor) - mean
    weighted = residuals.apply_weights(terms)
    return block.project_onto_basis(weighted), float(weighted @ terms)


def _standardise_residuals(
    block: RowBlock, residuals: ResidualArray, coef: Floats
) -> ResidualArray:
    return residuals._replace(values=residuals.values / np.exp(compute_log_scales(block, coef)))


def _project_precisions(block: RowBlock, residuals: ResidualArray, coef: Floats) -> Floats:
    precisions = np.exp(-2 * compute_log_scales(block, coef))
    return block.project_onto_basis(residuals.apply_weights(precisions))


def _sum_lack_of_fit_terms(
    block: RowBlock,
    residuals: ResidualArray,
    coef: Floats,
    linear_part: Floats,
    scale: float,
    tau: float,
) -> tuple[float, float]:
    scales = np.exp(compute_log_scales(block, coef))
    bounds = scale * tau * scales
    terms = np.clip(residuals.values, -bounds, bounds) / scale
    terms *= scales**-2 - block.compute_fitted(linear_part)
    return residuals.compute_weighted_sum(terms), residuals.compute_weighted_sum(terms**2)
