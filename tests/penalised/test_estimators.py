"""The rules for tau and alpha, hard inputs, and scikit-learn integration."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hard_inputs import EVERY_FIT, INTERCEPT, SLOPES, WEIGHTED, check_integer_weights, make_problem
from huberfit import HuberElasticNet, HuberElasticNetCV, HuberLasso, HuberLassoCV, huber_path
from huberfit.datasets import draw_errors, load_stackloss, make_regression

DEFAULTS = [HuberLasso, HuberElasticNet, HuberLassoCV, HuberElasticNetCV]
ESTIMATOR_FACTORIES = {
    "auto": lambda unit: HuberLasso(),
    "mad": lambda unit: HuberLasso(0.1 * unit, tau="mad"),
    "elastic": lambda unit: HuberElasticNet(),
    "mcp": lambda unit: HuberLasso(0.2 * unit, tau=unit, penalty="mcp"),
    "cd": lambda unit: HuberLasso(0.1 * unit, tau=unit, solver="cd"),
    "lamm": lambda unit: HuberLasso(0.1 * unit, tau=unit, solver="lamm"),
    "cv": lambda unit: HuberLassoCV(alphas=20),
    "elastic cv": lambda unit: HuberElasticNetCV(alphas=20, tau=unit),
}


@pytest.mark.parametrize("check", EVERY_FIT + WEIGHTED)
@pytest.mark.parametrize("name", ESTIMATOR_FACTORIES)
def test_estimator_passes_hard_input_checks(name, check):
    if check is check_integer_weights and name.endswith("cv"):
        pytest.skip("repeated rows fall into other folds; the estimator checks fix the folds")
    check(ESTIMATOR_FACTORIES[name])


@parametrize_with_checks(
    [HuberLasso(), HuberElasticNet(), HuberLassoCV(alphas=5), HuberElasticNetCV(alphas=5)]
)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", DEFAULTS)
@pytest.mark.parametrize("noisy_fraction", [0.0, 0.3])
def test_exact_linear_relation_is_recovered(estimator, noisy_fraction):
    X, y = make_problem()
    y = np.where(np.arange(100) < 100 * noisy_fraction, y, INTERCEPT + X @ SLOPES)
    if estimator is HuberElasticNet:  # its default ridge is too strong for the limit to be reached
        estimator = lambda: HuberElasticNet(l1_ratio=0.9)  # noqa: E731
    model = estimator().fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], [INTERCEPT, *SLOPES], atol=1e-6)
    assert model.scale_ == 0


@pytest.mark.parametrize("estimator", DEFAULTS)
@pytest.mark.parametrize("kind", ["binary", "80% zeros", "45% zeros"])
def test_tied_responses_give_nonzero_slopes(estimator, kind):
    X, y = make_problem(rows=200)
    excess = np.maximum(y - np.quantile(y, 0.45 if kind == "45% zeros" else 0.8), 0)
    y = np.sign(excess) if kind == "binary" else excess
    ordinary = estimator(tau=np.inf).fit(X, y).score(X, y)
    assert estimator().fit(X, y).score(X, y) > 0.8 * ordinary > 0.1


def test_inapplicable_tau_rule_raises_with_cause():
    X, y = make_problem()
    for estimator in (HuberLasso, HuberLassoCV):
        with pytest.raises(ValueError, match="tied"):
            estimator(tau="mad").fit(X, y > 4)
        with pytest.raises(ValueError, match="unpenalised"):
            estimator(tau="lepski").fit(X, y)
    X, y, _ = make_regression(6, 200)
    with pytest.raises(ValueError, match="no root"):
        HuberLasso(tau="tuning-free").fit(X, y)
    with pytest.raises(ValueError, match="fitted exactly"):
        HuberLasso(0, tau="mad").fit(X, y)


def test_unpenalised_mad_fit_matches_statsmodels():
    X, y = load_stackloss()
    expected = sm.RLM(y, sm.add_constant(X)).fit(tol=1e-12).params
    model = HuberLasso(0, tau="mad").fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], expected, rtol=1e-6)


def test_named_rules_hold_on_the_residuals():
    X, y, _ = make_regression(100, 300, informative=3, errors="lognormal")
    mad, two_step, tuning_free = (
        HuberLasso(0.2, tau=tau).fit(X, y) for tau in ("mad", "two-step", "tuning-free")
    )
    assert_allclose(mad.tau_, 1.345 * np.median(np.abs(y - mad.predict(X))) / 0.67448975, rtol=1e-6)
    assert_array_equal(two_step.coef_, mad.coef_)
    for model, tau, count in [
        (tuning_free, tuning_free.tau_, 100 * 300),
        (two_step, two_step.intercept_tau_, 100),
    ]:
        clipped = np.clip((y - model.predict(X)) / tau, -1, 1)
        assert_allclose([clipped @ clipped, clipped.sum()], [np.log(count), 0], atol=1e-5)


@pytest.mark.parametrize("estimator", [HuberLasso, HuberLassoCV])
def test_auto_predicts_the_mean_under_skew(estimator):
    X, y, _ = make_regression(1000, 10, informative=2, errors="lognormal")
    assert abs(estimator().fit(X, y).intercept_) < 0.15
    assert estimator(tau="mad").fit(X, y).intercept_ < -0.3


@pytest.mark.parametrize("leverage", ["truncate", "filter"])
def test_leverage_guards_resist_outlying_covariates(leverage):
    X, y = make_problem(rows=200)
    X[:4, 0] = 200
    assert abs(HuberLasso(0.02).fit(X, y).coef_[0]) < 0.2
    for model in (HuberLasso(0.02, leverage=leverage), HuberLassoCV(alphas=20, leverage=leverage)):
        assert model.fit(X, y).coef_[0] > 1.2


@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(8, 60),
    features=st.sampled_from([1, 7, 140]),
    l1_ratio=st.sampled_from([0.1, 1.0]),
)
def test_fit_is_equivariant_and_weights_equal_repeats(seed, rows, features, l1_ratio):
    rng = np.random.default_rng(seed)
    X, counts = (
        rng.standard_normal((rows, features)),
        rng.integers(0, 4, rows) + (np.arange(rows) < 5),
    )
    y = 2 * X[:, 0] + draw_errors("t1.5", rows, rng)
    model = HuberElasticNet(l1_ratio=l1_ratio)
    expected = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    units, unit = (
        rng.choice([-1, 1], features) * 10 ** rng.uniform(-6, 6, features),
        -(10 ** rng.uniform(-6, 6)),
    )
    transformed = ((X + 3) * units)[:, rng.permutation(features)]
    assert_allclose(
        model.fit(transformed, unit * (y + 5), counts).predict(transformed) / unit - 5,
        expected,
        atol=1e-5,
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_pickle_preserves_feature_names(frame):
    X, y = make_problem()
    table = frame(dict(zip("abcde", X.T, strict=True)))
    model = pickle.loads(pickle.dumps(HuberLassoCV(alphas=10).fit(table, y)))
    assert (
        list(model.feature_names_in_) == list(huber_path(table, y).feature_names) == list("abcde")
    )
    assert_allclose(model.predict(table), HuberLassoCV(alphas=10).fit(X, y).predict(X))


def test_grid_search_tunes_alpha_in_pipeline():
    pipeline = make_pipeline(StandardScaler(), HuberLasso())
    search = GridSearchCV(pipeline, {"huberlasso__alpha": [0.01, 10.0]}, cv=3).fit(*make_problem())
    assert search.best_params_ == {"huberlasso__alpha": 0.01}


@pytest.mark.parametrize(
    "options",
    [
        {"alphas": 0},
        {"alphas": 0.1},
        {"alphas": [1, np.nan]},
        {"eps": 2},
        {"tau": -1},
        {"tau": "MAD "},
        {"tau": []},
        {"l1_ratio": 1.5},
        {"penalty": "l2"},
        {"solver": "irls"},
        {"standardize": "no"},
        {"penalty_factor": [1, 1]},
        {"penalty_factor": [1, 1, 1, 1, -1]},
        {"leverage": "drop"},
        {"patience": 0},
        {"n_jobs": 0},
        {"cv": 1},
        {"cv": 500},
    ],
    ids=str,
)
def test_invalid_argument_error_names_parameter(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        HuberElasticNetCV(**options).fit(*make_problem())
