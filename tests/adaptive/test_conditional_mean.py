"""What tau="auto" estimates: the conditional mean of the uncontaminated rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression

from huberfit import (
    AdaptiveHuberRegressor,
    KernelHuberRegressor,
    LowRankHuberRegressor,
    huber_cov,
    huber_mean,
)
from huberfit.distributed import DistributedHuberRegressor

ESTIMATORS = {
    "dense": AdaptiveHuberRegressor,
    "pooled": DistributedHuberRegressor,
    "surrogate": lambda: DistributedHuberRegressor(method="surrogate"),
    "kernel": lambda: KernelHuberRegressor(n_components=20),
    "low rank": LowRankHuberRegressor,
}
# Each draws responses with the given means, whose spread grows with the mean.
SKEWED = {
    "exponential": lambda rng, mean: rng.exponential(mean),
    "gamma": lambda rng, mean: rng.gamma(0.3, mean / 0.3),
    "log-normal": lambda rng, mean: mean * rng.lognormal(-0.5, 1, len(mean)),
    "Poisson": lambda rng, mean: rng.poisson(mean).astype(float),
}


def make_groups(distribution, rows):
    group = np.arange(rows) % 2
    return group[:, None], SKEWED[distribution](np.random.default_rng(0), 1.0 + group)


def make_shifted_cluster(shift, rows=200, count=20):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 2))
    return X, X @ [1, -2] + rng.normal(size=rows) + shift * (np.arange(rows) < count)


@pytest.mark.parametrize("distribution", SKEWED)
def test_predictions_are_group_means_under_skew_of_unequal_spread(distribution):
    X, y = make_groups(distribution, 40_000)
    model = AdaptiveHuberRegressor().fit(X, y)
    assert_allclose(model.predict([[0], [1]]), [y[::2].mean(), y[1::2].mean()], rtol=0.01)
    assert not model.contaminated_.any()


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("outlier_count", [0, 300])
def test_every_estimator_predicts_means_of_uncontaminated_rows(name, outlier_count):
    X, y = make_groups("exponential", 6000)
    clean = y[outlier_count:].copy()
    y[:outlier_count] = 1e4
    model = ESTIMATORS[name]().fit(X, y)
    assert_allclose(model.predict([[0], [1]]), [clean[::2].mean(), clean[1::2].mean()], rtol=0.025)
    if hasattr(model, "contaminated_"):
        assert_array_equal(np.flatnonzero(model.contaminated_), np.arange(outlier_count))
    else:
        assert model.contaminated_share_ == outlier_count / 6000


def test_matrix_free_fit_predicts_group_means():
    X, y = make_groups("exponential", 6000)
    X = sparse.hstack([X, sparse.csr_array((6000, 5000))], format="csr")
    model = AdaptiveHuberRegressor(alpha=1e-6).fit(X, y)
    assert model.rank_ is None
    assert_allclose(model.predict(X[:2]), [y[::2].mean(), y[1::2].mean()], rtol=0.02)


@pytest.mark.parametrize("shift", [6, 8, 20, 1e4, -1e300])
def test_separate_cluster_is_excluded_and_reported(shift):
    X, y = make_shifted_cluster(shift)
    model = AdaptiveHuberRegressor().fit(X, y)
    assert abs(model.intercept_ - LinearRegression().fit(X[20:], y[20:]).intercept_) < 0.1
    assert model.contaminated_[:20].sum() >= 18
    assert not model.contaminated_[20:].any()
    assert "contamination" in str(model.summary())
    assert model.summary().facts["Rows"] == "200"


def test_intercept_is_continuous_in_the_shift_of_a_cluster():
    shifts = np.arange(3, 6.5, 0.01)
    fits = [AdaptiveHuberRegressor().fit(*make_shifted_cluster(s, 1000, 100)) for s in shifts]
    assert np.abs(np.diff([fit.intercept_ for fit in fits])).max() < 0.02


@pytest.mark.parametrize("scale_ratio", [30, 1000])
@pytest.mark.parametrize("period", [2, 20])
def test_group_with_a_large_scale_is_not_contamination(scale_ratio, period):
    group = np.arange(4000) % period == 0
    y = np.random.default_rng(0).exponential(np.where(group, scale_ratio, 1))
    model = AdaptiveHuberRegressor().fit(group[:, None], y)
    assert not model.contaminated_.any()
    assert_allclose(model.predict([[0], [1]]), [y[~group].mean(), y[group].mean()], rtol=0.03)


def test_nonlinear_mean_gets_its_unweighted_linear_approximation():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, (5000, 1))
    y = rng.gamma(4, np.exp(X[:, 0]) / 4)
    expected = LinearRegression().fit(X, y).coef_
    assert_allclose(AdaptiveHuberRegressor().fit(X, y).coef_, expected, rtol=0.01)


def test_level_whose_rows_are_all_outliers_keeps_its_coefficient():
    X, y = make_shifted_cluster(0)
    y[:2] = 1e4, -1e4
    X = np.column_stack([X, np.arange(200) < 2])
    for model in (AdaptiveHuberRegressor().fit(X, y), DistributedHuberRegressor().fit(X, y)):
        assert model.rank_ == 4
        assert_allclose(model.coef_[:2], [1, -2], atol=0.15)


def test_named_rule_reports_no_contamination():
    assert not AdaptiveHuberRegressor("mad").fit(*make_shifted_cluster(1e4)).contaminated_.any()


@pytest.mark.parametrize("outlier_count", [6, 7, 100])
def test_moments_exclude_contamination(outlier_count):
    X = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 1000)
    X[:outlier_count] = 1e4
    assert_allclose(huber_mean(X), X[outlier_count:].mean(axis=0), atol=1e-3)
    assert_allclose(huber_cov(X), np.cov(X[outlier_count:].T), atol=0.01)


def test_low_rank_fit_excludes_entries_and_estimates_each_mean():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 4))
    means = np.outer(X.sum(axis=1), [1, 2, 3])
    is_outlier = rng.random(means.shape) < 0.05
    model = LowRankHuberRegressor().fit(
        X, means + rng.exponential(size=means.shape) + 1e3 * is_outlier
    )
    assert_array_equal(model.contaminated_, is_outlier)
    assert_allclose(model.intercept_, 1, atol=0.07)
