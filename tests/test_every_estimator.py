"""Properties common to the estimators."""

import signal
import threading
from functools import partial
from operator import attrgetter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import hard_inputs
import huberfit
import huberfit.distributed
from hard_inputs import EVERY_FIT, UNPENALISED, WEIGHTED, make_problem
from huberfit import (
    AdaptiveHuberRegressor,
    GeneralizedHuberRegressor,
    HuberClassifier,
    KernelHuberRegressor,
    LowRankHuberRegressor,
    huber_cov,
    huber_mean,
)
from huberfit._parallel.interrupt import call_interruptibly

EVERY = [
    export
    for package in (huberfit, huberfit.distributed)
    for export in (getattr(package, name) for name in package.__all__)
    if isinstance(export, type) and issubclass(export, BaseEstimator)
]
TUNED = [KernelHuberRegressor, LowRankHuberRegressor]
SEEDS, POWERS = st.integers(0, 10**6), st.integers(-12, 12)

# Parameters that make scikit-learn's checks fast, or accurate enough for their tolerances.
SKLEARN_CHECK_PARAMS = {
    "KernelHuberRegressor": {"alpha": [1e-2, 1e-3]},
    "LowRankHuberRegressor": {"alpha": 0.1, "tau": 1.0, "tol": 1e-11},
    "HuberClassifier": {"alpha": 0.01, "tol": 1e-10},
    "HuberLassoCV": {"alphas": 5},
    "HuberElasticNetCV": {"alphas": 5},
    "DistributedHuberRegressor": {"tau": 1.0},
    "LTSRegressor": {"max_trials": 50},
    "SEstimator": {"max_trials": 50},
    "MMRegressor": {"max_trials": 50},
    "RANSACRegressor": {"max_trials": 50},
    "TheilSenRegressor": {"max_subpopulation": 500},
}

ALL_CHECKS = {*EVERY_FIT, *UNPENALISED, *WEIGHTED}
# The adaptive, penalised and distributed tests run these checks for each tau rule and solver.
HARD_INPUT_CHECKS = {
    huberfit.MEstimator: ALL_CHECKS,
    huberfit.LTSRegressor: ALL_CHECKS,
    huberfit.SEstimator: ALL_CHECKS,
    huberfit.MMRegressor: ALL_CHECKS,
    huberfit.RANSACRegressor: ALL_CHECKS,
    # It has no sample_weight, and the direction to an outlying subset's fit only converges.
    huberfit.TheilSenRegressor: {*EVERY_FIT, *UNPENALISED} - {hard_inputs.check_extreme_response}
    | {hard_inputs.check_convergence_as_outlier_grows},
    # It has no coef_, and its distances depend on the relative scales of the columns.
    KernelHuberRegressor: {*EVERY_FIT, *WEIGHTED}
    - {hard_inputs.check_constant_response, hard_inputs.check_x_scale_invariance},
    # Repeated rows are assigned to different folds.
    LowRankHuberRegressor: {*EVERY_FIT, *WEIGHTED} - {hard_inputs.check_integer_weights},
    # A link is not linear in y.
    GeneralizedHuberRegressor: ALL_CHECKS
    - {
        hard_inputs.check_y_scale_equivariance,
        hard_inputs.check_y_shift_equivariance,
        hard_inputs.check_constant_response,
        hard_inputs.check_noiseless_fit,
    },
}


def make_estimator(estimator_class, y_unit):
    if estimator_class is LowRankHuberRegressor:  # a short alpha grid is faster
        return estimator_class([0.3 * y_unit, 0.03 * y_unit], cv=2)
    return estimator_class()


@pytest.mark.parametrize(
    ("estimator_class", "check"),
    [
        (estimator_class, check)
        for estimator_class, checks in HARD_INPUT_CHECKS.items()
        for check in sorted(checks, key=attrgetter("__name__"))
    ],
)
def test_estimator_passes_hard_input_check(estimator_class, check):
    check(partial(make_estimator, estimator_class))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator_class", EVERY)
def test_estimator_passes_sklearn_checks(estimator_class):
    params = SKLEARN_CHECK_PARAMS.get(estimator_class.__name__, {})
    check_estimator(estimator_class(**params), on_skip=None)


@pytest.mark.parametrize(
    "estimator_class",
    [estimator_class for estimator_class in EVERY if "tau" in estimator_class().get_params()],
)
def test_mad_rule_reports_zero_scale_of_tied_responses(estimator_class):
    """With 81% zeros the MAD is 0. The penalised linear models raise; the others warn."""
    X, y = make_problem()
    y = np.maximum(y - np.sort(y)[80], 0)
    message = "collapsed to zero because most responses are tied"
    if estimator_class.__module__.startswith("huberfit.penalised"):
        expectation = pytest.raises(ValueError, match=message)
    else:
        expectation = pytest.warns(ConvergenceWarning, match=message)
    with expectation:
        estimator_class(tau="mad").fit(X, y)


@pytest.mark.parametrize("estimator_class", EVERY)
def test_fit_intercept_rejects_string(estimator_class):
    X, y = make_problem()
    with pytest.raises(ValueError, match="fit_intercept must be True or False"):
        estimator_class(fit_intercept="no").fit(X, y > 0)


