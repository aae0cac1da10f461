"""Guards against outlying covariates, which no choice of tau resists. They depend only on X."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats, MatrixLike, count_effective_rows
from huberfit._utils.column_statistics import compute_centres_and_scales
from huberfit._utils.validation import require_choice, require_finite

KINDS = (None, "truncate", "filter")

_MAX_FILTERED_FRACTION = 0.2  # of the total weight
_DIRECTION_COUNT = 5  # leading eigenvectors, so that correlated columns do not mask outliers
_MAX_SCALES = 1e6  # clipping here changes no decision, and preserves the other rows' precision


@dataclass(frozen=True)
class LeverageGuard:
    """The bounds or row mask that `leverage=` estimates from the training rows.

    Attributes
    ----------
    lower, upper : array of shape (features,), or None
        For "truncate", the bounds to which each column is clipped, in fitting and predicting.
    filtered : boolean array of shape (rows,), or None
        For "filter", the training rows that were excluded.
    """

    lower: Floats | None = None
    upper: Floats | None = None
    filtered: NDArray[np.bool_] | None = None

    @classmethod
    def fit(cls, kind: str | None, X: MatrixLike, weights: Floats | None = None) -> LeverageGuard:
        require_choice("leverage", kind, KINDS)
        if kind is None:
            return cls()
        if not isinstance(X, np.ndarray):
            raise TypeError(f"leverage={kind!r} centres the columns, so it cannot take sparse X")
        require_finite(X, "X")
        centres, scales = compute_centres_and_scales(X, weights)
        if kind == "filter":
            standardised = X - centres
            standardised /= scales
            return cls(filtered=_apply_spectral_filter(standardised, weights))
        # Sun, Zhou and Fan's rate. The constant leaves normal columns almost unchanged.
        max_scales = (
            1.5 * (count_effective_rows(weights, len(X)) / max(np.log(X.shape[1]), 1)) ** 0.25
        )
        return cls(centres - max_scales * scales, centres + max_scales * scales)

    def apply(self, X: MatrixLike, weights: Floats | None) -> tuple[MatrixLike, Floats | None]:
        """Return the training X and weights after truncation or filtering."""
        if self.filtered is not None:
            weights = np.where(self.filtered, 0.0, 1.0 if weights is None else weights)
        return self.transform(X), weights

    def transform(self, X: MatrixLike) -> MatrixLike:
        """Return X, clipped to the bounds if there are any."""
        if self.lower is None:
            return X
        if not isinstance(X, np.ndarray):
            raise TypeError('a model with leverage="truncate" cannot take sparse X')
        return np.clip(X, self.lower, self.upper)


def _apply_spectral_filter(Z: Floats, weights: Floats | None) -> NDArray[np.bool_]:
    """Pensia, Jog and Loh's spectral filter on standardised columns, made deterministic.

    They remove a chosen number of rows at random, by their score along the top eigenvector. Here
    rows are removed while their score along a leading eigenvector exceeds a bound for normal data.
    """
    np.clip(Z, -_MAX_SCALES, _MAX_SCALES, out=Z)
    initial_weights = np.ones(len(Z)) if weights is None else weights
    remaining_weights = initial_weights.copy()
    cutoff = 1 + np.sqrt(2 * np.log(count_effective_rows(weights, len(Z))))
    directions = np.random.default_rng(0).normal(
        size=(Z.shape[1], min(Z.shape[1], _DIRECTION_COUNT))
    )
    while True:
        for _ in range(8):  # subspace iteration, warm-started from the previous round
            projected = Z @ directions
            projected -= remaining_weights @ projected / remaining_weights.sum()
            directions = np.linalg.qr(Z.T @ (remaining_weights[:, None] * projected))[0]
        projected = Z @ directions
        centres, scales = compute_centres_and_scales(projected, remaining_weights)
        distances = (np.abs(projected - centres) / np.maximum(scales, 1)).max(axis=1)
        distances[remaining_weights == 0] = 0
        # Remove the most distant rows first, since they bias the eigenvectors.
        outliers = np.flatnonzero(distances > max(cutoff, distances.max() / 2))
        outliers = outliers[np.argsort(-distances[outliers])]
        removable_weight = (
            remaining_weights.sum() - (1 - _MAX_FILTERED_FRACTION) * initial_weights.sum()
        )
        outliers = outliers[np.cumsum(remaining_weights[outliers]) <= removable_weight * (1 + 1e-9)]
        if not outliers.size:
            filtered: NDArray[np.bool_] = remaining_weights != initial_weights
            return filtered
        remaining_weights[outliers] = 0
