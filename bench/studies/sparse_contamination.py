"""The penalised search under gross errors, against the same search without those rows."""

import argparse

import numpy as np

from huberfit import HuberLassoCV

ROWS, FEATURES, OUTLIERS = 100, 500, 10
TRUE_COEF = np.append(np.full(10, 3.0), np.zeros(FEATURES - 10))
SHIFTS = (1e4, 50, 20, 10)
FIRST_SEED = 1000  # the defaults were tuned on lower ones


def compute_errors(penalty: str, seed: int) -> list[float]:
    """The ℓ2-error without the outliers' rows, and then with them at each of `SHIFTS`."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((ROWS, FEATURES))
    y = X @ TRUE_COEF + rng.standard_normal(ROWS)
    signs = rng.choice([-1, 1], ROWS) * (np.arange(ROWS) < OUTLIERS)
    problems = [(X[OUTLIERS:], y[OUTLIERS:]), *((X, y + shift * signs) for shift in SHIFTS)]
    model = HuberLassoCV(penalty=penalty)
    return [np.linalg.norm(model.fit(*problem).coef_ - TRUE_COEF) for problem in problems]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.studies.sparse_contamination", description=__doc__
    )
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--penalties", nargs="+", default=["l1", "mcp"])
    options = parser.parse_args()
    print("Median ℓ2-error, and the share of runs within 1.5 times the error without the rows\n")
    print("| Penalty | Without the rows |", *(f"±{shift:,g} |" for shift in SHIFTS))
    print("|---" * (2 + len(SHIFTS)) + "|")
    for penalty in options.penalties:
        seeds = range(FIRST_SEED, FIRST_SEED + options.runs)
        clean, *shifted = np.transpose([compute_errors(penalty, seed) for seed in seeds])
        cells = (f"{np.median(e):.2f}, {np.mean(e <= 1.5 * clean):.0%} |" for e in shifted)
        print(f"| {penalty} | {np.median(clean):.2f} |", *cells, flush=True)


if __name__ == "__main__":
    main()
