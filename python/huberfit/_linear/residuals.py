"""The interface through which threshold rules read residuals: sums, counts and medians.

Each statistic can be reduced over partitions, so one rule serves both arrays and clusters.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg import norm

from huberfit._core.stats import MAD_MULTIPLE as MAD_MULTIPLE
from huberfit._core.stats import MadRule, median
from huberfit._core.tail_statistics import compute_clipped_sums, count_by_magnitude
from huberfit._utils.arrays import Floats

MIN_INLIER_WEIGHT = 0.5  # a row with a lower inlier weight is reported as contamination
_MAD = MadRule(1.0)


class ClippedSums(NamedTuple):
    """With e = (r − centre·c)/τ, c the intercept's column, and a row inside when |e| ≤ 1."""

    inside: float  # Σ_inside w
    curvature: float  # Σ_inside w·c²
    linear_sum: float  # Σ_inside w·c·e
    square_sum: float  # Σ_inside w·e²
    outside: float  # Σ_outside w
    sign_sum: float  # Σ_outside w·c·sign(e)


class Intercept(NamedTuple):
    """An intercept estimated after the slopes: the Huber location at `tau` of their residuals."""

    shift: float
    tau: float


class Residuals(Protocol):
    def compute_clipped_sums(self, centre: float, tau: float) -> ClippedSums: ...

    def count_by_magnitude(self, centre: float, scale: float) -> Floats:
        """Return the weight of r − centre·c in each bin of sign and logarithmic magnitude."""

    def median(self) -> float:
        """Return the centre that minimises Σ w·|r − centre·c|."""

    def compute_scale(self) -> float:
        """median|r|/Φ⁻¹(0.75)"""

    def compute_abs_quantile(self, fraction: float) -> float:
        """Return the smallest |r| at which the cumulative weight reaches `fraction` of Σw."""

    def map_arrays(self, function: Callable[..., ResidualArray], *args: Any) -> Residuals:
        """Return these residuals with each array replaced by function(array, *args)."""


class ResidualArray(NamedTuple):
    """Residuals in memory. `weights` or `column` of None means all ones."""

    values: Floats
    weights: Floats | None = None
    column: Floats | None = None  # the intercept's: √w under precision weights

    def compute_clipped_sums(self, centre: float, tau: float) -> ClippedSums:
        return tuple.__new__(ClippedSums, compute_clipped_sums(*self, centre, tau))

    def count_by_magnitude(self, centre: float, scale: float) -> Floats:
        return count_by_magnitude(*self, centre, scale)

    def median(self) -> float:
        return median(*self.as_locations())

    def compute_scale(self) -> float:
        return _MAD(self.values, self.weights)

    def compute_abs_quantile(self, fraction: float) -> float:
        magnitudes = np.abs(self.values)
        return float(np.quantile(magnitudes, fraction, weights=self.weights, method="inverted_cdf"))

    def map_arrays(self, function: Callable[..., ResidualArray], *args: Any) -> ResidualArray:
        return function(self, *args)

    def as_locations(self) -> tuple[Floats, Floats | None]:
        """Return the values and weights whose ordinary median is `median()`."""
        if self.column is None:
            return self.values, self.weights
        locations = self.values / np.where(self.column > 0, self.column, 1)
        return locations, self.apply_weights(self.column)

    def compute_deviations(self, centre: float) -> Floats:
        return self.values - (centre if self.column is None else centre * self.column)

    def compute_norm(self) -> float:
        """√Σ w·r², without overflow."""
        terms = self.values if self.weights is None else np.sqrt(self.weights) * self.values
        return float(norm(terms, check_finite=False))

    def apply_weights(self, terms: Floats) -> Floats:
        return terms if self.weights is None else self.weights * terms

    def compute_weighted_sum(self, terms: Floats) -> float:
        return float(terms.sum() if self.weights is None else self.weights @ terms)


def solve_huber_location(
    residuals: Residuals, tau: float, centre: float, tolerance: float
) -> tuple[float, float, float]:
    """Return the Huber location to within `tolerance`·τ, the weight inside τ, and Σw·ψ²/τ²."""
    for remaining_iterations in range(50, -1, -1):
        inside, curvature, linear_sum, square_sum, outside, sign_sum = (
            residuals.compute_clipped_sums(centre, tau)
        )
        score = linear_sum + sign_sum
        if abs(score) <= tolerance * curvature or not remaining_iterations:
            break
        centre += tau * score / max(curvature, abs(score))
    return centre, inside, square_sum + outside


def get_effective_limit(limit: float, residuals: Residuals) -> float:
    """Return `limit` or, if it is 0, a bound on the rounding error of an exact fit's residuals."""
    return limit or 1e3 * residuals.compute_scale() + 1e-300


def binarise_weights(residuals: ResidualArray) -> ResidualArray:
    if residuals.weights is None:
        return residuals
    return residuals._replace(weights=np.sign(residuals.weights))


def select_beyond_limit(residuals: ResidualArray, centre: float, limit: float) -> ResidualArray:
    deviations = residuals.compute_deviations(centre)
    mask = np.abs(deviations) > limit
    return ResidualArray(deviations, residuals.apply_weights(mask.astype(np.float64)))
