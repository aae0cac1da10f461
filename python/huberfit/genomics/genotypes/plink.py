"""PLINK 1 (.bed) and PLINK 2 (.pgen) genotypes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from huberfit._utils.extras import require_extra
from huberfit.genomics.genotypes.block import MISSING, GenotypeBlock
from huberfit.genomics.genotypes.options import InputOptions
from huberfit.genomics.genotypes.plink_text import VariantFile
from huberfit.genomics.genotypes.reader import FileReader, VariantSelection
from huberfit.genomics.genotypes.sample_ids import SampleIds, parse_sex, read_sample_file
from huberfit.genomics.genotypes.sites import split_alleles

_FAM_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX", "PHENO1"]
_VARIANT_MAJOR, _SAMPLE_MAJOR = b"\x6c\x1b\x01", b"\x6c\x1b\x00"
_BED_HEADER_SIZE = 3
_CALL_OF_CODE = np.array([2, MISSING, 1, 0], np.int8)
_PADDING_PROBE_COUNT = 64
_MAX_PGEN_ALLELES = 255


class _PlinkReader(FileReader):
    """A chunk's location is its first record's number and its byte range in the variant file."""

    def __init__(
        self, genotypes: Path, variants: Path, samples: Path, options: InputOptions | None
    ) -> None:
        super().__init__(genotypes, variants, samples)
        columns = read_sample_file(samples, _FAM_COLUMNS)
        self.sample_ids = SampleIds.from_columns(columns)
        self.n_samples = len(self.sample_ids)
        if not self.n_samples:
            raise ValueError(f"{samples} lists no samples")
        self.sex = parse_sex(columns.get("SEX", ["0"] * self.n_samples))
        self._variant_file = VariantFile(self.files[1])
        self.declared_autosome_count = self._variant_file.autosome_count
        self._record_count = 0
        self._build_index(options or InputOptions())

    def _scan_chunks(self) -> Iterator[tuple[Any, pa.Table]]:
        for span, sites in self._variant_file.scan_chunks():
            yield (self._record_count, span), sites
            self._record_count += len(sites)

    def _load_chunks(self, locations: Sequence[Any]) -> Iterator[tuple[pa.Table, Any]]:
        first_records, spans = zip(*locations, strict=True)
        return zip(self._variant_file.read_chunks(spans), first_records, strict=True)

    def _make_mismatch_error(self, detail: object) -> ValueError:
        return ValueError(
            f"{self.name} is truncated, or does not belong with {self.files[1].name} "
            f"({self._record_count} variants) and {self.files[2].name} "
            f"({self.n_samples} samples): {detail}"
        )


class BedGenotypes(_PlinkReader):
    """The file's bytes are the packed calls. ALT is allele 1, the .bim file's fifth column."""

    has_provisional_ref = True
    _splits_alleles = False

    def __init__(self, path: Path, options: InputOptions | None = None) -> None:
        with path.open("rb") as file:
            header = file.read(_BED_HEADER_SIZE)
        if header not in (_VARIANT_MAJOR, _SAMPLE_MAJOR):
            raise ValueError(f"{path} is not a PLINK 1 genotype file")
        variants = _find_sidecar_file(path, ".bim")
        super().__init__(path, variants, _find_sidecar_file(path, ".fam"), options)
        self._is_sample_major = header == _SAMPLE_MAJOR
        shape = self._record_count, self.n_samples
        row_count, column_count = shape[::-1] if self._is_sample_major else shape
        self._row_size = -(-column_count // 4)
        size, expected = path.stat().st_size, _BED_HEADER_SIZE + row_count * self._row_size
        if size != expected:
            raise self._make_mismatch_error(f"it has {size} bytes, not {expected}")
        if not self._is_sample_major:
            self._check_padding()

    def read_unfiltered(self, indices: NDArray[np.intp]) -> Iterator[GenotypeBlock]:
        """Read all chunks into one block, which saves copying them to join them."""
        selections = list(self._select(indices))
        variants = pa.concat_tables(selection.variants for selection in selections)
        records = np.concatenate([s.payload + s.records for s in selections])
        return self._decode(VariantSelection(variants, records, records, records[:0], 0))

    def _decode(self, selection: VariantSelection) -> Iterator[GenotypeBlock]:
        variants, records = selection.variants, selection.payload + selection.records
        if not self._is_sample_major:
            yield GenotypeBlock(variants, self._read_rows(records), self.n_samples)
            return
        shape = self.n_samples, self._row_size
        matrix = np.memmap(self.files[0], np.uint8, "r", _BED_HEADER_SIZE, shape)
        for rows in self._iter_dosage_slices(len(records)):
            byte, slot = np.divmod(records[rows], 4)
            codes = matrix[:, byte] >> (2 * slot).astype(np.uint8) & 3
            calls = np.ascontiguousarray(_CALL_OF_CODE[codes.T])
            yield GenotypeBlock.from_dosages(variants[rows], calls, self.name)

    def _read_rows(self, records: NDArray[np.intp]) -> NDArray[np.uint8]:
        rows = np.empty((len(records), self._row_size), np.uint8)
        breaks = (np.flatnonzero(np.diff(records) != 1) + 1).tolist()
        with self.files[0].open("rb") as file:
            for start, stop in zip([0, *breaks], [*breaks, len(records)], strict=True):
                file.seek(_BED_HEADER_SIZE + int(records[start]) * self._row_size)
                file.readinto(rows[start:stop].data)
        return rows

    def _check_padding(self) -> None:
        """Detect a .fam file with up to three lines too few or too many, from the padding bits.

        Such a file can give the expected size, and would shift every ID.
        """
        count = min(_PADDING_PROBE_COUNT, self._record_count)
        records = np.linspace(0, self._record_count - 1, count).astype(np.intp)
        tails = self._read_rows(records)[:, -64:]
        codes = (tails[:, :, None] >> np.arange(0, 8, 2) & 3).reshape(len(tails), -1)
        calls, padding = np.split(codes, [codes.shape[1] - -self.n_samples % 4], axis=1)
        if (padding != padding[0]).any():
            raise self._make_mismatch_error("it holds calls for more samples")
        # Code 0 is two copies of allele 1. If that allele is the rarer, no sample is always 0.
        is_zero = calls.max(axis=0) == 0
        is_informative = count == _PADDING_PROBE_COUNT and np.mean(calls == 0) < 0.5
        if is_informative and self.n_samples % 4 != 1 and is_zero[-1] and not is_zero[:-3].any():
            raise self._make_mismatch_error("it holds calls for fewer samples")


class PgenGenotypes(_PlinkReader):
    """Dosages where the file has them, and hard calls elsewhere."""

    def __init__(self, path: Path, options: InputOptions | None = None) -> None:
        self._extra_alleles: list[int] = []  # the record of each ALT allele but the first
        variants = _find_sidecar_file(path, ".pvar", ".bim")
        super().__init__(path, variants, _find_sidecar_file(path, ".psam", ".fam"), options)
        with path.open("rb") as file:
            header = file.read(12).ljust(12, b"\0")
        # Byte 2 is the storage mode. Byte 11 has the provisional REF flags in its two high bits,
        # and in its low bits the width of the record types: four bits leave none for dosages.
        self.has_dosages = header[2] > 2 and not (header[2] == 0x10 and header[11] & 15 < 4)
        self.has_provisional_ref = header[2] == 1 or header[11] >> 6 > 1
        self._idle_readers: list[Any] = []  # opening one loads the file's full index
        with self._borrow_reader() as reader:  # a truncated file fails now, not after the scan
            reader.read_dosages(self._record_count - 1, np.empty(self.n_samples, np.float32))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_idle_readers": []}

    def _scan_chunks(self) -> Iterator[tuple[Any, pa.Table]]:
        for location, sites in super()._scan_chunks():
            _, records, alleles = split_alleles(sites)
            self._extra_alleles += (location[0] + records[alleles > 1]).tolist()
            yield location, sites

    def _decode(self, selection: VariantSelection) -> Iterator[GenotypeBlock]:
        records = (selection.payload + selection.records).astype(np.uint32)
        dtype = np.float32 if self.has_dosages else np.int8
        with self._borrow_reader() as reader:
            read_list = reader.read_dosages_list if self.has_dosages else reader.read_list
            for rows in self._iter_dosage_slices(len(records)):
                block_records, alleles = records[rows], selection.alleles[rows]
                dosages = np.empty((len(block_records), self.n_samples), dtype)
                read_list(block_records, dosages)
                for row in np.flatnonzero(alleles > 1).tolist():
                    read_list(block_records[row : row + 1], dosages[row : row + 1], alleles[row])
                yield GenotypeBlock.from_dosages(selection.variants[rows], dosages, self.name)

    @contextmanager
    def _borrow_reader(self) -> Iterator[Any]:
        try:
            try:
                process_id, reader = self._idle_readers.pop()
            except IndexError:
                process_id = None
            if process_id != os.getpid():  # a forked child must not share its parent's file offset
                reader = self._open_reader()
            yield reader
        except RuntimeError as error:
            raise self._make_mismatch_error(error) from None
        self._idle_readers.append((os.getpid(), reader))

    def _open_reader(self) -> Any:
        with require_extra("genomics"):
            from pgenlib import PgenReader

        offsets = None
        if self._extra_alleles:
            counts = 2 + np.bincount(self._extra_alleles, minlength=self._record_count)
            if counts.max() > _MAX_PGEN_ALLELES:
                raise RuntimeError(f"a site has more than {_MAX_PGEN_ALLELES} alleles")
            offsets = np.append(0, counts.cumsum()).astype(np.uintp)
        path = os.fsencode(self.files[0])
        return PgenReader(path, self.n_samples, self._record_count, allele_idx_offsets=offsets)


def _find_sidecar_file(path: Path, *suffixes: str) -> Path:
    """Return the first file beside `path` with one of `suffixes`, plain or compressed."""
    candidates = [path.with_suffix(s + codec) for s in suffixes for codec in ("", ".zst", ".gz")]
    return next(filter(Path.is_file, candidates), candidates[0])
