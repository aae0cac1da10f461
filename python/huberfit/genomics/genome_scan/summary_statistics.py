"""A scan's results in GWAS-SSF 1.0, the summary statistics format of the GWAS Catalog."""

import gzip
import hashlib
import json
import os
import re
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from huberfit._tables import bgzip
from huberfit._tables.cells import match_pattern, to_arrow, to_arrow_numbers, to_floats
from huberfit._utils.output_files import PathLike, annotate_write_errors, open_output
from huberfit._utils.validation import format_name_list
from huberfit.genomics.association.result_columns import (
    LookupColumns,
    NumberColumn,
    ResultColumns,
    format_header,
    format_text,
)
from huberfit.genomics.genotypes import Genotypes
from huberfit.genomics.genotypes.sites import encode_labels

_MISSING = "#NA"


class _Segment(NamedTuple):
    """BGZF members in the spool file: rows of one phenotype and chromosome, sorted by position."""

    offset: int
    size: int
    first_position: int
    last_position: int


def list_output_paths(out: PathLike, phenotype_names: Sequence[str]) -> list[Path]:
    """Return OUT.PHENOTYPE.tsv.gz for each phenotype. Its metadata file adds -meta.yaml."""
    prefix = os.fspath(out).removesuffix(".gz").removesuffix(".tsv")
    labels = [re.sub(r"[^\w.+-]", "_", name) for name in phenotype_names]
    counts = Counter(label.casefold() for label in labels)
    pairs = zip(phenotype_names, labels, strict=True)
    if colliding := [name for name, label in pairs if counts[label.casefold()] > 1]:
        raise ValueError(f"{format_name_list(colliding)} would share a file name; rename them")
    return [Path(f"{prefix}.{label}.tsv.gz") for label in labels]


