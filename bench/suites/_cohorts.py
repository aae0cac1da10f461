"""Simulated PLINK filesets, and the commands that scan them."""

import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

_MAX_DISTINCT_CALLS = 10**7


def write_cohort(prefix, samples, variants, missing=0.0, phenotypes=1, covariates=10):
    """Write PREFIX.bed, .bim, .fam, .pheno and .covar, with MAF from 0.01 to 0.5 and t3 errors.

    Each block of variants is the first with its samples shuffled, four at a time.
    """
    rng = np.random.default_rng(0)
    block_size = min(max(_MAX_DISTINCT_CALLS // samples, 1), variants)
    calls = rng.binomial(2, rng.uniform(0.01, 0.5, (block_size, 1)), (block_size, samples))
    codes = np.array([3, 2, 0], np.uint8)[calls]
    codes[rng.random(codes.shape) < missing] = 1
    block = codes[:, 0::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6
    with Path(f"{prefix}.bed").open("wb") as bed, Path(f"{prefix}.bim").open("w") as bim:
        bed.write(b"\x6c\x1b\x01")
        for start in range(0, variants, block_size):
            bed.write(block[: variants - start].tobytes())
            block = block.take(rng.permutation(block.shape[1]), axis=1)
        bim.writelines(
            f"{1 + 22 * v // variants}\trs{v}\t0\t{100 * v + 1}\tG\tA\n" for v in range(variants)
        )
    Path(f"{prefix}.fam").write_text("".join(f"S{i} S{i} 0 0 0 -9\n" for i in range(samples)))
    X = rng.normal(size=(samples, covariates))
    signal = X.sum(axis=1) / 3 + 0.2 * calls[:10].sum(axis=0)
    Y = signal[:, None] + rng.standard_t(3, (samples, phenotypes))
    for suffix, values in {"pheno": Y, "covar": X}.items():
        with Path(f"{prefix}.{suffix}").open("w") as file:
            print(
                "#FID",
                "IID",
                *(f"{suffix}{j}" for j in range(values.shape[1])),
                sep="\t",
                file=file,
            )
            for i, row in enumerate(values.tolist()):
                print(f"S{i}", f"S{i}", *(f"{value:.6f}" for value in row), sep="\t", file=file)
    return prefix


def build_table_options(prefix):
    return ["--pheno", f"{prefix}.pheno", "--covar", f"{prefix}.covar"]


def build_gwas_command(prefix, *options, source="--bfile", threads=1):
    genotypes = str(prefix) + {"--vcf": ".vcf.gz", "--bgen": ".bgen"}.get(source, "")
    inputs = [source, genotypes, *build_table_options(prefix), "--threads", threads]
    arguments = [
        sys.executable,
        "-m",
        "huberfit",
        "gwas",
        *inputs,
        "--out",
        f"{prefix}.tsv",
        *options,
    ]
    return [str(word) for word in arguments]


@contextmanager
def start_local_cluster(workers):
    """Yield the scheduler address of `workers` single-threaded worker processes on loopback."""
    from distributed import LocalCluster

    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=directory,
        ) as cluster,
    ):
        yield cluster.scheduler_address


def build_mixed_model_command(prefix, *options, threads=1):
    """For the files of `simulate_cohort`."""
    tables = ["--pheno", f"{prefix}.pheno.tsv", "--covar", f"{prefix}.covar.tsv"]
    inputs = ["--bfile", prefix, *tables, "--threads", threads, "--out", f"{prefix}.tsv"]
    return [str(word) for word in [sys.executable, "-m", "huberfit", "gwas", *inputs, *options]]
