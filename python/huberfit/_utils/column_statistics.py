"""Robust summaries of a matrix's columns."""

import numpy as np
from scipy import sparse

from huberfit._core.stats import NORMAL_QUARTILE, compute_nonzero_mad
from huberfit._core.stats import compute_column_medians as compute_column_medians
from huberfit._utils.arrays import Floats, MatrixLike


def compute_centres_and_scales(X: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Return each column's median, and a positive scale from `compute_nonzero_mad`."""
    centres = compute_column_medians(X, weights)
    deviations = X - centres
    mads = compute_column_medians(np.abs(deviations, out=deviations), weights)
    for j in np.flatnonzero(mads == 0):
        mads[j] = compute_nonzero_mad(deviations[:, j], weights) or 1
    return centres, mads / NORMAL_QUARTILE


def require_squarable(magnitude: float, name: str) -> None:
    """Reject a `magnitude` whose square would overflow or underflow."""
    if magnitude and not 1e-120 < magnitude < 1e120:
        extreme = "large" if magnitude > 1 else "small"
        raise ValueError(f"Input {name} has values too {extreme} to square; rescale it")


def compute_clipped_variances(X: MatrixLike, weights: Floats, max_scales: float) -> Floats:
    """Return column variances after clipping at `max_scales` MAD scales, where the MAD is not 0."""
    normalised_weights = weights / weights.sum()
    if sparse.issparse(X):
        variances: Floats = np.maximum(
            X.power(2).T @ normalised_weights - (X.T @ normalised_weights) ** 2, 0
        )
        if (dense_columns := np.flatnonzero((X != 0).T @ normalised_weights > 0.49)).size:
            variances[dense_columns] = compute_clipped_variances(
                X[:, dense_columns].toarray(), weights, max_scales
            )
        return variances
    centred = X - compute_column_medians(X, weights)
    bounds = max_scales * compute_column_medians(np.abs(centred), weights) / NORMAL_QUARTILE
    bounds[bounds == 0] = np.inf
    centred = np.clip(centred, -bounds, bounds)
    return np.asarray(normalised_weights @ (centred - normalised_weights @ centred) ** 2)
