"""The structure of absorbed factors: singleton rows, and the number of effects they identify."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

type Codes = NDArray[np.intp]


def find_singletons(factors: Sequence[Codes]) -> NDArray[np.bool_]:
    """Mark each row that is alone in a level, and those that are alone once they are removed."""
    is_singleton = np.zeros(len(factors[0]), bool)
    counts = [np.bincount(codes) for codes in factors]
    while any((level_counts == 1).any() for level_counts in counts):
        is_alone = [(n == 1)[codes] for n, codes in zip(counts, factors, strict=True)]
        rows = np.flatnonzero(np.any(is_alone, axis=0) & ~is_singleton)
        is_singleton[rows] = True
        for level_counts, codes in zip(counts, factors, strict=True):
            np.subtract.at(level_counts, codes[rows], 1)
    return is_singleton


def count_effects(factors: Sequence[Codes]) -> int:
    """Return the rank of the factors' indicators: exact for two, and an upper bound for more.

    Two factors share one constant for each connected component of the graph of their levels.
    """
    return sum(
        int(codes.max()) + 1 - max((_count_components(c, codes) for c in factors[:k]), default=0)
        for k, codes in enumerate(factors)
    )


def is_nested(codes: Codes, clusters: Codes) -> bool:
    """Whether each level lies within one cluster."""
    cluster_by_level = np.empty(codes.max() + 1, np.intp)
    cluster_by_level[codes] = clusters
    return np.array_equal(cluster_by_level[codes], clusters)


def _count_components(first: Codes, second: Codes) -> int:
    """Link each level of `second` to one other that occurs in the same level of `first`."""
    representatives = np.empty(first.max() + 1, np.intp)
    representatives[first] = second
    level_count = int(second.max()) + 1
    sources, targets = np.divmod(
        np.unique(representatives[first] * level_count + second), level_count
    )
    graph = sparse.coo_array((np.ones(len(sources)), (sources, targets)), (level_count,) * 2)
    return int(connected_components(graph, directed=False)[0])
