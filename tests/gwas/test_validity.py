"""The default scan on inputs that break the level or the power of a simple robust score test."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from gwas.files import make_sample_ids, write_bed
from huberfit.genomics import gwas, open_genotypes


def compute_lambda(result):
    return np.median(stats.chi2.isf(result["P"], 1)) / stats.chi2.median(1)


def simulate_populations(rng, population, variant_count, fst=0.1):
    ancestral = rng.uniform(0.1, 0.9, (variant_count, 1))
    frequencies = rng.beta(
        ancestral * (1 / fst - 1), (1 - ancestral) * (1 / fst - 1), (variant_count, 2)
    ).astype(np.float32)
    draws = rng.random((2, variant_count, len(population)), np.float32)
    return (draws < frequencies[:, population]).sum(axis=0).astype(float)


@pytest.mark.parametrize("tau", ["auto", "mad"])
def test_pre_adjusted_trait_is_not_inflated(tau):
    rng = np.random.default_rng(0)
    population = np.arange(10_000) % 2
    calls = simulate_populations(rng, population, 1000)
    y = rng.lognormal(size=10_000) * (1 + population)
    y -= pd.Series(y).groupby(population).transform("mean").to_numpy()
    assert compute_lambda(gwas(calls, y, tau=tau, model="linear")) > 5
    result = gwas(calls, y, tau=tau)
    assert compute_lambda(result) == pytest.approx(1, abs=0.15)
    assert result["P"].min() > 1e-5


@pytest.mark.parametrize("model", ["auto", "linear", "mixed"])
def test_calls_missing_by_batch_do_not_inflate(model):
    rng = np.random.default_rng(1)
    population = np.arange(4000) // 2000
    calls, y = simulate_populations(rng, population, 1000), rng.normal(size=4000)
    calls[:, :200], y[:200] = np.nan, y[:200] + 1.5
    result = gwas(calls, y, population, model=model)
    assert compute_lambda(result) == pytest.approx(1, abs=0.15)
    assert (result["OBS_CT"] == 3800).all()


@pytest.mark.parametrize("frequency", [0.1, 0.3])
def test_scan_is_calibrated_when_variance_depends_on_common_variant(frequency):
    rng = np.random.default_rng(2)
    g = rng.binomial(2, frequency, 500)
    result = gwas(g[None], rng.normal(size=(500, 3000)) * (1 + g[:, None] / 2), refit="none")
    assert 0.005 < (result["P"] < 0.01).mean() < 0.015


def test_scan_is_calibrated_when_variance_depends_on_covariate():
    rng = np.random.default_rng(3)
    group = np.arange(500) < 100
    calls = rng.binomial(2, np.where(group, 0.3, 0.03), (400, 500))
    Y = rng.normal(size=(500, 100)) * (1 + group[:, None])
    result = gwas(calls, Y, group * 1.0, refit="none")
    assert 0.007 < (result["P"] < 0.01).mean() < 0.013


def test_five_carriers_of_a_large_effect_are_detected():
    rng = np.random.default_rng(4)
    g = np.arange(10_000) < 5
    result = gwas(g[None] * 1, rng.normal(size=(10_000, 100)) + 4 * g[:, None])
    assert (result["P"] < 5e-8).mean() >= 0.9


def test_standard_error_of_large_effect_matches_empirical_standard_deviation():
    rng = np.random.default_rng(5)
    g = np.arange(10_000) < 50
    result = gwas(g[None] * 1, rng.normal(size=(10_000, 100)) + 4 * g[:, None])
    assert result["BETA"].mean() == pytest.approx(4, abs=0.05)
    assert result["SE"].mean() == pytest.approx(result["BETA"].std(), rel=0.2)
    assert_allclose(result["BETA"] / result["SE"], result["T_STAT"])


@pytest.mark.parametrize("covariate_effect", [0, 1])
@pytest.mark.parametrize(("errors", "min_efficiency"), [("normal", 0.97), ("lognormal", 4)])
def test_adaptive_score_is_efficient_and_in_trait_units(errors, min_efficiency, covariate_effect):
    rng = np.random.default_rng(6)
    g, x = rng.binomial(2, 0.3, 445), rng.normal(size=445)
    Y = 7 * (getattr(rng, errors)(size=(445, 150)) + (0.25 * g + covariate_effect * x)[:, None])
    adaptive, least_squares = (gwas(g[None], Y, x, tau=tau) for tau in ("auto", np.inf))
    assert (adaptive["T_STAT"].mean() / least_squares["T_STAT"].mean()) ** 2 > min_efficiency
    assert adaptive["BETA"].mean() == pytest.approx(7 * 0.25, rel=0.1)


def test_mostly_tied_trait_is_tested():
    rng = np.random.default_rng(7)
    calls = rng.binomial(2, 0.3, (400, 1000))
    y = np.maximum(rng.normal(size=1000) + 0.6 * calls[0] - 1.2, 0)
    result = gwas(calls, y)
    assert result["P"][0] < 1e-10
    assert stats.kstest(result["P"][1:], "uniform").pvalue > 0.01


@pytest.mark.parametrize("model", ["linear", "mixed"])
@pytest.mark.parametrize("tied_fraction", [0.005, 0.01, 0.05, 0.09])
@pytest.mark.parametrize("tie", ["floor", "ceiling", "median", "rounding"])
def test_point_masses_keep_power_and_units(tie, tied_fraction, model):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.3, (2000, 110))
    y = rng.normal(size=2000) + 0.2 * calls[:, 0]
    expected = gwas(calls, y, model="linear", tau=np.inf).iloc[0]
    tied = {
        "floor": np.maximum(y, np.quantile(y, tied_fraction)),
        "ceiling": np.minimum(y, np.quantile(y, 1 - tied_fraction)),
        "median": np.where(np.abs(y) < 1.25 * tied_fraction, 0, y),
        "rounding": np.round(y / (2.5 * tied_fraction)) * 2.5 * tied_fraction,
    }[tie]
    row = gwas(calls, tied, model=model).iloc[0]
    assert_allclose(
        row[["BETA", "T_STAT"]].tolist(), expected[["BETA", "T_STAT"]].tolist(), rtol=0.12
    )


@pytest.mark.parametrize("model", ["linear", "mixed"])
def test_singleton_covariate_levels_are_harmless(model):
    rng = np.random.default_rng(9)
    calls = rng.binomial(2, 0.3, (500, 110))
    y, levels = rng.normal(size=500) + 0.5 * calls[:, 0], np.eye(500)[:, :100]
    row, expected = gwas(calls, y, levels, model=model).iloc[0], gwas(calls[100:], y[100:]).iloc[0]
    assert_allclose(row[["BETA", "SE"]].tolist(), expected[["BETA", "SE"]].tolist(), rtol=0.1)


def test_sex_chromosomes_follow_plink2(tmp_path):
    rng = np.random.default_rng(8)
    is_male = np.arange(300) % 2 == 0
    haploid, diploid = 2 * rng.binomial(1, 0.3, (3, 300)), rng.binomial(2, 0.3, 300)
    calls = np.array([np.where(is_male, haploid[0], diploid), is_male * haploid[1], haploid[2]])
    y = pd.Series(rng.normal(size=300) + 2 * is_male, make_sample_ids(300), name="y")
    prefix = write_bed(tmp_path / "g", calls.astype(float)).with_suffix("")
    lines = (f"0 {name} 0 0 {2 - male} -9\n" for name, male in zip(y.index, is_male, strict=True))
    prefix.with_suffix(".fam").write_text("".join(lines))
    prefix.with_suffix(".bim").write_text("".join(f"{c} {c} 0 5 G A\n" for c in ["X", "Y", "MT"]))
    fits = [
        sm.OLS(y.to_numpy(), sm.add_constant(np.column_stack([is_male, calls[0]]))).fit(),
        sm.OLS(y.to_numpy()[is_male], sm.add_constant(calls[1, is_male] / 2)).fit(),
        sm.OLS(y.to_numpy(), sm.add_constant(calls[2] / 2)).fit(),
    ]
    result = gwas(open_genotypes(prefix), y, tau=np.inf)
    for column, field in {"BETA": "params", "SE": "bse", "P": "pvalues"}.items():
        assert_allclose(result[column], [getattr(fit, field)[-1] for fit in fits], rtol=1e-8)
    assert result["OBS_CT"].tolist() == [300, 150, 300]
    assert_allclose(gwas(prefix, y)["T_STAT"], result["T_STAT"], atol=0.6)
