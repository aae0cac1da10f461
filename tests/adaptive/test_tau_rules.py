"""Each rule solves its defining equations, and "auto" meets its documented accuracy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression

from bench.studies.error_distributions import ERROR_DISTRIBUTIONS
from hard_inputs import INTERCEPT, SLOPES, make_problem
from huberfit import AdaptiveHuberRegressor, KernelHuberRegressor, LowRankHuberRegressor, moment_tau
from huberfit._calibration.intercept import estimate_mean_intercept, solve_censored_equation
from huberfit._calibration.moment_rules import select_lepski_index
from huberfit._linear.residuals import ResidualArray
from huberfit.datasets import load_stackloss


def fit_model(tau, X, y):
    return AdaptiveHuberRegressor(tau).fit(X, y)


def simulate_mean_slope_errors(law, rules, n, run_count):
    rng, errors = np.random.default_rng(7), []
    for _ in range(run_count):
        X, y, slopes = ERROR_DISTRIBUTIONS[law].sample(rng, n)
        errors.append([np.linalg.norm(fit_model(tau, X, y).coef_ - slopes) for tau in rules])
    return np.mean(errors, axis=0)


def test_mad_matches_published_stack_loss_fit():
    model = fit_model("mad", *load_stackloss())
    assert_allclose(model.coef_, [0.82938433, 0.92606597, -0.12784672], atol=1e-7)
    assert_allclose(model.intercept_, -41.02649835, atol=1e-6)


def test_tuning_free_solves_the_censored_equation():
    X, y = make_problem()
    model = fit_model("tuning-free", X, y)
    psi = np.clip(y - model.predict(X), -model.tau_, model.tau_)
    assert_allclose(psi @ psi / model.tau_**2, 6 + np.log(100), rtol=1e-6)
    assert_allclose([psi.sum(), *(psi @ X)], 0, atol=1e-5)


def test_two_step_keeps_the_mad_slopes():
    X, y = make_problem()
    model = fit_model("two-step", X, y)
    assert_allclose(model.coef_, fit_model("mad", X, y).coef_)
    psi = np.clip((y - model.predict(X)) / model.intercept_tau_, -1, 1)
    assert_allclose([psi.sum(), psi @ psi], [0, np.log(100)], atol=1e-8)


@given(st.integers(0, 10**6), st.integers(4, 300), st.sampled_from([0.3, 1, 3]), st.floats(0, 0.4))
def test_censored_equation_matches_brentq(seed, n, df, outlier_fraction):
    rng = np.random.default_rng(seed)
    values = rng.standard_t(df, n) + 1e6 * (rng.random(n) < outlier_fraction)
    residuals, target = ResidualArray(values), np.log(n)
    root = np.exp(
        brentq(lambda t: np.minimum(values**2 / np.exp(2 * t), 1).sum() - target, -30, 99)
    )
    assert_allclose(solve_censored_equation(residuals, target, 1.0)[0], root, rtol=1e-8)
    mean = estimate_mean_intercept(residuals, n, residuals.compute_scale())
    psi = np.clip((values - mean.shift) / mean.tau, -1, 1)
    assert_allclose([psi.sum(), psi @ psi], [0, target], atol=1e-6)


def test_moment_tau_matches_formula():
    errors = np.random.default_rng(0).standard_t(1.5, 500)
    moment = np.mean(np.abs(errors - errors.mean()) ** 1.45)
    assert_allclose(moment_tau(errors, 0.45), (moment * 500 / np.log(500)) ** (1 / 1.45))
    sparse = moment_tau(errors, 3, n_features=1000, multiple=0.5)
    assert_allclose(sparse, 0.5 * errors.std() * np.sqrt(500 / np.log(1000)))
    with pytest.raises(ValueError, match="delta"):
        moment_tau(errors, 0)


@pytest.mark.parametrize(
    ("estimates", "bounds", "expected"),
    [
        ([0, 0.5, 1], [0, 1, 2], 0),
        ([0, 1.5, 1], [9, 1, 2], 1),  # the bound is that of the larger tau
        ([0, 0.5, 2.4], [0, 1, 2], 1),  # every larger tau counts, not only the next
        ([0, 5, 0], [0, 1, 2], 2),
    ],
)
def test_lepski_selects_first_estimate_within_all_later_bounds(estimates, bounds, expected):
    assert select_lepski_index(np.array(estimates)[:, None], bounds) == expected


def test_lepski_tau_is_smallest_whose_fit_is_within_error_bounds():
    X, y = make_problem()
    (n, p), t = (len(y), X.shape[1] + 1), np.log(len(y))
    pilot = fit_model("tuning-free", X, y)
    psi = np.clip(y - pilot.predict(X), -pilot.tau_, pilot.tau_)
    sigmas = np.sqrt(psi @ psi / (n - p)) / 3 * 1.5 ** np.arange(7)
    taus = sigmas * np.sqrt(n / t)
    fitted = np.array([fit_model(tau, X, y).predict(X) for tau in taus])
    # In whitened coordinates, distance is the root mean square difference of the fitted values.
    distances = np.sqrt(np.mean((fitted[:, None] - fitted) ** 2, axis=2))
    whitened = np.linalg.qr(np.column_stack([np.ones(n), X]))[0] * np.sqrt(n)
    bounds = 8 * np.abs(whitened).max() * sigmas * np.sqrt(p * t / n)
    is_admissible = (np.triu(distances) <= bounds).all(axis=1)
    model = fit_model("lepski", X, y)
    assert_allclose(model.tau_, taus[is_admissible].min(), rtol=1e-6)
    assert_allclose(model.predict(X), fitted[is_admissible][0], atol=1e-6)


def test_cv_and_lepski_errors_are_bounded_by_least_squares():
    rules = [np.inf, "cv", "lepski"]
    least_squares, *others = simulate_mean_slope_errors("N(0, 4)", rules, 100, 60)
    assert max(others) < 1.05 * least_squares
    least_squares, *others = simulate_mean_slope_errors("t, 1.5 d.f.", rules, 100, 60)
    assert max(others) < 0.8 * least_squares


@pytest.mark.parametrize(
    ("law", "bound"),
    [("N(0, 4)", 1.05), ("log-normal, σ = 2", 0.7), ("10% of signals flipped", 1.05)],
)
def test_auto_error_is_within_bound_of_best_rule(law, bound):
    auto, *others = simulate_mean_slope_errors(
        law, ["auto", np.inf, "mad", "tuning-free"], 2000, 60
    )
    assert auto < bound * min(others)


@pytest.mark.parametrize(
    "law", ["log-normal, σ = 1", "5% moved by +10⁴", "5% moved by +20", "5% moved by U(0, 10⁴)"]
)
def test_auto_intercept_estimates_mean_without_extreme_outliers(law):
    X, y, _ = ERROR_DISTRIBUTIONS[law].sample(np.random.default_rng(0), 50_000)
    assert abs(fit_model("auto", X, y).intercept_ - 1) < 0.03


@pytest.mark.parametrize(
    ("law", "expected"),
    [("10% of signals flipped", True), ("log-normal, σ = 1", False), ("t₃ × exp(x₁/2)", False)],
)
def test_summary_reports_hausman_test_rejection(law, expected):
    X, y, _ = ERROR_DISTRIBUTIONS[law].sample(np.random.default_rng(0), 2000)
    assert ("tuning-free" in str(fit_model("auto", X, y).summary())) == expected


@pytest.mark.parametrize("tau", ["auto", "mad", "two-step"])
@pytest.mark.parametrize("grouped", [False, True])
def test_exact_fit_with_outliers_recovers_coefficients(tau, grouped):
    X, noisy = make_problem()
    noise = noisy - INTERCEPT - X @ SLOPES
    X = np.sign(X[:, :1]) if grouped else X
    slopes, is_outlier = SLOPES[: X.shape[1]], np.arange(100) % 10 < 3
    model = fit_model(tau, X, INTERCEPT + X @ slopes + is_outlier * noise * (100 if grouped else 1))
    assert_allclose([model.intercept_, *model.coef_], [INTERCEPT, *slopes], atol=1e-8)
    assert model.scale_ == 0
    assert model.converged_
    assert (model.outliers_ == is_outlier).all()
    assert model.clipped_share_ == 0.3


@pytest.mark.parametrize("zero_fraction", [0.55, 0.7, 0.8, 0.97])
@pytest.mark.parametrize("binary", [False, True])
def test_auto_estimates_slopes_of_tied_responses(zero_fraction, binary):
    X, y = make_problem(rows=200)
    y = np.maximum(y - np.quantile(y, zero_fraction), 0)
    y = np.sign(y) if binary else y
    model, least_squares = fit_model("auto", X, y), LinearRegression().fit(X, y)
    assert np.linalg.norm(model.coef_ - least_squares.coef_) < 0.5 * np.linalg.norm(
        least_squares.coef_
    )
    assert "tied" in str(model.summary())


def test_tied_response_fallback_clips_extreme_outliers():
    X, y = make_problem(rows=1000)
    y = np.maximum(y - np.quantile(y, 0.7), 0)
    clean = fit_model("auto", X, y).coef_
    y[:25] = 1e8
    assert np.linalg.norm(fit_model("auto", X, y).coef_ - clean) < 0.3 * np.linalg.norm(clean)


def test_binary_outcome_slope_equals_rate_difference():
    group = np.repeat([0.0, 1.0], 100)
    y = (np.arange(200) % 10 < np.where(group, 8, 2)) * 1.0
    assert_allclose(fit_model("auto", group[:, None], y).coef_, 0.6)


@pytest.mark.parametrize("rows", [23, 30, 40, 50])
def test_auto_matches_least_squares_error_with_few_rows_per_column(rows):
    rng, errors = np.random.default_rng(0), []
    for _ in range(20):
        X, y = rng.normal(size=(rows, 20)), rng.normal(size=rows)
        model = fit_model("auto", X, y)
        assert model.tau_ > 0
        errors.append([np.linalg.norm(each.coef_) for each in (model, fit_model(np.inf, X, y))])
    auto_error, least_squares = np.mean(errors, axis=0)
    assert auto_error < 1.1 * least_squares


def test_named_rules_report_zero_scale_cause():
    X, y = make_problem()
    with pytest.warns(ConvergenceWarning, match="responses are tied"):
        assert not fit_model("mad", X, (y > 6) * 1.0).converged_
    with pytest.warns(ConvergenceWarning, match="few rows"):
        assert not fit_model("two-step", np.hstack([X, X**2, X**3, X**4])[:24], y[:24]).converged_
    with pytest.raises(ValueError, match="no root"):
        fit_model("tuning-free", X[:8], y[:8])


@pytest.mark.parametrize("estimator", [KernelHuberRegressor, LowRankHuberRegressor])
def test_holdout_mad_warns_on_tied_responses_and_clips_extreme_outliers(estimator):
    X, y = make_problem()
    y = np.maximum(y - np.quantile(y, 0.81), 0)
    y[0] = 1e8
    with pytest.warns(ConvergenceWarning, match='tau="mad" collapsed.*responses are tied'):
        model = estimator(tau="mad", alpha=0.01).fit(X, y)
    assert model.tau_ == estimator(tau="auto", alpha=0.01).fit(X, y).tau_
    assert np.abs(model.predict(X)).max() < 2 * y[1:].max()
