"""PLINK's variant files, .bim and .pvar."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from huberfit.genomics.genotypes.chromosomes import parse_autosome_count
from huberfit.genomics.genotypes.seekable import SeekableText
from huberfit.genomics.genotypes.sites import VARIANT_SCHEMA, parse_sites

_BIM_COLUMNS = ["chrom", "id", "cm", "pos", "alt", "ref"]
_BYTES_PER_CHUNK = 1 << 18
_MAX_CACHED_BYTES = 1 << 24  # of text; parsing twice would slow a scan of few samples


class VariantFile:
    """Parses chunks of lines. `autosome_count` is from the header's ##chrSet line, or None."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = SeekableText(path)
        self._columns: list[str] = []
        self._data_offset = 0
        self.autosome_count: int | None = None
        self._cache: dict[range, pa.Table] = {}
        self._parse_header()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def scan_chunks(self) -> Iterator[tuple[range, pa.Table]]:
        """Yield the byte range and the sites of every chunk."""
        for span, text in self._text.iter_chunks(self._data_offset, _BYTES_PER_CHUNK):
            sites = self._parse_lines(text)
            if span.stop <= _MAX_CACHED_BYTES:
                self._cache[span] = sites
            yield span, sites

    def read_chunks(self, spans: Sequence[range]) -> Iterator[pa.Table]:
        if spans[-1] in self._cache:
            return (self._cache[span] for span in spans)
        return map(self._parse_lines, self._text.read_ranges(spans))

    def _parse_header(self) -> None:
        with self._text.open() as file:
            while line := self._text.read_line(file):
                text = line.decode("utf-8-sig", errors="replace")
                if text.strip() and not text.startswith("#"):
                    break
                if text.startswith("#CHROM"):
                    self._columns = text[1:].lower().split()
                self.autosome_count = self.autosome_count or parse_autosome_count(text)
                self._data_offset += len(line)
        if not self._columns:
            has_centimorgans = len(line.split(maxsplit=6)) != 5
            self._columns = [name for name in _BIM_COLUMNS if name != "cm" or has_centimorgans]
        if absent := [name.upper() for name in VARIANT_SCHEMA.names if name not in self._columns]:
            raise ValueError(f"{self._path} has no column {absent[0]}")

    def _parse_lines(self, text: bytes) -> pa.Table:
        """PLINK separates fields by any whitespace, but single tabs parse much faster."""
        if b" " not in text or "info" in self._columns:
            with suppress(pa.ArrowInvalid):
                return parse_sites(text, self._columns)
        width = len(self._columns)
        rows = [
            fields for line in text.splitlines() if (fields := line.split(maxsplit=width)[:width])
        ]
        if short := next((fields for fields in rows if len(fields) < width), None):
            line = b" ".join(short)[:60].decode(errors="replace")
            raise ValueError(f"{self._path}: the line {line!r} has fewer than {width} fields")
        try:
            return parse_sites(b"".join(b"\t".join(row) + b"\n" for row in rows), self._columns)
        except pa.ArrowInvalid as error:
            raise ValueError(f"{self._path} has an invalid field: {error}") from None
