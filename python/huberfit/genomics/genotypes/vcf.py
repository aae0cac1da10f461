"""Genotypes from VCF text. The core parses the records, since htslib would dominate a scan."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from huberfit._core.genotype_io import parse_vcf_genotypes, parse_vcf_sites
from huberfit.genomics.genotypes.reader import VariantSelection
from huberfit.genomics.genotypes.seekable import SeekableText
from huberfit.genomics.genotypes.sites import VARIANT_SCHEMA, parse_sites
from huberfit.genomics.genotypes.variant_calls import (
    ParsedGenotypes,
    VariantCallReader,
)

_SITE_COLUMNS = [*VARIANT_SCHEMA.names, "filter", "content"]
_BYTES_PER_CHUNK = 1 << 21


class VcfGenotypes(VariantCallReader):
    """A chunk's location is its byte range in the text, and its payload is that text."""

    def _scan_chunks(self) -> Iterator[tuple[Any, pa.Table]]:
        self._text = SeekableText(self.files[0])
        for span, text in self._text.iter_chunks(self._find_data_offset(), _BYTES_PER_CHUNK):
            if not text.endswith(b"\n"):  # truncation within the last call would make it haploid
                raise ValueError(f"{self.name} seems truncated: its last line has no line break")
            yield span, self._parse_sites(text, check_ploidy=True)

    def _load_chunks(self, locations: Sequence[Any]) -> Iterator[tuple[pa.Table, Any]]:
        for text in self._text.read_ranges(locations):
            yield self._parse_sites(text, check_ploidy=False), text

    def _parse_genotypes(self, selection: VariantSelection) -> ParsedGenotypes:
        _, _, records, alleles, text = selection
        with self._annotate_errors():
            return ParsedGenotypes(*parse_vcf_genotypes(text, records, alleles, self.n_samples))

    def _parse_sites(self, text: bytes, check_ploidy: bool) -> pa.Table:
        with self._annotate_errors():
            return parse_sites(parse_vcf_sites(text, check_ploidy), _SITE_COLUMNS)

    def _find_data_offset(self) -> int:
        offset = 0
        with self._text.open() as file:
            while line := self._text.read_line(file):
                if line.startswith(b"BCF"):
                    raise ValueError(f"{self.name} holds BCF, so its name must end in .bcf")
                offset += len(line)
                if line.startswith(b"#CHROM"):
                    break
        return offset

    @contextmanager
    def _annotate_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.name} is not valid VCF: {error}") from None
