"""The matrix of covariates, from one or more tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._formula.encoding import (
    Predictor,
    encode_predictors,
    is_identifier,
    is_missing,
    read_columns,
)
from huberfit._tables import Table, select_complete_rows
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list
from huberfit.genomics.samples.sample_table import SampleTable

_PLINK_MISSING_LEVEL = "NONE"

type Names = str | Sequence[str] | None
type _Columns = dict[str, NDArray[np.generic]]


class Covariates(NamedTuple):
    rows: NDArray[np.intp]  # the joined samples that have every covariate
    matrix: Floats
    names: list[str]


def encode_covariates(
    sources: Sequence[tuple[SampleTable, NDArray[np.intp]]],
    ids: list[str],
    names: Names,
    categorical: Names,
    minus_nine_is_missing: bool,
) -> Covariates:
    """Encode the columns `names` (by default all). Each source has its rows for the `ids`."""
    if not sources:
        if names or categorical:
            raise ValueError("covariates are named, but there is no table of covariates")
        return Covariates(np.arange(len(ids)), np.empty((len(ids), 0)), [])
    header = _merge_headers([source for source, _ in sources])
    selected = header.select_columns(names) if names else None
    declared = set(header.select_columns(categorical or ()))
    parts = []
    for source, rows in sources:
        available = source.list_value_columns() if sources[1:] or not selected else selected
        used = available if selected is None else [n for n in selected if n in available]
        columns = _read_values(source, used, declared, rows, minus_nine_is_missing)
        parts.append((source.table, columns, rows))

    missing = {n: is_missing(v[rows]) for _, columns, rows in parts for n, v in columns.items()}
    complete = select_complete_rows(missing, len(ids), lambda row: f"sample {ids[row]!r}")
    matrices, terms = [], []
    for table, columns, rows in parts:
        predictors = [
            _make_predictor(table, name, values[rows[complete]]) for name, values in columns.items()
        ]
        matrices.append(encode_predictors(table, columns, predictors, rows[complete]))
        terms += [term for predictor in predictors for term in predictor.terms]
    return Covariates(complete, np.hstack(matrices) if matrices[1:] else matrices[0], terms)


def _merge_headers(sources: list[SampleTable]) -> Table:
    """Return a table in which to look up names. A name in two sources is an error."""
    if len(sources) == 1:
        return sources[0].table
    names = [name for source in sources for name in source.list_value_columns()]
    return Table(" and ".join(source.table.source for source in sources), names, [[0]] * len(names))


def _read_values(
    source: SampleTable,
    names: list[str],
    categorical: set[str],
    rows: NDArray[np.intp],
    minus_nine_is_missing: bool,
) -> _Columns:
    table = source.table
    numeric = [name for name in names if name not in categorical and table.is_numeric(name)]
    try:
        numbers = table.parse_numbers(numeric)
    except ValueError as error:
        raise ValueError(f"{error}; if the column holds labels, use --categorical") from None
    if minus_nine_is_missing:
        numbers[rows] = source.mask_plink_missing(numbers[rows], numeric)
    columns: _Columns = dict(zip(numeric, numbers.T, strict=True))
    text_names = [name for name in names if name not in columns]
    missing_levels = [_PLINK_MISSING_LEVEL, *["-9"] * minus_nine_is_missing]
    for name, labels in read_columns(table, text_names, text_names).items():
        for level in missing_levels if source.kind == "file" else ():
            labels[labels == level] = np.array(None)
        columns[name] = labels
    return {name: columns[name] for name in names}


def _make_predictor(table: Table, name: str, values: NDArray[np.generic]) -> Predictor:
    if values.dtype != object:
        return Predictor(name)
    levels = sorted(set(values.tolist()))
    if is_identifier(values):
        raise ValueError(
            f"{table.source}: the covariate {name!r} has {len(levels)} different labels "
            f"({format_name_list(levels, 3)}) for {len(values)} samples; remove it, or correct "
            "its numbers"
        )
    # A single level keeps its indicator, so that it is reported as constant.
    return Predictor(name, levels, levels[0] if len(levels) > 1 else None)
