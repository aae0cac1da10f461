"""Medians, threshold rules and the H1 variance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import stdtrit
from scipy.stats import norm
from statsmodels.robust.robust_linear_model import RLM

from hard_inputs import make_problem
from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionProblem
from huberfit._core.stats import (
    CensoredRule,
    MadRule,
    compute_column_medians,
    compute_h1_scale,
    compute_nonzero_mad,
    estimate_huber_curvature,
    median,
)
from huberfit._utils.arrays import as_design

seeds = st.integers(0, 2**32)


@given(seeds, st.sampled_from([1, 2, 5, 64, 501, 20_000]), st.sampled_from([0, 1, 12]))
def test_medians_match_numpy_with_ties_and_repeats(seed, size, decimals):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy(size).round(decimals)
    counts = rng.integers(0, 4, size) + (np.arange(size) == 0)
    assert median(x) == median(np.sort(x)) == pytest.approx(np.median(x), abs=1e-15)
    assert median(x, counts / 10) == pytest.approx(np.median(x.repeat(counts)), abs=1e-15)
    assert MadRule()(x) == pytest.approx(1.345 * np.median(np.abs(x)) / norm.ppf(0.75))


def test_censored_root_matches_closed_form():
    for outlier in (100, 1e300):
        residuals = np.array([1, -2, 3, -4, outlier], dtype=float)
        assert CensoredRule(2)(residuals) == pytest.approx(np.sqrt(30))
        assert CensoredRule(np.log(5))(residuals) == pytest.approx(7.016102)
    assert CensoredRule(2)(np.array([0.0, 0, 1, 5])) == 0


@given(seeds, st.floats(0.5, 90), st.sampled_from([1e-200, 1.0, 1e200]))
def test_censored_root_solves_its_equation(seed, censoring_target, scale):
    rng = np.random.default_rng(seed)
    residuals, weights = rng.standard_cauchy(100) ** 3, rng.uniform(1, 3, 100)
    tau = CensoredRule(censoring_target)(scale * residuals, weights) / scale
    assert weights @ np.minimum((residuals / tau) ** 2, 1) == pytest.approx(censoring_target)


@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda X: X[::-2, ::3]])
def test_column_medians_match_numpy_for_any_strides(view):
    X = view(np.random.default_rng(0).normal(size=(20, 31)))
    counts = np.arange(len(X)) % 3
    assert_allclose(compute_column_medians(X, None), np.median(X, axis=0))
    assert_allclose(
        compute_column_medians(X, 1.0 * counts), np.median(X.repeat(counts, axis=0), axis=0)
    )


def test_nonzero_mad_excludes_zeros_only_if_the_mad_is_zero():
    assert compute_nonzero_mad(np.array([0.0, 1, -2, 3, 9])) == 2
    deviations = np.array([0.0, 0, 0, 0, 1, -3, 9])
    assert compute_nonzero_mad(deviations) == 3
    assert compute_nonzero_mad(deviations, np.array([2.0, 2, 2, 2, 1, 1, 3])) == 9
    assert compute_nonzero_mad(deviations, 1.0 * (deviations == 0)) == 0


def test_h1_scale_matches_statsmodels():
    X, y = make_problem()
    reference = RLM(y, X).fit(cov="H1")
    residuals, tau, (n, rank) = reference.resid, 1.345 * reference.scale, X.shape
    curvature = estimate_huber_curvature(residuals, None, tau, rank)
    scale = compute_h1_scale(np.linalg.norm(residuals.clip(-tau, tau)), curvature, n, rank)
    assert_allclose(scale**2 * np.linalg.inv(X.T @ X), reference.bcov_scaled)


@pytest.mark.parametrize("tau", [1e-6, 0.01, 0.1])
def test_h1_interval_covers_at_small_tau(tau):
    rng = np.random.default_rng(0)
    n, rank, covered = 100, 3, []
    X = rng.normal(size=(n, rank))
    regression = RegressionProblem(as_design(X, False))
    half_width = stdtrit(n - rank, 0.975) * np.sqrt(np.linalg.inv(X.T @ X)[0, 0])
    for y in rng.standard_t(3, (1000, n)):
        fit = regression.solve(y, HUBER, tau)
        curvature = estimate_huber_curvature(fit.residuals, None, tau, rank)
        scale = compute_h1_scale(np.linalg.norm(fit.residuals.clip(-tau, tau)), curvature, n, rank)
        covered.append(abs(fit.coef[0]) <= half_width * scale)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("tau", [1e-3, 1.0])
def test_curvature_treats_weights_as_repeated_rows(tau):
    rng = np.random.default_rng(0)
    residuals, counts = rng.normal(size=200), rng.integers(0, 4, 200)
    actual = estimate_huber_curvature(residuals, 1.0 * counts, tau, 4)
    expected = estimate_huber_curvature(residuals.repeat(counts), None, tau, 4)
    assert actual.mean == pytest.approx(expected.mean)
    assert actual.relative_variance == pytest.approx(expected.relative_variance)
