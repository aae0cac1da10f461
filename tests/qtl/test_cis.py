import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pandas.testing import assert_frame_equal
from scipy import stats

from bench.suites._linkage import simulate_linked_genotypes
from huberfit.genomics import cis_qtl
from huberfit.genomics.cis import mapping, scan
from huberfit.genomics.regions import window_reader
from tests.qtl.conftest import FAST_OPTIONS, map_from_frames, read_outputs, run_cis_command


def get_pair_regression(study, pair):
    y = study.bed.set_index("phenotype_id").loc[pair.phenotype_id, study.ids].to_numpy(float)
    return y, np.c_[study.genotypes.loc[pair.variant_id], np.ones(len(y)), study.covariates.T]


def test_least_squares_pairs_match_statsmodels(study):
    pairs = map_from_frames(study, mode="cis_nominal", tau=np.inf)
    assert pairs.groupby("phenotype_id").size().tolist() == [65, 81, 81, 81, 81, 66]
    assert (pairs["start_distance"].min(), pairs["start_distance"].max()) == (-40_000, 40_000)
    for pair in pairs[::40].itertuples():
        y, X = get_pair_regression(study, pair)
        fit, minor = sm.OLS(y, X).fit(), X[:, 0] if pair.af <= 0.5 else 2 - X[:, 0]
        expected = fit.params[0], fit.bse[0], fit.pvalues[0], X[:, 0].mean() / 2
        assert (pair.slope, pair.slope_se, pair.pval_nominal, pair.af) == pytest.approx(expected)
        assert (pair.ma_samples, pair.ma_count) == (np.count_nonzero(minor), minor.sum())
        assert (pair.ref, pair.alt, pair.effect_allele) == ("A", "G", "G")


def test_lead_variants_have_minimum_pvalue_and_are_refitted(study):
    options = {"statistic": "min-p", "tau": "mad"}
    genes = map_from_frames(study, **options)
    pairs = map_from_frames(study, mode="cis_nominal", **options)
    best = pairs.loc[pairs.groupby("phenotype_id")["pval_nominal"].idxmin()]
    np.testing.assert_allclose(genes[["pval_nominal", "slope"]], best[["pval_nominal", "slope"]])
    assert genes["variant_id"][:2].tolist() == ["rs24", "rs74"]
    assert (genes["qval"] < 0.01).tolist() == [True, True, False, False, False, False]
    below = genes["pval_nominal"] < genes["pval_nominal_threshold"]
    assert below.tolist() == (genes["qval"] <= 0.05).tolist()
    for pair in [*genes.itertuples(), *pairs[pairs["pval_nominal"] < 1e-4][::8].itertuples()]:
        fit = sm.RLM(*get_pair_regression(study, pair)).fit(tol=1e-12, maxiter=500)
        assert pair.slope == pytest.approx(fit.params[0], rel=1e-4)
        assert pair.slope_se_wald == pytest.approx(fit.bse[0], rel=1e-3)
    recomputed = 2 * stats.t.sf(abs(pairs["slope"] / pairs["slope_se"]), len(study.ids) - 4)
    np.testing.assert_allclose(recomputed, pairs["pval_nominal"], rtol=1e-5)


def test_weighted_statistic_favours_a_variant_near_the_phenotype(study):
    """Both genes have the same values, and so the same smallest p-value in the same window."""
    values = np.random.default_rng(3).normal(size=150) + 0.8 * study.genotypes.iloc[24].to_numpy()
    bed = study.bed.iloc[[0, 5]].assign(**dict(zip(study.ids, values, strict=True)))
    near, far = map_from_frames(study, phenotypes=bed, window=10**6, permutations=2000).itertuples()
    assert near.pval_perm == far.pval_perm
    assert 3 * near.pval_weighted < near.pval_beta < far.pval_weighted


def test_input_filters_apply_and_y_is_tested_in_males(study, tmp_path):
    genes = cis_qtl(*study.files, exclude=["rs24"], keep=study.ids[:100], **FAST_OPTIONS)
    assert (genes["num_var"][0], genes["n_used"][0]) == (64, 100)
    study.genotypes.iloc[:120, :20] = np.nan
    with pytest.warns(UserWarning, match="no result for 'gene0', 'gene1'"):
        assert map_from_frames(study, window=20_000, geno=0.1)["num_var"][2] == 25

    sex = pd.DataFrame({"#IID": study.ids, "SEX": [1, 1, 2] * 50})
    sex.to_csv(tmp_path / "sex.tsv", sep="\t", index=False)
    study.variants["chrom"], study.bed["#chr"] = "Y", "chrY"
    assert set(map_from_frames(study, update_sex=tmp_path / "sex.tsv")["n_used"]) == {100}


