"""Coverage of `fit_formula`'s default 95% intervals: panels, few clusters and new responses.

python -m bench.studies.panel_coverage [--runs 1000] [--seed 2029] [--only panel]
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd

from huberfit import fit_formula

ERRORS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "t3": lambda rng, n: rng.standard_t(3, n),
    "10% gross": lambda rng, n: rng.normal(size=n) + 50 * (rng.random(n) < 0.1),
    "log-normal": lambda rng, n: rng.lognormal(size=n) - np.exp(0.5),
}


def make_panel(rng, errors, firm_count, year_count):
    """Two slopes of 1, with predictors that are correlated with the firm effects."""
    firm, year = np.divmod(np.arange(firm_count * year_count), year_count)
    effects = rng.normal(0, 3, firm_count)[firm] + rng.normal(size=year_count)[year]
    x1, x2 = rng.normal(size=(2, len(firm))) + effects / 3
    y = x1 + x2 + effects + ERRORS[errors](rng, len(firm))
    return pd.DataFrame({"y": y, "x1": x1, "x2": x2, "firm": firm, "year": year})


def measure_coverage(intervals, values):
    return np.mean((intervals[:, 0] <= values) & (values <= intervals[:, 1]))


def simulate_panel(rng, errors, year_count):
    model = fit_formula("y ~ x1 + x2 | firm + year", make_panel(rng, errors, 100, year_count))
    return measure_coverage(model.conf_int(), 1)


def simulate_treated_clusters(rng, errors, is_absorbed, cov=None, treated_sd=1):
    """Three of 40 clusters are treated: in all 10 rows, or in the last 5 with absorbed effects."""
    firm, year = np.divmod(np.arange(400), 10)
    shocks = rng.normal(0, 0.5, (40, 2))[firm, year // 5 * is_absorbed]
    treated, x = 1.0 * (firm < 3) * (year >= 5 * is_absorbed), rng.normal(size=400)
    y = treated + x + np.where(firm < 3, treated_sd, 1) * (shocks + ERRORS[errors](rng, 400))
    data = {"y": y, "treated": treated, "x": x, "firm": firm, "year": year}
    model = fit_formula("y ~ treated + x" + " | firm + year" * is_absorbed, data, cluster="firm")
    return measure_coverage(model.conf_int(cov=cov)[-2:-1], 1)


def simulate_two_way_clusters(rng, errors):
    firm, year = np.divmod(np.arange(600), 15)
    x, shocks = rng.normal(0, 0.5, (2, 40))[:, firm] + rng.normal(0, 0.5, (2, 15))[:, year]
    x += rng.normal(size=600)
    data = {"y": x + shocks + ERRORS[errors](rng, 600), "x": x, "firm": firm, "year": year}
    return measure_coverage(fit_formula("y ~ x", data, cluster=["firm", "year"]).conf_int()[1:], 1)


def simulate_series(rng, errors):
    """The predictor and the errors are autoregressive, with the coefficient 0.5."""
    kernel = 0.5 ** np.arange(30)
    x = np.convolve(rng.normal(size=329), kernel, "valid")
    y = x + np.convolve(ERRORS[errors](rng, 329), kernel, "valid")
    model = fit_formula("y ~ x", {"y": y, "x": x, "t": np.arange(300)}, time="t")
    return measure_coverage(model.conf_int()[1:], 1)


def simulate_prediction(rng, errors, row_count):
    x = rng.normal(size=(row_count + 1000, 5))
    data = pd.DataFrame(x).add_prefix("x").assign(y=x.sum(axis=1) + ERRORS[errors](rng, len(x)))
    intervals = fit_formula("y ~ .", data[:row_count]).prediction_interval(data[row_count:])
    return measure_coverage(intervals, data["y"][row_count:].to_numpy())


def simulate_panel_prediction(rng, errors, year_count):
    data = make_panel(rng, errors, 200, year_count + 1)
    is_new = data["year"] == data["firm"] % (year_count + 1)
    model = fit_formula("y ~ x1 + x2 | firm + year", data[~is_new])
    return measure_coverage(model.prediction_interval(data[is_new]), data["y"][is_new].to_numpy())


# Each simulation, with the fraction of `--runs` that it needs.
SIMULATIONS = {
    **{f"panel, {t} rows a firm": (partial(simulate_panel, year_count=t), 1) for t in (2, 3, 10)},
    "3 of 40 clusters treated": (partial(simulate_treated_clusters, is_absorbed=False), 1),
    '3 of 40 clusters treated, cov="cluster"': (
        partial(simulate_treated_clusters, is_absorbed=False, cov="cluster"),
        1,
    ),
    "3 of 40 clusters treated, with twice the SD": (
        partial(simulate_treated_clusters, is_absorbed=False, treated_sd=2),
        1,
    ),
    "3 of 40 firms treated, absorbed": (partial(simulate_treated_clusters, is_absorbed=True), 1),
    "two-way clusters, 40 × 15": (simulate_two_way_clusters, 1),
    "Newey-West, 300 periods": (simulate_series, 1),
    **{
        f"prediction, {n} rows": (partial(simulate_prediction, row_count=n), 0.1) for n in (50, 500)
    },
    **{
        f"prediction, {t} rows a firm": (partial(simulate_panel_prediction, year_count=t), 0.05)
        for t in (3, 10)
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=2029)
    parser.add_argument("--only", default="", help="the simulations whose names contain this")
    options = parser.parse_args()
    warnings.simplefilter("once")
    print(f"| | {' | '.join(ERRORS)} |\n" + "|---" * (len(ERRORS) + 1) + "|")
    for index, (name, (simulate, fraction)) in enumerate(SIMULATIONS.items()):
        if options.only in name:
            rng, runs = np.random.default_rng([options.seed, index]), int(fraction * options.runs)
            rates = [np.mean([simulate(rng, errors) for _ in range(runs)]) for errors in ERRORS]
            print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)


if __name__ == "__main__":
    main()
