"""Contrasts in every documented form."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list


def parse_hypothesis(
    test: Any, contrast: Any, names: Sequence[Any], fit_intercept: bool
) -> Floats | None:
    """Return C in C·β = 0 for `fit_many`'s `test` or `contrast`; None if both are None.

    Rows that depend on earlier ones are dropped.
    """
    if test is not None and contrast is not None:
        raise ValueError("give either test or contrast, not both")
    if test is not None:
        contrast = np.eye(len(names))[resolve_columns(test, names, "test")]
    if contrast is None:
        return None
    contrasts = resolve_contrast(contrast, names, fit_intercept)
    reduced, independent_rows = contrasts.copy(), []
    for index, row in enumerate(reduced):  # Gaussian elimination
        row[np.abs(row) <= 1e-12 * np.abs(contrasts[index]).max()] = 0
        if row.any():
            independent_rows.append(index)
            pivot = np.abs(row).argmax()
            reduced[index + 1 :] -= np.outer(reduced[index + 1 :, pivot], row / row[pivot])
    if not independent_rows:
        raise ValueError("the test is empty: it names no column, or its contrast is all zero")
    return contrasts[independent_rows]


def resolve_columns(columns: Any, names: Sequence[Any], parameter: str = "columns") -> list[int]:
    """Convert a column index or name, or an iterable of them, to non-negative indices.

    `names` are X's column names, and `parameter` is the argument's name in error messages.
    """
    is_sequence = np.iterable(columns) and not isinstance(columns, str)
    names = list(names)
    return [
        _resolve_column(column, names, parameter)
        for column in (columns if is_sequence else [columns])
    ]


def resolve_contrast(contrast: Any, names: Sequence[Any], has_intercept: bool) -> Floats:
    """Convert `contrast` to a matrix with one column per coefficient, the intercept first.

    `contrast` is a name; a dict, series or data frame of weights by name; a list of those; or an
    array with or without the intercept's column. `names` are X's column names; with
    `has_intercept`, the name "intercept" is also valid.
    """
    coef_names = ["intercept"] * has_intercept + list(names)
    items = list(contrast) if np.iterable(contrast) and not _is_named(contrast) else [contrast]
    if items and all(map(_is_named, items)):
        matrix = np.vstack([_resolve_named_weights(item, coef_names) for item in items])
    else:
        try:
            matrix = np.array(contrast, dtype=np.float64, ndmin=2)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"contrast must be names, dicts of weights by name or an array, not {contrast!r}"
            ) from error
        if np.ndim(contrast) not in (1, 2) or matrix.shape[1] not in (len(names), len(coef_names)):
            raise ValueError(
                f"contrast has shape {np.shape(contrast)}; each of its rows needs a weight for "
                f"each of X's {len(names)} columns"
            )
        matrix = np.pad(matrix, [(0, 0), (len(coef_names) - matrix.shape[1], 0)])
    if not np.isfinite(matrix).all():
        raise ValueError("contrast has NaN or infinity")
    return matrix


def _resolve_column(column: object, names: list[Any], parameter: str) -> int:
    if isinstance(column, Integral) and not isinstance(column, bool):
        if not -len(names) <= int(column) < len(names):
            raise ValueError(f"{parameter} names column {column}, but X has {len(names)} columns")
        return int(column) % len(names)
    if not isinstance(column, str) or names.count(column) != 1:
        raise ValueError(
            f"{parameter} {column!r} is neither an index nor the name of exactly one of "
            + format_name_list(names, 20)
        )
    return names.index(column)


def _is_named(contrast: Any) -> bool:
    """Whether `contrast` is a name, or a mapping whose keys are all names."""
    keys = list(contrast.keys()) if hasattr(contrast, "keys") else [contrast]
    return bool(keys) and all(isinstance(key, str) for key in keys)


def _resolve_named_weights(contrast: Any, names: list[Any]) -> Floats:
    weights_by_name = {contrast: 1.0} if isinstance(contrast, str) else dict(contrast)
    weights = np.column_stack(list(weights_by_name.values()))
    matrix = np.zeros((len(weights), len(names)))
    matrix[:, resolve_columns(weights_by_name, names, "contrast")] = weights
    return matrix
