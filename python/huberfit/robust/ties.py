"""The fallback scale for a robust fit whose inliers all have the same response.

With 80% zeros or a 0/1 outcome, the inliers' scale is 0 and the fit is a constant. If the untied
responses depend on X they are not outliers, and the scale is estimated from them instead.
"""

import warnings

import numpy as np
from scipy.special import chdtrc

from huberfit._calibration.zero_scale import (
    ZeroScaleCause,
    compute_tied_fraction,
    diagnose_zero_scale,
)
from huberfit._core.stats import median
from huberfit._linear.regression_data import Fit, InMemoryData, RowBlock
from huberfit._linear.residuals import ResidualArray, select_beyond_limit
from huberfit._utils.arrays import Floats
from huberfit.robust.problem import SubsetProblem


def estimate_m_fallback_scale(data: InMemoryData, fit: Fit) -> float:
    """The fallback scale of an M-estimate, or 0 if it needs none."""
    if not fit.tau:
        return _replace_zero_scale(data, fit)
    assert isinstance(fit.residuals, ResidualArray)
    if compute_tied_fraction(data.responses) <= 0.5:
        return 0.0
    tie = _find_inlier_tie(data.responses.values, fit.residuals, data.parameter_count)
    return 0.0 if tie is None else _estimate_scale_without_tie(data, tie)


def estimate_subset_fallback_scale(problem: SubsetProblem, coef: Floats, scale: float) -> float:
    """The fallback scale of a subset search in `problem` coordinates, or 0 if it needs none."""
    residuals = ResidualArray(problem.sample.compute_residuals(coef), problem.weights)
    rounding_error = problem.estimate_rounding_error(coef)
    if scale > rounding_error:
        tie = _find_inlier_tie(problem.y, residuals, problem.rank)
        if tie is None:
            return 0.0
        return (
            _estimate_scale_without_tie(_as_regression_data(problem), tie) / problem.response_scale
        )
    if np.abs(residuals.values).max() <= rounding_error:
        return 0.0
    data, centred = _as_regression_data(problem), problem.basis @ coef * problem.response_scale
    centred[0] += problem.offset
    fit = Fit(centred, data.compute_residuals(centred), 0.0, 0, True)
    return _replace_zero_scale(data, fit) / problem.response_scale


def _as_regression_data(problem: SubsetProblem) -> InMemoryData:
    return problem.row_weights.make_data(problem.X, problem.y, problem.design.has_intercept)


def _replace_zero_scale(data: InMemoryData, fit: Fit) -> float:
    cause, nonzero_residuals = diagnose_zero_scale(data, fit)
    if cause is ZeroScaleCause.EXACT:
        return 0.0
    if cause is ZeroScaleCause.FEW_ROWS or _depends_on_predictors(data, data.responses.median()):
        return nonzero_residuals.compute_scale()
    return 0.0


def _estimate_scale_without_tie(data: InMemoryData, tie: float) -> float:
    if not _depends_on_predictors(data, tie):
        return 0.0
    deviations = select_beyond_limit(data.responses, tie, 0.0)
    factors = 1.0 if data.column is None else data.column
    return deviations._replace(values=deviations.values * factors).compute_scale()


def _find_inlier_tie(y: Floats, residuals: ResidualArray, rank: float) -> float | None:
    """The response common to 80% of the rows whose |residual| is at most the median, if any."""
    subsample = slice(None, None, len(y) // 1000 + 1)
    abs_residuals, y = np.abs(residuals.values[subsample]), y[subsample]
    weights = np.ones(len(y)) if residuals.weights is None else residuals.weights[subsample]
    if not weights.any():
        return None
    weights = weights * (abs_residuals <= median(abs_residuals, weights))
    tie = median(y, weights)
    tied_weights = weights[y == tie]
    is_dominant = tied_weights.sum() >= 0.8 * weights.sum()
    return tie if is_dominant and np.count_nonzero(tied_weights) > rank else None


def _depends_on_predictors(data: InMemoryData, tie: float) -> bool:
    """Whether sign(y − tie) depends on X, by a score test at 1%. Warns of the result."""
    signs = ResidualArray(np.sign(data.responses.values - tie), data.weights)
    column = np.ones(len(data.y)) if data.column is None else data.column
    mean = signs.compute_weighted_sum(signs.values * column**2) / signs.compute_weighted_sum(
        column**2
    )
    centred = signs.values - data.has_intercept * mean
    score = RowBlock(data.design, data.basis).project_onto_basis(
        signs.apply_weights(centred * column)
    )
    slope_count = len(score) - data.has_intercept
    untied_count = signs.compute_weighted_sum(np.abs(signs.values))
    if slope_count == 0 or untied_count < max(0.02 * data.n, 5):
        return False
    statistic = score @ score / signs.compute_weighted_sum((centred * column) ** 2)
    is_dependent = bool(chdtrc(slope_count, statistic) < 0.01)
    outcome = (
        "so the scale comes from the other rows, and fewer outliers are resisted"
        if is_dependent
        else "and the others do not appear to depend on X, so they count as outliers"
    )
    warnings.warn(
        f"{1 - untied_count / data.n:.0%} of the responses are tied, {outcome}", stacklevel=2
    )
    return is_dependent
