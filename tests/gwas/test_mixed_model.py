import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import linalg, optimize

from gwas.files import draw_random_calls
from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionProblem
from huberfit._utils.arrays import as_design
from huberfit.cli import main
from huberfit.genomics import gwas, open_genotypes, simulate_cohort
from huberfit.genomics.genome_scan import null_groups
from huberfit.genomics.mixed_model import exact_information, tiles
from huberfit.genomics.mixed_model.markers import load_markers


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("cohort") / "families"
    simulate_cohort(path, 601, 2200, family_size=25, related_fraction=1, heritability=0.6)
    return str(path)


@pytest.fixture(scope="module")
def tables(prefix):
    names = ("pheno", "covar")
    return [pd.read_table(f"{prefix}.{n}.tsv", index_col="IID").drop(columns="FID") for n in names]


@pytest.fixture(scope="module")
def expected(prefix, tables):
    return gwas(prefix, *tables)


def standardise(dosages):
    return (dosages - dosages.mean(axis=1, keepdims=True)) / dosages.std(axis=1, keepdims=True)


def fit_dense_model(dosages, chromosomes, y, covariates):
    """The Gaussian mixed model by its definition: heritability, effects and t statistics."""
    contrasts = linalg.null_space(np.column_stack([np.ones(len(y)), covariates]).T)
    markers, y, df = standardise(dosages) @ contrasts, y @ contrasts, contrasts.shape[1]
    eigenvalues, eigenvectors = np.linalg.eigh(markers.T @ markers / len(markers))

    def compute_deviance(h):
        variances = h * eigenvalues + 1 - h
        return df * np.log(np.sum((y @ eigenvectors) ** 2 / variances)) + np.log(variances).sum()

    h = optimize.minimize_scalar(compute_deviance, bounds=(0, 0.95)).x
    beta, t = np.empty((2, len(dosages)))
    for chromosome in set(chromosomes):
        rows = chromosomes == chromosome
        kinship = markers[~rows].T @ markers[~rows] / np.sum(~rows)
        factor = linalg.cho_factor(h * kinship + (1 - h) * np.eye(df))
        g = dosages[rows] @ contrasts
        solution, q = linalg.cho_solve(factor, y), np.vecdot(g, linalg.cho_solve(factor, g.T).T)
        beta[rows] = g @ solution / q
        t[rows] = beta[rows] * np.sqrt(q * (df - 1) / (y @ solution - q * beta[rows] ** 2))
    return h, beta, t


def test_packed_design_matches_dense_products():
    rng, calls = np.random.default_rng(0), draw_random_calls(2100, 2500, missing=0)
    samples = rng.permutation(2500)[:2301]
    calls = calls[np.abs(calls[:, samples].mean(axis=1) - 1) < 0.95]
    markers = load_markers(open_genotypes(calls), samples, np.arange(len(calls)))
    ((_, design),) = markers.iter_designs()
    Z = standardise(calls[:, samples])
    vectors, coefs = (rng.normal(size=(11, size)).astype(np.float32) for size in Z.shape[::-1])
    assert_allclose(design.multiply(coefs[0].astype(float)), coefs[0] @ Z, atol=1e-9)
    assert_allclose(design.multiply_transposed(vectors[0].astype(float)), Z @ vectors[0], atol=1e-9)
    assert_allclose(design.copy_rows(np.array([2300, 3])), Z.T[[2300, 3]])
    for precise, tolerance in [(False, 0.015), (True, 1e-4)]:
        for multiply, operands, exact in [
            (design.multiply_rounded, coefs, coefs @ Z),
            (design.multiply_transposed_rounded, vectors, vectors @ Z.T),
        ]:
            assert np.std(multiply(operands, precise) - exact) < tolerance * exact.std()
            assert np.array_equal(multiply(operands, precise, 3), multiply(operands, precise))


def test_packed_design_runs_in_the_huber_solver():
    rng = np.random.default_rng(1)
    calls, y = rng.binomial(2, 0.4, (6, 300)), rng.standard_t(2, 300)
    markers = load_markers(open_genotypes(calls), np.arange(300), np.arange(6))
    designs = next(markers.iter_designs())[1], as_design(standardise(calls).T, False)
    assert_allclose(*(RegressionProblem(d).solve(y, HUBER, 1.0).coef for d in designs), atol=1e-7)


def test_missing_marker_calls_are_imputed_without_bias():
    calls = np.random.default_rng(2).binomial(2, 0.2, (50, 2000)).astype(float)
    calls[:, :300] = np.nan
    markers = load_markers(open_genotypes(calls), np.arange(2000), np.arange(50))
    stored = markers.copy_markers(np.arange(50)) / markers.inverse_scales[:, None]
    stored += markers.means[:, None]
    assert_allclose(stored[:, 300:], calls[:, 300:], atol=1e-5)
    assert stored[:, :300].mean() == pytest.approx(np.nanmean(calls), abs=0.015)


