"""Properties that every loss must satisfy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from huberfit._core.loss import Loss, get_loss_names
from huberfit.robust.consistency_constants import compute_rho_test_factor
from huberfit.robust.m_estimator import DEFAULT_C

NAMES = [name for name in DEFAULT_C if name in get_loss_names()]
TAU, STEP = 1.7, 1e-6
RESIDUALS = np.linspace(-9, 9, 60)  # none at a knot


@pytest.mark.parametrize("name", NAMES)
def test_derivatives_match_finite_differences(name):
    loss = Loss(name)
    for function, derivative in [(loss.value, loss.psi), (loss.psi, loss.curvature)]:
        slope = (function(RESIDUALS + STEP, TAU) - function(RESIDUALS - STEP, TAU)) / (2 * STEP)
        assert_allclose(derivative(RESIDUALS, TAU), slope, atol=1e-7)
    assert_allclose(loss.weight(RESIDUALS, TAU) * RESIDUALS, loss.psi(RESIDUALS, TAU))
    assert loss.convex == (np.diff(loss.psi(RESIDUALS, TAU)) >= 0).all()


@pytest.mark.parametrize("name", NAMES)
def test_loss_is_finite_at_extreme_residuals(name):
    loss, tiny, huge = Loss(name), np.array([0, 1e-12]), np.array([-1e300, 1e300])
    assert_allclose(loss.value(tiny, TAU), tiny**2 / 2)
    for function in (loss.value, loss.psi, loss.curvature, loss.weight):
        assert np.isfinite(function(huge, 1e-12)).all()


@pytest.mark.parametrize("name", [name for name in NAMES if name != "hampel"])
def test_default_constants_are_95_percent_efficient(name):
    loss, z = Loss(name), np.linspace(-9, 9, 20_001)
    slope = np.average(z * loss.psi(z, DEFAULT_C[name]), weights=np.exp(-z * z / 2))
    assert_allclose(slope / compute_rho_test_factor(loss, DEFAULT_C[name]), 0.95, atol=5e-4)
