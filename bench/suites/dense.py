"""Unpenalised and ridge Huber regression.

Rivals choose tau differently, so each result is evaluated at the tau of its fit: the error is
‖Pψ(r)‖ / ‖ψ(r)‖, where P projects onto the columns.
"""

import warnings
from importlib import import_module

import numpy as np
from scipy import sparse
from sklearn.linear_model import HuberRegressor
from sklearn.model_selection import GridSearchCV

from bench.baselines.irls import solve_irls
from bench.harness import Case, Implementation, RImplementation
from bench.suites._geuvadis import read_adjusted_windows
from huberfit import AdaptiveHuberRegressor
from huberfit.adaptive import RankWarning
from huberfit.datasets import load_stackloss, make_regression


def compute_optimality_error(X, y, coef, tau, inlier_weights=1.0, scales=1.0, weights=None):
    X = X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)
    design = np.column_stack([np.ones(len(X)), X]) / np.reshape(scales, (-1, 1))
    residuals = np.asarray(y) / scales - design @ coef
    tau = tau or 1.345 * np.median(np.abs(residuals)) / 0.6744897501960817
    sqrt_weights = np.sqrt(inlier_weights * (np.ones(len(X)) if weights is None else weights))
    psi, design = sqrt_weights * np.clip(residuals, -tau, tau), sqrt_weights[:, None] * design
    return np.linalg.norm(design @ np.linalg.lstsq(design, psi)[0]) / np.linalg.norm(psi)


def make_dense_case(
    name, X, y, tau="mad", weights=None, targets=None, rivals="sklearn numpy renewable"
):
    options = {} if weights is None else {"sample_weight": weights}
    fixed_tau = None if isinstance(tau, str) else tau
    fitted_tau = fixed_tau or AdaptiveHuberRegressor(tau=tau).fit(X, y, **options).tau_

    def fit_huberfit():
        fit = AdaptiveHuberRegressor(tau=tau).fit(X, y, **options)
        # "auto" reweights the rows and then adjusts the intercept; this evaluates its Huber fit.
        coef = np.r_[fit.intercept_ + fit.clip_centre_, fit.coef_]
        return coef, fit.tau_, fit.inlier_weights_, fit.relative_scales_

    def fit_scikit_learn():
        fit = HuberRegressor(alpha=0).fit(X, y, **options)
        return np.r_[fit.intercept_, fit.coef_], fit.epsilon * fit.scale_

    def fit_grid_search():
        grid = GridSearchCV(HuberRegressor(alpha=0), {"epsilon": [1.35, 3, 10]}, cv=3)
        fit = grid.fit(X, y).best_estimator_
        return np.r_[fit.intercept_, fit.coef_], fit.epsilon * fit.scale_

    def fit_renewable_huber():
        model = import_module("renewable_huber").RenewableHuberRegressor
        fit = model(tau=fitted_tau, backend="native_cpu", n_jobs=1).fit(X, y, **options)
        return np.r_[fit.intercept_, fit.coef_], fitted_tau

    def fit_statsmodels():
        sm = import_module("statsmodels.api")
        return sm.RLM(y, sm.add_constant(X)).fit().params, None

    implementations = {
        "sklearn": Implementation("scikit-learn HuberRegressor", fit_scikit_learn),
        "search": Implementation("GridSearchCV(HuberRegressor)", fit_grid_search),
        "numpy": Implementation("NumPy IRLS", lambda: (solve_irls(X, y, fixed_tau), fixed_tau)),
        "renewable": Implementation(
            "renewable-huber, native (tau given)",
            fit_renewable_huber,
            requirement="renewable_huber",
        ),
        "statsmodels": Implementation(
            "statsmodels RLM", fit_statsmodels, requirement="statsmodels"
        ),
        "rlm": RImplementation(
            "MASS::rlm",
            "MASS",
            "rlm(cbind(1, X), y)",
            {"X": X, "y": y},
            compute_error=lambda coef: compute_optimality_error(X, y, coef, None),
        ),
    }
    for rival, target in (targets or {}).items():
        implementations[rival].target = target
    return Case(
        name,
        Implementation("huberfit", fit_huberfit),
        [implementations[rival] for rival in rivals.split()],
        lambda result: compute_optimality_error(X, y, *result, weights=weights),
        "optimality",
    )


def simulate_regression(rows, features, **options):
    return make_regression(
        rows, features, **{"correlation": 0.5, "errors": "t2.1", "seed": 11} | options
    )[:2]


