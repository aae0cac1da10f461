"""The `groups` and `penalty_factor` arguments, as one value per column."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from huberfit._utils.arrays import Floats
from huberfit._utils.validation import check_count

_INDEX_LISTS = list, tuple, range, np.ndarray


def parse_groups(groups: Any, feature_count: int) -> NDArray[np.intp]:
    """Return each column's group index, from a group size, labels, or lists of column indices."""
    if isinstance(groups, Integral):
        size = check_count("groups", groups)
        if feature_count % size:
            raise ValueError(f"groups={size} does not divide the {feature_count} columns of X")
        return np.arange(feature_count) // size
    if isinstance(groups, str | dict | set) or not np.iterable(groups):
        raise ValueError(
            "groups must be a group size, a label per column or lists of column indices, "
            f"not {groups!r}"
        )
    entries = list(groups)
    if entries and all(isinstance(entry, _INDEX_LISTS) for entry in entries):
        columns = np.array([column for entry in entries for column in entry])
        if not np.array_equal(np.sort(columns), np.arange(feature_count)):
            raise ValueError(
                f"the lists in groups must contain each column index from 0 to "
                f"{feature_count - 1} exactly once"
            )
        entries = [k for k, entry in enumerate(entries) for _ in entry]
        entries = [entries[position] for position in np.argsort(columns)]
    if len(entries) != feature_count or any(isinstance(entry, _INDEX_LISTS) for entry in entries):
        raise ValueError(
            f"groups has {len(entries)} entries, but needs one label for each of the "
            f"{feature_count} columns of X. Pass the rows' cross-validation groups to fit()"
        )
    if any(entry is None or entry != entry for entry in entries):
        raise ValueError("groups has a missing label")
    indices: dict[Any, int] = {}
    return np.array([indices.setdefault(entry, len(indices)) for entry in entries], dtype=np.intp)


def check_penalty_factors(
    penalty_factor: ArrayLike | None, groups: NDArray[np.intp] | None, feature_count: int
) -> Floats:
    if penalty_factor is None:
        return np.ones(feature_count)
    factors = np.asarray(penalty_factor, dtype=np.float64)
    if factors.shape != (feature_count,):
        raise ValueError(
            f"penalty_factor has shape {factors.shape}, but X has {feature_count} columns"
        )
    if not (factors >= 0).all():
        raise ValueError("penalty_factor must not be negative or NaN")
    if groups is not None:
        first_columns = np.unique(groups, return_index=True)[1]
        if (factors != factors[first_columns][groups]).any():
            raise ValueError("penalty_factor must be equal for the columns of each of `groups`")
    return factors
