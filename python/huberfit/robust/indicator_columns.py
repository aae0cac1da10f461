"""Indicator columns, and other columns that are constant on most rows.

A subset contains one row of each rare level. If that row is an outlier, the level's coefficient
interpolates it and the level's other rows get weight 0, which IRLS cannot reverse. Levels are
therefore refitted with a convex loss, which is safe because such columns have no leverage points.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from huberfit._core.design import Design
from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionProblem
from huberfit._core.subsets import SearchResult
from huberfit._utils.arrays import Floats, as_design
from huberfit.robust.problem import SubsetProblem

_MAX_ROUNDS = 5
_MAX_SAMPLED_ROWS = 64


def find_tied_columns(X: Floats) -> NDArray[np.bool_]:
    """For each column, whether half of its values or more are the same."""
    sorted_columns, run_length = np.sort(X, axis=0), max((len(X) + 1) // 2, 2)
    run_starts, run_ends = (
        sorted_columns[: len(X) - run_length + 1],
        sorted_columns[run_length - 1 :],
    )
    tied: NDArray[np.bool_] = (run_starts == run_ends).any(axis=0)
    return tied


def refit_levels(
    problem: SubsetProblem,
    result: SearchResult,
    get_threshold: Callable[[SearchResult], float],
    refine: Callable[[Floats], SearchResult],
) -> SearchResult:
    """Refit the level coefficients, for as long as that increases the count of inliers."""
    columns = _find_level_columns(problem.design, problem.sample.aliased)
    if not columns.size:
        return result
    intercept = problem.design.has_intercept
    levels = as_design(problem.X[:, columns - intercept], intercept, problem.weights)
    scaled_levels = problem.scale_design(levels)
    regression = RegressionProblem(scaled_levels, problem.weights)
    for _ in range(_MAX_ROUNDS):
        tau = max(get_threshold(result), 10 * problem.estimate_rounding_error(result.coef))
        residuals = problem.sample.compute_residuals(result.coef)
        level_coef = regression.solve(residuals, HUBER, tau / 10, None, 1e-4).coef
        shifts = scaled_levels.multiply(level_coef)
        shifts[np.abs(shifts) < tau] = 0
        if not shifts.any():
            break
        step = np.zeros(problem.design.cols)
        step[np.append(np.arange(int(intercept)), columns)] = levels.uncentre_coef(
            regression.solve(shifts, HUBER, np.inf).coef
        )
        candidate = refine(
            result.coef + _convert_to_basis(problem, problem.design.centre_coef(step))
        )
        inlier_mask = np.abs(problem.sample.compute_residuals(candidate.coef)) <= tau
        if problem.count_rows(inlier_mask) <= problem.count_rows(np.abs(residuals) <= tau):
            break
        result = candidate
    return result


def _find_level_columns(design: Design, aliased: list[int]) -> NDArray[np.intp]:
    count = min(design.rows, _MAX_SAMPLED_ROWS)
    tied = find_tied_columns(design.copy_rows(np.arange(count) * design.rows // count))
    tied[aliased] = tied[: design.has_intercept] = False
    return np.flatnonzero(tied)


def _convert_to_basis(problem: SubsetProblem, coef: Floats) -> Floats:
    aliased = problem.sample.aliased
    solution: Floats = solve_triangular(
        np.delete(problem.basis, aliased, 0), np.delete(coef, aliased)
    )
    return solution
