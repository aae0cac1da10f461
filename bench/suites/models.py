"""The kernel, generalized and low-rank estimators."""

import numpy as np
from scipy.special import huber
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import HuberRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

from bench.baselines.low_rank import compute_matrix_objective, solve_matrix_elastic_net
from bench.harness import Case, Implementation
from huberfit import (
    GeneralizedHuberRegressor,
    KernelHuberRegressor,
    LowRankHuberRegressor,
)
from huberfit.generalized import GeneralizedHuberObjective


def simulate_correlated_design(rng, rows, features, correlation):
    common_factor = np.sqrt(correlation) * rng.normal(size=(rows, 1))
    return common_factor + np.sqrt(1 - correlation) * rng.normal(size=(rows, features))


def wrap_estimator(name, model, X, y, **options):
    return Implementation(name, lambda: model.fit(X, y), **options)


def simulate_smooth_function(rows, features):
    """Return X, y with t(2) noise, and a function that computes a model's test MSE."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + 1000, features))
    truth = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] / 2
    y = truth[:rows] + 0.5 * rng.standard_t(2, rows)
    return X[:rows], y, lambda model: np.mean((model.predict(X[rows:]) - truth[rows:]) ** 2)


def make_nystroem_pipeline():
    return make_pipeline(Nystroem(gamma=0.2, n_components=300, random_state=0), HuberRegressor())


def wrap_grid_search(name, model, grid, X, y):
    search = GridSearchCV(model, grid, cv=3, scoring="neg_mean_absolute_error")
    return wrap_estimator(f"GridSearchCV({name})", search, X, y, target=2)


def generate_kernel_cases():
    for rows, features, ridge in [(3000, 10, 0.3), (3000, 2, 0.01), (300, 5, 0.3), (100, 5, 0.3)]:
        X, y, compute_error = simulate_smooth_function(rows, features)
        gamma = 1 / features
        subject = KernelHuberRegressor(ridge / rows, tau=0.9, gamma=gamma)
        kernel_ridge = KernelRidge(alpha=ridge, kernel="rbf", gamma=gamma)
        rivals = [
            wrap_estimator("KernelRidge (not robust)", kernel_ridge, X, y, target=0.5),
            wrap_estimator("SVR", SVR(C=0.9 / ridge, gamma=gamma), X, y, target=2),
        ]
        name = f"kernel, {rows:,} × {features}, given tau and penalty"
        yield Case(
            name, wrap_estimator("huberfit", subject, X, y), rivals, compute_error, "test MSE"
        )

    for rows, features in [(200, 3), (1000, 5), (3000, 10)]:
        X, y, compute_error = simulate_smooth_function(rows, features)
        subject = wrap_estimator("huberfit", KernelHuberRegressor(), X, y)
        rival = wrap_grid_search("SVR", SVR(), {"C": np.logspace(-0.5, 1, 4)}, X, y)
        yield Case(
            f"kernel, {rows:,} × {features}, cross-validated",
            subject,
            [rival],
            compute_error,
            "test MSE",
        )

    X, y, compute_error = simulate_smooth_function(20_000, 5)
    subject = wrap_estimator("huberfit", KernelHuberRegressor(n_components=300), X, y)
    grid = {"huberregressor__alpha": [0.1, 1]}
    rival = wrap_grid_search("Nystroem + HuberRegressor", make_nystroem_pipeline(), grid, X, y)
    yield Case(
        "kernel, 20,000 × 5, 300 Nyström features, cross-validated",
        subject,
        [rival],
        compute_error,
        "test MSE",
    )

    X, y, compute_error = simulate_smooth_function(100_000, 5)
    subject = wrap_estimator(
        "huberfit", KernelHuberRegressor(1e-6, tau=0.9, gamma=0.2, n_components=300), X, y
    )
    rivals = [wrap_estimator("Nystroem + HuberRegressor", make_nystroem_pipeline(), X, y, target=2)]
    yield Case(
        "kernel, 100,000 × 5, 300 Nyström features", subject, rivals, compute_error, "test MSE"
    )


def make_generalized_case(rows, features, correlation, epsilon):
    rng = np.random.default_rng(0)
    X = simulate_correlated_design(rng, rows, features, correlation)
    signal = X @ rng.normal(size=features)
    y = np.exp(2 + signal / signal.std()) * (1 + 0.3 * rng.standard_t(3, rows))

    def fit_ghlestimator():
        import ghlestimator

        model = ghlestimator.GeneralizedHuberRegressor(epsilon)
        model.fit(X, y)
        return model

    objective = GeneralizedHuberObjective(epsilon)
    return Case(
        f"generalized, {rows:,} × {features}, correlation {correlation}, epsilon {epsilon}",
        wrap_estimator("huberfit", GeneralizedHuberRegressor(epsilon), X, y),
        [Implementation("ghlestimator", fit_ghlestimator, target=5, requirement="ghlestimator")],
        lambda model: objective.loss(y, X @ model.coef_ + model.intercept_).mean(),
        "objective",
    )


def make_low_rank_case(rows, features, responses, correlation):
    rng = np.random.default_rng(0)
    X = simulate_correlated_design(rng, rows, features, correlation)
    B = rng.normal(size=(features, 3)) @ rng.normal(size=(3, responses)) / np.sqrt(features)
    Y = X @ B + rng.standard_t(2, (rows, responses))
    alpha = (np.sqrt(features) + np.sqrt(responses)) / np.sqrt(rows) * np.sqrt(1 - correlation)
    settings = {"alpha": alpha, "l1_ratio": 0.9, "tau": 1.5}
    model = LowRankHuberRegressor(standardize=False, fit_intercept=False, **settings)
    return Case(
        f"low rank, {rows:,} × {features}, {responses} responses, correlation {correlation}",
        Implementation("huberfit", lambda: model.fit(X, Y).coef_.T),
        [
            Implementation(
                "NumPy FISTA", lambda: solve_matrix_elastic_net(X, Y, **settings), target=2
            )
        ],
        lambda coef: compute_matrix_objective(X, Y, coef, **settings),
        "objective",
    )


def make_low_rank_cv_case(rows, features, responses):
    """The rival is given tau and eight penalties, and solves each fold to a tolerance of 3e-3."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    B = rng.normal(size=(features, 2)) @ rng.normal(size=(2, responses)) / np.sqrt(features)
    Y = X @ B + rng.standard_t(2, (rows, responses))

    def compute_validation_loss(alpha):
        return sum(
            huber(
                1.5,
                Y[test]
                - X[test] @ solve_matrix_elastic_net(X[train], Y[train], alpha, 0.9, 1.5, 3e-3),
            ).sum()
            for train, test in KFold(5).split(X)
        )

    def fit_numpy_cv():
        return solve_matrix_elastic_net(
            X, Y, min(0.6 ** np.arange(8), key=compute_validation_loss), 0.9, 1.5
        )

    model = LowRankHuberRegressor(fit_intercept=False)
    return Case(
        f"low rank, {rows:,} × {features}, {responses} responses, cross-validated",
        Implementation("huberfit", lambda: model.fit(X, Y).coef_.T),
        [Implementation("NumPy FISTA", fit_numpy_cv, target=2)],
        lambda coef: np.linalg.norm(coef - B),
        "coefficient error",
    )


def generate_cases(data_directory):
    yield from generate_kernel_cases()
    for shape in [
        (100_000, 50, 0, 1.0),
        (10_000, 10, 0, 1.0),
        (10_000, 20, 0.95, 0.1),
        (200, 3, 0, 1.0),
    ]:
        yield make_generalized_case(*shape)
    for shape in [
        (10_000, 50, 30, 0.5),
        (500, 100, 100, 0.95),
        (100, 1000, 50, 0.5),
        (100, 10, 5, 0),
        (6000, 6, 8, 0),
    ]:
        yield make_low_rank_case(*shape)
    yield make_low_rank_cv_case(100, 10, 5)