@contextmanager
def open_summary_statistics(
    out: PathLike,
    genotypes: Genotypes,
    phenotype_names: Sequence[str],
    build: str | None = None,
) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that takes each chunk of results; write the files when the block ends.

    Chunks go to one spool file first, since the output is sorted and the genotypes need not be.
    """
    paths = list_output_paths(out, phenotype_names)
    with annotate_write_errors(out), tempfile.TemporaryFile(dir=paths[0].parent) as file:
        spool = _Spool(file, genotypes)
        yield spool.add_results
        for name, path in zip(phenotype_names, paths, strict=True):
            checksum = hashlib.md5(usedforsecurity=False)
            with open_output(path) as output:
                for data in spool.iter_compressed(name):
                    checksum.update(data)
                    output.write(data)
            metadata = {
                "date_metadata_last_modified": date.today().isoformat(),
                "trait_description": [name],
                "genome_assembly": build or "NR",
                "coordinate_system": "1-based",
                "samples": [{"sample_size": spool.sample_counts.get(name)}],
                "data_file_name": path.name,
                "file_type": "GWAS-SSF v1.0",
                "data_file_md5sum": checksum.hexdigest(),
                "analysis_software": f"huberfit {version('huberfit')}",
                "is_harmonised": False,
                "is_sorted": True,
            }
            with open_output(f"{path}-meta.yaml") as output:
                # A JSON value is valid YAML, and keeps a name such as "no" a string.
                lines = (f"{k}: {json.dumps(v, ensure_ascii=False)}\n" for k, v in metadata.items())
                output.write("".join(lines).encode())
    if spool.nonstandard_count:
        warnings.warn(
            f"{spool.nonstandard_count} rows have an unplaced contig or an allele that is not a "
            "sequence of A, C, G and T; they are written, but the GWAS Catalog rejects them",
            stacklevel=3,
        )


class _Spool:
    def __init__(self, file: BinaryIO, genotypes: Genotypes) -> None:
        self._file = file
        self._codes = _number_chromosomes(genotypes)
        self._ref_allele = _MISSING if genotypes.has_provisional_ref else "OA"
        self._segments = defaultdict[str, dict[str, list[_Segment]]](dict)
        self._header = b""
        self.sample_counts: dict[str, int] = {}
        self.nonstandard_count = 0

    def add_results(self, results: pa.Table) -> None:
        """Store the rows that have a result; the format has no missing effect or p-value."""
        self._header = self._header or format_header(self._define_columns(results[:0], ""), "\t")
        if not len(results):
            return
        phenotypes, phenotype_codes = encode_labels(results["PHENO"])
        chromosomes, chromosome_codes = encode_labels(results["#CHROM"])
        positions = _get_numbers(results, "POS")
        statistics = [_get_numbers(results, name) for name in ("BETA", "SE", "P")]
        has_result = np.asarray(np.isfinite(np.array(statistics)).all(axis=0))
        keys = phenotype_codes * len(chromosomes) + chromosome_codes
        order = np.lexsort((positions, keys))
        order = order[has_result[order]]
        for rows in filter(len, np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)):
            name = phenotypes[phenotype_codes[rows[0]]]
            code = self._codes[chromosomes[chromosome_codes[rows[0]]]]
            group = results.take(to_arrow_numbers(rows))
            data = bgzip.compress_members(format_text(self._define_columns(group, code), "\t").data)
            first, last = int(positions[rows[0]]), int(positions[rows[-1]])
            segment = _Segment(self._file.tell(), self._file.write(data), first, last)
            self._segments[name].setdefault(code, []).append(segment)
            sample_count = int(_get_numbers(group, "OBS_CT").max())
            self.sample_counts[name] = max(self.sample_counts.get(name, 0), sample_count)

    def iter_compressed(self, phenotype: str) -> Iterator[bytes]:
        """Yield a phenotype's file. A chromosome whose segments overlap is sorted in memory."""
        yield bgzip.compress_members(self._header)
        chromosomes = self._segments[phenotype]
        for code in sorted(chromosomes, key=lambda code: (not code.isdecimal(), len(code), code)):
            segments = sorted(chromosomes[code], key=lambda segment: segment.first_position)
            parts = map(self._read_segment, segments)
            if all(a.last_position <= b.first_position for a, b in pairwise(segments)):
                yield from parts
                continue
            lines = [line for part in parts for line in gzip.decompress(part).splitlines(True)]
            lines.sort(key=lambda line: int(line.split(b"\t", 2)[1]))
            yield bgzip.compress_members(b"".join(lines))
        yield bgzip.EOF_MARKER

    def _read_segment(self, segment: _Segment) -> bytes:
        self._file.seek(segment.offset)
        return self._file.read(segment.size)

    def _define_columns(self, results: pa.Table, chromosome: str) -> ResultColumns:
        """The eight mandatory columns in their order, the optional ones, and the input's ID."""
        ids, ref, alt = (results[name].combine_chunks() for name in ("ID", "REF", "A1"))
        code, missing, underscore = to_arrow([chromosome, _MISSING, "_"])
        position = results["POS"].combine_chunks()
        is_sequence = match_pattern(ref, "(?i)^[ACGT]+$") & match_pattern(alt, "(?i)^[ACGT]+$")
        self.nonstandard_count += int(np.sum(~is_sequence | (not chromosome.isdecimal())))
        rows, first_row = np.arange(len(results)), np.zeros(len(results), np.intp)
        sites = {"base_pair_location": position, "effect_allele": alt, "other_allele": ref}
        names = {
            "variant_id": pc.binary_join_element_wise(
                code, position.cast(pa.string()), ref, alt, underscore
            ),
            "rsid": pc.if_else(pc.match_substring_regex(ids, r"^rs\d+$"), ids, missing),
        }
        numbers = {name: _get_numbers(results, name) for name in ("BETA", "SE", "A1_FREQ", "P")}
        columns: ResultColumns = [
            LookupColumns({"chromosome": to_arrow([chromosome])}, first_row),
            LookupColumns(sites, rows),
            NumberColumn("beta", numbers["BETA"]),
            NumberColumn("standard_error", numbers["SE"]),
            NumberColumn("effect_allele_frequency", numbers["A1_FREQ"]),
            NumberColumn("p_value", numbers["P"], _get_numbers(results, "NEG_LOG10_P")),
            LookupColumns(names, rows),
            LookupColumns({"ref_allele": to_arrow([self._ref_allele])}, first_row),
            NumberColumn("n", _get_numbers(results, "OBS_CT").astype(np.int32)),
        ]
        if "INFO" in results.column_names:  # MaCH r² can exceed 1, which the format forbids
            columns.append(NumberColumn("info", np.minimum(_get_numbers(results, "INFO"), 1)))
        return [*columns, LookupColumns({"input_id": ids}, rows)]


def _number_chromosomes(genotypes: Genotypes) -> dict[str, str]:
    """Map each name to its code. X, Y and MT follow the autosomes: 23, 24 and 25 in humans."""
    chromosome_set = genotypes.chromosome_set
    keys = {name: chromosome_set.get_coordinate_key(name) for name in genotypes.chromosomes}
    numbers = [int(key) for key in keys.values() if key.isdecimal()]
    autosome_count = chromosome_set.autosome_count or max(numbers, default=0)
    codes = {key: str(autosome_count + k) for k, key in enumerate(["X", "Y", "MT"], start=1)}
    return {name: key if key.isdecimal() else codes.get(key, name) for name, key in keys.items()}


def _get_numbers(results: pa.Table, name: str) -> NDArray[Any]:
    return to_floats(results[name].combine_chunks())
