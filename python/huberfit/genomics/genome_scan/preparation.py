"""The null models of a scan: fitted on the model's genotypes, or read from a file."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._calibration.threshold_spec import ThresholdSpec
from huberfit._utils.output_files import PathLike
from huberfit._utils.validation import format_name_list, require_choice
from huberfit.genomics.genome_scan.null_groups import MODELS, NullFitter, NullGroup
from huberfit.genomics.genome_scan.run_log import RunLog
from huberfit.genomics.genotypes import (
    ChromosomeKind,
    Genotypes,
    InputOptions,
    is_path_list,
    open_genotypes,
)
from huberfit.genomics.samples.cohort import Cohort


@dataclass(frozen=True)
class ModelOptions:
    """The arguments of `gwas` with these names."""

    tau: ThresholdSpec
    model: str
    model_genotypes: Any
    save_null: PathLike | None
    null: PathLike | None

    def __post_init__(self) -> None:
        require_choice("model", self.model, MODELS)
        has_markers = self.model_genotypes is not None
        if self.null is not None and (self.model != "auto" or has_markers or self.save_null):
            raise ValueError("null replaces the fit; drop model, model_genotypes and save_null")
        if self.model == "linear" and has_markers:
            raise ValueError("model='linear' does not use model_genotypes")

    def open_markers(self, source: Any, genotypes: Genotypes, inputs: InputOptions) -> Genotypes:
        """The model's genotypes. Testing part of a file does not shrink its model."""
        if self.model_genotypes is not None:
            return open_genotypes(self.model_genotypes, None, InputOptions(chr_set=inputs.chr_set))
        is_partial = inputs.chr is not None or inputs.extract is not None
        needs_markers = self.model != "linear" and self.null is None
        if is_partial and needs_markers and is_path_list(source):
            return open_genotypes(source, None, replace(inputs, chr=None, extract=None))
        return genotypes


def prepare_nulls(
    cohort: Cohort, markers: Genotypes, options: ModelOptions, threads: int, log: RunLog
) -> tuple[Cohort, list[NullGroup]]:
    """The samples that the null models have, and those models."""
    genotypes = cohort.genotypes
    kinds = map(genotypes.chromosome_set.classify, genotypes.chromosomes)
    if not genotypes.sex.any() and ChromosomeKind.Y in kinds:
        message = "no sample's sex is known, so Y is tested in all with a call; give --update-sex"
        warnings.warn(message, stacklevel=3)
    if options.null is not None:
        from huberfit.genomics.genome_scan.null_file import load_nulls

        cohort, groups = load_nulls(options.null, cohort, options.tau)
        log.describe_cohort(cohort)
        log.add_line(f"Null models: read from {options.null}")
        return cohort, groups
    indices = _match_samples(cohort, markers)
    ungenotyped, cohort = cohort.samples[indices < 0], cohort.select_rows(indices >= 0)
    log.describe_cohort(cohort)
    fitter = NullFitter(cohort, markers, indices[indices >= 0], options.tau, options.model, threads)
    groups = fitter.fit_groups()
    if options.save_null is not None:
        from huberfit.genomics.genome_scan.null_file import save_nulls

        save_nulls(options.save_null, cohort, ungenotyped, options.tau, groups)
    return cohort, groups


def _match_samples(cohort: Cohort, source: Genotypes) -> NDArray[np.intp]:
    """The index in `source` of each of the cohort's samples, or −1."""
    genotypes = cohort.genotypes
    if source is genotypes or not (source.sample_ids and genotypes.sample_ids):
        if source.n_samples != genotypes.n_samples:
            raise ValueError(
                f"model_genotypes have {source.n_samples} samples and the genotypes "
                f"{genotypes.n_samples}, and there are no IDs to join by"
            )
        return cohort.samples
    indices = source.sample_ids.find_rows(genotypes.sample_ids, source.name)[cohort.samples]
    if (indices < 0).all():
        raise ValueError(f"{source.name} has none of the samples of {genotypes.name}")
    if absent := [genotypes.sample_ids.parts["IID"][k] for k in cohort.samples[indices < 0]]:
        message = (
            f"dropped {len(absent)} samples that {source.name} lacks: {format_name_list(absent)}"
        )
        warnings.warn(message, stacklevel=4)
    return indices