def generate_cases(data_directory):
    all_rivals = "sklearn numpy renewable statsmodels rlm"
    X, y = simulate_regression(100_000, 50)
    targets = {"sklearn": 12, "numpy": 7, "renewable": 3}
    yield make_dense_case(
        "100,000 × 50, mad", X, y, targets=targets, rivals="sklearn numpy renewable rlm"
    )
    yield make_dense_case(
        "100,000 × 50, mad, Fortran order", np.asfortranarray(X), y, targets=targets
    )
    yield make_dense_case(
        "100,000 × 50, auto", X, y, "auto", targets={"sklearn": 8}, rivals="sklearn renewable"
    )
    rng = np.random.default_rng(11)
    skewed = X.sum(axis=1) + (rng.lognormal(size=len(X)) - np.exp(0.5)) * np.exp(X[:, 0] / 2)
    name = "100,000 × 50, auto, log-normal errors of unequal spread"
    yield make_dense_case(name, X, skewed, "auto", targets={"sklearn": 3}, rivals="sklearn")
    yield make_dense_case(
        "500 × 10, mad", *simulate_regression(500, 10), targets={"sklearn": 12}, rivals=all_rivals
    )
    yield make_dense_case("500 × 10, auto", *simulate_regression(500, 10), "auto")
    yield make_dense_case("stack loss, 21 × 3, mad", *load_stackloss(), rivals=all_rivals)
    yield make_dense_case(
        "1,000,000 × 5, mad", *simulate_regression(1_000_000, 5), rivals="numpy renewable"
    )
    yield make_dense_case("3,000 × 400, mad", *simulate_regression(3000, 400))

    rng = np.random.default_rng(12)
    X, y = simulate_regression(30_000, 30)
    yield make_dense_case("30,000 × 30, float32", X.astype(np.float32), y.astype(np.float32))
    yield make_dense_case("30,000 × 30, data frame", import_module("pandas").DataFrame(X), y)
    yield make_dense_case(
        "30,000 × 30, weighted",
        X,
        y,
        weights=rng.uniform(0.2, 5, len(y)),
        rivals="sklearn renewable",
    )
    yield make_dense_case("30,000 × 30, 30% outliers", X, y + 50 * (rng.random(len(y)) < 0.3))
    yield make_dense_case("30,000 × 30, tau = 0.001", X, y, 1e-3, rivals="numpy renewable")
    yield make_dense_case(
        "30,000 × 30, correlation 0.95", *simulate_regression(30_000, 30, correlation=0.95)
    )
    yield make_dense_case(
        "30,000 × 30, log-normal errors", *simulate_regression(30_000, 30, errors="lognormal2")
    )
    for rule in ["tuning-free", "two-step", "lepski"]:
        yield make_dense_case(f"30,000 × 30, {rule}", X, y, rule, rivals="sklearn")
    yield make_dense_case("30,000 × 30, cv", X, y, "cv", rivals="search")
    yield make_dense_case(
        "200,000 × 3, auto", *simulate_regression(200_000, 3, errors="normal"), "auto"
    )
    X, y = simulate_regression(100, 3)
    yield make_dense_case("100 × 3, auto", X, y, "auto")
    yield make_dense_case(
        "100 × 3, auto, 30% outliers", X, y + 50 * (rng.random(100) < 0.3), "auto"
    )
    X = sparse.random_array((20_000, 300), density=0.02, format="csr", random_state=rng)
    y = X @ rng.normal(size=300) + rng.standard_t(2.1, 20_000)
    yield make_dense_case("20,000 × 300, 2% dense", X, y, rivals="sklearn")
    if data_directory is not None:
        yield from generate_real_data_cases(data_directory)


def generate_real_data_cases(data_directory):
    pd = import_module("pandas")
    for name, response in [("hbk", "Y"), ("duncan", "prestige"), ("agresti_crime", "MR")]:
        table = pd.read_csv(data_directory / name / f"{name}.csv").select_dtypes("number")
        yield make_dense_case(
            f"{name}, auto", table.drop(columns=response), table[response].to_numpy(), "auto"
        )
    dosages, expression = next(read_adjusted_windows(data_directory))
    X = dosages[:, :80].astype(float)
    name = f"GEUVADIS, 358 × 80 genotypes of rank {np.linalg.matrix_rank(X)}, auto"
    with warnings.catch_warnings(action="ignore", category=RankWarning):
        yield make_dense_case(name, X, expression, "auto", rivals="sklearn renewable")
