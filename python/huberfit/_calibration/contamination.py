"""Inlier weights: residuals beyond a gap are contamination, and a tail without a gap is data."""

import math
from typing import NamedTuple

import numpy as np

from huberfit._core.tail_statistics import MAGNITUDE_EDGES, compute_gap_weights
from huberfit._linear.residuals import MIN_INLIER_WEIGHT, ResidualArray, Residuals
from huberfit._utils.arrays import Floats

_MIN_LIMIT_SCALES = 3.0
_SIGNED_EDGES = np.append(MAGNITUDE_EDGES, -MAGNITUDE_EDGES)
_ASCENDING_BINS, _ASCENDING_EDGES = np.argsort(_SIGNED_EDGES), np.sort(_SIGNED_EDGES)


class Contamination(NamedTuple):
    """The inlier weight as a piecewise linear function of r − centre·c."""

    centre: float
    knots: Floats
    weights: Floats

    def compute_weights(self, residuals: ResidualArray) -> Floats:
        deviations = residuals.compute_deviations(self.centre)
        return np.asarray(np.interp(deviations, self.knots, self.weights))

    def map_to_weights(self, residuals: ResidualArray) -> ResidualArray:
        """Return the inlier weights as the values of an array with the sample weights."""
        return ResidualArray(self.compute_weights(residuals), residuals.weights)


def count_contaminated_rows(inlier_weights: Residuals) -> float:
    """Return the total sample weight of the rows that are reported as contamination."""
    return inlier_weights.compute_clipped_sums(1.0, 1 - MIN_INLIER_WEIGHT).outside


def find_contamination(residuals: Residuals, centre: float, scale: float) -> Contamination | None:
    """Return None if every inlier weight is 1, or `scale` is 0."""
    if not scale:
        return None
    weights = compute_gap_weights(residuals.count_by_magnitude(centre, scale))
    if not len(weights):
        return None
    weights = weights[_ASCENDING_BINS]
    is_step = weights[1:] != weights[:-1]
    is_knot = np.zeros(len(weights), bool)
    is_knot[1:] = is_step
    is_knot[:-1] |= is_step
    return Contamination(centre, scale * _ASCENDING_EDGES[is_knot], weights[is_knot])


def compute_inlier_weights(residuals: ResidualArray, centre: float, scale: float) -> Floats:
    """Return each row's weight, from 0 for contamination to 1."""
    if contamination := find_contamination(residuals, centre, scale):
        return contamination.compute_weights(residuals)
    return np.ones(len(residuals.values))


def find_outlier_limit(residuals: Residuals, centre: float, scale: float) -> float:
    """Return a bound on |r − centre·c| of the uncontaminated rows, or inf if all rows are such."""
    counts = residuals.count_by_magnitude(centre, scale)
    weights = compute_gap_weights(counts)
    if weights.min(initial=1) >= MIN_INLIER_WEIGHT:
        return math.inf
    has_inliers = ((counts > 0) & (weights >= MIN_INLIER_WEIGHT)).reshape(2, -1).any(axis=0)
    upper_edges = MAGNITUDE_EDGES[1:][has_inliers[:-1]]
    return scale * float(upper_edges.max(initial=_MIN_LIMIT_SCALES))