@pytest.mark.parametrize("method", ["factored", "dense", "packed"])
def test_gaussian_model_matches_dense_computation(prefix, tables, monkeypatch, method):
    monkeypatch.setattr(null_groups, "find_structure", lambda *_: np.empty((601, 0)))
    monkeypatch.setattr(exact_information, "_MAX_FACTORED_SAMPLES", 1000 * (method == "factored"))
    monkeypatch.setattr(exact_information, "_MIN_DENSE_RATIO", 1 if method == "dense" else 100)
    genotypes, y = open_genotypes(prefix), tables[0]["normal"]
    dosages = genotypes.read(range(2200)).dosages()
    is_common = np.abs(dosages.mean(axis=1) - 1) <= 0.98
    result, dosages = gwas(prefix, y, tables[1], tau=np.inf)[is_common], dosages[is_common]
    h, beta, t = fit_dense_model(dosages, result["#CHROM"].to_numpy(), y.to_numpy(), tables[1])
    assert float(result.attrs["log"].split("heritability ")[1][:5]) == pytest.approx(h, abs=0.05)
    rows = np.full(len(t), True) if method == "factored" else np.abs(t) > 3.3
    assert rows.sum() > 3
    assert_allclose(result["T_STAT"][rows], t[rows], atol=0.08)
    assert np.max(np.abs(result["BETA"] - beta)[rows] / result["SE"][rows]) < 0.08


def test_default_is_calibrated_in_families(prefix, tables, expected):
    is_null = expected["#CHROM"].astype(int) % 2 == 0
    assert np.mean(gwas(prefix, *tables, model="linear")["T_STAT"][is_null] ** 2) > 2
    assert np.mean(expected["T_STAT"][is_null] ** 2) == pytest.approx(1, abs=0.08)


def test_effects_are_in_the_traits_units(prefix, tables):
    g = open_genotypes(prefix).read([150]).dosages()[0]
    Y = tables[0][["normal", "t3", "lognormal", "gross"]]
    before, after = (gwas(prefix, 10 * Y.add(b * g, axis=0), extract=["m150"]) for b in (0, 0.8))
    assert_allclose(after["BETA"] - before["BETA"], 8, rtol=0.1)


def test_model_handles_zero_heritability_and_constant_markers():
    rng = np.random.default_rng(3)
    calls, Y = rng.binomial(2, 0.3, (1000, 300)), rng.normal(size=(300, 6))
    calls[::7] = 0
    assert "mixed model" not in gwas(calls, Y).attrs["log"]
    mixed, linear = (gwas(calls, Y, model=model) for model in ("mixed", "linear"))
    assert "heritability 0.000" in mixed.attrs["log"]
    assert mixed["T_STAT"].corr(linear["T_STAT"]) > 0.98
    assert mixed["ERRCODE"].equals(linear["ERRCODE"])
    with pytest.raises(ValueError, match="no common variant"):
        gwas(calls[::7], Y, model="mixed")


def test_each_trait_uses_its_own_samples(prefix, tables):
    Y = tables[0][["normal", "t3"]].copy()
    Y.iloc[::3, 1] = np.nan
    together, alone = gwas(prefix, Y)[1::2], gwas(prefix, Y["t3"].dropna())
    assert together["T_STAT"].reset_index(drop=True).corr(alone["T_STAT"]) > 0.995


def test_one_chromosome_is_not_silently_inflated(prefix):
    genotypes = open_genotypes(prefix)
    calls, rng = genotypes.read(range(2200)).dosages(), np.random.default_rng(5)
    y = rng.normal(size=25).repeat(25)[:601] + rng.normal(size=601)  # shared within families
    result = gwas(calls, y)
    assert "segments left out" in result.attrs["log"]
    assert np.mean(result["T_STAT"] ** 2) == pytest.approx(1, abs=0.2)
    assert "give --model-genotypes" in gwas(calls[:50], y).attrs["log"]


def test_model_of_few_markers_reports_remaining_inflation(tmp_path):
    prefix = tmp_path / "g"
    simulate_cohort(prefix, 1500, 880, family_size=25, related_fraction=1)
    genotypes, rng = open_genotypes(prefix), np.random.default_rng(4)
    calls, variants = genotypes.read(range(80)).dosages(), genotypes.variants()[:80]
    y = 2 * rng.normal(size=60).repeat(25) + rng.normal(size=1500)
    with pytest.warns(UserWarning, match="inflated.*--model-genotypes"):
        gwas(calls, y, variants=variants)
    one_chromosome = open_genotypes(genotypes.read(range(80, 200)).dosages())
    with pytest.raises(ValueError, match=r"inflated.*--model-genotypes"):
        gwas(genotypes.read(range(200, 880)).dosages(), y, model_genotypes=one_chromosome)


