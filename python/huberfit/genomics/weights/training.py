"""`prediction_weights`: from the inputs to data frames or a PredictDB file."""

import os
import warnings
from typing import Any

from huberfit._calibration.threshold_spec import TauRule, parse_tau
from huberfit._parallel.chunks import open_checkpoint_directory
from huberfit._utils.output_files import check_output
from huberfit._utils.validation import check_count, check_number, require_choice
from huberfit.genomics.genotypes import InputOptions
from huberfit.genomics.regions.cis_windows import report_failures, run_window_groups
from huberfit.genomics.regions.inputs import load_study
from huberfit.genomics.weights.genes import GeneTraining
from huberfit.genomics.weights.nested import ElasticNetTrainer
from huberfit.genomics.weights.predictdb import PredictionWeights, get_covariance_path

_PHENOTYPES_PER_CHUNK = 3


def prediction_weights(
    genotypes: Any,
    phenotypes: Any,
    covariates: Any = None,
    *,
    variants: Any = None,
    positions: Any = None,
    window: int = 1_000_000,
    maf_threshold: float = 0.01,
    region: str | None = None,
    tau: str | float = "auto",
    l1_ratio: float = 0.5,
    folds: int = 5,
    seed: int = 0,
    keep_all: bool = False,
    build: str | None = None,
    covariance_ids: str = "rsid",
    out: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    **input_options: Any,
) -> PredictionWeights:
    """Fit an elastic net of each phenotype, adjusted for the covariates, on the variants near it.

    Parameters
    ----------
    genotypes, phenotypes, covariates, variants, positions, window, maf_threshold, region
        As for `cis_qtl`.
    tau : "auto", "mad", float or inf
        "mad" is 1.345 robust scales of the adjusted phenotype, and inf is least squares. "auto"
        lets cross-validation choose between those two.
    l1_ratio : float
        The ℓ1 fraction of the penalty.
    folds : int
        The fold count of the outer cross-validation, which measures prediction, and of each inner
        one, which chooses tau and alpha.
    seed : int
        The random seed of the folds.
    keep_all : bool
        Publish every model that has a variant. By default, as in PredictDB, a model needs a
        held-out correlation above 0.1 and a p-value below 0.05.
    build : str, optional
        The genome build, such as "b38", to end each varID: chr22_16051249_T_C_b38.
    covariance_ids : {"rsid", "varID"}
        The variant key of the covariances; it must be S-PrediXcan's --model_db_snp_key.
    out : path, optional
        Also write NAME.db and NAME.txt.gz. A run that is killed resumes from the directory
        OUT.chunks.
    n_jobs : int, optional
        Threads; None is one and −1 every core.
    client : distributed.Client, optional
        Run on this Dask cluster, whose workers must see the genotype files.
    **input_options
        The fields of `InputOptions`, such as `keep`, `extract` or `geno`.

    Returns
    -------
    PredictionWeights
        The data frames `weights`, `extra`, `covariance` and `summaries`.
    """
    threshold = parse_tau(tau, [TauRule.AUTO, TauRule.MAD])
    require_choice("covariance_ids", covariance_ids, ["rsid", "varID"])
    trainer = ElasticNetTrainer(
        threshold,
        check_number("l1_ratio", l1_ratio, 0, 1, ends="(]"),
        check_count("folds", folds, 2),
        check_count("seed", seed, 0),
    )
    options = InputOptions(**input_options)
    study, molecular_phenotypes = load_study(
        genotypes,
        phenotypes,
        covariates,
        variants=variants,
        positions=positions,
        region=region,
        window=window,
        maf_threshold=maf_threshold,
        tau=TauRule.MAD if threshold is TauRule.AUTO else threshold,
        options=options,
    )
    if len(study.samples) < trainer.min_sample_count:
        raise ValueError(
            f"folds={folds} needs at least {trainer.min_sample_count} samples, "
            f"but there are {len(study.samples)}"
        )
    for path in [] if out is None else [out, get_covariance_path(out)]:
        check_output(path, phenotypes, covariates, options.list_paths(), study.genotypes.files)
    training = GeneTraining(study, trainer, build, bool(keep_all))
    tasks = study.group_windows(molecular_phenotypes, _PHENOTYPES_PER_CHUNK)
    del molecular_phenotypes  # the tasks have copies

    with open_checkpoint_directory(out) as directory:
        chunks = run_window_groups(training, tasks, n_jobs=n_jobs, client=client, resume=directory)
        genes = [gene for chunk in chunks for gene in chunk]
        result = PredictionWeights.from_genes(genes, covariance_ids)
        report_failures(result.summaries["gene"], result.summaries["status"])
        if out is not None:
            result.write(out)
            _warn_about_non_rsids(result)
    unverified_count = sum(gene.unverified_count for gene in genes)
    if (
        unverified_count
        and study.genotypes.has_provisional_ref
        and (out or build or covariance_ids == "varID")
    ):
        warnings.warn(
            f"{study.genotypes.name} does not record which allele is REF, so {unverified_count} "
            "varIDs may have REF and ALT swapped and not match in S-PrediXcan; give a VCF, a .pgen "
            "made with plink2 --ref-from-fa, or variant IDs such as chr22_16051249_T_C",
            stacklevel=2,
        )
    return result


def _warn_about_non_rsids(result: PredictionWeights) -> None:
    non_rsids = [name for name in result.weights["rsid"] if "rs" not in name]
    if non_rsids:
        warnings.warn(
            f"{len(non_rsids)} of {len(result.weights)} weights have IDs that are not rs numbers, "
            f"such as {non_rsids[0]!r}; S-PrediXcan ignores them without --keep_non_rsid",
            stacklevel=3,
        )
