"""Runs a genome scan into a data frame or a file."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from huberfit._parallel.chunks import open_checkpoint_directory, run_chunks
from huberfit._tables import TableFormat
from huberfit._utils.output_files import PathLike, open_output
from huberfit.genomics.association.result_columns import (
    build_table,
    define_columns,
    format_header,
    format_text,
)
from huberfit.genomics.genome_scan.inflation import check_inflation
from huberfit.genomics.genome_scan.worker import ChunkScan

type Counts = NDArray[np.int64]  # the sum of ChunkRecords.counts


class _ChunkOutput(NamedTuple):
    content: Any
    row_count: int
    counts: NDArray[np.int32]


def scan_to_frame(scan: ChunkScan, **execution: Any) -> tuple[Any, Counts]:
    tables: list[pa.Table] = []
    counts = _run_scan(scan, _make_table, tables.append, **execution)
    return pa.concat_tables(tables).to_pandas(use_threads=False), counts


def scan_to_file(scan: ChunkScan, out: PathLike, **execution: Any) -> Counts:
    table_format = TableFormat.from_path(out)
    with open_checkpoint_directory(out) as directory, open_output(out) as file:
        run = partial(_run_scan, scan, resume=directory, **execution)
        if table_format.parquet:
            import pyarrow.parquet as pq

            with pq.ParquetWriter(file, _make_table(scan, range(1)).content.schema) as writer:
                return run(make_output=_make_table, write=writer.write_table)
        counts = run(make_output=partial(_make_text, table_format), write=file.write)
        file.write(table_format.end_marker)
        return counts


def scan_to_summary_statistics(
    scan: ChunkScan, out: PathLike, build: str | None, **execution: Any
) -> Counts:
    from huberfit.genomics.genome_scan.summary_statistics import open_summary_statistics

    with (
        open_checkpoint_directory(out) as directory,
        open_summary_statistics(out, scan.genotypes, scan.phenotype_names, build) as write,
    ):
        return _run_scan(scan, _make_table, write, resume=directory, **execution)


def read_p_values(path: Path) -> pa.Table:
    """What the plots need of a file of results."""
    types = {"#CHROM": pa.string(), "POS": pa.int64(), "NEG_LOG10_P": pa.float32()}
    table_format = TableFormat.from_path(path)
    if table_format.parquet:
        import pyarrow.parquet as pq

        return pq.read_table(path, columns=list(types))
    return pyarrow.csv.open_csv(
        pa.input_stream(path, "gzip" if table_format.compressed else None),
        parse_options=pyarrow.csv.ParseOptions(delimiter=table_format.separator),
        convert_options=pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
    ).read_all()


def _run_scan(
    scan: ChunkScan,
    make_output: Callable[[ChunkScan, range], _ChunkOutput],
    write: Callable[[Any], object],
    **execution: Any,
) -> Counts:
    row_count, counts = 0, np.zeros((), np.int64)

    def write_chunk(output: _ChunkOutput) -> None:
        nonlocal row_count, counts
        row_count, counts = row_count + output.row_count, counts + output.counts
        write(output.content)

    work = partial(make_output, scan)
    run_chunks(work, scan.split_chunks(), label="variants", sink=write_chunk, **execution)
    check_inflation(scan, counts)  # before the output file appears
    if not row_count:
        warnings.warn("the result is empty: no variant passes maf, mac and pfilter", stacklevel=4)
    return counts


def _make_table(scan: ChunkScan, span: range) -> _ChunkOutput:
    variants, records, counts = scan.scan_chunk(span)
    columns = define_columns(variants, records, scan.phenotype_names, scan.genotypes.extra_columns)
    return _ChunkOutput(build_table(columns), len(records), counts)


def _make_text(table_format: TableFormat, scan: ChunkScan, span: range) -> _ChunkOutput:
    """Formatted and compressed where it is computed."""
    variants, records, counts = scan.scan_chunk(span)
    columns = define_columns(variants, records, scan.phenotype_names, scan.genotypes.extra_columns)
    text: Any = format_text(columns, table_format.separator)
    if span.start == 0:
        text = format_header(columns, table_format.separator) + bytes(text)
    return _ChunkOutput(table_format.encode_block(text), len(records), counts)
