"""Tuning and consistency constants of each estimator under standard normal errors Z."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.special import chdtr, chdtri

from huberfit._core.loss import Loss

BISQUARE = Loss("bisquare")


def _compute_truncated_moment(power: int, c: float) -> float:
    """E[(Z/c)^(2·power)], over |Z| ≤ c only."""
    return math.prod(range(1, 2 * power, 2)) * float(chdtr(2 * power + 1, c * c)) / c ** (2 * power)


def _compute_bisquare_moment(power: int, c: float, offset: int = 0) -> float:
    """E[v^first·(1 − v)^power] for v = (Z/c)², over |Z| ≤ c only."""
    terms = range(power + 1)
    return sum(
        (-1) ** k * math.comb(power, k) * _compute_truncated_moment(offset + k, c) for k in terms
    )


def _find_root(function: Callable[[float], float]) -> float:
    from scipy.optimize import brentq

    return float(brentq(function, 0.1, 1e4, xtol=1e-14))


@lru_cache
def find_c_for_breakdown(breakdown: float) -> float:
    """The c at which the mean bisquare loss is `breakdown` of its maximum: 1.5476 at 0.5."""
    return _find_root(lambda c: 1 - _compute_bisquare_moment(3, c) - breakdown)


def compute_bisquare_efficiency(c: float) -> float:
    """E[Z·ψ]²/E[ψ²]: 0.95 at c = 4.685."""
    return (c * _compute_bisquare_moment(2, c, 1)) ** 2 / _compute_bisquare_moment(4, c, 1)


@lru_cache
def find_c_for_efficiency(efficiency: float) -> float:
    return _find_root(lambda c: compute_bisquare_efficiency(c) - efficiency)


def compute_clipped_variance(k: float) -> float:
    """E[min(Z², k²)]"""
    return float(chdtr(3, k * k) + k * k * (1 - chdtr(1, k * k)))


def compute_trimmed_variance(fraction: float, dimensions: int = 1) -> float:
    """The variance of each coordinate over the central `fraction` of a standard normal."""
    return float(chdtr(dimensions + 2, chdtri(dimensions, 1 - fraction))) / fraction


def compute_rho_test_factor(loss: Loss, c: float) -> float:
    """E[ψ²]/E[ψ′], the divisor that gives the decrease in 2·Σρ a χ² distribution."""
    z = np.linspace(0, 10, 100_001)
    psi, density = loss.psi(z, c), np.exp(-z * z / 2)
    return float((psi * psi) @ density / ((z * psi) @ density))  # E[ψ′] = E[Z·ψ]
