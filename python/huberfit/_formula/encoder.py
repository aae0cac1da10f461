"""A formula with all that its training rows determined, for encoding new rows."""

import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from huberfit._formula.expressions import convert_to_levels, evaluate_expression
from huberfit._formula.model_matrix import EncodingState, build_model_matrix
from huberfit._formula.parser import Formula, Term, parse_formula
from huberfit._formula.sources import ColumnKind, Source
from huberfit._formula.variables import Variable, match_levels
from huberfit._tables import Table, select_complete_rows
from huberfit._utils.arrays import Floats


class EncodedRows(NamedTuple):
    rows: NDArray[np.intp]  # the source's rows that have a prediction
    X: Floats
    level_indices: list[NDArray[np.intp]]  # into each absorbed factor's levels


@dataclass(frozen=True)
class FormulaEncoder:
    formula: Formula
    kinds: dict[str, ColumnKind]  # of the columns of the right side
    state: EncodingState
    names: list[str]  # of the matrix's columns
    absorbed_levels: list[Any]  # a MultiIndex of text for each absorbed term

    def encode(self, source: Source) -> EncodedRows:
        """Leave out, with a warning, rows with a missing value or an unknown absorbed level."""
        variables = {name: source.read_variable(name, kind) for name, kind in self.kinds.items()}
        missing = {name: np.isnan(variable.values) for name, variable in variables.items()}
        action = "no prediction for"
        rows = select_complete_rows(missing, source.row_count, source.describe_cell, action)
        variables = {name: variable.take(rows) for name, variable in variables.items()}

        def describe_row(row: int) -> str:
            return source.describe_cell(rows[row])

        state = deepcopy(self.state)
        matrix = build_model_matrix(self.formula, variables, state, describe_row)
        indices = [
            _find_levels(evaluate_absorbed(self.formula, term, variables, state), levels)
            for term, levels in zip(self.formula.absorbed, self.absorbed_levels, strict=True)
        ]
        # A state that lacked an entry has now estimated it from the new rows.
        is_changed = _convert_to_json(vars(state)) != _convert_to_json(vars(self.state))
        if is_changed or matrix.names != self.names:
            raise ValueError("the model's formula does not match its stored levels or transforms")
        is_known = np.all([np.ones(len(rows), bool), *(index >= 0 for index in indices)], axis=0)
        if is_known.all():
            return EncodedRows(rows, matrix.values, indices)
        warnings.warn(
            f"{action} {np.count_nonzero(~is_known)} of {source.row_count} rows, whose absorbed "
            "level has no effect in the model (it was absent or a singleton); the first is "
            + describe_row(int(is_known.argmin())),
            stacklevel=3,
        )
        indices = [index[is_known] for index in indices]
        return EncodedRows(rows[is_known], matrix.values[is_known], indices)

    def to_json(self) -> dict[str, Any]:
        return {
            "text": self.formula.text,
            "header": self.formula.header,
            "reserved": self.formula.reserved,
            "intercept": self.formula.intercept,
            "kinds": self.kinds,
            "levels": self.state.levels,
            "transforms": _convert_to_json(self.state.transforms),
            "terms": self.names,
            "absorbed_levels": [list(map(list, levels)) for levels in self.absorbed_levels],
        }

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> FormulaEncoder:
        """A malformed field raises KeyError, TypeError, AttributeError or ValueError."""
        header = Table("the model", content["header"], [[0]] * len(content["header"]))
        formula = parse_formula(
            content["text"], header, has_response=True, reserved=content["reserved"]
        )
        levels = {label: list(map(str, texts)) for label, texts in content["levels"].items()}
        absorbed_levels = [
            pd.MultiIndex.from_tuples([tuple(map(str, row)) for row in rows], names=term)
            for term, rows in zip(formula.absorbed, content["absorbed_levels"], strict=True)
        ]
        if not all(index.is_unique for index in absorbed_levels):
            raise ValueError("an absorbed level is repeated")
        return cls(
            formula._replace(intercept=bool(content["intercept"])),
            {name: ColumnKind(content["kinds"][name]) for name in formula.columns},
            EncodingState(levels, _convert_from_json(dict(content["transforms"]))),
            list(map(str, content["terms"])),
            absorbed_levels,
        )


def evaluate_absorbed(
    formula: Formula, term: Term, variables: Mapping[str, Variable], state: EncodingState
) -> list[Variable]:
    """Return the factors of an absorbed term, each as levels."""
    expressions = (formula.expressions[label] for label in term)
    return [
        convert_to_levels(evaluate_expression(expression, variables, state.transforms))
        for expression in expressions
    ]


def combine_levels(factors: Sequence[Variable]) -> NDArray[np.intp]:
    """Number the combinations of the factors' levels that occur."""
    codes = factors[0].get_codes()
    for factor in factors[1:]:
        codes = pd.factorize(codes * len(factor.levels or ()) + factor.get_codes(), sort=True)[0]
    return codes


def list_levels(term: Term, factors: Sequence[Variable], codes: NDArray[np.intp]) -> Any:
    """Return the MultiIndex whose entry k has the labels of the rows with code k."""
    rows = np.empty(codes.max() + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    level_codes = [factor.values[rows].astype(np.intp) for factor in factors]
    return pd.MultiIndex([factor.levels for factor in factors], level_codes, names=term)


def _find_levels(factors: Sequence[Variable], levels: Any) -> NDArray[np.intp]:
    """Return each row's index in `levels`, or −1."""
    codes = [
        match_levels(factor.levels or (), known.tolist())[factor.get_codes()]
        for factor, known in zip(factors, levels.levels, strict=True)
    ]
    known_codes = pd.MultiIndex.from_arrays(levels.codes)
    return np.asarray(known_codes.get_indexer(pd.MultiIndex.from_arrays(codes)))


def _convert_to_json(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _convert_to_json(value) for key, value in state.items()}
    return np.asarray(state).tolist()


def _convert_from_json(state: Any) -> Any:
    """Restore arrays, and the integer keys of a polynomial's recurrence."""
    if isinstance(state, dict):
        return {int(k) if k.isdigit() else k: _convert_from_json(v) for k, v in state.items()}
    return np.array(state, np.float64) if isinstance(state, list) else state
