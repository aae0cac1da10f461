"""The rows that a formula is fitted to, as arrays."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from huberfit._formula.encoder import FormulaEncoder, combine_levels, evaluate_absorbed, list_levels
from huberfit._formula.expressions import convert_to_levels, convert_to_numbers
from huberfit._formula.model_matrix import (
    EncodingState,
    RowDescriber,
    build_model_matrix,
    evaluate_factor,
)
from huberfit._formula.parser import Formula, Term
from huberfit._formula.sources import ColumnKind, FrameSource, Source
from huberfit._formula.variables import Variable
from huberfit._tables import select_complete_rows
from huberfit._utils.arrays import Floats
from huberfit.formula.factors import Codes, find_singletons

WEIGHT_ARGUMENTS = {"weights": "sample_weight", "precision_weights": "precision_weights"}


@dataclass(frozen=True)
class TrainingArrays:
    X: Floats
    y: NDArray[Any]
    weights: dict[str, Floats]  # by the name of the argument of the estimator's `fit`
    factors: list[Codes] = field(default_factory=list)  # absorbed

    def fit_estimator(self, template: Any, names: list[str]) -> Any:
        options = {**self.weights, **({"factors": self.factors} if self.factors else {})}
        return clone(template).fit(
            pd.DataFrame(self.X, columns=names, copy=False), self.y, **options
        )


@dataclass(frozen=True)
class TrainingSet:
    encoder: FormulaEncoder
    arrays: TrainingArrays
    terms: list[Term]  # of each column of X
    variables: dict[str, Variable]  # the formula's columns
    groups: dict[str, dict[str, Codes]]  # by argument ("cluster" or "time"), then by column
    rows: NDArray[np.intp]  # of the source
    index: Any  # the labels of those rows
    missing_count: int
    singleton_count: int


def prepare_training_set(
    formula: Formula, source: Source, arguments: Mapping[str, Any], is_classifier: bool
) -> TrainingSet:
    """`arguments` has `fit_formula`'s weights and groups, as lists of column names or arrays."""
    response_columns = formula.list_columns(formula.responses)
    label_columns = formula.factors | set(formula.responses if is_classifier else ())
    kinds = {
        name: ColumnKind.LABEL if name in label_columns else source.detect_kind(name)
        for name in [*response_columns, *formula.columns]
    }
    variables = {name: source.read_variable(name, kind) for name, kind in kinds.items()}
    extras = {key: _read_argument(key, value, source) for key, value in arguments.items()}

    columns = variables | {name: v for named in extras.values() for name, v in named.items()}
    missing = {name: np.isnan(variable.values) for name, variable in columns.items()}
    rows = select_complete_rows(missing, source.row_count, source.describe_cell, "leaving out")
    complete_count, state = len(rows), EncodingState()
    weights = {
        argument: variable.values
        for key, argument in WEIGHT_ARGUMENTS.items()
        for variable in extras.pop(key, {}).values()
    }
    for values in weights.values():
        if values[rows].min() < 0:
            raise ValueError(
                f"{source.describe_cell(rows[values[rows].argmin()])}: a negative weight"
            )
        rows = rows[values[rows] > 0]
        if not len(rows):
            raise ValueError("every weight is zero, so no rows are left to fit")

    weighted_count = len(rows)
    if formula.absorbed:
        rows = _drop_singletons(formula, variables, rows)
    selection = slice(None) if len(rows) == source.row_count else rows
    variables = {name: variable.take(selection) for name, variable in variables.items()}

    def describe_row(row: int) -> str:
        return source.describe_cell(rows[row])

    y = _evaluate_responses(formula, variables, describe_row, is_classifier)
    matrix = build_model_matrix(formula, variables, state, describe_row)
    absorbed = [evaluate_absorbed(formula, term, variables, state) for term in formula.absorbed]
    factors = [combine_levels(term_factors) for term_factors in absorbed]
    levels = list(map(list_levels, formula.absorbed, absorbed, factors, strict=True))
    kinds = {name: kinds[name] for name in formula.columns}
    return TrainingSet(
        FormulaEncoder(formula, kinds, state, matrix.names, levels),
        TrainingArrays(matrix.values, y, {k: w[rows] for k, w in weights.items()}, factors),
        matrix.terms,
        variables,
        {
            key: {
                name: convert_to_levels(v.take(selection)).get_codes() for name, v in named.items()
            }
            for key, named in extras.items()
        },
        rows,
        source.index[selection],
        source.row_count - complete_count,
        weighted_count - len(rows),
    )


def _read_argument(key: str, value: Any, source: Source) -> dict[str, Variable]:
    """Read the columns that `value` names, or `value` itself if it has an entry per row."""
    if not (isinstance(value, list) and all(isinstance(name, str) for name in value)):
        if np.ndim(value) != 1 or len(value) != source.row_count:
            raise ValueError(
                f"{key} must be a column's name or have a value for each of "
                f"{source.row_count:,} rows; its shape is {np.shape(value)}"
            )
        if isinstance(value, pd.Series) and not value.index.equals(source.index):
            raise ValueError(f"{key} and data have different indexes; align them first")
        source, value = FrameSource({key: np.asarray(value)}), [key]
    if key in WEIGHT_ARGUMENTS:
        return {name: source.read_variable(name, ColumnKind.NUMBER) for name in value}
    # Times keep their numeric order.
    return {
        name: source.read_variable(
            name, source.detect_kind(name) if key == "time" else ColumnKind.LABEL
        )
        for name in value
    }


def _drop_singletons(
    formula: Formula, variables: Mapping[str, Variable], rows: NDArray[np.intp]
) -> NDArray[np.intp]:
    names = formula.list_columns(label for term in formula.absorbed for label in term)
    selected = {name: variables[name].take(rows) for name in names}
    factors = (evaluate_absorbed(formula, t, selected, EncodingState()) for t in formula.absorbed)
    is_singleton = find_singletons(list(map(combine_levels, factors)))
    if is_singleton.all():
        raise ValueError("every row is alone in a level of an absorbed factor")
    if count := np.count_nonzero(is_singleton):
        warnings.warn(
            f"leaving out {count:,} of {len(rows):,} rows that are alone in a level of an "
            "absorbed factor",
            stacklevel=5,
        )
    return rows[~is_singleton]


def _evaluate_responses(
    formula: Formula,
    variables: Mapping[str, Variable],
    describe_row: RowDescriber,
    is_classifier: bool,
) -> NDArray[Any]:
    columns: list[NDArray[Any]] = []
    for label in formula.responses:
        factor = evaluate_factor(formula, label, variables, EncodingState(), describe_row)
        if is_classifier:
            labels = convert_to_levels(factor)
            columns.append(np.array(labels.levels, object)[labels.get_codes()])
            continue
        try:
            columns.append(convert_to_numbers(factor))
        except ValueError as error:
            raise ValueError(f"the response {label} must be numeric: {error}") from None
    return np.column_stack(columns) if len(columns) > 1 else columns[0]
