import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from huberfit import huber_cov, huber_mean


def test_mean_solves_both_equations():
    x = np.random.default_rng(0).lognormal(0, 2, 300)
    r = x - huber_mean(x)
    tau = brentq(lambda t: np.minimum(r**2 / t**2, 1).sum() - np.log(300), 1e-3, 1e6)
    assert abs(np.clip(r, -tau, tau).mean()) < 1e-7 * tau
    assert np.abs(r).max() > tau


def test_mean_reduces_along_axis():
    x = np.random.default_rng(0).standard_t(2, (3, 50, 2))
    assert_allclose(huber_mean(x, axis=1), np.apply_along_axis(huber_mean, 1, x))
    assert huber_mean(x, axis=None) == huber_mean(x.ravel())


def test_mean_handles_degenerate_samples():
    assert huber_mean([3.7]) == huber_mean([3.7] * 9) == 3.7
    with pytest.warns(UserWarning, match="tied"):
        assert huber_mean([0] * 98 + [1] * 2) == pytest.approx(0.02)
    with pytest.raises(ValueError, match="NaN"):
        huber_mean([1, np.nan])
    with pytest.raises(ValueError, match="empty"):
        huber_mean([])


def test_covariance_is_scale_equivariant_and_invariant_to_shift_and_outlier_magnitude():
    X = np.random.default_rng(1).standard_t(3, (60, 80))
    X[0, 0], X[:, 5] = 1e4, 7
    expected = huber_cov(X)
    assert np.linalg.eigvalsh(expected).min() > -1e-12
    assert not expected[5].any()
    X[0, 0] = 1e290
    column_scales = np.logspace(-9, 9, 80)
    assert_allclose(
        huber_cov((X + 1e6) * column_scales) / np.outer(column_scales, column_scales),
        expected,
        atol=1e-5,
    )


def test_covariance_matches_sample_on_normal_data_and_has_lower_heavy_tail_error():
    rng = np.random.default_rng(2)
    true_covariance = 0.5 ** np.abs(np.subtract.outer(range(10), range(10)))
    normal = rng.multivariate_normal(np.zeros(10), true_covariance, (30, 400))
    assert_allclose(huber_cov(normal[0]), np.cov(normal[0].T), atol=0.01)
    heavy = normal / np.sqrt(rng.chisquare(3, (30, 400, 1)))
    huber_error = np.mean([np.linalg.norm(huber_cov(X) - true_covariance) for X in heavy])
    assert huber_error < 0.8 * np.mean(
        [np.linalg.norm(np.cov(X.T) - true_covariance) for X in heavy]
    )
