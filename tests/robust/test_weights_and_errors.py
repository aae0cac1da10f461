"""Precision and sampling weights, and standard errors where the usual formulas fail."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.base import clone

from huberfit import (
    LTSRegressor,
    MEstimator,
    MMRegressor,
    RANSACRegressor,
    SEstimator,
    TheilSenRegressor,
)

WITH_INFERENCE = [MEstimator(), MEstimator("bisquare"), MMRegressor(), SEstimator(), LTSRegressor()]


def simulate_data(rows=120, features=3, seed=0):
    rng = np.random.default_rng(seed)
    X, deviations = rng.standard_normal((rows, features)) + 1, np.exp(rng.uniform(-2, 2, rows))
    errors = rng.standard_normal(rows) + 30 * (np.arange(rows) < rows // 20)
    return X, 2 + X.sum(axis=1) + deviations * errors, deviations**-2


def get_standard_errors(model):
    return np.diff(np.asarray(model.conf_int()), axis=1).ravel() / (2 * 1.96)


@pytest.mark.parametrize("model", WITH_INFERENCE, ids=repr)
def test_precision_weights_equal_scaled_rows(model):
    X, y, precisions = simulate_data()
    factors = np.sqrt(precisions)
    expected = clone(model).set_params(fit_intercept=False)
    expected.fit(sm.add_constant(X) * factors[:, None], y * factors)
    model = clone(model).fit(X, y, precision_weights=precisions)
    assert_allclose([model.intercept_, *model.coef_], expected.coef_, atol=1e-5)
    assert model.scale_ == pytest.approx(expected.scale_, rel=1e-5)
    assert_allclose(model.conf_int(), expected.conf_int(), atol=1e-4)
    assert 0 < model.goodness_of_fit().r_squared < 1


@pytest.mark.parametrize("features", [1, 3])
@pytest.mark.parametrize(
    "model", [*WITH_INFERENCE, RANSACRegressor(random_state=0), TheilSenRegressor()], ids=repr
)
def test_precision_weights_scale_residuals_and_zero_deletes_a_row(model, features):
    X, y, precisions = simulate_data(features=features)
    expected = clone(model).fit(X[:-5], y[:-5], precision_weights=precisions[:-5])
    assert expected.outliers_[:6].all()
    assert expected.outliers_[6:].mean() < 0.2
    y[-5:], precisions[-5:] = 1e6, 0
    model = clone(model).fit(X, y, precision_weights=precisions)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-6)


def test_rho_test_takes_precision_weights():
    X, y, precisions = simulate_data()
    scaled = sm.add_constant(X) * np.sqrt(precisions)[:, None], y * np.sqrt(precisions)
    expected = MEstimator(fit_intercept=False).fit(*scaled).rho_test(*scaled, 1)
    model = MEstimator().fit(X, y, precision_weights=precisions)
    assert_allclose(model.rho_test(X, y, 0, precision_weights=precisions), expected, rtol=1e-5)


@pytest.mark.parametrize("model", WITH_INFERENCE, ids=repr)
def test_scale_of_sampling_weights_does_not_change_intervals(model):
    X, y, _ = simulate_data()
    counts = np.random.default_rng(1).integers(1, 9, len(y))
    expected = clone(model).set_params(weight_type="sampling").fit(X, y, counts).conf_int()
    assert_allclose(clone(model).fit(X, y, counts * 1234.567).conf_int(), expected, rtol=1e-5)
    assert np.ptp(clone(model).fit(X, y, counts * 100).conf_int()[1]) < np.ptp(expected[1]) / 2


def test_sampling_weights_give_design_based_errors():
    X, y, weights = simulate_data()
    expected = sm.WLS(y, sm.add_constant(X), weights).fit(cov_type="HC3", use_t=True).conf_int()
    assert_allclose(MEstimator(c=np.inf).fit(X, y, weights).conf_int(), expected, rtol=1e-6)


@pytest.mark.parametrize("loss", ["huber", "pseudo-huber", "fair", "logistic"])
@pytest.mark.parametrize("c", [1e-6, 0.01])
def test_small_threshold_has_the_standard_errors_of_the_median(loss, c):
    rng, errors = np.random.default_rng(0), []
    for _ in range(8):
        X = rng.standard_normal((100, 5))
        model = MEstimator(loss, c=c).fit(X, X[:, 0] + rng.standard_normal(100))
        errors.append(get_standard_errors(model))
    assert 0.11 < np.median(errors) < 0.19  # asymptotically √(π/2n) = 0.125


def test_redescending_loss_with_small_threshold_has_no_standard_errors():
    with pytest.raises(ValueError, match="raise c"):
        MEstimator("bisquare", c=0.01).fit(*simulate_data()[:2]).conf_int()


def test_s_estimator_keeps_its_level_for_uniform_scores():
    rng, X = np.random.default_rng(0), np.repeat([[0.0], [1.0]], 50, axis=0)
    model = SEstimator(max_trials=30)
    intervals = [model.fit(X, rng.integers(1, 11, 100)).conf_int()[1] for _ in range(120)]
    assert np.mean(np.prod(intervals, axis=1) > 0) < 0.09
