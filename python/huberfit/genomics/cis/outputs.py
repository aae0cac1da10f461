"""The files of an output prefix, which several runs on different regions may share."""

import fcntl
import glob
import json
import os
import re
import shutil
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from huberfit._tables import write_table
from huberfit._utils.output_files import PathLike, is_stream, write_atomically
from huberfit.genomics.cis.genes import add_qvalues, get_gene_key
from huberfit.genomics.cis.pairs import PARQUET_OPTIONS
from huberfit.genomics.genotypes import ChromosomeSet

_PAIRS = "cis_qtl_pairs"
_TEXT_COLUMNS = ["phenotype_id", "group_id", "variant_id", "chrom", "ref", "alt", "effect_allele"]


def parse_prefix(out: PathLike) -> str:
    prefix = os.fspath(out)
    if is_stream(prefix) or not os.path.split(prefix)[1]:
        raise ValueError(f"`out` must be a file name prefix, such as results/study, not {prefix!r}")
    return prefix


def get_table_path(prefix: str, name: str) -> Path:
    return Path(f"{prefix}.{name}.txt.gz")


def get_pairs_path(prefix: str, chromosome: str) -> Path:
    return Path(f"{prefix}.{_PAIRS}.{re.sub(r'[^A-Za-z0-9_.-]', '_', chromosome)}.parquet")


def get_settings_path(prefix: str) -> Path:
    return Path(f"{prefix}.cis_settings.json")


def find_pair_files(prefix: str) -> dict[str, Path]:
    """Return the prefix's pair files by chromosome."""
    start = f"{Path(prefix).name}.{_PAIRS}."
    paths = sorted(Path(prefix).parent.glob(f"{glob.escape(start)}*.parquet"))
    return {path.stem.removeprefix(start): path for path in paths}


def read_gene_table(path: PathLike) -> pd.DataFrame:
    """Read a table that `cis_qtl` or tensorQTL wrote."""
    try:
        genes = pd.read_csv(
            path,
            sep="\t",
            dtype=dict.fromkeys(_TEXT_COLUMNS, str),
            keep_default_na=False,
            na_values=["NA", ""],
        )
    except (EOFError, ValueError) as error:
        raise ValueError(f"cannot read the gene table {path}: {error}") from error
    if "phenotype_id" not in genes:
        raise ValueError(f"{path} is not a gene table: it has no column 'phenotype_id'")
    for name in genes.columns.intersection(_TEXT_COLUMNS):
        # write_table puts an apostrophe before text that a spreadsheet would evaluate.
        genes[name] = genes[name].str.replace(r"^'(?=[=@+\-])", "", regex=True)
    return genes


