"""The analysis of tau="auto", applied to the entries of all responses together."""

import math
from typing import NamedTuple

import numpy as np

from huberfit._calibration.conditional_mean import ResidualAnalysis, analyse_residuals
from huberfit._calibration.holdout import Tuning
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats, count_effective_rows
from huberfit._utils.column_statistics import compute_column_medians
from huberfit._utils.sample_weights import WeightType


class EntryAnalysis(NamedTuple):
    pooled: ResidualAnalysis
    inlier_weights: Floats  # shaped as Y
    row_weights: Floats | None
    column: Floats | None  # the roots of the precision weights

    def estimate_shifts(self, residuals: Floats, tau: float) -> Floats:
        """Return each response's distance from a fit at `tau` to the mean."""
        shifts = np.zeros(residuals.shape[1])
        for k in range(len(shifts) if self.pooled.skew else 0):
            values = residuals[:, k] * (1.0 if self.column is None else self.column)
            array = ResidualArray(values, self.row_weights, self.column)
            weights = array.apply_weights(self.inlier_weights[:, k].copy())
            shifts[k] = self.pooled.estimate_intercept_shift(array._replace(weights=weights), tau)
        return shifts

    def impute_contamination(self, Y: Floats, fitted: Floats, tau: float) -> Floats:
        """Shrink entries to their means by their inlier weights; the solver weights only rows."""
        means = fitted + self.estimate_shifts(Y - fitted, tau)
        return np.where(self.inlier_weights < 1, means + self.inlier_weights * (Y - means), Y)


def analyse_entries(
    Y: Floats,
    fitted: Floats,
    tuning: Tuning,
    weights: Floats | None,
    column: Floats | None,
    weight_type: WeightType | None,
) -> EntryAnalysis:
    """Analyse the held-out residuals of `tuning`, or those of `fitted` where there are none."""
    residuals = Y - np.where(np.isnan(tuning.predictions), fitted, tuning.predictions)
    if column is not None:
        residuals *= column[:, None]
    # A response with a large scale is not contamination of the others.
    scales = compute_column_medians(np.abs(residuals), weights)
    if typical_scale := np.median(scales):
        residuals /= np.maximum(scales / typical_scale / 2, 1)
    response_count = Y.shape[1]
    entry_weights, entry_column = (
        None if values is None else np.repeat(values, response_count)
        for values in (weights, column)
    )
    pooled = analyse_residuals(
        ResidualArray(residuals.ravel(), entry_weights, entry_column),
        (fitted - compute_column_medians(fitted, weights)).reshape(-1, 1),
        weight_type,
        (response_count - 1) * math.log(count_effective_rows(weights, len(Y))),
    )
    return EntryAnalysis(pooled, pooled.inlier_weights.reshape(Y.shape), weights, column)
