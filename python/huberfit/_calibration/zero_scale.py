"""Diagnosis of a zero robust scale, and the fallback threshold for tied responses.

Functions that take `responses` accept `ResidualArray(y, weights)` or partitioned residuals.
"""

import math
from enum import Enum

import numpy as np

from huberfit._calibration.contamination import find_outlier_limit
from huberfit._calibration.threshold_spec import TauRule
from huberfit._core.stats import NORMAL_QUARTILE
from huberfit._linear.regression_data import Fit, RegressionData, RowBlock
from huberfit._linear.residuals import (
    ResidualArray,
    Residuals,
    binarise_weights,
    select_beyond_limit,
)
from huberfit._utils.arrays import Floats

# With a larger fraction of tied responses, a tau below the MAD rule's biases the slopes to zero.
MAX_TIED_FRACTION = 0.05
_TIE_TOLERANCE = 1e-300


class ZeroScaleCause(Enum):
    EXACT = "most rows are fitted exactly"
    TIES = "most responses are tied"
    FEW_ROWS = "there are so few rows per coefficient that most can be fitted exactly"


def format_zero_scale_message(rule: TauRule, cause: ZeroScaleCause = ZeroScaleCause.TIES) -> str:
    """Return the text of the warning or error for a `rule` that gives tau = 0."""
    return (
        f'the scale of tau="{rule}" collapsed to zero because {cause.value}. '
        'Use tau="auto" or give a number'
    )


def are_isolated_outliers(untied_count: float, n: float) -> bool:
    """Whether so few of `n` rows differ from a constant that they are outliers, not an outcome."""
    return untied_count < min(2.5, math.log(n))


def compute_tied_fraction(responses: Residuals) -> float:
    """Return the fraction of the total weight on responses that equal their median."""
    sums = responses.compute_clipped_sums(responses.median(), _TIE_TOLERANCE)
    return sums.inside / (sums.inside + sums.outside)


def compute_untied_scale(responses: Residuals) -> float:
    """Return the MAD scale of the responses that differ from their median; 0 if none does."""
    median = responses.median()
    if responses.compute_clipped_sums(median, _TIE_TOLERANCE).outside == 0:
        return 0.0
    return responses.map_arrays(select_beyond_limit, median, 0.0).compute_scale()


def find_tau_for_ties(responses: Residuals) -> float:
    """Return the fallback tau for tied responses: the extreme-outlier bound, or inf if none."""
    scale = compute_untied_scale(responses)
    return find_outlier_limit(responses, responses.median(), scale) if scale else math.inf


def diagnose_zero_scale(data: RegressionData, fit: Fit) -> tuple[ZeroScaleCause, Residuals]:
    """Return the cause of `fit.tau == 0`, and the fit's non-zero residuals."""
    scale, median = compute_untied_scale(data.responses), data.responses.median()
    tolerance = 1e-6 * scale + 1e-14 * abs(median) + _TIE_TOLERANCE
    nonzero_residuals = fit.residuals.map_arrays(select_beyond_limit, 0.0, tolerance)
    nonzero_count = fit.residuals.compute_clipped_sums(0.0, tolerance).outside
    if scale == 0 or nonzero_count == 0:
        return ZeroScaleCause.EXACT, nonzero_residuals
    bounds = np.array(data.gather(_compute_fitted_bounds, fit.residuals, fit.coef))
    fitted_range = bounds[:, 1].max() - bounds[:, 0].min()
    if fitted_range <= 10 * tolerance:
        is_exact = are_isolated_outliers(nonzero_count, data.n)
        return ZeroScaleCause.EXACT if is_exact else ZeroScaleCause.TIES, nonzero_residuals
    unweighted = fit.residuals.map_arrays(binarise_weights)
    if unweighted.compute_clipped_sums(0.0, tolerance).inside <= data.parameter_count + 0.5:
        return ZeroScaleCause.FEW_ROWS, nonzero_residuals
    # With few distinct responses, as in a 0/1 outcome by group, the fit interpolates the groups'
    # modes, and the non-zero residuals are of the order of `fitted_range` rather than outliers.
    modes = [median + side * scale * NORMAL_QUARTILE for side in (0, -1, 1)]
    tied_count = max(data.responses.compute_clipped_sums(mode, tolerance).inside for mode in modes)
    if tied_count > max(0.1 * data.n, data.parameter_count):
        outlier_count = fit.residuals.compute_clipped_sums(0.0, 1.5 * fitted_range).outside
        if outlier_count < nonzero_count / 2:
            return ZeroScaleCause.TIES, nonzero_residuals
    return ZeroScaleCause.EXACT, nonzero_residuals


def _compute_fitted_bounds(
    block: RowBlock, residuals: ResidualArray, coef: Floats
) -> tuple[float, float]:
    fitted, weights = residuals._replace(values=block.compute_fitted(coef)).as_locations()
    if weights is not None:
        fitted = fitted[weights > 0]
    return fitted.min(initial=np.inf), fitted.max(initial=-np.inf)
