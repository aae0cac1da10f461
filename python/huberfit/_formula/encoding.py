"""Encoding of a table's columns as a matrix, identical for fitting and prediction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._formula.dates import parse_days
from huberfit._formula.variables import match_levels, require_indicator_count
from huberfit._tables.table import Table
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list, require_memory


@dataclass(frozen=True)
class Predictor:
    """A numeric column, or with `levels` a categorical one.

    Each level but the `reference` has an indicator. Numbers are clipped to `bounds`.
    With `is_date`, the number is the days since 1970-01-01.
    """

    name: str
    levels: Sequence[str] | None = None
    reference: str | None = None
    bounds: Sequence[float] | None = None
    is_date: bool = False

    @property
    def coded_levels(self) -> list[str]:
        return [level for level in self.levels or () if level != self.reference]

    @property
    def terms(self) -> list[str]:
        if self.levels is None:
            return [self.name]
        return [f"{self.name}={level}" for level in self.coded_levels]


def read_columns(
    table: Table, names: Sequence[str], categorical: Collection[str], dates: Collection[str] = ()
) -> dict[str, NDArray[np.generic]]:
    """Read numeric columns as floats (NaN if missing) and categorical ones as objects (None)."""
    return {
        name: np.array(table.parse_labels(name), dtype=object)
        if name in categorical
        else parse_days(table, name)
        if name in dates
        else table.parse_numbers(name)
        for name in names
    }


def is_missing(values: NDArray[Any]) -> NDArray[np.bool_]:
    if values.dtype == object:
        return np.asarray(np.equal(values, np.array(None)))
    return np.asarray(np.isnan(values))


def is_identifier(values: NDArray[np.generic]) -> bool:
    """Whether `values` is text with more levels than half its rows, as an ID column is."""
    return values.dtype == object and len(set(values) - {None}) > max(len(values) / 2, 2)


def encode_predictors(
    table: Table,
    columns: dict[str, NDArray[np.generic]],
    predictors: Sequence[Predictor],
    rows: NDArray[np.intp],
) -> Floats:
    """Return a matrix with a column per term, for `rows`, which must be complete."""
    for predictor in predictors:
        require_indicator_count(predictor.name, len(predictor.levels or ()))
    term_count = sum(len(predictor.terms) for predictor in predictors)
    description = f"a matrix of {len(rows):,} rows and {term_count:,} terms"
    require_memory(
        8 * len(rows) * term_count, description, "leave out categorical columns with many levels"
    )
    X, offset = np.zeros((len(rows), term_count), order="F"), 0
    for predictor in predictors:
        values = columns[predictor.name][rows]
        if predictor.levels is None:
            X[:, offset] = values
            if predictor.bounds:
                X[:, offset] = np.clip(X[:, offset], predictor.bounds[0], predictor.bounds[1])
        else:
            term_indices = _index_levels(table, predictor, values.tolist(), rows)
            coded_rows = np.flatnonzero(term_indices >= 0)
            X[coded_rows, offset + term_indices[coded_rows]] = 1
        offset += len(predictor.terms)
    return X


def _index_levels(
    table: Table, predictor: Predictor, labels: list[str], rows: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return each label's index among the predictor's terms; −1 for the reference level."""
    levels, distinct = list(predictor.levels or ()), list(dict.fromkeys(labels))
    level_indices = match_levels(distinct, levels)
    if level_indices.min() < 0:
        label = distinct[level_indices.argmin()]
        raise ValueError(
            f"{table.describe_cell(rows[labels.index(label)], predictor.name)}: "
            f"the model does not know the level {label!r}; "
            f"it was fitted to {format_name_list(levels)}"
        )
    is_coded = np.array([level != predictor.reference for level in levels])
    term_indices = np.where(is_coded, np.cumsum(is_coded) - 1, -1)[level_indices]
    index_by_label = dict(zip(distinct, term_indices.tolist(), strict=True))
    return np.fromiter(map(index_by_label.__getitem__, labels), np.intp, len(labels))
