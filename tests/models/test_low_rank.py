import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hard_inputs
from huberfit import HuberElasticNet, LowRankHuberRegressor
from huberfit.low_rank import problem


def make_data(rows=60, features=8, responses=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features)) + rng.normal(size=(rows, 1))
    B = rng.normal(size=(features, 2)) @ rng.normal(size=(2, responses))
    return X, 3 + X @ B + rng.standard_t(1.5, (rows, responses)), B


@pytest.mark.parametrize(
    ("shape", "alpha", "l1_ratio", "tau", "fit_intercept", "max_axes"),
    [
        ((30, 6, 4), 0.3, 0.7, 1.0, True, 1000),
        ((30, 6, 4), 0.3, 1.0, 1.0, False, 1000),
        ((30, 6, 4), 0.3, 0.7, 1.0, True, 0),
        ((30, 3, 6), 0.0, 0.5, 1.0, True, 1000),
        ((30, 6, 4), 0.002, 0.9, 0.02, True, 1000),
        ((10, 16, 4), 0.1, 1.0, np.inf, True, 1000),
    ],
)
def test_fit_matches_cvxpy(monkeypatch, shape, alpha, l1_ratio, tau, fit_intercept, max_axes):
    monkeypatch.setattr(problem, "_MAX_AXES", max_axes)
    X, Y, _ = make_data(*shape)
    weights = np.linspace(0.2, 3, len(X))
    B, b = cp.Variable(shape[1:]), cp.Variable((1, shape[2]))
    residuals = Y - X @ B - fit_intercept * np.ones((len(X), 1)) @ b
    losses = cp.huber(residuals, tau) if tau < np.inf else cp.square(residuals)
    penalty = l1_ratio * cp.normNuc(B) + (1 - l1_ratio) * cp.sum_squares(B) / 2
    objective = cp.sum(weights @ losses) / 2 / weights.sum() + alpha * penalty
    cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    model = LowRankHuberRegressor(
        alpha, l1_ratio=l1_ratio, tau=tau, standardize=False, fit_intercept=fit_intercept
    )
    assert_allclose(model.fit(X, Y, weights).coef_.T, B.value, atol=2e-3)
    assert model.rank_ == np.linalg.matrix_rank(model.coef_, tol=1e-9)


@pytest.mark.parametrize("shape", [(80, 40, 30), (80, 30, 40), (80, 12, 20), (80, 60, 2)])
@pytest.mark.parametrize("alpha", [1.0, 1e-4])
def test_fit_satisfies_kkt_conditions(shape, alpha):
    """The negative gradient lies in the spectral ball of radius alpha, and is aligned with B."""
    X, Y, _ = make_data(*shape)
    model = LowRankHuberRegressor(alpha, l1_ratio=1.0, tau=3.0, standardize=False, tol=1e-10)
    negative_gradient = X.T @ np.clip(Y - model.fit(X, Y).predict(X), -3, 3) / len(X) / alpha
    assert np.linalg.norm(negative_gradient, 2) == pytest.approx(1, abs=1e-4)
    assert np.vdot(negative_gradient, model.coef_.T) == pytest.approx(
        np.linalg.norm(model.coef_, "nuc"), 1e-4
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_sparse_fit_matches_dense_fit(fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 100)) * (rng.random((2000, 100)) < 0.03)
    X[:, 0], X[:, 1], X[:, 2] = 1e9 * fit_intercept + rng.normal(size=2000), 7, 0
    Y = 5 + X[:, 3:6] + rng.standard_t(2, (2000, 3))
    weights = np.arange(2000) % 3
    model = LowRankHuberRegressor([0.2, 0.02], tau=1.0, cv=2, fit_intercept=fit_intercept)
    expected = model.fit(X, Y, weights).predict(X)
    X = sparse.csc_matrix(X)
    assert_allclose(model.fit(X, Y, weights).predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-3, 1e-8])
def test_sparse_fit_handles_small_scale_column(unit):
    X, Y, _ = make_data(300, 6, 2)
    X = np.where(np.abs(X) > 2, X, 0) * [unit, 1, 1, 1, 1, 1]
    model = LowRankHuberRegressor(0.0, tau=3.0, standardize=False)
    expected = model.fit(X, Y).predict(X)
    assert_allclose(model.fit(sparse.csr_array(X), Y).predict(X), expected, atol=1e-4)


def test_defaults_outperform_least_squares_under_heavy_tails():
    X, Y, B = make_data(100, 15, 12)
    huber, least_squares = (LowRankHuberRegressor(tau=tau).fit(X, Y) for tau in ("auto", np.inf))
    assert np.linalg.norm(huber.coef_.T - B) < 0.5 * np.linalg.norm(least_squares.coef_.T - B)
    threaded = LowRankHuberRegressor([0.3, 0.1], n_jobs=2).fit(X, Y).coef_
    assert_array_equal(threaded, LowRankHuberRegressor([0.3, 0.1]).fit(X, Y).coef_)


@pytest.mark.parametrize("estimator", [LowRankHuberRegressor, HuberElasticNet])
def test_correlated_columns_satisfy_grouping_bound(estimator):
    """‖B_j − B_k‖ ≤ tau·√(2q(1 − ρ))/(alpha·(1 − l1_ratio)) for q responses, whatever Y is."""
    X, Y, _ = make_data()
    X[:, 1], X[:, 2] = X[:, 0], X[:, 0] + 0.01 * X[:, 2]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    Y += 3 * X[:, [0]]
    Y[0] = 1e9
    Y = Y if estimator is LowRankHuberRegressor else Y[:, 0]
    model = estimator(alpha=0.2, l1_ratio=0.5, tau=1.0, standardize=False).fit(X, Y)
    B = np.atleast_2d(model.coef_).T
    bound = np.sqrt(2 * B.shape[1] * (1 - X[:, 0] @ X[:, 2] / len(X))) / 0.1
    assert np.linalg.norm(B[0] - B[2]) <= bound < np.linalg.norm(B[0])
    assert_allclose(B[0], B[1], atol=1e-6)


def test_noiseless_fit_is_exact():
    X, _, B = make_data()
    assert_allclose(LowRankHuberRegressor(cv=2).fit(X, X @ B).coef_.T, B, atol=1e-6)


def test_integer_weights_match_repeated_rows():
    hard_inputs.check_integer_weights(lambda _: LowRankHuberRegressor(0.1, tau=1.0))
