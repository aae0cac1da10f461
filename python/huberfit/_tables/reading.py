"""`read_table`, and the parsing of text tables."""

import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from huberfit._tables.cells import fold_name, match_pattern, select_non_missing, to_arrow_numbers
from huberfit._tables.files import convert_to_utf8, read_bytes
from huberfit._tables.frames import convert_workbook, read_frame, read_parquet
from huberfit._tables.layout import SPACES, Layout, find_layout
from huberfit._tables.table import Table
from huberfit._utils.validation import require_memory

MAX_LINE_BYTES = 1 << 24
MAX_COLUMNS = 1_000_000
_PARSER_BYTES_PER_COLUMN = 20_000  # Arrow aborts the process if it runs out of memory
_SUMMARY_ROWS = {"total", "totals", "grand total", "sum"}
_GEO_TABLE = rb"(?s)!series_matrix_table_begin(.*)!series_matrix_table_end"
_decimal_mark = ContextVar[str | None]("decimal_mark", default=None)

type ColumnNamer = Callable[[Sequence[str]], list[str] | None]


@contextmanager
def use_decimal_mark(mark: str | None) -> Iterator[None]:
    """Within the block, `read_table` takes this decimal mark instead of detecting it."""
    with _decimal_mark.set(mark):
        yield


def read_table(
    source: Any, name: str = "the data frame", *, name_columns: ColumnNamer | None = None
) -> Table:
    """Read a table with a header.

    Parameters
    ----------
    source : path, data frame (pandas, Polars or Arrow) or Table
        A Parquet file, the first sheet of an .xlsx workbook, or text, plain or compressed,
        separated by tabs, semicolons, commas, bars or spaces. Titles and comments above the
        header and empty rows are skipped. A data frame's index, unless it is the default 0, 1, …,
        becomes the first column.
    name : str
        The name of a data frame in messages. A file is named by its path.
    name_columns : callable, optional
        Takes the first lines of a text file, and returns column names if it has no header.
    """
    if isinstance(source, Table):
        return source
    if not isinstance(source, str | os.PathLike):
        return read_frame(source, name)
    data = read_bytes(source)
    if re.match(rb"PAR1[\x15\x19]", data):  # the magic number and a Thrift field, not a name
        return read_parquet(data, str(source))
    if data.startswith(b"PK\x03\x04"):
        return _read_text(convert_workbook(data, source), str(source), name_columns, ".")
    data = convert_to_utf8(data)
    return _read_text(data, str(source), name_columns, _decimal_mark.get())


