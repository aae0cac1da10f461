"""The samples of an analysis: joined by ID, selected, and summed over cells."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe

from huberfit._formula.model_matrix import ModelMatrix, build_model_matrix
from huberfit._formula.parser import Formula, parse_formula
from huberfit._formula.variables import Variable, find_level
from huberfit._tables import Table, join_samples, read_table, select_complete_rows
from huberfit._tables.cells import fold_name
from huberfit._utils.arrays import MatrixLike
from huberfit._utils.validation import format_name_list
from huberfit.genomics.expression.matrix import (
    ExpressionMatrix,
    RowIndices,
    open_anndata,
    read_anndata_matrix,
    read_table_matrix,
)


@dataclass(frozen=True)
class Study:
    genes: list[str]
    samples: list[str]
    values: MatrixLike  # samples × genes, or cells × genes until they are summed
    sample_of_cell: RowIndices | None
    model: ModelMatrix
    blocks: list[int]  # each sample's block index; empty without blocks


@dataclass(frozen=True)
class _SampleAnnotations:
    """A table of annotations, and its row for each row of the matrix that is in use."""

    table: Table
    source_frame: Any
    rows: RowIndices

    def get_labels(self, name: str) -> list[str | None]:
        labels = self.table.parse_labels(name)
        return [labels[row] for row in self.rows]

    def build_variable(self, name: str, categorical: bool, reference: str | None) -> Variable:
        dtypes = self.source_frame.dtypes if is_pandas_like_dataframe(self.source_frame) else {}
        declared_levels = [
            str(level).strip() for level in getattr(dtypes.get(name), "categories", [])
        ]
        numeric = self.table.is_numeric(name)
        if numeric and not (categorical or declared_levels or reference is not None):
            return Variable(self.table.parse_numbers(name)[self.rows], None)
        labels = self.get_labels(name)
        levels = sorted(
            {label for label in labels if label is not None}, key=_compute_level_sort_key
        )
        if not (categorical or declared_levels):
            _reject_inconsistent_spellings(levels, name)
        declared_order = {level: index for index, level in enumerate(declared_levels)}
        levels.sort(key=lambda level: declared_order.get(level, len(declared_order)))
        if reference is not None:
            first = find_level(reference, levels, name)
            levels.sort(key=lambda level: level != first)
        codes: dict[str | None, float] = {level: code for code, level in enumerate(levels)}
        return Variable(np.array([codes.get(label, np.nan) for label in labels], float), levels)


def _reject_inconsistent_spellings(levels: list[str], name: str) -> None:
    """Reject levels that differ only in case or punctuation: a typo would add a group."""
    level_by_folded_name: dict[str, str] = {}
    for level in levels:
        if (other := level_by_folded_name.setdefault(fold_name(level).rstrip("."), level)) != level:
            raise ValueError(
                f"{name} has both {other!r} and {level!r}: use one spelling, or write "
                f"factor({name}) in the formula to treat them as two levels"
            )


def _compute_level_sort_key(level: str) -> tuple[int, str, str]:
    """Case-insensitive alphabetical order, with integers first and ordered by value."""
    return (len(level) if level.isdigit() else 1 << 30, level.casefold(), level)


def load_study(
    expression: Any,
    samples: Any,
    formula: str,
    keep: Mapping[str, Sequence[str]],
    reference: Mapping[str, str],
    pseudobulk: Sequence[str],
    layer: str | None,
    block: str | None,
) -> Study:
    matrix, rows, annotations = _join_inputs(expression, samples, pseudobulk, layer)
    if not matrix.genes:
        raise ValueError(f"{matrix.source} has no genes")
    parsed = parse_formula(formula, annotations[0].table)
    references = {
        annotations[0].table.require_column(name): level for name, level in reference.items()
    }
    if unused := [name for name in references if name not in parsed.columns]:
        raise ValueError(
            f"a reference level is given for {format_name_list(unused)}, not in the formula"
        )
    variables = {
        name: annotations[0].build_variable(name, name in parsed.factors, references.get(name))
        for name in parsed.columns
    }
    if block is not None:
        block_annotations = _find_annotations(block, annotations)
        block = block_annotations.table.require_column(block)
        if block in variables:
            raise ValueError(f"{block} cannot be both the block and a column of the formula")
        variables[block] = block_annotations.build_variable(block, True, None)
    ids = [str(row + 1) if matrix.samples is None else matrix.samples[row] for row in rows]
    groups = {name: _find_annotations(name, annotations).get_labels(name) for name in pseudobulk}

    missing = {name: np.isnan(variable.values) for name, variable in variables.items()}
    missing |= {name: np.array([v is None for v in labels]) for name, labels in groups.items()}
    used_rows = _select_samples(keep, annotations)
    missing = {name: is_missing[used_rows] for name, is_missing in missing.items()}
    used_ids = [ids[row] for row in used_rows]
    used_rows = used_rows[
        select_complete_rows(missing, len(used_ids), lambda row: f"sample {used_ids[row]!r}")
    ]
    values = matrix.read_rows(rows[used_rows])
    ids, sample_of_cell = [ids[row] for row in used_rows], None
    if groups:
        ids, sample_of_cell, used_rows = _group_cells(groups, used_rows, variables)
    variables = {name: variable.take(used_rows) for name, variable in variables.items()}
    blocks = [] if block is None else variables.pop(block).values.astype(int).tolist()
    model = _build_model(parsed, variables)
    return Study(matrix.genes, ids, values, sample_of_cell, model, blocks)


def _build_model(formula: Formula, variables: Mapping[str, Variable]) -> ModelMatrix:
    if not formula.terms:
        raise ValueError("the formula names no column of the sample table")
    # `0 + group` spans the same space as `group`, so it is coded identically.
    has_factor = any((name,) in formula.terms for name, v in variables.items() if v.levels)
    formula = formula._replace(intercept=formula.intercept or has_factor)
    model = build_model_matrix(formula, variables)
    term, count = Counter(model.terms).most_common(1)[0]
    if count > 1 and count >= len(model.values) - 1:
        raise ValueError(
            f"{':'.join(term)} needs {count} coefficients, which leaves no replicates among "
            f"{len(model.values)} samples"
        )
    return model


def _join_inputs(
    expression: Any, samples: Any, pseudobulk: Sequence[str], layer: str | None
) -> tuple[ExpressionMatrix, RowIndices, list[_SampleAnnotations]]:
    """The matrix, its rows that are in the sample table, and that table followed by `obs`."""
    anndata = open_anndata(expression)
    if anndata is None and (layer is not None or samples is None):
        raise ValueError("only AnnData (.h5ad) has layers, or a default sample table")
    if _is_range_index(getattr(expression, "columns", None)) and _is_range_index(
        getattr(samples, "index", None)
    ):
        samples = samples.rename_axis("sample")
    table = None if samples is None else read_table(samples, "the sample table")
    if anndata is None:
        assert table is not None
        known_ids = {*table.get_text(table.find_sample_column()), *table.get_text(table.columns[0])}
        matrix = read_table_matrix(expression, known_ids)
        rows, table_rows = _match_samples(matrix, matrix.samples, table)
        return matrix, rows, [_SampleAnnotations(table, samples, table_rows)]

    matrix = read_anndata_matrix(anndata, layer)
    cells = read_table(anndata.obs, "the AnnData's obs")
    rows, annotations = np.arange(matrix.sample_count), []
    if table is not None:
        ids = matrix.samples or []
        if pseudobulk and set(ids).isdisjoint(table.get_text(table.find_sample_column())):
            ids = cells.get_text(pseudobulk[0])  # the table has a row per donor, not per cell
        rows, table_rows = _match_samples(
            matrix, ids, table, allow_repeats=ids is not matrix.samples
        )
        annotations.append(_SampleAnnotations(table, samples, table_rows))
    return matrix, rows, [*annotations, _SampleAnnotations(cells, anndata.obs, rows)]


def _is_range_index(labels: Any) -> bool:
    """Whether `labels` is pandas's default index, which then serves as the sample IDs."""
    return hasattr(labels, "step")


