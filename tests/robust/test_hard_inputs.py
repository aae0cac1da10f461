"""Inputs that make robust fits silently wrong."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hard_inputs
from hard_inputs import EVERY_FIT, INTERCEPT, SLOPES, UNPENALISED, WEIGHTED, make_problem
from huberfit import (
    LTSRegressor,
    MEstimator,
    MMRegressor,
    RANSACRegressor,
    SEstimator,
    TheilSenRegressor,
)
from huberfit.robust.m_estimator import DEFAULT_C

HIGH_BREAKDOWN = [LTSRegressor, SEstimator, MMRegressor, RANSACRegressor]
SEEDED = [*HIGH_BREAKDOWN, TheilSenRegressor]
ESTIMATOR_CLASSES = [MEstimator, *SEEDED]
M_VARIANTS = {
    **{loss: partial(MEstimator, loss) for loss in DEFAULT_C if loss != "huber"},
    **{scale: partial(MEstimator, scale=scale) for scale in ("proposal2", "joint")},
}
# ψ is only asymptotically constant, so outliers of 1e3 and of 1e300 give slightly different fits.
ASYMPTOTIC_LOSSES = ["cauchy", "fair", "pseudo-huber"]


def get_coefficients(model):
    return np.append(model.intercept_, model.coef_)


@pytest.mark.parametrize("check", EVERY_FIT + UNPENALISED + WEIGHTED)
@pytest.mark.parametrize("name", M_VARIANTS)
def test_m_variant_passes_hard_input_check(name, check):
    if check is hard_inputs.check_extreme_response and name in ASYMPTOTIC_LOSSES:
        check = hard_inputs.check_convergence_as_outlier_grows
    if check is hard_inputs.check_ill_conditioned_columns and name == "absolute":
        check = check_absolute_loss_when_ill_conditioned
    check(lambda y_unit: M_VARIANTS[name]())


def check_absolute_loss_when_ill_conditioned(make):
    """At a condition number of 1e10, tau cannot fall below the fitted values' rounding error."""
    X, y = make_problem()
    rotation = np.linalg.qr(np.random.default_rng(1).standard_normal((5, 5)))[0]
    min_loss = np.abs(y - hard_inputs.fit_and_predict(make, X, y)).sum()

    def compute_loss(orders):
        ill_conditioned = (X * np.logspace(0, -orders, 5)) @ rotation
        return np.abs(y - hard_inputs.fit_and_predict(make, ill_conditioned, y)).sum()

    with warnings.catch_warnings(action="error"):
        assert_allclose(compute_loss(5), min_loss, 1e-8)
    with pytest.warns(UserWarning, match="ill-conditioned"):
        assert_allclose(compute_loss(10), min_loss, 1e-4)


@pytest.mark.parametrize("estimator_class", HIGH_BREAKDOWN)
@pytest.mark.parametrize("rows", [100, 2000])
@pytest.mark.parametrize("distance", [10, 1e8, 1e200])
def test_fit_resists_bad_leverage_points(estimator_class, rows, distance):
    X, y = make_problem(rows=rows)
    bad = rows // 10
    X[:bad, : 1 if distance == 10 else 5] += distance
    y[:bad] -= 20
    model = estimator_class().fit(X, y)
    assert_allclose(model.coef_, SLOPES, atol=6 / rows**0.5)
    assert model.outliers_[:bad].all()


def test_theil_sen_is_accurate_with_extreme_leverage_point():
    X, y = make_problem(rows=1000)
    expected = TheilSenRegressor().fit(X, y).coef_
    for distance in (1e2, 1e6, 1e200):
        X[1] = distance
        assert_allclose(TheilSenRegressor().fit(X, y).coef_, expected, atol=0.01)


@pytest.mark.parametrize("estimator_class", [LTSRegressor, SEstimator, MMRegressor])
def test_fit_resists_40_percent_outliers(estimator_class):
    X, y = make_problem(rows=3000)
    y[:1200] = 1e300
    model = estimator_class().fit(X, y)
    assert_allclose(model.coef_, SLOPES, atol=0.2)
    assert np.isfinite(model.summary().se).all()


