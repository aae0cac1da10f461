"""Bad responses, awkward units and degenerate designs, through fit_many."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator

import hard_inputs
from huberfit import fit_many


class BatchEstimator(BaseEstimator):
    """One response of a tested batch, as an estimator for the shared input checks."""

    def __init__(self, weighted):
        self.weighted = weighted

    def fit(self, X, y):
        weights = np.ones(len(y)) if self.weighted else None
        fits = fit_many(X, np.column_stack([y[::-1], y]), test=2, precision_weights=weights)
        self.coef_, self.intercept_ = fits.coef[1], fits.intercept[1]
        return self

    def predict(self, X):
        return X @ self.coef_ + self.intercept_

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "check",
    [
        check
        for check in hard_inputs.EVERY_FIT + hard_inputs.UNPENALISED
        if check is not hard_inputs.check_non_finite_values  # those of Y get a status instead
    ],
)
def test_passes_shared_input_checks(check, weighted):
    check(lambda y_unit: BatchEstimator(weighted))


def test_invalid_responses_get_status_without_affecting_others():
    X, y = hard_inputs.make_problem()
    rows = np.arange(len(y))
    responses = [
        ("ok", y),
        ("ok", np.where(rows == 7, 1e300, y)),
        ("collapsed", np.where(rows < 85, 0, y)),
        ("collapsed", np.full(len(y), 3.7)),
        ("collapsed", np.zeros(len(y))),
        ("collapsed", 0.1 + X @ hard_inputs.SLOPES),
        ("collapsed", np.where(rows < 70, X @ hard_inputs.SLOPES, y)),
        ("not_finite", np.where(rows == 7, -np.inf, y)),
        ("too_few_samples", np.full(len(y), np.nan)),
        ("too_few_samples", np.where(rows < 6, y, np.nan)),
        ("too_few_samples", np.where(rows < 1, y, np.nan)),
    ]
    statuses, columns = zip(*responses, strict=True)
    fits = fit_many(X, np.column_stack(columns), test=0)
    assert list(fits.status) == list(statuses)
    for values in (fits.pvalue, fits.qvalue, fits.statistic, fits.neg_log10_p, fits.se[:, 0]):
        assert_array_equal(np.isfinite(values), fits.status == "ok")
    assert fits.pvalue[0] == fit_many(X, y, test=0).pvalue[0]
    assert_allclose(fits.coef[6], hard_inputs.SLOPES, atol=1e-9)


@pytest.mark.parametrize("tau", ["mad", "tuning-free", 1.0, np.inf])
@pytest.mark.parametrize("weighted", [False, True])
def test_rounding_error_is_never_tested(tau, weighted):
    X, _ = hard_inputs.make_problem()
    exact = [np.full(100, 0.1), 1e9 + 0.1 * X[:, 1], X[:, 1] / 3 - X[:, 2], X[:, 0] / 7]
    weights = np.linspace(1, 2, 100) if weighted else None
    fits = fit_many(X, np.column_stack(exact), test=0, tau=tau, precision_weights=weights)
    assert set(fits.status) == {"collapsed"}
    assert np.isnan(fits.pvalue).all()


@pytest.mark.parametrize("zeros", [0.5, 0.6, 0.7, 0.9])
def test_zero_inflated_responses_are_collapsed_or_calibrated(zeros):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(60) % 2, rng.standard_normal(60)])
    Y = rng.lognormal(size=(60, 1500)) * (rng.random((60, 1500)) > zeros)
    fits = fit_many(X, Y, test=0)
    assert set(fits.status) <= {"ok", "collapsed"}
    assert np.mean(fits.pvalue < 0.01) < 0.02


def test_missing_group_is_not_estimated():
    group = np.arange(60) % 3
    X = np.column_stack([group == 1, group == 2, np.linspace(0, 1, 60)])
    Y = np.random.default_rng(0).standard_normal((60, 3))
    Y[group[:, None] == np.arange(3)] = np.nan
    fits = fit_many(X, Y, test=0)
    assert list(fits.status) == ["untestable", "untestable", "aliased"]
    assert_array_equal(np.isnan(fits.coef), [[1, 1, 0], [1, 0, 0], [0, 1, 0]])
    alone = fit_many(X[group < 2][:, [0, 2]], Y[group < 2, 2], test=0)
    assert_allclose(fits.pvalue, [np.nan, np.nan, alone.pvalue[0]], rtol=1e-5)
    assert np.isfinite(fit_many(X, Y[:, 0], contrast=[1, -1, 0]).pvalue).all()


def test_rank_deficient_design_tests_only_estimable_contrasts():
    X, y = hard_inputs.make_problem()
    doubled = np.column_stack([X, X[:, 2]])
    with pytest.raises(ValueError, match=r"'x5'.*confounded"):
        fit_many(doubled, y, test=2)
    with pytest.warns(UserWarning, match="'x5'"):
        assert_allclose(fit_many(doubled, y, test=3).pvalue, fit_many(X, y, test=3).pvalue, 1e-5)


def test_near_saturated_model_falls_back_to_least_squares():
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((9, 6)), rng.standard_normal((9, 200))
    fits = fit_many(X, Y, test=0)
    assert set(fits.status) == {"ok", "least_squares"}
    assert np.isfinite(fits.pvalue).all()
    is_least_squares = np.isinf(fits.tau)
    assert_allclose(
        fits.coef[is_least_squares], fit_many(X, Y, tau=np.inf).coef[is_least_squares], atol=1e-9
    )


def test_fewer_values_than_columns_gives_too_few_samples():
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((400, 140)), rng.standard_normal((400, 2))
    Y[100:, 0] = np.nan
    fits = fit_many(X, Y, test=0)
    assert list(fits.status) == ["too_few_samples", "ok"]
    assert np.isnan(fits.coef[0]).all()


def test_extreme_tau_gives_least_squares_or_least_absolute_deviations():
    X, y = hard_inputs.make_problem()
    huge, infinite = (fit_many(X, y, test=2, tau=tau) for tau in (1e12, np.inf))
    assert_allclose([huge.coef, huge.se], [infinite.coef, infinite.se], rtol=1e-6)
    tiny = fit_many(X, y, tau=1e-6)
    assert np.sum(np.abs(y - tiny.intercept - X @ tiny.coef[0]) <= 1e-6) == 6


def test_empty_batch_returns_empty_result():
    fits = fit_many(hard_inputs.make_problem()[0], np.empty((100, 0)), test=0)
    assert fits.coef.shape == (0, 5)
    assert fits.to_frame().empty


@given(
    seed=st.integers(0, 1000),
    rows=st.sampled_from([12, 45, 150]),
    y_power=st.integers(-150, 150),
    x_power=st.integers(-12, 12),
    offset=st.sampled_from([0, 1e6]),
    weighted=st.booleans(),
)
def test_units_offsets_and_order_do_not_change_the_test(
    seed, rows, y_power, x_power, offset, weighted
):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.arange(rows) % 2, rng.standard_normal((rows, 2))])
    Y = X[:, :1] + rng.standard_t(2, (rows, 4))
    weights = rng.uniform(0.2, 3, rows) if weighted else np.ones(rows)
    expected = fit_many(X, Y, test=0, precision_weights=weights if weighted else None)
    order, y_unit, x_unit = rng.permutation(rows), -(10.0**y_power), 10.0**x_power
    moved = fit_many(
        x_unit * (X[order, ::-1] + offset),
        y_unit * (Y[order] + offset),
        test=2,
        precision_weights=7 * weights[order] if weighted else None,
    )
    assert_allclose(-moved.statistic, expected.statistic, rtol=1e-4, atol=1e-5)
    assert_allclose(moved.coef[:, ::-1] * x_unit / y_unit, expected.coef, atol=1e-5)