def _match_samples(
    matrix: ExpressionMatrix, ids: list[str] | None, table: Table, allow_repeats: bool = False
) -> tuple[RowIndices, RowIndices]:
    """Rows of the matrix, and the table's row for each."""
    if ids is None:
        if matrix.sample_count != len(table):
            raise ValueError(
                f"the matrix has {matrix.sample_count} columns and no sample IDs, but "
                f"{table.source} has {len(table)} rows; expected one row per column"
            )
        return np.arange(matrix.sample_count), np.arange(matrix.sample_count)
    columns = [table.find_sample_column(), table.columns[0]]
    column = next((c for c in columns if not set(ids).isdisjoint(table.get_text(c))), columns[0])
    join_ids = dict.fromkeys(ids) if allow_repeats else ids
    join = join_samples({matrix.source: join_ids, table.source: table.parse_ids(column)})
    table_row = dict(zip(join.ids, join.rows[table.source], strict=True))
    rows = [row for row, name in enumerate(ids) if name in table_row]
    return np.array(rows), np.array([table_row[ids[row]] for row in rows])


def _find_annotations(name: str, annotations: list[_SampleAnnotations]) -> _SampleAnnotations:
    return next(
        (annotation for annotation in annotations if annotation.table.find_column(name)),
        annotations[0],
    )


def _select_samples(
    keep: Mapping[str, Sequence[str]], annotations: list[_SampleAnnotations]
) -> RowIndices:
    selected = np.ones(len(annotations[0].rows), bool)
    for name, requested_levels in keep.items():
        labels = _find_annotations(name, annotations).get_labels(name)
        levels, matched_levels = sorted(set(filter(None, labels))), set()
        for text in map(str, requested_levels):
            is_pattern = text.endswith("*") and text not in levels
            matches = [level for level in levels if is_pattern and level.startswith(text[:-1])]
            matched_levels.update(matches or [find_level(text, levels, name)])
        selected &= [label in matched_levels for label in labels]
    if not selected.any():
        raise ValueError(
            f"no sample matches the keep filters on all of {format_name_list(list(keep))}"
        )
    return np.flatnonzero(selected)


def _group_cells(
    groups: Mapping[str, list[str | None]], used_rows: RowIndices, variables: Mapping[str, Variable]
) -> tuple[list[str], RowIndices, RowIndices]:
    """The pseudobulk sample names, each used cell's sample index, and one cell per sample."""
    keys = np.array([[labels[row] for labels in groups.values()] for row in used_rows])
    distinct, first, sample_of_cell = np.unique(keys, True, True, axis=0)
    names, sample_of_cell = ["/".join(key) for key in distinct], sample_of_cell.ravel()
    for name, variable in variables.items():
        differs = variable.values[used_rows] != variable.values[used_rows[first]][sample_of_cell]
        if differs.any():
            raise ValueError(
                f"{name} varies among the cells of {names[sample_of_cell[differs.argmax()]]!r}; "
                "add it to pseudobulk, or remove it from the formula"
            )
    return names, sample_of_cell, used_rows[first]
