"""Scans of the same cohort in every format, and their outputs as input to other programs."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from gwas.files import convert_vcf, draw_random_calls, make_sample_ids, run_program, write_bed
from huberfit.cli import main
from huberfit.genomics import gwas
from huberfit.genomics.genome_scan import worker

RNG = np.random.default_rng(3)
SEX = np.arange(200) % 2 + 1
# In PLINK's order, where the pseudoautosomal region follows Y although its positions are on X.
CHROMOSOMES = np.repeat(["10", "2", "X", "Y", "XY", "MT"], 15)
POSITIONS = np.where(CHROMOSOMES == "XY", 0, 1000) + np.tile(np.arange(1, 16), 6)
CALLS = draw_random_calls(90, 200, missing=0.02)
IS_HAPLOID = np.isin(CHROMOSOMES, ["Y", "MT"])[:, None] | np.outer(CHROMOSOMES == "X", SEX == 1)
CALLS[IS_HAPLOID & (CALLS == 1)] = 0
CALLS[np.ix_(CHROMOSOMES == "Y", SEX == 2)] = np.nan
CALLS[4], CALLS[7] = CALLS[3], 0  # a pair in perfect LD, and a variant without a result
PHENOTYPES = pd.DataFrame(RNG.standard_t(4, (200, 2)), make_sample_ids(200), ["height", "mass/kg"])
PHENOTYPES["height"] += 2 * np.nan_to_num(CALLS[3]) + SEX


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(worker, "_MAX_VARIANTS", 32)
    write_bed("g", CALLS)
    sites = enumerate(zip(CHROMOSOMES, POSITIONS, strict=True))
    Path("g.bim").write_text("".join(f"{c} rs{k} 0 {pos} G A\n" for k, (c, pos) in sites))
    samples = zip(make_sample_ids(200), SEX, strict=True)
    Path("g.fam").write_text("".join(f"0 {name} 0 0 {sex} -9\n" for name, sex in samples))
    PHENOTYPES.to_csv("p.csv", index_label="IID")


def run_gwas(*arguments):
    result = CliRunner().invoke(main, ["gwas", "--pheno", "p.csv", "--threads", "1", *arguments])
    assert result.exit_code == 0, result.output


def test_every_format_gives_the_same_scan_on_all_chromosomes():
    export = ["--bfile", "g", "--out", "e", "--export"]
    run_program("plink2", *export, "vcf", "id-paste=iid")
    run_program("plink2", *export, "bgen-1.2", "ref-first")
    run_program("plink2", *export[:-1], "--make-pgen")
    numbers = ["A1_FREQ", "OBS_CT", "BETA", "SE", "P"]
    expected = gwas("g", "p.csv").sort_values(["ID", "PHENO"])[numbers]
    bcf = convert_vcf(Path("e.vcf"), ".bcf", index=False)
    for option, path in {
        "--pfile": "e",
        "--vcf": "e.vcf",
        "--bcf": bcf,
        "--bgen": "e.bgen",
    }.items():
        run_gwas(option, str(path), "--out", "r.tsv")
        result = pd.read_table("r.tsv").sort_values(["ID", "PHENO"])
        assert_allclose(result[numbers], expected, rtol=1e-5, err_msg=option)
    assert "INFO" in result


def test_repeated_filesets_and_filters_reach_the_scan():
    for name, chromosome in [("a", "10"), ("b", "2")]:
        run_program("plink2", "--bfile", "g", "--chr", chromosome, "--make-bed", "--out", name)
    Path("keep").write_text("\n".join(make_sample_ids(150)))
    Path("exclude").write_text("rs0 rs20\n")
    filters = ["--keep", "keep", "--exclude", "exclude", "--geno", "0.01"]
    run_gwas("--bfile", "a", "--bfile", "b", *filters, "--pheno-name", "height", "--out", "r.tsv")
    rows = np.setdiff1d(np.flatnonzero(np.isnan(CALLS[:30, :150]).mean(axis=1) <= 0.01), [0, 20])
    result, expected = pd.read_table("r.tsv"), gwas(CALLS[rows, :150], PHENOTYPES["height"][:150])
    assert result["ID"].tolist() == [f"rs{row}" for row in rows]
    assert_allclose(result["P"], expected["P"], rtol=1e-5)
    Path("list").write_text("a\nb.bed\n")
    run_gwas("--genotype-list", "list", *filters, "--pheno-name", "height", "--out", "list.tsv")
    assert Path("list.tsv").read_text() == Path("r.tsv").read_text()


def test_ssf_holds_the_results_sorted_with_metadata():
    yaml = pytest.importorskip("yaml")
    run_gwas("--bfile", "g", "--format", "ssf", "--build", "GRCh38", "--out", "r.tsv.gz")
    path = Path("r.mass_kg.tsv.gz")
    written = pd.read_table(path, keep_default_na=False)
    assert " ".join(written.columns[:8]) == (
        "chromosome base_pair_location effect_allele other_allele beta standard_error "
        "effect_allele_frequency p_value"
    )
    assert written["chromosome"].unique().tolist() == [2, 10, 23, 24, 25]
    assert written.groupby("chromosome")["base_pair_location"].is_monotonic_increasing.all()
    assert written.loc[0, ["variant_id", "rsid", "ref_allele"]].tolist() == [
        "2_1001_A_G",
        "rs15",
        "#NA",
    ]
    expected = gwas("g", "p.csv").query("PHENO == 'mass/kg'").set_index("ID").dropna(subset="P")
    assert set(written["input_id"]) == set(expected.index) != {f"rs{k}" for k in range(90)}
    assert_allclose(
        written[["beta", "standard_error", "effect_allele_frequency", "p_value", "n"]],
        expected.loc[written["input_id"], ["BETA", "SE", "A1_FREQ", "P", "OBS_CT"]],
        rtol=1e-5,
    )
    metadata = yaml.safe_load(Path(f"{path}-meta.yaml").read_text())
    assert metadata["data_file_md5sum"] == hashlib.md5(path.read_bytes()).hexdigest()
    assert metadata["trait_description"] == ["mass/kg"]
    assert metadata["genome_assembly"] == "GRCh38"
    assert metadata["samples"] == [{"sample_size": expected["OBS_CT"].max()}]


def test_ssf_sorts_unsorted_genotypes():
    lines = [f"1 rs{k} 0 {position} G A\n" for k, position in enumerate(RNG.permutation(90) + 1)]
    Path("g.bim").write_text("".join(lines))
    gwas("g", "p.csv", out="r", format="ssf")
    positions = pd.read_table("r.height.tsv.gz")["base_pair_location"]
    assert positions.is_monotonic_increasing
    assert len(positions) == gwas("g", "p.csv", pheno_names="height")["P"].count()


def test_tabix_indexes_both_formats():
    gwas("g", "p.csv", out="r", format="ssf")
    run_program("tabix", "-S1", "-s1", "-b2", "-e2", "r.height.tsv.gz")
    assert run_program("tabix", "r.height.tsv.gz", "23:14-1001").count("\n") == 3
    gwas("g", "p.csv", out="r.tsv.gz")
    run_program("tabix", "-s1", "-b2", "-e2", "r.tsv.gz")
    assert run_program("tabix", "r.tsv.gz", "2:1003-1004").count("\n") == 4


@pytest.mark.parametrize(
    ("output_format", "path", "fields"),
    [("plink2", "r.tsv.gz", ["ID", "P"]), ("ssf", "r.height.tsv.gz", ["input_id", "p_value"])],
)
def test_plink_clumps_the_output(output_format, path, fields):
    gwas("g", "p.csv", pheno_names="height", out="r.tsv.gz", format=output_format)
    run_program("plink2", "--bfile", "g", "--chr", "10", "--make-bed", "--out", "panel")
    options = ["--clump-snp-field", fields[0], "--clump-field", fields[1], "--clump-p1", 1e-8]
    run_program("plink1.9", "--bfile", "panel", "--clump", path, *options)
    [clump] = pd.read_table("plink.clumped", sep=r"\s+").itertuples()
    assert {clump.SNP, clump.SP2.removesuffix("(1)")} == {"rs3", "rs4"}
