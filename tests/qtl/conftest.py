from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from click.testing import CliRunner

from bench.suites._linkage import simulate_linked_genotypes
from huberfit.cli import main
from huberfit.genomics import cis_qtl

SAMPLE_COUNT, VARIANT_COUNT, GENE_COUNT = 150, 300, 6
FAST_OPTIONS = {"window": 40_000, "permutations": 200}


@pytest.fixture
def study(tmp_path):
    """Six genes, 50 kb apart, in frames and in files. The first two have a QTL at their start."""
    rng = np.random.default_rng(0)
    ids = [f"{index:04}" for index in range(SAMPLE_COUNT)]
    calls = simulate_linked_genotypes(rng, VARIANT_COUNT, SAMPLE_COUNT)
    variants = pd.DataFrame(
        {"chrom": "22", "pos": 1000 * np.arange(1, VARIANT_COUNT + 1), "ref": "A", "alt": "G"},
        index=[f"rs{index}" for index in range(VARIANT_COUNT)],
    )
    covariates = pd.DataFrame(rng.normal(size=(2, SAMPLE_COUNT)), ["age", "PC1"], ids)
    values = rng.standard_t(3, (GENE_COUNT, SAMPLE_COUNT)) + covariates.loc["age"].to_numpy()
    causal = 24 + 50 * np.arange(GENE_COUNT)
    values[:2] += [[2], [-2]] * calls[causal[:2]]
    ends = variants["pos"].to_numpy()[causal]
    positions = {"#chr": "chr22", "start": ends - 1, "end": ends}
    positions["phenotype_id"] = [f"gene{index}" for index in range(GENE_COUNT)]
    bed = pd.concat([pd.DataFrame(positions), pd.DataFrame(values, columns=ids)], axis=1)

    files = tmp_path / "genotypes", tmp_path / "genes.bed.gz", tmp_path / "covariates.txt"
    properties = {"iid": ids, "sid": variants.index, "bp_position": variants["pos"]}
    properties |= {"chromosome": variants["chrom"], "allele_1": variants["alt"]}
    to_bed(f"{files[0]}.bed", calls.T, properties | {"allele_2": variants["ref"]}, num_threads=1)
    bed.to_csv(files[1], sep="\t", index=False)
    covariates.to_csv(files[2], sep="\t", index_label="id")
    genotypes = pd.DataFrame(calls, variants.index, ids)
    return SimpleNamespace(
        genotypes=genotypes, variants=variants, bed=bed, covariates=covariates, files=files, ids=ids
    )


def map_from_frames(study, **overrides):
    inputs = {"phenotypes": study.bed, "covariates": study.covariates, "variants": study.variants}
    return cis_qtl(study.genotypes, **(inputs | FAST_OPTIONS | overrides))


def run_cis_command(study, out, *extra_arguments):
    genotypes, bed, covariates = study.files
    arguments = ["cis", genotypes, bed, "--covariates", covariates, "--out", out, *extra_arguments]
    return CliRunner().invoke(main, [*map(str, arguments), "--window=40000", "--permutations=200"])


def read_outputs(prefix):
    genes = pd.read_csv(f"{prefix}.cis_qtl.txt.gz", sep="\t", dtype={"chrom": str})
    return genes, pd.read_parquet(f"{prefix}.cis_qtl_pairs.chr22.parquet")
