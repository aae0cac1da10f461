"""Reading data frames, Parquet files and workbooks."""

import io
from typing import Any

import numpy as np
import pyarrow as pa

from huberfit._tables.cells import to_arrow_numbers
from huberfit._tables.table import Table


def has_default_labels(axis: Any) -> bool:
    """Whether a pandas axis only counts from 0. pandas stores consecutive IDs as a range too."""
    import pandas as pd

    is_range = isinstance(axis, pd.RangeIndex) and (axis.start, axis.step) == (0, 1)
    return is_range and axis.name is None


def read_frame(frame: Any, name: str) -> Table:
    import narwhals as nw

    if nw.dependencies.is_into_dataframe(frame) and not nw.dependencies.is_pandas_dataframe(frame):
        return _read_arrow(nw.from_native(frame, eager_only=True).to_arrow(), name)
    import pandas as pd

    frame = pd.DataFrame(frame)
    levels = [] if has_default_labels(frame.index) else range(frame.index.nlevels)
    labels = [frame.index.get_level_values(level) for level in levels]
    named = [("" if v.name is None or v.name in frame.columns else v.name, v) for v in labels]
    named += frame.items()
    columns = [
        pa.array(values if values.dtype.kind in "fiu" else values.astype("string"))
        for _, values in named
    ]
    return Table(name, [str(column) for column, _ in named], columns)


def read_parquet(data: bytes, source: str) -> Table:
    import pyarrow.parquet as pq

    try:
        stored = pq.ParquetFile(pa.py_buffer(data)).read(use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise ValueError(f"{source} is truncated or damaged: {error}") from error
    return _read_arrow(stored, source)


def _read_arrow(stored: pa.Table, source: str) -> Table:
    """Put pandas' index first, and skip columns of lists or records."""
    index = (stored.schema.pandas_metadata or {}).get("index_columns", [])
    named = [
        (name, column)
        for name, column in zip(stored.column_names, stored.columns, strict=True)
        if not pa.types.is_nested(column.type)
    ]
    named.sort(key=lambda entry: entry[0] not in index)
    for axis in (entry for entry in index if isinstance(entry, dict)):  # a range has no column
        labels = np.arange(axis["start"], axis["stop"], axis["step"])
        is_default = (axis["name"], axis["start"], axis["step"]) == (None, 0, 1)
        if not is_default and len(labels) == len(stored):
            name = "" if axis["name"] in (None, *stored.column_names) else str(axis["name"])
            named.insert(0, (name, to_arrow_numbers(labels)))
    names = ["" if name == "__index_level_0__" else name for name, _ in named]
    return Table(source, names, [column for _, column in named])


def convert_workbook(data: bytes, source: object) -> bytes:
    """Return the first sheet as tab-separated text, so that the rules for titles apply to it."""
    import pandas as pd
    from python_calamine import CalamineError

    try:
        sheet = pd.read_excel(
            io.BytesIO(data), header=None, dtype=str, na_filter=False, engine="calamine"
        )
    except CalamineError as error:
        raise ValueError(f"{source} is a ZIP file, but not a readable workbook: {error}") from None
    return bytes(sheet.to_csv(sep="\t", header=False, index=False).encode())
