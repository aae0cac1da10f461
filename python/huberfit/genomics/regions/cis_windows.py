"""Phenotypes grouped by overlapping cis windows. Each group is one chunk of work."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from huberfit._calibration.threshold_spec import ThresholdSpec
from huberfit._parallel.chunks import run_chunks
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list
from huberfit.genomics.association.covariates import compute_covariate_basis
from huberfit.genomics.association.null_model import NullModels, describe_failure, fit_linear_nulls
from huberfit.genomics.genotypes import GenotypeBlock, Genotypes
from huberfit.genomics.regions.phenotype_groups import get_group_starts, list_group_members
from huberfit.genomics.regions.relatedness import KinshipModel, VariantInformation
from huberfit.genomics.regions.variants import Variants, filter_variants, impute_dosages
from huberfit.genomics.samples.cohort import group_by_samples
from huberfit.genomics.samples.phenotype_bed import Phenotypes


@dataclass(frozen=True)
class CisWindowGroup:
    chromosome: str
    phenotypes: Phenotypes
    variants: NDArray[np.intp]  # indices into the genotypes


@dataclass(frozen=True)
class SampleGroup:
    """Phenotypes of a window group that have values in the same samples, and their null fits."""

    members: NDArray[np.intp]
    samples: NDArray[np.intp]  # indices into the study's samples
    status: NDArray[np.str_]
    models: NullModels | None  # None if the samples are too few
    added_axes: Floats  # the columns of the models' basis that span the conditioning variants
    information: VariantInformation | None = None


@dataclass(frozen=True)
class CisStudy:
    """The inputs and options that all window groups share."""

    genotypes: Genotypes
    samples: NDArray[np.intp]  # indices into the genotypes' samples
    covariates: Floats
    basis: Floats  # of the intercept and the covariates
    window: int
    maf_threshold: float
    tau: ThresholdSpec
    kinship: KinshipModel | None = None

    def group_windows(self, phenotypes: Phenotypes, max_size: int) -> list[CisWindowGroup]:
        """Group about `max_size` phenotypes, in map order, omitting those with an empty window.

        A phenotype group is never split.
        """
        windows = zip(phenotypes.chromosomes, *self.get_window_bounds(phenotypes), strict=True)
        has_variants = np.array([len(self.genotypes.locate(*window)) > 0 for window in windows])
        self._report_empty_windows(phenotypes, phenotypes.ids[~has_variants].tolist())
        group_starts, chromosomes = (
            get_group_starts(phenotypes),
            defaultdict[str, list[NDArray[np.intp]]](list),
        )
        for members in list_group_members(phenotypes):
            key = self.genotypes.chromosome_set.get_coordinate_key(
                phenotypes.chromosomes[members[0]]
            )
            chromosomes[key] += [members[has_variants[members]]] * bool(has_variants[members].any())
        window_groups, (starts, ends) = [], self.get_window_bounds(phenotypes)
        for units in filter(None, chromosomes.values()):
            chromosome = str(phenotypes.chromosomes[units[0][0]])
            units.sort(key=lambda members: group_starts[members[0]])
            for rows in _split_overlapping_windows(units, starts, ends, max_size):
                span = int(starts[rows].min()), int(ends[rows].max())
                variants = self.genotypes.locate(chromosome, *span)
                window_groups.append(CisWindowGroup(chromosome, phenotypes.take(rows), variants))
        return window_groups

    def get_window_bounds(
        self, phenotypes: Phenotypes
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the first and last position of each window."""
        return phenotypes.starts - self.window, phenotypes.ends + self.window

    def locate_windows(self, variants: Variants, phenotypes: Phenotypes) -> list[slice]:
        """Return the rows of `variants` in each phenotype's window."""
        starts, ends = self.get_window_bounds(phenotypes)
        first_rows = variants.positions.searchsorted(starts).tolist()
        stop_rows = variants.positions.searchsorted(ends, "right").tolist()
        return list(map(slice, first_rows, stop_rows, strict=True))

    def get_basis(self, samples: NDArray[np.intp]) -> Floats:
        if len(samples) == len(self.samples):
            return self.basis
        return compute_covariate_basis(self.covariates[samples])

    def read_dosages(self, indices: Sequence[int]) -> Floats:
        """Return these variants' dosages in the study's samples, with NaN where missing."""
        if not indices:
            return np.empty((0, len(self.samples)))
        return self.genotypes.read(np.array(indices)).dosages(self.samples)

    def fit_sample_groups(
        self, phenotypes: Phenotypes, conditions: Floats | None = None
    ) -> Iterator[SampleGroup]:
        """Fit the null models. `conditions` are dosages, from `read_dosages`, to adjust for too."""
        conditions = self.read_dosages([]) if conditions is None else conditions
        for samples, members in group_by_samples(phenotypes.values.T):
            if len(samples) <= self.covariates.shape[1] + len(conditions) + 2:
                status = np.full(len(members), "too_few_samples")
                yield SampleGroup(members, samples, status, None, np.empty((len(samples), 0)))
                continue
            basis = self.get_basis(samples)
            added_axes = _orthonormalise_dosages(conditions[:, samples], basis)
            basis = np.hstack([basis, added_axes]) if added_axes.size else basis
            Y, information = phenotypes.values[np.ix_(members, samples)].T, None
            if self.kinship is None:
                fits = fit_linear_nulls(basis, Y, self.tau)
            else:
                fits, information = self.kinship.fit_nulls(phenotypes, samples, basis, Y, self.tau)
            models = NullModels(basis, fits)
            yield SampleGroup(members, samples, models.status, models, added_axes, information)

    def select_variants(
        self, block: GenotypeBlock, phenotypes: Phenotypes, samples: NDArray[np.intp]
    ) -> Variants:
        """Return the block's variants that are in the windows' span and pass the filters."""
        starts, ends = self.get_window_bounds(phenotypes)
        span, basis = (int(starts.min()), int(ends.max())), self.get_basis(samples)
        return filter_variants(block, span, self.samples[samples], basis, self.maf_threshold)

    def _report_empty_windows(
        self, phenotypes: Phenotypes, ids_without_variants: list[str]
    ) -> None:
        if len(ids_without_variants) == len(phenotypes):
            chromosomes = list(dict.fromkeys(phenotypes.chromosomes.tolist()))
            raise ValueError(
                f"no phenotype has a variant within {self.window:,} bases: the phenotypes are on "
                f"{format_name_list(chromosomes)}, and the variants on "
                f"{format_name_list(self.genotypes.chromosomes)}"
            )
        if ids_without_variants:
            warnings.warn(
                f"leaving out {len(ids_without_variants)} phenotypes that have no variant within "
                f"{self.window:,} bases: {format_name_list(ids_without_variants)}",
                stacklevel=2,
            )


