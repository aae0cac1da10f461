"""Mean error of the slopes (ℓ2) and the intercept (absolute) under each rule for tau.

python -m bench.studies.tau_accuracy [--rows 100 2000] [--runs 400] [--seed 3027]
"""

import argparse

import numpy as np

from bench.studies.error_distributions import ERROR_DISTRIBUTIONS
from huberfit import AdaptiveHuberRegressor

RULES = [np.inf, "mad", "tuning-free", "two-step", "auto"]


def compute_mean_errors(distribution, n, runs, rng):
    errors = np.zeros((len(RULES), 2))
    for _ in range(runs):
        X, y, slopes = distribution.sample(rng, n)
        for k, rule in enumerate(RULES):
            fit = AdaptiveHuberRegressor(rule).fit(X, y)
            errors[k] += np.linalg.norm(fit.coef_ - slopes), abs(fit.intercept_ - 1)
    return errors / runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 2000])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=3027)
    parser.add_argument("--only", default="", help="the distributions whose names contain this")
    options = parser.parse_args()
    for n in options.rows:
        print(f"\nn = {n:,}\n")
        print("| errors | OLS | mad | tuning-free | two-step | auto | slopes, auto ÷ best other |")
        print("|---" * 7 + "|")
        for k, (name, distribution) in enumerate(ERROR_DISTRIBUTIONS.items()):
            if options.only in name:
                rng = np.random.default_rng([options.seed, n, k])
                errors = compute_mean_errors(distribution, n, options.runs, rng)
                cells = " | ".join(
                    f"{slopes:.3g} / {float(f'{intercept:.2g}'):g}" for slopes, intercept in errors
                )
                print(f"| {name} | {cells} | {errors[-1, 0] / errors[:-1, 0].min():.3f} |")


if __name__ == "__main__":
    main()
