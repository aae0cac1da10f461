"""Validation of the arrays of a batch, and their alignment by row label."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe, is_pandas_like_series
from numpy.typing import NDArray

from huberfit._calibration.threshold_spec import BATCH_RULES, TauRule, parse_tau
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.validation import require_finite

# A chunk is the unit that is converted to float64, sent to a worker or saved for a resumed run.
_VALUES_PER_CHUNK = 2**21
_RESPONSES_PER_CHUNK = (16, 4096)


@dataclass(frozen=True)
class Responses:
    """A samples × responses matrix, with its thresholds and the covariance of its errors."""

    values: MatrixLike  # a numeric array, or CSC
    precisions: Floats  # a column per response, one column for all, or no column
    tau: TauRule | Floats
    blocks: Sequence[int] = ()  # each sample's block index
    correlation: float = 0.0  # of two samples in one block

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def __getitem__(self, columns: slice | NDArray[np.intp]) -> Responses:
        has_column_per_response = self.precisions.shape[1] > 1
        return Responses(
            self.values[:, columns],
            self.precisions[:, columns] if has_column_per_response else self.precisions,
            self.tau if isinstance(self.tau, TauRule) else self.tau[columns],
            self.blocks,
            self.correlation,
        )

    @property
    def is_least_squares(self) -> NDArray[np.bool_]:
        """Whether tau=inf was requested, for each response."""
        return np.zeros(len(self), bool) if isinstance(self.tau, TauRule) else np.isinf(self.tau)

    def split_into_chunks(self) -> list[Responses]:
        min_size, max_size = _RESPONSES_PER_CHUNK
        size = min(max(_VALUES_PER_CHUNK // self.values.shape[0], min_size), max_size)
        return [self[start : start + size] for start in range(0, len(self), size)] or [self]

    def scale_precisions(self, sample_weights: Floats) -> Responses:
        if (sample_weights == 1).all():
            return self
        precisions = self.precisions if self.precisions.shape[1] else 1.0
        return replace(self, precisions=precisions * sample_weights[:, None])


def get_column_names(table: MatrixLike) -> list[Any] | None:
    """The column names of a data frame, or the name of a series; None for an array."""
    wrapped = nw.from_native(table, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame):
        return list(wrapped.columns)
    return [wrapped.name] if isinstance(wrapped, nw.Series) and wrapped.name is not None else None


def to_dense(matrix: MatrixLike) -> Floats:
    """Convert to an aligned float64 array with positive strides, which the core can borrow."""
    values = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64)
    return values if values.flags.aligned and min(values.strides) > 0 else values.copy()


def check_design(X: MatrixLike) -> Floats:
    values = np.asfortranarray(to_dense(_to_numeric_matrix(X, "X")))
    if len(values) == 0:
        raise ValueError("X has no rows")
    require_finite(values, "X")
    return values


def check_responses(
    X: MatrixLike,
    Y: MatrixLike,
    tau: object,
    precision_weights: MatrixLike | None = None,
    rules: Collection[TauRule] = BATCH_RULES,
) -> Responses:
    """Validate Y and its weights, and order their rows as X's if both have row labels."""
    row_count = np.shape(X)[0]
    Y = _align_rows(Y, X, "Y")
    values = _to_numeric_matrix(Y, "Y")
    if values.shape[0] != row_count:
        raise ValueError(
            f"X has {row_count} rows but Y has {values.shape[0]}; Y must be samples × responses"
        )
    precisions = np.empty((row_count, 0))
    if precision_weights is not None:
        if is_pandas_like_dataframe(Y) and is_pandas_like_dataframe(precision_weights):
            precision_weights = _align_rows(precision_weights.T, Y.T, "precision_weights").T
        aligned = _align_rows(precision_weights, Y if _has_index(Y) else X, "precision_weights")
        precisions = _check_precisions(aligned, values)
    return Responses(values, precisions, _check_tau(tau, values.shape[1], rules))


def _has_index(table: MatrixLike) -> bool:
    return is_pandas_like_dataframe(table) or is_pandas_like_series(table)


def _has_row_labels(table: MatrixLike) -> bool:
    """Whether the index of a pandas object differs from 0, 1, 2, …"""
    return not np.array_equal(table.index, np.arange(len(table)))


def _align_rows(table: MatrixLike, reference: MatrixLike, name: str) -> MatrixLike:
    if not (_has_index(table) and _has_index(reference)) or len(table) != len(reference):
        return table
    if table.index.equals(reference.index):
        return table
    is_unique = table.index.is_unique and reference.index.is_unique
    if is_unique and table.index.isin(reference.index).all():
        return table.loc[reference.index]
    if not (_has_row_labels(table) and _has_row_labels(reference)):
        return table
    raise ValueError(
        f"{name} is labelled {list(table.index[:3])}, … where {list(reference.index[:3])}, … was "
        "expected; use the same labels, once each, or pass arrays to match by position"
    )


def _to_numeric_matrix(table: MatrixLike, name: str) -> MatrixLike:
    """Convert to a real 2-D matrix. Narrow dtypes are converted later, one chunk at a time."""
    if hasattr(table, "tocsc"):
        return table.tocsc()
    values = np.asarray(table)
    if values.dtype.kind == "c":
        raise ValueError(f"{name} must be real, not complex")
    try:
        if values.dtype.kind not in "biuf":
            values = table.to_numpy(float, na_value=np.nan) if _has_index(table) else values
            values = values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold only numbers: {error}") from error
    if isinstance(table, np.ndarray) and hasattr(table, "mask"):
        values = np.where(table.mask, np.nan, values)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, not {values.ndim}")
    return values[:, None] if values.ndim == 1 else values


def _check_precisions(weights: MatrixLike, values: MatrixLike) -> Floats:
    precisions = to_dense(_to_numeric_matrix(weights, "precision_weights"))
    if precisions.shape not in (values.shape, (values.shape[0], 1)):
        raise ValueError(
            f"precision_weights has shape {np.shape(weights)}; expected the shape of Y, "
            f"{values.shape}, or one weight per sample"
        )
    if precisions.size and not 0 <= precisions.min() <= precisions.max() < np.inf:
        is_valid = (precisions >= 0) & (precisions < np.inf)
        if not (is_valid | np.isnan(precisions) & np.isnan(to_dense(values))).all():
            raise ValueError(
                "precision_weights must be finite and non-negative wherever Y is not NaN"
            )
    if precisions.size and not precisions.any():
        raise ValueError("precision_weights are all zero")
    return precisions


def _check_tau(tau: Any, response_count: int, rules: Collection[TauRule]) -> TauRule | Floats:
    if np.ndim(tau) == 0:
        spec = parse_tau(np.asarray(tau).item(), rules)
        return spec if isinstance(spec, TauRule) else np.full(response_count, spec)
    values = np.asarray(tau)
    if (
        values.dtype.kind not in "iuf"
        or values.shape != (response_count,)
        or not (values > 0).all()
    ):
        raise ValueError(
            f"tau must be one positive number for each of the {response_count} responses, "
            f"not {tau!r}"
        )
    return values.astype(np.float64)
