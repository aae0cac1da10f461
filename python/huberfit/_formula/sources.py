"""The columns of a data frame or of a file, read as variables."""

import os
from difflib import get_close_matches
from enum import StrEnum
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from huberfit._formula.dates import convert_to_days, is_date_column, parse_days
from huberfit._formula.variables import Variable, parse_level
from huberfit._tables import Table, read_table
from huberfit._utils.validation import format_name_list

_NUMERIC_DTYPES = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


class ColumnKind(StrEnum):
    NUMBER = "number"
    DATE = "date"
    LABEL = "label"


class TableSource:
    """A file, whose text decides the kind of each column."""

    def __init__(self, table: Table) -> None:
        self.table, self.columns, self.row_count = table, table.columns, len(table)
        self.find_column, self.require_column = table.find_column, table.require_column
        self.describe_cell = table.describe_cell
        self.index = pd.RangeIndex(self.row_count)

    def detect_kind(self, name: str) -> ColumnKind:
        if self.table.is_numeric(name):
            return ColumnKind.NUMBER
        return ColumnKind.DATE if is_date_column(self.table, name) else ColumnKind.LABEL

    def read_variable(self, name: str, kind: ColumnKind) -> Variable:
        if kind is ColumnKind.NUMBER:
            return Variable(self.table.parse_numbers(name), None)
        if kind is ColumnKind.DATE:
            return Variable(parse_days(self.table, name), None)
        labels = pd.Categorical(self.table.parse_labels(name))
        numbers = {level: parse_level(level) for level in labels.categories.tolist()}
        if None not in numbers.values():
            labels = labels.reorder_categories(sorted(numbers, key=lambda n: numbers[n] or 0))
        return factorise_labels(labels)


class FrameSource:
    """A data frame, whose dtypes decide. Named levels of a pandas index count as columns."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, dict):
            data = pd.DataFrame(data)
        if not nw.dependencies.is_into_dataframe(data):
            raise TypeError(
                f"data must be a data frame, a dict of columns or a path, not {type(data).__name__}"
            )
        self.row_count = len(data)
        if not self.row_count:
            raise ValueError("data has no rows")
        if isinstance(data, pd.DataFrame):
            self.index, self._frame, keys = data.index, data, list(data.columns)
            keys += [name for name in data.index.names if name is not None and name not in keys]
        else:
            self.index, self._frame = pd.RangeIndex(self.row_count), nw.from_native(data)
            keys = self._frame.columns
        self._keys = {str(key): key for key in keys}
        self.columns = list(self._keys)

    def find_column(self, name: str) -> str | None:
        return name if name in self._keys else None

    def require_column(self, name: str) -> str:
        if name not in self._keys:
            suggestions = get_close_matches(name, self.columns, n=1)
            hint = f"it has {format_name_list(self.columns, 12)}"
            hint = f"did you mean {suggestions[0]!r}?" if suggestions else hint
            raise ValueError(f"data has no column {name!r}; {hint}")
        return name

    def describe_cell(self, row: int, name: str | None = None) -> str:
        return f"row {self.index[row]}" + ("" if name is None else f", column {name!r}")

    def detect_kind(self, name: str) -> ColumnKind:
        dtype = pd.api.types.infer_dtype(self._get_series(name))
        if dtype.startswith("date"):
            return ColumnKind.DATE
        is_numeric = dtype in _NUMERIC_DTYPES or dtype == "timedelta64"
        return ColumnKind.NUMBER if is_numeric else ColumnKind.LABEL

    def read_variable(self, name: str, kind: ColumnKind) -> Variable:
        series = self._get_series(name)
        if kind is ColumnKind.LABEL:
            return factorise_labels(series)
        if series.dtype.kind == "m":
            series = series / pd.Timedelta(days=1)
        if kind is ColumnKind.DATE:
            values = convert_to_days(series)
        elif series.dtype.kind == "M":
            values = np.full(self.row_count, np.nan)
        else:
            values = pd.to_numeric(series, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        if not (is_finite := np.isfinite(values)).all():
            for row in np.flatnonzero(~is_finite & series.notna().to_numpy())[:1]:
                raise ValueError(
                    f"{self.describe_cell(int(row), name)}: {str(series.iloc[row])!r} is not a "
                    + ("finite number" if kind is ColumnKind.NUMBER else "date")
                )
        return Variable(values, None)

    def _get_series(self, name: str) -> Any:
        key = self._keys[self.require_column(name)]
        if not isinstance(self._frame, pd.DataFrame):
            column = self._frame[key]
            # Only an Enum declares the order of its levels.
            is_unordered = column.dtype == nw.Categorical
            return (column.cast(nw.String) if is_unordered else column).to_pandas()
        if key not in self._frame.columns:
            return self.index.get_level_values(key).to_series()
        if self._frame[key].ndim > 1:
            raise ValueError(f"data has more than one column named {name!r}")
        return self._frame[key]


type Source = TableSource | FrameSource


def open_source(data: Any) -> Source:
    if isinstance(data, str | os.PathLike | Table):
        return TableSource(read_table(data))
    return FrameSource(data)


def factorise_labels(labels: Any) -> Variable:
    """The levels are in the order of a categorical's categories, or else sorted."""
    codes, distinct = pd.factorize(labels, sort=True)
    levels = [str(level) for level in distinct.tolist()]
    if distinct.dtype.kind == "f":  # integers become floats beside a missing value
        levels = [level.removesuffix(".0") for level in levels]
    if distinct.dtype.kind == "M":
        levels = [level.removesuffix(" 00:00:00") for level in levels]
    if len(set(levels)) < len(levels):  # such as 1 beside "1"
        return factorise_labels(np.where(codes < 0, None, np.array(levels, object)[codes]))
    return Variable(np.where(codes < 0, np.nan, codes), levels)
