"""Simulated signals on the GEUVADIS genotypes: a distant causal variant, and independent signals.

python -m bench.studies.cis_power DATA [--genes 400]

Phenotypes lie at eight real genes, and have normal errors. An effect is given as its expected z.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from bench.suites._geuvadis import get_geuvadis_files
from huberfit.genomics import cis_qtl, open_genotypes


class Simulation:
    def __init__(self, data, gene_count):
        self.prefix, path, _ = get_geuvadis_files(data)
        self.genotypes, self.rng = open_genotypes(self.prefix), np.random.default_rng(0)
        self.variants = self.genotypes.variants()
        starts = np.sort(pd.read_table(path, usecols=["end"])["end"])[40::75]
        self.starts = np.repeat(starts, gene_count // len(starts))

    def read_standardised(self, indices):
        """Return centred dosages of unit norm."""
        dosages = self.genotypes.read(np.asarray(indices)).dosages()
        dosages -= dosages.mean(axis=1, keepdims=True)
        return dosages / np.linalg.norm(dosages, axis=1, keepdims=True)

    def draw_variants(self, min_distance, max_distance):
        """Return a random variant for each gene."""
        positions = self.variants["pos"].to_numpy()
        distances = (np.abs(positions - start) for start in self.starts)
        candidates = (np.flatnonzero((min_distance <= d) & (d <= max_distance)) for d in distances)
        return self.read_standardised([self.rng.choice(indices) for indices in candidates])

    def map_signals(self, means, **options):
        names = [str(index) for index in range(len(means))]
        values = pd.DataFrame(
            means + self.rng.normal(size=means.shape), names, self.genotypes.samples
        )
        positions = pd.DataFrame({"chr": "22", "pos": self.starts}, names)
        options |= {"positions": positions, "permutations": 1000, "model": "linear"}
        return cis_qtl(self.prefix, values, **options)


def report_distance_cost(simulation):
    print(f"| Distance | z | Level | Power, weighted | Power, smallest p | Ratio |\n{'|---' * 6}|")
    genes = simulation.map_signals(4.5 * simulation.draw_variants(450_000, 550_000))
    for level in (0.05, 0.01):
        weighted, min_p = (genes[["pval_weighted", "pval_beta"]] <= level).mean()
        cells = " | ".join(f"{value:.2f}" for value in (weighted, min_p, weighted / min_p))
        print(f"| 500 kb | 4.5 | {level} | {cells} |", flush=True)


def report_independent_signals(simulation):
    """A causal variant counts as found if a reported one has r² > 0.5 with it."""
    first, second = (simulation.draw_variants(0, 200_000) for _ in range(2))
    signals = simulation.map_signals(8 * first, mode="cis_independent")
    rate = (signals["rank"] == 2).sum() / len(first)
    print(
        f"\nOne signal at z = 8: a second is reported in {rate:.1%} of {len(first)} genes",
        flush=True,
    )

    signals = simulation.map_signals(8 * first + 7 * second, mode="cis_independent")
    genes = signals["phenotype_id"].astype(int).to_numpy()
    leads = simulation.read_standardised(
        pd.Index(simulation.variants["id"]).get_indexer(signals["variant_id"])
    )
    is_found = [
        np.isin(np.arange(len(first)), genes[np.vecdot(leads, causal[genes]) ** 2 > 0.5])
        for causal in (first, second)
    ]
    is_distinct = np.vecdot(first, second) ** 2 < 0.1
    counts = np.bincount(genes, minlength=len(first))[is_distinct]
    print(
        f"Two signals at z = 8 and 7 with r² < 0.1, {len(counts)} genes: both found in "
        f"{np.all(is_found, axis=0)[is_distinct].mean():.1%}, two or more reported in "
        f"{np.mean(counts >= 2):.1%}, and a third in {np.mean(counts > 2):.1%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--genes", type=int, default=400)
    options = parser.parse_args()
    simulation = Simulation(options.data, options.genes)
    report_distance_cost(simulation)
    report_independent_signals(simulation)


if __name__ == "__main__":
    main()
