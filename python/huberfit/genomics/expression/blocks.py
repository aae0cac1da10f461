"""Repeated measures: the correlation that all genes share within a block of samples."""

import numpy as np

from huberfit._core.batch import estimate_block_correlations
from huberfit._core.design import Design
from huberfit._utils.arrays import Floats
from huberfit.many.inputs import Responses, to_dense

_TRIM_FRACTION = 0.15
_BOUND_MARGIN = 0.01  # keeps each gene's correlation matrix positive definite


def check_blocks(name: str, blocks: list[int], basis: Floats) -> None:
    """Raise unless the correlation is estimable. `basis` is an orthonormal basis of the design."""
    sizes = np.bincount(blocks)
    if len(sizes) == len(blocks):
        raise ValueError(f"no two samples have the same {name}, so it cannot be the block")
    block_sums = np.zeros((len(sizes), basis.shape[1]))
    np.add.at(block_sums, blocks, basis)
    if np.allclose((block_sums**2).sum(axis=1), sizes):
        raise ValueError(
            f"the formula already gives each {name} a mean of its own, which leaves no correlation "
            "to estimate; remove it from the formula, or omit the block"
        )


def estimate_consensus_correlation(design: Design, responses: Responses, threads: int) -> float:
    """Average the genes' REML estimates on Fisher's z scale, trimmed (Smyth et al., 2005)."""
    bounds = 1 / (1 - np.bincount(responses.blocks).max()) + _BOUND_MARGIN, 1 - _BOUND_MARGIN
    correlations = np.concatenate(
        [
            estimate_block_correlations(
                design, to_dense(chunk.values), chunk.precisions, chunk.blocks, *bounds, threads
            )
            for chunk in responses.split_into_chunks()
        ]
    )
    z = np.sort(np.arctanh(correlations[~np.isnan(correlations)]))
    if len(z) == 0:
        raise ValueError(
            "cannot estimate the correlation within blocks: no gene has three residual degrees of "
            "freedom and two repeated measures"
        )
    trim_count = int(_TRIM_FRACTION * len(z))
    return float(np.tanh(z[trim_count : len(z) - trim_count].mean()))
