"""The group penalty and `positive=True`, against CVXPY and recomputed optimality conditions."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import nnls
from sklearn.linear_model import Lasso

from bench.baselines.optimality import compute_group_path_optimality_error
from huberfit import HuberElasticNet, HuberElasticNetCV, HuberLasso, HuberLassoCV, huber_path
from huberfit.datasets import make_regression


def simulate_data(rows, features, correlation=0.5):
    X = make_regression(rows, features, correlation=correlation)[0]
    noise = np.random.default_rng(1).standard_t(3, rows)
    return X, X[:, :8] @ [3, 1, -2, 2, 1, -1, 2, 1] + noise - 4


@pytest.mark.parametrize("l1_ratio", [0.0, 0.4, 1.0])
@pytest.mark.parametrize(
    ("positive", "grouped", "intercept"),
    [(True, False, True), (False, True, True), (True, True, True), (True, True, False)],
)
def test_every_solver_reaches_the_convex_optimum(l1_ratio, positive, grouped, intercept):
    X, y = simulate_data(25, 40)
    rng = np.random.default_rng(0)
    X, weights = X * rng.uniform(0.3, 3, 40) + 0.5, rng.uniform(0.2, 3, 25)
    labels = rng.integers(12, size=40) if grouped else np.arange(40)
    factors = np.where(labels == labels[2], 0, 0.5 + labels % 3)
    coef, offset = cp.Variable(40, nonneg=positive), cp.Variable()
    loss = weights / weights.sum() @ cp.huber(y - X @ coef - intercept * offset, 0.8) / 2
    blocks = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    norms = sum(factors[b[0]] * np.sqrt(len(b)) * cp.norm(coef[b]) for b in blocks)
    penalty = l1_ratio * norms + (1 - l1_ratio) * factors @ cp.square(coef) / 2
    cp.Problem(cp.Minimize(loss + 0.1 * penalty)).solve(
        cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10
    )
    for solver in ("auto", "cd", "lamm"):
        model = HuberElasticNet(
            0.1,
            l1_ratio=l1_ratio,
            tau=0.8,
            solver=solver,
            standardize=False,
            penalty_factor=factors,
            positive=positive,
            groups=labels if grouped else None,
            fit_intercept=intercept,
        ).fit(X, y, weights)
        assert_allclose(model.coef_, coef.value, atol=1e-4)
        assert model.intercept_ == pytest.approx(offset.value if intercept else 0, abs=1e-4)
        assert not positive or model.coef_.min() >= 0


@pytest.mark.parametrize(("positive", "size"), [(True, 1), (False, 4), (True, 4)])
@pytest.mark.parametrize("kind", ["wide", "collinear", "sparse", "tall", "small tau", "ridge"])
def test_path_is_optimal_and_starts_at_the_null_model(kind, positive, size):
    shape = {"tall": (3000, 8), "ridge": (30, 600), "small tau": (61, 20)}.get(kind, (60, 200))
    X, y = simulate_data(*shape, 0.999 if kind == "collinear" else 0.5)
    X = sparse.csc_array(X * (np.abs(X) > 1.5)) if kind == "sparse" else X
    options = {
        "tau": 1e-3 if kind == "small tau" else 1.5,
        "l1_ratio": 0.01 if kind == "ridge" else 1.0,
        "positive": positive,
    }
    groups = size if size > 1 else None
    path = huber_path(X, y, alphas=12, groups=groups, standardize=False, **options)
    assert path.converged.all()
    fits = path.coefs, path.intercepts, path.alphas
    assert compute_group_path_optimality_error(X, y, *fits, size=size, **options) < 1e-5
    edge = HuberElasticNet(0.999 * path.alphas[0], groups=groups, standardize=False, **options)
    assert np.abs(path.coefs[:, 0]).max() < 1e-6 * np.abs(edge.fit(X, y).coef_).max()


def test_positive_least_squares_matches_scikit_learn_and_scipy():
    X, y = simulate_data(50, 20)
    model = HuberLasso(0.1, tau=np.inf, positive=True, standardize=False).fit(X, y)
    assert_allclose(model.coef_, Lasso(0.1, positive=True, tol=1e-13).fit(X, y).coef_, atol=1e-6)
    model.set_params(alpha=0, fit_intercept=False).fit(X, y)
    assert_allclose(model.coef_, nnls(X, y)[0], atol=1e-6)


@pytest.mark.parametrize("penalty", ["l1", "adaptive", "scad", "mcp"])
@pytest.mark.parametrize("shape", [(100, 200), (3000, 8)])
def test_cv_keeps_groups_together_and_slopes_nonnegative(penalty, shape):
    X, y = simulate_data(*shape)
    grouped = HuberLassoCV(groups=4, penalty=penalty, alphas=20).fit(X, y)
    counts = np.count_nonzero(grouped.coef_.reshape(-1, 4), axis=1)
    assert set(counts) <= {0, 4}
    assert_allclose(grouped.coef_[:8], [3, 1, -2, 2, 1, -1, 2, 1], atol=0.8)
    bounded = HuberElasticNetCV(positive=True, penalty=penalty, alphas=20).fit(X, y)
    assert bounded.coef_.min() == 0 == bounded.coef_[2]
    assert bounded.coef_[0] > 2


def test_group_mcp_leaves_large_groups_unshrunk():
    X, y = simulate_data(200, 40)
    model = HuberLasso(0.25, tau=2.0, groups=4, penalty="mcp").fit(X, y)
    oracle = HuberLasso(0, tau=2.0).fit(X[:, :8], y)
    assert_allclose(model.coef_, np.append(oracle.coef_, np.zeros(32)), atol=1e-5)


def test_forms_of_groups_are_equivalent_and_ignore_column_units():
    X, y = simulate_data(50, 8)
    expected = HuberLasso(0.3, tau=2.0, groups=2).fit(X, y).coef_
    for groups in (list("ddaaccbb"), [[7, 6], [0, 1], [4, 5], [2, 3]]):
        assert_array_equal(HuberLasso(0.3, tau=2.0, groups=groups).fit(X, y).coef_, expected)
    units = np.logspace(-6, 6, 8)
    assert_allclose(HuberLasso(0.3, tau=2.0, groups=2).fit(X * units, y).coef_ * units, expected)
    singles, plain = (HuberLasso(groups=groups).fit(X, y) for groups in (1, None))
    assert_allclose(singles.coef_, plain.coef_, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": 3}, "does not divide"),
        ({"groups": np.arange(50) % 5}, "one label for each of the 8 columns"),
        ({"groups": [[0, 1], [1, 2]]}, "exactly once"),
        ({"groups": [np.nan] * 8}, "missing label"),
        ({"groups": 2.5}, "groups must be"),
        ({"groups": 2, "penalty_factor": np.arange(8)}, "equal for the columns"),
        ({"positive": "yes"}, "positive must be True or False"),
    ],
)
def test_invalid_groups_error_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        HuberLasso(**options).fit(*simulate_data(50, 8))
