"""The shared line search and fixed-point search."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq

from huberfit._core.loss import HUBER
from huberfit._core.optimize import FixedPointSearch, minimise_along_line


@pytest.mark.parametrize("tau", [1e-3, 1.0, np.inf])
def test_line_search_matches_brent_root_of_derivative(tau):
    rng = np.random.default_rng(0)
    change, weights = rng.normal(size=50), rng.random(50)
    residuals = 7 * change + rng.standard_t(2, 50)

    def compute_derivative(t):
        return 1e-4 + 1e-3 * t - weights * change @ np.clip(residuals - t * change, -tau, tau)

    actual = minimise_along_line(HUBER, tau, residuals, change, weights, 1e-4, 1e-3, 1e-10)
    assert actual == pytest.approx(brentq(compute_derivative, 0, 100))
    assert minimise_along_line(HUBER, tau, residuals, -change, weights) == 0


@pytest.mark.parametrize("median", [1e-100, 1e5, 1e250])
def test_line_search_brackets_extreme_step_lengths(median):
    residuals, ones = median * np.array([0.5, 1, 3]), np.ones(3)
    tau = min(1, median / 100)
    assert minimise_along_line(HUBER, tau, residuals, ones, ones) / median == pytest.approx(1)


@pytest.mark.parametrize("tau", [1e-3, 1e3])
def test_fixed_point_search_converges_where_direct_iteration_diverges(tau):
    search = FixedPointSearch()
    for _ in range(60):
        if math.isclose(tau, 8 / tau**2):
            break
        tau = search.propose_tau(tau, 8 / tau**2)
    assert tau == pytest.approx(2)