def test_gene_level_p_values_are_uniform_under_the_null():
    rng, genes, samples = np.random.default_rng(0), 600, 100
    calls, covariates = simulate_linked_genotypes(rng, 40, samples), rng.normal(size=(15, samples))
    variants = pd.DataFrame({"chrom": "1", "pos": np.arange(40)})
    names = [f"gene{index}" for index in range(genes)]
    values = pd.DataFrame(rng.lognormal(size=(genes, samples)) + covariates[0], names)
    positions = pd.DataFrame({"chr": "1", "pos": 20}, names)
    result = cis_qtl(
        calls, values, covariates.T, variants=variants, positions=positions, permutations=300
    )
    assert stats.kstest(result["pval_weighted"], "uniform").pvalue > 0.01
    assert stats.kstest(result["pval_beta"], "uniform").pvalue > 0.01
    assert stats.kstest(result["pval_perm"], "uniform").pvalue > 0.01


def test_result_is_invariant_to_input_layout_and_order(study, monkeypatch):
    expected = cis_qtl(*study.files, **FAST_OPTIONS)
    assert_frame_equal(map_from_frames(study), expected)
    assert_frame_equal(map_from_frames(study, covariates=study.covariates.T[::-1]), expected)

    renumbered = study.bed.rename(columns={"phenotype_id": "gene"}).iloc[[3, 0, 1, 2, 5, 4]]
    for bed in [renumbered, study.bed.set_index("phenotype_id"), study.bed.iloc[:, ::-1]]:
        assert_frame_equal(map_from_frames(study, phenotypes=bed), expected)

    qtltools = study.bed[[*study.bed.columns[:4], *study.ids[::-1]]][::-1].copy()
    qtltools.insert(4, "gid", ".")
    qtltools.insert(5, "strand", ["+", "-"] * 3)
    assert_frame_equal(map_from_frames(study, phenotypes=qtltools), expected)

    indexed = study.bed.set_index("phenotype_id")
    positions = indexed[["#chr", "end"]].set_axis(["chr", "pos"], axis=1)[::-1]
    actual = map_from_frames(study, phenotypes=indexed[study.ids], positions=positions)
    assert_frame_equal(actual, expected)

    monkeypatch.setattr(window_reader, "_DOSAGES_PER_BLOCK", 5000)
    study.genotypes = study.genotypes.sample(frac=1, random_state=0)
    assert_frame_equal(map_from_frames(study), expected, rtol=1e-3)


@pytest.mark.parametrize(("tau", "tolerance"), [("mad", 1e-4), ("auto", 1e-2)])
def test_result_is_invariant_to_units_and_outlier_magnitude(study, tau, tolerance):
    study.bed.iloc[0, 10] = 1e3
    expected = map_from_frames(study, tau=tau)
    study.bed.iloc[0, 10] = 1e200
    study.bed.iloc[1:, 4:] *= 1e-12
    actual = map_from_frames(study, tau=tau)
    columns = ["neg_log10_pval_beta", "neg_log10_pval_weighted"]
    np.testing.assert_allclose(actual[columns], expected[columns], rtol=tolerance)
    np.testing.assert_allclose(
        actual["slope"] / expected["slope"], [1] + [1e-12] * 5, rtol=tolerance
    )


def test_missing_phenotype_drops_sample_and_missing_call_is_imputed(study):
    study.genotypes.iloc[24, 20:25] = np.nan
    complete = study.bed.drop(columns=study.ids[:9])[:1]
    study.bed.loc[0, study.ids[:9]] = np.nan
    actual = map_from_frames(study)
    assert actual["n_used"].tolist() == [141] + [150] * 5

    study.genotypes.iloc[24, 20:25] = study.genotypes.iloc[24, 9:].mean()
    with pytest.warns(UserWarning, match="dropped 9 of"):
        expected = map_from_frames(study, phenotypes=complete)
    columns = ["af", "slope", "pval_nominal", "pval_perm"]
    np.testing.assert_allclose(actual[columns][:1], expected[columns], rtol=1e-6)


def test_degenerate_genes_and_variants_are_skipped(study):
    study.bed.iloc[2, 4:] = 3.7
    study.bed.iloc[3, 6:] = np.nan
    study.bed.loc[4, "#chr"] = "chr1"
    study.genotypes.iloc[0] = 1  # every sample is heterozygous
    study.covariates.loc["conditioned"] = study.genotypes.iloc[1]
    study.covariates.loc["twice_age"] = 2 * study.covariates.loc["age"]
    study.genotypes.iloc[230:] = 0
    with pytest.warns(UserWarning, match="twice_age|gene[2-5]") as caught:
        genes = map_from_frames(study).set_index("phenotype_id")
    assert len(caught) == 3
    assert genes["status"].tolist() == ["ok", "ok", "collapsed", "too_few_samples", "no_variants"]
    assert genes["num_var"].tolist() == [63, 81, 0, 0, 0]
    assert genes["qval"].notna().tolist() == [True, True, False, False, False]


