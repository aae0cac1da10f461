"""Nested cross-validation of `prediction_weights` on GEUVADIS, by loss, and under the null.

python -m bench.studies.weights_accuracy DATA [--step 10] [--shuffles 10]

It takes every `step`-th gene. The null shuffles each gene's adjusted expression, and keeps every
25th variant to save time.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from bench.suites._geuvadis import get_geuvadis_files, read_adjusted_windows
from huberfit.genomics import prediction_weights
from huberfit.genomics.weights.nested import ElasticNetTrainer


def compare_losses(data_directory, step):
    genotypes, bed, covariates = get_geuvadis_files(data_directory)
    genes = pd.read_csv(bed, sep="\t")[::step].reset_index(drop=True)
    results = {
        tau: prediction_weights(genotypes, genes, covariates, tau=tau)
        for tau in [np.inf, "mad", "auto"]
    }
    print(
        f"{len(genes)} genes\n| tau | Models | Huber chosen | Spearman | Pearson |\n{'|---' * 5}|"
    )
    for tau, result in results.items():
        cells = [tau, len(result.extra), (result.summaries["loss"] == "huber").sum()]
        for column in ["rho_avg", "pearson_avg"]:
            difference = result.summaries[column] - results[np.inf].summaries[column]
            mean = result.summaries[column].mean()
            cells.append(f"{mean:.3f} ({difference.mean():+.3f} ± {difference.sem():.3f})")
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def report_null_rates(data_directory, step, shuffles):
    rng, trainer = np.random.default_rng(0), ElasticNetTrainer("auto", 0.5, 5, 0)
    pvalues = np.array(
        [
            trainer.evaluate_performance(np.asfortranarray(X[:, ::25]), rng.permutation(y)).pvalue
            for X, y in read_adjusted_windows(data_directory, step)
            for _ in range(shuffles)
        ]
    )
    rates = ", ".join(f"{(pvalues < level).mean():.1%} below {level}" for level in (0.05, 0.01))
    print(f"Of {len(pvalues):,} null p-values: {rates}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--step", type=int, default=10)
    parser.add_argument("--shuffles", type=int, default=10)
    options = parser.parse_args()
    compare_losses(options.data, options.step)
    report_null_rates(options.data, options.step, options.shuffles)


if __name__ == "__main__":
    main()
