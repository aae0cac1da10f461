import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed, to_bed
from click.testing import CliRunner
from pandas.testing import assert_frame_equal
from sklearn.linear_model import ElasticNet

from bench.suites._linkage import simulate_linked_genotypes
from huberfit.cli import main
from huberfit.genomics import prediction_weights
from huberfit.genomics.weights import predictdb
from huberfit.genomics.weights.nested import ElasticNetTrainer


def train_from_frames(study, genes=2, **options):
    inputs = study.genotypes, study.bed[:genes], study.covariates
    return prediction_weights(*inputs, variants=study.variants, window=20_000, **options)


def get_dense_weights(result, gene, variants):
    rows = result.weights[result.weights["gene"] == gene]
    return rows.set_index("rsid")["weight"].reindex(variants, fill_value=0)


def test_least_squares_weights_match_scikit_learn_elastic_net(study):
    result = train_from_frames(study, 1, tau=np.inf)
    X, y = study.genotypes[4:45].T, study.bed.iloc[0, 4:].to_numpy(float)
    design = np.c_[np.ones(150), study.covariates.T]
    y = y - design @ np.linalg.lstsq(design, y, rcond=None)[0]
    scale = np.median(abs(y - np.median(y))) / 0.6744897501960817
    model = ElasticNet(result.extra["alpha"][0] / scale, l1_ratio=0.5, tol=1e-12, max_iter=10**5)
    expected = model.fit(X / X.std(ddof=0), y / scale).coef_ * scale / X.std(ddof=0)
    np.testing.assert_allclose(get_dense_weights(result, "gene0", X.columns), expected, atol=1e-5)


def test_only_significant_models_are_published(study):
    study.bed.iloc[5, 4:] = 0
    with pytest.warns(UserWarning, match="gene5.*'collapsed'"):
        result = train_from_frames(study, 6)
    assert result.extra["gene"].tolist() == ["gene0", "gene1"]
    assert result.summaries["pred.perf.pval"].notna().tolist() == [True] * 5 + [False]
    assert get_dense_weights(result, "gene0", study.variants.index).idxmax() == "rs24"
    assert get_dense_weights(result, "gene1", study.variants.index).idxmin() == "rs74"
    assert (
        result.extra["n.snps.in.model"].tolist() == result.weights.groupby("gene").size().tolist()
    )


def test_outlier_of_any_magnitude_selects_same_huber_model(study):
    results = []
    for size in [1e4, 1e15]:
        study.bed.iloc[0, 10] = size
        results.append(train_from_frames(study, 1))
    assert results[0].extra["loss"].tolist() == ["huber"]
    assert_frame_equal(results[0].weights, results[1].weights, rtol=1e-3)
    assert results[1].extra["rho_avg"][0] > 0.4


def test_held_out_samples_do_not_affect_cross_validation():
    rng = np.random.default_rng(0)
    X = simulate_linked_genotypes(rng, 50, 100).T
    y, train = X[:, 7] + rng.normal(size=100), np.arange(80)
    trainer = ElasticNetTrainer("auto", 0.5, 5, 0)
    masked, subset = (
        trainer.fit(X, np.append(y[train], 50 * y[80:]), train),
        trainer.fit(X[:80], y[:80]),
    )
    assert masked.weights.any()
    np.testing.assert_allclose(masked.weights, subset.weights, atol=1e-5)


def test_ambiguous_variants_are_renamed_or_excluded(study):
    study.variants["id"] = study.variants.index
    study.variants.loc["rs24", "id"] = "."
    study.variants.loc["rs74", "alt"] = "G,T"
    study.variants.loc["rs25", "pos"] = 25_000
    study.genotypes.loc["rs25"] = study.genotypes.loc["rs24"]
    study.genotypes = study.genotypes.reset_index(drop=True)
    names = set(train_from_frames(study, keep_all=True).weights["rsid"])
    assert "chr22_25000_A_G" in names
    assert not names & {"rs25", "rs74", "."}


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_weights_scale_with_the_phenotype(study, scale):
    expected = train_from_frames(study, 1)
    study.bed.iloc[:, 4:] *= scale
    actual = train_from_frames(study, 1)
    np.testing.assert_allclose(actual.weights["weight"] / scale, expected.weights["weight"], 1e-4)
    assert actual.extra["rho_avg"][0] == pytest.approx(expected.extra["rho_avg"][0])


