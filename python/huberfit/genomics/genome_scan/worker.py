"""The work of a genome scan on one chunk of variants."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from huberfit._core.association import RECORD_DTYPE, STATISTIC_BIN_COUNT, Scanner
from huberfit._utils.arrays import Floats
from huberfit.genomics.association.covariates import compute_covariate_basis
from huberfit.genomics.association.null_model import (
    PseudoResponseFit,
    Rows,
    ScanOptions,
    make_scanner,
)
from huberfit.genomics.genome_scan.null_groups import NullGroup
from huberfit.genomics.genotypes import ChromosomeKind, GenotypeBlock, Genotypes
from huberfit.genomics.genotypes.sample_ids import FEMALE, MALE

_MAX_VARIANTS = 4096
_MAX_CALLS = 2**28  # 64 MB, packed
_MAX_ROWS = 2**16
_MAX_DOSAGES = 2**21
_MAX_EXACT_P_VALUE = 1e-3  # in a large cohort of close relatives, exact variances go this far


class ChunkRecords(NamedTuple):
    variants: pa.Table
    records: NDArray[np.void]  # by variant and then phenotype; they refer to rows of `variants`
    counts: NDArray[np.int32]  # ScanCounts in scanner.hpp


@dataclass(frozen=True)
class ChunkScan:
    """All that a worker needs to test any range of variants."""

    genotypes: Genotypes
    samples: NDArray[np.intp]
    covariates: Floats
    phenotype_names: list[str]
    groups: list[NullGroup]
    options: ScanOptions

    def split_chunks(self) -> list[range]:
        rows_per_variant = len(self.phenotype_names) * self.options.report_below
        size = min(_MAX_CALLS / self.genotypes.n_samples, _MAX_ROWS / rows_per_variant)
        step, count = int(np.clip(size, 32, _MAX_VARIANTS)), len(self.genotypes)
        return [range(start, min(start + step, count)) for start in range(0, count, step)]

    def scan_chunk(self, span: range) -> ChunkRecords:
        testers = [_GroupTester(self, group) for group in self.groups]
        counts = np.zeros((len(self.phenotype_names), STATISTIC_BIN_COUNT + 2), np.int32)
        variants, parts, offset = [], [np.empty(0, RECORD_DTYPE)], 0
        for block in self.genotypes.iter_blocks(span):
            for chromosome, rows, run in self._split_by_chromosome(block):
                for tester in testers:
                    for records in tester.test_variants(run, chromosome):
                        records["variant"] = offset + rows[records["variant"]]
                        parts.append(records)
                    if block.is_packed:  # one block covers the chunk, so free the scanner
                        tester.close(counts)
            variants.append(block.variants)
            offset += len(block)
        for tester in testers:
            tester.close(counts)
        return ChunkRecords(
            pa.concat_tables(variants).combine_chunks(), _merge_records(parts), counts
        )

    def _split_by_chromosome(
        self, block: GenotypeBlock
    ) -> Iterator[tuple[str, NDArray[np.intp], GenotypeBlock]]:
        """Each chromosome's name, rows and variants. To the linear model, autosomes are one."""
        spans, indices = self.genotypes.chromosome_spans, _get_integers(block, "index")
        chromosome_set, start = self.genotypes.chromosome_set, 0
        runs = defaultdict[str, list[NDArray[np.intp]]](list)
        is_mixed = any(group.partition for group in self.groups)
        while start < len(block):
            name, span = spans[bisect(spans, indices[start], key=lambda entry: entry[1].stop)]
            is_autosome = chromosome_set.classify(name) is ChromosomeKind.AUTOSOME
            key = chromosome_set.normalise(name) if is_mixed or not is_autosome else ""
            runs[key].append(np.arange(start, start := int(indices.searchsorted(span.stop))))
        for key, parts in runs.items():
            rows = np.concatenate(parts)
            is_contiguous = rows[-1] - rows[0] < len(rows)
            yield (
                key,
                rows,
                block.slice(int(rows[0]), int(rows[-1]) + 1) if is_contiguous else block.take(rows),
            )


