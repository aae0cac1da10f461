"""Against other implementations and against the definitions, on simulated data."""

import itertools
import shutil
import subprocess

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn import linear_model

from hard_inputs import SLOPES, make_problem
from huberfit import (
    LTSRegressor,
    MEstimator,
    MMRegressor,
    RANSACRegressor,
    SEstimator,
    TheilSenRegressor,
)
from huberfit.robust import robust_distances
from huberfit.robust.consistency_constants import find_c_for_breakdown, find_c_for_efficiency

norms = sm.robust.norms

R_FITS = """
suppressMessages({library(MASS); library(robustbase)}); set.seed(1)
d <- as.matrix(read.table("data")); X <- d[, -1]; y <- d[, 1]
show <- function(name, ...) cat(name, sprintf("%.12g", c(...)), "\\n")
m <- function(name, ...) with(rlm(y ~ X, acc = 1e-12, maxit = 99, ...), show(name, coefficients, s))
m("huber"); m("bisquare", psi = psi.bisquare); m("hampel", psi = psi.hampel)
m("proposal2", scale.est = "proposal 2")
f <- lmrob(y ~ X, rel.tol = 1e-11, refine.tol = 1e-11, k.max = 2000, max.it = 500)
show("mm", coef(f), f$scale); show("s", coef(f$init.S), f$scale)
show("lts", ltsReg(X, y, mcd = FALSE)$raw.coefficients)
show("mcd", sqrt(covMcd(X, alpha = 0.75)$mah))
"""


def get_coefficients(model):
    return np.append(model.intercept_, model.coef_)


def make_contaminated_data(rows):
    X, y = make_problem(seed=rows, rows=rows)
    y[: rows // 10] += 25
    X[: rows // 25, 0] -= 7
    return X, y


@pytest.fixture(scope="module", params=[150, 2500])
def r_fits(request, tmp_path_factory):
    probe = ["Rscript", "-e", 'find.package(c("MASS", "robustbase"))']
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs R with MASS and robustbase")
    X, y = make_contaminated_data(request.param)
    directory = tmp_path_factory.mktemp("r")
    np.savetxt(directory / "data", np.column_stack([y, X]))
    (directory / "fits.R").write_text(R_FITS)
    output = subprocess.check_output(["Rscript", "fits.R"], cwd=directory, text=True)
    return (
        X,
        y,
        {name: np.array(values, float) for name, *values in map(str.split, output.splitlines())},
    )


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("huber", MEstimator()),
        ("bisquare", MEstimator("bisquare")),
        ("hampel", MEstimator("hampel")),
        ("proposal2", MEstimator(scale="proposal2", scale_c=1.345)),
        ("s", SEstimator()),
        ("mm", MMRegressor()),
    ],
)
def test_fit_matches_r(r_fits, name, model):
    X, y, fits = r_fits
    model.fit(X, y)  # R rounds its constants to five digits or so
    assert_allclose([*get_coefficients(model), model.scale_], fits[name], atol=5e-5)


def test_lts_objective_is_no_worse_than_in_r(r_fits):
    X, y, fits = r_fits
    model = LTSRegressor().fit(X, y)

    def compute_objective(intercept, *slopes):
        return np.sort((y - intercept - X @ slopes) ** 2)[: int(model.h_)].sum()

    assert_allclose(model.objective_, compute_objective(model.raw_intercept_, *model.raw_coef_))
    assert model.objective_ <= compute_objective(*fits["lts"]) * (1 + 1e-9)


def test_robust_distances_match_r(r_fits):
    X, _, fits = r_fits
    ratios = robust_distances(X) / fits["mcd"]  # R applies a small-sample correction
    assert_allclose(ratios.mean(), 1, atol=0.1)
    assert ratios.std() < 0.05