@pytest.mark.parametrize(
    "estimator_class", [*HIGH_BREAKDOWN, MEstimator, partial(MEstimator, "bisquare")]
)
@pytest.mark.parametrize("rows", [100, 3000])
def test_fit_is_exact_if_most_rows_are_noiseless(estimator_class, rows):
    X, noisy = make_problem(rows=rows)
    noise = np.arange(rows) % 10 < 3
    model = estimator_class().fit(X, np.where(noise, noisy, INTERCEPT + X @ SLOPES))
    assert_allclose(get_coefficients(model), [INTERCEPT, *SLOPES], atol=1e-8)
    assert getattr(model, "scale_", 0) == 0
    assert_array_equal(model.outliers_, noise)


@pytest.mark.parametrize(
    "estimator_class", [*HIGH_BREAKDOWN, MEstimator, partial(MEstimator, "bisquare")]
)
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("zeros", [0.55, 0.8])
def test_tied_responses_give_nonzero_slopes(estimator_class, binary, zeros):
    X, y = make_problem(rows=300)
    y = np.maximum(y - np.quantile(y, zeros), 0)
    y = np.sign(y) if binary else y
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* tied, so the scale")
        model = estimator_class().fit(X, y)
    assert np.corrcoef(model.coef_, SLOPES)[0, 1] > 0.95
    assert model.score(X, y) > 0.15


@pytest.mark.parametrize("estimator_class", [*HIGH_BREAKDOWN, MEstimator])
def test_constant_response_with_outliers_gives_constant_fit(estimator_class):
    X, _ = make_problem()
    y = np.r_[np.full(10, 1e6), np.full(90, 3.7)]
    with pytest.warns(UserWarning, match="count as outliers"):
        model = estimator_class().fit(X, y)
    assert_allclose(get_coefficients(model), [3.7, 0, 0, 0, 0, 0], atol=1e-9)


def test_theil_sen_warns_on_tied_responses():
    X, y = make_problem()
    with pytest.warns(UserWarning, match="tied"):
        TheilSenRegressor().fit(X[:, :1], y > np.quantile(y, 0.8))


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_wide_data_is_interpolated_with_warning(estimator_class):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20, 50)), rng.standard_normal(20)
    with pytest.warns(UserWarning, match="rank"):
        assert_allclose(estimator_class().fit(X, y).predict(X), y, atol=1e-8)


