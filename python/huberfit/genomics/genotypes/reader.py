"""The base of every format's reader: an index of chunks of sites, built in a first pass."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from huberfit._parallel.progress import show_progress
from huberfit._tables.cells import to_arrow, to_arrow_numbers
from huberfit.genomics.genotypes.base import Genotypes, split_indices
from huberfit.genomics.genotypes.block import GenotypeBlock
from huberfit.genomics.genotypes.chromosomes import ChromosomeKind, ChromosomeSet
from huberfit.genomics.genotypes.options import InputOptions
from huberfit.genomics.genotypes.sites import VARIANT_SCHEMA, encode_labels, split_alleles

# Minimac3 uses FILTER to mark the variants that were genotyped.
_PASSING_FILTERS = {".", "PASS", "GENOTYPED", "GENOTYPED_ONLY"}
_UNREADABLE_CONTENT = {
    "none": "without GT, DS, HDS or GP",
    "polyploid": "with calls of more than two alleles",
    "unindexed": "at position 0, which the index omits",
}
_PROBE_RUN_COUNT, _PROBE_RUN_LENGTH = 8, 32


class VariantSelection(NamedTuple):
    """The requested variants of one chunk."""

    variants: pa.Table
    rows: NDArray[np.intp]  # among the chunk's variants, before any filter
    records: NDArray[np.intp]  # among the chunk's sites
    alleles: NDArray[np.intp]  # the first ALT is 1
    payload: Any  # from `_load_chunks`


class GenotypeReader(Genotypes):
    """A subclass describes its samples, and then calls `_build_index`.

    The index holds a location for each chunk, and a bit for each variant in a chunk where some
    are filtered out. Variant tables are parsed again on each read.

    Attributes
    ----------
    has_dosages : bool
    contigs : dict
        Its keys are the chromosomes in the file or its header, before any filter.
    declared_autosome_count : int or None
    skipped : Counter
        The number of variants that were left out for each reason, other than a user's list.
    excluded_count : int
        The number that `exclude` left out.
    """

    has_dosages = False
    declared_autosome_count: int | None = None
    _splits_alleles = True

    @abstractmethod
    def _scan_chunks(self) -> Iterator[tuple[Any, pa.Table]]:
        """Yield the location and the sites of each chunk, in order."""

    @abstractmethod
    def _load_chunks(self, locations: Sequence[Any]) -> Iterator[tuple[pa.Table, Any]]:
        """Yield the sites of each chunk, and a payload from which `_decode` gets genotypes."""

    @abstractmethod
    def _decode(self, selection: VariantSelection) -> Iterator[GenotypeBlock]: ...

    def read_variants(self, indices: NDArray[np.intp]) -> pa.Table:
        return pa.concat_tables(selection.variants for selection in self._select(indices))

    def read_unfiltered(self, indices: NDArray[np.intp]) -> Iterator[GenotypeBlock]:
        for selection in self._select(indices):
            yield from self._decode(selection)

    def _build_index(self, options: InputOptions, contigs: Sequence[str] = ()) -> None:
        self.extra_columns = ["filter"] if options.keep_filtered else []
        self.contigs = dict.fromkeys(contigs)
        self.skipped, self.excluded_count = Counter[str](), 0
        self.chromosome_spans = []
        self._chunks = list[tuple[Any, bytes | None]]()
        starts, site_count = [], 0
        with show_progress(f"reading {self.name}") as advance_progress:
            for location, sites in self._scan_chunks():
                advance_progress()
                site_count += len(sites)
                if not len(sites):
                    continue
                variants = self._split_alleles(sites)[0]
                mask = self._compute_mask(variants, options)
                names, codes = encode_labels(variants["chrom"])
                self.contigs |= dict.fromkeys(names)
                if mask.any():
                    starts.append(len(self))
                    bits = None if mask.all() else np.packbits(mask).tobytes()
                    self._chunks.append((location, bits))
                    self._extend_spans(names, codes[mask])
        if not site_count:
            raise ValueError(f"{self.name} lists no variants")
        self._chunk_starts = np.array(starts, dtype=np.intp)
        autosome_count = options.chr_set or self.declared_autosome_count
        self.chromosome_set = ChromosomeSet.infer(self.contigs, autosome_count)

    def _compute_mask(self, variants: pa.Table, options: InputOptions) -> NDArray[np.bool_]:
        mask = np.ones(len(variants), np.bool_)

        def skip_variants(is_skipped: NDArray[np.bool_], reason: str) -> None:
            if count := np.count_nonzero(is_skipped & mask):
                self.skipped[reason] += int(count)
                mask[is_skipped] = False

        if options.extracted_ids is not None:
            mask &= [name in options.extracted_ids for name in variants["id"].to_pylist()]
        if options.excluded_ids is not None:
            is_excluded = [name in options.excluded_ids for name in variants["id"].to_pylist()]
            self.excluded_count += sum(is_excluded)
            mask[is_excluded] = False
        positions = np.from_dlpack(variants["pos"].combine_chunks())
        skip_variants(positions < 0, "with a negative position")
        if "content" in variants.column_names:
            contents, codes = encode_labels(variants["content"])
            self.has_dosages |= "dosages" in contents
            for code, content in enumerate(contents):
                if content in _UNREADABLE_CONTENT:
                    skip_variants(codes == code, _UNREADABLE_CONTENT[content])
        if "filter" in variants.column_names and not options.keep_filtered:
            filters, codes = encode_labels(variants["filter"])
            fails = np.array([not _PASSING_FILTERS.issuperset(f.split(";")) for f in filters])
            skip_variants(fails[codes], "that fail FILTER (--keep-filtered keeps them)")
        return mask

    def _extend_spans(self, names: list[str], codes: NDArray[np.intp]) -> None:
        for run in np.split(codes, np.flatnonzero(np.diff(codes)) + 1):
            name, start, stop = names[run[0]], len(self), len(self) + len(run)
            if self.chromosome_spans and self.chromosome_spans[-1][0] == name:
                start = self.chromosome_spans.pop()[1].start
            self.chromosome_spans.append((name, range(start, stop)))

    def _split_alleles(
        self, sites: pa.Table
    ) -> tuple[pa.Table, NDArray[np.intp], NDArray[np.intp]]:
        if self._splits_alleles:
            return split_alleles(sites)
        return sites, np.arange(len(sites)), np.ones(len(sites), np.intp)

    def _select(self, indices: NDArray[np.intp]) -> Iterator[VariantSelection]:
        groups = list(split_indices(indices, self._chunk_starts))
        chunks = self._load_chunks([self._chunks[chunk][0] for chunk, _ in groups])
        for (chunk, rows), (sites, payload) in zip(groups, chunks, strict=True):
            if (bits := self._chunks[chunk][1]) is not None:
                rows = np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8)))[rows]
            variants, records, alleles = self._split_alleles(sites)
            if rows[-1] - rows[0] + 1 == len(rows):
                variants = variants.slice(rows[0], len(rows))
            else:
                variants = variants.take(to_arrow_numbers(rows))
            if self.extra_columns and "filter" not in variants.column_names:
                variants = variants.append_column("filter", to_arrow(["."] * len(rows)))
            variants = variants.select([*VARIANT_SCHEMA.names, *self.extra_columns])
            yield VariantSelection(variants, rows, records[rows], alleles[rows], payload)

    def _iter_dosage_slices(self, count: int) -> Iterator[slice]:
        """Divide `count` variants into blocks of `dosage_block_size`."""
        size = self.dosage_block_size
        return (slice(start, start + size) for start in range(0, count, size))

    def _select_probes(self, kind: ChromosomeKind) -> list[VariantSelection]:
        """Select evenly spaced runs of variants on chromosomes of this `kind`, to read ploidy."""
        classify = self.chromosome_set.classify
        spans = [span for name, span in self.chromosome_spans if classify(name) is kind]
        if not spans:
            return []
        indices = np.concatenate([np.arange(span.start, span.stop) for span in spans])
        runs = np.array_split(indices, _PROBE_RUN_COUNT)
        length = min(_PROBE_RUN_LENGTH, 4 * self.dosage_block_size)
        return list(self._select(np.concatenate([run[:length] for run in runs])))


class FileReader(GenotypeReader):
    def __init__(self, *files: Path) -> None:
        self.name = str(files[0])
        for file in files:
            if not file.is_file():
                raise FileNotFoundError(f"there is no file {file}")
        self.files = [file.resolve() for file in files]
        states = [file.stat() for file in self.files]
        self._stamps = [(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states]

    def fingerprint(self) -> object:
        """Changes with any file or filter, so that stale checkpoints are not resumed."""
        selection = self._chunks, self.extra_columns, self.chromosome_set
        return [str(file) for file in self.files], self._stamps, selection

    def _select(self, indices: NDArray[np.intp]) -> Iterator[VariantSelection]:
        for file, (size, _, _) in zip(self.files, self._stamps, strict=True):
            if not file.is_file():
                raise FileNotFoundError(f"{file} was removed, or is not visible to every worker")
            if file.stat().st_size != size:
                raise ValueError(f"{file} changed while it was being read")
        return super()._select(indices)
