"""Chooses the linear or the mixed model for each phenotype, and fits it."""

import warnings
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from huberfit._calibration.threshold_spec import ThresholdSpec
from huberfit._parallel.progress import show_progress
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list
from huberfit.genomics.association.covariates import compute_covariate_basis
from huberfit.genomics.association.null_model import NullFit, describe_failure, fit_linear_nulls
from huberfit.genomics.genotypes import Genotypes
from huberfit.genomics.mixed_model.exact_information import ExactInformation
from huberfit.genomics.mixed_model.fitting import fit_mixed_models
from huberfit.genomics.mixed_model.kinship import Kinship
from huberfit.genomics.mixed_model.markers import (
    Markers,
    find_model_variants,
    load_markers,
    select_preview,
)
from huberfit.genomics.mixed_model.partition import Partition
from huberfit.genomics.mixed_model.structure import (
    find_structure,
    measure_inflation,
    measure_relatedness,
)
from huberfit.genomics.samples.cohort import Cohort, group_by_samples

# What to do if the scan is inflated, where the markers may be too few to account for relatedness.
# Many true effects inflate it too, so only a model of one chromosome stops the run.
type InflationGuard = Literal["warn", "stop"]

MODELS = ("auto", "mixed", "linear")
_PHENOTYPES_PER_GROUP = 120
_MIN_MARKERS, _MIN_DENSE_MARKERS, _MIN_CHROMOSOMES = 100, 2000, 10
_NEEDS_MARKERS = "markers to show relatedness; give --model-genotypes if samples may be related"
_MAX_BASIS_BYTES = 2**26


@dataclass(frozen=True)
class NullGroup:
    """The null fits of phenotypes that share their samples and their model."""

    rows: NDArray[np.intp]  # in the cohort
    phenotypes: NDArray[np.intp]
    fits: list[NullFit]
    descriptions: list[str]  # of each phenotype's model, for the log
    basis: Floats | None = None  # None if the cohort's covariates give it, to bound the memory
    partition: Partition | None = None  # None for the linear model
    exact_information: ExactInformation | None = None
    inflation_guard: InflationGuard | None = None


