"""`cis_qtl`: from the inputs to data frames or files."""

import hashlib
import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from huberfit._calibration.threshold_spec import SCAN_RULES, parse_tau
from huberfit._parallel.chunks import open_checkpoint_directory
from huberfit._utils.output_files import check_output
from huberfit._utils.validation import check_count, check_number, require_choice, require_memory
from huberfit.genomics.association.null_model import parse_refit_limit
from huberfit.genomics.cis.genes import GENES, INTERACTIONS, SIGNALS
from huberfit.genomics.cis.outputs import (
    PrefixWriter,
    get_pairs_path,
    get_table_path,
    parse_prefix,
    read_gene_table,
)
from huberfit.genomics.cis.passes import CisRun
from huberfit.genomics.cis.scan import CisScan
from huberfit.genomics.genotypes import InputOptions
from huberfit.genomics.regions.cis_windows import CisStudy, CisWindowGroup
from huberfit.genomics.regions.inputs import load_study
from huberfit.genomics.regions.relatedness import open_model_genotypes, select_kinship_model

_PHENOTYPES_PER_CHUNK = 24


def cis_qtl(
    genotypes: Any,
    phenotypes: Any,
    covariates: Any = None,
    *,
    variants: Any = None,
    positions: Any = None,
    mode: str | None = None,
    statistic: str = "weighted",
    permutations: int | None = None,
    cis_output: Any = None,
    groups: Any = None,
    interaction: Any = None,
    maf_threshold_interaction: float = 0.05,
    model: str = "auto",
    model_genotypes: Any = None,
    window: int = 1_000_000,
    maf_threshold: float = 0.0,
    region: str | None = None,
    tau: str | float = "auto",
    refit: str | float = "hits",
    fdr: float = 0.05,
    qvalue_lambda: float = 0.5,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    **input_options: Any,
) -> pd.DataFrame | None:
    """Test each molecular phenotype against the variants near it, with a robust score test.

    Parameters
    ----------
    genotypes : path, list of paths, pandas.DataFrame or array
        PLINK prefixes or VCF, BCF or BGEN files; or ALT dosages, variants × samples, with
        `variants`.
    phenotypes : path or pandas.DataFrame
        A BED table of tensorQTL (#chr, start, end, ID, samples) or of QTLtools (two more
        columns); or phenotypes × samples, with `positions`. A phenotype with missing values is
        tested in the samples that it has.
    covariates : path or pandas.DataFrame, optional
        Covariates × samples or samples × covariates. They may be text; the intercept is added.
    variants : pandas.DataFrame, optional
        For dosages in memory: chrom and pos, and optionally id, ref and alt.
    positions : pandas.DataFrame, optional
        Indexed by phenotype: chr and pos, or chr, start and end, counted from 1.
    mode : {"cis", "cis_nominal", "both", "cis_independent"}, optional
        The permutation pass, with a row per phenotype; the nominal pass, with a row per pair; or
        a row per conditionally independent signal. The default is "both" with `out`, and
        otherwise "cis".
    statistic : {"weighted", "min-p"}
        The gene-level test behind qval: a sum of the variants' evidence, weighted by their
        distance from the phenotype, or the smallest p-value.
    permutations : int, optional
        By default 10,000, or 1,000 with `interaction`. 0 is the same as mode="cis_nominal".
    cis_output : path or pandas.DataFrame, optional
        For mode="cis_independent": the result of a permutation pass, which is then not repeated.
    groups : path, pandas.Series, dict or False, optional
        Each phenotype's group, for a test per group. The default is the group column of a
        QTLtools BED, which False ignores.
    interaction : path, pandas.Series or str, optional
        Test the product of the genotype and this variable, given by sample or as the name of a
        covariate.
    maf_threshold_interaction : float
        The minimum minor allele frequency in the samples with the lower half of `interaction`,
        and in those with the upper half.
    model : {"auto", "mixed", "linear"}
        With or without a kinship model; "auto" fits one if the genotypes show relatedness.
    model_genotypes : path or list of paths, optional
        The markers of the kinship, if not `genotypes`.
    window : int
        Bases on each side of the phenotype.
    maf_threshold : float
        The minimum minor allele frequency, in the samples used.
    region : str, optional
        Only the phenotypes that start here, as in "chr22" or "chr22:17000000-21000000".
    tau : "auto", "mad", float or inf
        "auto" is the adaptive score, "mad" or a number Huber's, and inf least squares.
    refit : "hits", "all", "none" or float
        The pairs whose slope comes from a full fit and not from one step: those with a p-value
        up to 1e-4, all, none, or up to this p-value. Lead variants are always refitted.
    fdr : float
        The false discovery rate that defines pval_nominal_threshold and the genes that
        mode="cis_independent" examines.
    qvalue_lambda : float
        Storey's λ; 0 gives Benjamini-Hochberg q-values, as do fewer than 100 genes.
    seed : int
        The random seed of the permutations.
    out : path, optional
        Write OUT.cis_qtl.txt.gz and OUT.cis_qtl_pairs.CHROMOSOME.parquet. Results of earlier runs
        on other regions are kept. A run that is killed resumes from the directory OUT.chunks.
    n_jobs : int, optional
        Threads; None is one and −1 every core.
    client : distributed.Client, optional
        Run on this Dask cluster, whose workers must see the genotype files.
    **input_options
        The fields of `InputOptions`, such as `keep`, `extract` or `geno`.

    Returns
    -------
    pandas.DataFrame
        tensorQTL's columns, then the alleles, the Wald standard error and the fit's details.
        Slopes are per ALT allele, and slope/slope_se is the t statistic that gives pval_nominal.
        Pairs that go to files are not returned, so a nominal pass with `out` returns None,
        or with `interaction` the table of genes.
    """
    require_choice("statistic", statistic, ["weighted", "min-p"])
    permutations, keep_pairs = _resolve_passes(mode, permutations, out, interaction, cis_output)
    seed, refit_below = check_count("seed", seed, 0) % 2**64, parse_refit_limit(refit)
    check_number("fdr", fdr, 0, 1, ends="()")
    check_number("qvalue_lambda", qvalue_lambda, 0, 1)
    check_number("maf_threshold_interaction", maf_threshold_interaction, 0, 0.5, ends="[]")
    options, prefix = InputOptions(**input_options), None if out is None else parse_prefix(out)
    table_names = [GENES if interaction is None else INTERACTIONS] * (permutations > 0)
    table_names += [SIGNALS] * (mode == "cis_independent")
    inputs = phenotypes, covariates, cis_output, groups, interaction, options.list_paths()
    for name in table_names if prefix else ():
        check_output(get_table_path(f"{prefix}", name), *inputs)
    genes = read_gene_table(cis_output) if isinstance(cis_output, str | os.PathLike) else cis_output

    study, molecular_phenotypes = load_study(
        genotypes,
        phenotypes,
        covariates,
        variants=variants,
        positions=positions,
        region=region,
        window=window,
        maf_threshold=maf_threshold,
        tau=parse_tau(tau, SCAN_RULES),
        groups=groups,
        interaction=interaction,
        options=options,
    )
    tasks = study.group_windows(molecular_phenotypes, _PHENOTYPES_PER_CHUNK)
    del molecular_phenotypes  # the tasks have copies
    if markers := open_model_genotypes(study.genotypes, genotypes, model, model_genotypes, options):
        kinship = select_kinship_model(
            study.genotypes, study.samples, study.basis, markers, model == "mixed"
        )
        study = replace(study, kinship=kinship)

    writer = None
    if prefix is not None:
        settings = {"statistic": statistic, "interaction": interaction is not None}
        writer = _make_writer(prefix, study, tasks, settings, region is not None)
        for chromosome in writer.chromosomes if keep_pairs else ():
            check_output(get_pairs_path(prefix, chromosome), *inputs)
        writer.check_settings(table_names, keep_pairs)
    with (
        open_checkpoint_directory(prefix) as directory,
        CisRun(tasks, statistic, fdr, qvalue_lambda, directory, n_jobs, client) as run,
    ):
        if interaction is not None:
            from huberfit.genomics.cis.interaction import InteractionScan

            scan = InteractionScan(
                study, statistic, permutations, seed, keep_pairs, maf_threshold_interaction
            )
            genes = run.map_genes(INTERACTIONS, scan)
        elif genes is None:
            refit_limit = refit_below if keep_pairs else None
            genes = run.map_genes(GENES, CisScan(study, statistic, permutations, seed, refit_limit))
        if mode == "cis_independent":
            genes = run.map_signals(study, genes)
        if writer is not None:
            tables = {name: run.tables[name] for name in table_names}
            writer.write_results(tables, run.pair_files, fdr, qvalue_lambda)
    return genes if table_names else run.collect_pairs()


