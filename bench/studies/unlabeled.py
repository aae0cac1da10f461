"""When unlabeled rows help KernelHuberRegressor: median test MSE under t(2) noise.

"Pooled" is the usual construction: labels times N/n, zeros for the unlabeled rows, and one fit to
all N. It runs at the labels-only fit's alpha and tau.
"""

import argparse

import numpy as np

from huberfit import KernelHuberRegressor


def simulate_moons(rng, rows):
    """Two interleaved arcs, with a constant response on each."""
    angle, arc = rng.uniform(0, np.pi, rows), rng.integers(0, 2, rows)
    sign = 2 * arc - 1
    X = np.column_stack([np.cos(angle) + arc, sign * (0.25 - np.sin(angle))])
    return X + 0.06 * rng.normal(size=X.shape), 2.0 + sign


def simulate_spiral(rng, rows):
    """The response grows along a spiral of two and a half turns."""
    turn = np.sqrt(rng.uniform(1, 12, rows))
    X = turn[:, None] * np.column_stack([np.cos(2 * np.pi * turn), np.sin(2 * np.pi * turn)])
    return X + 0.03 * rng.normal(size=X.shape), turn**2 / 3


def simulate_clusters(rng, rows):
    """Eight clusters in 20 dimensions, with a constant response in each."""
    fixed_rng = np.random.default_rng(0)
    centres, means = fixed_rng.normal(size=(8, 20)), 2 + fixed_rng.normal(size=8)
    cluster = rng.integers(0, 8, rows)
    return centres[cluster] + 0.7 * rng.normal(size=(rows, 20)), means[cluster]


def simulate_interval(rng, rows):
    X = rng.uniform(size=(rows, 1))
    return X, 2 + 4 * np.minimum(X[:, 0], 1 - X[:, 0])


def simulate_cloud(rng, rows):
    X = rng.normal(size=(rows, 5))
    return X, 2 + np.sin(X[:, 0]) + X[:, 1] / 2


def compute_test_errors(simulate_design, labeled, unlabeled, seed):
    rng = np.random.default_rng(seed)
    (X, truth), (X_unlabeled, _), (X_test, expected) = (
        simulate_design(rng, n) for n in (labeled, unlabeled, 1000)
    )
    y = truth + 0.3 * rng.standard_t(2, labeled)
    labels_only = KernelHuberRegressor().fit(X, y)
    graph = KernelHuberRegressor(n_components=200).fit(X, y, X_unlabeled=X_unlabeled)
    pooled = KernelHuberRegressor(labels_only.alpha_, tau=labels_only.tau_, n_components=200)
    pooled.fit(
        np.vstack([X, X_unlabeled]), np.r_[(1 + unlabeled / labeled) * y, np.zeros(unlabeled)]
    )
    return [
        np.mean((model.predict(X_test) - expected) ** 2) for model in (labels_only, graph, pooled)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    runs = parser.parse_args().runs
    print("| Design | Labels only | With `X_unlabeled` | Runs better / worse by 5% | Pooled |")
    print("|---|---|---|---|---|")
    for simulate_design in (
        simulate_moons,
        simulate_spiral,
        simulate_clusters,
        simulate_interval,
        simulate_cloud,
    ):
        results = np.array(
            [compute_test_errors(simulate_design, 50, 1000, seed) for seed in range(runs)]
        )
        labels_only, graph, pooled = np.median(results, axis=0)
        ratios = results[:, 1] / results[:, 0]
        run_counts = f"{np.sum(ratios < 0.95)} / {np.sum(ratios > 1.05)}"
        name = simulate_design.__name__.removeprefix("simulate_")
        print(
            f"| {name} | {labels_only:.3f} | {graph:.3f} | {run_counts} | {pooled:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
