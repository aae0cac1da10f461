import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from gwas.files import draw_random_calls, make_sample_ids, write_bed, write_pgen, write_vcf
from huberfit.cli import main
from huberfit.genomics import gwas, open_genotypes
from huberfit.genomics.genome_scan import null_groups, worker
from huberfit.plot.association import manhattan, qq

CALLS = draw_random_calls(300, 90, missing=0.02)
RNG = np.random.default_rng(7)
IDS = pd.Index(make_sample_ids(90), name="IID")
COVARIATES = pd.DataFrame({"age": RNG.normal(50, 9, 90), "site": RNG.choice([*"abc"], 90)}, IDS)
PHENOTYPES = pd.DataFrame(RNG.standard_t(3, (90, 3)), IDS, ["height", "=mass", "pulse"])
PHENOTYPES["height"] += 3 * np.nan_to_num(CALLS[11])
PHENOTYPES.iloc[:7, 1] = np.nan
NUMBERS = ["A1_FREQ", "OBS_CT", "BETA", "SE", "T_STAT", "P", "NEG_LOG10_P", "SE_WALD", "TAU"]


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr(worker, "_MAX_VARIANTS", 32)


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    """A command on files in the current directory, with the samples in three orders."""
    monkeypatch.chdir(tmp_path)
    write_bed("g", CALLS)
    PHENOTYPES[::-1].to_csv("p.tsv", sep="\t", na_rep="NA")
    COVARIATES.sample(frac=1, random_state=0).to_csv("c.csv")
    return ["gwas", "--bfile", "g", "--pheno", "p.tsv", "--covar", "c.csv", "--threads", "1"]


@pytest.fixture(scope="module")
def expected():
    return gwas(pd.DataFrame(CALLS, columns=IDS), PHENOTYPES, COVARIATES)


def run_command(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("out", ["r.tsv", "r.csv.gz", "r.parquet"])
def test_the_command_writes_what_the_function_returns(arguments, expected, out):
    run_command(*arguments, "--out", out)
    separator = "," if "csv" in out else "\t"
    written = pd.read_parquet(out) if "parquet" in out else pd.read_csv(out, sep=separator)
    assert written.columns.tolist() == expected.columns.tolist()
    assert_allclose(written[[*NUMBERS, "CLIPPED"]], expected[[*NUMBERS, "CLIPPED"]], rtol=1e-6)
    assert written.loc[33, ["ID", "REF", "ALT", "A1", "REFIT"]].tolist() == ["rs11", *"AGGY"]
    assert written["PHENO"][1] == ("=mass" if "parquet" in out else "'=mass")
    assert {path.name for path in Path().glob("*r.*")} == {out, f"{out}.log"}


@pytest.mark.parametrize("write", [write_pgen, write_vcf])
def test_every_format_gives_the_same_scan(tmp_path, expected, write):
    result = gwas(write(tmp_path / "g", CALLS), PHENOTYPES, COVARIATES, n_jobs=2)
    assert_frame_equal(result[NUMBERS], expected[NUMBERS], check_exact=True)


def test_each_phenotype_uses_its_own_samples(expected, monkeypatch):
    monkeypatch.setattr(null_groups, "_MAX_BASIS_BYTES", 0)
    indicators = pd.get_dummies(COVARIATES, drop_first=True, dtype=float).to_numpy()
    alone = gwas(CALLS[:, 7:].T, PHENOTYPES["=mass"].to_numpy()[7:], indicators[7:])
    assert_allclose(alone[NUMBERS], expected[NUMBERS][1::3], rtol=1e-6)


def test_data_frames_are_never_joined_by_position(expected):
    genotypes = pd.DataFrame(CALLS.T, IDS)
    phenotypes = PHENOTYPES[::-1].rename_axis("subject").reset_index()
    assert_allclose(gwas(genotypes, phenotypes, COVARIATES)[NUMBERS], expected[NUMBERS])
    with pytest.raises(ValueError, match="no sample IDs to join"):
        gwas(genotypes, phenotypes.drop(columns="subject"))


def test_dropped_samples_and_covariates_are_named(arguments, expected):
    phenotypes = PHENOTYPES.rename(index={"000": "unknown"}).fillna(-9)
    phenotypes.to_csv("p.tsv", sep=" ")
    covariates = COVARIATES.assign(months=12 * COVARIATES["age"])
    covariates.loc["001", "age"] = np.nan
    covariates.T.to_csv("c.csv")
    messages = run_command(*arguments, "--pheno-name", "=mass", "--out", "r.tsv")
    for word in ["'unknown'", "'000'", "'001'", "'months'", "-9 is read as missing"]:
        assert word in messages
    assert_allclose(pd.read_table("r.tsv")[NUMBERS], expected[NUMBERS][1::3], rtol=1e-5)


def test_repeated_sample_ids_are_distinguished_by_family(arguments, expected):
    pairs = pd.MultiIndex.from_product([range(45), ["1", "2"]], names=["FID", "IID"])
    Path("g.fam").write_text("".join(f"{family} {one} 0 0 0 -9\n" for family, one in pairs))
    PHENOTYPES.set_index(pairs)[::-1].to_csv("p.tsv")
    COVARIATES.set_index(pairs).to_csv("c.csv")
    assert_allclose(gwas("g", "p.tsv", "c.csv")[NUMBERS], expected[NUMBERS], rtol=1e-9)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.arange(90) % 2 + 1, "case/control"),
        (np.where(np.arange(90) % 2, "case", "control"), "case/control"),
        (np.full(90, 3.7), "most values are tied"),
        (np.full(90, np.nan), "too few samples"),
        (np.arange(89), "89 samples and no IDs"),
    ],
)
def test_unusable_phenotypes_are_rejected(values, message):
    with pytest.raises(ValueError, match=message):
        gwas(open_genotypes(CALLS), values)


