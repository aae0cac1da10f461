"""`huberfit cis`: cis-QTL mapping."""

from typing import Any

import click

from huberfit.cli import _genomics, _options
from huberfit.cli._cis_options import add_fdr_options, report_discoveries


@click.command()
@_genomics.add_cis_inputs(maf_threshold=0.0)
@click.option(
    "--mode",
    type=click.Choice(["both", "cis", "cis_nominal", "cis_independent"]),
    default="both",
    show_default=True,
    help="cis is the permutation pass alone, cis_nominal the nominal pass alone, and "
    "cis_independent finds conditionally independent signals.",
)
@click.option(
    "--statistic",
    type=click.Choice(["weighted", "min-p"]),
    default="weighted",
    show_default=True,
    help="The gene-level test behind qval: a sum over variants weighted by distance, or the "
    "smallest p-value.",
)
@click.option(
    "--permutations",
    type=int,
    help="For each phenotype.  [default: 10000, or 1000 with --interaction]",
)
@click.option(
    "--cis-output",
    "--cis_output",
    "cis_output",
    type=_options.input_file,
    help="For cis_independent: the gene table of an earlier permutation pass.",
)
@click.option(
    "--groups",
    "--phenotype_groups",
    "groups",
    type=_options.input_file,
    help="A test per group. The file has phenotype IDs and group IDs.",
)
@click.option("--no-groups", is_flag=True, help="Ignore the group column of a QTLtools BED.")
@click.option(
    "--interaction",
    metavar="FILE|NAME",
    help="Test genotype times this variable: a file of sample IDs and values, or a covariate.",
)
@click.option(
    "--maf-threshold-interaction",
    "--maf_threshold_interaction",
    "maf_threshold_interaction",
    default=0.05,
    show_default=True,
    help="Minimum minor allele frequency in each half of the samples, sorted by that variable.",
)
@click.option(
    "--best-only", "--best_only", "best_only", is_flag=True, help="The same as --mode cis."
)
@click.option(
    "--model",
    type=click.Choice(["auto", "mixed", "linear"]),
    default="auto",
    show_default=True,
    help="With or without a kinship model; auto fits one if the samples are related.",
)
@click.option(
    "--model-genotypes",
    multiple=True,
    metavar="PATH",
    help="Take the kinship from these markers: a PLINK prefix or a file. May repeat.",
)
@_genomics.add_input_options
@_options.make_tau_option("auto")
@_genomics.refit
@add_fdr_options
@click.option(
    "--out",
    required=True,
    metavar="PREFIX",
    help="Writes PREFIX.cis_qtl.txt.gz and PREFIX.cis_qtl_pairs.CHR.parquet.",
)
@_options.threads
@_options.scheduler
def command(
    threads: int, scheduler: str | None, no_groups: bool, best_only: bool, **options: Any
) -> None:
    """Map cis QTLs of molecular phenotypes.

    GENOTYPES are PLINK prefixes or VCF, BCF or BGEN files, and PHENOTYPES a BED table of tensorQTL
    or QTLtools. Samples are joined by ID. Slopes are per ALT allele. If the run is killed, the
    same command resumes it.
    """
    from huberfit._parallel.dask_client import connect_client
    from huberfit.genomics.cis import cis_qtl

    if no_groups:
        if options["groups"]:
            raise click.UsageError("--groups and --no-groups exclude each other")
        options["groups"] = False
    if best_only and options["mode"] != "cis_independent":
        options["mode"] = "cis"
    options["model_genotypes"] = options["model_genotypes"] or None
    with connect_client(scheduler) as client:
        genes = cis_qtl(**options, n_jobs=threads, client=client)
    report_discoveries(genes, options["fdr"])
