"""Filtering rows by X alone before a Huber fit, on the two designs of Pensia, Jog and Loh."""

import numpy as np
from matplotlib import pyplot

from huberfit import AdaptiveHuberRegressor

ROW_COUNT, FEATURE_COUNT, RUN_COUNT = 200, 40, 200
MODELS = {
    "OLS": AdaptiveHuberRegressor(tau=np.inf, fit_intercept=False),
    "Huber": AdaptiveHuberRegressor(tau=0.5, fit_intercept=False),
    "filtered Huber": AdaptiveHuberRegressor(tau=0.5, fit_intercept=False, leverage="filter"),
}


def simulate_errors(adversarial: bool, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)

    def draw_symmetric_pareto(index: float, *shape: int) -> np.ndarray:
        return rng.choice([-1, 1], shape) * rng.pareto(index, shape)

    true_coef = rng.standard_normal(FEATURE_COUNT)
    true_coef /= np.linalg.norm(true_coef)
    X = draw_symmetric_pareto(4 if adversarial else 2, ROW_COUNT, FEATURE_COUNT)
    y = X @ true_coef + draw_symmetric_pareto(2, ROW_COUNT)
    if adversarial:
        X[180:190], y[180:] = 10, 200
    return [np.linalg.norm(model.fit(X, y).coef_ - true_coef) for model in MODELS.values()]


figure, panels = pyplot.subplots(
    1, 2, figsize=(10, 3.6), sharex=True, sharey=True, layout="constrained"
)
for ax, title in zip(panels, ["heavy tails in X and y", "10% adversarial rows"], strict=True):
    table = np.array([simulate_errors("adversarial" in title, seed) for seed in range(RUN_COUNT)])
    ax.loglog(np.sort(table, axis=0), np.arange(RUN_COUNT, 0, -1) / RUN_COUNT, label=list(MODELS))
    ax.set(title=title, xlabel="‖estimate − β‖")
    for name, (median, tail) in zip(MODELS, np.quantile(table, [0.5, 0.99], axis=0).T, strict=True):
        print(f"{title}, {name}: median {median:.2f}, 99th percentile {tail:.2f}")
panels[0].set_ylabel("share of runs with a larger error")
panels[0].legend()
figure.savefig("filter_covariates.png", dpi=80)
