"""An expression matrix from a table, an array or AnnData."""

import os
import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe
from numpy.typing import NDArray

from huberfit._tables import find_sample_axis, read_table
from huberfit._utils.arrays import MatrixLike
from huberfit._utils.extras import require_extra
from huberfit._utils.validation import format_name_list

type RowIndices = NDArray[np.intp]


@dataclass(frozen=True)
class ExpressionMatrix:
    source: str
    genes: list[str]
    samples: list[str] | None  # None if they have no IDs
    sample_count: int
    read_rows: Callable[[RowIndices], MatrixLike]  # the given samples × genes, dense or sparse


def open_anndata(expression: Any) -> Any:
    """The AnnData object that `expression` is or names, or None."""
    if hasattr(expression, "obs_names"):
        return expression
    if not isinstance(expression, str | os.PathLike) or Path(expression).suffix.lower() != ".h5ad":
        return None
    with require_extra("genomics"):
        import anndata

    try:
        with warnings.catch_warnings(action="ignore"):  # one warning per element in an old format
            return anndata.read_h5ad(expression)
    except FileNotFoundError:
        raise
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(
            f"{expression} is truncated, or is not an AnnData file: {error}"
        ) from error


def read_anndata_matrix(data: Any, layer: str | None) -> ExpressionMatrix:
    layers = ({} if data.raw is None else {"raw": data.raw.X}) | dict(data.layers)
    values = data.X if layer is None else layers.get(layer)
    if values is None:
        raise ValueError(
            f"the AnnData has no {'X' if layer is None else f'layer {layer!r}'}; "
            f"its layers are {format_name_list(list(layers)) or 'none'}"
        )
    genes = (data.raw if layer == "raw" and layer not in data.layers else data).var_names
    samples = list(map(str, data.obs_names))
    values = _load_into_memory(values)
    return ExpressionMatrix(
        "the AnnData", list(map(str, genes)), samples, len(samples), lambda rows: values[rows]
    )


def read_table_matrix(expression: Any, known_samples: Collection[str]) -> ExpressionMatrix:
    """Genes in rows, unless the ID column matches more of the `known_samples` than the header."""
    if not isinstance(expression, str | os.PathLike) and not is_into_dataframe(expression):
        values = _load_into_memory(expression).T
        if values.ndim != 2:
            raise ValueError("the expression matrix must have two dimensions, genes × samples")
        genes = list(map(str, range(values.shape[1])))
        return ExpressionMatrix("the matrix", genes, None, values.shape[0], lambda r: values[r])

    table = read_table(expression, "the expression matrix")
    columns = table.columns[table.columns.index(table.find_id_column()) :]
    id_candidates = [name for name in columns if name not in known_samples]
    if columns[0] in known_samples:
        id_candidates = [name for name in id_candidates if not table.is_numeric(name)]
    if id_candidates:
        row_ids = table.get_text(id_candidates[0])
    elif is_into_dataframe(expression):
        row_ids = list(map(str, range(len(table))))
    else:
        raise ValueError(f"{table.source} has no column of gene IDs")
    column_ids = [name for name in columns if name not in id_candidates[:1]]
    if find_sample_axis(known_samples, row_ids, column_ids) == 0:
        return ExpressionMatrix(
            table.source,
            column_ids,
            row_ids,
            len(row_ids),
            lambda r: table.parse_numbers(column_ids, infinite=True)[r],
        )
    return ExpressionMatrix(
        table.source,
        row_ids,
        column_ids,
        len(column_ids),
        lambda rows: table.parse_numbers([column_ids[row] for row in rows], infinite=True).T,
    )


def _load_into_memory(values: Any) -> MatrixLike:
    values = values.to_memory() if hasattr(values, "to_memory") else values
    if not hasattr(values, "tocsr"):
        return np.asarray(values)
    from scipy.sparse import csr_array

    return csr_array(values)