def test_variant_ids_settle_a_provisional_ref_allele(study):
    options = {"window": 20_000, "region": "22:1-30000", "build": "b37"}
    with pytest.warns(UserWarning, match="does not record which allele is REF"):
        prediction_weights(*study.files, **options)
    bed = open_bed(f"{study.files[0]}.bed")
    properties = bed.properties | {"sid": [f"chr22_{pos}_A_G_b37" for pos in bed.bp_position]}
    calls, is_swapped = bed.read(), np.arange(bed.sid_count) % 2 == 0
    to_bed(f"{study.files[0]}.bed", calls, properties, num_threads=1)
    expected = prediction_weights(*study.files, **options)

    alleles = np.where(is_swapped, [["A"], ["G"]], [["G"], ["A"]])
    properties |= {"allele_1": alleles[0], "allele_2": alleles[1]}
    calls = np.where(is_swapped, 2 - calls, calls)
    to_bed(f"{study.files[0]}.bed", calls, properties, num_threads=1)
    actual = prediction_weights(*study.files, **options)
    assert actual.weights["varID"].tolist() == actual.weights["rsid"].tolist()
    assert_frame_equal(actual.weights, expected.weights, atol=1e-5)
    assert_frame_equal(actual.covariance, expected.covariance)


def run_command(study, out, *extra_arguments):
    genotypes, bed, covariates = study.files
    arguments = [
        "weights",
        genotypes,
        bed,
        "--covariates",
        covariates,
        "--out",
        out,
        *extra_arguments,
    ]
    return CliRunner().invoke(
        main, [*map(str, arguments), "--window=20000", "--region=22:1-200000"]
    )


def read_tables(path):
    """Read the outputs with the queries and the parsing that MetaXcan applies."""
    extra = "gene, genename, `n.snps.in.model`, `pred.perf.R2`, `pred.perf.pval`, `pred.perf.qval`"
    weights = "rsid, varID, gene, weight, ref_allele, eff_allele"
    with closing(sqlite3.connect(path)) as connection:
        return (
            pd.read_sql(f"SELECT {weights} FROM weights", connection),
            pd.read_sql(f"SELECT {extra} FROM extra", connection),
            pd.read_table(path.with_suffix(".txt.gz"), sep=r"\s+"),
        )


def test_weights_table_includes_allele_frequency(study, tmp_path):
    run_command(study, tmp_path / "model.db")
    with closing(sqlite3.connect(tmp_path / "model.db")) as connection:
        stored = pd.read_sql("SELECT rsid, eff_allele_freq FROM weights", connection)
    expected = study.genotypes.mean(axis=1)[stored["rsid"]] / 2
    np.testing.assert_allclose(stored["eff_allele_freq"], expected)


def test_output_files_follow_metaxcan_schema(study, tmp_path):
    study.bed.loc[0, "phenotype_id"] = name = "x'); DROP TABLE weights; --"
    study.bed.to_csv(study.files[1], sep="\t", index=False)
    assert "2 of 4" in run_command(study, tmp_path / "model.db", "--build=b37").output
    weights, extra, covariance = read_tables(tmp_path / "model.db")
    assert extra["gene"].tolist() == covariance["GENE"].unique().tolist() == [name, "gene1"]
    causal = weights.set_index("rsid").loc["rs24", ["varID", "ref_allele", "eff_allele"]]
    assert causal.tolist() == ["chr22_25000_A_G_b37", "A", "G"]
    assert len(covariance) == sum(n * (n + 1) // 2 for n in extra["n.snps.in.model"])
    expected = study.genotypes.T.cov().stack()[
        zip(covariance["RSID1"], covariance["RSID2"], strict=True)
    ]
    np.testing.assert_allclose(covariance["VALUE"], expected, atol=1e-12)

    run_command(study, tmp_path / "model.db", "--covariance-ids=varID")
    weights, _, covariance = read_tables(tmp_path / "model.db")
    assert set(covariance["RSID1"]) == set(weights["varID"])


def test_output_is_identical_on_threads_on_cluster_and_after_resume(
    study, tmp_path, monkeypatch, dask_client
):
    run_command(study, tmp_path / "one.db", "--threads=1")
    run_command(study, tmp_path / "cluster.db", "--scheduler", dask_client.scheduler.address)
    with monkeypatch.context() as patch:
        patch.setattr(predictdb, "_INDEXES", "not SQL")
        assert "cannot write" in run_command(study, tmp_path / "resumed.db", "--threads=2").output
    assert [path.name for path in tmp_path.glob("*resumed*")] == ["resumed.db.chunks"]
    assert "4 of 4 chunks" in run_command(study, tmp_path / "resumed.db").output
    for name in ["cluster.db", "resumed.db"]:
        for actual, expected_table in zip(
            read_tables(tmp_path / name), read_tables(tmp_path / "one.db"), strict=True
        ):
            assert_frame_equal(actual, expected_table, check_exact=True)
