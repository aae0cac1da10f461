"""The dense estimator against independent solvers, and on hard inputs."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression, QuantileRegressor, Ridge

import hard_inputs
from hard_inputs import EVERY_FIT, SLOPES, UNPENALISED, WEIGHTED, make_problem
from huberfit import AdaptiveHuberRegressor
from huberfit.adaptive import RankWarning

RULES = ["auto", "mad", "tuning-free", "two-step", "cv", "lepski"]
# Folds split the repeats of a row.
EXCLUDED_CASES = {("cv", hard_inputs.check_integer_weights)}
HARD_CASES = [
    (tau, check)
    for tau in [*RULES, 1.5]
    for check in EVERY_FIT + UNPENALISED + WEIGHTED
    if (tau, check) not in EXCLUDED_CASES
]


def solve_with_cvxpy(X, y, tau, weights, alpha=0.0):
    slopes, intercept = cp.Variable(X.shape[1]), cp.Variable()
    loss = weights / weights.sum() @ cp.huber(y - X @ slopes - intercept, tau) / 2
    cp.Problem(cp.Minimize(loss + alpha / 2 * cp.sum_squares(slopes))).solve(cp.CLARABEL)
    return np.append(intercept.value, slopes.value)


def get_coefficients(model):
    return np.append(model.intercept_, model.coef_)


@pytest.mark.parametrize(("tau", "check"), HARD_CASES)
def test_estimator_passes_hard_input_check(tau, check):
    check(lambda unit: AdaptiveHuberRegressor(tau if isinstance(tau, str) else tau * unit))


@pytest.mark.parametrize("solver", ["auto", "irls"])
@pytest.mark.parametrize("alpha", [0.0, 0.3])
@pytest.mark.parametrize("tau", [0.7, "auto"])
def test_slopes_are_the_optimum_at_the_reported_tau(tau, alpha, solver):
    X, y = make_problem()
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    model = AdaptiveHuberRegressor(tau, alpha=alpha, solver=solver).fit(X, y, weights)
    assert_allclose(model.coef_, solve_with_cvxpy(X, y, model.tau_, weights, alpha)[1:], atol=1e-5)


def test_extreme_tau_matches_least_squares_and_quantile_regression():
    X, y = make_problem()
    for tau, alpha, expected in [
        (np.inf, 0, LinearRegression()),
        (1e12, 0.2, Ridge(0.2 * len(y))),
        (1e-6, 0, QuantileRegressor(alpha=0)),
    ]:
        model = AdaptiveHuberRegressor(tau, alpha=alpha).fit(X, y)
        assert_allclose(get_coefficients(model), get_coefficients(expected.fit(X, y)), atol=1e-5)


def test_fit_handles_weights_spanning_twelve_orders():
    X, y = make_problem()
    weights = np.logspace(-6, 6, len(y))
    model = AdaptiveHuberRegressor().fit(X, y, weights)
    psi = np.clip(y - model.predict(X) - model.clip_centre_, -model.tau_, model.tau_)
    assert model.tau_ > 0.01
    assert_allclose((weights * psi) @ X / (weights @ np.abs(psi)), 0, atol=1e-6)


@pytest.mark.parametrize("tau", ["mad", "tuning-free", 0.9])
def test_precision_weights_scale_the_rows(tau):
    X, y = make_problem()
    root = np.random.default_rng(0).uniform(0.3, 3, len(y))
    model = AdaptiveHuberRegressor(tau).fit(X, y, precision_weights=root**2)
    scaled = AdaptiveHuberRegressor(tau, fit_intercept=False)
    scaled.fit(root[:, None] * np.column_stack([np.ones(len(y)), X]), root * y)
    assert_allclose(get_coefficients(model), scaled.coef_, atol=1e-6)
    assert_allclose(model.conf_int(), scaled.conf_int(), atol=1e-6)


def test_auto_is_invariant_to_precision_weight_scale_and_zero_weight_rows():
    X, y = make_problem()
    precisions = np.random.default_rng(0).uniform(0.1, 9, len(y)) * (np.arange(len(y)) >= 10)
    model = AdaptiveHuberRegressor().fit(X, y, precision_weights=1e4 * precisions)
    expected = AdaptiveHuberRegressor().fit(X[10:], y[10:], precision_weights=precisions[10:])
    assert_allclose(model.conf_int(), expected.conf_int(), atol=1e-6)


def test_row_attributes_match_slope_fit_residuals():
    X, y = make_problem()
    model = AdaptiveHuberRegressor().fit(X, y)
    magnitudes = np.abs(y - model.predict(X) - model.clip_centre_)
    assert_array_equal(model.clipped_, magnitudes > model.tau_)
    assert_array_equal(model.outliers_, magnitudes > 3 * model.scale_)
    assert_allclose(model.weights_, np.minimum(1, model.tau_ / magnitudes))
    assert_allclose(model.clipped_share_, model.clipped_.mean())


@pytest.mark.parametrize("shape", [(20, 50), (40, 300)])
def test_fit_handles_fewer_rows_than_columns(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    with pytest.warns(RankWarning, match="cannot determine"):
        assert_allclose(AdaptiveHuberRegressor().fit(X, y).predict(X), y, atol=1e-6)
    ridge = AdaptiveHuberRegressor(alpha=0.5).fit(X, y)
    assert_allclose(
        ridge.coef_, solve_with_cvxpy(X, y, ridge.tau_, np.ones(len(y)), 0.5)[1:], atol=1e-5
    )


def test_rank_warning_names_aliased_column():
    X, y = make_problem()
    frame = pd.DataFrame(X, columns=list("abcde")).assign(twin=X[:, 1])
    with pytest.warns(RankWarning, match="rank 6, not 7.*twin"):
        model = AdaptiveHuberRegressor().fit(frame, y)
    assert model.rank_ == 6
    assert np.isnan(model.conf_int()[-1]).all()
    assert_allclose(model.conf_int()[:-1], AdaptiveHuberRegressor().fit(X, y).conf_int())


def test_fit_handles_wide_sparse_matrix():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 1100), density=0.01, random_state=rng, format="csr")
    y = X @ rng.normal(size=1100) + rng.standard_t(3, 3000)
    model = AdaptiveHuberRegressor(alpha=1e-3).fit(X, y)
    psi = np.clip(y - model.predict(X) - model.clip_centre_, -model.tau_, model.tau_)
    assert_allclose(X.T @ psi / len(y), 1e-3 * model.coef_, atol=1e-8)


@pytest.mark.parametrize("leverage", ["truncate", "filter"])
def test_leverage_guards_resist_outlying_rows(leverage):
    X, y = make_problem(rows=400)
    X[:8, 0] += 1000
    model = AdaptiveHuberRegressor(leverage=leverage).fit(X, y)
    assert np.abs(model.coef_ - SLOPES).max() < 0.4
    assert_allclose(model.mean_interval(X).mean(axis=1), model.predict(X), atol=1e-9)
    unguarded = model.set_params(leverage=None).fit(X, y)
    assert np.abs(unguarded.coef_ - SLOPES).max() > 1.5
    assert_allclose(unguarded.predict(X), X @ unguarded.coef_ + unguarded.intercept_)


@pytest.mark.parametrize(
    "option",
    [
        {"tau": 0},
        {"tau": "MAD"},
        {"alpha": -1},
        {"solver": "cd"},
        {"leverage": "clip"},
        {"fit_intercept": "no"},
    ],
)
def test_invalid_option_error_names_parameter(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        AdaptiveHuberRegressor(**option).fit(*make_problem())


@pytest.mark.parametrize("non_finite_value", [np.nan, np.inf])
@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, sparse.csr_array])
def test_predict_rejects_non_finite_value_in_zero_coef_column(convert, non_finite_value):
    X, y = make_problem()
    model = AdaptiveHuberRegressor().fit(X, y)
    model.coef_[2], X[7, 2] = 0, non_finite_value
    with pytest.raises(ValueError, match="Input X contains"):
        model.predict(convert(X))


@pytest.mark.parametrize("rows", [100, 40_000])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_data_frames_preserve_feature_names(library, rows):
    X, y = make_problem(rows=rows)
    X[:, 0], X[:, 1] = X[:, 0].round(), X[:, 1] > 0
    columns = dict(zip("abcde", X.T, strict=True))
    columns["a"], columns["b"] = columns["a"].astype(int), columns["b"].astype(bool)
    frame_library = pytest.importorskip(library)
    frame = frame_library.DataFrame(columns)
    model = AdaptiveHuberRegressor().fit(frame, frame_library.Series(y))
    assert_allclose(model.predict(frame), AdaptiveHuberRegressor().fit(X, y).predict(X), atol=1e-7)
    assert list(model.feature_names_in_) == list("abcde")
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("bacde")])