def test_an_invalid_phenotype_does_not_stop_the_others():
    with pytest.warns(UserWarning, match="'flat'|'remarks'") as caught:
        result = gwas(CALLS, PHENOTYPES.assign(flat=3.7, remarks="none taken"))
    assert len(caught) == 2
    assert set(result["PHENO"]) == set(PHENOTYPES)


def test_an_input_is_never_overwritten(arguments):
    for out in ["g.bim", "p.tsv"]:
        assert "would overwrite" in CliRunner().invoke(main, [*arguments, "--out", out]).output


def test_a_dash_is_standard_output(arguments):
    run_command(*arguments, "--out", "r.tsv")
    assert CliRunner().invoke(main, [*arguments, "--out", "-"]).stdout == Path("r.tsv").read_text()
    assert not list(Path().glob("-*"))


def test_an_empty_result_is_reported(arguments):
    assert "no variant passes" in run_command(
        *arguments, "--mac", "500", "--out", "r.tsv", "--plot", "r.png"
    )
    assert pd.read_table("r.tsv").empty


def test_only_plinks_pedigree_columns_are_skipped(arguments):
    named = PHENOTYPES.set_axis(["PAT", "SID", "pulse"], axis=1)
    assert set(gwas("g", named)["PHENO"]) == {"PAT", "SID", "pulse"}
    assert set(gwas("g", named[["SID", "PAT", "pulse"]].assign(MAT=0))["PHENO"]) == {"pulse"}


def test_p_is_written_beyond_the_range_of_doubles(tmp_path):
    g = RNG.binomial(2, 0.4, 2000)
    gwas(g[None], 5 * g + RNG.normal(size=2000), out=tmp_path / "r.tsv")
    row = pd.read_table(tmp_path / "r.tsv", dtype={"P": str}).iloc[0]
    digits, exponent = map(float, row["P"].split("e"))
    assert exponent < -400
    assert -exponent - np.log10(digits) == pytest.approx(row["NEG_LOG10_P"])


KILLED_RUN = """
import os, signal, sys
from huberfit.cli import main
from huberfit.genomics.genome_scan import worker
worker._MAX_VARIANTS, records = 32, worker.ChunkScan.scan_chunk
def kill_at_variant_128(scan, span):
    return os.kill(os.getpid(), signal.SIGKILL) if span.start >= 128 else records(scan, span)
worker.ChunkScan.scan_chunk = kill_at_variant_128
main(sys.argv[1:])
"""


