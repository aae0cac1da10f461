from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from huberfit._core.design import Design
from huberfit._utils.arrays import Floats

STATUSES: tuple[str, ...]

def fit_batch(
    design: Design,
    values: Floats,
    precisions: Floats,
    blocks: Sequence[int],
    correlation: float,
    tau: str | Floats,
    combinations: Floats,
    hypotheses: Sequence[Floats],
    threshold_contrasts: Floats,
    threshold_multiple: float,
    threads: int,
) -> tuple[Floats, Floats, Floats, NDArray[np.void], NDArray[np.void], Floats, Floats]:
    """The fields of BatchFits in batch/batch.hpp."""

def compute_studentised_residuals(
    design: Design,
    values: Floats,
    precisions: Floats,
    blocks: Sequence[int],
    correlation: float,
    threads: int,
) -> Floats:
    """Of each response's least-squares fit, responses × samples; NaN where there is none."""

def estimate_block_correlations(
    design: Design,
    values: Floats,
    precisions: Floats,
    blocks: Sequence[int],
    min_correlation: float,
    max_correlation: float,
    threads: int,
) -> Floats:
    """Each response's REML estimate of the correlation within blocks, or NaN."""

def compute_unscaled_standard_errors(design: Design, combinations: Floats) -> Floats:
    """√(cᵀ(XᵀX)⁻¹c) for each row c, or NaN if the design does not determine cᵀβ."""
