"""Bias and coverage of tau="auto" under skew of unequal spread, weights and contamination.

python -m bench.studies.conditional_mean [--runs 1000] [--seed 2030]
"""

import argparse

import numpy as np

from huberfit import AdaptiveHuberRegressor

# Each draws responses with the given means. No constant was chosen on the last three.
RESPONSES = {
    "exponential": lambda rng, mean: rng.exponential(mean),
    "gamma, shape 2": lambda rng, mean: rng.gamma(2, mean / 2),
    "gamma, shape ½": lambda rng, mean: rng.gamma(0.5, mean * 2),
    "log-normal, σ = 1": lambda rng, mean: mean * rng.lognormal(-0.5, 1, len(mean)),
    "Poisson": lambda rng, mean: rng.poisson(mean),
    "inverse Gaussian": lambda rng, mean: rng.wald(mean, 3),
    "negative binomial": lambda rng, mean: rng.negative_binomial(3, 3 / (3 + mean)),
    "Weibull, shape 1.5": lambda rng, mean: mean * rng.weibull(1.5, len(mean)) / 0.9027452930,
}
# The slope of x₁, whether it is binary or uniform on [0, 1], and the number of columns.
DESIGNS = {
    "means 1 and 2": (1.0, True, 1),
    "means 1 to 3, four columns": (2.0, False, 4),
    "means 1 and 1.3": (0.3, True, 1),
}


def fit_skewed(rng, draw_responses, design, n):
    """Return a fit, and the true slope of x₁."""
    slope, is_binary, column_count = design
    X = rng.normal(size=(n, column_count))
    X[:, 0] = rng.integers(0, 2, n) if is_binary else rng.random(n)
    return AdaptiveHuberRegressor().fit(X, draw_responses(rng, 1 + slope * X[:, 0])), slope


def draw_weighted_sample(rng, kind, n):
    """Return X, y and the weights; the population's slopes are 1."""
    X = rng.normal(size=(20 * n, 2))
    errors = rng.standard_t(5, len(X))
    if kind == "1/probability":
        probabilities = 0.1 / (1 + np.exp(-X[:, 0] * np.sign(errors)))
        rows = rng.random(len(X)) < np.maximum(probabilities, 0.01)
        return X[rows], (X.sum(axis=1) + errors)[rows], 1 / np.maximum(probabilities[rows], 0.01)
    X, errors = X[:n], errors[:n]
    if kind == "1/variance":
        scales = 0.2 * np.exp(X[:, 0] / 2)
        return X, X.sum(axis=1) + scales * errors, scales**-2
    # Repeat counts: the distinct rows of a sample from a discrete population.
    X = rng.integers(0, 3, (n, 2))
    rows = np.column_stack([X, X.sum(axis=1) + np.rint(2 * errors)])
    rows, counts = np.unique(rows, axis=0, return_counts=True)
    return rows[:, :2], rows[:, 2], counts


def is_covered(model, index, value):
    lower, upper = model.conf_int()[index]
    return lower <= value <= upper


def print_skew_table(rng, runs):
    print("| responses | bias at n = 40,000 |", " | ".join(DESIGNS), "|")
    print("|---" * (2 + len(DESIGNS)) + "|")
    for name, draw in RESPONSES.items():
        design = DESIGNS["means 1 and 2"]
        slopes = [fit_skewed(rng, draw, design, 40_000)[0].coef_[0] for _ in range(runs // 50)]
        cells = [f"{np.mean(slopes) - 1:+.1%}"]
        for design in DESIGNS.values():
            fits = (fit_skewed(rng, draw, design, 400) for _ in range(runs))
            cells.append(f"{np.mean([is_covered(fit, 1, slope) for fit, slope in fits]):.1%}")
        print(f"| {name} | {' | '.join(cells)} |")


def print_weights_table(rng, runs):
    print("\n| weights | coverage of the slope of x₁ |\n|---|---|")
    for kind in ("counts", "1/probability", "1/variance"):
        fits = (
            AdaptiveHuberRegressor().fit(*draw_weighted_sample(rng, kind, 400)) for _ in range(runs)
        )
        print(f"| {kind} | {np.mean([is_covered(fit, 1, 1) for fit in fits]):.1%} |")


def measure_intercept_change(rng, n, fraction, shift):
    X, errors = rng.normal(size=(n, 3)), rng.normal(size=n)
    shifts = shift * (np.arange(n) < fraction * n)
    clean, contaminated = (AdaptiveHuberRegressor().fit(X, y) for y in (errors, errors + shifts))
    return abs(contaminated.intercept_ - clean.intercept_)


def print_cluster_table(rng, runs):
    print("\n| cluster | n = 100 | n = 200 | n = 1,000 |\n|---|---|---|---|")
    for fraction, shift in [(0.05, 6), (0.1, 6), (0.05, 8), (0.1, 8)]:
        cells = []
        for n in (100, 200, 1000):
            changes = [measure_intercept_change(rng, n, fraction, shift) for _ in range(runs // 4)]
            cells.append(f"{np.mean(changes):.2f} ({np.mean(np.less(changes, 0.15)):.0%})")
        print(f"| {fraction:.0%} at +{shift} SD | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2030)
    options = parser.parse_args()
    for k, print_table in enumerate([print_skew_table, print_weights_table, print_cluster_table]):
        print_table(np.random.default_rng([options.seed, k]), options.runs)


if __name__ == "__main__":
    main()