def test_text_covariates_are_encoded_and_maf_filter_applies(study):
    coded = study.covariates.copy()
    coded.loc["sex"] = np.arange(150) % 2
    labelled = coded.astype(object)
    labelled.loc["sex"] = ["F", "M"] * 75
    labelled.to_csv(study.files[2], sep=" ", index_label="id")
    options = {"mode": "cis_nominal", "maf_threshold": 0.2}
    pairs = cis_qtl(*study.files, **FAST_OPTIONS, **options)
    assert_frame_equal(pairs, map_from_frames(study, covariates=coded, **options))
    common = study.genotypes.index[study.genotypes.sum(axis=1).between(60, 240)]
    assert set(pairs["variant_id"]) == set(common)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda bed: bed.assign(**{"#chr": "NC_000022"}), "'NC_000022'.*variants on '22'"),
        (lambda bed: bed.assign(phenotype_id="same"), "'same' repeats"),
        (lambda bed: bed.assign(start=bed["end"] + 5), "start lies after the end"),
        (lambda bed: bed.assign(end=np.nan), "is no position"),
        (lambda bed: bed.assign(**dict.fromkeys(bed.columns[4:], 0)), "collapsed"),
        (lambda bed: bed.iloc[:, 3:], "gives no positions"),
        (lambda bed: bed.rename(columns=lambda name: name.lstrip("0") or "0"), "spell them alike"),
    ],
)
def test_invalid_phenotypes_raise_specific_errors(study, change, message):
    with pytest.raises(ValueError, match=message):
        map_from_frames(study, phenotypes=change(study.bed))


def test_output_is_identical_on_threads_on_cluster_and_after_resume(
    study, tmp_path, monkeypatch, dask_client
):
    monkeypatch.setattr(mapping, "_PHENOTYPES_PER_CHUNK", 2)
    assert "2 of 6 phenotypes" in run_cis_command(study, tmp_path / "one", "--threads=1").output
    expected = read_outputs(tmp_path / "one")
    assert_frame_equal(expected[0], map_from_frames(study))
    assert_frame_equal(expected[1], map_from_frames(study, mode="cis_nominal"))

    run_cis_command(study, tmp_path / "threads", "--threads=3")
    run_cis_command(study, tmp_path / "cluster", "--scheduler", dask_client.scheduler.address)
    with monkeypatch.context() as patch:
        original_call = scan.CisScan.__call__
        patch.setattr(
            scan.CisScan,
            "__call__",
            lambda *a: 1 / 0 if "gene4" in a[1].phenotypes.ids else original_call(*a),
        )
        assert run_cis_command(study, tmp_path / "resumed", "--threads=1").exit_code
    assert [path.name for path in tmp_path.glob("*resumed*")] == ["resumed.chunks"]
    assert "2 of 3 chunks" in run_cis_command(study, tmp_path / "resumed").output
    for name in ["threads", "cluster", "resumed"]:
        for actual, expected_table in zip(read_outputs(tmp_path / name), expected, strict=True):
            assert_frame_equal(actual, expected_table, check_exact=True)


@pytest.mark.skipif(not shutil.which("QTLtools"), reason="QTLtools is not installed")
def test_least_squares_agrees_with_qtltools(shared_data, tmp_path):
    directory, region = shared_data / "geuvadis_chr22", "chr22:17000000-17600000"
    bed = directory / "expression.bed.gz"

    def run_qtltools(*mode):
        inputs = ["--vcf", directory / "genotypes_16-22Mb.vcf.gz", "--bed", bed, "--region", region]
        arguments = ["QTLtools", "cis", *inputs, "--std-err", "--out", tmp_path / "out", *mode]
        subprocess.run(arguments, check=True, capture_output=True)
        return pd.read_csv(tmp_path / "out", sep=" ", header=None)

    options = {"tau": np.inf, "region": region, "permutations": 1000}
    genes = cis_qtl(directory / "genotypes", bed, out=tmp_path / "ours", **options)
    pairs, reference = read_outputs(tmp_path / "ours")[1], run_qtltools("--nominal", "1")
    assert pairs["variant_id"].tolist() == reference[7].tolist()
    np.testing.assert_allclose(pairs["pval_nominal"], reference[11], rtol=1e-4)
    np.testing.assert_allclose(
        pairs[["slope", "slope_se"]], reference[[13, 14]], rtol=1e-4, atol=1e-6
    )
    reference = run_qtltools("--permute", "1000")
    np.testing.assert_allclose(
        np.log(genes["pval_beta"]), np.log(reference[20]), rtol=0.25, atol=0.1
    )


def test_fastqtl_files_with_dosages_are_read_unchanged(shared_data):
    directory = shared_data / "geuvadis_dosage"
    files = ["dosages_16-20Mb.vcf.gz", "phenotypes.bed.gz", "covariates.txt.gz"]
    options = {"region": "22:17500000-17600000", "window": 100_000, "permutations": 200}
    genes = cis_qtl(*(directory / name for name in files), **options)
    assert genes["phenotype_id"].tolist() == ["ENSG00000237438.1", "ENSG00000177663.8"]
    assert genes["n_used"].tolist() == [373, 373]
    assert genes["pval_beta"][0] < 1e-6
