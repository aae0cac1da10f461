"""A table of phenotypes or covariates: which columns hold its sample IDs, and which its values."""

import os
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from huberfit._tables import Table, find_sample_axis, read_table
from huberfit._tables.cells import MISSING_NUMBERS, is_number
from huberfit._tables.frames import has_default_labels
from huberfit._tables.table import SAMPLE_COLUMNS
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list
from huberfit.genomics.genotypes.sample_ids import SampleIds

_PLINK_MISSING = -9

type Role = Literal["phenotypes", "covariates"]


@dataclass(frozen=True)
class SampleTable:
    table: Table
    id_column: str | None  # None for an array, or a data frame with the default index
    kind: Literal["file", "frame", "array"]
    role: Role

    @classmethod
    def read(cls, source: Any, role: Role, samples: Collection[str]) -> SampleTable:
        """Read a table, and transpose it if its header lists the genotyped `samples`."""
        if not isinstance(source, str | os.PathLike):
            return cls._read_frame(source, role)._orient_samples_as_rows(samples)
        table = read_table(source, name_columns=partial(_name_headerless_columns, role, samples))
        return cls(table, table.find_sample_column(), "file", role)._orient_samples_as_rows(samples)

    @classmethod
    def _read_frame(cls, source: Any, role: Role) -> SampleTable:
        import narwhals as nw
        import pandas as pd

        native = nw.from_native(source, pass_through=True, allow_series=True)
        frame = pd.DataFrame(source if native is source else native.to_pandas())
        if has_default_labels(frame.columns):
            frame.columns = _get_default_names(role, frame.shape[1])
        table = read_table(frame, f"the {role}")
        if isinstance(source, np.ndarray | list | tuple):
            return cls(table, None, "array", role)
        has_ids = (
            len(table.columns) > frame.shape[1]  # from the index
            or table.find_column(*SAMPLE_COLUMNS)
            or (isinstance(frame.iat[0, 0], str) and frame.iloc[:, 0].is_unique)
        )
        return cls(table, table.find_sample_column() if has_ids else None, "frame", role)

    def get_labels(self) -> list[str]:
        return [] if self.id_column is None else self.table.get_text(self.id_column)

    def parse_ids(self) -> SampleIds | None:
        if self.id_column is None:
            return None
        family, source_id, *_ = self._find_pedigree_columns()
        names = {"FID": family, "IID": self.id_column, "SID": source_id}
        ids = SampleIds.from_columns(
            {
                part: self.table.get_text(name)
                for part, name in names.items()
                if name is not None and (part == "IID" or name != self.id_column)
            }
        )
        if len(ids.parts) == 1:
            self.table.parse_ids(self.id_column)  # reports an empty or repeated ID with its line
        return ids

    def list_value_columns(self) -> list[str]:
        excluded = {self.id_column, "", *self._find_pedigree_columns()}
        names = [name for name in self.table.columns if name not in excluded]
        if not names:
            raise ValueError(f"{self.table.source} has sample IDs but no column of {self.role}")
        return names

    def mask_plink_missing(self, values: Floats, names: list[str]) -> Floats:
        """Replace −9 with NaN, if the table is a file."""
        is_coded = values == _PLINK_MISSING
        if not (self.kind == "file" and is_coded.any()):
            return values
        warnings.warn(
            f"{self.table.source}: -9 is read as missing, as in PLINK ({is_coded.sum()} values of "
            f"{format_name_list([names[j] for j in np.flatnonzero(is_coded.any(axis=0))])}); "
            "--no-input-missing-phenotype keeps it as a number",
            stacklevel=2,
        )
        return np.where(is_coded, np.nan, values)

    def _orient_samples_as_rows(self, samples: Collection[str]) -> SampleTable:
        table = self.table
        in_header = [name for name in table.columns if name in samples]
        if len(in_header) > 1 and find_sample_axis(samples, self.get_labels(), in_header) == 1:
            transposed = table.transpose()
            return SampleTable(transposed, transposed.columns[0], self.kind, self.role)
        # Without a header, a first row of integers would pass for column names.
        for name in set(in_header).intersection(table.columns[:2] if self.kind == "file" else ()):
            if 2 * len({v for v in table.get_text(name) if v in samples}) > len(table):
                raise ValueError(
                    f"{table.source} starts with the sample {name!r}, not with column names; "
                    "add a header line, such as FID IID height"
                )
        return self

    def _find_pedigree_columns(self) -> list[str | None]:
        """Return FID, SID, and the other columns of a .psam file that are not values.

        As in PLINK, SID follows IID and the parents come as a pair; otherwise they are values.
        """
        names = ["FID", "IID", "SID", "SEX", "PAT", "MAT"]
        family, individual, source_id, sex, *parents = map(self.table.find_column, names)
        has_source_id = (individual, source_id) in list(pairwise(self.table.columns))
        return [
            family,
            source_id if has_source_id else None,
            sex if individual and self.role == "phenotypes" else None,
            *(parents if all(parents) else ()),
        ]


def _get_default_names(role: Role, count: int) -> list[str]:
    return [f"{role[:5].upper()}{number}" for number in range(1, count + 1)]


def _name_headerless_columns(
    role: Role, samples: Collection[str], lines: Sequence[str]
) -> list[str] | None:
    """Return plink2's column names if `lines` are FID, IID and values, without a header."""
    rows = [fields for line in lines if (fields := line.split())]
    if not rows or len(rows[0]) < 3 or any(len(row) != len(rows[0]) for row in rows):
        return None
    first_row, families, ids = rows[0], [row[0] for row in rows], [row[1] for row in rows]
    has_values = all(is_number(cell) or cell in MISSING_NUMBERS for cell in first_row[2:])
    is_data = first_row[1] in samples or (has_values and "IID" not in first_row[1].upper())
    if not is_data or find_sample_axis(samples, ids, first_row) != 0:
        return None
    if find_sample_axis(samples, families, ids) == 0:  # the IDs are in the first column
        return None
    return ["FID", "IID", *_get_default_names(role, len(first_row) - 2)]
