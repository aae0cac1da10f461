"""Covariances under dependent errors: one- and two-way clusters, and Newey and West's.

Each is a quadratic form in the rows' influence values, so it serves any fit that has them.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit.inference.cluster_leverage import ClusterLeverage

type Codes = NDArray[np.intp]

_HAC = re.compile(r"HAC(?:\((\d{1,9})\))?")


class RowInfluence(NamedTuple):
    values: Floats  # each row's influence on the parameters; valuesᵀ·values is HC0
    root: Floats  # √(w·ψ′)·z
    n: float
    weighted_rows: NDArray[np.bool_] | slice  # those of positive weight
    # For a clustering, the number of absorbed effects that are and are not nested in it.
    count_absorbed: Callable[[Sequence[Codes]], tuple[int, int]] = lambda _: (0, 0)


class DependentCovariance(NamedTuple):
    middle: Floats
    df: float
    compute_joint_df: Callable[[Floats], float] | None  # of the rows of a matrix of loadings


def is_newey_west(name: object) -> bool:
    return isinstance(name, str) and _HAC.fullmatch(name) is not None


def is_dependent_covariance(name: object, groups: Any) -> bool:
    """Whether `name` needs this module. One-way "cluster" is also computed from partitions."""
    is_two_way = name == "cluster" and len(getattr(groups, "shape", None) or np.shape(groups)) == 2
    return name == "CR2" or is_two_way or is_newey_west(name)


def compute_dependent_covariance(
    influence: RowInfluence, name: str, groups: Any
) -> DependentCovariance:
    row_count = len(influence.values)
    if hac := _HAC.fullmatch(name):
        periods = [np.arange(row_count)] if groups is None else encode_groups(groups, row_count)
        if len(periods) > 1:
            raise ValueError(f'cov="{name}" takes one column of groups: the time of each row')
        return _compute_newey_west(influence, periods[0], int(hac[1]) if hac[1] else None)
    if groups is None:
        raise ValueError(f'cov="{name}" and groups must be given together')
    clusterings = encode_groups(groups, row_count)
    # A cluster whose rows all have weight 0 does not count.
    cluster_count = min(
        int(np.count_nonzero(np.bincount(c[influence.weighted_rows]))) for c in clusterings
    )
    if cluster_count < 2:
        raise ValueError(f"cluster-robust errors need at least two groups, not {cluster_count}")
    compute = _compute_cr2 if name == "CR2" else _compute_cr1
    return compute(influence, clusterings, cluster_count)


def encode_groups(groups: Any, row_count: int) -> list[Codes]:
    """Number the labels of each column of `groups` in sorted order."""
    labels = np.asarray(groups)
    if labels.shape not in [(row_count,), (row_count, 1), (row_count, 2)]:
        raise ValueError(
            f"groups must have one or two labels for each of {row_count} rows, not {labels.shape}"
        )
    columns = labels.reshape(row_count, -1).T
    if labels.dtype.kind not in "iu" and any(
        label is None or label != label for label in set(labels.ravel().tolist())
    ):
        raise ValueError("groups has missing labels")
    return [_number_labels(column) for column in columns]


def _number_labels(labels: NDArray[Any]) -> Codes:
    if labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < 4 * len(labels):
        codes: Codes = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
        return codes
    return np.unique(labels, return_inverse=True)[1]


def _sum_by_code(values: Floats, codes: Codes) -> Floats:
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def _combine_clusterings(
    clusterings: Sequence[Codes], compute_middle: Callable[[Codes], Floats]
) -> Floats:
    """Two ways: V₁ + V₂ − V₁₂ (Cameron, Gelbach and Miller, 2011), without negative eigenvalues."""
    if len(clusterings) == 1:
        return compute_middle(clusterings[0])
    first, second = clusterings
    middle = compute_middle(first) + compute_middle(second)
    middle -= compute_middle(_number_labels(first * (second.max() + 1) + second))
    eigenvalues, eigenvectors = np.linalg.eigh(middle)
    clipped: Floats = eigenvectors * np.maximum(eigenvalues, 0) @ eigenvectors.T
    return clipped


def _compute_cr1(
    influence: RowInfluence, clusterings: Sequence[Codes], cluster_count: int
) -> DependentCovariance:
    """The conventional covariance of Stata and fixest."""

    def compute_middle(codes: Codes) -> Floats:
        sums = _sum_by_code(influence.values, codes)
        return np.asarray(sums.T @ sums)

    nested_count, crossed_count = influence.count_absorbed(clusterings)
    parameter_count = influence.root.shape[1] + crossed_count + (nested_count > 0)
    correction = cluster_count / (cluster_count - 1)
    correction *= (influence.n - 1) / (influence.n - parameter_count)
    middle = correction * _combine_clusterings(clusterings, compute_middle)
    return DependentCovariance(middle, cluster_count - 1, None)


def _compute_cr2(
    influence: RowInfluence, clusterings: Sequence[Codes], cluster_count: int
) -> DependentCovariance:
    leverages = []

    def compute_middle(codes: Codes) -> Floats:
        leverages.append(ClusterLeverage(influence.root, codes))
        sums = leverages[-1].adjust_influence(_sum_by_code(influence.values, codes))
        # Absorbed effects that cross the clusters contribute their mean leverage.
        nested_count, crossed_count = influence.count_absorbed([codes])
        return np.asarray(sums.T @ sums / (1 - crossed_count / (influence.n - nested_count)))

    def compute_joint_df(loadings: Floats) -> float:
        dfs = [leverage.compute_df(loadings) for leverage in leverages[: len(clusterings)]]
        return float(np.min([*dfs, cluster_count - 1]))

    middle = _combine_clusterings(clusterings, compute_middle)
    return DependentCovariance(middle, cluster_count - 1, compute_joint_df)


def _compute_newey_west(
    influence: RowInfluence, periods: Codes, lags: int | None
) -> DependentCovariance:
    """Bartlett's kernel over the periods' sums; for a panel, that is Driscoll and Kraay's.

    The default bandwidth is 1.3·√periods. The degrees of freedom, 1.5·periods/bandwidth, account
    for the covariance's sampling error.
    """
    sums = _sum_by_code(influence.values, periods)
    count = len(sums)
    bandwidth = math.ceil(1.3 * math.sqrt(count)) if lags is None else lags + 1
    if bandwidth >= count:
        raise ValueError(f"{count} periods are too few for {bandwidth - 1} lags")
    # Two periods j apart share bandwidth − j windows, so the kernel is a product of window sums.
    totals = np.cumsum(np.pad(sums, [(bandwidth, bandwidth - 1), (0, 0)]), axis=0)
    windows = totals[bandwidth:] - totals[:-bandwidth]
    parameter_count = influence.root.shape[1] + influence.count_absorbed([periods])[1]
    middle = windows.T @ windows / bandwidth / (1 - parameter_count / influence.n)
    df = min(1.5 * count / bandwidth, count - 1)
    return DependentCovariance(middle, df, lambda _: df)
