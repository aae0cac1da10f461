"""Simulated cohorts with relatives, two populations and linkage disequilibrium."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit._utils.validation import check_count, check_number

ERROR_DISTRIBUTIONS = ("normal", "t3", "lognormal", "gross", "exponentiated")
_CHROMOSOME_COUNT = 22
_CHROMOSOME_MORGANS = 1.6
_BLOCK_SIZE = 8  # markers in linkage disequilibrium; one haplotype of a block is a byte
_PANEL_SIZE = 2048  # haplotypes per block and population


def simulate_cohort(
    prefix: str | os.PathLike[str],
    sample_count: int = 3000,
    marker_count: int = 8000,
    *,
    family_size: int = 2,
    related_fraction: float = 0.5,
    fst: float = 0.02,
    frequencies: tuple[float, float] = (0.05, 0.5),
    heritability: float = 0.4,
    causal_count: int = 200,
    seed: int = 0,
) -> None:
    """Write PREFIX.bed, .bim, .fam, .pheno.tsv, .covar.tsv and .causal.tsv.

    The phenotypes share their genetic values, and have the errors that their names say. Causal
    markers lie on odd chromosomes, so every marker on an even one is null.

    Parameters
    ----------
    family_size, related_fraction : int, float
        This fraction of the samples are full siblings, in families of this size.
    fst : float
        The differentiation of the two populations.
    frequencies : (float, float)
        The range of the ancestral allele frequencies.
    """
    check_count("sample_count", sample_count, 2)
    check_count("marker_count", marker_count, _CHROMOSOME_COUNT)
    check_count("family_size", family_size)
    for name, value in {"related_fraction": related_fraction, "heritability": heritability}.items():
        check_number(name, value, 0, 1, ends="[]")
    check_number("fst", fst, 0, 1)
    rng = np.random.default_rng(seed)
    samples, markers = np.arange(sample_count), np.arange(marker_count)
    is_related = samples < related_fraction * sample_count
    family = np.unique(np.where(is_related, samples // family_size, samples), return_inverse=True)[
        1
    ]
    sex = rng.integers(1, 3, sample_count)
    chromosome = 1 + _CHROMOSOME_COUNT * markers // marker_count
    sizes = np.bincount(chromosome)
    rank = 1 + markers - chromosome.searchsorted(chromosome)
    morgans = _CHROMOSOME_MORGANS * rank / sizes[chromosome]
    effects = np.zeros(marker_count)
    causal = np.sort(rng.permutation(markers[chromosome % 2 == 1])[:causal_count])
    effects[causal] = rng.normal(size=len(causal))

    genetic_values, start = np.zeros(sample_count), 0
    with Path(f"{prefix}.bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for size in sizes[1:].tolist():
            for calls in _draw_chromosome(rng, family, size, fst, frequencies):
                bed.write(_pack_calls(calls).tobytes())
                for row in np.flatnonzero(effects[start : start + len(calls)]):
                    effects[start + row] /= calls[row].std() or np.inf
                    genetic_values += effects[start + row] * (calls[row] - calls[row].mean())
                start += len(calls)
    scale = np.sqrt(heritability) / (genetic_values.std() or np.inf)
    predictor = scale * genetic_values + 0.2 * (sex - 1.5) + (fst > 0) * 0.3 * (family % 2 - 0.5)
    traits = {n: draw_trait(rng, predictor, 1 - heritability, n) for n in ERROR_DISTRIBUTIONS}

    ids = {"FID": np.char.mod("F%d", family), "IID": np.char.mod("S%d", samples)}
    names, positions = np.char.mod("m%d", markers), np.rint(1e8 * morgans).astype(int)
    _write_columns(f"{prefix}.fam", None, *ids.values(), 0, 0, sex, -9)
    _write_columns(f"{prefix}.bim", None, chromosome, names, morgans.round(6), positions, "A", "G")
    tables: dict[str, dict[str, Any]] = {
        "pheno": ids | {name: values.round(6) for name, values in traits.items()},
        "covar": ids | {"sex": sex},
        "causal": {"ID": names[causal], "BETA": (scale * effects[causal]).round(6)},
    }
    for suffix, columns in tables.items():
        _write_columns(f"{prefix}.{suffix}.tsv", list(columns), *columns.values())


def draw_trait(
    rng: np.random.Generator, predictor: Floats, error_variance: float, distribution: str
) -> Floats:
    """`predictor` plus errors. "gross" moves 1% of a normal trait by ±10, and "exponentiated" is
    the exponential of a normal trait."""
    shape = predictor.shape
    if distribution == "t3":
        errors = rng.standard_t(3, shape) / np.sqrt(3)
    elif distribution == "lognormal":
        errors = (rng.lognormal(size=shape) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))
    else:
        errors = rng.normal(size=shape)
    trait: Floats = predictor + np.sqrt(error_variance) * errors
    if distribution == "gross":
        trait += (rng.random(shape) < 0.01) * rng.choice([-10, 10], shape)
    return np.exp(trait) if distribution == "exponentiated" else trait


def _draw_chromosome(
    rng: np.random.Generator,
    family: NDArray[np.intp],
    marker_count: int,
    fst: float,
    frequencies: tuple[float, float],
) -> Iterator[NDArray[np.uint8]]:
    """Blocks of allele counts, markers × samples. A family has four parental haplotypes."""
    parents = np.arange(4 * (family[-1] + 1))
    panel_offsets = parents // 4 % 2 * _PANEL_SIZE
    origins = 4 * family + np.array([[0], [2]]) + rng.integers(2, size=(2, len(family)))
    crossover_rate = _CHROMOSOME_MORGANS * _BLOCK_SIZE / marker_count
    shifts = np.arange(_BLOCK_SIZE, dtype=np.uint8)[:, None]
    for start in range(0, marker_count, _BLOCK_SIZE):
        panel = _draw_panel(rng, fst, frequencies)
        haplotypes = panel[panel_offsets + rng.integers(_PANEL_SIZE, size=len(parents))]
        crossovers = rng.integers(origins.size, size=rng.poisson(crossover_rate * origins.size))
        np.bitwise_xor.at(origins.ravel(), crossovers, 1)
        paternal, maternal = haplotypes[origins]
        yield ((paternal >> shifts & 1) + (maternal >> shifts & 1))[: marker_count - start]


def _draw_panel(
    rng: np.random.Generator, fst: float, frequencies: tuple[float, float]
) -> NDArray[np.uint8]:
    """One block's haplotypes for both populations, with Balding-Nichols frequencies.

    A haplotype has the allele if its latent uniform is below the frequency, and keeps that
    uniform from one marker to the next with probability 0.7.
    """
    frequency = np.tile(rng.uniform(*frequencies, _BLOCK_SIZE), (2, 1))
    if fst:
        frequency = rng.beta(frequency * (1 / fst - 1), (1 - frequency) * (1 / fst - 1))
    latent, draws = rng.random((2, _BLOCK_SIZE, _PANEL_SIZE), np.float32)
    for marker in range(1, _BLOCK_SIZE):
        np.copyto(latent[marker], latent[marker - 1], where=draws[marker] < 0.7)
    return np.packbits(latent < frequency[:, :, None], axis=1, bitorder="little").ravel()


def _pack_calls(calls: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Rows of a .bed file, in which 0, 1 and 2 copies have the codes 3, 2 and 0."""
    codes = np.pad(3 - calls - (calls >> 1), [(0, 0), (0, -calls.shape[1] % 4)]).view(np.uint32)
    return np.asarray(codes | codes >> 6 | codes >> 12 | codes >> 18).astype(np.uint8)


def _write_columns(path: str, header: list[str] | None, *columns: Any) -> None:
    rows = zip(*(column.tolist() for column in np.broadcast_arrays(*columns)), strict=True)
    lines = ("\t".join(map(str, row)) + "\n" for row in [*filter(None, [header]), *rows])
    Path(path).write_text("".join(lines))
