"""Formulas and absorbed fixed effects, from a data frame to standard errors."""

from importlib import import_module

import numpy as np
import pandas as pd

from bench.harness import Case, Implementation
from huberfit import AdaptiveHuberRegressor, fit_formula


def make_frame(rows, predictors, firm_count, seed):
    """Every slope is 1. The rows are in random order, and the errors are t with 3 d.f."""
    rng = np.random.default_rng(seed)
    firm, year = rng.integers(firm_count, size=rows), rng.integers(10, size=rows)
    effects = rng.normal(size=firm_count)[firm] + rng.normal(size=10)[year]
    X = rng.normal(size=(rows, predictors)) + effects[:, None] / 2
    frame = pd.DataFrame(X).add_prefix("x")
    terms = " + ".join(frame.columns)
    y = X.sum(axis=1) + effects + rng.standard_t(3, rows)
    return frame.assign(y=y, firm=firm, year=year), terms


def compute_slope_error(coef):
    return np.linalg.norm(coef.filter(regex=r"^x\d+$") - 1)


def fit_and_summarise(*arguments, **options):
    return fit_formula(*arguments, **options).summary().to_frame()["estimate"]


def make_formula_case(rows, predictors, tau):
    frame, terms = make_frame(rows, predictors, 4, seed=31)
    frame["firm"] = frame["firm"].map(dict(enumerate(["north", "east", "south", "west"])))
    formula = f"y ~ {terms} + firm + C(year)"

    def fit_statsmodels():
        return import_module("statsmodels.formula.api").rlm(formula, frame).fit().params

    return Case(
        f'formula, {rows:,} rows, {predictors} numbers and 2 factors, "{tau}"',
        Implementation(
            "huberfit", lambda: fit_and_summarise(formula, frame, AdaptiveHuberRegressor(tau))
        ),
        [Implementation("statsmodels RLM", fit_statsmodels, 10, requirement="statsmodels")],
        compute_slope_error,
        "slope error",
    )


def make_absorbed_case(rows, predictors, firm_count):
    frame, terms = make_frame(rows, predictors, firm_count, seed=32)
    formula = f"y ~ {terms} | firm + year"

    def fit_least_squares(data=frame, **options):
        feols = import_module("pyfixest").feols
        return feols(formula, data, vcov={"CRV1": "firm"}, fixef_rm="none", **options)

    def fit_irls():
        """Huber's weights at the MAD rule, until the slopes change by less than 1e-6."""
        fit, change = fit_least_squares(), np.inf
        while change > 1e-6:
            residuals, previous = np.abs(fit.resid()), fit.coef()
            tau = 1.345 * np.median(residuals) / 0.6745
            fit = fit_least_squares(frame.assign(w=tau / np.maximum(residuals, tau)), weights="w")
            change = np.abs(fit.coef() - previous).max()
        return fit.coef()

    return Case(
        f"absorbed effects, {rows:,} × {predictors}, {firm_count:,} + 10 levels",
        Implementation("huberfit", lambda: fit_and_summarise(formula, frame, cluster="firm")),
        [
            Implementation(
                "pyfixest (least squares)", lambda: fit_least_squares().coef(), 0.33, "pyfixest"
            ),
            Implementation("IRLS around pyfixest", fit_irls, 5, "pyfixest"),
        ],
        compute_slope_error,
        "slope error",
    )


def generate_cases(data_directory):
    yield make_formula_case(100_000, 10, "auto")
    yield make_formula_case(100_000, 10, "mad")
    yield make_absorbed_case(100_000, 10, 5000)
    yield make_absorbed_case(1_000_000, 10, 50_000)
