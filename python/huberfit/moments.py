"""Tuning-free means and covariances (Wang, Zheng, Zhou and Zhou, 2021)."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from huberfit._calibration.contamination import compute_inlier_weights
from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionProblem
from huberfit._core.stats import (
    NORMAL_QUARTILE,
    CensoredRule,
    compute_column_medians,
    compute_nonzero_mad,
)
from huberfit._core.tail_statistics import find_rows_with_gaps
from huberfit._linear.residuals import ResidualArray
from huberfit._parallel.interrupt import call_interruptibly
from huberfit._utils.arrays import Floats, as_design
from huberfit._utils.validation import reject_masked, require_finite, require_memory

_BLOCK_ENTRIES = 2**16


def huber_mean(x: ArrayLike, axis: int | None = 0) -> Any:
    """Estimate the mean of heavy-tailed data, without a tuning constant.

    It solves Σ w·ψ_τ(x − μ) = 0 and Σ w·min((x − μ)²/τ², 1) = log n together. As under
    ``tau="auto"``, w is 0 for contamination, which lies beyond a gap, and 1 for a tail without one.
    Where nearly all values are tied there is no such τ, and the sample mean is returned.

    Parameters
    ----------
    x : array-like
    axis : int or None, default=0
        The axis to average along; None takes all values.

    Returns
    -------
    float or array
    """
    values = _convert_to_finite_array(x, "x")
    values = values.ravel() if axis is None else np.moveaxis(values, axis, -1)
    samples = values.reshape(-1, values.shape[-1])
    means, taus = _estimate_tuning_free_means(samples, _find_inlier_weights(samples))
    _warn_if_tied(taus)
    return float(means[0]) if values.ndim == 1 else means.reshape(values.shape[:-1])


def huber_cov(X: ArrayLike) -> Floats:
    """Estimate the covariance matrix of heavy-tailed columns, without a tuning constant.

    Each column is centred at its `huber_mean` and clipped where the tuning-free mean of its squares
    clips them; the result is the covariance of the clipped columns, in which contaminated
    values have no weight. So it is positive semi-definite, shift-invariant and scale-equivariant,
    and costs one matrix product.

    Parameters
    ----------
    X : array-like of shape (rows, features)

    Returns
    -------
    array of shape (features, features)
    """
    values = _convert_to_finite_array(X, "X")
    if values.ndim != 2 or len(values) < 2:
        raise ValueError(f"X must be a matrix with at least two rows, not of shape {values.shape}")
    row_count, feature_count = values.shape
    require_memory(
        8 * feature_count**2, f"The covariance of {feature_count:,} columns", "pass fewer columns"
    )

    deviations = values.T.copy()
    block_size = max(_BLOCK_ENTRIES // row_count, 1)
    taus = [
        _centre_and_clip_rows(deviations[j : j + block_size])
        for j in range(0, feature_count, block_size)
    ]
    _warn_if_tied(np.concatenate(taus))
    covariance: Floats = call_interruptibly(
        row_count * feature_count**2, np.matmul, deviations, deviations.T
    )
    covariance /= row_count - 1
    return covariance


def _centre_and_clip_rows(samples: Floats) -> Floats:
    """Modify each row of `samples` in place, and return the τ of its mean."""
    inlier_weights = _find_inlier_weights(samples)
    means, taus = _estimate_tuning_free_means(samples, inlier_weights)
    samples -= means[:, None]
    # Dividing by τ and clipping at 1e50 prevents overflow of the squares.
    scales = np.where(np.isfinite(taus), taus, 1.0)[:, None]
    squares = (np.clip(samples, -1e50 * scales, 1e50 * scales) / scales) ** 2
    variances, square_taus = _estimate_tuning_free_means(squares, inlier_weights)
    bounds = scales * np.sqrt(variances + square_taus)[:, None]
    np.clip(samples, -bounds, bounds, out=samples)
    for k, weights in inlier_weights.items():
        samples[k] *= np.sqrt(weights * (len(weights) - 1) / max(weights.sum() - 1, 1))
    return taus


def _convert_to_finite_array(x: ArrayLike, name: str) -> Floats:
    if sparse.issparse(x):
        raise TypeError(f"{name} is sparse; pass {name}.toarray()")
    reject_masked(x, name)
    values = np.atleast_1d(np.asarray(x, dtype=np.float64))
    if not values.size:
        raise ValueError(f"{name} is empty")
    require_finite(values, name)
    return values


def _find_inlier_weights(samples: Floats) -> dict[int, Floats]:
    """Return the inlier weights of each contaminated row of `samples`, by its index."""
    deviations = np.subtract(samples, compute_column_medians(samples.T, None)[:, None], order="C")
    scales = compute_column_medians(np.abs(deviations).T, None) / NORMAL_QUARTILE
    for k in np.flatnonzero(scales == 0):
        scales[k] = compute_nonzero_mad(deviations[k], None) / NORMAL_QUARTILE or 1
    return {
        k: compute_inlier_weights(ResidualArray(deviations[k]), 0.0, scales[k])
        for k in find_rows_with_gaps(deviations, scales)
    }


def _estimate_tuning_free_means(
    samples: Floats, inlier_weights: dict[int, Floats]
) -> tuple[Floats, Floats]:
    """Return each row's mean and positive τ; τ is inf if the censored equation has no root."""
    count = samples.shape[1]
    design = as_design(np.empty((count, 0)), fit_intercept=True)
    unweighted_problem = RegressionProblem(design)
    rule = CensoredRule(np.log(max(count, 2)))
    means, taus = np.empty((2, len(samples)))
    for k, sample in enumerate(samples):
        weights = inlier_weights.get(k)
        problem = unweighted_problem if weights is None else RegressionProblem(design, weights)
        fit = problem.solve(sample, HUBER, rule)
        if not fit.tau:
            # For a constant sample, every τ gives the same mean.
            fit = problem.solve(sample, HUBER, np.inf if np.ptp(sample) else 1.0)
        means[k], taus[k] = fit.coef[0], fit.tau
    return means, taus


def _warn_if_tied(taus: Floats) -> None:
    if count := np.isinf(taus).sum():
        warnings.warn(
            f"In {count} of {taus.size} samples nearly all values are tied, so the tuning-free "
            "threshold has no root; their ordinary moments are used",
            stacklevel=3,
        )
