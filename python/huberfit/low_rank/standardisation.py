"""Standardised columns, dense or sparse."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from huberfit._utils.arrays import Floats, MatrixLike, as_design
from huberfit._utils.column_statistics import require_squarable


class Standardised(NamedTuple):
    X: MatrixLike  # (input X − origin)/scales
    origin: Floats
    scales: Floats


def copy_column_major(matrix: Floats) -> Floats:
    """A copy, made in blocks that stay in cache and let Ctrl-C through."""
    copy = np.empty(matrix.shape, order="F")
    for first in range(0, len(matrix), 1000):
        copy[first : first + 1000] = matrix[first : first + 1000]
    return copy


def standardise(X: MatrixLike, weights: Floats | None, centre: bool, scale: bool) -> Standardised:
    """Copy X. Subtracting the design's centre removes offsets and constant columns exactly."""
    first_feature = int(centre)
    origin = as_design(X, centre, weights).centre[first_feature:].copy()
    if isinstance(X, np.ndarray):
        X = copy_column_major(X)
        X -= origin
        magnitudes = np.maximum(X.max(axis=0), -X.min(axis=0))
    else:
        X = sparse.csr_array(X, copy=True)
        X.sum_duplicates()
        X.data -= origin[X.indices]  # the origin is 0 for a column with implicit zeros
        magnitudes = np.bincount(X.indices, np.abs(X.data), len(origin))
    require_squarable(magnitudes.max(initial=0), "X")
    if not scale:
        return Standardised(X, origin, np.ones(len(origin)))
    require_squarable(magnitudes.min(where=magnitudes > 0, initial=1), "X")
    scales = as_design(X, centre, weights).compute_standardisation(weights)[1][first_feature:]
    scales = np.where(scales > 0, scales, 1)
    if isinstance(X, np.ndarray):
        X /= scales
    else:
        X.data /= scales[X.indices]
    return Standardised(X, origin, scales)
