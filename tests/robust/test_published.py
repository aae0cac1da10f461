"""Figures printed by SAS ROBUSTREG, MASS, robustbase and statsmodels for the classic data sets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from huberfit import (
    LTSRegressor,
    MEstimator,
    MMRegressor,
    RANSACRegressor,
    SEstimator,
    TheilSenRegressor,
)
from huberfit.datasets import load_stackloss

STACKLOSS = load_stackloss()


def get_coefficients(model):
    return np.append(model.intercept_, model.coef_)


def get_row_numbers(mask):
    return list(np.flatnonzero(mask) + 1)


@pytest.fixture(scope="module")
def hbk(shared_data):
    table = np.loadtxt(shared_data / "hbk" / "hbk.csv", delimiter=",", skiprows=1)
    return table[:, :3], table[:, 3]


@pytest.mark.parametrize(
    ("model", "coef", "scale", "standard_errors"),
    [
        (
            MEstimator("bisquare"),
            [-42.2854, 0.9276, 0.6507, -0.1123],
            2.2819,
            [9.5045, 0.1077, 0.2940, 0.1249],
        ),
        (
            MEstimator(),
            [-41.026498, 0.829384, 0.926066, -0.127847],
            2.4405,
            [9.791899, 0.111005, 0.302930, 0.128650],
        ),
        (
            MEstimator(scale="proposal2"),
            [-41.0892, 0.7990, 1.0475, -0.1351],
            3.2946,
            [10.7002, 0.1213, 0.3310, 0.1406],
        ),
    ],
)
def test_m_estimates_match_published_stackloss_fits(model, coef, scale, standard_errors):
    model.fit(*STACKLOSS)
    assert_allclose(get_coefficients(model), coef, atol=6e-5)
    assert_allclose(model.scale_, scale, atol=6e-5)
    assert_allclose(model.summary(cov="H1").se, standard_errors, atol=6e-5)


def test_stackloss_report_matches_sas():
    model = MEstimator("bisquare").fit(*STACKLOSS)
    assert_allclose(model.goodness_of_fit(), [0.6659, 125.7905, 29.5231, 36.3361], atol=6e-5)
    test = model.rho_test(*STACKLOSS, 2)
    assert_allclose([test.drop, test.df, test.pvalue], [0.9378, 1, 0.2782], atol=6e-5)
    assert_allclose(model.wald_test("x2", cov="H1").statistic, 0.8092, atol=6e-5)
    result = model.diagnostics(*STACKLOSS)
    assert get_row_numbers(result.outliers) == [4, 21]
    assert_allclose(result.residuals[[3, 20]], [3.0381, -4.5733], atol=6e-5)
    assert get_row_numbers(result.leverage) == [1, 2, 3, 21]
    assert "29.5231" in str(model.summary())


def test_joint_scale_matches_published_stackloss_fit():
    model = MEstimator(scale="joint").fit(*STACKLOSS)
    assert_allclose(get_coefficients(model), [-38.8957, 0.8324, 0.7304, -0.1095], atol=6e-5)
    assert_allclose(model.scale_, 1.2648, atol=6e-5)


def test_high_breakdown_fits_match_published_stackloss_fits():
    s, mm, lts = (
        estimator_class().fit(*STACKLOSS)
        for estimator_class in (SEstimator, MMRegressor, LTSRegressor)
    )
    assert_allclose(get_coefficients(s), [-36.92542, 0.84957, 0.43047, -0.07354], atol=2e-5)
    assert_allclose(get_coefficients(mm), [-41.52462, 0.93885, 0.57955, -0.11292], atol=2e-5)
    assert_allclose([s.scale_, mm.scale_], 1.912, atol=6e-4)
    assert lts.h_ == 13
    assert_allclose(lts.objective_, 2.932391, atol=1e-6)
    raw = [lts.raw_intercept_, *lts.raw_coef_]
    assert_allclose(raw, [-37.32333, 0.74092, 0.39153, 0.01113], atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_lts_matches_published_hbk_fit(hbk, seed):
    model = LTSRegressor(random_state=seed).fit(*hbk)
    assert_allclose(model.objective_, 2.947302, atol=1e-6)
    assert (
        get_row_numbers(~model.inlier_mask_)
        == get_row_numbers(model.outliers_)
        == list(range(1, 11))
    )
    assert_allclose(get_coefficients(model), [-0.1805, 0.0814, 0.0399, -0.0517], atol=6e-5)


def test_lts_matches_sas_on_hbk(hbk):
    model = LTSRegressor(breakdown=0.25).fit(*hbk)
    assert model.h_ == 57
    assert_allclose(model.objective_, 12.070403, atol=1e-6)
    raw = [model.raw_intercept_, *model.raw_coef_, model.raw_scale_, model.weighted_scale_]
    assert_allclose(raw, [-0.3431, 0.0901, 0.0703, -0.0731, 0.7451, 0.5749], atol=6e-5)


def test_mm_detects_hbk_outliers_that_m_estimate_misses(hbk):
    assert get_row_numbers(MEstimator("bisquare").fit(*hbk).outliers_) == [11, 12, 13, 14]
    for model in (MMRegressor(), MMRegressor(init="lts", breakdown=0.25, efficiency=0.85)):
        result = model.fit(*hbk).diagnostics(*hbk)
        assert get_row_numbers(result.outliers) == list(range(1, 11))
        assert get_row_numbers(result.leverage) == list(range(1, 15))
    assert get_row_numbers(result.mahalanobis > result.distance_cutoff) == [12, 14]


@pytest.mark.parametrize(
    "estimator_class", [LTSRegressor, SEstimator, MMRegressor, RANSACRegressor]
)
def test_stars_cyg_leverage_points_do_not_flip_slope(shared_data, estimator_class):
    table = np.loadtxt(shared_data / "starsCYG" / "starsCYG.csv", delimiter=",", skiprows=1)
    model = estimator_class().fit(table[:, :1], table[:, 1])
    assert model.coef_[0] > 2
    assert {11, 20, 30, 34} <= set(get_row_numbers(model.outliers_))


def test_m_estimates_match_published_crime_fits(shared_data):
    path = shared_data / "agresti_crime" / "agresti_crime.csv"
    table = np.loadtxt(path, delimiter=",", skiprows=1, usecols=[1, 6, 7])
    X, y = table[:, 1:], table[:, 0]
    huber = MEstimator().fit(X, y)
    assert_allclose(get_coefficients(huber), [-1423.2254, 8.8694, 169.0012], atol=6e-5)
    assert_allclose(huber.scale_, 181.7251, atol=6e-5)
    assert list(np.argsort(huber.weights_)[:2] + 1) == [25, 9]
    # The published bisquare fit is where rlm stops, shortly before convergence.
    bisquare = MEstimator("bisquare").fit(X, y)
    assert_allclose(get_coefficients(bisquare), [-1535.3338, 11.6903, 175.9303], rtol=2e-3)


def test_slopes_match_lewinson_comparison():
    from sklearn.datasets import make_regression

    X, y = make_regression(500, 1, n_informative=1, noise=20, random_state=42)
    rng = np.random.RandomState(42)
    X[:25], y[:25] = 10 + 0.75 * rng.normal(size=(25, 1)), -15 + 20 * rng.normal(size=25)
    assert_allclose(MEstimator(scale="joint", alpha=1e-4).fit(X, y).coef_, 37.52, atol=0.006)
    for model, published in [(RANSACRegressor(), 62.85), (TheilSenRegressor(), 59.49)]:
        assert abs(model.fit(X, y).coef_[0] - 64.59) <= 64.59 - published + 0.5
