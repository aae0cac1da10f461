"""A user's table, whose columns are read as text or as numbers on request."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from huberfit._tables import cells
from huberfit._utils.validation import format_name_list

SAMPLE_COLUMNS = ["IID", "sample", "sample_id", "sample id", "sampleid", "sample.id", "id"]
_UNNAMED = re.compile(r"^Unnamed: 0(\.\d+)?$")


class Table:
    """Named columns from `read_table`. Errors name the source, the line and the column.

    Attributes
    ----------
    source : str
        The path, or the name of a data frame in messages.
    columns : list of str
        The header, without a leading "#". Unnamed row names are the column "".
    """

    def __init__(
        self,
        source: str,
        names: Sequence[str],
        columns: Sequence[Any],
        lines: NDArray[np.intp] | None = None,
        decimal_comma: bool = False,
    ) -> None:
        self.source = source
        # pandas calls an unnamed column "Unnamed: 0". Each round trip through CSV adds another.
        labels = [_UNNAMED.sub("", cells.normalise_label(name)) for name in names]
        while labels[:2] == ["", ""]:
            labels, columns = labels[1:], columns[1:]
        self.columns = labels
        self._cells = dict(zip(self.columns, columns, strict=True))
        self._lines = lines
        self._decimal_comma = decimal_comma
        if repeated := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise ValueError(
                f"{source}: more than one column is named {format_name_list(repeated)}"
            )
        if not columns or not len(self):
            raise ValueError(f"{source} has a header but no rows")

    def __len__(self) -> int:
        return len(self._cells[self.columns[0]])

    def describe_cell(self, row: int, name: str | None = None) -> str:
        """Return the location of a row or a cell, as in: data.csv, line 7, column 'age'."""
        location = f"row {row + 1}" if self._lines is None else f"line {self._lines[row]}"
        return f"{self.source}, {location}" + ("" if name is None else f", column {name!r}")

    def find_column(self, *names: str) -> str | None:
        """Return the column that matches the first of `names` present, ignoring letter case."""
        for name in names:
            if name in self._cells:
                return name
            matches = self._columns_by_folded_name.get(cells.fold_name(name), [])
            if len(matches) > 1:
                raise ValueError(
                    f"{self.source}: {name!r} could mean any of {format_name_list(matches)}"
                )
            if matches:
                return matches[0]
        return None

    def require_column(self, name: str) -> str:
        """As `find_column`, but an absent column is an error that suggests others."""
        column = self.find_column(name)
        if column is None:
            suggestions = get_close_matches(name, self.columns, n=1)
            hint = (
                f"did you mean {suggestions[0]!r}?"
                if suggestions
                else f"it has {format_name_list(self.columns, 12)}"
            )
            raise ValueError(f"{self.source} has no column {name!r}; {hint}")
        return column

    def select_columns(self, texts: str | Sequence[str]) -> list[str]:
        """Resolve column names, comma-separated lists (a,b) and ranges (a-c)."""
        names: list[str] = []
        for text in [texts] if isinstance(texts, str) else map(str, texts):
            parts = (
                [text] if self.find_column(text) is not None else filter(str.strip, text.split(","))
            )
            names += [name for part in parts for name in self._expand_range(part)]
        return list(dict.fromkeys(names))

    def find_sample_column(self) -> str:
        """Return the first column in SAMPLE_COLUMNS, or else `find_id_column()`."""
        return self.find_column(*SAMPLE_COLUMNS) or self.find_id_column()

    def find_id_column(self) -> str:
        """Return the first column, or the second if the first only numbers the rows.

        R and pandas write such numbers in an unnamed column, before the user's column of IDs.
        """
        first, *others = self.columns
        if first or not others or not all(map(str.isdigit, self.get_text(first))):
            return first
        ids = self.get_text(others[0])
        is_id = not self.is_numeric(others[0]) and 2 * len(set(ids)) > len(ids)
        return others[0] if is_id else first

    def get_text(self, name: str) -> list[str]:
        """Return a column as text (01005 keeps its zero), without surrounding spaces."""
        column = self._get_array(name).cast("string")
        if column.null_count:
            column = pc.coalesce(column, cells.to_arrow([""])[0])
        return cells.normalise_labels(column)

    def parse_ids(self, name: str) -> list[str]:
        """As `get_text`, but an empty or repeated value is an error."""
        values, rows = self.get_text(name), dict[str, int]()
        if len({*values, ""}) > len(values):
            return values
        for row, value in enumerate(values):
            if not value:
                raise ValueError(f"{self.describe_cell(row, name)}: the ID is empty")
            if rows.setdefault(value, row) != row:
                first = self.describe_cell(rows[value]).removeprefix(f"{self.source}, ")
                raise ValueError(
                    f"{self.describe_cell(row, name)}: the ID {value!r} repeats {first}"
                )
        return list(rows)

    def parse_labels(self, name: str) -> list[str | None]:
        """Return a categorical column, with None where missing. Warn of near-duplicate levels."""
        values = [None if value in cells.MISSING_LABELS else value for value in self.get_text(name)]
        spellings = defaultdict(list)
        for level in filter(None, dict.fromkeys(values)):
            spellings[cells.fold_name(level).rstrip(".")].append(level)
        for similar in spellings.values():
            if len(similar) > 1:
                location = self.describe_cell(values.index(similar[1]), name)
                warnings.warn(
                    f"{location}: {format_name_list(similar)} differ only in letter case or "
                    "punctuation, and count as separate levels",
                    stacklevel=2,
                )
        return list(values)

    def is_numeric(self, name: str) -> bool:
        """Whether most values are numbers, so that any other value is an error, not a level."""
        column = self._get_array(name)
        if not pa.types.is_string(column.type):
            return True
        with suppress(pa.ArrowInvalid):
            cells.to_floats(column[:200])
            return True
        _, present = cells.select_non_missing(column[:2000])
        if not len(present):
            _, present = cells.select_non_missing(column)
        with suppress(pa.ArrowInvalid):  # much faster than the regular expression
            cells.to_floats(present)
            return True
        # Digits with grouping marks, a currency or a percentage count, so parsing reports them.
        numeric = cells.match_pattern(present, f"{cells.NUMBER}|{cells.FORMATTED_NUMBER}")
        return bool(2 * numeric.sum() >= len(numeric))

    def parse_numbers(
        self, names: str | Sequence[str], *, infinite: bool = False
    ) -> NDArray[np.float64]:
        """Parse one column to a vector, or several to a column-major matrix; NaN where missing.

        An infinite value is an error unless `infinite` allows it.
        """
        if isinstance(names, str):
            return self.parse_numbers([names], infinite=infinite)[:, 0]
        values = np.empty((len(self), len(names)), order="F")
        for index, name in enumerate(names):
            values[:, index] = self._parse_column(name)
        if not infinite and np.isinf(values).any():
            row, index = np.argwhere(np.isinf(values))[0].tolist()
            raise self._make_cell_error(row, names[index], "is not finite")
        return values

    def transpose(self) -> Table:
        """Return the table with rows and columns swapped; the first column becomes the header."""
        return _TransposedTable(self)

    @cached_property
    def _columns_by_folded_name(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.columns:
            names[cells.fold_name(name)].append(name)
        return names

    def _expand_range(self, text: str) -> list[str]:
        ends = text.split("-")
        if (
            self.find_column(text) is not None
            or len(ends) != 2
            or not all(map(self.find_column, ends))
        ):
            return [self.require_column(text)]
        first, last = sorted(self.columns.index(self.require_column(end)) for end in ends)
        return self.columns[first : last + 1]

    def _get_array(self, name: str) -> pa.Array:
        """Return a column as one array, of numbers or of strings without nulls."""
        column = self._cells[self.require_column(name)]
        if isinstance(column, pa.ChunkedArray):
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if pa.types.is_dictionary(column.type):  # `take` does not support every value type
            column = column.dictionary.cast(pa.string()).take(column.indices)
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return column
        column = column.cast(pa.string())
        return column.fill_null("") if column.null_count else column

    def _make_cell_error(self, row: int, name: str, problem: str) -> ValueError:
        return ValueError(
            f"{self.describe_cell(row, name)}: {self.get_text(name)[row]!r} {problem}"
        )

    def _parse_column(self, name: str) -> NDArray[np.float64]:
        column = self._get_array(name)
        if not self._decimal_comma:
            with suppress(pa.ArrowInvalid):
                return cells.to_floats(column)
        rows, present = cells.select_non_missing(column)
        values = np.full(len(self), np.nan)
        if not self._decimal_comma:
            with suppress(pa.ArrowInvalid):
                values[rows] = cells.to_floats(present)
                return values
        present = pc.replace_substring(present, "−", "-")
        invalid = ~cells.match_pattern(present, rf"{cells.NUMBER}|(?i)^[+-]?(inf|infinity|nan)$")
        if invalid.any():
            raise self._make_cell_error(rows[invalid.argmax()], name, "is not a number")
        self._check_decimal_marks(name, rows, present)
        values[rows] = cells.to_floats(pc.replace_substring(present, ",", "."))
        return values

    def _check_decimal_marks(self, name: str, rows: NDArray[np.intp], present: pa.Array) -> None:
        """Reject mixed decimal marks, and a mark that may be a thousands separator."""
        commas, points = (cells.match_pattern(present, re.escape(mark)) for mark in ",.")
        if commas.any() and points.any():
            rarer = min(commas, points, key=np.count_nonzero)
            raise self._make_cell_error(
                rows[rarer.argmax()], name, "has another decimal mark than the rest"
            )
        unexpected = points if self._decimal_comma else commas
        if unexpected.any() and cells.match_pattern(present, cells.THOUSANDS)[unexpected].all():
            raise self._make_cell_error(
                rows[unexpected.argmax()],
                name,
                "may have a decimal mark or a thousands separator; "
                "say which mark is decimal with --decimal, and remove thousands separators",
            )


class _TransposedTable(Table):
    def __init__(self, original: Table) -> None:
        id_column = original.find_id_column()
        header = [name for name in original.columns if name not in (id_column, "")]
        if not header:
            raise ValueError(f"{original.source} has only one column")
        text = pa.concat_arrays([original._get_array(name).cast(pa.string()) for name in header])
        starts = np.arange(len(header)) * len(original)
        columns = [text.take(cells.to_arrow_numbers(starts + row)) for row in range(len(original))]
        names, columns = (
            [id_column, *original.parse_ids(id_column)],
            [cells.to_arrow(header), *columns],
        )
        super().__init__(original.source, names, columns, decimal_comma=original._decimal_comma)
        self._original = original

    def describe_cell(self, row: int, name: str | None = None) -> str:
        index = 0 if name is None else self.columns.index(self.require_column(name))
        column = self.get_text(self.columns[0])[row]
        if index == 0:
            return f"{self.source}, column {column!r}"
        return self._original.describe_cell(index - 1, column)
