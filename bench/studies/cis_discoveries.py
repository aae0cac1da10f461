"""Genes with a cis QTL in GEUVADIS, and how many replicate between halves of the samples.

python -m bench.studies.cis_discoveries DATA [--permutations 1000] [--splits 1]

The routine is least squares on normal scores with the smallest p-value. The halves use the first 23
covariates. A gene that one half finds (Benjamini-Hochberg, 5%) replicates if its lead variant has
one-sided p < 0.05 on normal scores in the other half.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

from bench.suites._geuvadis import get_geuvadis_files
from huberfit._utils.fdr import compute_storey_qvalues
from huberfit.genomics import cis_qtl, open_genotypes


def convert_to_normal_scores(bed):
    ranks = bed.iloc[:, 6:].rank(axis=1)
    return bed.iloc[:, :6].join(special.ndtri(ranks / (ranks.shape[1] + 1)))


def count_replicated(genes, genotypes, bed, covariates):
    """`bed` and `covariates` have the samples of the other half."""
    indices = pd.Index(genotypes.variants()["id"]).get_indexer(genes["variant_id"])
    samples = pd.Index(genotypes.samples).get_indexer(bed.columns[6:])
    basis = np.linalg.qr(np.c_[np.ones(len(samples)), covariates.T])[0]
    scores = convert_to_normal_scores(bed).set_index("gene").loc[genes["phenotype_id"]]
    pair = genotypes.read(indices).dosages(samples), scores.iloc[:, 5:].to_numpy()
    r = stats.pearsonr(*(values - values @ basis @ basis.T for values in pair), axis=1).statistic
    df = len(samples) - basis.shape[1] - 1
    return np.sum(np.sign(genes["slope"]) * r * np.sqrt(df / (1 - r**2)) > stats.t.isf(0.05, df))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--permutations", type=int, default=1000)
    parser.add_argument("--splits", type=int, default=1)
    options = parser.parse_args()
    prefix, bed_path, covariates_path = get_geuvadis_files(options.data)
    genotypes, bed = open_genotypes(prefix), pd.read_table(bed_path)
    covariates, samples = pd.read_table(covariates_path, index_col=0), bed.columns[6:]
    methods = {
        "adaptive score": (lambda table: table, {}),
        "least squares on normal scores": (convert_to_normal_scores, {"tau": np.inf}),
    }
    print(f"| Score | Weighted | Smallest p |\n{'|---' * 3}|")
    for name, (transform, arguments) in methods.items():
        inputs = prefix, transform(bed), covariates
        genes = cis_qtl(*inputs, permutations=options.permutations, **arguments)
        qvalues = genes["qval"], compute_storey_qvalues(genes["pval_beta"].to_numpy())
        print(f"| {name} | {' | '.join(str(np.sum(q <= 0.05)) for q in qvalues)} |", flush=True)

    print(f"\n| Halves | Found | Replicated |\n{'|---' * 3}|")
    methods = {"defaults": methods["adaptive score"]}
    methods["routine"] = convert_to_normal_scores, {"tau": np.inf, "statistic": "min-p"}
    for name, (transform, arguments) in methods.items():
        counts, rng = [], np.random.default_rng(0)
        for _ in range(options.splits):
            halves = [list(half) for half in np.array_split(rng.permutation(samples), 2)]
            data = [(bed[[*bed.columns[:6], *half]], covariates[half][:23]) for half in halves]
            for half, (table, adjusted), other in zip(halves, data, data[::-1], strict=True):
                settings = {"permutations": options.permutations, "qvalue_lambda": 0, "keep": half}
                genes = cis_qtl(prefix, transform(table), adjusted, **settings, **arguments)
                found = genes[genes["qval"] <= 0.05]
                counts.append((len(found), count_replicated(found, genotypes, *other)))
        print(f"| {name} | {' | '.join(map(str, np.mean(counts, axis=0)))} |", flush=True)


if __name__ == "__main__":
    main()
