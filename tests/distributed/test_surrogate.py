"""The surrogate method converges to the pooled fit, or reports the cause of failure."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

from bench.studies.error_distributions import ERROR_DISTRIBUTIONS
from huberfit import AdaptiveHuberRegressor
from huberfit.distributed import DistributedHuberRegressor

SPLIT_INDICES = [0, 500, 700, 1000, 1400, 1700]


def make_sample(law="t, 3 d.f."):
    return ERROR_DISTRIBUTIONS[law].sample(np.random.default_rng(0), 2000)[:2]


def fit_surrogate(X, y, *weights, split_indices=SPLIT_INDICES, **options):
    model = DistributedHuberRegressor(method="surrogate", **options)
    return model.fit(*(np.split(each, split_indices) for each in (X, y, *weights)))


@pytest.mark.parametrize("tau", ["auto", "mad", "tuning-free", 0.5, np.inf])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"alpha": 0.2}])
def test_surrogate_converges_to_pooled_fit_at_same_tau(tau, options):
    # "auto" would downweight isolated residuals of a heavy tail, and a numeric tau would not.
    X, y = make_sample("Laplace" if tau == "auto" else "t, 3 d.f.")
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    model = fit_surrogate(X, y, weights, tau=tau, **options)
    pooled = AdaptiveHuberRegressor(model.tau_, **options).fit(X, y, weights)
    assert model.local_tau_ <= model.tau_
    assert_allclose(model.predict(X), pooled.predict(X), atol=3e-3)


def test_fit_is_invariant_to_scale_offset_and_outlier_magnitude():
    X, y = make_sample()
    y[5] = 1e3
    expected = fit_surrogate(X, y).predict(X)
    y[5] = 1e290
    X = X * np.logspace(-6, 6, 5) + [0, 0, 1e9, 0, 0]
    assert_allclose(fit_surrogate(X, 1e6 * y + 1e12).predict(X) / 1e6 - 1e6, expected, atol=1e-4)


@pytest.mark.parametrize("cov", ["HC3", "H1"])
def test_standard_errors_match_pooled_fit(cov):
    X, y = make_sample("normal × exp(x₁/2)")
    model = fit_surrogate(X + 1, y, tau="mad")
    pooled = AdaptiveHuberRegressor(model.tau_).fit(X + 1, y)
    assert_allclose(model.summary(cov).se, pooled.summary(cov).se, rtol=0.05)
    assert_allclose(model.wald_test("x2", cov=cov).pvalue, model.summary(cov).pvalue[3])
    with pytest.raises(ValueError, match="no covariances"):
        model.wald_test({"x0": 1, "x1": -1})


def test_aliased_columns_emit_rank_warning():
    X, y = make_sample()
    for extra in (np.full(len(y), 0.7), X[:, 0] + X[:, 1]):
        with pytest.warns(UserWarning, match="rank 6, not 7"):
            model = fit_surrogate(np.column_stack([X, extra]), y, tau=1.0)
        assert_allclose(model.conf_int()[:-1], fit_surrogate(X, y, tau=1.0).conf_int(), atol=1e-3)


def test_default_tau_is_robust_to_extreme_outliers():
    assert abs(fit_surrogate(*make_sample("5% moved by +10⁴")).intercept_ - 1) < 0.2


def test_traffic_is_linear_in_the_columns():
    rng = np.random.default_rng(0)
    model = fit_surrogate(
        rng.normal(size=(6000, 100)), rng.normal(size=6000), split_indices=[2000, 4000]
    )
    assert model.bytes_sent_ / model.n_rounds_ / 3 < 8 * 6 * 100


def test_lasso_handles_more_columns_than_rows_per_site():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 300))
    y = 1.5 + X[:, :4] @ np.full(4, 1.5) + rng.standard_t(3, 1200)
    options = {"split_indices": np.arange(200, 1200, 200), "alpha": 0.17, "l1_ratio": 1}
    assert_allclose(
        fit_surrogate(X, y, tau=np.inf, **options).coef_, Lasso(0.17).fit(X, y).coef_, atol=2e-3
    )
    assert_array_equal(np.flatnonzero(fit_surrogate(X, y, **options).coef_), range(4))


def test_constant_column_at_lead_site_raises_unbounded_error():
    X, y = make_sample()
    X[:500, 0] = 1
    with pytest.raises(ValueError, match="unbounded"):
        fit_surrogate(X, y)


def test_heterogeneous_sites_converge_with_damping_or_warn():
    X, y = make_sample("N(0, 4)")
    X[:500, 2] /= 2
    model = fit_surrogate(X, y, tau=np.inf)
    assert_allclose(model.coef_, AdaptiveHuberRegressor(np.inf).fit(X, y).coef_, atol=1e-3)
    X[:500, 2] /= 5
    with pytest.warns(ConvergenceWarning, match="diverged"):
        assert not fit_surrogate(X, y, tau=np.inf).converged_
