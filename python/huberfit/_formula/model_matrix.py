"""From a formula and complete rows to a design matrix. formulaic codes the factors."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.parser import types
from formulaic.transforms import C

from huberfit._formula.expressions import Factor, evaluate_expression
from huberfit._formula.parser import Formula, Term
from huberfit._formula.variables import Variable, find_level, match_levels, require_indicator_count
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list, require_memory

type RowDescriber = Callable[[int], str]

# formulaic sees factor k as _k and level j as j, and names columns like _0[T.2]:_1.
_CODED_NAME = re.compile(r"_(\d+)(?:\[(T\.)?([SH]\.)?([^\]]*)\])?")


@dataclass
class EncodingState:
    """What the training rows determine: filled by the first encoding, and read by later ones."""

    levels: dict[str, list[str]] = field(default_factory=dict)  # by label, the reference first
    transforms: dict[str, Any] = field(default_factory=dict)  # knots, centres and scales, by call


@dataclass(frozen=True)
class ModelMatrix:
    values: Floats  # without the intercept
    intercept: bool
    names: list[str]  # such as age, group[treated] and age:group[treated]
    terms: list[Term]  # of each column
    variables: Mapping[str, Variable]  # by label


def _describe_row(row: int) -> str:
    return f"row {row + 1} of those used"


def build_model_matrix(
    formula: Formula,
    variables: Mapping[str, Variable],
    state: EncodingState | None = None,
    describe_row: RowDescriber = _describe_row,
) -> ModelMatrix:
    """Encode the terms of `formula`. `variables` has its columns, without missing values."""
    state = state or EncodingState()
    row_count = len(next(iter(variables.values())).values)
    labels = list(dict.fromkeys(label for term in formula.terms for label in term))
    factors = {
        label: _align_levels(
            label,
            evaluate_factor(formula, label, variables, state, describe_row),
            state,
            describe_row,
        )
        for label in labels
    }
    _check_size(formula.terms, factors, row_count)

    keys = {label: f"_{index}" for index, label in enumerate(labels)}
    terms = [types.Term([types.Factor(keys[label]) for label in term]) for term in formula.terms]
    intercept = [types.Term([types.Factor("1", eval_method="literal")])] * formula.intercept
    spec = formulaic.ModelSpec(
        formulaic.SimpleFormula(intercept + terms, _ordering="none"), na_action="ignore"
    )
    context = {keys[label]: _wrap_factor(factor) for label, factor in factors.items()}
    frame = spec.get_model_matrix(pd.DataFrame(index=range(row_count)), context=context)

    def decode_name(match: re.Match[str]) -> str:
        label, suffix = labels[int(match[1])], match[4]
        if suffix is None:
            return label
        levels = factors[label].variable.levels
        suffix = levels[int(suffix)] if levels and suffix.isdigit() else suffix
        return f"{label}[{match[3] or ''}{suffix}]"

    structure = frame.model_spec.structure[formula.intercept :]
    names = [_CODED_NAME.sub(decode_name, name) for entry in structure for name in entry.columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{format_name_list(repeated)} names two terms; rename the column")
    values = frame.iloc[:, int(formula.intercept) :].to_numpy(np.float64, copy=True)
    column_terms = [
        term for term, entry in zip(formula.terms, structure, strict=True) for _ in entry.columns
    ]
    coded_variables = {label: factor.variable for label, factor in factors.items()}
    return ModelMatrix(values, formula.intercept, names, column_terms, coded_variables)


def evaluate_factor(
    formula: Formula,
    label: str,
    variables: Mapping[str, Variable],
    state: EncodingState,
    describe_row: RowDescriber,
) -> Factor:
    """Evaluate the expression of `label`; a value that is not finite is an error."""
    factor = evaluate_expression(formula.expressions[label], variables, state.transforms)
    is_finite = np.isfinite(factor.variable.values)
    if not is_finite.all():
        row = int(np.nonzero(~is_finite)[0][0])
        raise ValueError(f"{describe_row(row)}: {label} is not a finite number")
    return factor


def _align_levels(
    label: str, factor: Factor, state: EncodingState, describe_row: RowDescriber
) -> Factor:
    """Recode a categorical factor to the levels of the training rows."""
    variable, coding = factor
    if variable.levels is None:
        return factor
    if label not in state.levels:
        if len(variable.levels) < 2:
            raise ValueError(f"every row used has the same {label}, {variable.levels[0]!r}")
        reference = variable.levels[0] if coding.reference is None else coding.reference
        reference = find_level(reference, variable.levels, label)
        state.levels[label] = sorted(variable.levels, key=lambda level: level != reference)
    levels = state.levels[label]
    codes = match_levels(variable.levels, levels)[variable.get_codes()]
    if codes.min() < 0:
        row = int(codes.argmin())
        raise ValueError(
            f"{describe_row(row)}: the model does not know the level "
            f"{variable.levels[int(variable.values[row])]!r} of {label}; "
            f"it was fitted to {format_name_list(levels)}"
        )
    return Factor(Variable(codes.astype(np.float64), levels), coding)


def _check_size(terms: Sequence[Term], factors: Mapping[str, Factor], row_count: int) -> None:
    widths = {
        label: len(variable.levels) if variable.levels else variable.values[0].size
        for label, (variable, _) in factors.items()
    }
    counts = {term: math.prod(widths[label] for label in term) for term in terms}
    for term, count in counts.items():
        require_indicator_count(":".join(term), count)
    column_count = sum(counts.values())
    require_memory(
        16 * row_count * column_count,
        f"a matrix of {row_count:,} rows and {column_count:,} columns",
        "leave out or absorb the factors with many levels",
    )


def _wrap_factor(factor: Factor) -> Any:
    (values, levels), coding = factor
    if levels is not None:
        codes = pd.Categorical.from_codes(values.astype(np.intp), range(len(levels)))
        return C(codes, coding.contrasts)
    return values if values.ndim == 1 else dict(enumerate(values.T, 1))
