"""Selection of the columns and rows of a table that a model is fitted to."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._formula.dates import is_date_column
from huberfit._formula.encoding import (
    Predictor,
    encode_predictors,
    is_identifier,
    is_missing,
    read_columns,
)
from huberfit._tables import Table, select_complete_rows
from huberfit._tables.table import SAMPLE_COLUMNS
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list

_ID_NAMES = [*SAMPLE_COLUMNS, "", "Unnamed: 0", "FID"]


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that the user named."""

    targets: Sequence[str]
    features: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    id_column: str | None = None
    weights: str | None = None


@dataclass(frozen=True)
class TrainingData:
    targets: list[str]
    id_column: str | None
    predictors: list[Predictor]
    rows: NDArray[np.intp]  # of the table
    X: Floats
    y: NDArray[Any]
    weights: Floats | None


def prepare_training_data(
    table: Table, roles: ColumnRoles, is_classifier: bool, has_intercept: bool
) -> TrainingData:
    targets = table.select_columns(roles.targets)
    weight_columns = [table.require_column(roles.weights)] if roles.weights else []
    names, categorical, id_column = _choose_columns(table, roles, [*targets, *weight_columns])
    undeclared = categorical - set(table.select_columns(roles.categorical))
    dates = {name for name in undeclared if is_date_column(table, name)}
    categorical -= dates
    label_columns = categorical | set(targets if is_classifier else ())
    columns = read_columns(table, [*targets, *weight_columns, *names], label_columns, dates)
    if not roles.features:
        names = _drop_empty_and_id_columns(
            columns, names, explicit=table.select_columns(roles.categorical)
        )
        id_column = id_column if id_column is not None else _find_id_column(columns, names, targets)
        columns = {name: columns[name] for name in [*targets, *weight_columns, *names]}
    missing = {name: is_missing(values) for name, values in columns.items()}
    rows = select_complete_rows(missing, len(table), table.describe_cell, "leaving out")

    predictors = []
    for name in names:
        levels = sorted(set(columns[name][rows].tolist())) if name in categorical else None
        reference = levels[0] if levels and has_intercept else None
        predictors.append(Predictor(name, levels, reference, is_date=name in dates))
        # A full set of indicators spans the intercept.
        has_intercept = has_intercept or bool(levels)
    terms = Counter(term for predictor in predictors for term in predictor.terms)
    if not terms:
        raise ValueError(
            f"{table.source} has no column left to predict {format_name_list(targets)} from"
        )
    if duplicate_terms := [term for term, count in terms.items() if count > 1]:
        raise ValueError(
            f"{format_name_list(duplicate_terms)} names both a column and a level; "
            "rename the column"
        )

    y = np.column_stack([columns[name][rows] for name in targets])
    weights = columns[weight_columns[0]][rows].astype(float) if weight_columns else None
    if weights is not None and weights.min() < 0:
        raise ValueError(
            f"{table.describe_cell(rows[weights.argmin()], roles.weights)}: a negative weight"
        )
    X = encode_predictors(table, columns, predictors, rows)
    return TrainingData(
        targets, id_column, predictors, rows, X, y[:, 0] if len(targets) == 1 else y, weights
    )


def find_id_columns(table: Table, id_column: str | None, reserved: Sequence[str] = ()) -> list[str]:
    """Return `id_column`, or else the columns that have a usual name for IDs."""
    if id_column is not None:
        return [table.require_column(id_column)]
    candidates = (table.find_column(name) for name in _ID_NAMES)
    return [name for name in candidates if name is not None and name not in reserved]


def _choose_columns(
    table: Table, roles: ColumnRoles, reserved: list[str]
) -> tuple[list[str], set[str], str | None]:
    """Return the candidate predictors, the categorical ones among them, and the ID column."""
    features, declared_categorical = (
        table.select_columns(roles.features),
        table.select_columns(roles.categorical),
    )
    if overlap := set(features) & set(reserved):
        raise ValueError(f"{format_name_list(sorted(overlap))} cannot also be a feature")
    ids = find_id_columns(table, roles.id_column, reserved + features + declared_categorical)
    if ids and not features and roles.id_column is None:
        warnings.warn(
            f"taking {format_name_list(ids)} for row names, not for a predictor", stacklevel=2
        )
    excluded = {*reserved, *ids, *table.select_columns(roles.exclude)}
    names = [name for name in features or table.columns if name not in excluded]
    categorical = {
        name for name in names if name in declared_categorical or not table.is_numeric(name)
    }
    return names, categorical, next(iter(ids), None)


def _drop_empty_and_id_columns(
    columns: dict[str, Any], names: list[str], explicit: list[str]
) -> list[str]:
    empty = [name for name in names if is_missing(columns[name]).all()]
    id_like = [name for name in names if name not in explicit and is_identifier(columns[name])]
    if empty:
        warnings.warn(f"leaving out the empty column {format_name_list(empty)}", stacklevel=2)
    if id_like:
        warnings.warn(
            f"taking {format_name_list(id_like)} for row names, since most values differ; "
            "--categorical makes a column a predictor",
            stacklevel=2,
        )
    return [name for name in names if name not in empty and name not in id_like]


def _find_id_column(columns: dict[str, Any], names: list[str], targets: list[str]) -> str | None:
    others = columns.keys() - {*names, *targets}
    return next((name for name in columns if name in others and is_identifier(columns[name])), None)
