"""Tables of sites, as files list them, and of variants, which have one ALT allele each."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from huberfit._tables.cells import to_arrow_numbers

# ALT is the counted allele.
VARIANT_SCHEMA = pa.schema(
    {
        "chrom": pa.string(),
        "pos": pa.int64(),
        "id": pa.string(),
        "ref": pa.string(),
        "alt": pa.string(),
    }
)
_SITE_TYPES = {field.name: field.type for field in VARIANT_SCHEMA}
_SITE_TYPES |= {"filter": pa.string(), "content": pa.string()}


def parse_sites(lines: bytes, columns: Sequence[str]) -> pa.Table:
    """Parse tab-separated text, keeping VARIANT_SCHEMA's `columns`, "filter" and "content"."""
    types = {name: kind for name, kind in _SITE_TYPES.items() if name in columns}
    if not lines:
        return pa.schema(types).empty_table()
    return pyarrow.csv.read_csv(
        pa.py_buffer(lines),
        pyarrow.csv.ReadOptions(column_names=columns, use_threads=False, block_size=len(lines) + 1),
        pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
    )


def split_alleles(sites: pa.Table) -> tuple[pa.Table, NDArray[np.intp], NDArray[np.intp]]:
    """Return a row per ALT allele, with its row in `sites` and its allele number (from 1)."""
    alt = sites["alt"].combine_chunks()
    if b"," not in (alt.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
        return sites, np.arange(len(sites)), np.ones(len(sites), np.intp)
    lists = pc.split_pattern(alt, ",")
    offsets = np.from_dlpack(lists.offsets).astype(np.intp)
    records = np.repeat(np.arange(len(sites)), np.diff(offsets))
    variants = sites.take(to_arrow_numbers(records))
    variants = variants.set_column(variants.column_names.index("alt"), "alt", lists.flatten())
    return variants, records, np.arange(len(records)) - offsets[records] + 1


def encode_labels(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.intp]]:
    """Return the distinct values of a text column, and each row's index among them."""
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices).astype(np.intp)