@pytest.mark.parametrize(
    ("loss", "norm"),
    [
        ("huber", norms.HuberT()),
        ("bisquare", norms.TukeyBiweight()),
        ("hampel", norms.Hampel()),
        ("andrews", norms.AndrewWave()),
    ],
)
@pytest.mark.parametrize("cov", ["H1", "H2", "H3"])
def test_fit_and_standard_errors_match_statsmodels(loss, norm, cov):
    X, y = make_problem()
    reference = sm.RLM(y, sm.add_constant(X), norm).fit(
        cov=cov, conv="coefs", tol=1e-12, maxiter=500
    )
    model = MEstimator(loss).fit(X, y)
    assert_allclose(
        [*get_coefficients(model), model.scale_], [*reference.params, reference.scale], atol=1e-7
    )
    assert_allclose(model.summary(cov).se, reference.bse, rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "rho"),
    [
        ("pseudo-huber", lambda u: special.pseudo_huber(1, u)),
        ("cauchy", lambda u: np.log1p(u * u) / 2),
        ("fair", lambda u: np.abs(u) - np.log1p(np.abs(u))),
        ("logistic", lambda u: np.log(np.cosh(u))),
        ("welsch", lambda u: -np.expm1(-u * u) / 2),
        ("talworth", lambda u: np.minimum(u * u, 1) / 2),
    ],
)
def test_fixed_scale_fit_minimises_loss(loss, rho):
    X, y = make_problem()
    model = MEstimator(loss, c=2, scale=1.5).fit(X, y)

    def compute_objective(coef):
        return rho((y - coef[0] - X @ coef[1:]) / 3).sum()

    best = optimize.minimize(compute_objective, get_coefficients(model) + 0.005, tol=1e-9)
    assert_allclose(get_coefficients(model), best.x, atol=1e-5)
    assert_allclose(model.goodness_of_fit().deviance, 2 * 3**2 * best.fun)


def test_absolute_loss_is_median_regression():
    X, y = make_problem(rows=1000)
    reference = linear_model.QuantileRegressor(alpha=0).fit(X, y)
    model = MEstimator("absolute").fit(X, y)
    assert_allclose(get_coefficients(model), get_coefficients(reference), atol=1e-7)
    asymptotic = 1 / (2 * stats.t.pdf(0, 3) * 1000**0.5)
    assert_allclose(model.summary("H1").se, asymptotic, rtol=0.25)


@pytest.mark.parametrize(("epsilon", "alpha"), [(1.35, 1e-4), (1.1, 0), (2, 30)])
@pytest.mark.parametrize("weighted", [False, True])
def test_joint_scale_matches_sklearn(epsilon, alpha, weighted):
    X, y = make_problem()
    weights = np.linspace(0.1, 1, len(y)) if weighted else None
    reference = linear_model.HuberRegressor(epsilon=epsilon, alpha=alpha, tol=1e-9, max_iter=999)
    reference.fit(X, y, weights)
    model = MEstimator(c=epsilon, scale="joint", alpha=alpha).fit(X, y, weights)
    assert_allclose(
        [*get_coefficients(model), model.scale_],
        [*get_coefficients(reference), reference.scale_],
        atol=2e-4,
    )
    assert_array_equal(model.clipped_, reference.outliers_)


def test_bisquare_constants_match_published_values():
    assert_allclose([find_c_for_breakdown(b) for b in (0.5, 0.25)], [1.54764, 2.937], atol=1e-4)
    assert_allclose([find_c_for_efficiency(e) for e in (0.95, 0.85)], [4.68506, 3.4437], atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_lts_matches_exhaustive_search(seed):
    X, y = make_problem(seed, rows=13)
    rows = np.column_stack([np.ones(13), X[:, :2]])
    subsets = map(list, itertools.combinations(range(13), 8))
    best = min(np.linalg.lstsq(rows[subset], y[subset])[1][0] for subset in subsets)
    assert_allclose(LTSRegressor().fit(X[:, :2], y).objective_, best)


def test_lts_reports_least_squares_on_its_inliers():
    X, y = make_contaminated_data(150)
    model = LTSRegressor().fit(X, y)
    reference = sm.OLS(y[model.inlier_mask_], sm.add_constant(X[model.inlier_mask_])).fit()
    assert_allclose(get_coefficients(model), reference.params)
    assert_allclose(model.summary("H1").se, reference.bse)
    assert_allclose(model.summary().se, reference.HC3_se)


@pytest.mark.parametrize("estimator_class", [LTSRegressor, SEstimator])
def test_r_squared_matches_population_value(estimator_class):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 3))
    model = estimator_class().fit(X, X.sum(axis=1) + rng.standard_normal(3000))
    assert_allclose(model.goodness_of_fit().r_squared, 0.75, atol=0.03)


@pytest.mark.parametrize("estimator_class", [MEstimator, MMRegressor])
def test_rho_and_wald_tests_agree_with_extreme_outlier(estimator_class):
    X, y = make_problem(rows=2000)
    y += 0.06 * X[:, 2]
    y[0] = 1e300
    model = estimator_class().fit(X, y)
    test, wald = model.rho_test(X, y, [2, "x3"]), model.wald_test(["x2", "x3"], cov="H1")
    assert test.df == 2
    assert_allclose(test.statistic, 2 * wald.statistic, rtol=0.35)


