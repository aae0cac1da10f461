"""Genotypes from BCF files, which htslib decodes."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from huberfit._core.genotype_io import parse_vcf_genotypes
from huberfit._tables.cells import to_arrow
from huberfit._utils.output_files import annotate_write_errors
from huberfit.genomics.genotypes.block import MISSING
from huberfit.genomics.genotypes.chromosomes import ChromosomeKind
from huberfit.genomics.genotypes.reader import VariantSelection
from huberfit.genomics.genotypes.seekable import create_temporary_directory
from huberfit.genomics.genotypes.sites import VARIANT_SCHEMA, parse_sites, split_alleles
from huberfit.genomics.genotypes.variant_calls import (
    ParsedGenotypes,
    VariantCallReader,
)

_MAX_RECORDS_PER_CHUNK = 256
_CALL_OF_TYPE = np.array([0, 1, 2, MISSING], np.int8)
_DOSAGE_KEYS = {"DS", "HDS", "GP"}


class _Region(NamedTuple):
    chromosome: str
    first: int
    last: int
    record_count: int


class BcfGenotypes(VariantCallReader):
    """With an index, a chunk is a region. htslib cannot seek without one, so the first pass then
    decodes each chunk to a temporary file, which is the chunk's location.
    """

    def _scan_chunks(self) -> Iterator[tuple[Any, pa.Table]]:
        is_indexed = any(Path(f"{self._path}.{suffix}").is_file() for suffix in ["tbi", "csi"])
        self._directory = None if is_indexed else create_temporary_directory(self)
        for index, records in enumerate(self._group_records()):
            contents = [_classify_content(record, is_indexed) for record in records]
            sites = _tabulate_sites(records).append_column("content", to_arrow(contents))
            if self._directory is None:
                first, last = records[0], records[-1]
                yield _Region(first.CHROM, first.POS, last.POS, len(records)), sites
                continue
            _, record_indices, alleles = split_alleles(sites)
            genotypes = self._parse_records(records, record_indices.tolist(), alleles.tolist())
            with annotate_write_errors(self._directory):
                (self._directory / str(index)).write_bytes(pickle.dumps((sites, genotypes)))
            yield index, sites

    def _load_chunks(self, locations: Sequence[Any]) -> Iterator[tuple[pa.Table, Any]]:
        if self._directory is not None:
            if not self._directory.is_dir():
                raise ValueError(f"for a cluster, run bcftools index on {self.name}")
            for index in locations:
                yield pickle.loads((self._directory / str(index)).read_bytes())
            return
        with closing(self._open_htslib()) as file:
            for chromosome, first, last, record_count in locations:
                overlapping = self._annotate_errors(file(f"{chromosome}:{first}-{last}"))
                records = [record for record in overlapping if first <= record.POS]
                if len(records) != record_count:
                    raise ValueError(f"the index of {self.name} is stale; run bcftools index")
                yield _tabulate_sites(records), records

    def _parse_genotypes(self, selection: VariantSelection) -> ParsedGenotypes:
        _, rows, records, alleles, payload = selection
        if isinstance(payload, ParsedGenotypes):
            calls, dosages, is_haploid, is_ds = payload
            dosages = dosages[rows] if dosages.size else dosages
            return ParsedGenotypes(calls[rows], dosages, is_haploid[rows], is_ds[rows])
        return self._parse_records(payload, records.tolist(), alleles.tolist())

    def _parse_records(
        self, records: list[Any], indices: list[int], alleles: list[int]
    ) -> ParsedGenotypes:
        """Copy the arrays of common records from htslib, and parse any other as VCF text."""
        shape = len(indices), self.n_samples
        has_dosages = any(_DOSAGE_KEYS.intersection(records[index].FORMAT) for index in indices)
        out = ParsedGenotypes(
            np.full(shape, MISSING, np.int8),
            np.full(shape if has_dosages else (0, 0), np.nan, np.float32),
            np.zeros(shape, np.bool_),
            np.zeros(len(indices), np.bool_),
        )
        is_autosome = self.chromosome_set.classify(records[0].CHROM) is ChromosomeKind.AUTOSOME
        for row, (index, allele) in enumerate(zip(indices, alleles, strict=True)):
            if is_autosome and _copy_common_record(records[index], out, row):
                continue
            text, first = str(records[index]).encode(), np.zeros(1, np.intp)
            try:
                calls, dosages, is_haploid, is_ds = parse_vcf_genotypes(
                    text, first, first + allele, self.n_samples
                )
            except ValueError as error:
                raise ValueError(f"{self.name} is not valid BCF: {error}") from None
            out.calls[row], out.is_haploid[row], out.is_ds[row] = calls[0], is_haploid[0], is_ds[0]
            if dosages.size:
                out.dosages[row] = dosages[0]
        return out

    def _group_records(self) -> Iterator[list[Any]]:
        """Yield chunks of one chromosome that share no position; position 0 is a chunk apart."""
        size = min(self.dosage_block_size, _MAX_RECORDS_PER_CHUNK)
        group: list[Any] = []
        with closing(self._open_htslib()) as file:
            for record in self._annotate_errors(file):
                if group:
                    is_full = len(group) >= size or group[-1].POS < 1
                    if record.CHROM != group[-1].CHROM or (is_full and record.POS != group[-1].POS):
                        yield group
                        group = []
                group.append(record)
            if group:
                yield group

    def _annotate_errors(self, records: Iterator[Any]) -> Iterator[Any]:
        record = None
        try:
            for record in records:
                yield record
        except Exception as error:  # cyvcf2 raises nothing more specific
            location = "its header" if record is None else f"{record.CHROM}:{record.POS}"
            raise ValueError(
                f"{self.name} is truncated or damaged after {location}: {error}"
            ) from None


def _copy_common_record(record: Any, out: ParsedGenotypes, row: int) -> bool:
    """Fill `row` if the record is biallelic, with diploid GT or complete DS."""
    if len(record.ALT) != 1:
        return False
    keys = record.FORMAT
    if "DS" in keys:
        dosages = record.format("DS")
        if dosages is None or dosages.dtype.kind != "f" or dosages.shape[1] != 1:
            return False
        out.dosages[row] = dosages[:, 0]
        return not np.isnan(out.dosages[row]).any()
    if "GT" not in keys or _DOSAGE_KEYS.intersection(keys) or record.ploidy != 2:
        return False
    out.calls[row] = _CALL_OF_TYPE.take(np.asarray(record.gt_types, np.intp))
    return True


def _classify_content(record: Any, is_indexed: bool) -> str:
    keys = record.FORMAT
    if is_indexed and record.POS < 1:
        return "unindexed"
    if "GT" in keys and record.ploidy > 2:
        return "polyploid"
    return "dosages" if _DOSAGE_KEYS.intersection(keys) else "calls" if "GT" in keys else "none"


def _tabulate_sites(records: list[Any]) -> pa.Table:
    lines = (
        f"{r.CHROM}\t{r.POS}\t{r.ID or '.'}\t{r.REF}\t{','.join(r.ALT) or '.'}\t"
        f"{';'.join(r.FILTERS) or '.'}\n"
        for r in records
    )
    return parse_sites("".join(lines).encode(), [*VARIANT_SCHEMA.names, "filter"])