def _read_first_lines(data: bytes, source: str) -> list[str]:
    """Return up to 200 lines, or 12 of a wide table."""
    lines: list[str] = []
    size = 0
    for line in islice(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"), 200):
        if len(line) > MAX_LINE_BYTES or _count_separators(line) >= MAX_COLUMNS:
            raise _make_limit_error(source)
        lines.append(line.rstrip("\n"))
        size += len(line)
        if size > 100_000 and len(lines) >= 12:
            break
    return lines


def _count_separators(line: str) -> int:
    return max(*map(line.count, "\t;,|"), len(line.split(maxsplit=MAX_COLUMNS)) - 1)


def _make_limit_error(source: str) -> ValueError:
    return ValueError(
        f"{source} has a line above the limit of {MAX_LINE_BYTES >> 20} MiB or {MAX_COLUMNS:,} "
        "fields; transpose the table, or save it as Parquet"
    )


def _read_text(
    data: bytes, source: str, name_columns: ColumnNamer | None, decimal_mark: str | None
) -> Table:
    if data.startswith(b"!") and (match := re.search(_GEO_TABLE, data)):
        data = b"\n" * data.count(b"\n", 0, match.start()) + match[1]
    lines = _read_first_lines(data, source)
    if name_columns and (names := name_columns(lines)):
        layout = Layout(SPACES, 0, names, decimal_comma=False)
    else:
        try:
            layout = find_layout(lines)
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from None
    if layout.separator == SPACES:
        data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
    elif b'"' in data:  # the parser recognises a quote only directly after a separator
        separator = layout.separator.encode()
        data = data.replace(separator + b' "', separator + b'"')
    if not data.endswith((b"\n", b"\r")):
        data += b"\n"
    cells, line_numbers = _parse_cells(data, layout, source)
    cells, line_numbers = _drop_empty_rows(cells, line_numbers)
    _reject_summary_row(cells, line_numbers, source)
    pairs = zip(layout.names, cells.columns, strict=True)
    named = [(name, column) for name, column in pairs if name or not _is_empty(column)]
    decimal_comma = layout.decimal_comma if decimal_mark is None else decimal_mark == ","
    return Table(source, [n for n, _ in named], [c for _, c in named], line_numbers, decimal_comma)


def _parse_cells(data: bytes, layout: Layout, source: str) -> tuple[pa.Table, Any]:
    """Return every cell below the header as text, and each row's line number."""
    description = f"reading the {len(layout.names):,} columns of {source}"
    require_memory(_PARSER_BYTES_PER_COLUMN * len(layout.names), description, "transpose the table")
    keys = [str(index) for index in range(len(layout.names))]
    skipped, ragged = [], []

    def handle_invalid_row(row: Any) -> str:
        is_comment = row.actual_columns == 1 and row.text.startswith(("#", "```"))
        if is_comment or not row.text.strip(f" \t{layout.separator}"):
            skipped.append(row.number)
            return "skip"
        ragged.append(row)
        return "error"

    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=keys,
                skip_rows=layout.header_line,
                use_threads=False,
                block_size=max(MAX_LINE_BYTES, min(2000 * len(keys), 1 << 28)),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=b'"' in data,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                check_utf8=False,
                null_values=[],  # Arrow would build a trie of its defaults for each column
            ),
        )
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise _make_limit_error(source) from None
        if not ragged:
            raise ValueError(f"cannot parse {source}: {error}") from None
        raise ValueError(
            f"{source}, line {ragged[0].number}: {ragged[0].actual_columns} fields where the "
            f"header has {len(keys)}; check for a missing field or a misplaced separator or quote "
            f"in {ragged[0].text[:60]!r}"
        ) from None
    if not len(cells):
        raise ValueError(f"{source} has a header but no rows")
    lines = layout.header_line + 1 + np.arange(len(cells) + len(skipped))
    lines = lines[~np.isin(lines, skipped)]
    if b'"' in data:
        _reject_unbalanced_quotes(cells, lines, layout.separator, source)
    return cells, lines


def _reject_unbalanced_quotes(cells: pa.Table, lines: Any, separator: str, source: str) -> None:
    """A quote that opens by accident puts the rows up to the next quote into one cell."""
    for column in cells.columns:
        for row in np.flatnonzero(match_pattern(column.combine_chunks(), "[\r\n]")).tolist():
            cell = column[row].as_py()
            is_unclosed = row == len(cells) - 1 and cell.endswith(("\r", "\n"))
            if is_unclosed or cell.count(separator) >= cells.num_columns - 1:
                raise ValueError(
                    f"{source}, line {lines[row]}: a quote is never closed on its line, so one "
                    "cell would hold the following rows; remove the quote, or double it inside a "
                    "quoted cell"
                )


def _is_empty(column: pa.ChunkedArray) -> bool:
    return not len(select_non_missing(column.combine_chunks())[0])


def _drop_empty_rows(cells: pa.Table, lines: Any) -> tuple[pa.Table, Any]:
    empty = np.arange(len(cells))
    for column in cells.columns:
        text = column if len(empty) == len(cells) else column.take(to_arrow_numbers(empty))
        lengths = pc.binary_length(pc.utf8_trim_whitespace(text)).combine_chunks()
        empty = empty[np.from_dlpack(lengths) == 0]
        if not len(empty):
            return cells, lines
    selected = np.delete(np.arange(len(cells)), empty)
    return cells.take(to_arrow_numbers(selected)), lines[selected]


def _reject_summary_row(cells: pa.Table, lines: Any, source: str) -> None:
    if not len(cells):
        return
    last = cells.column(0)[-1].as_py()
    if (
        fold_name(last).rstrip(":") in _SUMMARY_ROWS
        and cells.column(0).to_pylist().count(last) == 1
    ):
        raise ValueError(
            f"{source}, line {lines[-1]}: {last!r} looks like a row of totals; "
            "delete it, or rename it if it is data"
        )