class NullFitter:
    """`genotypes` has the model's markers, and the cohort's samples at the indices `samples`."""

    def __init__(
        self,
        cohort: Cohort,
        genotypes: Genotypes,
        samples: NDArray[np.intp],
        tau: ThresholdSpec,
        model: str,
        threads: int,
    ) -> None:
        self._cohort, self._genotypes, self._samples = cohort, genotypes, samples
        self._tau, self._model, self._threads = tau, model, threads
        self._failures = defaultdict[str, list[str]](list)

    def fit_groups(self) -> list[NullGroup]:
        _reject_binary(self._cohort)
        groups = list[NullGroup]()
        for rows, phenotypes in group_by_samples(self._cohort.phenotypes):
            for group in self._fit_sample_group(rows, phenotypes):
                size = (len(groups) + 1) * 8 * len(rows) * (self._cohort.covariates.shape[1] + 1)
                if group.partition is None and size > _MAX_BASIS_BYTES:
                    group = replace(group, basis=None)
                groups.append(group)
        problems = "; ".join(
            f"cannot test {format_name_list(names)}: {describe_failure(status)}"
            for status, names in self._failures.items()
        )
        if not groups:
            raise ValueError(problems)
        if problems:
            warnings.warn(problems, stacklevel=3)
        return groups

    @cached_property
    def _variants(self) -> NDArray[np.intp]:
        return find_model_variants(self._genotypes)

    @cached_property
    def _markers(self) -> Markers:
        return load_markers(self._genotypes, self._samples, self._variants, self._threads)

    @cached_property
    def _preview(self) -> Markers | None:
        variants = select_preview(self._variants)
        if len(variants) == len(self._variants):
            return None
        preview = load_markers(self._genotypes, self._samples, variants, self._threads)
        return preview if len(preview) >= _MIN_MARKERS else None

    def _fit_sample_group(
        self, rows: NDArray[np.intp], phenotypes: NDArray[np.intp]
    ) -> list[NullGroup]:
        cohort, fits = self._cohort, dict[int, NullFit]()
        if len(rows) <= len(cohort.covariate_names) + 2:
            self._failures["too_few_samples"] += [cohort.phenotype_names[k] for k in phenotypes]
            return []
        basis = compute_covariate_basis(cohort.covariates[rows], cohort.covariate_names)
        Y = cohort.phenotypes[np.ix_(rows, phenotypes)]
        results = fit_linear_nulls(basis, Y, self._tau, self._threads)
        for phenotype, result in zip(phenotypes.tolist(), results, strict=True):
            if isinstance(result, str):
                self._failures[result].append(cohort.phenotype_names[phenotype])
            else:
                fits[phenotype] = result
        if not fits:
            return []
        is_mixed, reasons = self._choose_models(rows, basis, list(fits.values()))
        phenotypes, reason_of = np.array(list(fits)), dict(zip(fits, reasons, strict=True))
        groups, linear = [], phenotypes[~is_mixed]
        for start in range(0, len(linear), _PHENOTYPES_PER_GROUP):
            members = linear[start : start + _PHENOTYPES_PER_GROUP]
            descriptions = [f"linear model ({reason_of[k]})" for k in members]
            group = NullGroup(rows, members, [fits[k] for k in members], descriptions, basis)
            is_unchecked = reasons[0].endswith(_NEEDS_MARKERS)
            groups.append(replace(group, inflation_guard="warn") if is_unchecked else group)
        if is_mixed.any():
            from threadpoolctl import threadpool_limits

            # BLAS has only small products here, and its idle threads would slow those of the core.
            with threadpool_limits(1, "blas"):
                groups += self._fit_mixed_group(rows, basis, phenotypes[is_mixed], reason_of)
        return groups

    def _choose_models(
        self, rows: NDArray[np.intp], basis: Floats, fits: list[NullFit]
    ) -> tuple[NDArray[np.bool_], list[str]]:
        """Whether each phenotype needs the mixed model, and why."""
        is_mixed = np.zeros(len(fits), bool)
        if self._model != "auto":
            return is_mixed | (self._model == "mixed"), ["as requested"] * len(fits)
        scores, means = np.array([fit.compute_scores() for fit in fits]), np.ones(len(fits))
        is_open = ~is_mixed
        if self._preview is not None:
            kinship = Kinship(self._preview, rows, basis, self._threads)
            inflation = measure_inflation(kinship, basis, scores)
            means, is_open = inflation.means, ~inflation.is_negligible
        if is_open.any():
            if len(self._markers) < _MIN_MARKERS:
                return is_mixed, [f"too few {_NEEDS_MARKERS}"] * len(fits)
            kinship = Kinship(self._markers, rows, basis, self._threads)
            inflation = measure_inflation(kinship, basis, scores[is_open])
            means[is_open], is_mixed[is_open] = inflation.means, inflation.is_significant
            if is_mixed.any() and self._markers.is_single_locus():
                reason = f"one locus has too few independent {_NEEDS_MARKERS}"
                return np.zeros_like(is_mixed), [reason] * len(fits)
        return is_mixed, [f"mean chi-square {mean:.3f} without kinship" for mean in means]

    def _fit_mixed_group(
        self,
        rows: NDArray[np.intp],
        basis: Floats,
        phenotypes: NDArray[np.intp],
        reasons: dict[int, str],
    ) -> list[NullGroup]:
        markers, names = self._markers, self._cohort.phenotype_names
        if not len(markers):
            raise ValueError(
                f"{self._genotypes.name} has no common variant for the mixed model; "
                "give --model-genotypes, or --model linear"
            )
        components = find_structure(markers, rows, basis, self._threads)
        if components.size:
            basis = compute_covariate_basis(np.hstack([basis[:, 1:], components]))
        kinship = Kinship(markers, rows, basis, self._threads)
        Y = self._cohort.phenotypes[np.ix_(rows, phenotypes)]
        with show_progress("mixed model", 2 * len(phenotypes)) as advance:
            results, information = fit_mixed_models(kinship, basis, Y, self._tau, advance)
        fitted = {k: fit for k, fit in zip(phenotypes.tolist(), results, strict=True) if fit}
        if failed := [names[k] for k in phenotypes if k not in fitted]:
            self._failures["collapsed"] += failed
        guard: InflationGuard | None = None
        is_sparse = len(markers.excluded) <= _MIN_CHROMOSOMES or len(markers) < _MIN_DENSE_MARKERS
        if (is_sparse or markers.partition.segmented) and measure_relatedness(kinship) > 0.1:
            guard = "stop" if markers.partition.segmented else "warn"
        exact = None
        if information and (
            information.is_variable or ExactInformation.can_factor_covariance(len(rows))
        ):
            ratios = np.array([fit.kinship_ratio for fit in fitted.values()])
            exact = ExactInformation(markers, rows, basis, ratios, information.min_factor)
        units = "segments" if markers.partition.segmented else "chromosomes"
        model = (
            f"on {len(markers):,} markers, {units} left out, principal components: "
            f"{components.shape[1]}{', exact variances' * bool(exact)}"
        )
        descriptions = [
            f"mixed model ({reasons[k]}) {model}; heritability {fit.heritability:.3f}"
            for k, fit in fitted.items()
        ]
        members, fits = np.array(list(fitted)), list[NullFit](fitted.values())
        group = NullGroup(rows, members, fits, descriptions, basis, markers.partition, exact, guard)
        return [group] if fits else []


def _reject_binary(cohort: Cohort) -> None:
    """PLINK codes controls 1, cases 2 and unknown 0 or −9."""
    binary = []
    for name, values in zip(cohort.phenotype_names, cohort.phenotypes.T, strict=True):
        present = values[~np.isnan(values)]
        if len(present) and len(set(present[:100].tolist())) <= 4:
            levels = np.unique(present[present != -9]).tolist()
            if len(levels) == 2 or levels == [0, 1, 2]:
                binary.append(name)
    if binary:
        raise ValueError(
            f"{format_name_list(binary)} is coded like a case/control phenotype, and this scan is "
            "for quantitative ones; use logistic regression (plink2 --glm), or choose other "
            "phenotypes (--pheno-name)"
        )
