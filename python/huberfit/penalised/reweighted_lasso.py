"""An iteratively reweighted lasso, which recovers a sparse signal from fewer rows."""

import math

import numpy as np

from huberfit._utils.arrays import Floats
from huberfit.penalised.objective import Objective, compute_robust_scale

_MAX_ITERATIONS, _MAX_STALLED_ITERATIONS = 15, 3
_TAU_SCALES = 0.5
_ALPHA_SCALES = 0.215  # half the universal alpha: rms ψ is 0.43 scales under normal errors


def fit_reweighted_lasso(objective: Objective) -> Floats:
    """Return the coefficients, with tau and alpha decreasing with the residuals' scale."""
    noise_level = math.sqrt(2 * math.log(objective.feature_count) / objective.n)
    scale = min_scale = objective.response_scale
    coef, multipliers = np.zeros(objective.design.cols), np.ones(objective.design.cols)
    stalled_count = 0
    for iteration in range(_MAX_ITERATIONS):
        lasso = objective.make_weighted_lasso(multipliers)
        tau, alpha = _TAU_SCALES * scale, _ALPHA_SCALES * scale * noise_level
        coef = lasso.solve(tau, alpha, coef if iteration else None).coef
        residuals = objective.compute_residuals(coef)
        # The slope of the penalty log(1 + |β|/ε), with ε the size of a chance coefficient.
        multipliers = 1 / (1 + np.abs(coef) * objective.problem.scales / (scale * noise_level))
        # Selection gives each non-zero coefficient about two degrees of freedom.
        df_fraction = max(1 - 2 * np.count_nonzero(coef) / objective.n, 0.3)
        scale = max(compute_robust_scale(residuals, objective.weights) / df_fraction, scale / 1.5)
        stalled_count = 0 if scale < 0.95 * min_scale else stalled_count + 1
        if not stalled_count:
            min_scale = scale
        elif stalled_count == _MAX_STALLED_ITERATIONS:
            break
    return coef
