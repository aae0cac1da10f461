"""Genotypes from BGEN files, through the `bgen` package."""

import logging
import os
import sqlite3
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from huberfit._core.genotype_io import decode_bgen_blocks
from huberfit._tables.files import read_text
from huberfit._utils.extras import require_extra
from huberfit._utils.output_files import PathLike
from huberfit.genomics.genotypes.bgen_dosages import compute_dosages, decompress_probabilities
from huberfit.genomics.genotypes.block import GenotypeBlock
from huberfit.genomics.genotypes.chromosomes import ChromosomeKind
from huberfit.genomics.genotypes.options import InputOptions
from huberfit.genomics.genotypes.reader import FileReader, VariantSelection
from huberfit.genomics.genotypes.sample_ids import SampleIds, infer_sex, parse_sex
from huberfit.genomics.genotypes.sites import VARIANT_SCHEMA, parse_sites

with require_extra("genomics"):
    from bgen import BgenReader

_RECORDS_PER_CHUNK = 512
_READ_BUFFER_SIZE = 1 << 18
_OPEN_LOCK = threading.Lock()

# The record's first and end offset, chromosome, position, ID and alleles.
type _Site = tuple[int, int, str, int, str, list[str]]


class BgenGenotypes(FileReader):
    """A chunk's location is its offset and record count; its payload is the record boundaries."""

    has_dosages = True
    has_provisional_ref = True

    def __init__(
        self, path: Path, options: InputOptions, sample_path: PathLike | None = None
    ) -> None:
        if sample_path is None and path.with_suffix(".sample").is_file():
            sample_path = path.with_suffix(".sample")
        super().__init__(path, *([] if sample_path is None else [Path(sample_path)]))
        self._index_path = Path(f"{path}.bgi")
        self._ref_last = options.ref_last
        self._handle: tuple[int, Any, Any] | None = None
        with self._annotate_errors(), _open_bgen(self.files[0]) as file:
            header = file.header
            embedded_ids = file.samples if header.has_sample_ids else None
        self.n_samples, self._record_count = header.nsamples, header.nvariants
        self._layout, self._compression = header.layout, header.compression
        self._first_offset = header.offset + 4
        if not (self.n_samples and self._record_count):
            raise ValueError(f"{path} has no samples or no variants")
        self._load_samples(embedded_ids)
        with self._annotate_errors():
            self._build_index(options)
            if not self.sex.any() and (probes := self._select_probes(ChromosomeKind.X)):
                offsets = [probe.payload[record] for probe in probes for record in probe.records]
                open_record = self._get_record_opener()
                ploidy = np.array([open_record(offset).ploidy for offset in offsets])
                self.sex = infer_sex(ploidy == 1, ploidy == 2)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_handle": None}

    def fingerprint(self) -> object:
        return super().fingerprint(), self._ref_last

    def _load_samples(self, embedded_ids: list[str] | None) -> None:
        if len(self.files) > 1:
            columns = _read_oxford_samples(self.files[1])
        elif embedded_ids:
            columns = {"IID": embedded_ids}
        else:
            raise ValueError(f"{self.name} has no sample IDs; give its .sample file with --sample")
        self.sample_ids = SampleIds.from_columns(columns)
        if len(self.sample_ids) != self.n_samples:
            raise ValueError(
                f"{self.files[-1]} lists {len(self.sample_ids)} samples, "
                f"but {self.name} has {self.n_samples}"
            )
        ids = columns["IID"]
        if embedded_ids and ids != embedded_ids and sorted(ids) == sorted(embedded_ids):
            raise ValueError(f"{self.files[1]} lists the samples of {self.name} in another order")
        self.sex = parse_sex(columns.get("SEX", ["0"] * self.n_samples))

    def _scan_chunks(self) -> Iterator[tuple[Any, pa.Table]]:
        if self._has_complete_index():
            sites = self._query_index()
        else:
            sites = self._iter_sites(self._first_offset, self._record_count)
        for chunk in batched(sites, _RECORDS_PER_CHUNK, strict=False):
            yield (chunk[0][0], len(chunk)), self._tabulate_sites(chunk)

    def _load_chunks(self, locations: Sequence[Any]) -> Iterator[tuple[pa.Table, Any]]:
        for offset, count in locations:
            with self._annotate_errors():
                sites = list(self._iter_sites(offset, count))
            yield self._tabulate_sites(sites), [offset, *(site[1] for site in sites)]

    def _decode(self, selection: VariantSelection) -> Iterator[GenotypeBlock]:
        offsets = np.array(selection.payload)
        starts, stops = offsets[selection.records], offsets[selection.records + 1]
        alleles = selection.alleles - self._ref_last  # in the file's order
        open_record = self._get_record_opener()
        for rows in self._iter_dosage_slices(len(starts)):
            blocks = self._read_probabilities(starts[rows].tolist(), stops[rows].tolist())
            dosages, is_decoded = decode_bgen_blocks(blocks, self.n_samples)
            if self._ref_last:
                np.subtract(2, dosages, out=dosages)
            with self._annotate_errors():
                for row in np.flatnonzero(np.logical_not(is_decoded)).tolist():
                    record = open_record(int(starts[rows][row]))
                    dosages[row] = compute_dosages(record, int(alleles[rows][row]))
            yield GenotypeBlock.from_dosages(selection.variants[rows], dosages, self.name)

    def _read_probabilities(self, starts: list[int], stops: list[int]) -> list[bytes]:
        if self._layout != 2:
            return [b""] * len(starts)
        with self.files[0].open("rb", buffering=_READ_BUFFER_SIZE) as file:
            blocks = []
            for start, stop in zip(starts, stops, strict=True):
                file.seek(start)
                blocks.append(decompress_probabilities(file.read(stop - start), self._compression))
        return blocks

    def _tabulate_sites(self, sites: Sequence[_Site]) -> pa.Table:
        ref, alt = (-1, slice(-1)) if self._ref_last else (0, slice(1, None))
        lines = (
            f"{chromosome}\t{position}\t{name}\t{alleles[ref]}\t{','.join(alleles[alt]) or '.'}\n"
            for _, _, chromosome, position, name, alleles in sites
        )
        return parse_sites("".join(lines).encode(), VARIANT_SCHEMA.names)

    def _iter_sites(self, offset: int, count: int) -> Iterator[_Site]:
        open_record = self._get_record_opener()
        for _ in range(count):
            record = open_record(offset)
            name = rsid if (rsid := record.rsid) not in ("", ".") else record.varid or "."
            start, offset = offset, record.next_variant_offset
            yield start, offset, record.chrom, record.pos, name, record.alleles
        if offset > self._stamps[0][0]:
            raise IndexError("the last variant ends after the file")

    def _has_complete_index(self) -> bool:
        """Whether the .bgi file is current, and has every allele and ID, which it need not."""
        if not self._index_path.is_file():
            return False
        query = """SELECT count(*), max(file_start_position + size_in_bytes),
            sum(number_of_alleles != 2 OR rsid IN ('', '.')) FROM Variant"""
        with closing(sqlite3.connect(self._index_path)) as index:
            summary = index.execute(query).fetchone()
        return bool(summary == (self._record_count, self._stamps[0][0], 0))

    def _query_index(self) -> Iterator[_Site]:
        """Yield the sites from the .bgi file, which saves a seek for each variant."""
        query = """SELECT file_start_position, size_in_bytes, chromosome, position, rsid,
            allele1, allele2 FROM Variant ORDER BY file_start_position"""
        with closing(sqlite3.connect(self._index_path)) as index:
            for offset, size, chromosome, position, name, *alleles in index.execute(query):
                yield offset, offset + size, chromosome, position, name, alleles

    def _get_record_opener(self) -> Callable[[int], Any]:
        """Return a function from a file offset to its BgenVar. Threads share it, under the GIL.

        BgenReader's own random access keeps every variant in memory. This instead repeats the
        constructor call by which the package pickles a variant, with another offset.
        """
        with _OPEN_LOCK:
            if self._handle is None or self._handle[0] != os.getpid():
                file = _open_bgen(self.files[0])
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    self._handle = os.getpid(), file, next(file).__reduce__()
        constructor, (stream, _, *arguments) = self._handle[2]
        return lambda offset: constructor(stream, offset, *arguments)

    @contextmanager
    def _annotate_errors(self) -> Iterator[None]:
        try:
            yield
        except IndexError as error:
            raise ValueError(f"{self.name} is truncated: {error}") from None
        except sqlite3.Error as error:
            raise ValueError(f"{self._index_path} is not a valid index: {error}") from None
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"cannot read {self.name}: {error}") from None


def _open_bgen(path: Path) -> BgenReader:
    """The package logs through the root logger, which would add a handler to it if it had none."""
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        return BgenReader(path)
    finally:
        logging.root.removeHandler(handler)


def _read_oxford_samples(path: Path) -> dict[str, list[str]]:
    """Read a .sample file: names, a line of types that starts with 0, and a line per sample."""
    rows = [fields for line in read_text(path).splitlines() if (fields := line.split())]
    if len(rows) < 2 or rows[1][0] != "0" or any(len(row) != len(rows[0]) for row in rows):
        raise ValueError(
            f"{path} is not a .sample file, which has a line of names, a line of types such as "
            "'0 0 0 D', and as many fields for each sample"
        )
    names = [name.upper() for name in rows[0]]
    has_family = len(names) > 1 and rows[1][1] == "0" and names[1] != "MISSING"
    indices = {"FID": 0, "IID": 1} if has_family else {"IID": 0}
    if "SEX" in names:
        indices["SEX"] = names.index("SEX")
    return {name: [row[index] for row in rows[2:]] for name, index in indices.items()}
