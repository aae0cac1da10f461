"""The test of differential_expression: error rates, power, blocks, contrasts and sample weights."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from huberfit import plot
from huberfit.cli import main
from huberfit.datasets import draw_errors
from huberfit.genomics import differential_expression as de

GENE_COUNT = 4000
IS_DIFFERENTIAL = np.arange(GENE_COUNT) % 5 == 0


def simulate_groups(sizes, effect, distribution="normal", sds=(1, 1), seed=0):
    """Return genes × samples and the sample table. A fifth of the genes differ."""
    rng, group = np.random.default_rng(seed), np.repeat([0, 1], sizes)
    values = draw_errors(distribution, (GENE_COUNT, len(group)), rng) * np.take(sds, group)
    values += np.outer(effect * IS_DIFFERENTIAL * rng.choice([-1, 1], GENE_COUNT), group)
    values *= np.sqrt(4 / rng.chisquare(4, (GENE_COUNT, 1)))
    return values, pd.DataFrame({"group": group})


def measure_fdr_and_power(table):
    is_true = IS_DIFFERENTIAL[table.index[table["adj.P.Val"] <= 0.05].astype(int)]
    return np.mean(~is_true), is_true.sum() / IS_DIFFERENTIAL.sum()


@pytest.mark.parametrize(
    ("sizes", "effect", "distribution", "sds"),
    [
        ((30, 30), 4, "normal", (5, 1)),
        ((8, 24), 5, "normal", (3, 1)),
        ((8, 24), 6, "t3", (3, 1)),
        ((15, 15), 8, "lognormal", (3, 1)),
        ((3, 57), 4, "outliers", (1, 1)),
    ],
)
def test_false_discovery_rate_is_controlled(sizes, effect, distribution, sds):
    table = de(*simulate_groups(sizes, effect, distribution, sds), test="group")
    fdr, power = measure_fdr_and_power(table)
    assert fdr < 0.06
    assert power > 0.5


def test_gene_specific_variance_ratios_use_sandwich_variance():
    values, samples = simulate_groups((8, 24), 5, sds=(3, 1))
    values[::2] = simulate_groups((8, 24), 5, sds=(1, 3))[0][::2]
    table = de(values, samples, test="group")
    assert table.attrs["sandwich_weight"][0] > 0.4
    assert measure_fdr_and_power(table)[0] < 0.065
    assert measure_fdr_and_power(de(values, samples, test="group", tau=np.inf))[0] > 0.12


@pytest.mark.parametrize("sizes", [(3, 3), (3, 57), (30, 30)])
def test_normal_errors_give_least_squares_results(sizes):
    data = simulate_groups(sizes, 3)
    actual, expected = (de(*data, test="group", tau=tau) for tau in ("auto", np.inf))
    assert actual.attrs["threshold_multiple"] == 5
    assert np.isclose(actual.t[expected.index], expected.t, rtol=0.01).mean() > 0.98


@pytest.mark.parametrize("distribution", ["t3", "lognormal"])
def test_heavy_tails_lower_threshold_and_raise_power(distribution):
    data = simulate_groups((30, 30), 1.1, distribution)
    robust, least_squares = (de(*data, test="group", tau=tau) for tau in ("auto", np.inf))
    assert robust.attrs["threshold_multiple"] == 1.3
    assert measure_fdr_and_power(robust)[1] > measure_fdr_and_power(least_squares)[1] + 0.2


def test_results_are_independent_of_units_and_gene_order():
    values, samples = simulate_groups((6, 10), 3, "t3", (2, 1))
    expected = de(values, samples, test="group").rename(int).sort_index()
    actual = de(1e120 * values[::-1], samples, test="group").rename(int).sort_index()
    assert_allclose(actual.t[::-1], expected.t, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("name", "column"), [("golub", "class"), ("all_leukemia", "lineage")])
def test_large_real_effects_match_or_exceed_least_squares(shared_data, name, column):
    expression = pd.read_table(shared_data / name / "expression.tsv.gz", index_col=0)
    samples = pd.read_table(shared_data / name / "samples.tsv", dtype=str)
    if column == "lineage":
        samples["lineage"] = samples.BT.str[0]
    robust, limma = (de(expression, samples, test=column, tau=tau) for tau in ("auto", np.inf))
    assert sum(robust["adj.P.Val"] < 0.001) >= sum(limma["adj.P.Val"] < 0.001) > 100
    assert len(robust.index[:100].intersection(limma.index[:100])) >= 40


def test_block_removes_false_discoveries_of_repeated_measures():
    rng, patient = np.random.default_rng(0), np.arange(36) // 3
    values = rng.normal(size=(2000, 12))[:, patient] + rng.normal(size=(2000, 36))
    samples = pd.DataFrame({"group": patient % 2, "patient": patient})
    assert sum(de(values, samples, test="group")["adj.P.Val"] < 0.05) > 30
    table = de(values, samples, test="group", block="patient")
    assert table.attrs["correlation"] == pytest.approx(0.5, abs=0.03)
    assert table["adj.P.Val"].min() > 0.05
    assert np.mean(table["P.Value"] < 0.05) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block": "age"}, "both the block and a column of the formula"),
        ({"block": "sample"}, "no two samples have the same sample"),
        ({"block": "copy"}, "already gives each copy a mean"),
        ({"block": "donor"}, "no column 'donor'"),
        ({"contrast": "a + B - c"}, "sum to 1, not 0"),
        ({"contrast": "a - d"}, "one of 'a', 'B', 'c' at 'd'"),
        ({"contrast": "a - c", "compare": ("a", "c")}, "not both"),
        ({"contrast": "a - c", "test": "age"}, "categorical"),
        ({"compare": ("a", "A")}, "level 'a' twice"),
        ({"lfc": 1}, "not to a joint test"),
        ({"lfc": -1}, "lfc must be"),
        ({"sample_weights": "yes"}, "sample_weights must be"),
    ],
)
def test_rejects_invalid_options(study, options, message):
    expression, samples = study
    samples["copy"] = samples["t(9;22)"]
    with pytest.raises(ValueError, match=message):
        de(expression, samples, **{"formula": "t(9;22) + age", "test": "t(9;22)"} | options)


def test_contrasts_in_one_run_match_separate_runs_and_add_up(study):
    contrasts = ["a - c", "B - c", "(a + B)/2 - c"]
    table = de(*study, test="t(9;22)", contrast=contrasts)
    first, second, mean = (table[table.contrast == text].sort_index() for text in contrasts)
    assert_allclose((first.logFC + second.logFC) / 2, mean.logFC, atol=1e-9)
    expected = de(*study, test="t(9;22)", compare=("B", "c")).sort_index()
    assert_allclose(second[["t", "adj.P.Val"]], expected[["t", "adj.P.Val"]], rtol=1e-6)
    with pytest.raises(ValueError, match="several contrasts"):
        plot.volcano(table)


def test_contrast_is_independent_of_factor_coding(study):
    expected = de(*study, test="t(9;22)", contrast="a - c")
    actual = de(*study, "~ C(`t(9;22)`, Sum)", "t(9;22)", contrast="a - c")
    assert_allclose(actual.t[expected.index], expected.t, rtol=1e-5, atol=1e-7)


def test_missing_level_makes_only_its_contrasts_untestable(study):
    expression, samples = study
    expression.loc["g0", samples["t(9;22)"] == "a"] = np.nan
    rows = de(expression, samples, test="t(9;22)", contrast=["a - c", "B - c"]).loc["g0"]
    assert list(rows.status) == ["untestable", "aliased"]
    assert list(rows["P.Value"].isna()) == [True, False]


@pytest.mark.parametrize("sizes", [(3, 3), (10, 10)])
def test_noisy_sample_is_down_weighted(sizes):
    values, samples = simulate_groups(sizes, 9 / np.sqrt(sum(sizes)))
    noise = simulate_groups(sizes, 0)[0]
    values[:, 1] += 2 * noise[:, 1]
    weighted, unweighted = (de(values, samples, test="group", sample_weights=w) for w in (None, 0))
    expected = np.where(np.arange(sum(sizes)) == 1, 1 / 9, 1)
    assert_allclose(weighted.attrs["sample_quality"]["weight"], expected, rtol=0.15)
    assert measure_fdr_and_power(weighted)[1] > measure_fdr_and_power(unweighted)[1] + 0.03
    assert np.mean(unweighted.attrs["sample_quality"]["clipped"]) == pytest.approx(
        unweighted.clipped.mean()
    )


def test_correlated_genes_leave_exchangeable_samples_unweighted():
    # Ten latent factors make sample variances differ by chance, however many genes there are.
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, 10)) @ rng.normal(size=(10, 12)) + rng.normal(size=(2000, 12))
    table = de(values, pd.DataFrame({"group": np.arange(12) % 2}), test="group")
    assert np.mean(np.equal(table.attrs["sample_quality"]["weight"], 1)) > 0.8


@pytest.mark.parametrize("gene_count", [1, 2, 10, 100])
def test_few_genes_leave_samples_unweighted(gene_count):
    values, samples = simulate_groups((20, 20), 0, "t3")
    table = de(values[:gene_count], samples, test="group")
    assert_allclose(table.attrs["sample_quality"]["weight"], 1, rtol=0.3)


def test_duplicated_sample_is_not_up_weighted():
    values, samples = simulate_groups((4, 4), 0)
    values[:, 1] = values[:, 0]
    assert max(de(values, samples, test="group").attrs["sample_quality"]["weight"]) < 1.3


def test_command_writes_contrasts_sample_table_and_plots(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expression, samples = study
    expression["0007"] += np.random.default_rng(0).normal(0, 3, len(expression))
    expression.to_csv("m.csv")
    samples.to_csv("s.csv")
    arguments = ["de", "m.csv", "--samples", "s.csv", "--formula", "~ t(9;22)", "--test", "t(9;22)"]
    arguments += ["--contrast", "a - c", "--contrast", "B - c", "--lfc", "0.1"]
    arguments += ["--block", "run day", "--out", "top.tsv", "--plot", "v.png"]
    result = CliRunner().invoke(
        main, [*arguments, "--sample-out", "q.tsv", "--sample-plot", "q.png"]
    )
    assert result.exit_code == 0, result.output
    assert "weights below 0.5: '0007'" in result.output
    expected = de(
        expression, samples, test="t(9;22)", contrast=["a - c", "B - c"], lfc=0.1, block="run day"
    )
    assert_allclose(pd.read_table("top.tsv")["P.Value"], expected["P.Value"], rtol=1e-4)
    quality = pd.read_table("q.tsv")
    assert_allclose(quality.weight, expected.attrs["sample_quality"]["weight"], rtol=1e-4)
    assert all((tmp_path / name).read_bytes()[1:4] == b"PNG" for name in ("v.png", "q.png"))
    assert "overwrite" in CliRunner().invoke(main, [*arguments, "--sample-out", "top.tsv"]).output

    ax = plot.sample_quality(expected, ax=Figure().subplots())
    assert_allclose([bar.get_height() for bar in ax.patches], quality.weight, rtol=1e-4)
    assert ax.get_xticklabels()[0].get_text() == "0007"
