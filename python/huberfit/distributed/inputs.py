"""Splitting the user's inputs into partitions, and loading each as validated arrays."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from huberfit._utils.arrays import Floats
from huberfit._utils.validation import check_weights, require_finite


class PartitionSource(NamedTuple):
    """One partition's inputs: each an array, a data frame, a future or a delayed value."""

    X: Any
    y: Any
    weights: Any = None
    precisions: Any = None


class Partition(NamedTuple):
    X: Floats
    y: Floats
    weights: Floats | None
    names: tuple[str, ...] | None
    partition_index: int
    memo: dict[str, Any]  # its most recent residuals, by token
    precisions: Floats | None = None

    @property
    def weight(self) -> float:
        return len(self.y) if self.weights is None else float(self.weights.sum())

    def __sizeof__(self) -> int:
        """The size on which Dask bases its decision to spill to disk."""
        return self.X.nbytes + 3 * self.y.nbytes


def is_lazy(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") or is_future(value)


def is_future(value: Any) -> bool:
    return "distributed" in sys.modules and isinstance(value, sys.modules["distributed"].Future)


def is_partition_list(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and (is_lazy(X[0]) or np.ndim(X[0]) == 2)


def split_inputs(X: Any, y: Any, weights: Any, precisions: Any) -> list[PartitionSource]:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if is_partition_list(X) and isinstance(y, str):
        y = [y] * len(X)
    named = [("y", y), ("sample_weight", weights), ("precision_weights", precisions)]
    if is_partition_list(X):
        columns = [_check_partition_list(name, values, len(X)) for name, values in named]
        return [PartitionSource(*inputs) for inputs in zip(X, *columns, strict=True)]
    if not hasattr(X, "to_delayed"):
        return [PartitionSource(X, y, weights, precisions)]
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}")
    if hasattr(X, "chunks") and X.numblocks[1] > 1:
        X = X.rechunk({1: -1})
    partitions = [_split_like(name, v, X) for name, v in [("X", X), *named]]
    return [PartitionSource(*inputs) for inputs in zip(*partitions, strict=True)]


def _check_partition_list(name: str, values: Any, partition_count: int) -> Any:
    if values is None:
        return [None] * partition_count
    if not isinstance(values, list | tuple) or len(values) != partition_count:
        raise ValueError(f"X is a list of {partition_count} partitions, so {name} must be one too")
    return values


def _split_like(name: str, values: Any, X: Any) -> list[Any]:
    """Split `values` at the partition boundaries of the Dask array or data frame X."""
    if values is None or isinstance(values, str):
        return [values] * X.npartitions
    if hasattr(X, "chunks") and values is not X:
        values = _rechunk_like(name, values, X)
    if not hasattr(values, "to_delayed") or values.npartitions != X.npartitions:
        raise ValueError(f"{name} must be a Dask collection with X's {X.npartitions} partitions")
    # Unoptimised graphs keep their keys, so X and y share their common tasks.
    return list(np.ravel(values.to_delayed(optimize_graph=False)))


def _rechunk_like(name: str, values: Any, X: Any) -> Any:
    import dask.array as da

    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array()
    elif not is_lazy(values):
        values = da.from_array(np.asarray(values), name=False)
    unsized_arrays = [array for array in (X, values) if np.isnan(array.shape[0])]
    if len(unsized_arrays) == 2 and values.npartitions == X.npartitions:
        return values
    for array in unsized_arrays:
        array.compute_chunk_sizes()
    if values.shape[0] != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows, but {name} has {values.shape[0]}")
    return values.rechunk({0: X.chunks[0]})


def map_rows(function: Callable[[Any], Floats], X: Any, name: str) -> Any:
    """Apply `function`, which returns one number per row, lazily to each partition of X."""
    map_block = partial(_call_unless_empty, function)
    if is_future(X):
        return X.client.submit(map_block, X, pure=False)
    if hasattr(X, "map_blocks"):
        return X.rechunk({1: -1}).map_blocks(map_block, drop_axis=1, meta=np.empty(0))
    if hasattr(X, "map_partitions"):
        return X.map_partitions(partial(_map_to_series, map_block, name), meta=(name, float))
    from dask import delayed

    return delayed(map_block)(X)


def _call_unless_empty(function: Callable[[Any], Floats], X: Any) -> Floats:
    return function(X) if len(X) else np.empty(0)


def _map_to_series(function: Callable[[Any], Floats], name: str, X: Any) -> Any:
    return X.iloc[:, :0].assign(**{name: function(X)})[name]


def load_partition(X: Any, y: Any, weights: Any, precisions: Any, index: int) -> Partition:
    """Validate one partition on its worker. A `y` that is a string names a column of X."""
    try:
        return _validate_partition(X, y, weights, precisions, index)
    except (ValueError, TypeError) as error:
        raise type(error)(f"partition {index}: {error}") from None


def _validate_partition(X: Any, y: Any, weights: Any, precisions: Any, index: int) -> Partition:
    if sparse.issparse(X):
        raise TypeError("sparse X is not supported here; AdaptiveHuberRegressor takes it")
    if isinstance(y, str):
        if y not in (columns := list(getattr(X, "columns", []))):
            raise ValueError(f"X has no column {y!r} to be the response")
        X, y = X[[column for column in columns if column != y]], X[y]
    names = tuple(getattr(X, "columns", [None]))
    X, y = _convert_to_floats(X), _convert_to_floats(y)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if X.ndim != 2 or y.shape != X.shape[:1] or not X.shape[1]:
        raise ValueError(f"X must be a matrix with a row for each y, not {X.shape} and {y.shape}")
    require_finite(y, "y")
    weights = _check_partition_weights(weights, len(y), "sample_weight")
    precisions = _check_partition_weights(precisions, len(y), "precision_weights")
    if precisions is not None and not precisions.all():
        weights = (precisions > 0) * (np.ones(len(y)) if weights is None else weights)
    has_names = all(isinstance(name, str) for name in names)
    X = X if X.flags.forc else X.copy(order="K")
    return Partition(
        X, np.ascontiguousarray(y), weights, names if has_names else None, index, {}, precisions
    )


def _check_partition_weights(weights: Any, row_count: int, name: str) -> Floats | None:
    """As `check_weights`, except that all of one partition's weights may be 0."""
    if weights is None:
        return None
    values = _convert_to_floats(weights)
    is_all_zero = values.shape == (row_count,) and not values.any()
    return values if is_all_zero else check_weights(values, row_count, name)


def _convert_to_floats(values: Any) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    return array.astype(np.float64, copy=False)
