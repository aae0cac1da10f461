"""Inputs that make robust regressions silently wrong, as checks for any linear estimator.

Each check takes `make(y_unit)`, which returns a new estimator whose tau and penalty, if it is given
any, are multiplied by `y_unit`. `test_every_estimator.py` shows their use.
"""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

SLOPES = np.array([2.0, -1.0, 0.0, 0.0, 3.0])
INTERCEPT = 1.5
TOLERANCES = {"rtol": 1e-5, "atol": 1e-5}


def make_problem(seed=0, rows=100):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, len(SLOPES)))
    return X, INTERCEPT + X @ SLOPES + rng.standard_t(3, rows)


def fit_and_predict(make, X, y, y_unit=1.0, **options):
    return make(y_unit).fit(X, y, **options).predict(X)


def check_y_scale_equivariance(make):
    X, y = make_problem()
    expected = fit_and_predict(make, X, y)
    for unit in (1e-12, 1e-6, 1e6, 1e12):
        assert_allclose(fit_and_predict(make, X, unit * y, unit) / unit, expected, **TOLERANCES)


def check_x_scale_invariance(make):
    X, y = make_problem()
    expected = fit_and_predict(make, X, y)
    for unit in (1e-12, 1e-6, 1e6, 1e12, np.logspace(-12, 12, 5)):
        assert_allclose(fit_and_predict(make, unit * X, y), expected, **TOLERANCES)


def check_y_shift_equivariance(make):
    X, y = make_problem()
    assert_allclose(
        fit_and_predict(make, X, y + 1e9) - 1e9, fit_and_predict(make, X, y), **TOLERANCES
    )


def check_x_shift_invariance(make):
    X, y = make_problem()
    assert_allclose(
        fit_and_predict(make, X + np.array([1e9, 0, 0, 0, 0]), y),
        fit_and_predict(make, X, y),
        **TOLERANCES,
    )


def check_extreme_response(make):
    X, y = make_problem()
    y[7] = 1e3
    expected = fit_and_predict(make, X, y)
    for magnitude in (1e6, 1e15, 1e300):
        y[7] = magnitude
        assert_allclose(fit_and_predict(make, X, y), expected, **TOLERANCES)


def check_convergence_as_outlier_grows(make):
    """Replaces `check_extreme_response` where influence is only asymptotically constant."""
    X, y = make_problem()
    fits = [make(1.0).fit(X, np.r_[value, y[1:]]).coef_ for value in (1e3, 1e9, 1e15, 1e300)]
    assert_allclose(fits[0], fits[3], atol=2e-3)
    assert_allclose(fits[1:], [fits[3]] * 3, atol=1e-6)


def check_constant_response(make):
    X, _ = make_problem()
    for value in (3.7, 0.0):
        model = make(1.0).fit(X, np.full(len(X), value))
        assert_allclose(model.coef_, 0, atol=1e-12)
        assert_allclose(model.intercept_, value, atol=1e-12)


def check_dtypes(make):
    X, y = make_problem()
    for x_values, y_values in [
        (X > 0, y),
        ((10 * X).astype(np.int64), (10 * y).astype(np.int64)),
        (X.astype(np.float32), y.astype(np.float32)),
    ]:
        expected = fit_and_predict(make, x_values.astype(float), y_values.astype(float))
        assert_allclose(fit_and_predict(make, x_values, y_values), expected, **TOLERANCES)


def check_memory_layouts(make):
    X, y = make_problem()
    expected = fit_and_predict(make, X, y)
    for layout in (
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a[::-1].copy()[::-1],
    ):
        x_view, y_view = layout(X.copy()), layout(y.copy())
        x_view.flags.writeable = y_view.flags.writeable = False
        assert_allclose(fit_and_predict(make, x_view, y_view), expected, **TOLERANCES)
        assert_array_equal(x_view, X)
        assert_array_equal(y_view, y)


def check_sparse_input(make):
    X, y = make_problem()
    X[np.abs(X) < 0.7] = 0
    for container in (sparse.csr_array, sparse.csc_matrix, sparse.coo_array):
        if make(1.0).__sklearn_tags__().input_tags.sparse:
            assert_allclose(
                fit_and_predict(make, container(X), y), fit_and_predict(make, X, y), **TOLERANCES
            )
        else:
            with pytest.raises((TypeError, ValueError), match=r"[Ss]parse"):
                make(1.0).fit(container(X), y)


def check_non_finite_values(make):
    for value in (np.nan, np.inf):
        X, y = make_problem()
        X[3, 2] = value
        with pytest.raises(ValueError, match="X contains"):
            make(1.0).fit(X, y)
        X, y = make_problem()
        y[3] = value
        with pytest.raises(ValueError, match="y contains"):
            make(1.0).fit(X, y)


def check_noiseless_fit(make):
    X, _ = make_problem()
    model = make(1.0).fit(X, INTERCEPT + X @ SLOPES)
    assert_allclose([model.intercept_, *model.coef_], [INTERCEPT, *SLOPES], atol=1e-8)


def check_collinear_columns(make):
    X, y = make_problem()
    expected = fit_and_predict(make, X, y)
    for extra in (np.full(len(X), 7.0), X[:, 1], X[:, 0] + X[:, 4]):
        with pytest.warns(UserWarning, match="rank|alias|collinear|redundant|depend"):
            assert_allclose(
                fit_and_predict(make, np.column_stack([X, extra]), y), expected, **TOLERANCES
            )


def check_ill_conditioned_columns(make):
    X, y = make_problem()
    rotation = np.linalg.qr(np.random.default_rng(1).standard_normal((5, 5)))[0]
    for orders, tolerance in ((5, 1e-5), (10, 1e-3)):
        ill_conditioned = (X * np.logspace(0, -orders, 5)) @ rotation
        assert_allclose(
            fit_and_predict(make, ill_conditioned, y), fit_and_predict(make, X, y), atol=tolerance
        )


def check_saturated_fit(make):
    X, y = make_problem(rows=6)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UserWarning, append=True)
        assert_allclose(fit_and_predict(make, X, y), y, atol=1e-8)


def check_zero_weights(make):
    X, y = make_problem()
    y[::5] = 1e6
    inlier_mask = y != 1e6
    expected = make(1.0).fit(X[inlier_mask], y[inlier_mask]).predict(X)
    assert_allclose(
        fit_and_predict(make, X, y, sample_weight=inlier_mask * 1.0), expected, **TOLERANCES
    )


def check_integer_weights(make):
    X, y = make_problem()
    counts = np.random.default_rng(2).integers(1, 6, len(y))
    expected = make(1.0).fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    assert_allclose(fit_and_predict(make, X, y, sample_weight=counts), expected, **TOLERANCES)


def check_invalid_weights(make):
    X, y = make_problem()
    for weights in (np.r_[-1, np.ones(99)], np.zeros(100), np.r_[np.nan, np.ones(99)]):
        with pytest.raises(ValueError, match="weight"):
            make(1.0).fit(X, y, sample_weight=weights)


EVERY_FIT = [
    check_y_scale_equivariance,
    check_x_scale_invariance,
    check_y_shift_equivariance,
    check_x_shift_invariance,
    check_extreme_response,
    check_constant_response,
    check_dtypes,
    check_memory_layouts,
    check_sparse_input,
    check_non_finite_values,
]
UNPENALISED = [
    check_noiseless_fit,
    check_collinear_columns,
    check_ill_conditioned_columns,
    check_saturated_fit,
]
WEIGHTED = [check_zero_weights, check_integer_weights, check_invalid_weights]