def test_a_killed_run_resumes_only_with_the_same_inputs(arguments):
    run_command(*arguments, "--out", "complete.tsv")
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, *arguments, "--out", "r.tsv"])
    assert killed.returncode == -signal.SIGKILL
    assert not Path("r.tsv").exists()
    for other in ["option.tsv", "table.tsv", "calls.tsv"]:
        shutil.copytree("r.tsv.chunks", f"{other}.chunks")

    assert "4 of 10 chunks" in run_command(*arguments[:-2], "--threads", "2", "--out", "r.tsv")
    assert Path("r.tsv").read_bytes() == Path("complete.tsv").read_bytes()
    assert [path.name for path in Path().glob("*r.tsv?*")] == ["r.tsv.log"]
    assert not list(Path().glob(".*r.tsv"))
    assert "resuming" not in run_command(*arguments, "--maf", "0.2", "--out", "option.tsv")
    assert "resuming" not in run_command(*arguments, "--covar-name", "age", "--out", "table.tsv")
    Path("g.bed").write_bytes(write_bed("other", 2 - CALLS).read_bytes())
    assert "resuming" not in run_command(*arguments, "--out", "calls.tsv")


def test_a_cluster_gives_the_same_bytes(arguments, dask_client):
    run_command(*arguments, "--out", "local.tsv")
    run_command(*arguments, "--out", "cluster.tsv", "--scheduler", dask_client.scheduler.address)
    assert Path("cluster.tsv").read_bytes() == Path("local.tsv").read_bytes()


def test_output_is_identical_after_worker_failure(arguments, dedicated_dask_client, tmp_path):
    trigger, genotypes = tmp_path / "trigger", open_genotypes("g")
    base = type(genotypes)

    class CrashingGenotypes(base):
        def iter_blocks(self, span):
            if span.start == 160 and trigger.exists():
                trigger.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            return base.iter_blocks(self, span)

    trigger.touch()
    genotypes.__class__ = CrashingGenotypes
    result = gwas(genotypes, PHENOTYPES, client=dedicated_dask_client)
    assert not trigger.exists()
    assert_frame_equal(result, gwas("g", PHENOTYPES), check_exact=True)


def test_scan_writes_plots(arguments, expected):
    run_command(*arguments, "--out", "r.tsv", "--plot", "r.png")
    assert Path("r.png").read_bytes().startswith(b"\x89PNG")

    results = expected.assign(**{"#CHROM": np.repeat(["chr1", "$x^"], 450)})
    ax = manhattan(results, threshold=1e-4)
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", r"\$x^"]
    assert ax.lines[2].get_ydata().tolist() == [expected["NEG_LOG10_P"].max()]
    ax = qq((np.arange(50_000) + 0.5) / 50_000)
    assert_allclose(*ax.lines[0].get_data())
    assert ax.texts[0].get_text() == "λ = 1.00"


def test_least_squares_agrees_with_plink2(shared_data, tmp_path, monkeypatch):
    monkeypatch.undo()  # chunks of the usual size
    if not shutil.which("plink2"):
        pytest.skip("plink2 is not installed")
    directory = shared_data / "geuvadis_chr22"
    gene = pd.read_table(directory / "expression.bed.gz", nrows=30).iloc[29, 6:].rename("gene")
    covariates = pd.read_table(directory / "covariates.tsv", index_col=0).T.iloc[:, :10]
    for name, table in {"pheno": gene.to_frame(), "covar": covariates}.items():
        table.set_index([table.index] * 2).rename_axis(["#FID", "IID"]).to_csv(
            tmp_path / name, sep="\t"
        )
    options = "--pheno pheno --covar covar --glm hide-covar omit-ref --chr 22 --to-mb 20 "
    options += "--threads 1 --memory 640"
    command = ["plink2", "--bfile", directory / "genotypes", *options.split()]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    reference = pd.read_table(tmp_path / "plink2.gene.glm.linear", dtype={"#CHROM": str})
    actual = gwas(directory / "genotypes", tmp_path / "pheno", tmp_path / "covar", tau=np.inf)
    actual = actual[actual["POS"] <= 20e6]
    numbers = ["POS", "OBS_CT", "BETA", "SE", "T_STAT", "P"]
    assert_allclose(actual[numbers], reference[numbers], rtol=1e-5, atol=1e-9)
    assert actual[reference.columns.drop(numbers)].equals(reference.drop(columns=numbers))
