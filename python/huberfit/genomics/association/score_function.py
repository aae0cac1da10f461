"""The efficient score function of residuals of unknown distribution, from their spacings.

Write the residuals as e = T(z) with z standard normal, and L = log T′. The efficient score for a
shift is (z + L′)·exp(−L), and normal errors have a constant L. The spacings between a few order
statistics are noisy observations of L, which a Gaussian process smooths.
"""

import itertools
import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from huberfit._core.stats import median
from huberfit._utils.arrays import Floats

# Prior standard deviations of the skewness, tail-weight and local components of L.
_AMPLITUDES = np.array(list(itertools.product((0, 0.5), (0, 0.5), (0, 0.15, 0.6))))
_COMPONENT_PENALTY = 1.5  # negative log prior odds of each component
_LOCAL_LENGTH = 0.7
_MAX_TIED_FRACTION = 0.1
_SHRINKAGE = 0.6  # of L towards a constant; real effects are rarely exact shifts


class PiecewiseLinear(NamedTuple):
    """Interpolates between knots, and is constant outside them. No knots is the identity."""

    knots: Floats = np.empty(0)
    values: Floats = np.empty(0)

    def __call__(self, x: Floats) -> Floats:
        return np.interp(x, self.knots, self.values) if len(self.knots) else x

    def compute_slopes(self, x: Floats) -> Floats:
        if not len(self.knots):
            return np.ones(len(x))
        slopes: Floats = np.concatenate([[0], np.diff(self.values) / np.diff(self.knots), [0]])
        return slopes.take(self.knots.searchsorted(x))


class _SpacingModel(NamedTuple):
    """What depends on the sample count alone. The last four fields have a row per prior."""

    ranks: Floats  # of the knots, from 1
    normal_scores: Floats
    knot_masses: Floats
    expected_log_spacings: Floats  # of standard normal values
    precisions: Floats
    log_weights: Floats
    value_smoothers: Floats
    slope_smoothers: Floats


def compute_normal_scores(ranks: ArrayLike, count: int) -> Floats:
    """Φ⁻¹((rank − 3/8)/(count + 1/4)), to three decimals. Interpolation saves importing SciPy."""
    levels = (np.asarray(ranks, dtype=float) - 0.375) / (count + 0.25)
    return np.asarray(np.interp(levels, *_tabulate_normal_quantiles()))


@cache
def _tabulate_normal_quantiles() -> tuple[Floats, Floats]:
    quantiles = np.linspace(-6, 6, 601)
    return np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in quantiles]), quantiles


def compute_midranks(values: Floats) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """The distinct values, the mean rank of each from 1, and their counts."""
    ordered = np.sort(values)
    bounds = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    return ordered[bounds[:-1]], (bounds[:-1] + bounds[1:] + 1) / 2, np.diff(bounds)


def compute_quantiles(values: Floats, levels: list[float]) -> Floats:
    """As np.quantile, whose overhead exceeds the work for a few hundred values."""
    indices = np.multiply(levels, len(values) - 1)
    return np.asarray(np.interp(indices, np.arange(len(values)), np.sort(values)))


def compute_knots(values: Floats) -> Floats:
    """Order statistics, evenly spaced in normal scores and strictly increasing despite ties."""
    distinct, midranks, _ = compute_midranks(values)
    knots = np.interp(_build_spacing_model(len(values)).ranks, midranks, distinct)
    min_spacing = 1e-6 * median(np.diff(knots)) + 1e-14 * np.abs(knots[1:]) + 1e-100
    return np.asarray(knots + np.cumsum(np.append(0, min_spacing)))


def has_point_mass(values: Floats) -> bool:
    """Whether ties, such as a detection limit, leave no density to estimate. Rounding does not."""
    if (largest_count := compute_midranks(values)[2].max()) > max(
        _MAX_TIED_FRACTION * len(values), 1
    ):
        return True
    if largest_count <= 2:
        return False
    spacings = np.diff(compute_knots(values)) / np.diff(
        _build_spacing_model(len(values)).normal_scores
    )
    neighbours = np.maximum(np.append(spacings[1:], 0), np.append(0, spacings[:-1]))
    return bool(np.any(spacings < 0.2 * np.minimum(neighbours, median(spacings))))


