"""Coverage of the default 95% intervals, and the rate at which rows are called contaminated.

python -m bench.studies.coverage [--rows 200] [--runs 800] [--seed 3028] [--cov HC3]
"""

import argparse

import numpy as np

from bench.studies.error_distributions import ERROR_DISTRIBUTIONS
from huberfit import AdaptiveHuberRegressor


def simulate_coverage(distribution, n, runs, cov, rng):
    """Return each coefficient's coverage, and the fraction of runs with contaminated rows."""
    covered, contaminated = [], 0
    for _ in range(runs):
        X, y, slopes = distribution.sample(rng, n)
        model = AdaptiveHuberRegressor().fit(X, y)
        summary = model.summary(cov)
        (lower, upper), truth = summary.conf_int.T, np.append(1, slopes)
        covered.append((lower <= truth) & (truth <= upper))
        contaminated += model.contaminated_.any()
    return np.mean(covered, axis=0), contaminated / runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--runs", type=int, default=800)
    parser.add_argument("--seed", type=int, default=3028)
    parser.add_argument("--cov", default="HC3")
    parser.add_argument("--only", default="", help="the distributions whose names contain this")
    options = parser.parse_args()
    print("| errors | slopes | slope of x₁ | intercept | contamination reported |")
    print("|---" * 5 + "|")
    for k, (name, distribution) in enumerate(ERROR_DISTRIBUTIONS.items()):
        if options.only in name:
            rng = np.random.default_rng([options.seed, options.rows, k])
            covered, contaminated = simulate_coverage(
                distribution, options.rows, options.runs, options.cov, rng
            )
            fractions = covered[1:].mean(), covered[1], covered[0], contaminated
            print(f"| {name} | {' | '.join(f'{fraction:.1%}' for fraction in fractions)} |")


if __name__ == "__main__":
    main()
