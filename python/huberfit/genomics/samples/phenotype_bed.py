"""Molecular phenotypes with their positions, in the BED layouts of tensorQTL and QTLtools."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._tables import Table, read_table
from huberfit._tables.cells import is_number
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list
from huberfit.genomics.genotypes import ChromosomeSet

_LAYOUT = "a phenotype BED has the columns #chr, start, end and phenotype_id, then one per sample"
_STRANDS = {"+", "-", "−", ".", "*", "1", "+1", "-1"}
_ANNOTATIONS = ["strand", "length", "score", "gene_id", "gene_name", "gid", "group_id"]


@dataclass(frozen=True)
class Phenotypes:
    """A row per phenotype. `starts` and `ends` count from 1, and are inclusive."""

    ids: NDArray[np.str_]
    chromosomes: NDArray[np.str_]
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    values: Floats  # a column per sample; NaN where missing
    groups: NDArray[np.str_] | None = None  # QTLtools' fifth column

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: NDArray[Any]) -> Phenotypes:
        return Phenotypes(**{k: v[rows] for k, v in vars(self).items() if v is not None})

    def select_samples(self, columns: NDArray[np.intp]) -> Phenotypes:
        return replace(self, values=self.values[:, columns])

    def select_region(self, region: str) -> Phenotypes:
        """Select those that start in a region such as chr22 or chr22:17000000-21000000."""
        match = re.fullmatch(r"([^:]+)(?::(\d+)-(\d+))?", re.sub(r"[,\s]", "", region))
        if not match:
            raise ValueError(f"a region is written chr22 or chr22:1000-2000, not {region!r}")
        get_key = ChromosomeSet.infer(set(self.chromosomes.tolist())).get_coordinate_key
        inside = np.array(list(map(get_key, self.chromosomes))) == get_key(match[1])
        if match[2]:
            inside &= (int(match[2]) <= self.starts) & (self.starts <= int(match[3]))
        if not inside.any():
            raise ValueError(f"no phenotype starts in the region {region}")
        return self.take(inside)


def read_phenotypes(source: Any, positions: Any = None) -> tuple[Phenotypes, list[str]]:
    """Read the phenotypes and their sample IDs, from a BED table or from tensorQTL's two frames."""
    table = read_table(source, "the phenotypes")
    if positions is None:
        coordinate_columns = _find_coordinate_columns(table)
        name, group_column, samples = _classify_columns(table, coordinate_columns)
        chromosomes, starts, ends = _parse_coordinates(table, *coordinate_columns, origin=0)
    else:
        name, group_column = table.find_id_column(), None
        samples = [column for column in table.columns if column not in (name, "")]
        chromosomes, starts, ends = _look_up_coordinates(table.parse_ids(name), positions)
    ids = np.array(table.parse_ids(name))
    groups = None if group_column is None else np.array(table.get_text(group_column))
    return Phenotypes(ids, chromosomes, starts, ends, table.parse_numbers(samples), groups), samples


def _find_coordinate_columns(table: Table) -> tuple[str, str, str]:
    """Find the columns of chromosome, start and end: by name, or else the first three."""
    if len(table.columns) < 5:
        raise ValueError(
            f"{table.source} has only the columns {format_name_list(table.columns)}; {_LAYOUT}"
        )
    chromosome = table.find_column("chr", "chrom", "chromosome")
    start, end = table.find_column("start", "chromStart"), table.find_column("end", "chromEnd")
    if chromosome and start and end:
        return chromosome, start, end
    if table.is_numeric(table.columns[3]) and (table.parse_numbers(table.columns[1]) % 1).any():
        raise ValueError(f"{table.source} gives no positions; {_LAYOUT}")
    return table.columns[0], table.columns[1], table.columns[2]


def _classify_columns(
    table: Table, coordinate_columns: tuple[str, str, str]
) -> tuple[str, str | None, list[str]]:
    """Return the column of IDs, that of groups, and the samples. Annotations are skipped."""
    others = [column for column in table.columns if column not in coordinate_columns]
    if others[0] == "" and not table.is_numeric(others[1]):
        others = others[1:]  # row names, from R or a filtered data frame, beside the IDs
    name = table.find_column("phenotype_id") or _check_id_column(table, others[0])
    samples, group_column = [column for column in others if column not in (name, "")], None
    if len(samples) > 2 and _is_strand_column(table, samples[1]):
        group_column, _, *samples = samples  # QTLtools has a group and a strand before the samples
    annotations = {table.find_column(annotation) for annotation in _ANNOTATIONS}
    samples = [s for s in samples if s not in annotations and table.is_numeric(s)]
    if not samples:
        raise ValueError(f"{table.source} has no numeric column for any sample; {_LAYOUT}")
    return name, group_column, samples


def _check_id_column(table: Table, name: str) -> str:
    """Reject a sample's values: decimals, or integers under a name with a digit, as in S01."""
    ids = table.get_text(name)
    if table.is_numeric(name) and (re.search(r"\d", name) or not all(map(str.isdigit, ids))):
        raise ValueError(
            f"{table.source} has no column of phenotype IDs: {name!r} holds values such as "
            f"{ids[0]!r}; {_LAYOUT}"
        )
    return name


def _is_strand_column(table: Table, name: str) -> bool:
    """Strands written as 1 and −1 could be a sample's values, so they need the column's name."""
    values = set(table.get_text(name))
    is_symbolic = not any(map(is_number, values))
    return values <= _STRANDS and (is_symbolic or name == table.find_column("strand"))


def _look_up_coordinates(ids: list[str], positions: Any) -> tuple[NDArray[Any], ...]:
    table = read_table(positions, "the positions")
    rows = {name: row for row, name in enumerate(table.parse_ids(table.columns[0]))}
    if absent := [name for name in ids if name not in rows]:
        raise ValueError(f"{table.source} lack the phenotypes {format_name_list(absent)}")
    chromosome = table.find_column("chrom", "chromosome") or table.require_column("chr")
    start, end = (
        table.find_column("pos", "tss") or table.require_column(side) for side in ("start", "end")
    )
    order = [rows[name] for name in ids]
    return tuple(
        column[order] for column in _parse_coordinates(table, chromosome, start, end, origin=1)
    )


def _parse_coordinates(
    table: Table, chromosome: str, start: str, end: str, origin: int
) -> tuple[NDArray[np.str_], NDArray[np.int64], NDArray[np.int64]]:
    """`origin` is the number that the start column gives a chromosome's first base."""
    chromosomes = table.get_text(chromosome)
    if "" in chromosomes:
        raise ValueError(f"{table.describe_cell(chromosomes.index(''), chromosome)}: no chromosome")
    starts, ends = _parse_positions(table, start), _parse_positions(table, end)
    if (is_reversed := starts > ends).any():
        raise ValueError(
            f"{table.describe_cell(int(is_reversed.argmax()))}: the start lies after the end"
        )
    return np.array(chromosomes), starts + 1 - origin, ends


def _parse_positions(table: Table, column: str) -> NDArray[np.int64]:
    values = table.parse_numbers(column)
    if (is_invalid := (values != values.round()) | (values < 0) | (values > 2**40)).any():
        row = int(is_invalid.argmax())
        raise ValueError(
            f"{table.describe_cell(row, column)}: {table.get_text(column)[row]!r} is no position"
        )
    return values.astype(np.int64)
