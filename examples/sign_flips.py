"""The sign of each signal is flipped with probability q, as in CVXPY's Huber example."""

import numpy as np
from matplotlib import pyplot

from huberfit import AdaptiveHuberRegressor

ROW_COUNT, FLIP_PROBABILITIES = 450, [0, 0.02, 0.05, 0.075, 0.1, 0.125, 0.15]


def simulate_errors(features: int, q: float, seed: int) -> list[float]:
    """Relative errors of OLS, of Huber, and of an oracle OLS that knows the flipped signs."""
    rng = np.random.default_rng(seed)
    X, true_coef = rng.standard_normal((ROW_COUNT, features)), 5 * rng.standard_normal(features)
    flipped = X * np.where(rng.random((ROW_COUNT, 1)) < q, -1, 1)
    y = flipped @ true_coef + rng.standard_normal(ROW_COUNT)
    fits = [
        AdaptiveHuberRegressor(tau=tau, fit_intercept=False).fit(rows, y).coef_
        for rows, tau in [(X, np.inf), (X, 1.0), (flipped, np.inf)]
    ]
    return [np.linalg.norm(coef - true_coef) / np.linalg.norm(true_coef) for coef in fits]


figure, panels = pyplot.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
for ax, features, runs in zip(panels, [10, 300], [50, 3], strict=True):
    medians = [
        np.median([simulate_errors(features, q, seed) for seed in range(runs)], axis=0)
        for q in FLIP_PROBABILITIES
    ]
    ax.semilogy(FLIP_PROBABILITIES, medians, ".-", label=["OLS", "Huber, tau = 1", "prescient OLS"])
    ax.set(title=f"{ROW_COUNT} rows, {features} features", xlabel="probability of a flip")
    for q, row in zip(FLIP_PROBABILITIES, medians, strict=True):
        print(f"{features} features, q = {q}: OLS, Huber, prescient = {row.round(3)}")
panels[0].set_ylabel("median ‖estimate − β‖ / ‖β‖")
panels[0].legend()
figure.savefig("sign_flips.png", dpi=80)
