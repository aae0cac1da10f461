"""The default HuberLassoCV against the ordinary lasso, on simulated and on public data."""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.model_selection import KFold, cross_val_predict

from bench import wide_data
from huberfit import HuberLassoCV
from huberfit.datasets import draw_errors

ROWS, FEATURES = 200, 1000
TRUE_COEF = np.append([5, -2, 0, 0, 3], np.zeros(FEATURES - 5))
FIRST_SEED = 1000  # the defaults were tuned on lower ones

ERROR_SAMPLERS = {
    "N(0, 4)": lambda rng, X: 2 * draw_errors("normal", ROWS, rng),
    "t, 1.5 d.f.": lambda rng, X: draw_errors("t1.5", ROWS, rng),
    "centred log-normal, σ = 2": lambda rng, X: draw_errors("lognormal2", ROWS, rng),
    "N(0, 1), 10% moved by ±10⁴": lambda rng, X: draw_errors("gross", ROWS, rng),
    "Laplace": lambda rng, X: rng.laplace(size=ROWS),
    "uniform on (−3, 3)": lambda rng, X: rng.uniform(-3, 3, ROWS),
    "N(0, 1), 20% moved by +10": lambda rng, X: rng.normal(10 * (rng.random(ROWS) < 0.2)),
    "t, 3 d.f., times exp(x₁/2)": lambda rng, X: rng.standard_t(3, ROWS) * np.exp(X[:, 0] / 2),
}
LASSO = HuberLassoCV(tau=np.inf, patience=100)
DEFAULT, MCP = HuberLassoCV(), HuberLassoCV(penalty="mcp")


def report_simulated_errors(runs: int) -> None:
    print(
        f"Median ℓ2-error of {runs} runs\n\n| Errors | Lasso | Default | MCP |\n|---|---|---|---|"
    )
    for name, sample_errors in ERROR_SAMPLERS.items():
        errors = []
        for seed in range(FIRST_SEED, FIRST_SEED + runs):
            rng = np.random.default_rng(seed)
            X = rng.standard_normal((ROWS, FEATURES))
            y = X @ TRUE_COEF + sample_errors(rng, X)
            errors.append(
                [np.linalg.norm(m.fit(X, y).coef_ - TRUE_COEF) for m in (LASSO, DEFAULT, MCP)]
            )
        print(
            "|", name, *(f"| {error:.2f}" for error in np.median(errors, axis=0)), "|", flush=True
        )


def report_public_data_errors(data_directory: Path, repeats: int) -> None:
    print(
        f"\nNested 10-fold cross-validation, {repeats} shuffles: default / lasso = ratio (s.e.)\n"
    )
    print("| Data | Kurtosis | Root mean squared error | Mean absolute error |\n|---|---|---|---|")
    for name in ("nci60", "riboflavin", "eyedata", "trim32"):
        frame, y = wide_data.load_dataset(data_directory, name)
        X = np.ascontiguousarray(frame)
        shuffles = [KFold(10, shuffle=True, random_state=FIRST_SEED + k) for k in range(repeats)]
        errors = y - np.array(
            [[cross_val_predict(m, X, y, cv=cv) for cv in shuffles] for m in (DEFAULT, LASSO)]
        )
        cells = [
            _format_comparison(*np.sqrt(np.mean(errors**2, axis=2))),
            _format_comparison(*np.abs(errors).mean(axis=2)),
        ]
        kurtosis = stats.kurtosis(errors[1], axis=None, fisher=False)
        print(f"| {name} | {kurtosis:.1f} | {' | '.join(cells)} |", flush=True)


def _format_comparison(huber, lasso) -> str:
    ratio, standard_error = huber.mean() / lasso.mean(), stats.sem(huber - lasso) / lasso.mean()
    return f"{huber.mean():#.3g} / {lasso.mean():#.3g} = {ratio:.3f} ({standard_error:.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.studies.sparse_accuracy", description=__doc__
    )
    parser.add_argument("--data", type=Path, help="directory of the public data sets")
    parser.add_argument("--runs", type=int, default=30, help="per error distribution")
    parser.add_argument("--repeats", type=int, default=20, help="shuffles of each public data set")
    options = parser.parse_args()
    if options.runs:
        report_simulated_errors(options.runs)
    if options.data:
        report_public_data_errors(options.data, options.repeats)


if __name__ == "__main__":
    main()
