"""The mixed-model scan as a process, against BOLT-LMM and GEMMA, on a simulated cohort of sibs."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from bench.harness import Case, Implementation, run_command
from bench.suites._cohorts import build_mixed_model_command
from huberfit.genomics import simulate_cohort


def _run_huberfit(get_prefix, *options, threads=1):
    run_command(*build_mixed_model_command(get_prefix(), *options, threads=threads))
    return pd.read_table(f"{get_prefix()}.tsv")["T_STAT"] ** 2


def _run_bolt(get_prefix):
    prefix = get_prefix()
    run_command(
        *("bolt", "--bfile", prefix, "--phenoFile", f"{prefix}.pheno.tsv", "--phenoCol", "normal"),
        *("--covarFile", f"{prefix}.covar.tsv", "--covarCol", "sex", "--lmmInfOnly"),
        *("--numThreads", 1, "--verboseStats", "--statsFile", f"{prefix}.bolt.tsv"),
    )
    return pd.read_table(f"{prefix}.bolt.tsv")["CHISQ_BOLT_LMM_INF"]


def _run_gemma_chromosome(get_prefix):
    """GEMMA needs a kinship matrix and a run for each chromosome; this is one of the 22."""
    prefix = get_prefix()
    directory, markers = Path(prefix).parent, pd.read_table(f"{prefix}.bim", header=None)
    pd.read_table(f"{prefix}.pheno.tsv")["normal"].to_csv(
        directory / "y", index=False, header=False
    )
    sex = pd.read_table(f"{prefix}.covar.tsv")["sex"]
    np.savetxt(directory / "x", np.column_stack([np.ones(len(sex)), sex]))
    for name, rows in {"model": markers[0] != 11, "tested": markers[0] == 11}.items():
        markers[1][rows].to_csv(directory / name, index=False, header=False)
    gemma = partial(
        run_command, "gemma", "-bfile", prefix, "-p", "y", "-outdir", ".", cwd=directory
    )
    gemma("-snps", "model", "-gk", 2, "-o", "k")
    gemma("-snps", "tested", "-c", "x", "-k", "k.sXX.txt", "-lmm", 3, "-o", "result")


def _make_cohort_source(directory, sample_count, marker_count):
    @cache  # on first use, so that a case that is not run costs nothing
    def get_prefix():
        prefix = Path(tempfile.mkdtemp(dir=directory), "g")
        simulate_cohort(prefix, sample_count, marker_count, seed=100)
        return prefix

    return get_prefix


def _make_rival_case(name, get_prefix, bolt_target, *other_rivals):
    run_bolt = partial(_run_bolt, get_prefix)

    def compute_disagreement(chi_squares):
        path = Path(f"{get_prefix()}.bolt.tsv")
        if chi_squares is None or not path.exists():
            return np.nan
        return 1 - chi_squares.corr(pd.read_table(path)["CHISQ_BOLT_LMM_INF"])

    subject = Implementation(
        "huberfit", partial(_run_huberfit, get_prefix, "--pheno-name", "normal")
    )
    rivals = [Implementation("bolt --lmmInfOnly", run_bolt, bolt_target, "bolt"), *other_rivals]
    return Case(name, subject, rivals, compute_disagreement, "1 − correlation with BOLT-LMM's χ²")


def _write_ten_traits(prefix):
    """Each error distribution twice; the copy has a little more noise."""
    table = pd.read_table(f"{prefix}.pheno.tsv", index_col=["FID", "IID"])
    noise = np.random.default_rng(0).normal(scale=0.05, size=table.shape)
    table.join(table + noise, rsuffix="_2").to_csv(f"{prefix}.pheno.tsv", sep="\t")
    return prefix


def generate_cases(data_directory):
    with tempfile.TemporaryDirectory() as directory:
        small = _make_cohort_source(directory, 2000, 10_000)
        run_gemma = partial(_run_gemma_chromosome, small)
        gemma = Implementation(
            "GEMMA, chromosomes left out", run_gemma, 30, "gemma", time_factor=22
        )
        yield _make_rival_case("mixed model, 2,000 × 10,000", small, 5, gemma)

        large = _make_cohort_source(directory, 20_000, 50_000)
        name = "mixed model, 20,000 × 50,000"
        run_one = partial(_run_huberfit, large, "--pheno-name", "normal")
        two_threads = Implementation("two threads", partial(run_one, threads=2))
        yield Case(
            f"{name}, two threads", two_threads, [Implementation("one thread", run_one, 1.8)]
        )
        ten = Implementation(
            "ten traits", partial(_run_huberfit, cache(lambda: _write_ten_traits(large())))
        )
        yield Case(f"{name}, ten traits", ten, [Implementation("one trait", run_one, 1 / 4)])
        yield _make_rival_case(f"{name}, one trait", large, 15)
