"""differential_expression against limma on public data: large effects, and null splits.

python -m bench.studies.de_real_data DATA
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bench.harness import RImplementation
from bench.studies.de_discoveries import simulate_arrays
from huberfit.genomics import differential_expression
from huberfit.many import benjamini_hochberg

LEVELS = np.array([0.5, 0.05, 0.005])


def read_study(directory: Path) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the values, samples × genes, and the sample table in the same order."""
    expression = pd.read_table(directory / "expression.tsv.gz", index_col=0)
    samples = pd.read_table(directory / "samples.tsv", dtype=str, index_col=0)
    return expression.to_numpy().T, samples.loc[expression.columns]


def compute_pvalues(values: np.ndarray, group: np.ndarray, tau: str | float = "auto") -> np.ndarray:
    table = differential_expression(values.T, pd.DataFrame({"g": group * 1.0}), test="g", tau=tau)
    return table["P.Value"].rename(int).sort_index().to_numpy()


def compute_limma_pvalues(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    call, arrays = "eBayes(lmFit(t(Y), cbind(1, g)))", {"Y": values, "g": group * 1.0}
    return RImplementation("limma", "limma", call, arrays, "fit$p.value[, 2]").run()


def generate_large_effects(
    data_directory: Path, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    values, samples = read_study(data_directory / "golub")
    yield "Golub, 11 AML v 27 ALL", values, samples["class"].to_numpy() == "AML"
    values, samples = read_study(data_directory / "all_leukemia")
    is_t_cell = samples.BT.str.startswith("T").to_numpy(bool)
    yield "ALL, 33 T v 95 B cells", values, is_t_cell
    for draw in range(5):
        rows = np.r_[
            rng.choice(np.flatnonzero(is_t_cell), 3, replace=False),
            rng.choice(np.flatnonzero(~is_t_cell), 57, replace=False),
        ]
        yield f"ALL, 3 T v 57 B cells, draw {draw}", values[rows], is_t_cell[rows]
    for distribution, effect in [("normal", 6), ("normal", 20), ("t3", 10), ("outliers", 10)]:
        study = simulate_arrays((3, 57), 1, distribution, effect, rng)
        yield f"3 v 57, {distribution}, effect {effect} SE", study.values, study.samples["group"]


def report_large_effects(data_directory: Path, rng: np.random.Generator) -> None:
    print("| Comparison | Genes at adj.P < 0.001 | limma | Top 100 shared |")
    for name, values, group in generate_large_effects(data_directory, rng):
        pvalues = compute_pvalues(values, group), compute_limma_pvalues(values, group)
        counts = " | ".join(str(np.sum(benjamini_hochberg(p) < 0.001)) for p in pvalues)
        shared = np.intersect1d(*(np.argsort(p)[:100] for p in pvalues))
        print(f"| {name} | {counts} | {len(shared)} |", flush=True)


def report_null_splits(data_directory: Path, split_count: int, rng: np.random.Generator) -> None:
    """Split the 42 B-cell patients without a rearrangement, with 1,000 random probes each time."""
    values, samples = read_study(data_directory / "all_leukemia")
    values = values[samples.BT.str.startswith("B") & (samples["mol.biol"] == "NEG")]
    print(f"\n| Split | Rejections over expected at {LEVELS} | limma (tau=inf) | SE |")
    for sizes in [(3, 3), (6, 6), (6, 18), (21, 21)]:
        group, ratios = np.repeat([0, 1], sizes), []
        for _ in range(split_count):
            rows, probes = rng.permutation(len(values)), rng.permutation(values.shape[1])
            split = values[np.ix_(rows[: len(group)], probes[:1000])]
            pvalues = np.array([compute_pvalues(split, group, tau) for tau in ("auto", np.inf)])
            ratios.append(np.mean(pvalues[..., None] < LEVELS, axis=1) / LEVELS)
        standard_errors = np.std(ratios, axis=0, ddof=1)[0] / np.sqrt(split_count)
        cells = [*np.mean(ratios, axis=0), standard_errors]
        text = " | ".join(" / ".join(map("{:.2f}".format, cell)) for cell in cells)
        print(f"| {sizes[0]} v {sizes[1]} | {text} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--seed", type=int, default=31337)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    report_large_effects(options.data, rng)
    report_null_splits(options.data, options.splits, rng)


if __name__ == "__main__":
    main()
