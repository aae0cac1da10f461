"""Error against the number of sites, in the designs of Luo, Sun and Zhou (2022).

python -m bench.studies.luo_sun_zhou [--runs 6] [--sparse] [--out FILE.png]

y = 1.5 + xᵀβ + (xᵀβ)²·ε/(√3·‖β‖²) with normal x. Dense: 400 rows per site and 19 slopes of 1.5.
Sparse: 250 rows per site and 999 slopes, four of them 1.5.
"""

import argparse
import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from huberfit import AdaptiveHuberRegressor, HuberLasso
from huberfit.distributed import DistributedHuberRegressor

ERROR_SAMPLERS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "t, 2 d.f.": lambda rng, n: rng.standard_t(2, n),
    "Pareto": lambda rng, n: 4 * (rng.pareto(2, n) - 1),
    "Burr": lambda rng, n: rng.pareto(2, n) - 1,
}


def simulate_regression(rng, draw_errors, rows, slopes):
    X = rng.normal(size=(rows, len(slopes)))
    signal = X @ slopes
    return X, 1.5 + signal + signal**2 * draw_errors(rng, rows) / (np.sqrt(3) * slopes @ slopes)


def get_coefficients(model):
    return np.append(model.intercept_, model.coef_)


def run_dense_trial(rng, draw_errors, sites):
    slopes = np.full(19, 1.5)
    X, y = simulate_regression(rng, draw_errors, 400 * sites, slopes)
    parts = np.split(X, sites), np.split(y, sites)
    surrogate = DistributedHuberRegressor("tuning-free", method="surrogate")
    fits = {"surrogate": get_coefficients(surrogate.fit(*parts))}
    intervals, rounds = surrogate.conf_int()[1:], surrogate.n_iter_
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        surrogate.set_params(max_rounds=int(np.ceil(max(2, np.log(sites)))))
        fits["surrogate, log m rounds"] = get_coefficients(surrogate.fit(*parts))
    fits["pooled"] = get_coefficients(AdaptiveHuberRegressor("tuning-free").fit(X, y))
    for name, tau in [("average of Huber fits", "tuning-free"), ("average of OLS fits", np.inf)]:
        local = [AdaptiveHuberRegressor(tau).fit(*site) for site in zip(*parts, strict=True)]
        fits[name] = np.mean([get_coefficients(fit) for fit in local], axis=0)
    covered = np.mean((intervals[:, 0] <= slopes) & (slopes <= intervals[:, 1]))
    return _compute_l2_errors(fits, slopes) | {"rounds": rounds, "coverage": covered}


def run_sparse_trial(rng, draw_errors, sites):
    slopes = np.append(np.full(4, 1.5), np.zeros(995))
    X, y = simulate_regression(rng, draw_errors, 250 * sites, slopes)
    parts = np.split(X, sites), np.split(y, sites)
    # The penalty of the theory, given the true noise level, so that all methods share it.
    noise = np.std(
        np.clip(y - 1.5 - X @ slopes, *np.quantile(y - 1.5 - X @ slopes, [0.001, 0.999]))
    )
    alpha = noise * np.sqrt(2 * np.log(1000) / len(y))
    surrogate = DistributedHuberRegressor(
        "tuning-free", method="surrogate", alpha=alpha, l1_ratio=1
    )
    fits = {"surrogate": get_coefficients(surrogate.fit(*parts))}
    pooled = HuberLasso(alpha=alpha, tau=surrogate.tau_, standardize=False)
    fits["pooled"] = get_coefficients(pooled.fit(X, y))
    site_model = pooled.set_params(alpha=alpha * np.sqrt(sites), tau=surrogate.local_tau_)
    local = [get_coefficients(site_model.fit(*site)) for site in zip(*parts, strict=True)]
    fits["average of Huber fits"] = np.mean(local, axis=0)
    return _compute_l2_errors(fits, slopes) | {"rounds": surrogate.n_iter_}


def _compute_l2_errors(fits, slopes):
    return {name: np.linalg.norm(coef - np.append(1.5, slopes)) for name, coef in fits.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=6)
    parser.add_argument("--sparse", action="store_true")
    parser.add_argument("--out", default="luo_sun_zhou.png")
    options = parser.parse_args()
    run_trial, site_counts = (
        (run_sparse_trial, [10, 25, 50])
        if options.sparse
        else (run_dense_trial, [50, 100, 200, 400])
    )
    figure, panels = plt.subplots(1, len(ERROR_SAMPLERS), figsize=(11, 3.2), layout="constrained")
    for panel, (distribution, draw_errors) in zip(panels, ERROR_SAMPLERS.items(), strict=True):
        rng, means = np.random.default_rng(2022), []
        for sites in site_counts:
            runs = [run_trial(rng, draw_errors, sites) for _ in range(options.runs)]
            means.append({name: np.mean([trial[name] for trial in runs]) for name in runs[0]})
            print(
                distribution,
                sites,
                *(f"| {name} {value:.3g}" for name, value in means[-1].items()),
                flush=True,
            )
        methods = [name for name in means[0] if name not in ("rounds", "coverage")]
        for name, marker in zip(methods, "o+x^s", strict=False):
            panel.plot(site_counts, [mean[name] for mean in means], marker=marker, label=name)
        panel.set(title=distribution, xlabel="sites", ylim=0)
    panels[0].set_ylabel("mean ℓ2-error")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(options.out, dpi=80)


if __name__ == "__main__":
    main()
