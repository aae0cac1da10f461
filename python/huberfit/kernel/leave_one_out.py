"""Leave-one-out predictions from one fit, and a test for spatially correlated residuals."""

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances

from huberfit._calibration.holdout import HeldOut
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit.kernel.kernels import centre_columns
from huberfit.kernel.problem import FitSensitivity

_MAX_TESTED_POINTS = 1000


class LeaveOneOut:
    """Exact as long as leaving a row out moves no other across tau.

    Duplicate rows are held out together, since a remaining duplicate would reward overfitting.
    """

    def __init__(self, X: MatrixLike, y: Floats, weights: Floats) -> None:
        self._y, self._weights = y, weights
        groups = np.unique(_hash_rows(X) + 1j * y, return_inverse=True)[1]
        self._group_weights = np.bincount(groups, weights)[groups]

    def predict_held_out(self, sensitivity: FitSensitivity, tau: float) -> HeldOut:
        fitted, sensitivities, unclipped_fraction = sensitivity
        leverage = self._group_weights * sensitivities
        scores = np.clip(self._y - fitted, -tau, tau)
        shift = scores * leverage / np.maximum(1 - unclipped_fraction * leverage, 1e-12)
        return HeldOut(fitted - shift, float((self._weights * unclipped_fraction) @ sensitivities))


def has_neighbour_correlation(X: MatrixLike, scores: Floats, weights: Floats) -> bool:
    """Whether the signs of `scores` correlate between nearest neighbours: gamma is too small."""
    _, rows, groups = np.unique(_hash_rows(X), return_index=True, return_inverse=True)
    subsample = slice(None, None, len(rows) // _MAX_TESTED_POINTS + 1)
    means = (np.bincount(groups, weights * scores) / np.bincount(groups, weights))[subsample]
    signs = np.sign(means - np.median(means))
    distances = euclidean_distances(centre_columns(X[rows[subsample]]), squared=True)
    np.fill_diagonal(distances, np.inf)
    # Three standard errors: most pairs are each other's nearest, and so count twice.
    return bool(signs @ signs[distances.argmin(axis=1)] > 3 * np.sqrt(1.6 * len(signs)))


def _hash_rows(X: MatrixLike) -> Floats:
    """A random projection of each row, equal for duplicate rows."""
    projection = np.random.default_rng(0).normal(size=X.shape[1])
    # Unlike BLAS, these two products round equal rows identically.
    return np.asarray(X @ projection if sparse.issparse(X) else np.einsum("ij,j->i", X, projection))