class _GroupTester:
    """Tests variants against one `NullGroup`, keeping its latest scanner."""

    def __init__(self, scan: ChunkScan, group: NullGroup) -> None:
        self._scan, self._group = scan, group
        self._scanners = dict[tuple[ChromosomeKind, int], Scanner]()

    def test_variants(self, block: GenotypeBlock, chromosome: str) -> Iterator[NDArray[np.void]]:
        """Records that refer to the rows of `block`, which is on one chromosome."""
        kind, partition = (
            self._scan.genotypes.chromosome_set.classify(chromosome),
            self._group.partition,
        )
        left_out = np.full(len(block), -1)
        if partition is not None:
            coordinates = _get_integers(block, "pos"), _get_integers(block, "index")
            left_out = partition.assign_groups(chromosome, *coordinates)
        for marker_group in np.unique(left_out).tolist():
            rows = np.flatnonzero(left_out == marker_group)
            records = self._test_block(
                block if len(rows) == len(block) else block.take(rows), kind, marker_group
            )
            records["variant"] = rows[records["variant"]]
            records["phenotype"] = self._group.phenotypes[records["phenotype"]]
            if kind in (ChromosomeKind.Y, ChromosomeKind.MT):  # plink2 counts their calls 0 or 1
                for field in ("beta", "se", "se_wald"):
                    records[field] *= 2
            yield records

    def close(self, counts: NDArray[np.int32]) -> None:
        """Add the scanners' counts to `counts`, and free them."""
        while self._scanners:
            counts[self._group.phenotypes] += self._scanners.popitem()[1].counts

    def _test_block(
        self, block: GenotypeBlock, kind: ChromosomeKind, marker_group: int
    ) -> NDArray[np.void]:
        if (kind, marker_group) not in self._scanners:
            self._scanners[kind, marker_group] = self._make_scanner(
                kind, marker_group, self._scan.options
            )
        factors = self._compute_factors(block, kind, marker_group)
        return _scan_block(self._scanners[kind, marker_group], block, factors)

    def _make_scanner(
        self, kind: ChromosomeKind, marker_group: int, options: ScanOptions
    ) -> Scanner:
        """As in plink2, X has sex as a covariate and Y is tested without the females."""
        group, scan = self._group, self._scan
        basis = group.basis
        if basis is None:
            basis = compute_covariate_basis(scan.covariates[group.rows])
        samples = scan.samples[group.rows]
        sex, strata = scan.genotypes.sex[samples], None
        rows: Rows = slice(None)
        if kind is ChromosomeKind.X and np.ptp(sex):
            basis = compute_covariate_basis(
                np.column_stack([basis[:, 1:], sex == MALE, sex == FEMALE])
            )
            strata = sex
        elif kind is ChromosomeKind.Y and (sex == FEMALE).any():
            males = np.flatnonzero(sex != FEMALE)
            if len(males) > basis.shape[1] + 1:
                rows, basis = males, compute_covariate_basis(basis[males, 1:])
            else:
                options = replace(options, min_count=np.inf)
        nulls = [fit.make_null(basis, rows, marker_group, strata) for fit in group.fits]
        return make_scanner(basis, nulls, samples[rows], options)

    def _compute_factors(
        self, block: GenotypeBlock, kind: ChromosomeKind, marker_group: int
    ) -> Floats | None:
        """Phenotypes × variants: the exact information over the model's mean, or else 1."""
        group, exact = self._group, self._group.exact_information
        if exact is None or kind is ChromosomeKind.Y:
            return None
        rows = np.arange(len(block))
        if not exact.can_factor_covariance(len(group.rows)):
            limit = exact.get_screening_limit(
                min(self._scan.options.report_below, _MAX_EXACT_P_VALUE)
            )
            options = replace(self._scan.options, refit_below=0, report_below=limit)
            scanner = self._make_scanner(kind, marker_group, options)
            rows = np.unique(_scan_block(scanner, block, None)["variant"]).astype(np.intp)
        means = [[f.information_ratio] for f in group.fits if isinstance(f, PseudoResponseFit)]
        factors, step = np.ones((len(means), len(block))), _MAX_DOSAGES // block.n_samples + 1
        for start in range(0, len(rows), step):
            selected = rows[start : start + step]
            dosages = block.take(selected).dosages(self._scan.samples[group.rows])
            factors[:, selected] = (
                exact.solve(dosages, marker_group, len(self._scan.genotypes)) / means
            )
        return factors


def _get_integers(block: GenotypeBlock, column: str) -> NDArray[np.int64]:
    return np.asarray(np.from_dlpack(block.variants[column].combine_chunks()), np.int64)


def _scan_block(scanner: Scanner, block: GenotypeBlock, factors: Floats | None) -> NDArray[np.void]:
    if block.is_packed:
        return scanner.scan_calls(block.values, factors)
    return scanner.scan_dosages(block.values.T, factors)


def _merge_records(parts: list[NDArray[np.void]]) -> NDArray[np.void]:
    """In order of variant and phenotype. The first part is empty."""
    if len(parts) == 2:
        return parts[1]
    # As plain bytes, records are copied whole and not field by field.
    merged = np.concatenate([part.view(f"V{part.itemsize}") for part in parts])
    records = merged.view(RECORD_DTYPE)
    keys = records["variant"].astype(np.int64) << 32 | records["phenotype"]
    return merged.take(np.argsort(keys, kind="stable")).view(RECORD_DTYPE)