def _resolve_passes(
    mode: str | None, permutations: int | None, out: object, interaction: object, cis_output: object
) -> tuple[int, bool]:
    """Return the permutation count, and whether the nominal pass is output."""
    require_choice("mode", mode, ["cis", "cis_nominal", "both", "cis_independent", None])
    if mode == "cis_independent" and interaction is not None:
        raise ValueError('mode="cis_independent" does not take `interaction`')
    if cis_output is not None:
        if mode != "cis_independent":
            raise ValueError('`cis_output` is for mode="cis_independent"')
        return 0, False
    has_pairs = mode not in ("cis", "cis_independent")
    if permutations is None:
        permutations = 10_000 if interaction is None else 1000
    permutations = check_count("permutations", permutations, 0 if has_pairs else 1)
    # As in tensorQTL, the nominal pass of an interaction also writes the table of genes.
    if not permutations or (mode == "cis_nominal" and (interaction is None or out is None)):
        return 0, True
    if mode == "both" and out is None:
        raise ValueError('mode="both" writes the pairs to files, so it needs `out`')
    byte_count = 32.0 * _PHENOTYPES_PER_CHUNK * permutations * (1 if interaction is None else 20)
    require_memory(
        byte_count, f"{permutations:,} permutations", "the tail models need only thousands"
    )
    return permutations, has_pairs and out is not None


def _make_writer(
    prefix: str,
    study: CisStudy,
    tasks: list[CisWindowGroup],
    settings: dict[str, Any],
    has_region: bool,
) -> PrefixWriter:
    """`settings` is completed by whatever else makes two runs' results incomparable."""
    # Sorting makes the digest independent of the order of samples and covariates.
    covariates = np.sort(study.covariates, axis=None).astype(np.float32)
    settings = settings | {
        "groups": tasks[0].phenotypes.groups is not None,
        "tau": str(study.tau),
        "window": study.window,
        "maf_threshold": study.maf_threshold,
        "samples": len(study.samples),
        "covariates": hashlib.sha256(covariates.tobytes()).hexdigest()[:16],
    }
    labels = [each for task in tasks for each in (task.phenotypes.ids, task.phenotypes.groups)]
    ids = frozenset(name for each in labels if each is not None for name in each.tolist())
    chromosomes = list(dict.fromkeys(task.chromosome for task in tasks))
    return PrefixWriter(
        prefix, settings, ids, chromosomes, has_region, study.genotypes.chromosome_set
    )
