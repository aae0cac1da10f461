import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

from gwas.files import draw_random_calls
from huberfit._core.association import format_table
from huberfit._core.stats import compute_log_t_pvalue
from huberfit.genomics import gwas
from huberfit.genomics.association.null_model import NullModels

RNG = np.random.default_rng(1)
CALLS = draw_random_calls(40, 203, missing=0.03)
IMPUTED = np.where(np.isnan(CALLS), np.nanmean(CALLS, axis=1, keepdims=True), CALLS)
X = RNG.normal(size=(203, 5)) + 0.3 * IMPUTED[:5].T
Y = X[:, 0] + 1.5 * IMPUTED[7] + RNG.standard_t(3, 203)


def fit_rlm(y, *columns):
    model = sm.RLM(y, sm.add_constant(np.column_stack(columns)), missing="drop")
    return model.fit(conv="coefs", tol=1e-12)


def fit_ols(y, *columns):
    return sm.OLS(y, sm.add_constant(np.column_stack(columns)), missing="drop").fit()


@pytest.mark.parametrize("df", [1, 2.5, 9, 199, 200, 5000, 1e6])
def test_t_tail_probabilities_match_reference(df):
    for t in [0, 1e-3, 0.7, 1.8, 2.5, 4.4, 6, 15, 30]:
        assert compute_log_t_pvalue(-t, df) == pytest.approx(
            np.log(2 * stats.t.sf(t, df)), rel=1e-9
        )


def test_t_tails_do_not_underflow():
    assert compute_log_t_pvalue(200, 1e13) == pytest.approx(
        np.log(2) + special.log_ndtr(-200), rel=1e-8
    )
    assert compute_log_t_pvalue(1e200, 2) == pytest.approx(-400 * np.log(10))  # P = 1/t²


def test_infinite_tau_is_least_squares():
    result = gwas(CALLS, Y, X, tau=np.inf)
    fits = [fit_ols(Y, X, g) for g in CALLS]
    for column, field in {"BETA": "params", "SE": "bse", "SE_WALD": "bse", "P": "pvalues"}.items():
        assert_allclose(result[column], [getattr(fit, field)[-1] for fit in fits], rtol=1e-8)
    assert_allclose(result["A1_FREQ"], np.nanmean(CALLS, axis=1) / 2)
    assert_allclose(result["OBS_CT"], np.isfinite(CALLS).sum(axis=1))


def test_the_score_test_is_the_t_test_of_clipped_residuals():
    null = fit_rlm(Y, X)
    psi = np.clip(null.resid, -1.345 * null.scale, 1.345 * null.scale)
    expected = np.array([fit_ols(psi, X, g).pvalues[-1] for g in CALLS])
    result, central = gwas(CALLS, Y, X, tau="mad"), expected > 0.02
    assert_allclose(result["P"][central], expected[central], rtol=1e-5)
    assert_allclose(result["NEG_LOG10_P"], -np.log10(expected), rtol=0.1)
    df = result["OBS_CT"] - 7
    assert_allclose(2 * stats.t.sf(abs(result["BETA"] / result["SE"]), df), result["P"], rtol=1e-7)
    assert result.index[result["REFIT"] == "Y"].tolist() == [7]


def test_refits_are_full_fits():
    result = gwas(CALLS[4:10], Y, X, tau="mad", refit="all")
    fits = [fit_rlm(Y, X, g) for g in CALLS[4:10]]
    assert_allclose(result["BETA"], [fit.params[-1] for fit in fits], rtol=1e-5)
    assert_allclose(result["SE_WALD"], [fit.bse[-1] for fit in fits], rtol=1e-5)
    assert_allclose(result["TAU"], [1.345 * fit.scale for fit in fits], rtol=1e-5)
    steps = gwas(CALLS[4:10], Y, X, tau="mad", refit="none")
    assert np.median(abs(steps["BETA"] - result["BETA"]) / result["SE"]) < 0.1


@pytest.mark.parametrize("tau", ["auto", "mad"])
@pytest.mark.parametrize("unequal", [False, True])
def test_dosages_and_packed_calls_agree(unequal, tau):
    phenotypes = Y[:, None] + RNG.normal(size=(203, 9))
    packed = gwas(CALLS, phenotypes, X, tau=tau, unequal_variances=unequal)
    halved = gwas(CALLS / 2, phenotypes, X, tau=tau, unequal_variances=unequal)
    assert_allclose(halved["P"], packed["P"], rtol=1e-3)
    assert_allclose(halved["BETA"], 2 * packed["BETA"], rtol=1e-6)


