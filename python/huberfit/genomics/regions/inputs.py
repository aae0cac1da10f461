"""Reads the inputs of `cis_qtl` and `prediction_weights`, and joins them by sample."""

from dataclasses import replace
from typing import Any

import numpy as np

from huberfit._calibration.threshold_spec import ThresholdSpec
from huberfit._tables import read_table
from huberfit._utils.validation import check_count, check_number
from huberfit.genomics.association.covariates import compute_covariate_basis
from huberfit.genomics.genotypes import ChromosomeKind, InputOptions
from huberfit.genomics.genotypes.sample_ids import MALE, UNKNOWN_SEX
from huberfit.genomics.regions.cis_windows import CisStudy
from huberfit.genomics.regions.interaction_term import add_interaction_term
from huberfit.genomics.regions.phenotype_groups import assign_groups, get_group_starts
from huberfit.genomics.samples.cohort import JoinedSamples, load_samples
from huberfit.genomics.samples.phenotype_bed import Phenotypes, read_phenotypes


def load_study(
    genotypes: Any,
    phenotypes: Any,
    covariates: Any,
    *,
    variants: Any = None,
    positions: Any = None,
    region: str | None = None,
    window: int,
    maf_threshold: float,
    tau: ThresholdSpec,
    groups: Any = False,
    interaction: Any = None,
    options: InputOptions | None = None,
) -> tuple[CisStudy, Phenotypes]:
    """The arguments are those of `cis_qtl`. An `interaction` becomes the last covariate."""
    window = min(check_count("window", window, 0), 2**41)
    maf_threshold = check_number("maf_threshold", maf_threshold, 0, 0.5, ends="[]")
    molecular_phenotypes, sample_ids = _read_region(phenotypes, positions, groups, region)
    cohort = load_samples(genotypes, sample_ids, covariates, variants=variants, options=options)
    if interaction is not None:
        cohort = add_interaction_term(interaction, cohort, sample_ids)
    if len(cohort.samples) <= len(cohort.covariate_names) + 2:
        raise ValueError(
            f"{len(cohort.samples)} samples are too few for {len(cohort.covariate_names)} "
            "covariates, an intercept and a variant"
        )
    basis = compute_covariate_basis(cohort.covariates, cohort.covariate_names)
    study = CisStudy(
        cohort.genotypes, cohort.samples, cohort.covariates, basis, window, maf_threshold, tau
    )
    molecular_phenotypes = molecular_phenotypes.select_samples(cohort.phenotype_rows)
    _mask_females_on_y(molecular_phenotypes, cohort)
    return study, molecular_phenotypes


def _read_region(
    source: Any, positions: Any, groups: Any, region: str | None
) -> tuple[Phenotypes, list[str]]:
    """A group belongs to the region in which its first phenotype starts."""
    table = read_table(source, "the phenotypes")
    phenotypes, sample_ids = read_phenotypes(table, positions)
    phenotypes = assign_groups(phenotypes, table, groups)
    if region is not None:
        selected = replace(phenotypes, starts=get_group_starts(phenotypes)).select_region(region)
        phenotypes = phenotypes.take(np.isin(phenotypes.ids, selected.ids))
    return phenotypes, sample_ids


def _mask_females_on_y(phenotypes: Phenotypes, cohort: JoinedSamples) -> None:
    """Where sex is known, phenotypes on Y are tested in males only."""
    sex, classify = cohort.genotypes.sex[cohort.samples], cohort.genotypes.chromosome_set.classify
    names = [name for name in set(phenotypes.chromosomes) if classify(name) is ChromosomeKind.Y]
    if names and (sex != UNKNOWN_SEX).any():
        phenotypes.values[np.ix_(np.isin(phenotypes.chromosomes, names), sex != MALE)] = np.nan
