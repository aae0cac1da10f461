"""The genotypes of a run: one or more filesets, with the user's filters applied."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from huberfit._utils.validation import format_name_list
from huberfit.genomics.genotypes.base import Genotypes, split_indices
from huberfit.genomics.genotypes.block import GenotypeBlock
from huberfit.genomics.genotypes.chromosomes import ChromosomeKind, ChromosomeSet
from huberfit.genomics.genotypes.options import IdSource, InputOptions, as_list, split_id_source
from huberfit.genomics.genotypes.quality import compute_dosage_moments
from huberfit.genomics.genotypes.reader import GenotypeReader
from huberfit.genomics.genotypes.sample_ids import (
    MALE,
    UNKNOWN_SEX,
    SampleIds,
    parse_sex,
    read_sample_file,
)
from huberfit.genomics.genotypes.sites import encode_labels


class GenotypeDataset(Genotypes):
    """The variants of each reader in turn, for the union of their samples."""

    def __init__(self, readers: Sequence[GenotypeReader], options: InputOptions) -> None:
        self._readers = readers
        self._max_missing_rate, self._min_info = options.geno, options.min_info
        self.name = readers[0].name + (f" and {len(readers) - 1} more" if readers[1:] else "")
        self.files = [file for reader in readers for file in reader.files]
        self.has_provisional_ref = any(reader.has_provisional_ref for reader in readers)
        has_dosages = any(reader.has_dosages for reader in readers)
        self.extra_columns = ["info"] * has_dosages + list(readers[0].extra_columns)
        self._merge_samples()
        self._select_samples(options)
        self._select_chromosomes(options)
        self._report_skipped_variants(options)

    def read_variants(self, indices: NDArray[np.intp]) -> pa.Table:
        groups = self._group_by_reader(indices)
        return pa.concat_tables(self._readers[k].read_variants(rows) for k, rows in groups)

    def read_unfiltered(self, indices: NDArray[np.intp]) -> Iterator[GenotypeBlock]:
        for reader_index, rows in self._group_by_reader(indices):
            columns = self._sample_columns[reader_index]
            for block in self._readers[reader_index].read_unfiltered(rows):
                yield from [block] if columns is None else self._align_samples(block, columns)

    def _merge_samples(self) -> None:
        """Set `_sample_columns`: where each reader's samples go, or None if they need no move."""
        first = self._readers[0]
        self.sample_ids, self.n_samples, self.sex = first.sample_ids, first.n_samples, first.sex
        self._sample_columns: list[NDArray[np.intp] | None] = [None] * len(self._readers)
        if len(self._readers) == 1:
            return
        all_ids = [reader.sample_ids or SampleIds({"IID": []}) for reader in self._readers]
        shared = [part for part in all_ids[0].parts if all(part in ids.parts for ids in all_ids)]
        union = SampleIds({part: list(all_ids[0].parts[part]) for part in shared})
        reader_columns = []
        for reader, ids in zip(self._readers, all_ids, strict=True):
            columns = np.arange(len(ids))
            if ids.get_keys(union) != union.get_keys():
                ids.find_rows(union, reader.name)  # rejects repeated IDs in this reader
                columns = union.find_rows(ids, first.name)
                added = np.flatnonzero(columns < 0)
                columns[added] = len(union) + np.arange(len(added))
                for part in shared:
                    union.parts[part] += [ids.parts[part][row] for row in added.tolist()]
            reader_columns.append(columns)
        self.sample_ids, self.n_samples = union, len(union)
        self.sex = np.zeros(len(union), np.int8)
        for index, (reader, columns) in enumerate(zip(self._readers, reader_columns, strict=True)):
            self.sex[columns] = np.where(self.sex[columns], self.sex[columns], reader.sex)
            if not np.array_equal(columns, np.arange(len(union))):
                self._sample_columns[index] = columns
        if partial := [reader.name for reader in self._readers if reader.n_samples < len(union)]:
            warnings.warn(
                f"the filesets have {len(union)} samples in all; those absent from "
                f"{format_name_list(partial)} have missing genotypes there",
                stacklevel=2,
            )

    def _select_samples(self, options: InputOptions) -> None:
        if options.keep is None and options.remove is None and options.update_sex is None:
            return
        if self.sample_ids is None:
            raise ValueError("keep, remove and update_sex need genotypes that have sample IDs")
        self.sample_mask = np.ones(self.n_samples, np.bool_)
        if options.keep is not None:
            self.sample_mask &= _mark_samples(self.sample_ids, options.keep)
        if options.remove is not None:
            is_removed = _mark_samples(self.sample_ids, options.remove)
            self.sample_mask &= ~is_removed
            if not is_removed.any():
                warnings.warn(f"--remove names no sample of {self.name}", stacklevel=2)
        if not self.sample_mask.any():
            raise ValueError(
                f"--keep and --remove leave no sample of {self.name}, whose IDs are "
                + format_name_list(self.sample_ids.get_keys(), 3)
            )
        if options.update_sex is not None:
            columns = read_sample_file(options.update_sex, ["FID", "IID", "SEX"])
            rows = SampleIds.from_columns(columns).find_rows(self.sample_ids, options.update_sex)
            if "SEX" not in columns or (rows < 0).all():
                raise ValueError(f"{options.update_sex} gives the SEX of no sample of {self.name}")
            self.sex = np.where(rows < 0, self.sex, parse_sex(columns["SEX"])[rows])

    def _select_chromosomes(self, options: InputOptions) -> None:
        """Set `chromosome_spans`, and `_segments`: each span's reader and its start there."""
        declared = (reader.declared_autosome_count for reader in self._readers)
        contigs = set[str]().union(*(reader.contigs for reader in self._readers))
        autosome_count = options.chr_set or next(filter(None, declared), None)
        self.chromosome_set = ChromosomeSet.infer(contigs, autosome_count)
        keys = None if options.chr is None else self.chromosome_set.parse_list(as_list(options.chr))
        self.chromosome_spans, self._segments = [], list[tuple[int, int]]()
        for reader_index, reader in enumerate(self._readers):
            for name, span in reader.chromosome_spans:
                if keys is None or self.chromosome_set.normalise(name) in keys:
                    self._segments.append((reader_index, span.start))
                    self.chromosome_spans.append((name, range(len(self), len(self) + len(span))))
        self._segment_starts = np.array([span.start for _, span in self.chromosome_spans], np.intp)

    def _report_skipped_variants(self, options: InputOptions) -> None:
        skipped = sum((reader.skipped for reader in self._readers), Counter[str]())
        summary = "; ".join(f"{count} {reason}" for reason, count in skipped.items())
        if not len(self):
            filters = [n for n in ("chr", "extract", "exclude") if getattr(options, n) is not None]
            chromosomes = sorted(set[str]().union(*(reader.contigs for reader in self._readers)))
            raise ValueError(
                f"no variant of {self.name} is left"
                + (f" after --{' and --'.join(filters)}" if filters else "")
                + (f"; its chromosomes are {format_name_list(chromosomes)}" * ("chr" in filters))
                + (f"; skipped {summary}" if skipped else "")
            )
        if skipped:
            warnings.warn(f"skipped variants of {self.name}: {summary}", stacklevel=2)
        if options.exclude is not None and not any(r.excluded_count for r in self._readers):
            warnings.warn(f"--exclude names no variant of {self.name}", stacklevel=2)

    def _group_by_reader(self, indices: NDArray[np.intp]) -> Iterator[tuple[int, NDArray[np.intp]]]:
        groups = split_indices(indices, self._segment_starts)
        for reader_index, run in groupby(groups, lambda group: self._segments[group[0]][0]):
            yield reader_index, np.concatenate([self._segments[k][1] + rows for k, rows in run])

    def _align_samples(
        self, block: GenotypeBlock, columns: NDArray[np.intp]
    ) -> Iterator[GenotypeBlock]:
        for start in range(0, len(block), self.dosage_block_size):
            part = block.slice(start, start + self.dosage_block_size)
            dosages = np.full((len(part), self.n_samples), np.nan, np.float32)
            dosages[:, columns] = part.dosages()
            yield GenotypeBlock.from_dosages(part.variants, dosages, self.name)

    def _apply_filters(self, block: GenotypeBlock) -> GenotypeBlock:
        has_info = "info" in self.extra_columns
        if not has_info and self._max_missing_rate is None and self._min_info is None:
            return block
        missing_rate, info = np.empty((2, len(block)))
        names, codes = encode_labels(block.variants["chrom"])
        for code, kind in enumerate(map(self.chromosome_set.classify, names)):
            rows = np.flatnonzero(codes == code)
            sample_mask, haploid_fraction = self._get_ploidy_model(kind)
            moments = compute_dosage_moments(block.take(rows) if names[1:] else block, sample_mask)
            missing_rate[rows] = moments.missing_rate
            info[rows] = moments.compute_mach_r2(haploid_fraction)
        fails = np.zeros(len(block), np.bool_)
        if self._max_missing_rate is not None:
            fails |= missing_rate > self._max_missing_rate + 1e-12
        if self._min_info is not None:
            fails |= info < self._min_info
        block = block.append_column("info", info) if has_info else block
        return block.take(np.flatnonzero(~fails)) if fails.any() else block

    def _get_ploidy_model(self, kind: ChromosomeKind) -> tuple[NDArray[np.bool_], float]:
        """Return the selected samples that have this chromosome, and their haploid fraction."""
        mask = np.ones(self.n_samples, np.bool_) if self.sample_mask is None else self.sample_mask
        if kind is ChromosomeKind.X:
            return mask, float(np.mean(self.sex[mask] == MALE))
        if kind is ChromosomeKind.Y and (self.sex != UNKNOWN_SEX).any():
            males = mask & (self.sex == MALE)
            return males if males.any() else mask, 1
        return mask, float(kind in (ChromosomeKind.Y, ChromosomeKind.MT))


def _mark_samples(sample_ids: SampleIds, source: IdSource) -> NDArray[np.bool_]:
    paths, ids = split_id_source(source)
    lists = [{"IID": ids}, *(read_sample_file(path, ["FID", "IID"]) for path in paths)]
    return np.any([sample_ids.mark_members(SampleIds.from_columns(c)) for c in lists], axis=0)
