"""False discoveries and power of differential_expression at a nominal 5%, against limma.

python -m bench.studies.de_discoveries [arrays] [power] [counts] [blocks]

A tenth of the genes differ. Gene variances follow a scaled inverse χ² on 4 degrees of freedom. The
limma figures are those of tau=inf, which tests/many/test_limma.py compares with limma itself.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from huberfit.datasets import draw_errors
from huberfit.genomics import differential_expression

DISTRIBUTIONS = ["normal", "t3", "lognormal", "outliers"]
GENE_COUNT = 5_000
IS_DIFFERENTIAL = np.arange(GENE_COUNT) % 10 == 0


class Study(NamedTuple):
    values: np.ndarray  # samples × genes
    samples: dict[str, np.ndarray]  # "group" is tested
    options: dict[str, Any]


type Cell = tuple[str, Callable[[np.random.Generator], Study]]


def draw_effects(rng: np.random.Generator) -> np.ndarray:
    return IS_DIFFERENTIAL * rng.choice([-1, 1], GENE_COUNT)


def draw_gene_scales(rng: np.random.Generator) -> np.ndarray:
    return np.sqrt(4 / rng.chisquare(4, GENE_COUNT))


def simulate_arrays(
    sizes: tuple[int, int],
    sd_ratio: float,
    distribution: str,
    effect: float,
    rng: np.random.Generator,
    *,
    is_ratio_per_gene: bool = False,
) -> Study:
    """`sd_ratio` is the first group's over the second's; `effect` is in standard errors."""
    group = np.repeat([0, 1], sizes)
    sds = np.tile([[sd_ratio], [1.0]], GENE_COUNT)
    if is_ratio_per_gene:
        sds = rng.permuted(sds, axis=0)
    standard_errors = np.sqrt(sds[0] ** 2 / sizes[0] + sds[1] ** 2 / sizes[1])
    noise = sds[group] * draw_errors(distribution, (len(group), GENE_COUNT), rng)
    signal = np.outer(group, effect * standard_errors * draw_effects(rng))
    return Study(draw_gene_scales(rng) * (signal + noise), {"group": group}, {})


def convert_to_counts(log_means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Negative-binomial counts, with dispersions that fall with the mean and vary by gene."""
    base = rng.lognormal(4, 1.5, GENE_COUNT)
    dispersions = (0.2 + 1 / np.sqrt(base)) ** 2 * 20 / rng.chisquare(20, GENE_COUNT)
    means = base * np.exp(log_means) * rng.uniform(0.6, 1.6, (len(log_means), 1))
    return rng.poisson(rng.gamma(1 / dispersions, means * dispersions))


def simulate_counts(sizes: tuple[int, int], is_paired: bool, rng: np.random.Generator) -> Study:
    group, pair = np.repeat([0, 1], sizes), np.arange(sum(sizes)) % sizes[0]
    log_means = np.outer(group - 0.5, 2.2 / np.sqrt(min(sizes)) * draw_effects(rng))
    log_means += is_paired * rng.normal(0, 0.4, (sizes[0], GENE_COUNT))[pair]
    options = {"counts": True, "formula": "group + factor(pair)" if is_paired else "group"}
    return Study(convert_to_counts(log_means, rng), {"group": group, "pair": pair}, options)


def simulate_blocks(
    patient_count: int, is_between: bool, distribution: str, rng: np.random.Generator
) -> Study:
    """Three samples for each patient, with a correlation from 0.2 to 0.8 that varies by gene."""
    patient = np.arange(3 * patient_count) // 3
    group = patient % 2 if is_between else np.arange(len(patient)) % 2
    correlations = rng.uniform(0.2, 0.8, GENE_COUNT)
    effects = (7.5 if is_between else 4.0) / np.sqrt(patient_count) * draw_effects(rng)
    values = np.sqrt(correlations) * rng.standard_normal((patient_count, GENE_COUNT))[patient]
    values += np.outer(group - 0.5, effects)
    samples = {"group": group, "patient": patient}
    if distribution == "counts":
        counts = convert_to_counts(0.5 * values, rng)
        return Study(counts, samples, {"block": "patient", "counts": True})
    values += np.sqrt(1 - correlations) * draw_errors(distribution, values.shape, rng)
    return Study(draw_gene_scales(rng) * values, samples, {"block": "patient"})


