import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import block_diag, fractional_matrix_power
from scipy.special import ndtr, stdtrit

from bench.studies.panel_coverage import simulate_treated_clusters
from huberfit import AdaptiveHuberRegressor, MMRegressor


@pytest.fixture
def clustered():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(12), rng.integers(2, 15, 12))
    X = np.column_stack([groups < 3, rng.normal(size=(len(groups), 2))])
    return X, X.sum(axis=1) + rng.normal(size=12)[groups] + rng.normal(size=len(X)), groups


def test_cr2_equals_its_definition_by_dense_matrices(clustered):
    X, y, groups = clustered
    model = AdaptiveHuberRegressor(np.inf).fit(X, y)
    X, same_cluster = sm.add_constant(X), groups[:, None] == groups
    annihilator = np.eye(len(y)) - X @ np.linalg.pinv(X)
    blocks = [annihilator[np.ix_(groups == g, groups == g)] for g in range(12)]
    weights = np.linalg.pinv(X) @ block_diag(*(fractional_matrix_power(b, -0.5) for b in blocks))
    residuals, summary = annihilator @ y, model.summary("CR2", groups=groups)
    expected = weights @ (np.outer(residuals, residuals) * same_cluster) @ weights.T
    assert_allclose(model.cov_params("CR2", groups=groups), expected.real, rtol=1e-7)
    forms = [(np.outer(row, row) * same_cluster) @ annihilator for row in weights.real]
    # Under independent normal errors, each squared standard error is a sum of weighted χ²₁.
    squares = np.random.default_rng(0).chisquare(1, (50_000, 12))
    for form, se, df in zip(
        forms, np.linalg.norm(np.linalg.pinv(X), axis=1), summary.df, strict=True
    ):
        variances = squares @ np.linalg.eigvalsh(annihilator @ form)[-12:]
        ratios = np.sqrt(np.maximum(variances, 0)) / se
        assert 2 * ndtr(-stdtrit(df, 0.975) * ratios).mean() == pytest.approx(0.05, abs=0.002)
    assert_allclose(model.wald_test("x0", cov="CR2", groups=groups).pvalue, summary.pvalue[1])


def test_cr2_joint_test_is_hotellings_for_cluster_means():
    """With equal clusters and the same design in each, the test is exact."""
    rng = np.random.default_rng(1)
    design, Y = rng.normal(size=(6, 2)), rng.normal(size=(9, 6))
    model = AdaptiveHuberRegressor(np.inf).fit(np.tile(design, (9, 1)), Y.ravel())
    test = model.wald_test(["x0", "x1"], cov="CR2", groups=np.repeat(np.arange(9), 6))
    slopes = np.linalg.lstsq(sm.add_constant(design), Y.T)[0][1:]
    t_squared = 9 * slopes.mean(axis=1) @ np.linalg.solve(np.cov(slopes), slopes.mean(axis=1))
    assert_allclose([test.statistic, *test.df], [t_squared * 7 / 16, 2, 7])


def test_cr2_gives_no_interval_for_one_treated_cluster(clustered):
    X, y, groups = clustered
    X[:, 0] = groups == 0
    summary = AdaptiveHuberRegressor().fit(X, y).summary("CR2", groups=groups)
    assert np.isnan(summary.pvalue).tolist() == [False, True, False, False]
    assert "single cluster" in summary.notes[-1]


@pytest.mark.parametrize("is_absorbed", [False, True])
def test_cr2_covers_with_three_treated_clusters(is_absorbed):
    rng = np.random.default_rng(2)
    assert np.mean([simulate_treated_clusters(rng, "t3", is_absorbed) for _ in range(100)]) >= 0.9


@pytest.mark.parametrize("estimator", [AdaptiveHuberRegressor(), MMRegressor()])
def test_two_way_clusters_reduce_to_the_coarser_of_nested_ones(clustered, estimator):
    X, y, groups = clustered
    model, nested = estimator.fit(X, y), np.column_stack([groups, np.arange(len(y))])
    for cov in ("cluster", "CR2"):
        assert_allclose(model.summary(cov, groups=nested).se, model.summary(cov, groups=groups).se)


def test_newey_west_equals_statsmodels(clustered):
    X, y, groups = clustered
    model, ols = AdaptiveHuberRegressor(np.inf).fit(X, y), sm.OLS(y, sm.add_constant(X))
    expected = ols.fit(cov_type="HAC", cov_kwds={"maxlags": 4, "use_correction": True})
    assert_allclose(model.cov_params("HAC(4)"), expected.cov_params())
    options = {"maxlags": 2, "time": groups, "use_correction": "hac"}
    expected = ols.fit(cov_type="hac-groupsum", cov_kwds=options)
    assert_allclose(model.cov_params("HAC(2)", groups=groups), expected.cov_params())


@pytest.fixture
def indicator_problem():
    """A predictor and 1,031 sparse indicators, which are collinear with the intercept."""
    rng = np.random.default_rng(3)
    levels, x = np.arange(5155) % 1031, rng.normal(size=5155)
    X = sparse.hstack([x[:, None], sparse.eye_array(1031, format="csr")[levels]], format="csr")
    return X, x + rng.normal(size=1031)[levels] + rng.normal(size=len(x))


def test_default_fit_of_sparse_indicators_has_standard_errors(indicator_problem):
    summary = AdaptiveHuberRegressor().fit(*indicator_problem).summary()
    assert summary.se[1] == pytest.approx((5155 - 1031) ** -0.5, rel=0.25)


def test_standard_errors_of_sparse_indicators_equal_pseudoinverse(indicator_problem):
    X, y = indicator_problem
    summary = AdaptiveHuberRegressor(np.inf).fit(X, y).summary("H1")
    # The covariance of the least-squares fit of minimum standardised norm.
    dense = X.toarray()
    standardised = (dense - dense.mean(axis=0)) / dense.std(axis=0)
    inverse = np.linalg.pinv(standardised.T @ standardised, rcond=1e-10, hermitian=True)
    slopes = inverse @ (y @ standardised)
    variance = np.square(y - y.mean() - standardised @ slopes).sum() / (len(y) - 1032)
    assert_allclose(summary.estimate[1:], slopes / dense.std(axis=0), atol=1e-7)
    assert_allclose(summary.se[1:], np.sqrt(variance * inverse.diagonal()) / dense.std(axis=0))
