"""What tau="auto" estimates, the weight arguments, extreme scales and scikit-learn's routing."""

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Lasso
from sklearn.model_selection import GroupKFold, cross_validate

from huberfit import AdaptiveHuberRegressor, HuberElasticNetCV, HuberLasso, HuberLassoCV, huber_path
from huberfit._parallel.threads import get_thread_count
from huberfit.datasets import make_regression

MODELS = [HuberLasso(), HuberLassoCV(alphas=30)]


@pytest.mark.parametrize(("penalty", "shift"), [("l1", 1e4), ("l1", 20), ("mcp", 1e4)])
def test_wide_search_equals_the_search_without_gross_errors(penalty, shift):
    rng = np.random.default_rng(5)
    X = rng.standard_normal((100, 500))
    y = 3 * X[:, :10].sum(axis=1) + rng.standard_normal(100)
    y[:10] += shift * rng.choice([-1, 1], 10)
    model = HuberLassoCV(penalty=penalty, alphas=30).fit(X, y)
    assert_array_equal(np.flatnonzero(model.contaminated_), np.arange(10))
    assert_allclose(model.coef_, clone(model).fit(X[10:], y[10:]).coef_, atol=0.05)
    assert np.linalg.norm(model.coef_ - 3 * (np.arange(500) < 10)) < 2


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_cluster_of_outliers_does_not_move_the_intercept(model):
    X, y, _ = make_regression(300, 50, informative=3, errors="normal")
    expected = clone(model).fit(X[30:], y[30:]).intercept_
    model = clone(model).fit(X, y + 8 * (np.arange(300) < 30))
    assert model.intercept_ == pytest.approx(expected, abs=0.1)
    assert model.contaminated_[:30].mean() > 0.9
    assert not model.contaminated_[30:].any()
    assert not model.set_params(tau="mad").fit(X, y).contaminated_.any()


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_auto_estimates_the_means_of_skewed_groups(model):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(20_000) % 2, rng.standard_normal((20_000, 3))])
    model = clone(model).fit(X, (1 + X[:, 0]) * rng.exponential(size=20_000))
    assert_allclose(model.predict([[0, 0, 0, 0], [1, 0, 0, 0]]), [1, 2], atol=0.05)


@pytest.mark.parametrize("model", [HuberLasso(0.05), HuberLassoCV(alphas=30)], ids=repr)
def test_rare_indicator_with_a_large_effect_is_not_contamination(model):
    X, y, _ = make_regression(200, 400, informative=3, errors="normal")
    X[:, 9] = np.arange(200) < 6
    model = clone(model).fit(X, y + 25 * X[:, 9])
    assert not model.contaminated_.any()
    assert model.coef_[9] > 22


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("positive", [False, True])
def test_precision_weights_match_weighted_least_squares(container, positive):
    X, y, _ = make_regression(60, 20)
    X[:, 3], y = 7, y - 50
    precisions = np.random.default_rng(0).exponential(size=60) * (np.arange(60) > 3)
    precisions /= precisions[4:].mean()
    expected = Lasso(0.1, positive=positive, tol=1e-13).fit(X, y, precisions)
    options = {"tau": np.inf, "standardize": False, "positive": positive}
    model = HuberLasso(0.1, **options).fit(container(X), y, precision_weights=precisions)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-5)
    path = huber_path(container(X), y, alphas=[0.1], precision_weights=precisions, **options)
    assert_allclose(X @ path.coefs[:, 0] + path.intercepts, expected.predict(X), atol=1e-5)


@pytest.mark.parametrize("shape", [(150, 300), (3000, 6)])
def test_precision_weights_scale_the_threshold_and_reduce_the_error(shape):
    X, _, truth = make_regression(*shape, informative=3)
    rng = np.random.default_rng(0)
    deviations = np.exp(rng.uniform(-2, 2, len(X)))
    y = 5 + X @ truth + deviations * rng.standard_normal(len(X))
    weighted = HuberLassoCV(alphas=30).fit(X, y, precision_weights=deviations**-2)
    assert weighted.intercept_ == pytest.approx(5, abs=0.2)
    assert weighted.scale_ == pytest.approx(1, rel=0.3)
    plain = HuberLassoCV(alphas=30).fit(X, y)
    assert np.linalg.norm(weighted.coef_ - truth) < np.linalg.norm(plain.coef_ - truth)
    unpenalised, dense = (
        model.fit(X[:, :5], y, precision_weights=deviations**-2)
        for model in (HuberLasso(0, tau=1.0), AdaptiveHuberRegressor(tau=1.0))
    )
    assert_allclose(unpenalised.predict(X[:, :5]), dense.predict(X[:, :5]), atol=1e-5)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_scale_of_sampling_weights_does_not_change_the_fit(model):
    X, y, _ = make_regression(80, 30)
    counts = np.random.default_rng(0).integers(1, 9, 80)
    expected = clone(model).set_params(weight_type="sampling").fit(X, y, counts).coef_
    for scale in (1e-200, 123.456, 1e200):
        assert_allclose(clone(model).fit(X, y, counts * scale).coef_, expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(80, 200), (3000, 6)])
@pytest.mark.parametrize(
    "model",
    [*MODELS, HuberElasticNetCV(alphas=9, groups=2), HuberLassoCV(alphas=9, tau=np.inf)],
    ids=repr,
)
def test_extreme_response_scale_gives_the_scaled_fit(model, shape):
    X, y, _ = make_regression(*shape, informative=3)
    expected = clone(model).fit(X, y).predict(X)
    for scale in (1e160, 1e-170):
        assert_allclose(clone(model).fit(X, y * scale).predict(X) / scale, expected, atol=1e-4)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csc_array])
@pytest.mark.parametrize(("scale", "cause"), [(1e-200, "too small"), (1e200, "too large")])
def test_column_whose_square_is_out_of_range_is_an_error(container, scale, cause):
    X, y, _ = make_regression(40, 5)
    X[:, 0] *= scale
    with pytest.raises(ValueError, match=cause):
        HuberLassoCV().fit(container(X), y)


@pytest.mark.parametrize("name", ["groups", "subject"])
def test_groups_are_routed_to_the_splitter(name):
    X, y, _ = make_regression(60, 5)
    labels, train, test = np.arange(60) % 6, np.arange(48), np.arange(48, 60)
    expected = HuberLassoCV(cv=GroupKFold(3)).fit(X[train], y[train], groups=labels[train])
    with sklearn.config_context(enable_metadata_routing=True):
        splitter = (
            GroupKFold(3) if name == "groups" else GroupKFold(3).set_split_request(groups=name)
        )
        result = cross_validate(
            HuberLassoCV(cv=splitter),
            X,
            y,
            cv=[(train, test)],
            params={name: labels},
            return_estimator=True,
        )
    assert_array_equal(result["estimator"][0].cv_errors_, expected.cv_errors_)
    with pytest.raises(TypeError, match="sample_weights"):
        HuberLassoCV().fit(X, y, sample_weights=y)


def test_default_n_jobs_follows_joblib_config():
    with joblib.parallel_config(n_jobs=3):
        assert (get_thread_count(None), get_thread_count(2)) == (3, 2)
    assert get_thread_count(None) == 1
