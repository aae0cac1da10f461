"""The Huber lasso and the ordinary lasso on SNPs, as one phenotype outlier grows.

python -m bench.studies.snp_outliers [--runs 100] [--figure FILE.png]

Modelled on the comparison of Deutelmoser et al. (2021); the design is our own. There are 300
samples and 500 independent SNPs, of which 5 explain 40% of the variance.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

from huberfit import HuberLasso
from huberfit.genomics.weights.nested import ElasticNetTrainer

SAMPLES, TEST_SAMPLES, SNPS, CAUSAL, HERITABILITY = 300, 1000, 500, 5, 0.4
SHIFTS = [0, 5, 10, 20, 50, 100]  # in standard deviations of the phenotype
METHODS = {"lasso": np.inf, "Huber lasso": "mad", "either (the default)": "auto"}


def simulate_snps(rng):
    X = rng.binomial(2, rng.uniform(0.05, 0.5, SNPS), (SAMPLES + TEST_SAMPLES, SNPS)).astype(float)
    signal = (X[:, :CAUSAL] / X[:, :CAUSAL].std(axis=0)).sum(axis=1) * np.sqrt(
        HERITABILITY / CAUSAL
    )
    y = signal + rng.normal(0, np.sqrt(1 - HERITABILITY), len(X))
    return X[:SAMPLES], y[:SAMPLES], X[SAMPLES:], y[SAMPLES:]


def add_outlier(y, shift):
    return y + shift * (np.arange(len(y)) == 0)


def evaluate_methods(rng):
    """Yield the criteria of one data set, with the fit without the outlier as reference."""
    X, y, X_test, y_test = simulate_snps(rng)
    clean_models = {}
    for (method, tau), shift in product(METHODS.items(), SHIFTS):
        model = ElasticNetTrainer(tau, l1_ratio=1.0, folds=10, seed=0).fit(X, add_outlier(y, shift))
        clean_model = clean_models.setdefault(method, model)
        is_selected, is_selected_clean = model.weights != 0, clean_model.weights != 0
        yield {
            "method": method,
            "shift": shift,
            "|log₂| change of alpha": abs(np.log2(model.alpha / clean_model.alpha)),
            "Jaccard index": (is_selected & is_selected_clean).sum()
            / max((is_selected | is_selected_clean).sum(), 1),
            "true positives, %": 100 * is_selected[:CAUSAL].mean(),
            "false positives, %": 100 * is_selected[CAUSAL:].mean(),
            "test correlation": np.corrcoef(X_test @ model.weights, y_test)[0, 1]
            if is_selected.any()
            else 0,
        }


def report_weight_change(rng):
    """Print the change in the weights between outliers of 10 and 100, at fixed alpha and tau."""
    X, y, _, _ = simulate_snps(rng)
    for method, tau in {"lasso": np.inf, "Huber lasso": 1.0}.items():
        coef_at_10, coef_at_100 = (
            HuberLasso(alpha=0.08, tau=tau).fit(X, add_outlier(y, s)).coef_ for s in (10, 100)
        )
        print(f"{method}: largest change of a weight {np.abs(coef_at_100 - coef_at_10).max():.1e}")


def plot_criteria(means, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2.8), layout="constrained")
    criteria = ["Jaccard index", "true positives, %", "test correlation"]
    for axes, criterion in zip(figure.subplots(1, 3), criteria, strict=True):
        for method, style in zip(METHODS, ["o-", "s-", "^--"], strict=True):
            axes.plot(list(map(str, SHIFTS)), means.loc[method, criterion], style, label=method)
        axes.set(xlabel="outlier, in standard deviations", title=criterion, ylim=(0, None))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--figure")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(row for _ in range(options.runs) for row in evaluate_methods(rng))
    means = rows.groupby(["method", "shift"]).mean()
    print(means.round(2).to_string())
    report_weight_change(rng)
    if options.figure:
        plot_criteria(means, options.figure)


if __name__ == "__main__":
    main()
