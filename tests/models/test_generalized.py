import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import hard_inputs
from huberfit import AdaptiveHuberRegressor, GeneralizedHuberRegressor
from huberfit.generalized import GeneralizedHuberObjective, Link

ASINH = Link(np.arcsinh, np.sinh, np.cosh)


def make_skewed_data(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, np.exp(2 + X @ [0.8, -0.5, 0] + 0.5 * rng.standard_t(4, rows))


def test_values_agree_with_ghlestimator():
    y, raw = [10, 10, 10, -3], [2, 0.5, 4, 1]
    objective = GeneralizedHuberObjective()
    assert_allclose(objective.loss(y, raw), [2.902176, 27.618821, 120.978887, 14.626363], 1e-6)
    assert_allclose(objective.gradient(y, raw), [-12.904389, -9.427853, 183.879987, 9.154845], 1e-6)


@pytest.mark.parametrize("link", ["signed_log", "log", "identity", ASINH])
def test_derivatives_match_finite_differences(link):
    rng = np.random.default_rng(0)
    y, raw = rng.lognormal(size=5000), rng.uniform(-2, 3, 5000)
    objective = GeneralizedHuberObjective(0.7, link)
    for function, derivative in [
        (objective.loss, objective.gradient),
        (objective.gradient, objective.curvature),
    ]:
        difference = (function(y, raw + 1e-7) - function(y, raw - 1e-7)) / 2e-7
        assert_allclose(derivative(y, raw), difference, rtol=1e-5, atol=1e-5)


def test_booster_newton_step_reaches_linked_response():
    y, raw = np.array([10, 10, -3, 1e6, 0]), np.array([0.5, 4, 1, 0, 0])
    objective = GeneralizedHuberObjective()
    gradient, curvature = objective(y, raw)
    assert (curvature > 0).all()
    assert_allclose(objective.predict(raw - gradient / curvature), y)
    assert_allclose(objective(y, raw, np.full(5, 2)), [2 * gradient, 2 * curvature])


@pytest.mark.parametrize("link", ["signed_log", "log", ASINH])
@pytest.mark.parametrize("epsilon", [0.05, 1.0])
def test_fit_matches_scipy_minimize(link, epsilon):
    X, y = make_skewed_data()
    objective = GeneralizedHuberObjective(epsilon, link)
    model = GeneralizedHuberRegressor(epsilon, link=link).fit(X, y)

    def compute_mean_loss(coef):
        return objective.loss(y, coef[0] + X @ coef[1:]).mean()

    best = minimize(compute_mean_loss, [2, 0.8, -0.5, 0])
    assert compute_mean_loss(np.r_[model.intercept_, model.coef_]) <= best.fun + 1e-10
    assert_allclose(model.predict(X), objective.predict(best.x[0] + X @ best.x[1:]), rtol=1e-3)


@pytest.mark.parametrize("link", ["identity", Link(np.positive, np.positive, np.ones_like)])
def test_identity_link_is_huber_regression(link):
    X, y = hard_inputs.make_problem()
    model = GeneralizedHuberRegressor(0.8, link=link).fit(X, y)
    assert_allclose(model.coef_, AdaptiveHuberRegressor(tau=0.8).fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_log_link_is_scale_equivariant(unit):
    X, y = make_skewed_data()
    model = GeneralizedHuberRegressor(link="log")
    assert_allclose(model.fit(X, unit * y).predict(X) / unit, model.fit(X, y).predict(X), 1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e-9, 1)])
def test_signed_log_matches_least_squares_in_linear_range(unit, offset):
    X, y = hard_inputs.make_problem()
    expected = AdaptiveHuberRegressor(tau=np.inf).fit(X, y).predict(X)
    fitted = GeneralizedHuberRegressor().fit(X, unit * y + offset).predict(X)
    assert_allclose((fitted - offset) / unit, expected, atol=1e-4)


def test_noiseless_fit_is_exact():
    X, _ = make_skewed_data()
    model = GeneralizedHuberRegressor(link="log").fit(X, np.exp(1 + X @ [2, -1, 0]))
    assert_allclose([model.intercept_, *model.coef_], [1, 2, -1, 0], atol=1e-9)


def test_invalid_link_raises():
    X, y = hard_inputs.make_problem()
    with pytest.raises(ValueError, match="outside the link's domain"):
        GeneralizedHuberRegressor(link="log").fit(X, y)
    with pytest.raises(ValueError, match="its inverse must undo it"):
        GeneralizedHuberRegressor(link=Link(np.arcsinh, np.exp, np.exp)).fit(X, y)


@pytest.mark.parametrize("value", [0, 3.7])
def test_constant_response_gives_constant_fit(value):
    X, _ = make_skewed_data()
    assert_allclose(GeneralizedHuberRegressor().fit(X, np.full(300, value)).predict(X), value)


@pytest.mark.parametrize("unit", [1e-3, 1e-9])
def test_default_epsilon_clips_outliers_at_small_scale(unit):
    X, y = hard_inputs.make_problem()
    contaminated = y + 900 * (np.arange(100) < 5)
    model = GeneralizedHuberRegressor().fit(X, unit * contaminated)
    assert model.clipped_[:5].all()
    assert np.median(np.abs(model.predict(X) / unit - y)) < 2