def estimate_entropy(values: Floats) -> float:
    """The differential entropy, up to a constant that depends on the count alone."""
    ranks = _build_spacing_model(len(values)).ranks
    return float(np.diff(ranks) @ np.log(np.diff(compute_knots(values)))) / len(values)


def fit_normal_transform(values: Floats) -> PiecewiseLinear:
    """The rank-based inverse normal transform, linear between knots."""
    return PiecewiseLinear(compute_knots(values), _build_spacing_model(len(values)).normal_scores)


def estimate_score_function(residuals: Floats) -> PiecewiseLinear:
    """A bounded, non-decreasing ψ, in arbitrary units. It ignores the order of `residuals`."""
    model, knots = _build_spacing_model(len(residuals)), compute_knots(residuals)
    observed = np.log(np.diff(knots)) - model.expected_log_spacings
    observed = np.clip(observed - median(observed), -6, 8)
    log_posterior = model.log_weights - model.precisions @ observed @ observed / 2
    posterior = np.exp(log_posterior - log_posterior.max())
    posterior *= _SHRINKAGE / posterior.sum()
    log_derivative = posterior @ (model.value_smoothers @ observed)
    slope = posterior @ (model.slope_smoothers @ observed)
    psi = (model.normal_scores + slope) * np.exp(-log_derivative)
    return PiecewiseLinear(knots, _project_monotone(psi, model.knot_masses))


def _project_monotone(values: Floats, weights: Floats) -> Floats:
    """Isotonic regression: entry k is the max over i ≤ k of the min over j ≥ k of mean(i…j)."""
    sums, totals = np.append(0, np.cumsum(weights * values)), np.append(0, np.cumsum(weights))
    means = (sums[1:] - sums[:-1, None]) / np.maximum(totals[1:] - totals[:-1, None], 1e-100)
    minima = np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
    return np.array(np.maximum.accumulate(minima, axis=0).diagonal())


def _evaluate_kernels(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """The covariance of each prior for L, and its derivative in `left`."""
    left_tail, right_tail = np.sqrt(left**2 + 0.5), np.sqrt(right**2 + 0.5)
    distance = (left[:, None] - right) / _LOCAL_LENGTH
    local = np.exp(-(distance**2) / 2)
    values = [np.outer(left, right), np.outer(left_tail, right_tail), local]
    slopes = [
        np.outer(np.ones(len(left)), right),
        np.outer(left / left_tail, right_tail),
        -distance / _LOCAL_LENGTH * local,
    ]
    return np.tensordot(_AMPLITUDES**2, values, 1), np.tensordot(_AMPLITUDES**2, slopes, 1)


@lru_cache(64)
def _build_spacing_model(count: int) -> _SpacingModel:
    levels, quantiles = _tabulate_normal_quantiles()
    interval_count = int(np.clip(round(2.4 * count**0.33), 6, 40))
    limit = min(3, -np.interp(1.5 / (count + 1), levels, quantiles))
    grid = np.interp(np.linspace(-limit, limit, interval_count + 1), quantiles, levels)
    ranks = np.unique(np.round(grid * (count + 1)))
    scores, sizes = compute_normal_scores(ranks, count), np.diff(ranks)
    midpoints = (scores[1:] + scores[:-1]) / 2
    # A spacing over m ranks is about Gamma(m): the series of digamma(m) − log m and trigamma(m).
    log_bias = -1 / (2 * sizes) - 1 / (12 * sizes**2)
    noise = 1 / sizes + 1 / (2 * sizes**2) + 1 / (6 * sizes**3)
    vague_intercept = 100
    covariances = _evaluate_kernels(midpoints, midpoints)[0] + np.diag(noise) + vague_intercept
    precisions = np.linalg.inv(covariances)
    penalties = _COMPONENT_PENALTY * np.count_nonzero(_AMPLITUDES, axis=1)
    values, slopes = _evaluate_kernels(scores, midpoints)
    return _SpacingModel(
        ranks,
        scores,
        np.diff(np.concatenate([[0], np.interp(midpoints, quantiles, levels), [1]])),
        np.log(np.diff(scores)) + log_bias,
        precisions,
        -np.linalg.slogdet(covariances)[1] / 2 - penalties,
        values @ precisions,
        slopes @ precisions,
    )
