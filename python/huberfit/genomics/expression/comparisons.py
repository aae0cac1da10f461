"""The hypotheses of an analysis, from its `test`, `compare` and `contrast` options."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from huberfit._formula.model_matrix import ModelMatrix
from huberfit._formula.variables import find_level
from huberfit._linear.contrast_expression import parse_contrast_expression
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list


class Comparison(NamedTuple):
    contrasts: Floats  # for each name, a row of weights on the model's columns
    names: list[str]


def build_comparisons(
    model: ModelMatrix,
    tests: Sequence[str],
    compare: Sequence[str] | None,
    expressions: Sequence[str],
) -> list[Comparison]:
    """Return one comparison for each of `expressions`, or else a single one."""
    columns = _resolve_tests(model, tests)
    if compare is None and not expressions:
        names = [_describe_column(model, column) for column in columns]
        return [Comparison(np.eye(len(model.names))[columns], names)]
    if compare is not None and expressions:
        raise ValueError("give either compare or contrast, not both")

    terms = {model.terms[column] for column in columns}
    factor, *other_factors = [name for term in terms for name in term]
    codes, levels = model.variables[factor]
    if other_factors or levels is None or (compare is not None and len(compare) != 2):
        subject = "contrast takes the levels" if expressions else "compare takes two levels"
        raise ValueError(f"{subject} of one tested categorical column")
    # A row per level, with that level's values of the factor's columns.
    coding = model.values[np.unique(codes, return_index=True)[1]]
    coding = coding * [term == (factor,) for term in model.terms]
    if compare is not None:
        first, second = (find_level(level, levels, factor) for level in compare)
        if first == second:
            raise ValueError(f"compare names the level {first!r} twice")
        difference = coding[[levels.index(first)]] - coding[levels.index(second)]
        return [Comparison(difference, [f"{factor}: {first} vs {second}"])]
    return [
        Comparison(_parse_level_weights(text, levels)[None] @ coding, [text])
        for text in dict.fromkeys(expressions)
    ]


def build_term_contrasts(model: ModelMatrix, tests: Sequence[str]) -> Floats:
    """Return a row for every coefficient of the terms that `tests` name or belong to."""
    terms = {model.terms[column] for column in _resolve_tests(model, tests)}
    return np.eye(len(model.names))[[term in terms for term in model.terms]]


def _parse_level_weights(text: str, levels: Sequence[str]) -> Floats:
    weights = parse_contrast_expression(text, levels)
    if abs(weights.sum()) > 1e-9 * np.abs(weights).sum():
        raise ValueError(
            f"the weights of the contrast {text!r} sum to {weights.sum():.3g}, not 0, so it does "
            "not compare levels; write the mean of two levels as (A + B)/2"
        )
    return weights


def _describe_column(model: ModelMatrix, column: int) -> str:
    (factor, *other_factors), name = model.terms[column], model.names[column]
    levels, level = model.variables[factor].levels, name[len(factor) + 1 : -1]
    if other_factors or levels is None or level not in levels:
        return name
    return f"{factor}: {level} vs {levels[0]}"


def _resolve_tests(model: ModelMatrix, tests: Sequence[str]) -> list[int]:
    if not tests:
        raise ValueError("name a term of the formula to test")
    return list(dict.fromkeys(column for test in tests for column in _resolve_test(model, test)))


def _resolve_test(model: ModelMatrix, test: str) -> list[int]:
    """Return the columns of a term, or of a coefficient: group[treated] or R's grouptreated."""
    for normalise in (str, lambda text: text.replace("`", "").replace(" ", "").casefold()):
        key = normalise(test)
        matches = [
            column
            for column, term in enumerate(model.terms)
            if key in (normalise(":".join(term)), normalise(":".join(reversed(term))))
        ]
        matches = matches or [
            column
            for column, name in enumerate(model.names)
            if key in (normalise(name), normalise(name.replace("[", "").replace("]", "")))
        ]
        if len({model.terms[column] for column in matches}) == 1:
            return matches
    choices = dict.fromkeys([*map(":".join, model.terms), *model.names])
    raise ValueError(f"cannot test {test!r}; the formula has {format_name_list(list(choices), 20)}")
