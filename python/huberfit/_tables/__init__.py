"""Reading and writing users' tables.

Built on pyarrow; pandas is loaded only when a data frame is given or asked for.
"""

from importlib.util import find_spec

from huberfit._utils.extras import require_extra

with require_extra("tables"):
    for _name in ["pandas", "isal"]:  # fail at import, not at the end of a long run
        if not find_spec(_name):
            raise ModuleNotFoundError(name=_name)
    from huberfit._tables.reading import read_table, use_decimal_mark
    from huberfit._tables.samples import (
        SampleJoin,
        find_sample_axis,
        join_samples,
        select_complete_rows,
    )
    from huberfit._tables.table import Table
    from huberfit._tables.writing import TableFormat, format_rows, write_table

__all__ = [
    "SampleJoin",
    "Table",
    "TableFormat",
    "find_sample_axis",
    "format_rows",
    "join_samples",
    "read_table",
    "select_complete_rows",
    "use_decimal_mark",
    "write_table",
]
