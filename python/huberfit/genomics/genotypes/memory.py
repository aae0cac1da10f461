"""Genotypes from an array or a data frame."""

from collections.abc import Iterator, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from huberfit._tables import Table, read_table
from huberfit._utils.validation import format_name_list
from huberfit.genomics.genotypes.block import MISSING, GenotypeBlock
from huberfit.genomics.genotypes.options import InputOptions
from huberfit.genomics.genotypes.reader import GenotypeReader, VariantSelection
from huberfit.genomics.genotypes.sample_ids import SampleIds
from huberfit.genomics.genotypes.sites import VARIANT_SCHEMA

_VARIANTS_PER_CHUNK = 4096
_COLUMN_ALIASES = {
    "chrom": ["chrom", "chr", "chromosome"],
    "pos": ["pos", "position", "bp"],
    "id": ["id", "variant_id", "snp", "rsid", ""],
    "ref": ["ref"],
    "alt": ["alt"],
}


class MemoryGenotypes(GenotypeReader):
    """A chunk's location, and its payload, is its first row."""

    _splits_alleles = False

    def __init__(self, dosages: Any, variants: Any, options: InputOptions) -> None:
        self.name = "the genotypes"
        self._dosages = np.asarray(dosages)
        if self._dosages.ndim != 2 or not self._dosages.size:
            raise ValueError(f"genotypes must be a matrix, not of shape {self._dosages.shape}")
        variant_count, self.n_samples = self._dosages.shape
        self.sex = np.zeros(self.n_samples, np.int8)
        ids = None
        if nw.dependencies.is_pandas_dataframe(dosages):
            if self._dosages.dtype.kind == "O":
                self._dosages = dosages.to_numpy(dtype=float, na_value=np.nan)
            self.sample_ids = SampleIds({"IID": list(map(str, dosages.columns))})
            if list(dosages.index) != list(range(variant_count)):
                ids = list(map(str, dosages.index))
        elif nw.dependencies.is_into_dataframe(dosages):
            self.sample_ids = SampleIds({"IID": nw.from_native(dosages).columns})
        self._table = _build_variant_table(variants, ids, variant_count)
        if self._dosages.dtype.kind == "f":
            blocks = (self._dosages[rows] for rows in self._iter_dosage_slices(variant_count))
            self.has_dosages = any((block > np.floor(block)).any() for block in blocks)
        self._build_index(options)

    def _scan_chunks(self) -> Iterator[tuple[Any, pa.Table]]:
        for start in range(0, len(self._table), _VARIANTS_PER_CHUNK):
            yield start, self._table.slice(start, _VARIANTS_PER_CHUNK)

    def _load_chunks(self, locations: Sequence[Any]) -> Iterator[tuple[pa.Table, Any]]:
        return ((self._table.slice(start, _VARIANTS_PER_CHUNK), start) for start in locations)

    def _decode(self, selection: VariantSelection) -> Iterator[GenotypeBlock]:
        records = selection.payload + selection.records
        for rows in self._iter_dosage_slices(len(records)):
            values = self._dosages[records[rows]]
            if values.dtype.kind == "i" and values.min() < 0:  # readers use −1, −9 or −127
                values = np.where(values < 0, MISSING, values)
            dtype = values.dtype if values.dtype in (np.int8, np.float64) else np.float32
            values = np.ascontiguousarray(values, dtype=dtype)
            yield GenotypeBlock.from_dosages(selection.variants[rows], values, self.name)


def _build_variant_table(variants: Any, ids: list[str] | None, count: int) -> pa.Table:
    """Fields that `variants` does not give are ".", or 0 for the position."""
    columns = dict.fromkeys(VARIANT_SCHEMA.names, pa.repeat(".", count))
    columns |= {
        "pos": np.zeros(count, np.int64),
        "id": ids or pa.array(np.arange(count)).cast("string"),
    }
    if variants is None:
        return pa.table(columns, schema=VARIANT_SCHEMA)
    table = read_table(variants, "the variant table")
    names = {field: table.find_column(*aliases) for field, aliases in _COLUMN_ALIASES.items()}
    if names["chrom"] is None or names["pos"] is None:
        raise ValueError(
            f"{table.source} needs chrom and pos, and has {format_name_list(table.columns)}"
        )
    rows = _match_rows(table, names["id"], ids, count)
    for field, name in names.items():
        if name is not None:
            values = table.parse_numbers(name) if field == "pos" else table.get_text(name)
            columns[field] = pa.array(values, VARIANT_SCHEMA.field(field).type).take(rows)
    return pa.table(columns, schema=VARIANT_SCHEMA)


def _match_rows(
    table: Table, id_column: str | None, ids: list[str] | None, count: int
) -> NDArray[np.intp]:
    """Return each variant's row in `table`: by ID where both have IDs, or else in order."""
    if ids is None or id_column is None or table.get_text(id_column) == ids:
        if len(table) != count:
            raise ValueError(
                f"{table.source} has {len(table)} rows, but the genotypes "
                f"(variants × samples) have {count}"
            )
        return np.arange(count)
    rows = {name: row for row, name in enumerate(table.parse_ids(id_column))}
    if absent := [name for name in ids if name not in rows]:
        raise ValueError(f"{table.source} lacks the variants {format_name_list(absent)}")
    return np.array([rows[name] for name in ids])
