"""The genomic inflation of a finished scan."""

import warnings

import numpy as np
from numpy.typing import NDArray

from huberfit._core.association import STATISTIC_BIN_COUNT, STATISTIC_BIN_WIDTH
from huberfit._core.stats import NORMAL_QUARTILE
from huberfit._utils.validation import format_name_list
from huberfit.genomics.genome_scan.worker import ChunkScan

_MIN_VARIANTS = 20


def compute_lambda(histogram: NDArray[np.int64]) -> float:
    """The median χ² over its null value, from counts of |t|. It saturates at 21.8."""
    if not histogram.any():
        return np.nan
    edges = STATISTIC_BIN_WIDTH * np.arange(len(histogram))
    median = np.interp(histogram.sum() / 2, np.append(0, histogram.cumsum()[:-1]), edges)
    return float(median / NORMAL_QUARTILE) ** 2


def check_inflation(scan: ChunkScan, counts: NDArray[np.int64]) -> None:
    """Apply each group's `inflation_guard`."""
    for group in scan.groups:
        excesses = {
            scan.phenotype_names[phenotype]: _compute_excess(
                counts[phenotype, :STATISTIC_BIN_COUNT]
            )
            for phenotype in (group.phenotypes if group.inflation_guard else [])
        }
        if inflated := [name for name, excess in excesses.items() if excess > 1]:
            message = (
                f"the tests of {format_name_list(inflated)} are inflated, and the markers cover "
                "too little of the genome to account for relatedness; give genome-wide markers "
                "with --model-genotypes, or --model linear if the samples are unrelated"
            )
            if group.inflation_guard == "stop" and max(excesses.values()) > 1.5:
                raise ValueError(message)
            warnings.warn(message, stacklevel=5)


def _compute_excess(histogram: NDArray[np.int64]) -> float:
    """λ − 1, over what is tolerated: 0.15 and three standard errors of 2.3/√variants."""
    if (count := histogram.sum()) < _MIN_VARIANTS:
        return 0.0
    return float((compute_lambda(histogram) - 1) / (0.15 + 7 / np.sqrt(count)))
