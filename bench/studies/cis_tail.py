"""The extrapolated tail of `pval_weighted`, against millions of permutations.

python -m bench.studies.cis_tail DATA [--genes 24] [--draws 1000000] [--window 50000]

Each GEUVADIS gene's permutations are draws from its null distribution. The tail is fitted to
several disjoint sets of them, and each entry is the rate at which all draws get a p-value below the
level, over that level.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import optimize

from bench.suites._geuvadis import get_geuvadis_files
from huberfit._calibration.threshold_spec import TauRule
from huberfit._core.permutation import compute_permuted_statistics
from huberfit.genomics.association.null_model import NullModels
from huberfit.genomics.cis.weighted import compute_prior_weights, fit_tail
from huberfit.genomics.regions.inputs import load_study

LEVELS = np.array([1e-2, 1e-3, 1e-4, 1e-5, 1e-6])
FIT_SIZES, FIT_COUNT = (1000, 10_000), 10


def draw_null_statistics(data, options, rare):
    """Return each gene's S and maximum r² in every permutation, and their degrees of freedom."""
    genotypes, bed, _ = get_geuvadis_files(data)
    inputs = {"window": options.window, "maf_threshold": 0, "tau": TauRule.AUTO}
    study, genes = load_study(genotypes, bed, None, **inputs)
    rng, samples = np.random.default_rng(0), np.arange(len(study.samples))
    genes = genes.take(np.linspace(5, len(genes) - 1, options.genes).astype(int))
    windows, priors, values = [], [], []
    for task in study.group_windows(genes, 1):
        gene = task.phenotypes
        variants = study.select_variants(study.genotypes.read(task.variants), gene, samples)
        dosages = variants.dosages
        if rare:  # each allele is kept in a tenth of the samples
            minor = np.where(dosages.mean(axis=1, keepdims=True) > 1, 2 - dosages, dosages)
            dosages = minor * (rng.random(len(samples)) < 0.1)
        is_variable = dosages.std(axis=1) > 0
        windows.append(dosages[is_variable])
        priors.append(
            compute_prior_weights(variants.positions[is_variable], *gene.starts, *gene.ends)
        )
        values.append(gene.values[0])
    dosages, stops = np.vstack(windows), np.cumsum([len(window) for window in windows])
    scores = NullModels.fit(study.covariates, np.transpose(values), "auto").psi
    maxima, sums = compute_permuted_statistics(
        dosages,
        dosages.std(axis=1) * np.sqrt(len(samples)),
        study.basis,
        scores / np.linalg.norm(scores, axis=1, keepdims=True),
        [0, *stops[:-1]],
        stops,
        np.tile(np.concatenate(priors), (len(scores), 1)),
        options.draws,
        0,
    )
    sums /= [[prior.sum()] for prior in priors]
    return np.log(sums, out=sums), maxima, len(samples) - 2


def compute_rejection_ratios(statistics, maxima, df, fit_size):
    ordered, rates = np.sort(statistics), []
    for start in range(0, FIT_COUNT * fit_size, fit_size):
        tail, origin = fit_tail(statistics[start:][:fit_size], maxima[start:][:fit_size], df)
        critical_values = [
            optimize.brentq(lambda s, t=tail, a=a: t.compute_log_pvalue(s, df) - a, origin, 200)
            for a in np.log(LEVELS)
        ]
        rates.append(1 - ordered.searchsorted(critical_values) / len(ordered))
    return np.mean(rates, axis=0) / LEVELS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--genes", type=int, default=24)
    parser.add_argument("--draws", type=int, default=1_000_000)
    parser.add_argument("--window", type=int, default=50_000)
    options = parser.parse_args()
    print(f"| Variants | Permutations | {' | '.join(f'{a:g}' for a in LEVELS)} |\n{'|---' * 7}|")
    for name, rare in [("GEUVADIS", False), ("rare", True)]:
        statistics, maxima, df = draw_null_statistics(options.data, options, rare)
        for size in FIT_SIZES:
            genes = zip(statistics, maxima, strict=True)
            ratios = np.mean([compute_rejection_ratios(*gene, df, size) for gene in genes], axis=0)
            print(f"| {name} | {size:,} | {' | '.join(f'{r:.2f}' for r in ratios)} |", flush=True)


if __name__ == "__main__":
    main()