@pytest.mark.parametrize("estimator_class", SEEDED)
@pytest.mark.parametrize("rows", [200, 3000])
def test_fit_recovers_rare_indicator_levels(estimator_class, rows):
    rng = np.random.default_rng(rows)
    level = np.r_[1, 2, 2, 2, np.full(8, 3), rng.choice([0, 4, 5], rows - 12)]
    X = np.column_stack([rng.integers(3, size=rows), level[:, None] == np.arange(1, 6)])
    truth = np.array([1.0, 5, -5, 3, 2, -2])
    y = X @ truth + 0.1 * rng.standard_normal(rows)
    y[[4, 5, *range(20, 20 + rows // 20)]] += 30
    # A quarter of level 3 is outliers, which exceeds the breakdown point of Theil-Sen.
    tolerance = 2 if estimator_class is TheilSenRegressor else 0.6
    for seed in range(3):
        assert_allclose(estimator_class(random_state=seed).fit(X, y).coef_, truth, atol=tolerance)


@pytest.mark.parametrize("estimator_class", HIGH_BREAKDOWN)
def test_fit_resists_leverage_points_with_many_levels(estimator_class):
    rng = np.random.default_rng(0)
    level = np.arange(700) % 25
    X = np.column_stack([rng.standard_normal((700, 2)), level[:, None] == np.arange(1, 25)])
    truth = X @ rng.normal(0, 3, 26)
    y, bad = truth + rng.standard_normal(700), rng.random(700) < 0.2
    X[bad, 0] += 30
    y[bad] = -500
    assert_allclose(estimator_class().fit(X, y).predict(X[~bad]), truth[~bad], atol=1.6)


@pytest.mark.parametrize("estimator_class", SEEDED)
@pytest.mark.parametrize("rows", [100, 5000])
def test_result_is_independent_of_thread_count(estimator_class, rows):
    X, y = make_problem(rows=rows)
    first, *others = (
        estimator_class(random_state=3, n_jobs=jobs).fit(X, y) for jobs in (None, 1, 3)
    )
    for other in others:
        assert_array_equal(get_coefficients(other), get_coefficients(first))


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_fit_accepts_one_column_without_intercept(estimator_class):
    X, _ = make_problem()
    y = 2 * X[:, 0] + 0.1 * X[:, 1]
    model = estimator_class(fit_intercept=False).fit(X[:, :1], y)
    assert model.coef_.shape == (1,)
    assert model.intercept_ == 0
    assert_allclose(model.predict([[1.0]]), 2, atol=0.06)


@pytest.mark.parametrize("estimator_class", [MEstimator, *HIGH_BREAKDOWN])
def test_fit_handles_weights_spanning_twelve_orders(estimator_class):
    X, y = make_problem(rows=400)
    weights = np.logspace(-6, 6, len(y))
    model = estimator_class().fit(X, y, weights)
    counts = weights * getattr(model, "weights_", getattr(model, "inlier_mask_", None))
    rows = np.column_stack([np.ones(len(y)), X]) * np.sqrt(counts)[:, None]
    assert_allclose(
        get_coefficients(model), np.linalg.lstsq(rows, y * np.sqrt(counts))[0], atol=1e-6
    )


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_pickle_preserves_feature_names_and_summary(estimator_class):
    X, y = make_problem()
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = estimator_class().fit(frame, y)
    serialised = pickle.dumps(model)
    copy = pickle.loads(serialised)
    assert list(copy.feature_names_in_) == list("abcde")
    assert_array_equal(copy.predict(frame), model.predict(frame))
    assert y[3].tobytes() not in serialised
    if hasattr(model, "summary"):
        assert str(copy.summary()) == str(model.summary())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MEstimator("tukey"), "loss must be one of"),
        (MEstimator(c=-1), "c must be"),
        (MEstimator("hampel", c=2), "three knots"),
        (MEstimator("hampel", c=(2, 8, 4)), "corners"),
        (MEstimator("bisquare", scale="joint"), "joint"),
        (MEstimator(scale=0), "scale must be"),
        (LTSRegressor(h=10), "h must lie between 50 and 100"),
        (SEstimator(breakdown=0.7), "breakdown"),
        (MMRegressor(efficiency=0.2), "efficiency"),
        (MMRegressor(max_trials=0), "max_trials"),
        (RANSACRegressor(min_samples=101), "min_samples"),
        (RANSACRegressor(residual_threshold=1e-9), "no consensus"),
        (TheilSenRegressor(n_subsamples=3), "n_subsamples"),
    ],
)
def test_invalid_parameter_raises_named_error(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*make_problem())


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(30, 900),
    y_power=st.integers(-12, 12),
    x_power=st.integers(-12, 12),
    shift=st.floats(-1e4, 1e4),
)
def test_fit_is_affine_equivariant(estimator_class, seed, rows, y_power, x_power, shift):
    X, y = make_problem(seed, rows)
    transformed_x, unit = (X + shift) * np.logspace(0, x_power, 5), 10.0**y_power
    predictions = (
        estimator_class().fit(transformed_x, (y - shift) * unit).predict(transformed_x) / unit
        + shift
    )
    assert_allclose(predictions, estimator_class().fit(X, y).predict(X), atol=1e-5)


@pytest.mark.parametrize("estimator_class", [LTSRegressor, SEstimator, MMRegressor])
@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    bad=st.integers(1, 70),
    power=st.integers(3, 150),
    has_leverage=st.booleans(),
)
def test_fit_resists_outliers_of_any_magnitude(estimator_class, seed, bad, power, has_leverage):
    X, y = make_problem(seed, 200)
    y[:bad] = 10.0**power
    X[:bad, 0] += has_leverage * 10.0 ** (power / 2)
    assert_allclose(estimator_class().fit(X, y).coef_, SLOPES, atol=0.8)
