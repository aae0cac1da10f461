"""Means and covariances, standard errors, the bootstrap and prediction."""

from importlib import import_module

import numpy as np
from sklearn.linear_model import HuberRegressor

from bench.harness import Case, Implementation, RImplementation
from huberfit import AdaptiveHuberRegressor, huber_cov, huber_mean
from huberfit.datasets import make_regression


def make_mean_case(rows, columns):
    values = np.random.default_rng(rows).standard_t(2.1, (rows, columns))

    def fit_statsmodels():
        return import_module("statsmodels.robust.scale").Huber(maxiter=200)(values)[0]

    call = "apply(X, 2, function(x) huberM(x)$mu)"
    return Case(
        f"huber_mean, {rows:,} × {columns:,}",
        Implementation("huberfit", lambda: huber_mean(values)),
        [
            Implementation("statsmodels Huber", fit_statsmodels, 2, requirement="statsmodels"),
            RImplementation("huberM", "robustbase", call, {"X": values}, result="fit", target=2),
        ],
    )


def make_covariance_case(rows, columns):
    values = np.random.default_rng(rows).standard_t(5, (rows, columns)) * np.sqrt(3 / 5)
    rivals = [Implementation("np.cov (not robust)", lambda: np.cov(values, rowvar=False))]
    if rows > 10 * columns:
        call = "covOGK(X, sigmamu = scaleTau2)"
        rivals.append(
            RImplementation("covOGK", "robustbase", call, {"X": values}, "fit$cov", target=2)
        )
    return Case(
        f"huber_cov, {rows:,} × {columns:,}",
        Implementation("huberfit", lambda: huber_cov(values)),
        rivals,
        lambda estimate: np.sqrt(np.mean((np.ravel(estimate) - np.eye(columns).ravel()) ** 2)),
        "RMSE",
    )


def make_summary_case(rows, features):
    X, y, _ = make_regression(rows, features, errors="t2.1", seed=21)

    def fit_statsmodels():
        sm = import_module("statsmodels.api")
        return sm.RLM(y, sm.add_constant(X)).fit().bse

    call, arrays = "summary(rlm(cbind(1, X), y))", {"X": X, "y": y}
    return Case(
        f"fit and summary, {rows:,} × {features}",
        Implementation("huberfit", lambda: AdaptiveHuberRegressor().fit(X, y).summary()),
        [
            Implementation("statsmodels RLM", fit_statsmodels, 2, requirement="statsmodels"),
            RImplementation("MASS::rlm", "MASS", call, arrays, result="coef(fit)[, 2]", target=2),
        ],
    )


def make_bootstrap_case(rows, features, draw_count=200):
    X, y, _ = make_regression(rows, features, errors="t2.1", seed=22)
    model = AdaptiveHuberRegressor().fit(X, y)
    call = f'replicate({draw_count}, coef(rlm(cbind(1, X), y, rexp({rows}), wt.method = "case")))'
    return Case(
        f"bootstrap, {rows:,} × {features}, {draw_count} draws",
        Implementation("huberfit", lambda: model.bootstrap(draw_count)),
        [RImplementation("MASS::rlm", "MASS", call, {"X": X, "y": y}, result="fit", target=2)],
    )


def make_predict_case(rows, features):
    X, y, _ = make_regression(rows, features, seed=23)
    huberfit_model, rival_model = (
        estimator_class().fit(X[:500], y[:500])
        for estimator_class in (AdaptiveHuberRegressor, HuberRegressor)
    )
    return Case(
        f"predict, {rows:,} × {features}",
        Implementation("huberfit", lambda: huberfit_model.predict(X)),
        [Implementation("scikit-learn HuberRegressor", lambda: rival_model.predict(X), 2)],
    )


def generate_cases(data_directory):
    yield from [make_mean_case(1_000_000, 1), make_mean_case(50, 5000), make_mean_case(100, 1)]
    yield from [make_covariance_case(20_000, 20), make_covariance_case(200, 2000)]
    yield from [
        make_summary_case(50, 3),
        make_summary_case(2000, 10),
        make_summary_case(50_000, 40),
    ]
    yield from [make_bootstrap_case(100, 3), make_bootstrap_case(5000, 10)]
    yield from [make_predict_case(100, 5), make_predict_case(200_000, 50)]
