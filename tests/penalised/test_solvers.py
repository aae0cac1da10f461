"""The solvers against CVXPY, scikit-learn and optimality conditions recomputed in NumPy."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Lasso, QuantileRegressor, Ridge

from bench.baselines.cd import fit_cd_path
from bench.baselines.lamm import fit_lamm_path
from bench.baselines.optimality import compute_kkt_violations, compute_path_optimality_error
from bench.documents import simulate_word_counts
from huberfit import HuberElasticNet, HuberLasso, huber_path
from huberfit._core.design import RowScaledDesign
from huberfit._core.loss import Loss
from huberfit._core.penalised import ColumnCache, PenalisedProblem
from huberfit._utils.arrays import as_design
from huberfit.datasets import make_regression

SOLVERS = ["auto", "cd", "lamm"]


def simulate_data(rows=60, features=150, **options):
    return make_regression(rows, features, informative=4, **options)[:2]


def solve_with_cvxpy(X, y, tau, alpha, l1_ratio=1.0, weights=None, factors=1.0, intercept=True):
    coef, offset = cp.Variable(X.shape[1]), cp.Variable()
    weights = np.ones(len(y)) if weights is None else weights
    loss = weights / weights.sum() @ cp.huber(y - X @ coef - intercept * offset, tau) / 2
    terms = l1_ratio * cp.abs(coef) + (1 - l1_ratio) * cp.square(coef) / 2
    problem = cp.Problem(cp.Minimize(loss + alpha * cp.sum(cp.multiply(factors, terms))))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    return coef.value, intercept * offset.value


def assert_optimal_path(X, y, tau, l1_ratio=1.0, sample_weight=None, **options):
    path = huber_path(
        X, y, tau=tau, l1_ratio=l1_ratio, standardize=False, sample_weight=sample_weight, **options
    )
    intercepts = path.intercepts if options.get("fit_intercept", True) else None
    factors = options.get("penalty_factor", 1.0)
    error = compute_path_optimality_error(
        X, y, path.coefs, intercepts, path.alphas, tau, l1_ratio, sample_weight, factors
    )
    assert path.converged.all()
    assert error < 1e-6
    return path


@pytest.mark.parametrize("l1_ratio", [0.0, 0.4, 1.0])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_solver_reaches_the_convex_optimum(l1_ratio, intercept):
    X, y = simulate_data(20, 50)
    rng = np.random.default_rng(0)
    X, y = X * rng.uniform(0.3, 3, 50) + 0.5, y + 2
    weights, factors = rng.uniform(0.2, 3, 20), np.append(0, rng.uniform(0.5, 2, 49))
    coef, offset = solve_with_cvxpy(X, y, 0.8, 0.1, l1_ratio, weights, factors, intercept)
    for solver in SOLVERS:
        model = HuberElasticNet(
            0.1,
            l1_ratio=l1_ratio,
            tau=0.8,
            solver=solver,
            standardize=False,
            penalty_factor=factors,
            fit_intercept=intercept,
        ).fit(X, y, weights)
        assert_allclose([model.intercept_, *model.coef_], [offset, *coef], atol=2e-5)


def test_standardising_scales_the_columns_and_the_ridge():
    X, y = simulate_data(40, 20)
    X *= np.logspace(-2, 2, 20)
    ridge = 0.7 / (np.median(np.abs(y - np.median(y))) / 0.6744897501960817)
    coef, _ = solve_with_cvxpy(X / X.std(axis=0), y, 1.0, 0.2 * (0.3 + ridge), 0.3 / (0.3 + ridge))
    model = HuberElasticNet(0.2, l1_ratio=0.3, tau=1.0).fit(X, y)
    assert_allclose(model.coef_ * X.std(axis=0), coef, atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("tau", [np.inf, 1e12])
def test_infinite_tau_matches_scikit_learn(solver, tau):
    X, y = simulate_data(50, 30)
    for l1_ratio, reference in [
        (1.0, Lasso(0.1, tol=1e-13)),
        (0.3, ElasticNet(0.1, l1_ratio=0.3, tol=1e-13)),
        (0.0, Ridge(0.1 * len(y))),
    ]:
        model = HuberElasticNet(0.1, l1_ratio=l1_ratio, tau=tau, solver=solver, standardize=False)
        assert_allclose(model.fit(X, y).predict(X), reference.fit(X, y).predict(X), atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(101, 5), (41, 150)])
def test_small_tau_matches_least_absolute_deviations(solver, shape):
    X, y = simulate_data(*shape)
    model = HuberLasso(0.15e-6, tau=1e-6, solver=solver, standardize=False).fit(X, y)
    assert_allclose(model.coef_, QuantileRegressor(alpha=0.075).fit(X, y).coef_, atol=1e-4)


def test_small_tau_and_alpha_match_linear_programme():
    """Rounding in y − Xβ exceeds tol·alpha, so recomputed KKT conditions cannot verify the fit."""
    X, y = simulate_data(61, 200)
    model = HuberLasso(1e-9, tau=1e-6, standardize=False).fit(X, y)
    assert model.converged_
    assert_allclose(model.coef_, QuantileRegressor(alpha=5e-4).fit(X, y).coef_, atol=1e-5)


@pytest.mark.parametrize("baseline", [fit_cd_path, fit_lamm_path])
def test_path_matches_numpy_baselines(baseline):
    X, y = simulate_data(40, 60)
    path = huber_path(X, y, tau=1.5, alphas=4, eps=0.2, standardize=False)
    coefs, intercepts = baseline(X, y, path.alphas, 1.5, tol=1e-6)
    assert_allclose(path.coefs, coefs, atol=1e-4)
    assert_allclose(path.intercepts, intercepts, atol=1e-4)


def simulate_genotypes(rng):
    haplotypes = np.cumsum(rng.random((2, 70, 300)) < 0.01, axis=2) % 2
    return haplotypes.sum(axis=0).astype(float)


DESIGNS = {
    "wide": lambda rng: rng.standard_normal((41, 333)),
    "column-major": lambda rng: np.asfortranarray(rng.standard_normal((40, 300)) + 5),
    "tall": lambda rng: rng.standard_normal((2000, 12)),
    "correlated": lambda rng: simulate_data(60, 200, correlation=0.95)[0],
    "one factor": lambda rng: rng.standard_normal((50, 1)) + 0.2 * rng.standard_normal((50, 200)),
    "duplicates": simulate_genotypes,
    "heavy-tailed": lambda rng: rng.standard_cauchy((50, 200)),
    "csc": lambda rng: sparse.csc_array(rng.poisson(0.05, (150, 400)).astype(float)),
    "csr": lambda rng: sparse.csr_array(rng.poisson(0.3, (80, 40)).astype(float)),
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("l1_ratio", [0.0, 0.02, 0.5, 1.0])
def test_paths_satisfy_kkt_conditions(design, l1_ratio):
    rng = np.random.default_rng(1)
    X = DESIGNS[design](rng)
    y = X[:, [3, 9]] @ [2, -1] + rng.standard_t(2, X.shape[0])
    for tau in (0.01, 1.0, np.inf):
        assert_optimal_path(
            X, y, tau, l1_ratio, alphas=12, eps=1e-2 if l1_ratio else 1e-4, tol=1e-8
        )
    for solver in ("cd", "lamm"):
        assert_optimal_path(
            X, y, 1.0, l1_ratio, alphas=4, eps=0.1, solver=solver, fit_intercept=False
        )


def test_path_with_many_sparse_columns_is_optimal():
    X = sparse.csc_array(np.random.default_rng(0).poisson(0.01, (600, 2000)).astype(float))
    y = X[:, :20] @ np.full(20, 5) + np.random.default_rng(1).standard_t(3, 600)
    path = assert_optimal_path(X, y, 1.0, alphas=10, eps=0.02)
    assert np.count_nonzero(path.coefs[:, -1]) > 400


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("intercept", [True, False])
def test_paths_on_text_are_optimal(l1_ratio, intercept):
    rng = np.random.default_rng(0)
    X = sparse.hstack([simulate_word_counts(700, 3000, 20), rng.normal(3, 1, (700, 1))], "csr")
    y = X @ rng.normal(size=3001) + rng.standard_t(2, 700)
    y[1] = 1e200
    options = {
        "penalty_factor": np.append(np.ones(3000), 0),
        "fit_intercept": intercept,
        "tol": 1e-9,
    }
    assert_optimal_path(
        X, y, 1.0, l1_ratio, np.arange(700) % 7 + 0.0, alphas=[1e-3, 5e-4], **options
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_path_is_optimal_with_extreme_weight_range(solver):
    X, y = simulate_data(100, 5)
    assert_optimal_path(X, y, 1.0, sample_weight=np.logspace(-6, 6, 100), alphas=5, solver=solver)


def test_the_path_starts_where_the_first_column_enters():
    X, y = simulate_data()
    factors = np.append([0, np.inf], np.ones(148))
    max_alpha = huber_path(X, y, tau=1.0, alphas=1, penalty_factor=factors).alphas[0]
    path = huber_path(
        X,
        y,
        tau=1.0,
        alphas=[0.999 * max_alpha, 0.01 * max_alpha, max_alpha],
        penalty_factor=factors,
    )
    assert np.count_nonzero(path.coefs, axis=0)[:2].tolist() == [1, 2]
    assert not path.coefs[1].any()


def test_alpha_zero_is_the_unpenalised_fit_even_when_ill_conditioned():
    X, y = simulate_data(100, 5)
    coef, offset = solve_with_cvxpy(X, y, 1.0, 0.0)
    rotation = np.linalg.qr(np.random.default_rng(1).standard_normal((5, 5)))[0]
    for design in (
        X,
        np.column_stack([X, X[:, 0], np.full(100, 7)]),
        X * np.logspace(0, -5, 5) @ rotation,
    ):
        assert_allclose(
            HuberLasso(0, tau=1.0).fit(design, y).predict(design), X @ coef + offset, atol=1e-4
        )


def test_elastic_net_gives_duplicate_columns_equal_coefficients():
    X, y = simulate_data(60, 10, seed=3)
    strongest = np.abs(HuberLasso().fit(X, y).coef_).argmax()
    X = np.column_stack([X, X[:, strongest], X[:, strongest]])
    for solver in SOLVERS:
        duplicate_coefs = (
            HuberElasticNet(0.1, tau=1.0, solver=solver).fit(X, y).coef_[[strongest, 10, 11]]
        )
        assert abs(duplicate_coefs[0]) > 0.2
        assert_allclose(duplicate_coefs, duplicate_coefs[0], atol=1e-6)


def test_least_squares_converges_with_extreme_response():
    X, y = simulate_data(60, 20)
    y[3] = 1e150
    path = huber_path(X, y, tau=np.inf, l1_ratio=0.5, alphas=10, max_iter=100)
    assert_allclose(path.intercepts, y.mean())


REWEIGHTINGS = {
    "scad": lambda size, alpha: np.where(
        size <= alpha, alpha, np.maximum(3.7 * alpha - size, 0) / 2.7
    ),
    "mcp": lambda size, alpha: np.maximum(alpha - size / 3, 0),
    "adaptive": lambda size, alpha: alpha**2 / np.maximum(size, 1e-12),
}


@pytest.mark.parametrize("penalty", REWEIGHTINGS)
def test_concave_penalties_are_iteratively_reweighted_lassos(penalty):
    X, y = simulate_data(80, 150)
    X *= np.linspace(0.7, 1.5, 150)
    options = {"tau": 1.5, "standardize": False}
    coef = HuberLasso(0.2, **options).fit(X, y).coef_
    for _ in range(1 if penalty == "adaptive" else 150):
        factors = REWEIGHTINGS[penalty](np.abs(coef), 0.2)
        coef = HuberLasso(1.0, penalty_factor=factors, **options).fit(X, y).coef_
    for solver in SOLVERS:
        model = HuberLasso(0.2, penalty=penalty, solver=solver, **options).fit(X, y)
        assert_allclose(model.coef_, coef, atol=1e-5)
    path = huber_path(X, y, alphas=[0.5, 0.3, 0.2], penalty=penalty, **options)
    assert_allclose(path.coefs[:, -1], coef, atol=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_core_accepts_any_design_and_convex_loss(solver):
    X, y = simulate_data(80, 20)
    signs, loss = np.resize([1.0, -1.0], 80), Loss("pseudo-huber")
    design = RowScaledDesign(as_design(X, True), signs)
    factors = np.append(0.0, np.ones(20))
    problem = PenalisedProblem(ColumnCache(design), factors=factors, standardise=False)
    coef = problem.solve(signs * y, loss, 1.0, np.array([0.05]), solver).get_coef(0)
    negative_gradients = (
        design.multiply_transposed(loss.psi(signs * y - design.multiply(coef), 1.0)) / 80
    )
    assert compute_kkt_violations(negative_gradients, coef, 0.05 * factors).max() < 1e-7


@pytest.mark.parametrize("solver", SOLVERS)
def test_reaching_max_iter_warns(solver):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = HuberLasso(0.02, tau=1.0, solver=solver, max_iter=3).fit(*simulate_data())
    assert not model.converged_
    assert model.optimality_ > model.tol