def generate_array_cells() -> Iterator[Cell]:
    sizes = [(3, 3), (3, 9), (6, 6), (6, 18), (15, 15), (15, 45), (30, 30), (33, 100), (100, 100)]
    for (first, second), sd_ratio, distribution in product(
        sizes, [1, 2, 5, 0.5, 0.2], DISTRIBUTIONS
    ):
        if sd_ratio == 1 or (first >= 6 and (sd_ratio > 1 or first != second)):
            effect = 5.5 if first == 3 else 4.5
            name = f"{first} v {second}, SD ratio {sd_ratio}, {distribution}"
            yield name, partial(simulate_arrays, (first, second), sd_ratio, distribution, effect)


def generate_power_cells() -> Iterator[Cell]:
    """Effects at which limma has moderate power, and designs outside the main grid."""
    for sizes, distribution, effect in [
        ((3, 3), "normal", 4.5),
        ((6, 6), "normal", 4.0),
        ((30, 30), "normal", 3.5),
        ((30, 30), "t3", 5.2),
        ((30, 30), "lognormal", 5.05),
        *[((3, 57), distribution, 5.5) for distribution in DISTRIBUTIONS],
    ]:
        name = f"{sizes[0]} v {sizes[1]}, {distribution}"
        yield name, partial(simulate_arrays, sizes, 1, distribution, effect)
    for sizes in [(6, 6), (6, 18), (30, 30)]:
        name = f"{sizes[0]} v {sizes[1]}, SD ratio 3 or 1/3 by gene, normal"
        yield name, partial(simulate_arrays, sizes, 3, "normal", 4.5, is_ratio_per_gene=True)


def generate_count_cells() -> Iterator[Cell]:
    for sizes in [(3, 3), (3, 9), (6, 6), (6, 18), (30, 30), (100, 100)]:
        yield f"{sizes[0]} v {sizes[1]}, counts", partial(simulate_counts, sizes, False)
    for count in (3, 10):
        yield f"{count} pairs, counts", partial(simulate_counts, (count, count), True)


def generate_block_cells() -> Iterator[Cell]:
    for count, is_between, distribution in product(
        [6, 12, 40], [True, False], [*DISTRIBUTIONS, "counts"]
    ):
        name = f"{count} patients × 3, {'between' if is_between else 'within'}, {distribution}"
        yield name, partial(simulate_blocks, count, is_between, distribution)


SECTIONS = {
    "arrays": generate_array_cells,
    "power": generate_power_cells,
    "counts": generate_count_cells,
    "blocks": generate_block_cells,
}


def measure_rates(study: Study, tau: str | float) -> tuple[float, float]:
    """Return the false discovery proportion and the power among the tested genes."""
    samples = pd.DataFrame(study.samples)
    table = differential_expression(study.values.T, samples, test="group", tau=tau, **study.options)
    is_discovery = table["adj.P.Val"].to_numpy() <= 0.05
    is_true = IS_DIFFERENTIAL[table.index.astype(int)]
    false_fraction = np.sum(is_discovery & ~is_true) / max(is_discovery.sum(), 1)
    return false_fraction, is_discovery[is_true].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=list(SECTIONS))
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=31337)
    parser.add_argument("--only", default="", help="run the cells whose name contains this")
    options = parser.parse_args()
    print("False discoveries / power, %\n\n| Design | huberfit | limma | huberfit's SE of FDR |")
    for section in options.sections or SECTIONS:
        for index, (name, simulate) in enumerate(SECTIONS[section]()):
            if options.only not in name:
                continue
            rng = np.random.default_rng([options.seed, index])
            studies = (simulate(rng) for _ in range(options.runs))
            rates = 100 * np.array(
                [[measure_rates(study, tau) for tau in ("auto", np.inf)] for study in studies]
            )
            cells = " | ".join("{:.1f} / {:.1f}".format(*pair) for pair in rates.mean(axis=0))
            standard_error = rates[:, 0, 0].std(ddof=1) / np.sqrt(options.runs)
            print(f"| {name} | {cells} | {standard_error:.1f} |", flush=True)


if __name__ == "__main__":
    main()