def test_trait_of_one_population_gets_the_mixed_model(tmp_path):
    simulate_cohort(
        tmp_path / "g", 1000, 4400, family_size=4, related_fraction=1, fst=0.2, heritability=0.3
    )
    y = pd.read_table(tmp_path / "g.pheno.tsv")["normal"].to_numpy()
    assert (
        "mixed model"
        in gwas(tmp_path / "g", np.where(np.arange(1000) // 4 % 2, np.nan, y)).attrs["log"]
    )


@pytest.mark.parametrize("tau", ["auto", "mad", 1e-3, np.inf])
def test_extreme_outlier_leaves_mixed_model_finite(prefix, tables, tau):
    y = tables[0]["normal"].copy()
    clean = gwas(prefix, y, model="mixed", tau=tau, chr=1)
    y.iloc[0] = 1e60
    result = gwas(prefix, y, model="mixed", tau=tau, chr=1)
    assert result["P"].notna().equals(clean["P"].notna())
    assert result["P"].median() > 0.1
    assert tau not in ("auto", "mad") or result["T_STAT"].corr(clean["T_STAT"]) > 0.95


def test_interleaved_chromosomes_give_the_same_rows(prefix, tables):
    genotypes, order = open_genotypes(prefix), np.arange(2200).reshape(22, -1).T.ravel()
    y = tables[0]["t3"].to_numpy()
    expected = gwas(prefix, y).iloc[order].reset_index(drop=True)
    result = gwas(genotypes.read(order).dosages(), y, variants=genotypes.variants().iloc[order])
    assert result["ID"].equals(expected["ID"])
    assert result["T_STAT"].corr(expected["T_STAT"]) > 0.995


def test_chromosome_filter_keeps_the_whole_genome_model(prefix, tables, expected):
    selected = expected[expected["#CHROM"] == "4"].reset_index(drop=True)
    assert_frame_equal(gwas(prefix, *tables, chr=4), selected, rtol=1e-4)


def test_threads_and_streaming_preserve_results(prefix, tables, expected, monkeypatch):
    assert_frame_equal(gwas(prefix, *tables, n_jobs=2), expected, check_exact=True)
    monkeypatch.setattr(tiles, "_MAX_MEMORY_FRACTION", 0)
    monkeypatch.setattr(tiles, "_WINDOW_BYTES", 1)
    streamed = gwas(prefix, *tables)  # sums in another order, which the rounding amplifies
    assert streamed["T_STAT"].corr(expected["T_STAT"]) > 0.999


@pytest.fixture(scope="module")
def null_path(prefix, tables):
    assert gwas(prefix, *tables, chr=1, save_null=f"{prefix}.null", fit_only=True) is None
    return f"{prefix}.null"


def test_saved_null_scans_other_files(prefix, tables, expected, null_path, dask_client):
    genotypes, rows = open_genotypes(prefix), np.arange(300, 400)
    dosages = pd.DataFrame(genotypes.read(rows).dosages(), columns=genotypes.samples).iloc[:, ::-1]
    dosages.index, variants = expected["ID"][::5].iloc[rows], genotypes.variants().iloc[rows]
    options = {"variants": variants, "null": null_path, "client": dask_client}
    result = gwas(dosages, tables[0][["gross", "t3"]], tables[1], **options)
    merged = result.merge(expected, on=["ID", "PHENO"])
    assert len(merged) == 200
    assert_allclose(merged["T_STAT_x"], merged["T_STAT_y"], rtol=1e-4, atol=1e-5)


def test_saved_null_rejects_other_inputs(prefix, tables, null_path):
    Y, X = tables
    for message, arguments, options in [
        ("has samples that this scan lacks", (Y[1:], X), {}),
        ("other values of phenotype 'normal'", (Y + 1e-6, X), {}),
        ("no phenotype 'height'", (Y.rename(columns={"t3": "height"}), X), {}),
        ("its covariates", (Y,), {}),
        ("tau=auto, not mad", (Y, X), {"tau": "mad"}),
    ]:
        with pytest.raises(ValueError, match=message):
            gwas(prefix, *arguments, null=null_path, **options)


def test_invalid_null_files_are_rejected(prefix, tables, null_path, tmp_path):
    future = json.dumps({"format": "huberfit null model", "version": 2}).encode()
    np.savez(tmp_path / "future.npz", metadata=np.frombuffer(future, np.uint8))
    with pytest.raises(ValueError, match="format version 2"):
        gwas(prefix, *tables, null=tmp_path / "future.npz")
    for content in [Path(null_path).read_bytes()[:-100], pickle.dumps([1]), b""]:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(ValueError, match="not a complete null model file"):
            gwas(prefix, *tables, null=tmp_path / "bad")


def test_command_logs_model_summary(prefix, tmp_path):
    arguments = f"gwas --bfile {prefix} --pheno {prefix}.pheno.tsv --pheno-name t3 --maf 0.1"
    run = CliRunner().invoke(main, [*arguments.split(), "--out", str(tmp_path / "r.tsv")])
    log, result = (tmp_path / "r.tsv.log").read_text(), pd.read_table(tmp_path / "r.tsv")
    assert log == run.stderr
    counts = f"{len(result):,} variants tested, {2200 - len(result)} dropped"
    for text in ["601 used", "mixed model", "heritability", "adaptive score", counts]:
        assert text in log
    inflation = np.median(result["T_STAT"] ** 2) / 0.4549
    assert float(log.split()[-1]) == pytest.approx(inflation, abs=0.02)
