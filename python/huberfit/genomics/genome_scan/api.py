"""Genome-wide association of quantitative phenotypes."""

import os
from collections.abc import Sequence
from typing import Any

from huberfit._calibration.threshold_spec import SCAN_RULES, parse_tau
from huberfit._parallel.chunks import limit_job_count
from huberfit._parallel.threads import get_thread_count
from huberfit._utils.output_files import PathLike, check_output, is_stream
from huberfit._utils.validation import check_number, require_choice
from huberfit.genomics.association.null_model import ScanOptions, parse_refit_limit
from huberfit.genomics.genome_scan.output import (
    scan_to_file,
    scan_to_frame,
    scan_to_summary_statistics,
)
from huberfit.genomics.genome_scan.preparation import ModelOptions, prepare_nulls
from huberfit.genomics.genome_scan.run_log import RunLog
from huberfit.genomics.genome_scan.worker import ChunkScan
from huberfit.genomics.genotypes import InputOptions
from huberfit.genomics.samples.cohort import load_cohort


def gwas(
    genotypes: Any,
    phenotypes: Any,
    covariates: Any = None,
    *,
    variants: Any = None,
    pheno_names: str | Sequence[str] | None = None,
    covar_names: str | Sequence[str] | None = None,
    model: str = "auto",
    model_genotypes: Any = None,
    save_null: PathLike | None = None,
    null: PathLike | None = None,
    fit_only: bool = False,
    tau: str | float = "auto",
    maf: float = 0.0,
    mac: float = 0,
    refit: str | float = "hits",
    unequal_variances: bool = False,
    pfilter: float = 1.0,
    minus_nine_is_missing: bool = True,
    out: PathLike | None = None,
    format: str = "plink2",
    build: str | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    **input_options: Any,
) -> Any:
    """Test every variant against each quantitative phenotype, with a robust score test.

    Samples are joined by ID; an array, which has none, must be in the order of the first input
    that has. Each variant is tested in the samples that have a call.

    Parameters
    ----------
    genotypes : path, pandas.DataFrame or array
        A PLINK prefix, a .bed, .pgen, VCF, BCF or BGEN file, or a list of them; or dosages from 0
        to 2, with samples along either axis.
    phenotypes, covariates : path, pandas.DataFrame, pandas.Series or array
        A row per sample, with IDs in the index or an IID column. Covariates may be text, and an
        intercept is added. Each phenotype uses the samples that have it and every covariate.
    variants : pandas.DataFrame, optional
        chrom, pos, id, ref and alt for dosages in memory.
    pheno_names, covar_names : str or list of str, optional
        The columns to use; by default all.
    model : "auto", "mixed" or "linear"
        The mixed model accounts for relatedness and ancestry. "auto" uses it for the phenotypes
        whose tests would otherwise be inflated.
    model_genotypes : path or Genotypes, optional
        The markers of the mixed model, such as an array's; by default `genotypes`.
    save_null, null : path, optional
        Write the fitted null models to this file, or read them instead of fitting.
    fit_only : bool
        Stop after `save_null`, without testing.
    tau : "auto", "mad" or float
        "auto" is the adaptive score. The others are Huber's threshold; `inf` is least squares.
    maf, mac : float
        Leave out variants whose minor allele has a lower frequency or count among a phenotype's
        samples.
    refit : "hits", "all", "none" or float
        Which effects come from a full fit, not from one step: hits have P ≤ 1e-4, and a number
        is another limit.
    unequal_variances : bool
        Use a test that stays valid when the errors' variance depends even on a rare variant. It
        has little power for those.
    pfilter : float
        Keep only rows whose P is at most this.
    minus_nine_is_missing : bool
        Whether −9 in a phenotype or covariate file is missing, as in PLINK.
    out : path, optional
        Write to this file (.tsv, .csv, either with .gz, or .parquet) in constant memory, instead
        of returning the result. A run that is killed resumes from the directory OUT.chunks.
        The log goes to OUT.log, and to the logger "huberfit".
    format : "plink2" or "ssf"
        "ssf" writes GWAS-SSF to OUT.PHENOTYPE.tsv.gz, with a metadata file beside each.
    build : str, optional
        The genome assembly for that metadata, such as "GRCh38".
    n_jobs : int, optional
        Threads; None is one and −1 every core.
    client : distributed.Client, optional
        Run on this Dask cluster, whose workers must see the genotype files.
    **input_options
        `keep`, `extract`, `chr`, `geno` and the other fields of `InputOptions`.

    Returns
    -------
    pandas.DataFrame, or None with `out`
        A row per variant and phenotype, with plink2's columns. BETA is per copy of A1, which is
        ALT, and BETA/SE is the t statistic that gives P. SE_WALD is the usual standard error.
        `attrs["log"]` says what the run did.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> dosages = rng.binomial(2, 0.3, (500, 20))
    >>> result = gwas(dosages, dosages[:, 7] + rng.standard_t(2, 500))
    >>> int(result["P"].idxmin())
    7
    """
    inputs = InputOptions(**input_options)
    options = ScanOptions(
        refit_below=parse_refit_limit(refit),
        report_below=check_number("pfilter", pfilter, 0, 1, ends="(]"),
        min_frequency=check_number("maf", maf, 0, 0.5, ends="[]"),
        min_count=check_number("mac", mac),
        unequal_variances=bool(unequal_variances),
    )
    model_options = ModelOptions(
        parse_tau(tau, SCAN_RULES), model, model_genotypes, save_null, null
    )
    require_choice("format", format, ["plink2", "ssf"])
    if format == "ssf" and (out is None or is_stream(out)):
        raise ValueError("format='ssf' writes a file for each phenotype, so out must be a prefix")
    if fit_only and (save_null is None or out is not None):
        raise ValueError("fit_only needs save_null, and takes no out")
    files = [path for path in (out, save_null) if path is not None]
    log_paths = [f"{os.fspath(path)}.log" for path in files if not is_stream(path)][:1]
    input_paths = [phenotypes, covariates, null, inputs.list_paths()]
    _check_outputs([*files, *log_paths], *input_paths)

    log, tables = RunLog(), (phenotypes, pheno_names, covariates, covar_names)
    with log.write_to(None):  # the file is opened once it is known not to be an input
        cohort = load_cohort(genotypes, variants, *tables, minus_nine_is_missing, inputs)
        markers = model_options.open_markers(genotypes, cohort.genotypes, inputs)
    if out is not None and format == "ssf":
        from huberfit.genomics.genome_scan.summary_statistics import list_output_paths

        files += list_output_paths(out, cohort.phenotype_names)
    _check_outputs([*files, *log_paths], *input_paths, *cohort.genotypes.files, *markers.files)
    threads = get_thread_count(limit_job_count(n_jobs, len(markers) * markers.n_samples >> 22))
    with log.write_to(next(iter(log_paths), None)):
        cohort, groups = prepare_nulls(cohort, markers, model_options, threads, log)
        scan = ChunkScan(
            cohort.genotypes,
            cohort.samples,
            cohort.covariates,
            cohort.phenotype_names,
            groups,
            options,
        )
        del cohort  # the null fits replace its phenotypes
        log.describe_models(scan)
        frame, execution = None, {"n_jobs": n_jobs, "client": client}
        if out is not None and format == "ssf":
            log.describe_results(scan, scan_to_summary_statistics(scan, out, build, **execution))
        elif out is not None:
            log.describe_results(scan, scan_to_file(scan, out, **execution))
        elif not fit_only:
            frame, counts = scan_to_frame(scan, **execution)
            log.describe_results(scan, counts)
            frame.attrs["log"] = log.text
    return frame


def _check_outputs(outputs: list[PathLike], *inputs: object) -> None:
    for index, path in enumerate(outputs):
        check_output(path, *inputs, *outputs[: min(index, 2)])  # the rest derive from these
