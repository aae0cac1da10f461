import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import hard_inputs
from huberfit import KernelHuberRegressor, LowRankHuberRegressor
from huberfit.kernel import cross_validation
from huberfit.kernel.leave_one_out import LeaveOneOut


def evaluate_curve(X):
    return 2 + np.sin(2 * X[:, 0])


def make_data(rows, seed=0, features=1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, features))
    return X, evaluate_curve(X) + 0.2 * rng.standard_t(1.5, rows)


GRID = np.linspace(-1.9, 1.9, 50)[:, None]


def compute_mse(model):
    return np.mean((model.predict(GRID) - evaluate_curve(GRID)) ** 2)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear", "cosine"])
@pytest.mark.parametrize("n_components", [None, 80])
def test_infinite_tau_is_kernel_ridge(kernel, n_components):
    X, y = make_data(80, features=3)
    options = {"kernel": kernel, "gamma": None}
    model = KernelHuberRegressor(
        0.01, tau=np.inf, fit_intercept=False, n_components=n_components, **options
    )
    reference = KernelRidge(alpha=0.8, **options).fit(X, y)
    assert_allclose(model.fit(X, y).predict(X + 0.1), reference.predict(X + 0.1), atol=1e-6)


@pytest.mark.parametrize("n_components", [None, 40])
def test_fit_matches_cvxpy(n_components):
    X, y = make_data(40, features=2)
    weights = np.logspace(-2, 2, 40)
    root = np.linalg.cholesky(rbf_kernel(X, gamma=2))
    beta, b = cp.Variable(40), cp.Variable()
    loss = weights @ cp.huber(y - b - root @ beta, 0.1) / weights.sum()
    cp.Problem(cp.Minimize(loss + 0.01 * cp.sum_squares(beta))).solve(cp.CLARABEL)
    model = KernelHuberRegressor(0.01, tau=0.1, gamma=2, n_components=n_components)
    assert_allclose(model.fit(X, y, weights).predict(X), b.value + root @ beta.value, atol=1e-4)


@pytest.mark.parametrize(("alpha", "tau"), [(1e-3, 0.3), (1e-7, 0.3), (1e-8, 1e-6), (1, 1e-6)])
@pytest.mark.parametrize("rows", [100, 700])
def test_fit_satisfies_optimality_condition(rows, alpha, tau):
    X, y = make_data(rows, features=3)
    model = KernelHuberRegressor(alpha, tau=tau).fit(X, y)
    scores = np.clip(y - model.predict(X), -tau, tau)
    assert_allclose(rows * alpha * model.dual_coef_, scores, atol=1e-6 * tau)
    assert abs(scores.mean()) < 1e-6 * tau


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_conjugate_gradients_reach_the_optimum(kernel, fit_intercept):
    X, y = make_data(901, features=7)
    weights, y[5] = 0.5 + np.arange(901) % 3, 1e200
    model = KernelHuberRegressor(
        1e-3, tau=1.0, kernel=kernel, gamma=0.1, fit_intercept=fit_intercept
    ).fit(X, y, weights)
    fitted = pairwise_kernels(X, metric=kernel, gamma=0.1) @ model.dual_coef_ + model.intercept_
    scores = np.clip(y - fitted, -1, 1)
    assert_allclose(1e-3 * weights.sum() * model.dual_coef_ / weights, scores, atol=2e-8)
    assert abs(model.dual_coef_.sum() if fit_intercept else model.intercept_) < 1e-9


@pytest.mark.parametrize("features", [3, 400])
def test_sparse_fit_matches_dense_fit(features):
    X, y = make_data(70, features=features)
    X[np.abs(X) < 1.95] = 0
    model = KernelHuberRegressor(0.01, tau=1.0)
    expected = model.fit(X, y).predict(X + 0.1)
    assert_allclose(model.fit(sparse.csr_array(X), y).predict(X + 0.1), expected, atol=1e-9)


@pytest.mark.parametrize(("features", "n_components"), [(1, None), (4, None), (4, 100)])
def test_spectral_search_matches_full_search(monkeypatch, features, n_components):
    X, y = make_data(450, features=features)
    weights = 1.0 + np.arange(450) % 2
    approximate = KernelHuberRegressor(n_components=n_components).fit(X, y, weights)
    monkeypatch.setattr(cross_validation, "_MAX_FULL_SEARCH_ROWS", 450)
    full = KernelHuberRegressor(n_components=n_components).fit(X, y, weights)
    assert (approximate.alpha_, approximate.gamma_) == (full.alpha_, full.gamma_)
    assert approximate.tau_ == pytest.approx(full.tau_, rel=0.1)


