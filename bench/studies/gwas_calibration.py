"""How often gwas rejects a true null hypothesis, as a multiple of the nominal level.

Levels 1e-4 and 1e-5 are counted directly. For 5e-8, genotypes are drawn from a distribution that is
exponentially tilted by ψ, and weighted by their exact likelihood ratio (importance sampling).
"""

import argparse

import numpy as np
from scipy import special, stats

from huberfit.datasets import draw_errors
from huberfit.genomics import gwas, open_genotypes
from huberfit.genomics.association.null_model import NullModels, ScanOptions, make_scanner

DISTRIBUTIONS = ["normal", "t3", "lognormal", "outliers"]
FREQUENCIES = [0.01, 0.05, 0.3]
MIN_ALLELE_COUNT = 5
GENOME_WIDE_LEVEL = 5e-8


def count_rejection_ratios(distribution, maf, n, covariates, tests, rng, **options):
    """Return the ratios at 1e-4 and 1e-5, from rounds of 1,000 phenotypes × 10,000 variants."""
    rejections, test_count = np.zeros(2), 0
    while test_count < tests:
        X = rng.normal(size=(n, covariates))
        Y = X[:, :1] + draw_errors(distribution, (n, 1000), rng)
        G = rng.binomial(2, maf, (10_000, n))
        G = G[G.sum(axis=1) >= MIN_ALLELE_COUNT]
        p = gwas(open_genotypes(G), Y, X, pfilter=1e-4, refit="none", **options)["P"]
        rejections += len(p), np.sum(p <= 1e-5)
        test_count += len(G) * Y.shape[1]
    return rejections / test_count / [1e-4, 1e-5]


def compute_tilted_frequencies(psi, maf):
    """Return each sample's allele frequency under six exponential tilts.

    The smallest give a mean z near ±5.5; a rare variant needs larger ones, because ψ is bounded.
    """
    tilts = np.array([-2.5, -1.5, -1, 1, 1.5, 2.5]) * 5.5 / np.sqrt(2 * len(psi) * maf * (1 - maf))
    tilt_factors = np.exp(np.outer(tilts, psi))
    return special.expit(
        special.logit(maf) + np.log(tilt_factors / tilt_factors.mean(axis=1, keepdims=True))
    )


def estimate_genome_wide_ratio(distribution, maf, n, covariates, phenotypes, rng):
    """Return the ratio at 5e-8, and its standard error."""
    estimates = []
    for _ in range(phenotypes):
        X = rng.normal(size=(n, covariates))
        null = NullModels.fit(X, X[:, :1] + draw_errors(distribution, (n, 1), rng), "auto")
        tilted_frequencies = compute_tilted_frequencies(null.psi[0] / null.psi[0].std(), maf)
        G = rng.binomial(2, np.repeat(tilted_frequencies, 70, axis=0)).astype(float)
        log_ratios = (
            G @ np.log(tilted_frequencies / maf).T
            + (2 - G) @ np.log((1 - tilted_frequencies) / (1 - maf)).T
        )
        weights = len(tilted_frequencies) * np.exp(-special.logsumexp(log_ratios, axis=1))
        rejected = (null.test(0, G, refit_below=0).p <= GENOME_WIDE_LEVEL) & (
            G.sum(axis=1) >= MIN_ALLELE_COUNT
        )
        estimates.append(
            np.mean(weights * rejected) / stats.binom.sf(MIN_ALLELE_COUNT - 1, 2 * n, maf)
        )
    return np.mean(estimates) / GENOME_WIDE_LEVEL, stats.sem(estimates) / GENOME_WIDE_LEVEL


def count_unequal_variance_ratios(distribution, maf, n, covariates, rng):
    """Return the ratios at 0.01 without and with `unequal_variances`, for error SD 1 + g/2."""
    p = []
    while len(p) < 20:
        X, g = rng.normal(size=(n, covariates)), rng.binomial(2, maf, (n, 1)).astype(float)
        if g.sum() >= MIN_ALLELE_COUNT:
            Y = draw_errors(distribution, (n, 500), rng) * (1 + g / 2)
            models = NullModels.fit(X, Y, "auto")
            nulls = [fit.make_null(models.basis) for fit in models.fits]
            tests = [ScanOptions(refit_below=0, unequal_variances=u) for u in (False, True)]
            scanners = [make_scanner(models.basis, nulls, np.arange(n), test) for test in tests]
            p.append([scanner.scan_dosages(g)["p"] for scanner in scanners])
    return np.mean(np.array(p) <= 0.01, axis=(0, 2)) / 0.01


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--covariates", type=int, default=3)
    parser.add_argument("--tests", type=float, default=8e6, help="counted for each row")
    parser.add_argument("--phenotypes", type=int, default=100, help="sampled for each row")
    parser.add_argument("--unequal", action="store_true", help="study unequal variances instead")
    options = parser.parse_args()
    shape, rng = (options.samples, options.covariates), np.random.default_rng(0)
    if options.unequal:
        print("| Errors | MAF | Default | `--unequal-variances` |\n|---|---|---|---|")
        for distribution, maf in [
            (distribution, maf) for distribution in DISTRIBUTIONS[:2] for maf in FREQUENCIES
        ]:
            default, unequal_variance = count_unequal_variance_ratios(
                distribution, maf, *shape, rng
            )
            print(
                f"| {distribution} | {maf} | {default:.2f} | {unequal_variance:.2f} |", flush=True
            )
        return
    print("| Errors | MAF | 1e-4 | 1e-5 | 5e-8 |\n|---|---|---|---|---|")
    for distribution, maf in [
        (distribution, maf) for distribution in DISTRIBUTIONS for maf in FREQUENCIES
    ]:
        ratio_1e4, ratio_1e5 = count_rejection_ratios(distribution, maf, *shape, options.tests, rng)
        genome_wide_ratio, standard_error = estimate_genome_wide_ratio(
            distribution, maf, *shape, options.phenotypes, rng
        )
        print(
            f"| {distribution} | {maf} | {ratio_1e4:.2f} | {ratio_1e5:.2f} "
            f"| {genome_wide_ratio:.2f} ± {standard_error:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
