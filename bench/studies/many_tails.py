"""How often fit_many's default test rejects a true hypothesis, as a multiple of its level.

Rare rejections are estimated by importance sampling. Errors are a monotone transform of normal
errors, whose least-squares p-values are drawn log-uniformly and reweighted.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtr

from huberfit import fit_many
from huberfit.datasets import draw_errors

DISTRIBUTIONS = ["normal", "t3", "lognormal", "outliers"]
LEVELS = np.array([0.05, 1e-3, 1e-4, 1e-5])
MAX_NEGATIVE_LOG_P = 16  # the least-squares p-values are at least exp(−16)
BLOCK_SIZE = 20_000


class Design(NamedTuple):
    name: str
    X: np.ndarray
    tested: int = 1  # the first columns
    missing: float = 0
    weighted: bool = False
    sd_slope: float = 0  # the standard deviation is 1 + sd_slope·X[:, 0]


def generate_designs(rng: np.random.Generator) -> Iterator[Design]:
    def make_group_design(*sizes: int, covariates: int = 0) -> np.ndarray:
        indicators = np.eye(len(sizes)).repeat(sizes, axis=0)[:, 1:]
        return np.column_stack([indicators, rng.standard_normal((sum(sizes), covariates))])

    yield Design("3 vs 3", make_group_design(3, 3))
    yield Design("6 vs 6, a covariate", make_group_design(6, 6, covariates=1))
    yield Design("6 vs 6, 5% missing", make_group_design(6, 6), missing=0.05)
    yield Design("6 vs 6, precision weights", make_group_design(6, 6), weighted=True)
    yield Design("3 vs 9", make_group_design(9, 3))
    yield Design("three groups of 4, joint", make_group_design(4, 4, 4), tested=2)
    yield Design("two of four groups of 3", make_group_design(3, 3, 3, 3))
    yield Design("15 vs 15", make_group_design(15, 15))
    yield Design("8 vs 24, 2 covariates", make_group_design(24, 8, covariates=2))
    yield Design("three groups of 10, joint", make_group_design(10, 10, 10), tested=2)
    yield Design("30 vs 30, 3 covariates", make_group_design(30, 30, covariates=3))
    yield Design("160, 20 and 20, joint", make_group_design(160, 20, 20), tested=2)
    yield Design("30 vs 30, 23 covariates", make_group_design(30, 30, covariates=23))
    yield Design("10 pairs", np.c_[np.arange(20) % 2, make_group_design(*[2] * 10)])
    yield Design("3 vs 57", make_group_design(57, 3))
    yield Design("n = 60, continuous", rng.standard_normal((60, 3)))
    yield Design("6 vs 6, SD 3 : 1", make_group_design(6, 6), sd_slope=2)
    yield Design("8 vs 24, SD 3 : 1", make_group_design(24, 8), sd_slope=2)
    yield Design("30 vs 30, SD 5 : 1", make_group_design(30, 30), sd_slope=4)
    yield Design(
        "three groups of 10, joint, SD 3 : 1 : 1", make_group_design(10, 10, 10), 2, sd_slope=2
    )
    for maf in (0.01, 0.3):
        counts = np.round(500 * np.array([2 * maf * (1 - maf), maf**2])).astype(int)
        genotype = np.repeat([1, 2, 0], [*counts, 500 - counts.sum()])
        X = np.column_stack([genotype, rng.standard_normal((500, 3))])
        yield Design(f"n = 500, MAF {maf}", X)


def draw_tilted_normals(design: Design, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return columns of tilted errors, and importance weights under which they are N(0, 1)."""
    X, tested = design.X, design.tested
    basis = np.linalg.qr(np.column_stack([np.ones(len(X)), X[:, ::-1]]))[0]
    z = rng.standard_normal((len(X), BLOCK_SIZE))
    signal, residual = basis[:, -tested:] @ (basis[:, -tested:].T @ z), z - basis @ (basis.T @ z)
    pvalues = np.exp(
        -MAX_NEGATIVE_LOG_P * (np.arange(BLOCK_SIZE) + rng.random(BLOCK_SIZE)) / BLOCK_SIZE
    )
    unexplained = betaincinv((len(X) - basis.shape[1]) / 2, tested / 2, pvalues)
    a, b = (signal**2).sum(axis=0), (residual**2).sum(axis=0)
    z += signal * (np.sqrt((a + b) * (1 - unexplained) / a) - 1)
    z += residual * (np.sqrt((a + b) * unexplained / b) - 1)
    return z, pvalues


@cache
def get_quantiles(distribution: str) -> np.ndarray:
    return np.sort(draw_errors(distribution, 2_000_000))


def simulate_responses(
    design: Design, distribution: str, z: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return Y and its precision weights."""
    Y = get_quantiles(distribution)[
        (ndtr(z) * (len(get_quantiles(distribution)) - 1)).astype(np.intp)
    ]
    Y *= 1 + design.sd_slope * design.X[:, :1]
    if design.missing:
        Y[rng.random(Y.shape) < design.missing] = np.nan
    precisions = rng.uniform(0.5, 2, Y.shape) if design.weighted else None
    return Y / np.sqrt(precisions if design.weighted else 1), precisions


def estimate_rejection_ratios(
    design: Design,
    distributions: list[str],
    tau: str | float,
    blocks: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return observed / expected rejections, as blocks × distributions × levels."""
    ratios, tested = np.empty((blocks, len(distributions), len(LEVELS))), list(range(design.tested))
    for block in ratios:
        z, weights = draw_tilted_normals(design, rng)
        for row, distribution in zip(block, distributions, strict=True):
            Y, precisions = simulate_responses(design, distribution, z, rng)
            p = fit_many(design.X, Y, test=tested, tau=tau, precision_weights=precisions).pvalue
            row[:] = weights @ (p[:, None] < LEVELS) / weights[np.isfinite(p)].sum() / LEVELS
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--blocks", type=int, default=12, help=f"of {BLOCK_SIZE} tests, for each cell"
    )
    parser.add_argument("--distributions", nargs="+", default=DISTRIBUTIONS)
    parser.add_argument("--only", default="", help="run the designs whose name contains this")
    parser.add_argument("--tau", type=float, help='replaces "mad"; inf is least squares')
    options = parser.parse_args()
    print(f"Rejections over the expected number at {LEVELS}\n")
    print(f"| Design | {' | '.join(options.distributions)} | largest standard errors |")
    for design in generate_designs(np.random.default_rng(0)):
        if options.only in design.name:
            rng, tau = np.random.default_rng(31337), options.tau or "mad"
            ratios = estimate_rejection_ratios(
                design, options.distributions, tau, options.blocks, rng
            )
            standard_errors = ratios.std(axis=0, ddof=1).max(axis=0) / np.sqrt(options.blocks)
            cells = [
                " / ".join(map("{:.2f}".format, c)) for c in [*ratios.mean(axis=0), standard_errors]
            ]
            print(f"| {design.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
