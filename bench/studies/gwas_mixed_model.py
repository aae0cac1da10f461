"""Calibration and power of the default genome scan in related cohorts.

Traits have causal markers on odd chromosomes only. Power is (mean χ² − 1) at causal markers, over
that of the Gaussian mixed model (tau=inf) on the rank-normalised trait. In simulated cohorts the
tail is counted on further null variants, common and rare, inherited through the same families;
in a real cohort, on its even chromosomes.
"""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
from scipy import special, stats

from huberfit.genomics import gwas, open_genotypes
from huberfit.genomics.simulation import ERROR_DISTRIBUTIONS, draw_trait, simulate_cohort

COHORTS = {
    "sibs": {"family_size": 2, "related_fraction": 0.5},
    "families": {"family_size": 30, "related_fraction": 1.0},
}
CAUSAL_COUNT, HERITABILITY, LEVEL = 200, 0.4, 1e-5
# Ancestral frequencies of the further variants. Rare ones have 5 to about 60 copies.
FREQUENCIES = {"common": (0.05, 0.5), "rare": (0.001, 0.01)}


def draw_predictors(rng, genotypes, chromosomes, count):
    """Genetic values, samples × replicates, and the causal markers of each replicate."""
    candidates = np.flatnonzero(chromosomes % 2)
    causal = np.array([rng.choice(candidates, CAUSAL_COUNT, replace=False) for _ in range(count)])
    values = []
    for markers in causal:
        dosages = genotypes.read(markers).dosages()
        dosages -= dosages.mean(axis=1, keepdims=True)
        value = rng.normal(size=len(markers)) / np.maximum(dosages.std(axis=1), 0.1) @ dosages
        values.append(value * np.sqrt(HERITABILITY) / value.std())
    return np.transpose(values), causal


def scan_chi_squares(prefix, Y, **options):
    """Variants × traits, from the p-values."""
    log_p = -np.log(10) * gwas(prefix, Y, refit="none", **options)["NEG_LOG10_P"].to_numpy()
    return special.ndtri_exp(log_p - np.log(2)).reshape(-1, Y.shape[1]) ** 2


def measure_tail(prefix, Y, null_path):
    """Rejections as a multiple of the level."""
    result = gwas(prefix, Y, null=null_path, mac=5, pfilter=LEVEL, refit="none")
    counts = re.findall(r"([\d,]+) variants tested", result.attrs["log"])
    return len(result) / sum(int(count.replace(",", "")) for count in counts) / LEVEL


def measure_cohort(prefix, null_prefixes, null_path, options):
    rng, genotypes = np.random.default_rng(options.seed), open_genotypes(prefix)
    chromosomes = genotypes.variants()["chrom"].astype(int).to_numpy()
    predictors, causal = draw_predictors(rng, genotypes, chromosomes, options.replicates)
    at_causal, is_null = (causal, np.arange(options.replicates)[:, None]), chromosomes % 2 == 0
    tails = [f"P < {LEVEL:g}, {name}" for name in (FREQUENCIES if null_prefixes else ["all"])]
    print(f"| Errors | Null mean χ² | {' | '.join(tails)} | Power |\n|{'---|' * (3 + len(tails))}")
    for distribution in options.errors:
        Y = draw_trait(rng, predictors, 1 - HERITABILITY, distribution)
        ranks = special.ndtri((stats.rankdata(Y, axis=0) - 0.5) / len(Y))
        adaptive = scan_chi_squares(prefix, Y, save_null=null_path)
        gaussian = scan_chi_squares(prefix, ranks, model="mixed", tau=np.inf)
        power = np.nansum(adaptive[at_causal] - 1) / np.nansum(gaussian[at_causal] - 1)
        means, null = np.nanmean(adaptive[is_null], axis=0), adaptive[is_null]
        rates = [measure_tail(each, Y, null_path) for each in null_prefixes]
        rates = rates or [np.mean(null[np.isfinite(null)] > stats.chi2.isf(LEVEL, 1)) / LEVEL]
        cells = [f"{means.mean():.3f} ± {stats.sem(means):.3f}", *(f"{r:.2f}" for r in rates)]
        print(f"| {distribution} | {' | '.join(cells)} | {power:.3f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=30)
    parser.add_argument("--null-variants", type=int, default=200_000, help="of each frequency")
    parser.add_argument("--cohorts", nargs="+", default=list(COHORTS), help="or PLINK prefixes")
    parser.add_argument("--errors", nargs="+", default=ERROR_DISTRIBUTIONS)
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for name in options.cohorts:
            prefix, null_prefixes = name, []
            if name in COHORTS:
                prefix = Path(directory, name)
                simulate_cohort(prefix, seed=options.seed, **COHORTS[name])
                for seed, (label, frequencies) in enumerate(FREQUENCIES.items(), options.seed + 1):
                    null_prefixes.append(Path(directory, label))
                    simulate_cohort(
                        null_prefixes[-1],
                        marker_count=options.null_variants,
                        frequencies=frequencies,
                        seed=seed,
                        **COHORTS[name],
                    )
            print(f"\n{name}\n")
            measure_cohort(prefix, null_prefixes, Path(directory, "null"), options)


if __name__ == "__main__":
    main()
