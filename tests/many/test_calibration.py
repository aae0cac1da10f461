"""fit_many's p-values under the null hypothesis and under large effects."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from huberfit import fit_many
from huberfit.datasets import draw_errors
from huberfit.many.batch import Batch
from huberfit.many.inputs import Responses


def make_groups(*sizes):
    """Indicators of every group but the last."""
    return np.eye(len(sizes)).repeat(sizes, axis=0)[:, :-1]


def compute_rejection_ratio(pvalues, level):
    return np.mean(pvalues < level) / level


@pytest.mark.parametrize("sizes", [(3, 3), (30, 30)])
def test_equal_groups_reject_at_nominal_level(sizes):
    X = make_groups(*sizes)
    pvalues = fit_many(X, draw_errors("normal", (len(X), 20_000)), test=0).pvalue
    for level in (0.5, 0.05):
        assert compute_rejection_ratio(pvalues, level) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(("sizes", "sd_ratio"), [((30, 30), 3), ((30, 30), 5), ((8, 24), 3)])
def test_unequal_variances_keep_nominal_level(sizes, sd_ratio):
    # With a pooled variance, 8 against 24 rejects 4 and 20 times too often.
    X = make_groups(*sizes)
    Y = draw_errors("normal", (len(X), 20_000)) * np.where(X, sd_ratio, 1)
    pvalues = fit_many(X, Y, test=0).pvalue
    assert 0.8 < compute_rejection_ratio(pvalues, 0.05) < 1.2
    assert compute_rejection_ratio(pvalues, 0.005) < 1.7


@pytest.mark.parametrize("sizes", [(3, 9), (4, 4, 4), (3, 57)])
def test_skewed_errors_in_small_groups_are_not_liberal(sizes):
    # With a pooled variance, 3 against 57 rejects 10 times too often.
    X = make_groups(*sizes)
    fits = fit_many(X, draw_errors("lognormal", (len(X), 20_000)), test=range(X.shape[1]))
    assert compute_rejection_ratio(fits.pvalue, 1e-3) < 1.3


@pytest.mark.parametrize("sizes", [(4, 4), (30, 30), (3, 57)])
def test_pvalue_falls_without_limit_as_effect_grows(sizes):
    X = make_groups(*sizes)
    Y = draw_errors("normal", (len(X), 1)) + X * np.geomspace(3, 1e6, 30)
    fits = fit_many(X, Y, test=0)
    assert (np.diff(fits.neg_log10_p) > 0).all()
    assert fits.neg_log10_p[-1] > 20


def test_heavy_tails_give_more_power_than_least_squares():
    X = make_groups(30, 30)
    Y = draw_errors("lognormal", (60, 1000)) + X
    robust, least_squares = (fit_many(X, Y, test=0, tau=tau).pvalue for tau in ("mad", np.inf))
    assert np.mean(robust < 0.002) > 2 * np.mean(least_squares < 0.002)


def test_log_pvalue_is_accurate_where_pvalue_underflows():
    X = make_groups(1000, 1000)
    fits = fit_many(X, draw_errors("normal", (2000, 1)) + X * [1.9, 2.1, 50], test=0, tau=np.inf)
    assert fits.pvalue[-1] == 0
    for t, neg_log10_p in zip(fits.statistic, fits.neg_log10_p, strict=True):
        grid = t + np.linspace(0, t, 200_001)
        log_area = np.logaddexp.reduce(stats.t.logpdf(grid, 1998)) + np.log(2 * t / 200_000)
        assert neg_log10_p == pytest.approx(-log_area / np.log(10), abs=0.01)


@pytest.mark.parametrize("row_count", [12, 40])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_pvalue_is_independent_of_other_responses(row_count, is_weighted):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(row_count) % 3 == 0, rng.standard_normal(row_count)])
    Y = rng.lognormal(size=(row_count, 60)) + np.outer(X[:, 0], np.linspace(0, 8, 60))
    Y[rng.random(Y.shape) < 0.05] = np.nan
    weights = rng.uniform(0.5, 2, Y.shape) if is_weighted else np.ones(Y.shape)
    expected = [
        fit_many(X, y, test=0, precision_weights=w).pvalue[0]
        for y, w in zip(Y.T, weights.T, strict=True)
    ]
    assert_array_equal(fit_many(X, Y, test=0, precision_weights=weights, n_jobs=2).pvalue, expected)


def compute_least_squares_statistics(X, y, contrasts, blocks=()):
    responses = Responses(y[:, None], np.empty((len(y), 0)), np.array([np.inf]), blocks)
    return Batch(X, True, contrasts, [contrasts])(responses).statistics[0, 0]


def test_sandwich_variance_matches_hc2():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((25, 3))
    y = rng.standard_normal(25) * np.exp(X[:, 0])
    actual = compute_least_squares_statistics(X, y, np.eye(4)[[1]])
    expected = sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(actual["variance_ratio"], (expected.HC2_se[1] / expected.bse[1]) ** 2)


@pytest.mark.parametrize("block_size", [1, 3])
def test_sandwich_matches_welch_test_of_block_means(block_size):
    X = make_groups(4 * block_size, 9 * block_size)
    y = draw_errors("normal", len(X)) * np.where(X[:, 0], 3, 1)
    blocks = (np.arange(len(X)) // block_size).tolist() if block_size > 1 else ()
    actual = compute_least_squares_statistics(X, y, np.eye(2)[[1]], blocks)
    means = y.reshape(-1, block_size).mean(axis=1)
    t = actual["effect_norm"] / actual["residual_sd"] / np.sqrt(actual["variance_ratio"])
    assert_allclose(t, stats.ttest_ind(means[:4], means[4:], equal_var=False).statistic)
    equal_variances = stats.ttest_ind_from_stats(0, 1, 4, 1, 1, 9, equal_var=False)
    assert_allclose(
        2 * stats.t.sf(abs(equal_variances.statistic), actual["sandwich_df"]),
        equal_variances.pvalue,
    )
