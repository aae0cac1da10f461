"""Detecting the header line and the field separator of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from huberfit._tables.cells import (
    MISSING_NUMBERS,
    has_decimal_comma,
    has_thousands_points,
    is_number,
)

SPACES = " "  # any run of spaces and tabs
_MAX_INSPECTED_CELLS = 200  # of each row


@dataclass(frozen=True)
class Layout:
    separator: str
    header_line: int  # the last line of the header, counted from 1; 0 if there is no header
    names: list[str]
    decimal_comma: bool


class _Row(NamedTuple):
    line: int
    cells: list[str]
    is_prose: bool  # starts with "# " or "##", unlike the header "#FID IID"

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")

    @property
    def has_decimals(self) -> bool:
        return any(
            is_number(cell) and not cell.isdigit() for cell in self.cells[:_MAX_INSPECTED_CELLS]
        )

    @property
    def non_empty_count(self) -> int:
        return len(self.cells) - self.cells.count("")


def find_layout(lines: Sequence[str]) -> Layout:
    """Detect the layout from the first `lines` of a file."""
    first_error = None
    for separator in _rank_separators(lines):
        try:
            return _build_layout(_split_rows(lines, separator), separator)
        except ValueError as error:
            first_error = first_error or error
    if first_error:
        raise first_error
    return _build_layout(_split_rows(lines, "\t"), "\t")


def _split_rows(lines: Sequence[str], separator: str) -> list[_Row]:
    texts = (" ".join(line.split()) if separator == SPACES else line for line in lines)
    texts = ("#" + text[2:] if text.startswith("# ") else text for text in texts)
    rows, line_number = list[_Row](), 0
    for text in texts:
        is_prose = lines[line_number].startswith(("# ", "##"))
        if '"' in text and not text.startswith("##"):
            # A quoted name may continue on the next lines.
            is_below_header = any(row.non_empty_count > 1 for row in rows)
            records = (part + "\n" for part in chain([text], () if is_below_header else texts))
            reader = csv.reader(records, delimiter=separator, skipinitialspace=True)
            try:
                cells, line_number = next(reader), line_number + reader.line_num
            except csv.Error:  # a field above the module's size limit
                cells, line_number = [text], line_number + reader.line_num
        else:
            cells, line_number = text.split(separator), line_number + 1
        rows.append(_Row(line_number, [cell.strip() for cell in cells], is_prose))
    return [row for row in rows if row.non_empty_count]


def _find_modal_width(rows: list[_Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if not row.is_comment)
    widths = widths or Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _rank_separators(lines: Sequence[str]) -> list[str]:
    """Sort the separators by their number of rows of modal width; spaces come last."""
    # PLINK's tables are separated by any whitespace, so FID⇥IID⇥age sex has four columns.
    has_plink_header = bool(lines) and re.fullmatch(r"#?(FID\s+)?IID\s[^,;|]*", lines[0])
    if has_plink_header and len({len(line.split()) for line in lines if line.strip()}) == 1:
        return [SPACES]
    row_counts = {}
    for separator in ["\t", ";", ",", "|", SPACES]:
        if any(separator in line for line in lines):
            rows = _split_rows(lines, separator)
            if (width := _find_modal_width(rows)) > 1:
                row_counts[separator] = sum(len(row.cells) == width for row in rows)
    return sorted(row_counts, key=lambda separator: (separator == SPACES, -row_counts[separator]))


def _has_numeric_column_label(row: _Row, below: list[_Row]) -> bool:
    """Whether `row` has text above a mostly numeric column, as only a header does."""
    for index, cell in enumerate(row.cells[:_MAX_INSPECTED_CELLS]):
        if cell not in MISSING_NUMBERS and not is_number(cell):
            column = [other.cells[index] for other in below if len(other.cells) > index]
            if 2 * sum(map(is_number, column)) > len(column):
                return True
    return False


def _parse_header(row: _Row, below: list[_Row], width: int) -> list[str] | None:
    """Return the column names if `row` is the header, or None for a title or a comment."""
    names, body = list(row.cells), [other.cells for other in below if len(other.cells) == width]
    if len(names) > width and not any(names[width:]):
        names = names[:width]
    if len(names) not in (width - 1, width):
        return None
    header_follows = bool(below) and len(below[0].cells) == width and not below[0].has_decimals
    header_follows = header_follows and _has_numeric_column_label(below[0], below[1:])
    if row.is_comment and below:
        is_all_text = not any(is_number(cell) for other in body for cell in other)
        # "#chr start end" is a header, even if the first row has text in a numeric column.
        is_superseded = header_follows and (row.is_prose or not any(map(is_number, below[0].cells)))
        if below[0].is_comment or is_superseded or (row.is_prose and is_all_text):
            return None
    if len(names) == width - 1:
        if body and not any(cells[-1] for cells in body):
            names = [*names, ""]  # the rows end with a separator
        elif body and below[0].line == row.line + 1 and not (header_follows or row.is_comment):
            _check_row_names(row, [cells[0] for cells in body])
            names = ["", *names]  # R writes no name for the column of row names
        else:
            return None
    # Spreadsheets pad a title to the table's width.
    unnamed = (index for index in range(1, width) if not names[index])
    if any(cells[index] for index in unnamed for cells in body):
        return None
    is_title = header_follows and below[0].line > row.line + 1
    return None if is_title else names


def _check_row_names(header: _Row, row_names: list[str]) -> None:
    """Raise ValueError unless the extra first field of each row can be a row name."""
    has_decimals = any(is_number(name) and not name.isdigit() for name in row_names)
    if has_decimals or len(set(row_names)) < len(row_names):
        raise ValueError(
            f"line {header.line} names {len(header.cells)} columns, but the rows have one field "
            f"more, which holds values such as {row_names[0][:60]!r} and not row names; "
            "name each column"
        )


def _check_is_header(row: _Row, above: list[_Row], below: list[_Row]) -> None:
    """Raise ValueError if `row` holds data and not column names."""
    if row.is_comment or not any(map(is_number, row.cells)):
        return
    if _has_numeric_column_label(row, below) and not (above and row.has_decimals):
        return
    for other in reversed(above):
        word_count = len(re.split(r"[\s,;|]+", " ".join(other.cells).strip()))
        is_header_like = word_count == len(row.cells) and other.line == row.line - 1
        if is_header_like or (
            not other.is_comment and other.non_empty_count > max(len(row.cells) // 2, 1)
        ):
            raise ValueError(
                f"line {other.line} names {other.non_empty_count} columns, but line {row.line} has "
                f"{len(row.cells)} fields; name each column, and use one separator throughout"
            )
    if row.has_decimals:
        raise ValueError(
            f"line {row.line} holds numbers, not column names; add a header line that names "
            "each column"
        )


def _build_layout(rows: list[_Row], separator: str) -> Layout:
    if not rows:
        raise ValueError("the file is empty")
    width = _find_modal_width(rows)
    for index, row in enumerate(rows):
        below = rows[index + 1 :]
        if names := _parse_header(row, below, width):
            if len(row.cells) >= width:
                _check_is_header(row, rows[:index], below)
            body = [
                other.cells[:_MAX_INSPECTED_CELLS] for other in below if len(other.cells) == width
            ]
            decimal_comma = has_decimal_comma(chain(*body)) or has_thousands_points(body)
            names[0] = names[0].lstrip("# ") or names[0]
            return Layout(separator, row.line, names, decimal_comma)
    raise ValueError(f"no header line names all {width} columns")
