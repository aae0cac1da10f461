"""Error under each kind of outlier, coverage of intervals, and the small-sample LTS scale."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import huberfit
from huberfit.robust.high_breakdown import estimate_lts_scale_bias

FEATURE_COUNT = 4
ESTIMATORS: dict[str, Callable[[], Any]] = {
    "least squares": partial(huberfit.AdaptiveHuberRegressor, tau=np.inf),
    "`AdaptiveHuberRegressor`": huberfit.AdaptiveHuberRegressor,
    'the same, `leverage="filter"`': partial(huberfit.AdaptiveHuberRegressor, leverage="filter"),
    "`MEstimator()`": huberfit.MEstimator,
    '`MEstimator("bisquare")`': partial(huberfit.MEstimator, "bisquare"),
    '`MEstimator("absolute")`': partial(huberfit.MEstimator, "absolute"),
    "`LTSRegressor`": huberfit.LTSRegressor,
    "`SEstimator`": huberfit.SEstimator,
    "`MMRegressor`": huberfit.MMRegressor,
    "`RANSACRegressor`": huberfit.RANSACRegressor,
    "`TheilSenRegressor`": huberfit.TheilSenRegressor,
}
# Degrees of freedom of the errors, the fraction of rows with y shifted by −20, and their x₁ shift.
OUTLIERS = {
    "none": (np.inf, 0, 0),
    "t, 1.5 d.f.": (1.5, 0, 0),
    "10% in y": (np.inf, 0.1, 0),
    "35% in y": (np.inf, 0.35, 0),
    "10% in X and y": (np.inf, 0.1, 10),
    "30% in X and y": (np.inf, 0.3, 10),
}


def simulate_regression(kind: str, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Every true slope is 1."""
    df, fraction, x_shift = OUTLIERS[kind]
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, FEATURE_COUNT))
    y = X.sum(axis=1) + (rng.standard_t(df, rows) if df < np.inf else rng.standard_normal(rows))
    outlier_count = round(fraction * rows)
    X[:outlier_count, 0] += x_shift
    y[:outlier_count] -= 20
    return X, y


def print_table(columns: Sequence[str], rows: dict[str, Sequence[str]]) -> None:
    print("| |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    print(*(f"| {name} | {' | '.join(cells)} |" for name, cells in rows.items()), "", sep="\n")


def format_slope_error(make_estimator: Callable[[], Any], kind: str) -> str:
    fits = [
        make_estimator().fit(*simulate_regression(kind, 200, seed)).coef_ for seed in range(100)
    ]
    return f"{np.linalg.norm(np.subtract(fits, 1), axis=1).mean():.2f}"


def format_coverage(make_estimator: Callable[[], Any], kind: str, rows: int) -> str:
    models = [make_estimator().fit(*simulate_regression(kind, rows, seed)) for seed in range(300)]
    rates = []
    for cov in ("HC3", "H1"):
        lower, upper = np.concatenate([model.conf_int(cov=cov)[1:] for model in models]).T
        rates.append(f"{np.mean((lower < 1) & (upper > 1)):.2f}")
    return " / ".join(rates)


def format_corrected_lts_scale(rows: int, rank: int, breakdown: float) -> str:
    rng, model, scales = np.random.default_rng(1), huberfit.LTSRegressor(breakdown=breakdown), []
    for _ in range(100):
        model.fit(rng.standard_normal((rows, rank - 1)), rng.standard_normal(rows))
        scales.append(model.raw_scale_ / estimate_lts_scale_bias(rows, rank, model.h_ / rows))
    return f"{np.median(scales):.2f}"


def main() -> None:
    print("Mean ℓ2 error of the slopes; 200 rows\n")
    errors = {
        name: [format_slope_error(make_estimator, kind) for kind in OUTLIERS]
        for name, make_estimator in ESTIMATORS.items()
    }
    print_table(list(OUTLIERS), errors)

    print("Coverage of 95% intervals for the slopes, HC3 / H1\n")
    settings = [("none", 50), ("none", 200), ("10% in y", 200)]
    interval_estimators = {
        name: make_estimator
        for name, make_estimator in list(ESTIMATORS.items())[3:]
        if hasattr(make_estimator(), "conf_int")
    }
    coverage_rows = {
        name: [format_coverage(make_estimator, *setting) for setting in settings]
        for name, make_estimator in interval_estimators.items()
    }
    print_table([f"{rows} rows, outliers: {kind}" for kind, rows in settings], coverage_rows)

    print("Median corrected raw LTS scale of standard normal errors\n")
    shapes = [(15, 2), (20, 5), (60, 5), (50, 12)]
    scales = {
        f"breakdown {b}": [format_corrected_lts_scale(*shape, b) for shape in shapes]
        for b in (0.5, 0.25)
    }
    print_table([f"n = {rows}, p = {rank}" for rows, rank in shapes], scales)


if __name__ == "__main__":
    main()