def run_window_groups[Result](
    process_group: Callable[[CisWindowGroup], Result],
    tasks: list[CisWindowGroup],
    **run_options: Any,
) -> list[Result]:
    """Call `run_chunks` with single-threaded BLAS, so that rounding is that of a Dask worker."""
    with threadpool_limits(1, "blas"):
        return run_chunks(process_group, tasks, label="phenotypes", **run_options)


def report_failures(ids: pd.Series, status: pd.Series) -> None:
    """Warn about phenotypes without a result, or raise ValueError if none has one."""
    failures = "; ".join(
        f"no result for {format_name_list(names.tolist())}: {describe_failure(reason)} ({reason!r})"
        for reason, names in ids[status != "ok"].groupby(status)
    )
    if not (status == "ok").any():
        raise ValueError(failures)
    if failures:
        warnings.warn(failures, stacklevel=3)


def _orthonormalise_dosages(dosages: Floats, basis: Floats) -> Floats:
    """Return orthonormal columns for the part of `dosages` that `basis` does not span."""
    impute_dosages(dosages)
    axes, lengths, _ = np.linalg.svd((dosages - dosages @ basis @ basis.T).T, full_matrices=False)
    return np.asarray(axes[:, lengths > 1e-6])


def _split_overlapping_windows(
    units: list[NDArray[np.intp]], starts: NDArray[np.int64], ends: NDArray[np.int64], max_size: int
) -> Iterator[NDArray[np.intp]]:
    """Join sorted `units` of rows into runs of overlapping windows, of near-equal size.

    A run exceeds `max_size` rows only by part of one unit.
    """
    unit_starts = np.array([starts[rows].min() for rows in units])
    reach = np.maximum.accumulate([ends[rows].max() for rows in units])
    for run in np.split(np.arange(len(units)), np.flatnonzero(unit_starts[1:] > reach[:-1]) + 1):
        sizes = np.array([len(units[index]) for index in run])
        chunk_count = -(-sizes.sum() // max_size)
        chunks = (sizes.cumsum() - sizes) * chunk_count // sizes.sum()
        for part in np.split(run, np.flatnonzero(np.diff(chunks)) + 1):
            yield np.concatenate([units[index] for index in part])
