"""Classifying the text of a cell as a number, a missing value or a label."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# "none" and "null" are common level names, so they mean missing only among numbers.
MISSING_LABELS = {"", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL"}
MISSING_NUMBERS = MISSING_LABELS | {"na", "Na", "null", "None", "none", "NONE"}

NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
FORMATTED_NUMBER = r"^[-−+(]?[$€£]?(\d{1,3}([,.'’\pZ]\d{3})+|\d+)([.,]\d+)?\pZ?[%€]?[-)]?$"
THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 and 1.234 are ambiguous
FORMULA = r"[=@\t\r]|[+-]."  # prefixes that a spreadsheet evaluates


def is_number(cell: str) -> bool:
    return re.match(NUMBER, cell) is not None


def has_decimal_comma(cells: Iterable[str]) -> bool:
    """Whether some number has a comma that cannot be a thousands separator."""
    return any("," in c and is_number(c) and not re.match(THOUSANDS, c) for c in cells)


def has_thousands_points(rows: Sequence[Sequence[str]]) -> bool:
    """Whether a column has 1.346 beside 681, and no number has a point that must be decimal."""
    with_point = (cell for row in rows for cell in row if "." in cell and is_number(cell))
    if not all(re.match(THOUSANDS, cell) for cell in with_point):
        return False
    return any(
        any(re.fullmatch(r"[1-9]\.\d{3}", cell) for cell in column)
        and any(re.fullmatch(r"[1-9]\d\d", cell) for cell in column)
        for column in zip(*rows, strict=False)
    )


def normalise_label(cell: str) -> str:
    """Strip whitespace, and the apostrophe that escapes a formula prefix for spreadsheets."""
    cell = unicodedata.normalize("NFC", cell.strip())
    return cell[1:] if cell[:1] == "'" and re.match(FORMULA, cell[1:]) else cell


def normalise_labels(column: pa.Array) -> list[str]:
    """Apply `normalise_label` to each cell, calling it only on those that it may change."""
    texts: list[str] = column.to_pylist()
    for row in np.flatnonzero(match_pattern(column, "^[' ]| $|[^ -~]")).tolist():
        texts[row] = normalise_label(texts[row])
    return texts


def fold_name(name: str) -> str:
    """Return a key that ignores letter case, character width and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().lstrip("#").split())


# pa.array and to_numpy import pandas, which takes longer than reading most tables.


def to_arrow(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    data = pa.py_buffer(b"".join(encoded))
    return pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), data)


def to_arrow_numbers(values: NDArray[Any]) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_floats(column: pa.Array) -> NDArray[np.float64]:
    """Raises pa.ArrowInvalid unless every cell is a number or null."""
    column = column.cast(pa.float64(), safe=False)
    if column.null_count:
        return np.asarray(column.to_numpy(zero_copy_only=False))
    return np.asarray(np.from_dlpack(column))


def to_booleans(column: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(np.from_dlpack(column.cast(pa.uint8()))).view(np.bool_)


_MISSING = to_arrow(sorted(MISSING_NUMBERS))


def select_non_missing(column: pa.Array) -> tuple[NDArray[np.intp], pa.Array]:
    """Return the indices and trimmed text of the cells that are not in MISSING_NUMBERS."""
    column = pc.utf8_trim_whitespace(column)
    present = pc.invert(pc.is_in(column, value_set=_MISSING))
    return np.flatnonzero(to_booleans(present)), column.filter(present)


def match_pattern(column: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return to_booleans(pc.match_substring_regex(column, pattern))
