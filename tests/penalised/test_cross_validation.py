"""Cross-validation against folds fitted one by one."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, TimeSeriesSplit

from bench import wide_data
from bench.baselines.optimality import compute_kkt_violations
from huberfit import HuberElasticNet, HuberElasticNetCV, HuberLasso, HuberLassoCV, huber_path
from huberfit.datasets import make_regression
from huberfit.penalised.objective import Objective, Settings
from huberfit.plot.path import cross_validation, path

X, y, TRUTH = make_regression(80, 160, informative=3, errors="t2.1")
ALPHAS = np.geomspace(1, 0.05, 8)


def test_least_squares_matches_scikit_learn():
    options = {"alphas": ALPHAS, "cv": KFold(4)}
    model = HuberLassoCV(tau=np.inf, standardize=False, **options).fit(X, y)
    reference = LassoCV(tol=1e-10, max_iter=100_000, **options).fit(X, y)
    assert_allclose(2 * model.cv_fold_errors_[0], reference.mse_path_, rtol=1e-4)
    assert model.alpha_ == reference.alpha_


@pytest.mark.parametrize("splitter", [KFold(3), TimeSeriesSplit(3)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_each_fold_is_standardised_separately(splitter, container):
    drifting = np.where(np.abs(X) > 1, X, 0) * np.linspace(0.5, 2, 80)[:, None]
    drifting[:60, 0] = 0.1  # constant in some folds
    model = HuberLassoCV(tau=1.0, alphas=ALPHAS, cv=splitter).fit(container(drifting), y)
    for fold, (train, test) in enumerate(splitter.split(X)):
        fits = huber_path(drifting[train], y[train], tau=1.0, alphas=ALPHAS)
        abs_residuals = np.abs(y[test, None] - drifting[test] @ fits.coefs - fits.intercepts)
        losses = np.where(abs_residuals < 1, abs_residuals**2 / 2, abs_residuals - 0.5).mean(axis=0)
        assert_allclose(model.cv_fold_errors_[0, :, fold], losses, rtol=1e-3)


@pytest.mark.parametrize("penalty", ["l1", "adaptive", "mcp"])
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
def test_selected_parameters_minimise_cv_error_and_reproduce_fit(penalty, l1_ratio):
    options = {"penalty": penalty, "l1_ratio": l1_ratio}
    model = HuberElasticNetCV(alphas=10, eps=0.1, **options).fit(X, y)
    row, column = np.unravel_index(np.nanargmin(model.cv_errors_), model.cv_errors_.shape)
    assert (model.tau_, model.alpha_) == (model.taus_[row], model.alpha_grid_[row, column])
    refitted = HuberElasticNet(model.alpha_, tau=model.tau_, **options)
    assert_allclose(refitted.fit(X, y, model.inlier_weights_).coef_, model.coef_, atol=1e-5)


def test_result_is_independent_of_n_jobs():
    one, three = (HuberLassoCV(alphas=15, n_jobs=jobs).fit(X, y) for jobs in (1, 3))
    assert_array_equal(one.cv_fold_errors_, three.cv_fold_errors_)
    assert_array_equal(one.coef_, three.coef_)


def test_early_stopping_selects_same_alpha():
    full, stopped = (HuberLassoCV(tau=2.0, patience=k).fit(X, y) for k in (100, 10))
    is_solved = np.isfinite(stopped.cv_errors_)
    assert not is_solved.all()
    assert_allclose(stopped.cv_errors_[is_solved], full.cv_errors_[is_solved], rtol=1e-3)
    assert stopped.alpha_ == full.alpha_


@pytest.mark.parametrize("signal", [1, 30, 1e4])
@pytest.mark.parametrize(
    ("container", "options"),
    [
        (np.ascontiguousarray, {"tau": 1.0}),
        (np.ascontiguousarray, {"tau": 5.0, "l1_ratio": 0.0, "alphas": 20}),
        (np.asfortranarray, {"tau": 0.1, "l1_ratio": 0.5, "standardize": False}),
        (sparse.csc_array, {"tau": np.inf, "fit_intercept": False}),
    ],
)
def test_tall_folds_match_exact_paths(container, options, signal):
    X, y, truth = make_regression(2400, 10, informative=5, correlation=0.8, errors="t2.1")
    y += (signal - 1) * X @ truth
    X = np.column_stack([X, X[:, 0], X[:, 1] > 2, np.exp(X[:, 2])])
    options = {"l1_ratio": 1.0, "tol": 1e-9, **options}
    model = HuberElasticNetCV(cv=KFold(3), **options).fit(container(X), y)
    tau, exact = options["tau"], []
    options.pop("alphas", None)
    for train, test in KFold(3).split(X):
        fits = huber_path(X[train], y[train], alphas=model.alphas_, **options)
        abs_residuals = np.abs(y[test, None] - X[test] @ fits.coefs - fits.intercepts)
        inner = np.minimum(abs_residuals, tau)
        exact.append((inner * (abs_residuals - inner / 2)).mean(axis=0))
    errors = np.mean(exact, axis=0)
    assert_allclose(model.cv_errors_[0], errors, rtol=0.01)
    assert errors[model.cv_errors_.argmin()] <= errors.min() * (1 + 1e-5)
    assert model.converged_
    refitted = HuberElasticNet(model.alpha_, **options).fit(X, y)
    assert_allclose(model.predict(X), refitted.predict(X), atol=1e-5 * signal)


def test_tall_cv_is_invariant_to_outlier_size_and_n_jobs():
    X, y, _ = make_regression(12_000, 45, informative=30, errors="t2.1")
    weights = np.arange(12_000) % 3
    expected = HuberLassoCV(tau=1.0, alphas=12, cv=10).fit(X, np.append(y[:-1], 1e6), weights)
    X[0], y[-1] = 1e100, 1e300
    model = HuberLassoCV(tau=1.0, alphas=12, cv=10).fit(X, y, weights)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    threaded = HuberLassoCV(tau=1.0, alphas=12, cv=10, n_jobs=2).fit(X, y, weights)
    assert_array_equal(threaded.cv_fold_errors_, model.cv_fold_errors_)


def test_interpolated_path_reports_measured_optimality():
    X, y, _ = make_regression(2400, 10, informative=5, errors="t2.1")
    objective = Objective(X, y, None, Settings(standardize=False))
    alphas = objective.make_alpha_grid(1.0, 40)
    [fit] = objective.solve_paths(1.0, alphas, folds=[objective.problem], interpolate=True)
    assert fit.converged.all()
    assert np.isnan(fit.optimality).any()
    assert 1e-4 < np.nanmax(fit.optimality) <= 0.03
    for k in np.flatnonzero(fit.optimality > 1e-4):
        coef = fit.get_coef(k)
        psi = np.clip(objective.compute_residuals(coef), -1, 1)
        negative_gradients = (X - X.mean(axis=0)).T @ psi / len(y)
        assert (
            compute_kkt_violations(negative_gradients, coef[1:], alphas[k]).max() < 0.03 * alphas[k]
        )


def test_flat_loss_segment_does_not_stop_path():
    noise = np.random.default_rng(9).normal(0, 0.3, 80)
    model = HuberLassoCV(penalty="mcp", tau=np.inf).fit(X, 20 * X[:, 0] + X[:, 1] + noise)
    assert_allclose(model.coef_[:2], [20, 1], atol=0.15)


def test_stopping_concave_path_at_max_active_selects_same_alpha():
    X, y, _ = make_regression(90, 200, informative=3, errors="gross")
    options = {"penalty": "mcp", "tau": 1.5}
    stopped = HuberLassoCV(alphas=12, eps=0.1, patience=12, **options).fit(X, y)
    full = HuberLassoCV(alphas=stopped.alphas_, **options).fit(X, y)
    is_solved = np.isfinite(stopped.cv_errors_)
    assert not is_solved.all()
    assert_allclose(stopped.cv_errors_[is_solved], full.cv_errors_[is_solved], rtol=1e-3)
    assert (stopped.alpha_, stopped.converged_) == (full.alpha_, True)


def test_lists_of_tau_and_l1_ratio_are_searched():
    model = HuberElasticNetCV(tau=[np.inf, 1], l1_ratio=[0.01, 1], alphas=10).fit(X, y)
    assert (model.tau_, model.l1_ratio_) == (1, 1)


def test_cv_accepts_group_and_leave_one_out_splitters():
    groups = np.arange(80) % 4
    by_groups = HuberLassoCV(alphas=ALPHAS, cv=GroupKFold(4)).fit(X, y, groups=groups)
    masks = [(groups != group, groups == group) for group in range(4)]
    assert_allclose(by_groups.coef_, HuberLassoCV(alphas=ALPHAS, cv=masks).fit(X, y).coef_)
    assert (
        HuberLassoCV(alphas=3, cv=LeaveOneOut()).fit(X[:12], y[:12]).cv_fold_errors_.shape[2] == 12
    )
    with pytest.raises(ValueError, match="GroupKFold"):
        HuberLassoCV().fit(X, y, groups=groups)


@pytest.mark.parametrize("errors", ["t1.5", "lognormal2", "gross"])
def test_coefficient_error_decreases_from_lasso_to_huber_to_mcp(errors):
    X, y, truth = make_regression(150, 200, informative=3, errors=errors, seed=5)
    lasso, robust, mcp, tuned = (
        np.linalg.norm(model.fit(X, y).coef_ - truth)
        for model in (
            HuberLassoCV(tau=np.inf, alphas=20),
            HuberLassoCV(alphas=20),
            HuberLassoCV(alphas=20, eps=0.1, penalty="mcp"),
            HuberLasso(tau="cv", alpha=0.1),
        )
    )
    assert mcp < robust < 0.8 * lasso
    assert tuned < lasso


def test_nci60_selects_the_gene_of_the_protein(shared_data):
    probes, protein = wide_data.load_dataset(shared_data, "nci60")
    model = HuberLassoCV().fit(probes, protein)
    assert "201650_at" in model.feature_names_in_[model.coef_ > 0]  # KRT19's probe


def test_default_stopping_rule_ignores_local_minima(shared_data):
    probes, protein = wide_data.load_dataset(shared_data, "trim32")
    for seed in range(4):
        default, full = (
            HuberLassoCV(tau=np.inf, patience=k, random_state=seed).fit(probes.to_numpy(), protein)
            for k in (None, 100)
        )
        assert default.alpha_ == full.alpha_


def test_plots_show_the_fit():
    fits = huber_path(X, y, tau=2.0, alphas=ALPHAS)
    names = [f"${j}$" for j in range(160)]
    ax = path(fits, names=names, ax=Figure().subplots())
    assert rf"\${np.abs(fits.coefs[:, -1]).argmax()}\$" in [text.get_text() for text in ax.texts]
    model = HuberLassoCV(alphas=10).fit(X, y)
    ax = cross_validation(model, ax=Figure().subplots())
    assert_array_equal([line.get_ydata() for line in ax.lines[:-1]], model.cv_errors_)
    assert ax.lines[-1].get_xdata() == [model.alpha_]


@pytest.mark.parametrize("penalty", ["mcp", "scad"])
def test_concave_cv_selects_alpha_below_loss_jump(penalty):
    X, y, slopes = make_regression(200, 1000, informative=20, correlation=0.5, errors="t2.1")
    model = HuberLassoCV(penalty=penalty).fit(X, y)
    assert np.linalg.norm(model.coef_ - slopes) < 0.2 * np.linalg.norm(slopes)