@pytest.mark.parametrize("estimator_class", EVERY)
def test_fit_rejects_masked_array(estimator_class):
    X, y = make_problem()
    with pytest.raises(ValueError, match="X has masked values"):
        estimator_class().fit(np.ma.masked_greater(X, 2), y > 0)


@pytest.mark.parametrize("moment", [huber_mean, huber_cov])
def test_moments_reject_masked_and_sparse_input(moment):
    with pytest.raises(ValueError, match="masked"):
        moment(np.ma.masked_greater(make_problem()[0], 2))
    with pytest.raises(TypeError, match="sparse"):
        moment(sparse.eye_array(3))


@pytest.mark.parametrize("estimator_class", TUNED)
@pytest.mark.parametrize(("unit", "direction"), [(1e200, "large"), (1e-200, "small")])
def test_fit_rejects_values_whose_squares_overflow_or_underflow(estimator_class, unit, direction):
    X, y = make_problem()
    with pytest.raises(ValueError, match=f"X has values too {direction}"):
        estimator_class().fit(unit * X, y)
    with pytest.raises(ValueError, match=f"y has values too {direction}"):
        estimator_class().fit(X, unit * y)


@pytest.mark.parametrize("estimator_class", [AdaptiveHuberRegressor, *TUNED])
def test_constant_response_with_one_outlier_gives_constant_fit(estimator_class):
    X, _ = make_problem()
    assert_allclose(
        estimator_class().fit(X, np.r_[1e6, np.full(99, 3.7)]).predict(X), 3.7, atol=1e-4
    )


@pytest.mark.parametrize("estimator_class", [AdaptiveHuberRegressor, *TUNED])
def test_fit_resists_outliers_among_tied_responses(estimator_class):
    X, y = make_problem()
    y = np.maximum(y - 3, 0)
    fitted = estimator_class().fit(X, np.where(np.arange(100) < 8, 1e9, y)).predict(X)
    assert np.median(np.abs(fitted - y)) < 3


@pytest.mark.parametrize("estimator_class", TUNED)
@settings(max_examples=5)
@given(SEEDS, st.integers(20, 80), POWERS, POWERS, st.floats(-1e4, 1e4))
def test_fit_is_affine_equivariant(estimator_class, seed, rows, y_power, x_power, shift):
    X, y = make_problem(seed, rows)
    transformed_x, unit = (X + shift) * 10.0**x_power, 10.0**y_power
    predictions = (
        estimator_class().fit(transformed_x, (y - shift) * unit).predict(transformed_x) / unit
        + shift
    )
    assert_allclose(predictions, estimator_class().fit(X, y).predict(X), atol=1e-4)


@given(SEEDS, st.integers(30, 300), POWERS, POWERS, st.floats(-1e4, 1e4))
def test_log_link_is_scale_equivariant(seed, rows, y_power, x_power, shift):
    X, y = make_problem(seed, rows)
    y, transformed_x, unit = np.exp(y / 10), (X + shift) * np.logspace(0, x_power, 5), 10.0**y_power
    model = GeneralizedHuberRegressor(link="log")
    predictions = model.fit(transformed_x, y * unit).predict(transformed_x) / unit
    assert_allclose(predictions, model.fit(X, y).predict(X), rtol=1e-5)


@given(SEEDS, st.integers(30, 300), POWERS, st.floats(-1e4, 1e4), st.sampled_from([0, 0.5, 1]))
def test_classifier_is_invariant_to_scale_and_label_names(seed, rows, x_power, shift, l1_ratio):
    X, y = make_problem(seed, rows)
    transformed_x, model = (
        (X + shift) * np.logspace(0, x_power, 5),
        HuberClassifier(l1_ratio=l1_ratio),
    )
    flipped = model.fit(transformed_x, np.where(y > 1.5, "high", "low")).predict_proba(
        transformed_x
    )
    assert_allclose(flipped[:, ::-1], model.fit(X, y > 1.5).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("estimator_class", [AdaptiveHuberRegressor, huberfit.MEstimator])
@pytest.mark.parametrize("columns", [50, 6000])
def test_wide_data_is_interpolated_in_few_iterations(estimator_class, columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, columns)), rng.standard_t(2, 30)
    with pytest.warns(UserWarning, match="30 rows cannot determine"):
        model = estimator_class().fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-6)
    assert model.converged_
    assert model.n_iter_ < 20
    assert not model.outliers_.any()


def test_subset_search_rejects_very_wide_data():
    with pytest.raises(ValueError, match=r"10 rows cannot determine 5,000 .* HuberLassoCV"):
        huberfit.MMRegressor().fit(np.eye(10, 5000), np.arange(10.0))


@pytest.fixture
def default_sigint_handler():
    """A background job of a shell inherits SIGINT as ignored."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.usefixtures("default_sigint_handler")
def test_sigint_interrupts_blocking_call():
    released, returned = threading.Event(), threading.Event()

    def block_after_sigint():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait(10)
        returned.set()

    with pytest.raises(KeyboardInterrupt):
        call_interruptibly(1e12, block_after_sigint)
    assert not returned.is_set()
    released.set()
