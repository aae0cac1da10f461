"""Frequency, sampling and precision weights."""

import numpy as np
import pytest
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

from huberfit import AdaptiveHuberRegressor, LowRankHuberRegressor
from huberfit.distributed import DistributedHuberRegressor


def make_weighted_problem(rows=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return X, 1 + X @ [1, -2, 0] + rng.standard_t(3, rows), rng.lognormal(size=rows)


def test_sampling_weights_give_the_design_based_covariance():
    X, y, weights = make_weighted_problem()
    model = AdaptiveHuberRegressor(np.inf).fit(X, y, weights)
    expected = sm.WLS(y, sm.add_constant(X), weights).fit(cov_type="HC3")
    assert_allclose(model.cov_params(), expected.cov_params(), rtol=1e-7)
    assert_allclose(model.bootstrap().se, expected.bse, rtol=0.25)
    assert model.summary().facts["Rows"] == "200"
    assert model.summary().facts["Weights"] == "sampling"
    with pytest.raises(ValueError, match="sampling weights"):
        model.summary("H1")


@pytest.mark.parametrize("factor", [1e-300, 7.3, 1e300])
@pytest.mark.parametrize("estimator_class", [AdaptiveHuberRegressor, DistributedHuberRegressor])
def test_scale_of_sampling_weights_does_not_matter(estimator_class, factor):
    X, y, weights = make_weighted_problem()
    expected = AdaptiveHuberRegressor().fit(X, y, weights).conf_int()
    assert_allclose(estimator_class().fit(X, y, factor * weights).conf_int(), expected, atol=1e-6)


def test_weight_type_overrides_the_inferred_type():
    X, y, weights = make_weighted_problem()
    counts = np.ceil(weights)
    assert AdaptiveHuberRegressor().fit(X, y, counts).summary().facts["Weights"] == "frequency"
    assert_allclose(
        AdaptiveHuberRegressor(weight_type="sampling").fit(X, y, counts).conf_int(),
        AdaptiveHuberRegressor().fit(X, y, counts / 7).conf_int(),
    )
    model = AdaptiveHuberRegressor(weight_type="frequency").fit(X, y, counts + 0.5)
    assert model.summary().facts["Rows"] == f"{counts.sum() + 100:g}"
    with pytest.raises(ValueError, match="weight_type"):
        AdaptiveHuberRegressor(weight_type="counts").fit(X, y)


def test_surrogate_method_gives_design_based_errors():
    X, y, weights = make_weighted_problem(8000)
    sites = [np.split(values, 4) for values in (X, y, weights)]
    model = DistributedHuberRegressor(1.5, method="surrogate").fit(*sites)
    expected = AdaptiveHuberRegressor(1.5).fit(X, y, weights).summary().se
    assert_allclose(model.summary().se, expected, rtol=0.1)


@pytest.mark.parametrize("tau", ["auto", "mad", 0.7])
@pytest.mark.parametrize("factor", [1e-8, 1, 1e8])
def test_distributed_precision_weights_match_in_memory_fit(tau, factor):
    X, y, precisions = make_weighted_problem()
    y[-10:], precisions[:3] = 1e5, 0
    precisions *= factor
    tau = tau if isinstance(tau, str) else tau * np.sqrt(factor)
    model = DistributedHuberRegressor(tau).fit(
        np.split(X, 2), np.split(y, 2), precision_weights=np.split(precisions, 2)
    )
    expected = AdaptiveHuberRegressor(tau).fit(X, y, precision_weights=precisions)
    assert_allclose(model.conf_int(), expected.conf_int(), atol=1e-5)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_low_rank_ridge_with_precision_weights_matches_dense_fit(convert):
    X, y, precisions = make_weighted_problem()
    X[np.abs(X) < 1.5] = 0
    model = LowRankHuberRegressor(0.1, l1_ratio=0, tau=1.0, standardize=False, tol=1e-10)
    model.fit(convert(X), y, precision_weights=5 * precisions)
    expected = AdaptiveHuberRegressor(1.0, alpha=0.1).fit(X, y, precision_weights=5 * precisions)
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-6)


def test_cross_validated_low_rank_fit_uses_precision_weights():
    X, _, weights = make_weighted_problem()
    precisions = weights**4
    means = np.outer(X.sum(axis=1), [1, 2])
    Y = means + np.random.default_rng(1).normal(size=means.shape) / np.sqrt(precisions[:, None])
    weighted = LowRankHuberRegressor().fit(X, Y, precision_weights=precisions).predict(X)
    unweighted = LowRankHuberRegressor().fit(X, Y).predict(X)
    assert np.linalg.norm(weighted - means) < 0.5 * np.linalg.norm(unweighted - means)


def test_clone_of_distributed_estimator_keeps_its_metadata_request():
    with sklearn.config_context(enable_metadata_routing=True):
        model = DistributedHuberRegressor().set_fit_request(sample_weight=True)
        assert clone(model).get_metadata_routing().fit.requests["sample_weight"] is True
