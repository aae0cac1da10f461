"""The columns of a scan's results, which both the Arrow table and the text are built from."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from huberfit._core.association import format_table
from huberfit._tables import format_rows
from huberfit._tables.cells import to_arrow, to_arrow_numbers
from huberfit._utils.arrays import Floats

# Indexed by a record's status, and spelled as in plink2 where it has the case.
_ERROR_CODES = (".", "CONST_OMITTED_ALLELE", "CORR_TOO_HIGH", "REFIT_FAILED")
_SITE_FIELDS = {
    "#CHROM": "chrom",
    "POS": "pos",
    "ID": "id",
    "REF": "ref",
    "ALT": "alt",
    "A1": "alt",
}


class NumberColumn(NamedTuple):
    name: str
    values: NDArray[Any]
    neg_log10: Floats | None = None  # lets text show values that underflow


class LookupColumns(NamedTuple):
    """Adjacent columns whose rows are `indices` into short ones."""

    columns: dict[str, Any]
    indices: NDArray[Any]


class LabelColumn(NamedTuple):
    name: str
    labels: tuple[str, ...]
    indices: NDArray[Any]


type ResultColumns = list[NumberColumn | LabelColumn | LookupColumns]


def define_columns(
    variants: pa.Table,
    records: NDArray[np.void],
    phenotype_names: Sequence[str],
    extra_columns: Sequence[str] = (),
) -> ResultColumns:
    """plink2's columns, then huberfit's, then the `extra_columns` of the variants."""
    sites = {name: variants[field] for name, field in _SITE_FIELDS.items()}
    extras = {field.upper(): variants[field] for field in extra_columns}
    return [
        LookupColumns(sites, records["variant"]),
        NumberColumn("A1_FREQ", records["frequency"]),
        LabelColumn("TEST", ("ADD",), np.zeros(len(records), np.int32)),
        NumberColumn("OBS_CT", records["calls"]),
        NumberColumn("BETA", records["beta"]),
        NumberColumn("SE", records["se"]),
        NumberColumn("T_STAT", records["t"]),
        NumberColumn("P", records["p"], records["neg_log10_p"]),
        NumberColumn("NEG_LOG10_P", records["neg_log10_p"]),
        NumberColumn("SE_WALD", records["se_wald"]),
        LabelColumn("REFIT", ("N", "Y"), records["refitted"]),
        NumberColumn("TAU", records["tau"]),
        NumberColumn("CLIPPED", records["clipped"]),
        LabelColumn("PHENO", tuple(phenotype_names), records["phenotype"]),
        LabelColumn("ERRCODE", _ERROR_CODES, records["status"]),
        *[LookupColumns(extras, records["variant"])] * bool(extras),
    ]


def build_table(columns: ResultColumns) -> pa.Table:
    arrays = {}
    for column in columns:
        match column:
            case NumberColumn(name, values):
                arrays[name] = to_arrow_numbers(values)
            case LabelColumn(name, labels, indices):
                arrays[name] = to_arrow(labels).take(to_arrow_numbers(indices.astype(np.int32)))
            case LookupColumns(sources, indices):
                rows = to_arrow_numbers(indices)
                arrays |= {name: values.take(rows) for name, values in sources.items()}
    return pa.Table.from_arrays(list(arrays.values()), list(arrays))


def format_header(columns: ResultColumns, separator: str) -> bytes:
    groups = (each.columns if isinstance(each, LookupColumns) else [each.name] for each in columns)
    return (separator.join(name for group in groups for name in group) + "\n").encode()


def format_text(columns: ResultColumns, separator: str) -> NDArray[np.uint8]:
    """The rows. Each label and variant is escaped and formatted once."""
    arguments = list[tuple[NDArray[Any], bytes | None, Floats | None]]()
    for column in columns:
        match column:
            case NumberColumn(_, values, neg_log10):
                arguments.append((values, None, neg_log10))
            case LabelColumn(_, labels, indices):
                arguments.append(
                    (indices.astype(np.int32), _format_labels(labels, separator), None)
                )
            case LookupColumns(sources, indices):
                lines = format_rows(sources, header=False, separator=separator)
                if lines.count(b"\n") != len(next(iter(sources.values()))):
                    raise ValueError(f"a value of {', '.join(sources)} holds a line break")
                arguments.append((indices.astype(np.int32, copy=False), lines, None))
    return format_table(arguments, separator)


@lru_cache(8)
def _format_labels(labels: tuple[str, ...], separator: str) -> bytes:
    lines = [" ".join(label.splitlines()) for label in labels]
    return format_rows({"": lines}, header=False, separator=separator)
