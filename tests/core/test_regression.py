"""The dense solver against independent references."""

import re

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse

from bench.baselines.irls import solve_irls
from hard_inputs import INTERCEPT, SLOPES, make_problem
from huberfit import AdaptiveHuberRegressor
from huberfit._core.loss import HUBER, Loss
from huberfit._core.regression import RegressionProblem
from huberfit._core.stats import MadRule
from huberfit._utils.arrays import as_design


def fit_huber(X, y, threshold, weights=None, alpha=0.0, **options):
    design = as_design(X, True, weights)
    ridge = np.r_[0, np.full(X.shape[1], alpha)] if alpha else None
    fit = RegressionProblem(design, weights, ridge).solve(y, HUBER, threshold, **options)
    assert fit.converged
    return design.uncentre_coef(fit.coef), fit


def add_intercept_column(X):
    return np.column_stack([np.ones(len(X)), X])


@pytest.mark.parametrize("reweight", [False, True])
@pytest.mark.parametrize(("tau", "alpha"), [(1.0, 0.0), (0.05, 0.0), (2.0, 0.3)])
def test_matches_cvxpy_with_weights_spanning_twelve_orders_of_magnitude(tau, alpha, reweight):
    X, y = make_problem()
    weights = np.random.default_rng(1).permutation(np.logspace(-6, 6, len(y)))
    beta = cp.Variable(6)
    loss = weights / weights.sum() @ cp.huber(y - add_intercept_column(X) @ beta, tau) / 2
    reference = cp.Problem(cp.Minimize(loss + alpha * cp.sum_squares(beta[1:]) / 2))
    reference.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    coef, _ = fit_huber(X, y, tau, weights, alpha, reweight=reweight)
    assert_allclose(coef, beta.value, atol=1e-5)


@pytest.mark.parametrize("reweight", [False, True])
def test_mad_fit_matches_numpy_irls(reweight):
    X, y = make_problem()
    assert_allclose(
        fit_huber(X, y, MadRule(), reweight=reweight)[0], solve_irls(X, y, tol=1e-12), atol=1e-7
    )


@pytest.mark.parametrize("tau", [1e-6, 1e-30])
@pytest.mark.parametrize("reweight", [False, True])
def test_tiny_tau_is_least_absolute_deviations(tau, reweight):
    X, y = make_problem()
    dual = optimize.linprog(-y, A_eq=add_intercept_column(X).T, b_eq=np.zeros(6), bounds=(-1, 1))
    assert_allclose(fit_huber(X, y, tau, reweight=reweight)[0], -dual.eqlin.marginals, atol=1e-5)


@pytest.mark.parametrize("kind", ["normal", "cauchy", "dummies", "weighted", "sparse"])
def test_tall_absolute_loss_fit_matches_linear_program(kind):
    rng = np.random.default_rng(1)
    X = rng.standard_cauchy((3000, 6)) if kind == "cauchy" else rng.normal(size=(3000, 6))
    if kind in ("dummies", "sparse"):
        X = 1.0 * (np.linspace(0, 3.2, 6) < X)
    y = X.sum(axis=1) + rng.standard_t(2, len(X))
    weights = rng.integers(0, 4, len(X)) if kind == "weighted" else np.ones(len(X))
    bounds = np.column_stack([-weights, weights])
    dual = optimize.linprog(-y, A_eq=add_intercept_column(X).T, b_eq=np.zeros(7), bounds=bounds)
    model = AdaptiveHuberRegressor(1e-9).fit(
        sparse.csr_array(X) if kind == "sparse" else X, y, weights if kind == "weighted" else None
    )
    assert model.converged_
    assert model.n_iter_ < 60
    assert_allclose(weights @ np.abs(y - model.predict(X)), -dual.fun, rtol=1e-10)


def test_smooth_loss_converges_with_nearly_singular_hessian():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(400, 30)), rng.standard_t(2, 400)
        X[:, 0], y[0] = np.arange(400) < 2, 1e6  # the objective is nearly flat in coef[0]
        fit = RegressionProblem(as_design(X, True)).solve(y, Loss("pseudo-huber"), 1e-4, None, 1e-9)
        assert fit.converged


@pytest.mark.parametrize("threshold", [MadRule(), 1e-9])
@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("columns", [0, 1])
def test_rank_zero_design_returns_y_as_residuals(columns, noise, threshold):
    y = noise * np.random.default_rng(0).normal(size=2000)
    fit = RegressionProblem(as_design(np.zeros((2000, columns)), False)).solve(y, HUBER, threshold)
    assert fit.converged
    assert_allclose(fit.residuals, y)