def concatenate_gene_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables in map order. A gene without a lead variant stays after its predecessor."""
    genes = pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
    positions = (genes["pos"] - genes["start_distance"]).astype(float)
    starts = positions.groupby(genes[get_gene_key(genes)]).transform("min")
    keys = pd.DataFrame({"chromosome": pd.factorize(genes["chrom"].ffill())[0], "start": starts})
    order = keys.ffill().sort_values(["chromosome", "start"], kind="stable").index
    return genes.loc[order].reset_index(drop=True)


def concatenate_pair_files(
    sources: Sequence[Path], target: Path, replaced: Collection[str] = ()
) -> None:
    """Join files a row group at a time. A phenotype's rows come from the last file that has any.

    The phenotypes `replaced` can come only from the last file.
    """
    import pyarrow.parquet as pq

    excluded, seen = [set[str]()], set(replaced)
    for path in sources[:0:-1]:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(columns=["phenotype_id"]):
                seen.update(batch["phenotype_id"].unique().to_pylist())
        excluded.insert(0, seen.copy())
    schema = pq.read_schema(sources[-1])
    with (
        write_atomically(target) as temporary,
        pq.ParquetWriter(temporary, schema, **PARQUET_OPTIONS) as writer,
    ):
        for path, ids in zip(sources, excluded, strict=True):
            with pq.ParquetFile(path) as file:
                if file.schema_arrow != schema:
                    raise ValueError(f"{path} and {sources[-1]} have different columns")
                value_set = pa.array(list(ids), pa.string())
                for pairs in map(file.read_row_group, range(file.num_row_groups)):
                    pairs = pairs.filter(pc.invert(pc.is_in(pairs["phenotype_id"], value_set)))
                    if len(pairs):
                        writer.write_table(pairs)


@dataclass(frozen=True)
class PrefixWriter:
    """Adds one run's results to a prefix.

    A run replaces the rows of its own phenotypes, and without a region those of its chromosomes.
    Other rows are kept, which requires the same `settings` as the run that wrote them.
    """

    prefix: str
    settings: dict[str, Any]
    ids: frozenset[str]  # of the run's phenotypes and groups
    chromosomes: Sequence[str]
    has_region: bool
    chromosome_set: ChromosomeSet

    def check_settings(self, table_names: Sequence[str], has_pairs: bool) -> None:
        """Raise ValueError if earlier results would be lost or mixed with other settings."""
        if not (paths := [p for p in self._list_paths(table_names, has_pairs) if p.exists()]):
            return
        with self._lock_settings() as stored:
            for path in paths:
                self._check_file(path, stored)

    def write_results(
        self,
        tables: dict[str, pd.DataFrame],
        pair_files: dict[str, Path],
        fdr: float,
        qvalue_lambda: float,
    ) -> None:
        """Write `tables` by name, and move `pair_files`, by chromosome, into the prefix."""
        with self._lock_settings() as stored:
            for path in self._list_paths(list(tables), bool(pair_files)):
                self._check_file(path, stored)
            for chromosome, source in pair_files.items():
                target = get_pairs_path(self.prefix, chromosome)
                if self.has_region and target.exists() and self._has_other_rows(target):
                    concatenate_pair_files([target, source], target, self.ids)
                else:
                    with write_atomically(target) as temporary:
                        shutil.move(source, temporary)
                stored[target.name] = self.settings
            for name, genes in tables.items():
                path = get_table_path(self.prefix, name)
                if path.exists() and len(kept := self._read_other_genes(path)):
                    warnings.warn(f"kept {len(kept)} rows of earlier runs in {path}", stacklevel=2)
                    genes = concatenate_gene_tables([kept, genes])
                    add_qvalues(name, genes, fdr, qvalue_lambda)
                write_table(genes, path)
                stored[path.name] = self.settings

    def _list_paths(self, table_names: Sequence[str], has_pairs: bool) -> list[Path]:
        chromosomes = self.chromosomes if has_pairs and self.has_region else []
        paths = [get_table_path(self.prefix, name) for name in table_names]
        return paths + [get_pairs_path(self.prefix, chromosome) for chromosome in chromosomes]

    def _check_file(self, path: Path, stored: dict[str, Any]) -> None:
        earlier = stored.get(path.name, {})
        if earlier != self.settings and path.exists() and self._has_other_rows(path):
            names = [name for name, value in self.settings.items() if earlier.get(name) != value]
            raise ValueError(
                f"{path} has results for other phenotypes, from a run with "
                f"{f'other {", ".join(names)}' if earlier else 'unknown settings'}; "
                "delete it, or give another prefix"
            )

    def _has_other_rows(self, path: Path) -> bool:
        if path.suffix != ".parquet":
            return bool(len(self._read_other_genes(path)))
        import pyarrow.parquet as pq

        with pq.ParquetFile(path) as file:
            batches = file.iter_batches(columns=["phenotype_id"])
            return any(set(batch[0].unique().to_pylist()) - self.ids for batch in batches)

    def _read_other_genes(self, path: Path) -> pd.DataFrame:
        genes, get_key = read_gene_table(path), self.chromosome_set.get_coordinate_key
        is_replaced = genes[get_gene_key(genes)].isin(self.ids)
        if not self.has_region and "chrom" in genes:
            keys = genes["chrom"].ffill().bfill().map(get_key)
            is_replaced |= keys.isin(list(map(get_key, self.chromosomes)))
        return genes[~is_replaced]

    @contextmanager
    def _lock_settings(self) -> Iterator[dict[str, Any]]:
        """Wait for other runs on the prefix, and yield the settings of its files by name."""
        with get_settings_path(self.prefix).open("a+") as file:
            with suppress(OSError):  # some cluster file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            stored: dict[str, Any] = {}
            with suppress(json.JSONDecodeError):  # new, or truncated by a killed run
                stored = json.load(file)
            try:
                yield stored
            finally:
                file.truncate(0)
                json.dump(stored, file, indent=1)