def test_ransac_matches_sklearn_on_separated_inliers():
    X, y = make_problem()
    y[:30] += 1000
    model = RANSACRegressor(residual_threshold=30).fit(X, y)
    reference = linear_model.RANSACRegressor(residual_threshold=30, random_state=0).fit(X, y)
    assert_array_equal(model.inlier_mask_, reference.inlier_mask_)
    assert_allclose(get_coefficients(model.estimator_), get_coefficients(reference.estimator_))
    squared = RANSACRegressor(residual_threshold=900, loss="squared_error", min_samples=0.08)
    assert_allclose(get_coefficients(squared.fit(X, y)), get_coefficients(model))


@pytest.mark.parametrize("rows", [300, 20_000])
def test_ransac_recovers_line_from_minority_of_inliers(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-10, 10, rows)
    y = np.where(
        np.arange(rows) < rows / 4, 2 * x + rng.normal(0, 0.1, rows), rng.uniform(-30, 30, rows)
    )
    model = RANSACRegressor(residual_threshold=0.3, max_trials=500).fit(x[:, None], y)
    assert_allclose(get_coefficients(model), [0, 2], atol=0.04)
    assert 30 < model.n_trials_ < 200
    assert_allclose(model.coef_, np.polyfit(x[model.inlier_mask_], y[model.inlier_mask_], 1)[0])


def test_ransac_applies_stopping_criteria():
    X, y = make_problem()
    assert RANSACRegressor(stop_probability=1, max_trials=77).fit(X, y).n_trials_ == 77
    assert RANSACRegressor(stop_n_inliers=6).fit(X, y).n_trials_ == 1


@pytest.mark.filterwarnings("ignore:most responses are tied")
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(5, 700),
    x_levels=st.sampled_from([2, 7, 10**9]),
    noise=st.sampled_from([0, 1e-15, 1e-9, 1, "integer"]),
    offset=st.sampled_from([0, 1e9]),
    outlier_count=st.sampled_from([0, 1, 30]),
)
def test_theil_sen_is_the_median_of_all_slopes(seed, rows, x_levels, noise, offset, outlier_count):
    rng = np.random.default_rng(seed)
    x = np.r_[0, 1, rng.integers(x_levels, size=rows - 2)] * (7 / x_levels)
    y = (
        rng.integers(4, size=rows) * 1.0
        if noise == "integer"
        else 0.3 * x + noise * rng.normal(size=rows)
    )
    y[: min(outlier_count, rows // 5)] = 1e290
    x += offset * (x_levels < 10)
    i, j = np.nonzero(x[:, None] < x)
    model = TheilSenRegressor().fit(x[:, None], y)
    assert_allclose(model.coef_, np.median((y[j] - y[i]) / (x[j] - x[i])), rtol=1e-12, atol=1e-15)
    assert model.exact_


def test_theil_sen_finds_exact_median_on_large_sample():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(100_000)
    y = 2 * x + rng.standard_cauchy(len(x))
    slope = TheilSenRegressor().fit(x[:, None], y).coef_[0]
    # Kendall's statistic counts the slopes above minus those below.
    assert abs(stats.kendalltau(x, y - slope * x).statistic) * special.comb(len(x), 2) < 1.5


def test_theil_sen_is_a_spatial_median():
    X, y = make_problem(rows=25)
    X, y = X[:, :2], y - X[:, 2:] @ SLOPES[2:]
    rows = np.column_stack([np.ones(25), X])
    subsets = np.array(list(itertools.combinations(range(25), 3)))
    fits = np.linalg.solve(rows[subsets], y[subsets, None])[..., 0]
    best = optimize.minimize(
        lambda coef: np.linalg.norm((fits - coef) @ rows.T, axis=1).mean(), np.zeros(3)
    )
    model = TheilSenRegressor().fit(X, y)
    assert (model.exact_, model.n_subpopulation_) == (True, len(subsets))
    assert_allclose(model.coef_, best.x[1:], atol=1e-5)
    assert not TheilSenRegressor(max_subpopulation=2000).fit(X, y).exact_


def test_theil_sen_with_one_subset_is_least_squares():
    X, y = make_problem()
    reference = linear_model.LinearRegression().fit(X, y)
    assert_allclose(
        get_coefficients(TheilSenRegressor(n_subsamples=100).fit(X, y)), get_coefficients(reference)
    )
