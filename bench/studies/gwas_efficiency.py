"""Efficiency of the default score without relatives, and its power for rare large effects.

Efficiency is a ratio of squared mean t statistics, at an effect near t = 4, which reads as a ratio
of sample sizes. Effects are additive, except in the last two rows.
"""

import argparse

import numpy as np
from scipy import special, stats

from huberfit.genomics import gwas

# Each maps a generator and a predictor to a trait. The predictor is in units that give t near 4.
TRAITS = {
    "normal": lambda rng, m: m + rng.normal(size=m.shape),
    "t3": lambda rng, m: 1.3 * m + rng.standard_t(3, m.shape),
    "Laplace": lambda rng, m: 1.2 * m + rng.laplace(size=m.shape),
    "log-normal": lambda rng, m: 0.8 * m + rng.lognormal(size=m.shape),
    "exponential": lambda rng, m: 0.6 * m + rng.exponential(size=m.shape),
    "5% moved by 10": lambda rng, m: m + rng.normal(10 * (rng.random(m.shape) < 0.05)),
    "bimodal": lambda rng, m: 1.5 * m + rng.normal(3 * (rng.random(m.shape) < 0.5)),
    "zero-inflated": lambda rng, m: np.maximum(np.exp(rng.normal(m)) - 0.7, 0),
    "multiplicative": lambda rng, m: np.exp(rng.normal(m)),
}


def measure_efficiencies(rng, draw_trait, n, covariate_effect, replicate_count):
    """Over least squares, and over least squares on the residuals' normal scores."""
    g, X = rng.binomial(2, 0.3, n), rng.normal(size=(n, 3))
    predictor = 4 / np.sqrt(n * g.var()) * g + covariate_effect * X.sum(axis=1)
    Y = draw_trait(rng, np.tile(predictor[:, None], replicate_count))
    design = np.column_stack([np.ones(n), X])
    residuals = Y - design @ np.linalg.lstsq(design, Y)[0]
    normal_scores = special.ndtri((stats.rankdata(residuals, axis=0) - 0.5) / n)
    adaptive, *others = (
        gwas(g[None], traits, X, tau=tau, refit="none")["T_STAT"].mean()
        for traits, tau in [(Y, "auto"), (Y, np.inf), (normal_scores, np.inf)]
    )
    return [(adaptive / other) ** 2 for other in others]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=445)
    parser.add_argument("--replicates", type=int, default=500)
    options, rng = parser.parse_args(), np.random.default_rng(100)
    print("Each cell: covariates without effect / with an effect of 0.5 each\n")
    print("| Errors | Over least squares | Over rank-normalised residuals |\n|---|---|---|")
    for name, draw_trait in TRAITS.items():
        weak, strong = (
            measure_efficiencies(rng, draw_trait, options.samples, effect, options.replicates)
            for effect in (0, 0.5)
        )
        print(f"| {name} | {weak[0]:.2f} / {strong[0]:.2f} | {weak[1]:.2f} / {strong[1]:.2f} |")
    for carrier_count, effect in [(5, 4), (10, 2.5), (50, 4)]:
        g = (np.arange(10_000) < carrier_count).astype(float)
        result = gwas(g[None], rng.normal(effect * g[:, None], size=(10_000, options.replicates)))
        print(
            f"{carrier_count} carriers of 10,000 at {effect} SD: "
            f"power {np.mean(result['P'] < 5e-8):.1%} at 5e-8; BETA {result['BETA'].mean():.2f} "
            f"with SD {result['BETA'].std():.3f}; mean SE {result['SE'].mean():.3f}"
        )


if __name__ == "__main__":
    main()