def test_noiseless_majority_gives_exact_coefficients_and_zero_tau():
    X, y = make_problem()
    y[30:] = INTERCEPT + X[30:] @ SLOPES
    coef, fit = fit_huber(X, y, MadRule())
    assert fit.tau == 0
    assert_allclose(coef, [INTERCEPT, *SLOPES], atol=1e-10)


@pytest.mark.parametrize("scale", [1e-290, 1e290])
def test_fit_is_equivariant_at_extreme_response_scales(scale):
    X, y = make_problem()
    assert_allclose(
        fit_huber(X, scale * y, MadRule())[0] / scale, solve_irls(X, y, tol=1e-12), atol=1e-7
    )


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_rejects_columns_whose_squares_overflow_or_underflow(scale):
    X, y = make_problem()
    with pytest.raises(ValueError, match="to square"):
        fit_huber(X * [1, 1, scale, 1, 1], y, 1.0)


@pytest.mark.parametrize(("shape", "density"), [((30, 400), 1.0), ((3000, 1500), 0.005)])
def test_matrix_free_ridge_satisfies_optimality_conditions(shape, density):
    rng = np.random.default_rng(0)
    X = sparse.random_array(shape, density=density, format="csr", random_state=rng)
    y = X @ rng.normal(size=shape[1]) + rng.standard_t(2, shape[0])
    coef, _ = fit_huber(X.toarray() if density == 1 else X, y, 0.5, alpha=0.01)
    psi = np.clip(y - coef[0] - X @ coef[1:], -0.5, 0.5)
    assert_allclose(X.T @ psi / len(y), 0.01 * coef[1:], atol=1e-8)
    assert abs(psi.mean()) < 1e-8


@settings(max_examples=300)
@given(st.integers(0, 2**32))
def test_random_small_problems_satisfy_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(3, 80))
    shape = rows, int(rng.integers(1, rows // 2 + 1))
    X = [rng.normal(size=shape), rng.standard_cauchy(shape), 1.0 * (rng.random(shape) < 0.3)][
        seed % 3
    ]
    y = (X @ rng.normal(size=shape[1]) + rng.standard_cauchy(rows)).round(rng.choice([0, 9]))
    threshold = MadRule() if rng.random() < 0.5 else 10 ** rng.uniform(-4, 2)
    coef, fit = fit_huber(X, y, threshold)

    residuals = y - add_intercept_column(X) @ coef
    assert_allclose(fit.residuals, residuals, atol=1e-9 * np.abs(y).max())
    if isinstance(threshold, MadRule):
        assert fit.tau == pytest.approx(1.994100 * np.median(np.abs(residuals)), 1e-5, 1e-8)
    if fit.tau:
        psi = np.clip(residuals, -fit.tau, fit.tau)
        projection = (
            add_intercept_column(X) @ np.linalg.lstsq(add_intercept_column(X), psi, rcond=None)[0]
        )
        assert np.linalg.norm(projection) <= 1e-6 * np.linalg.norm(psi) + 1e-12 * np.abs(y).max()


# Correct digits: approximately those of a double-precision QR factorisation.
@pytest.mark.parametrize(
    ("name", "digits"),
    {
        "Norris": 11, "Pontius": 11, "NoInt1": 14, "NoInt2": 14, "Longley": 10, "Filip": 6.5,
        "Wampler1": 8.5, "Wampler2": 11, "Wampler3": 8.5, "Wampler4": 7, "Wampler5": 5,
    }.items(),
)  # fmt: skip
def test_least_squares_matches_nist_certified_values(shared_data, name, digits):
    path = shared_data / "nist_strd" / f"{name}.dat"
    certified = dict(re.findall(r"^\s+B(\d+)\s+(\S+)", path.read_text(), re.MULTILINE))
    y, *columns = np.loadtxt(path, skiprows=60).T
    powers = [int(power) for power in certified if power != "0"]
    X = np.transpose(columns if len(columns) > 1 else [columns[0] ** power for power in powers])
    fit = AdaptiveHuberRegressor(tau=np.inf, fit_intercept="0" in certified).fit(X, y)
    estimates = np.r_[fit.intercept_, fit.coef_][-len(certified) :]
    assert_allclose(estimates, np.array([*certified.values()], dtype=float), rtol=10**-digits)


@pytest.mark.parametrize("duplicate_count", [0, 5])
def test_wide_fit_converges_at_interpolation(duplicate_count):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 5000)), rng.standard_t(2, 60)
    X[:duplicate_count] = X[duplicate_count : 2 * duplicate_count]
    fit = RegressionProblem(as_design(X, True)).solve(y, HUBER, MadRule(1.345))
    assert fit.converged
    assert fit.iterations < 30
    assert_allclose(fit.residuals[2 * duplicate_count :], 0, atol=1e-9)