@pytest.mark.parametrize("tau", ["auto", "mad"])
@pytest.mark.parametrize("distribution", ["normal", "lognormal"])
def test_tails_follow_the_permutation_distribution(distribution, tau):
    rng = np.random.default_rng(2)
    y = getattr(rng, distribution)(size=200)
    null = NullModels.fit(np.empty((200, 0)), y[:, None], tau)
    psi = null.psi[0]
    carriers = rng.integers(200, size=(400_000, 9))
    carriers = carriers[np.diff(np.sort(carriers)).all(axis=1)]
    scores = abs(psi[carriers].sum(axis=1))
    rank = len(scores) // 1000
    variant = np.isin(np.arange(200), carriers[np.argsort(-scores)[rank]])
    assert null.test(0, variant[None] * 1.0).p[0] == pytest.approx(1e-3, rel=0.2)


def test_unequal_variances_preserve_the_test_level():
    rng = np.random.default_rng(3)
    g = rng.binomial(2, 0.15, 400)
    phenotypes = rng.normal(size=(400, 2000)) * (1 + 2 * g[:, None])
    assert (gwas(g[None], phenotypes, tau="mad", refit="none")["P"] < 0.05).mean() > 0.1
    result = gwas(g[None], phenotypes, tau="mad", refit="none", unequal_variances=True)
    assert (result["P"] < 0.05).mean() == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("tau", ["auto", "mad"])
@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_result_is_invariant_to_units(factor, offset, tau):
    expected = gwas(CALLS, Y, X, tau=tau)
    result = gwas(CALLS, factor * Y + offset, X * 1e6 + offset, tau=tau)
    assert_allclose(result["NEG_LOG10_P"], expected["NEG_LOG10_P"], atol=1e-4)
    assert_allclose(result["BETA"] / factor, expected["BETA"], atol=1e-5)


@pytest.mark.parametrize("tau", ["auto", "mad"])
def test_result_is_invariant_to_outlier_magnitude(tau):
    near, far = (gwas(CALLS, np.append(size, Y[1:]), X, tau=tau) for size in (1e3, 1e300))
    assert_allclose(far[["BETA", "SE", "P"]], near[["BETA", "SE", "P"]], rtol=1e-4)


def test_tiny_tau_gives_median_regression_effects():
    g = np.random.default_rng(6).binomial(2, 0.4, (20, 2000))
    y = np.random.default_rng(7).normal(size=2000)
    steps, fits = (gwas(g, y, tau=1e-6, refit=refit) for refit in ("none", "all"))
    median_regression_error = np.sqrt(np.pi / 2 / 2000 / g.var(axis=1))
    for result in (steps, fits):
        assert_allclose(result["SE_WALD"], median_regression_error, rtol=0.2)
    assert_allclose(steps["BETA"], fits["BETA"], atol=median_regression_error.max())


def test_log_p_is_finite_where_p_underflows():
    g = np.random.default_rng(4).binomial(2, 0.4, 4000)
    row = gwas(g[None], 3 * g + np.random.default_rng(5).normal(size=4000)).iloc[0]
    assert row["P"] == 0
    assert 900 < row["NEG_LOG10_P"] < 2000
    assert -compute_log_t_pvalue(row["BETA"] / row["SE"], 3998) == pytest.approx(
        row["NEG_LOG10_P"] * np.log(10)
    )


def test_untestable_variants_have_error_codes():
    variants = np.array(
        [np.ones(203), np.full(203, np.nan), IMPUTED[0].round(), IMPUTED[1].round()]
    )
    result = gwas(variants, Y, variants[2])
    assert result["ERRCODE"].tolist() == ["CONST_OMITTED_ALLELE"] * 2 + ["CORR_TOO_HIGH", "."]
    assert result["P"].isna().tolist() == [True, True, True, False]


def test_filters_select_expected_variants():
    unfiltered = gwas(CALLS, Y, X)
    minor = np.minimum(unfiltered["A1_FREQ"], 1 - unfiltered["A1_FREQ"])
    count = (2 * minor * unfiltered["OBS_CT"]).round()
    for option, mask in [
        ({"maf": minor[3]}, minor >= minor[3]),
        ({"mac": count[5]}, count >= count[5]),
        ({"pfilter": 0.3}, unfiltered["P"] <= 0.3),
        ({"pfilter": 0.01}, unfiltered["P"] <= 0.01),
    ]:
        assert gwas(CALLS, Y, X, **option).equals(unfiltered[mask].reset_index(drop=True))


def test_numbers_are_written_with_seven_digits():
    rng = np.random.default_rng(0)
    edges = np.outer(10.0 ** np.arange(-6, 8), [1, 1.5, 0.99999996, 0.9999999, 1.0000001]).ravel()
    values = np.r_[edges, 0, rng.choice([-1, 1], 5000) * 10 ** rng.uniform(-6, 8, 5000)]
    lines = bytes(format_table([(values, None, None)], ",")).decode().split()
    assert lines == [f"{value:.7g}" for value in values]
