"""Independent signals, phenotype groups and interactions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pandas.testing import assert_frame_equal
from scipy import stats

from bench.suites._linkage import simulate_linked_genotypes
from huberfit.genomics import cis_qtl
from huberfit.genomics.regions import window_reader
from tests.qtl.conftest import map_from_frames, run_cis_command

LEAST_SQUARES = {"tau": np.inf, "statistic": "min-p"}


def get_values(study, phenotype_id):
    return study.bed.set_index("phenotype_id").loc[phenotype_id, study.ids].to_numpy(float)


def map_simulated(calls, values, **options):
    """Every phenotype starts at the middle variant."""
    names = [f"gene{index}" for index in range(len(values))]
    variants = pd.DataFrame({"chrom": "1", "pos": 1000 * np.arange(1, len(calls) + 1)})
    positions = pd.DataFrame({"chr": "1", "pos": 500 * len(calls)}, names)
    phenotypes = pd.DataFrame(values, names)
    return cis_qtl(calls, phenotypes, variants=variants, positions=positions, **options)


@pytest.fixture
def two_signal_study(study):
    study.bed.iloc[0, 4:] += 1.5 * study.genotypes.loc["rs60"].to_numpy()
    study.bed.to_csv(study.files[1], sep="\t", index=False)
    return study


@pytest.mark.parametrize("options", [{}, LEAST_SQUARES])
def test_independent_mode_finds_each_causal_variant(two_signal_study, options):
    signals = map_from_frames(two_signal_study, mode="cis_independent", **options)
    signals = signals[signals["phenotype_id"].isin(["gene0", "gene1"])]
    found = signals.groupby("phenotype_id")["variant_id"].agg(set).to_dict()
    assert found == {"gene0": {"rs24", "rs60"}, "gene1": {"rs74"}}
    assert signals["rank"].tolist() == [1, 2, 1]


def test_independent_signals_match_joint_least_squares_fit(two_signal_study, monkeypatch):
    study = two_signal_study
    signals = map_from_frames(study, mode="cis_independent", **LEAST_SQUARES)
    X = np.c_[study.genotypes.loc[signals["variant_id"][:2]].T, np.ones(150), study.covariates.T]
    fit = sm.OLS(get_values(study, "gene0"), X).fit()
    expected = np.c_[fit.params, fit.bse, fit.pvalues][:2]
    np.testing.assert_allclose(signals[["slope", "slope_se", "pval_nominal"]][:2], expected, 1e-6)
    monkeypatch.setattr(window_reader, "_DOSAGES_PER_BLOCK", 5000)
    actual = map_from_frames(study, mode="cis_independent", **LEAST_SQUARES)
    assert_frame_equal(actual, signals, rtol=1e-3)


def test_one_signal_in_strong_linkage_rarely_gives_a_second():
    rng = np.random.default_rng(0)
    calls = simulate_linked_genotypes(rng, 100, 200, switch=0.01)
    causal = stats.zscore(calls[rng.integers(100, size=100)], axis=1)
    values = 0.6 * causal + rng.standard_t(4, causal.shape)
    signals = map_simulated(calls, values, mode="cis_independent", permutations=500)
    assert (signals["rank"] == 1).sum() > 90
    assert (signals["rank"] == 2).sum() <= 6


def test_independent_command_reuses_permutation_pass(two_signal_study, tmp_path):
    study, mode = two_signal_study, "--mode=cis_independent"
    assert "3 independent signals in 2" in run_cis_command(study, tmp_path / "a", mode).output
    run_cis_command(study, tmp_path / "b", mode, "--cis_output", tmp_path / "a.cis_qtl.txt.gz")
    first, second = (pd.read_table(tmp_path / f"{p}.cis_independent_qtl.txt.gz") for p in "ab")
    assert_frame_equal(first, second)
    assert not (tmp_path / "b.cis_qtl.txt.gz").exists()

    genes = map_from_frames(study, statistic="min-p")
    with pytest.raises(ValueError, match="lacks the column 'tail_intercept'"):
        map_from_frames(study, mode="cis_independent", cis_output=genes)
    for _ in range(2):  # the second run reads the empty table
        assert map_from_frames(study, mode="cis_independent", fdr=1e-100, out=tmp_path / "c").empty


def test_groups_come_from_a_file_a_series_or_the_qtltools_column(study, tmp_path):
    groups = pd.Series(["A", "A", "B", "A", "B", "B"], study.bed["phenotype_id"])
    expected = map_from_frames(study, groups=groups)
    assert expected[["group_id", "group_size"]].to_numpy().tolist() == [["A", 3], ["B", 3]]
    assert (expected["qval"] < 0.01).tolist() == [True, False]

    groups.to_csv(tmp_path / "groups.tsv", sep="\t", header=False)
    assert_frame_equal(map_from_frames(study, groups=tmp_path / "groups.tsv"), expected)
    bed = study.bed.copy()
    bed.insert(4, "gid", groups.to_numpy())
    bed.insert(5, "strand", "+")
    assert_frame_equal(map_from_frames(study, phenotypes=bed), expected)
    assert len(map_from_frames(study, phenotypes=bed, groups=False)) == 6
    lengths = bed.rename(columns={"gid": "length"}).assign(length=500)
    assert len(map_from_frames(study, phenotypes=lengths)) == 6
    assert map_from_frames(study, groups=groups, region="22:1-30000")["group_size"].tolist() == [3]

    with pytest.raises(ValueError, match="no group for the phenotypes 'gene5'"):
        map_from_frames(study, groups=groups[:5])
    study.bed.loc[0, "#chr"] = "chr1"
    with pytest.raises(ValueError, match="'A' span several chromosomes"):
        map_from_frames(study, groups=groups)


def test_group_test_accounts_for_the_correlation_of_its_members():
    rng = np.random.default_rng(0)
    calls = simulate_linked_genotypes(rng, 40, 100)
    y = 0.5 * calls[20] + rng.normal(size=100)
    options = {"permutations": 4000, **LEAST_SQUARES}
    [alone] = map_simulated(calls, [y], **options)["pval_perm"]
    groups = dict.fromkeys(["gene0", "gene1", "gene2"], "A")
    [copies] = map_simulated(calls, [y, 2 * y, -y], groups=groups, **options)["pval_perm"]
    unrelated = [y, *rng.normal(size=(2, 100))]
    [independent] = map_simulated(calls, unrelated, groups=groups, **options)["pval_perm"]
    assert copies == alone
    assert independent == pytest.approx(1 - (1 - alone) ** 3, rel=0.3)


def test_least_squares_interaction_matches_statsmodels(study):
    variable = 40 + 10 * study.covariates.loc["age"]  # repeats a covariate
    pairs = map_from_frames(study, mode="cis_nominal", interaction=variable, tau=np.inf)
    for pair in pairs[::60].itertuples():
        g = study.genotypes.loc[pair.variant_id]
        X = np.c_[g, variable, g * variable, np.ones(150), study.covariates.loc["PC1"]]
        fit = sm.OLS(get_values(study, pair.phenotype_id), X).fit(cov_type="HC3")
        assert (pair.b_g, pair.b_i, pair.b_gi) == pytest.approx(fit.params[:3])
        assert (pair.b_g_se, pair.b_i_se, pair.b_gi_se) == pytest.approx(fit.bse[:3])
        assert pair.pval_gi == pytest.approx(fit.pvalues[2], abs=0.03)


def test_interaction_command_writes_tensorqtl_files(study, tmp_path):
    variable = study.covariates.loc["PC1"]
    study.bed.iloc[3, 4:] += 2 * (study.genotypes.loc["rs174"] * variable).to_numpy()
    study.bed.iloc[3, 10] = 1e200
    study.bed.to_csv(study.files[1], sep="\t", index=False)
    variable[::-1].to_csv(tmp_path / "variable.tsv", sep="\t", header=False)
    arguments = "--mode=cis_nominal", "--interaction", tmp_path / "variable.tsv"
    assert (
        "of 6 phenotypes have an int" in run_cis_command(study, tmp_path / "a", *arguments).output
    )
    genes = pd.read_table(tmp_path / "a.cis_qtl_top_assoc.txt.gz", dtype={"chrom": str})
    pairs = pd.read_parquet(tmp_path / "a.cis_qtl_pairs.chr22.parquet")
    np.testing.assert_allclose(genes["pval_gi"], pairs.groupby("phenotype_id")["pval_gi"].min())
    np.testing.assert_allclose(
        genes["pval_emt"], (genes["pval_gi"] * genes["tests_emt"]).clip(0, 1)
    )
    assert (genes["qval"] < 0.01).tolist() == [False, False, False, True, False, False]
    assert genes["variant_id"][3] == "rs174"
    assert genes["b_gi"][3] == pytest.approx(2, abs=0.5)
    assert_frame_equal(map_from_frames(study, interaction="PC1"), genes)


def test_interaction_is_calibrated_under_unequal_variances_and_a_main_effect():
    rng = np.random.default_rng(0)
    calls, variable = simulate_linked_genotypes(rng, 30, 200), rng.random(200) < 0.3
    errors = (1 + 2 * variable) * (1 + calls[15] / 2) * rng.standard_t(4, (300, 200))
    interaction = pd.Series(np.where(variable, "case", "control"), np.arange(200).astype(str))
    genes = map_simulated(calls, 2 * calls[15] + errors, interaction=interaction)
    assert stats.kstest(genes["pval_weighted"], "uniform").pvalue > 0.01
    assert (genes["pval_emt"] < 0.05).mean() < 0.08


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interaction": "height"}, "neither a file nor a covariate"),
        ({"interaction": pd.Series({"x": 1.0, "y": 2.0})}, "no value for the samples"),
        ({"interaction": "age", "mode": "cis_independent"}, "does not take `interaction`"),
        ({"cis_output": "genes.txt.gz"}, "is for mode"),
        ({"statistic": "sum"}, "statistic"),
    ],
)
def test_invalid_options_raise_specific_errors(study, options, message):
    with pytest.raises(ValueError, match=message):
        map_from_frames(study, **options)
