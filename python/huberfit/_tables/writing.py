"""Tables as text or Parquet, with text escaped so that spreadsheets do not evaluate it."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from huberfit._tables import bgzip, cells
from huberfit._utils.output_files import PathLike, open_output

_CELLS_PER_BLOCK = 1 << 20

Bytes = bytes | NDArray[np.uint8]


class TableFormat(NamedTuple):
    parquet: bool
    separator: str
    compressed: bool

    @classmethod
    def from_path(cls, path: PathLike) -> TableFormat:
        """Select .parquet, .csv, or else tab-separated text; .gz or .bgz compresses text."""
        name = Path(path).name.lower()
        separator = "," if name.endswith((".csv", ".csv.gz", ".csv.bgz")) else "\t"
        return cls(name.endswith(".parquet"), separator, name.endswith((".gz", ".bgz")))

    def encode_block(self, text: Bytes) -> Any:
        """Encode a block of text. A file is its blocks, followed by `end_marker`."""
        return bgzip.compress_members(text) if self.compressed else text

    @property
    def end_marker(self) -> bytes:
        return bgzip.EOF_MARKER if self.compressed else b""


def write_table(columns: Any, path: PathLike) -> None:
    """Write a data frame (without its index), an Arrow table or a dict of columns.

    The suffix selects the format, and "-" is standard output.
    """
    table, table_format = _to_arrow_table(columns), TableFormat.from_path(path)
    with open_output(path) as file:
        if table_format.parquet:
            import pyarrow.parquet as pq

            pq.write_table(table, file)
        else:
            blocks = _iter_text_blocks(table, table_format.separator)
            file.writelines(map(table_format.encode_block, blocks))
            file.write(table_format.end_marker)


def format_rows(columns: Any, *, header: bool = True, separator: str = "\t") -> bytes:
    """Return the text that `write_table` writes, for output that is assembled from blocks."""
    return b"".join(_iter_text_blocks(_to_arrow_table(columns), separator, header))


def _to_arrow_table(columns: Any) -> pa.Table:
    if isinstance(columns, pa.Table):
        return columns
    if not isinstance(columns, Mapping):
        return pa.Table.from_pandas(columns, preserve_index=False)
    return pa.Table.from_arrays(
        [_to_arrow_column(values) for values in columns.values()], list(columns)
    )


def _to_arrow_column(values: Any) -> pa.Array:
    """As pa.array, but without loading pandas for NumPy numbers and strings."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        return cells.to_arrow_numbers(values)
    if isinstance(values, list | np.ndarray) and all(isinstance(v, str) for v in values):
        return cells.to_arrow(list(values))
    return values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)


def _escape_cell(text: str, separator: str) -> str:
    if re.match(cells.FORMULA, text) and not cells.is_number(text):
        text = "'" + text
    if re.search(f'["\r\n{separator}]', text):
        text = '"' + text.replace('"', '""') + '"'
    return text


def _get_string_buffer(text: pa.Array) -> tuple[bytes, Any]:
    """Return the concatenated UTF-8 bytes of the strings, and the offset of each."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32)[text.offset : text.offset + len(text) + 1]
    return data[starts[0] : starts[-1]].to_pybytes() if data else b"", starts[:-1] - starts[0]


def _needs_escaping(text: pa.Array, separator: str) -> bool:
    data, starts = _get_string_buffer(text)
    first_bytes = np.frombuffer(data + b" ", np.uint8)[starts].tobytes()
    needs_quotes = any(byte in data for byte in f'"\r\n{separator}'.encode())
    return needs_quotes or any(byte in first_bytes for byte in b"=@+-\t")


def _format_column(column: pa.Array, separator: str) -> pa.Array:
    missing = cells.to_arrow(["NA"])[0]
    text = pc.coalesce(column.cast(pa.string()), missing)
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_null(column, nan_is_null=True), missing, text)
    if pa.types.is_integer(column.type) or not _needs_escaping(text, separator):
        return text
    levels = text.dictionary_encode()
    escaped = [_escape_cell(level, separator) for level in levels.dictionary.to_pylist()]
    return cells.to_arrow(escaped).take(levels.indices)


def _iter_text_blocks(table: pa.Table, separator: str, header: bool = True) -> Iterator[bytes]:
    if header:
        names = (_escape_cell(name, separator) for name in table.column_names)
        yield (separator.join(names) + "\n").encode()
    for batch in table.to_batches(_CELLS_PER_BLOCK // table.num_columns + 1):
        if len(batch):
            fields = [_format_column(column, separator) for column in batch.columns]
            delimiter, newline, empty = cells.to_arrow([separator, "\n", ""])
            fields[-1] = pc.binary_join_element_wise(fields[-1], empty, newline)
            yield _get_string_buffer(pc.binary_join_element_wise(*fields, delimiter))[0]
