"""Gene-level p-values of `cis_qtl` under the null, in each mode.

python -m bench.studies.cis_calibration DATA [--tests 5000] [--window 100000] [--only NAME ...]

Shuffled rows keep the GEUVADIS expression and its 53 covariates, and permute the samples of the
genotypes in each round. Family rows are simulated. Each entry is a rejection rate over its level.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from bench.suites._families import simulate_null_genes
from bench.suites._geuvadis import get_geuvadis_files
from huberfit.genomics import cis_qtl, open_genotypes
from huberfit.genomics.simulation import simulate_cohort

LEVELS = [0.05, 0.01, 0.001]
PERMUTATIONS = 1000


def map_shuffled_genotypes(data, options, mode):
    prefix, path, covariates = get_geuvadis_files(data)
    source, bed, rng = open_genotypes(prefix), pd.read_csv(path, sep="\t"), np.random.default_rng(0)
    variants = source.variants()[:: options.thin].reset_index(drop=True)
    calls = source.read(np.arange(0, len(source), options.thin)).dosages().astype(np.int8)
    arguments = {"variants": variants, "window": options.window, "permutations": PERMUTATIONS}
    if mode == "groups":  # of two neighbouring genes
        arguments["groups"] = dict(
            zip(bed["gene"], bed["start"].rank(method="first") // 2, strict=True)
        )
    if mode == "interaction":  # an expression PC, on which the variance of many genes depends
        arguments["interaction"] = pd.read_table(covariates, index_col=0).iloc[3]
    results = []
    while sum(map(len, results)) < options.tests:
        genotypes = pd.DataFrame(calls, columns=rng.permutation(source.samples))[source.samples]
        seed = len(results)
        results.append(cis_qtl(genotypes, bed, covariates, model="linear", seed=seed, **arguments))
    return pd.concat(results)


def map_families(options, mode):
    """400 samples in sibships of four, with t errors and a heritability of 0.5."""
    rng, results = np.random.default_rng(0), []
    arguments = {"window": 10_000_000, "permutations": PERMUTATIONS}
    with tempfile.TemporaryDirectory() as directory:
        prefix = Path(directory, "cohort")
        while sum(map(len, results)) < options.tests:
            seed = len(results)
            simulate_cohort(prefix, 400, 4400, family_size=4, related_fraction=1, fst=0, seed=seed)
            bed = simulate_null_genes(prefix, 1000, 0.5, rng)
            if mode == "groups":
                bed = bed.sort_values(["#chr", "end"], ignore_index=True)
                labels = bed["#chr"] + ":" + (bed.index // 2).astype(str)
                arguments["groups"] = dict(zip(bed["phenotype_id"], labels, strict=True))
            if mode == "interaction":  # a variable that siblings share, and that doubles the SD
                variable = pd.Series(np.repeat(rng.random(100) < 0.3, 4), bed.columns[4:]).astype(
                    float
                )
                bed[variable.index] *= 1 + variable
                arguments["interaction"] = variable
            model = "linear" if mode == "linear model" else "auto"
            results.append(cis_qtl(prefix, bed, model=model, seed=seed, **arguments))
    return pd.concat(results)


def report_rates(name, genes):
    cells = [name, f"{genes['pval_weighted'].count():,}"]
    for column in ["pval_weighted", "pval_emt" if "pval_emt" in genes else "pval_beta"]:
        pvalues = genes[column].dropna()
        cells.append(" / ".join(f"{(pvalues <= level).mean() / level:.2f}" for level in LEVELS))
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tests", type=int, default=5000)
    parser.add_argument("--window", type=int, default=100_000)
    parser.add_argument("--thin", type=int, default=4, help="use every so many GEUVADIS variants")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the rows' names")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    print(f"Levels {LEVELS}\n| Null | Tests | Weighted | Smallest p |\n{'|---' * 4}|")
    modes = ["default", "groups", "interaction"]
    for mode in modes:
        if any(part in f"shuffled, {mode}" for part in options.only):
            report_rates(f"shuffled, {mode}", map_shuffled_genotypes(options.data, options, mode))
    for mode in [*modes, "linear model"]:
        if any(part in f"families, {mode}" for part in options.only):
            report_rates(f"families, {mode}", map_families(options, mode))


if __name__ == "__main__":
    main()
