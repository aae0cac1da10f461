"""Genome scans as processes, against plink2's least squares, and on two threads or workers.

Debian's plink2 uses the system BLAS, and is much slower with the reference one than OpenBLAS.
"""

import tempfile
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from bench.harness import Case, Implementation, run_command
from bench.suites._cohorts import (
    build_gwas_command,
    build_table_options,
    start_local_cluster,
    write_cohort,
)

_CAUSAL_COUNT = 10  # the first variants of a simulated cohort, each with an effect of 0.2


def _compute_effect_rmse(path):
    effects = pd.read_table(path, nrows=_CAUSAL_COUNT)["BETA"]
    return ((effects - 0.2) ** 2).mean() ** 0.5


def _run_plink2(prefix, *arguments):
    return run_command("plink2", *arguments, "--threads", 1, "--memory", 2000, "--out", prefix)


def _make_plink2_case(
    directory, name, shape, target=None, source="--bfile", model="auto", **options
):
    @cache  # on first use, so that a case that is not run costs nothing
    def get_fileset():
        prefix = write_cohort(Path(tempfile.mkdtemp(dir=directory), "g"), *shape, **options)
        formats = {
            "--pfile": ["--make-pgen"],
            "--vcf": ["--export", "vcf", "bgz", "id-paste=iid"],
            "--bgen": ["--export", "bgen-1.2", "bits=8", "ref-first"],
        }
        if source in formats:
            _run_plink2(prefix, "--bfile", prefix, *formats[source])
        return prefix

    def run_huberfit():
        run_command(*build_gwas_command(get_fileset(), "--model", model, source=source))
        return f"{get_fileset()}.tsv"

    def run_plink2_glm():
        prefix = get_fileset()
        genotypes = {
            "--vcf": [f"{prefix}.vcf.gz", "--double-id"],
            "--bgen": [f"{prefix}.bgen", "ref-first", "--sample", f"{prefix}.sample"],
        }.get(source, [prefix])
        _run_plink2(
            prefix,
            source,
            *genotypes,
            *build_table_options(prefix),
            "--glm",
            "hide-covar",
            "omit-ref",
        )
        return f"{prefix}.pheno0.glm.linear"

    rival = Implementation("plink2 --glm", run_plink2_glm, target, requirement="plink2")
    compute_error = None if "phenotypes" in options else _compute_effect_rmse
    return Case(
        name,
        Implementation("huberfit", run_huberfit),
        [rival],
        compute_error,
        "RMSE of ten effects",
    )


def _make_scan_runner(prefix, variants, *options, phenotypes=1):
    get_fileset = cache(partial(write_cohort, prefix, 5000, variants, phenotypes=phenotypes))

    def run_scan(*extra_options, threads=1):
        run_command(*build_gwas_command(get_fileset(), *options, *extra_options, threads=threads))

    return run_scan


def _make_two_thread_case(name, run_scan):
    subject = Implementation("two threads", partial(run_scan, threads=2))
    return Case(f"{name}, two threads", subject, [Implementation("one thread", run_scan, 1.8)])


def _generate_parallel_cases(directory):
    """The minute-long comparison of workers is in bench.studies.gwas_scaling."""
    yield _make_two_thread_case(
        "gwas, 5,000 × 200,000", _make_scan_runner(Path(directory, "one"), 200_000)
    )
    name = "gwas, 5,000 × 400,000 × 62 phenotypes"
    run_scan = _make_scan_runner(Path(directory, "many"), 400_000, "--pfilter", 1e-3, phenotypes=62)
    yield _make_two_thread_case(name, run_scan)
    if find_spec("distributed"):
        with start_local_cluster(1) as one_worker, start_local_cluster(2) as two_workers:
            subject = Implementation("two workers", partial(run_scan, "--scheduler", two_workers))
            rival = Implementation("one worker", partial(run_scan, "--scheduler", one_worker))
            yield Case(f"{name}, two Dask workers", subject, [rival])


def generate_cases(data_directory):
    with tempfile.TemporaryDirectory() as directory:
        make_case = partial(_make_plink2_case, directory)
        yield make_case("gwas, 5,000 × 200,000, 10 covariates", (5000, 200_000), target=3)
        yield make_case(
            "gwas --model linear, 5,000 × 200,000", (5000, 200_000), 4.7, model="linear"
        )
        yield make_case(
            "gwas, 1,000 × 200,000, 1% missing", (1000, 200_000), target=2, missing=0.01
        )
        yield make_case("gwas, 500 × 2,000, mostly start-up", (500, 2000))
        yield make_case("gwas, 100,000 × 8,000", (100_000, 8000))
        yield make_case("gwas, 2,000 × 20,000 × 50 phenotypes", (2000, 20_000), phenotypes=50)
        yield make_case("gwas, 5,000 × 100,000, .pgen", (5000, 100_000), source="--pfile")
        yield make_case("gwas, 2,000 × 20,000, VCF", (2000, 20_000), source="--vcf")
        yield make_case("gwas, 5,000 × 50,000, BGEN", (5000, 50_000), 1, source="--bgen")
        yield from _generate_parallel_cases(directory)
