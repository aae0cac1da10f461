"""Peak memory of `cis` against the number of genes, and the cost of `weights` against samples.

python -m bench.studies.cis_scaling [--genes 250 2000] [--samples 1250 2500 5000 10000]
"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed

from bench.studies.gwas_scaling import measure_command
from bench.suites._linkage import simulate_linked_genotypes

VARIANT_COUNT, SPACING = 1000, 1000


def write_study(prefix, sample_count, gene_count):
    """Write PREFIX.bed and PREFIX.genes.tsv. Each gene has one causal variant, at its start."""
    rng, ids = np.random.default_rng(0), [f"s{index}" for index in range(sample_count)]
    calls = simulate_linked_genotypes(rng, VARIANT_COUNT, sample_count)
    positions = SPACING * np.arange(1, VARIANT_COUNT + 1)
    properties = {"iid": ids, "chromosome": ["1"] * VARIANT_COUNT, "bp_position": positions}
    to_bed(f"{prefix}.bed", calls.T, properties, num_threads=1)
    causal = np.sort(rng.integers(VARIANT_COUNT, size=gene_count))
    values = 0.5 * calls[causal] + rng.standard_t(3, (gene_count, sample_count))
    genes = pd.DataFrame({"#chr": 1, "start": positions[causal] - 1, "end": positions[causal]})
    genes["phenotype_id"] = [f"gene{index}" for index in range(gene_count)]
    genes = genes.join(pd.DataFrame(values.round(4), columns=ids))
    genes.to_csv(f"{prefix}.genes.tsv", sep="\t", index=False)


def report_cost(directory, command, sample_count, gene_count, *options):
    prefix = Path(directory, "study")
    with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
        pool.submit(write_study, prefix, sample_count, gene_count).result()
    arguments = [command, prefix, f"{prefix}.genes.tsv", "--out", Path(directory, command)]
    _, cpu, peak = measure_command(
        [sys.executable, "-m", "huberfit", *arguments, "--threads=1", *options]
    )
    print(f"| {command} | {sample_count:,} | {gene_count:,} | {cpu:.1f} | {peak:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--genes", type=int, nargs="*", default=[250, 2000])
    parser.add_argument("--samples", type=int, nargs="*", default=[1250, 2500, 5000, 10_000])
    options = parser.parse_args()
    print(f"| Command | Samples | Genes | CPU-seconds | Peak MB |\n{'|---' * 5}|")
    with tempfile.TemporaryDirectory() as directory:
        for count in options.genes:
            report_cost(directory, "cis", 400, count, "--permutations=100", "--window=250000")
        for count in options.samples:
            report_cost(directory, "weights", count, 1)


if __name__ == "__main__":
    main()
