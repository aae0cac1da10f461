"""The experiments of Sun, Zhou and Fan, "Adaptive Huber Regression" (2020), in one figure.

β = (5, −2, 0, 0, 3, 0, …), the columns are independent and normal, and there is no intercept.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from bench import wide_data
from huberfit import AdaptiveHuberRegressor, HuberLasso, HuberLassoCV
from huberfit._parallel.threads import parallel_map


def simulate_regression(rng, n, d, errors):
    X, beta = rng.standard_normal((n, d)), np.r_[5, -2, 0, 0, 3, np.zeros(d - 5)]
    return X, X @ beta + errors, beta


def compute_l2_error(model, X, y, beta):
    return np.linalg.norm(model.fit(X, y).coef_ - beta)


def plot_table_one(ax, rng, runs):
    """n = 100, d = 5. The log-normal errors have log-variance 4 and are centred."""
    error_samplers = {
        "N(0, 4)": lambda: rng.normal(0, 2, 100),
        "t, 1.5 d.f.": lambda: rng.standard_t(1.5, 100),
        "log-normal": lambda: rng.lognormal(0, 2, 100) - np.exp(2),
    }
    rules = {"least squares": np.inf, "cv": "cv", "tuning-free": "tuning-free", "auto": "auto"}
    models = [AdaptiveHuberRegressor(tau=tau, fit_intercept=False) for tau in rules.values()]
    print("Mean (s.d.) of the ℓ2-error", *rules, sep=" | ")
    means = []
    for name, draw_errors in error_samplers.items():
        samples = [simulate_regression(rng, 100, 5, draw_errors()) for _ in range(runs)]
        errors = np.array(
            [[compute_l2_error(model, *data) for data in samples] for model in models]
        )
        means.append(errors.mean(axis=1))
        print(name, *(f"{row.mean():.2f} ({row.std():.2f})" for row in errors), sep=" | ")
    for k, name in enumerate(rules):
        ax.bar(np.arange(3) + 0.2 * (k - 1.5), np.array(means)[:, k], 0.2, label=name)
    ax.set_xticks(range(3), error_samplers)
    ax.set(title="n = 100, d = 5", ylabel="mean ℓ2-error")


def compute_error_at_theoretical_tau(rng, n, d, df, delta):
    """τ = ½·n_eff^max(1/(1+δ), ½), and alpha = 4τ/n_eff, as in the theory."""
    n_eff = n if d == 5 else n / np.log(d)
    tau = 0.5 * n_eff ** max(1 / (1 + delta), 0.5)
    if d == 5:
        model = AdaptiveHuberRegressor(tau=tau, fit_intercept=False)
    else:
        model = HuberLasso(4 * tau / n_eff, tau=tau, fit_intercept=False, standardize=False)
    return compute_l2_error(model, *simulate_regression(rng, n, d, rng.standard_t(df, n)))


def plot_phase_transition(ax, rng, runs, d, sizes):
    """The exponent b in error ∝ n^−b, from two sizes, for t errors with δ = d.f. − 1.05."""
    dfs = np.arange(1.1, 3.01, 0.2)
    rates = []
    for df in dfs:
        small, large = (
            np.mean(
                [
                    np.log(compute_error_at_theoretical_tau(rng, n, d, df, df - 1.05))
                    for _ in range(runs)
                ]
            )
            for n in sizes
        )
        rates.append((small - large) / np.log(sizes[1] / sizes[0]))
    delta = np.linspace(0, 2, 101)
    ax.plot(delta, np.minimum(delta / (1 + delta), 0.5), "k", lw=1, label="min(δ/(1+δ), ½)")
    ax.plot(dfs - 1.05, rates, "o", label="measured")
    ax.set(
        title=f"d = {d:,}, n from {sizes[0]} to {sizes[1]:,}", xlabel="δ", ylabel="rate exponent"
    )
    print(f"Rate exponents at d = {d}:", np.round(rates, 2))


def plot_effective_sample_size(by_n, by_effective_n, rng, runs):
    sizes = np.array([100, 200, 400, 800])
    for d in (100, 500, 5000):
        errors = [
            np.mean([compute_error_at_theoretical_tau(rng, n, d, 1.5, 0.45) for _ in range(runs)])
            for n in sizes
        ]
        by_n.plot(sizes, errors, "o-", label=f"d = {d:,}")
        by_effective_n.plot(sizes / np.log(d), errors, "o-", label=f"d = {d:,}")
    by_n.set(title="t errors, 1.5 d.f.", xlabel="n", ylabel="mean ℓ2-error")
    by_effective_n.set(title="the same errors", xlabel="n / log d")


def plot_kurtosis(ax, directory):
    kurtoses = stats.kurtosis(wide_data.load_nci60(directory)[0], fisher=False)
    ax.hist(kurtoses, np.geomspace(1, 60, 50), label="probes")
    ax.axvline(3, color="k", lw=1, label="normal")
    ax.axvline(9, color="k", lw=1, ls="--", label="t, 5 d.f.")
    ax.set(title="NCI-60 expression", xlabel="kurtosis", xscale="log")
    print(f"Kurtosis above 3: {(kurtoses > 3).mean():.0%}; above 9: {(kurtoses > 9).mean():.0%}")


def plot_krt19_errors(ax, directory):
    probes, y = wide_data.load_nci60(directory)
    X = probes.to_numpy()
    methods = {"Lasso": {"tau": np.inf}, "AHuber": {}, "TAHuber": {"leverage": "truncate"}}
    for name, options in methods.items():

        def compute_leave_one_out_error(i, options=options):
            fit = HuberLassoCV(**options).fit(np.delete(X, i, axis=0), np.delete(y, i))
            return abs(y[i] - fit.predict(X[[i]])[0])

        errors = parallel_map(compute_leave_one_out_error, range(len(y)), n_jobs=-1)
        probe_count = np.count_nonzero(HuberLassoCV(**options).fit(X, y).coef_)
        ax.bar(
            f"{name}\n{probe_count} probes",
            np.mean(errors),
            yerr=stats.sem(errors),
            color="tab:blue",
        )
        print(f"{name}: MAE {np.mean(errors):.2f} ± {stats.sem(errors):.2f}, {probe_count} probes")
    ax.set(title="NCI-60, KRT19 protein", ylabel="leave-one-out MAE")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nci60", type=Path, nargs="?", help="directory of the NCI-60 files")
    parser.add_argument("--out", type=Path, default=Path("sun_zhou_fan.png"))
    options = parser.parse_args()
    rng = np.random.default_rng(2020)
    figure = Figure(figsize=(14, 6.5), layout="constrained")
    upper, lower = figure.subfigures(2)
    top, bottom = upper.subplots(1, 3), lower.subplots(1, 4)
    plot_table_one(top[0], rng, runs=1000)
    plot_phase_transition(top[1], rng, 200, 5, (500, 8000))
    plot_phase_transition(top[2], rng, 15, 1000, (500, 2000))
    plot_effective_sample_size(bottom[0], bottom[1], rng, runs=20)
    if options.nci60:
        plot_kurtosis(bottom[2], options.nci60)
        plot_krt19_errors(bottom[3], options.nci60)
    for ax in figure.axes:
        ax.set_visible(ax.has_data())
        ax.spines[["top", "right"]].set_visible(False)
        if ax.get_legend_handles_labels()[0]:
            ax.legend(frameon=False)
    figure.savefig(options.out, dpi=90)


if __name__ == "__main__":
    main()