@pytest.mark.parametrize("form", ["exact", "nystrom"])
def test_leave_one_out_equals_refitting(form):
    X, _ = make_data(30)
    y = np.where(np.arange(30) % 7, evaluate_curve(X), 50)  # no row is near tau
    weights = 1.0 + np.arange(30) % 3
    data = KernelHuberRegressor(gamma=1.0)._make_training_data(X, y, weights)
    problem = data.make_exact_problem() if form == "exact" else data.make_nystrom_problem(30)
    held_out = (
        LeaveOneOut(X, y, weights)
        .predict_held_out(problem.compute_sensitivity(0.05, 5.0, 100), 5.0)
        .predictions
    )
    for row in (0, 1, 2, 7):
        remaining_weights = weights * (np.arange(30) != row)
        refit = KernelHuberRegressor(
            0.05 * weights.sum() / remaining_weights.sum(), tau=5.0, gamma=1.0
        )
        assert_allclose(
            held_out[row], refit.fit(X, y, remaining_weights).predict(X[[row]])[0], rtol=1e-6
        )


@pytest.mark.parametrize("alpha", [1e-3, 1e-8])  # in single and in double precision
def test_blocked_sensitivities_match_direct_solve(alpha):
    X, y = make_data(600, features=3)
    problem = (
        KernelHuberRegressor(gamma=1.0)._make_training_data(X, y, np.ones(600)).make_exact_problem()
    )
    _, sensitivities, unclipped = problem.compute_sensitivity(alpha, 1.0, 100)
    K = np.pad(rbf_kernel(X, gamma=1.0), (0, 1), constant_values=1)
    K[-1, -1], rows = 0, np.r_[unclipped, True]
    system = K[rows][:, rows] + np.diag(np.r_[np.full(unclipped.sum(), 600 * alpha), 0])
    explained = np.sum(K[rows, :-1] * np.linalg.solve(system, K[rows, :-1]), axis=0)
    assert_allclose(sensitivities, (1 - explained) / (600 * alpha), rtol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_intercept_converges_when_all_rows_are_clipped(seed):
    X, y = make_data(40, seed)
    model = KernelHuberRegressor(1e-4, tau=1e-6, gamma=30.0).fit(X, y, np.exp(X[:, 0]))
    assert abs(np.exp(X[:, 0]) @ np.clip(y - model.predict(X), -1e-6, 1e-6)) < 1e-10


def test_exact_fit_is_accurate_with_leverage_point():
    X, y = make_data(450, features=5)
    X[0] = 30
    options = {"tau": 1e-4, "kernel": "poly", "gamma": 0.2}
    exact = KernelHuberRegressor(1e-8, **options).fit(X, y)
    primal = KernelHuberRegressor(1e-8, n_components=450, **options).fit(X, y)
    assert_allclose(exact.predict(X), primal.predict(X), atol=1e-4)


def test_defaults_recover_curve_under_heavy_tails():
    errors = [compute_mse(KernelHuberRegressor().fit(*make_data(rows))) for rows in (50, 400)]
    assert errors[1] < min(errors[0] / 2, 0.005)
    assert compute_mse(KernelHuberRegressor(n_components=20).fit(*make_data(400))) < 0.005


@pytest.mark.parametrize("estimator", [KernelHuberRegressor, LowRankHuberRegressor])
def test_tau_resists_30_percent_outliers(estimator):
    X, y = hard_inputs.make_problem()
    fitted = estimator().fit(X, y + 1e4 * (np.arange(100) < 30)).predict(X)
    assert np.median(np.abs(fitted - y)) < 6


@pytest.mark.parametrize("n_components", [None, 100])
def test_defaults_increase_gamma_for_high_frequency_curve(n_components):
    X, y = make_data(200)
    oscillation = np.sin(15 * X[:, 0])
    model = KernelHuberRegressor(n_components=n_components).fit(
        X, y - evaluate_curve(X) + oscillation
    )
    assert np.std(model.predict(X) - oscillation) < 0.2
    refitted = KernelHuberRegressor(model.alpha_, tau=model.tau_, gamma=model.gamma_)
    assert_allclose(
        refitted.fit(X, y - evaluate_curve(X) + oscillation).predict(X), model.predict(X), atol=0.01
    )


@pytest.mark.parametrize("rows", [38, 50, 500])
@pytest.mark.parametrize("round_kernel", [np.float32, lambda K: K.round(6)])
def test_alpha_grid_stops_at_kernel_precision(rows, round_kernel):
    X = np.linspace(-1.9, 1.9, rows)[:, None]
    K = round_kernel(rbf_kernel(X))
    model = KernelHuberRegressor(kernel="precomputed").fit(K, evaluate_curve(X))
    assert_allclose(model.predict(K), evaluate_curve(X), atol=0.01)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_defaults_standardise_columns_of_unequal_scale(kernel, container):
    X, y = make_data(150, features=2)
    mixed = container(np.column_stack([X * [1e-3, 1e4], np.full(150, 0.1)]))
    model = KernelHuberRegressor(kernel=kernel).fit(mixed, y)
    assert np.std(model.predict(mixed) - evaluate_curve(X)) < 0.25
    refitted = KernelHuberRegressor(model.alpha_, tau=model.tau_, kernel=kernel, gamma=model.gamma_)
    refitted.fit(mixed, y, model.inlier_weights_)
    assert_allclose(refitted.predict(mixed), model.predict(mixed), atol=1e-6)


def test_tied_responses_do_not_give_a_constant():
    X, _ = make_data(200)
    model = KernelHuberRegressor().fit(X, X[:, 0] > 1.2)
    assert_allclose(model.predict([[-1], [1.7]]), [0, 1], atol=0.15)


def test_precomputed_and_callable_kernels_match_builtin():
    X, y = make_data(40)
    weights = np.arange(40) % 4
    expected = KernelHuberRegressor(0.01, gamma=1.0).fit(X, y, weights).predict(GRID)
    for n_components in (None, 40):
        model = KernelHuberRegressor(0.01, kernel="precomputed", n_components=n_components)
        model.fit(rbf_kernel(X), y, weights)
        assert_allclose(model.predict(rbf_kernel(GRID, X)), expected, atol=1e-4)
    model = KernelHuberRegressor(
        0.01, kernel=lambda a, b, c: np.exp(-c * (a - b) @ (a - b)), kernel_params={"c": 1}
    )
    assert_allclose(model.fit(X, y, weights).predict(GRID), expected, atol=1e-6)


def test_unlabeled_rows_preserve_mean_and_robustness():
    X, y = make_data(60)
    unlabeled = make_data(240, seed=1)[0]
    y[3] = 1e3
    model = KernelHuberRegressor(1e-3, tau=0.5).fit(X, y, X_unlabeled=unlabeled)
    expected = model.predict(GRID)
    assert expected.mean() == pytest.approx(2, abs=0.15)
    y[3] = 1e12
    assert_allclose(model.fit(X, y, X_unlabeled=unlabeled).predict(GRID), expected, atol=1e-6)
    zero_weight_model = KernelHuberRegressor(1e-3, tau=0.5, graph_weight=0)
    pooled = zero_weight_model.fit(X, y, X_unlabeled=unlabeled).predict(GRID)
    assert_allclose(pooled, zero_weight_model.fit(X, y, X_unlabeled=X[:0]).predict(GRID), atol=1e-5)


def test_invalid_input_raises():
    X, y = make_data(20)
    with pytest.raises(MemoryError, match=r"2,000,000 kernel matrix, needs .* set n_components"):
        KernelHuberRegressor(n_components=None, gamma=1.0).fit(*make_data(2_000_000))
    with pytest.raises(ValueError, match="not positive semi-definite"):
        KernelHuberRegressor(1e-3, kernel="precomputed").fit(-rbf_kernel(X), y)
    with pytest.raises(ValueError, match="polynomial kernel overflows"):
        KernelHuberRegressor(kernel="poly", gamma=1.0).fit(1e100 * X, y)
    with pytest.raises(ValueError, match="value for each of the 1 columns"):
        KernelHuberRegressor(gamma=[1.0, 2.0]).fit(X, y)
    with pytest.raises(ValueError, match="X_unlabeled: X has 2 features"):
        KernelHuberRegressor().fit(X, y, X_unlabeled=np.ones((5, 2)))


def test_constant_response_gives_constant_fit():
    assert_allclose(KernelHuberRegressor().fit(GRID, np.full(50, 3.7)).predict(GRID + 1), 3.7)


def test_fit_is_invariant_to_x_scale():
    X, y = hard_inputs.make_problem()
    fits = [KernelHuberRegressor().fit(u * X, y).predict(u * X) for u in (1, 1e-12, 1e12)]
    assert_allclose(fits[1:], [fits[0]] * 2, atol=1e-5)
