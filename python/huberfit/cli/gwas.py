"""`huberfit gwas`: a genome scan of quantitative phenotypes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from huberfit.cli import _genomics, _options


@click.command()
@_genomics.add_genotype_files
@click.option("--pheno", required=True, metavar="TABLE", help="Sample IDs (IID) and phenotypes.")
@click.option(
    "--pheno-name",
    "pheno_names",
    multiple=True,
    metavar="NAME,...",
    help="Phenotypes to test.  [default: all]",
)
@click.option(
    "--covar", multiple=True, metavar="TABLE", help="Sample IDs and covariates. May repeat."
)
@click.option(
    "--covar-name",
    "covar_names",
    multiple=True,
    metavar="NAME,...",
    help="Covariates to use, as in age,PC1-PC10.  [default: all]",
)
@click.option(
    "--no-input-missing-phenotype", "keep_minus_nine", is_flag=True, help="Read -9 as a number."
)
@click.option("--maf", default=0.0, help="Minimum minor allele frequency.")
@click.option("--mac", default=0.0, help="Minimum minor allele count.")
@_genomics.add_input_options
@click.option(
    "--model",
    type=click.Choice(["auto", "mixed", "linear"]),
    default="auto",
    show_default=True,
    help="With or without the whole-genome model; auto decides for each phenotype.",
)
@click.option(
    "--model-genotypes",
    multiple=True,
    metavar="PATH",
    help="Fit that model on these markers: a PLINK prefix or a file. May repeat.",
)
@click.option("--save-null", metavar="FILE", help="Store the fitted null models.")
@click.option("--null", type=_options.input_file, help="Read the null models instead of fitting.")
@_options.make_tau_option("auto")
@_genomics.refit
@click.option(
    "--unequal-variances", is_flag=True, help="Stay valid if the variance depends on the genotype."
)
@click.option("--pfilter", default=1.0, metavar="P", help="Write only rows with a p-value up to P.")
@click.option(
    "--out",
    metavar="FILE",
    help="Results: .tsv, .csv, either with .gz, .parquet, or - for standard output.",
)
@click.option(
    "--format",
    type=click.Choice(["plink2", "ssf"]),
    default="plink2",
    show_default=True,
    help="ssf writes GWAS-SSF to OUT.PHENOTYPE.tsv.gz, with metadata.",
)
@click.option("--build", metavar="NAME", help="The genome assembly in that metadata, as in GRCh38.")
@click.option(
    "--plot", metavar="FILE", help="Also draw Manhattan and QQ plots: .png, .pdf or .svg."
)
@_options.threads
@_options.scheduler
def command(
    genotypes: list[str],
    model_genotypes: tuple[str, ...],
    pheno: str,
    covar: tuple[str, ...],
    keep_minus_nine: bool,
    out: str | None,
    plot: str | None,
    threads: int,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Test every variant against quantitative phenotypes.

    Samples are joined by ID, and may be related. Effects are per ALT allele. If the run is killed,
    the same command resumes it. Without --out, it only fits the null models for --save-null.
    """
    from huberfit._parallel.dask_client import connect_client
    from huberfit.genomics.genome_scan.api import gwas

    marker_files = list(model_genotypes) or None
    if out is None and (plot or not options["save_null"]):
        raise click.UsageError("Missing option '--out'.")
    if not genotypes and out is None and marker_files:
        genotypes, marker_files = marker_files, None
    if not genotypes:
        raise click.UsageError("give the genotypes with --bfile, --pfile, --vcf or --bgen")
    if plot and options["format"] == "ssf":
        raise click.UsageError("--plot reads plink2's columns; drop --plot or --format ssf")
    if plot and out:
        _check_plot(plot, out, options["pfilter"])
    with connect_client(scheduler) as client, _log_to_standard_error():
        options |= {"minus_nine_is_missing": not keep_minus_nine, "model_genotypes": marker_files}
        gwas(
            genotypes,
            pheno,
            covar,
            out=out,
            fit_only=out is None,
            n_jobs=threads,
            client=client,
            **options,
        )
    if plot and out:
        _draw_plots(out, plot)


@contextmanager
def _log_to_standard_error() -> Iterator[None]:
    import logging

    logger, handler = logging.getLogger("huberfit"), logging.StreamHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _check_plot(plot: str, out: str, pfilter: float) -> None:
    from huberfit._utils.output_files import is_stream
    from huberfit.plot._files import check_figure_path

    if pfilter < 1:
        raise click.UsageError("a QQ plot needs every p-value; drop --plot or --pfilter")
    if is_stream(out):
        raise click.UsageError("--plot reads the results back, so --out must be a file")
    check_figure_path(plot, out)


def _draw_plots(out: str, plot: str) -> None:
    from huberfit.genomics.genome_scan.output import read_p_values
    from huberfit.plot._files import open_figure_file
    from huberfit.plot.association import manhattan, qq

    results = read_p_values(Path(out))
    with open_figure_file(plot, (11, 3.6)) as figure:
        left, right = figure.subplots(1, 2, width_ratios=[5, 2])
        manhattan(results, ax=left)
        qq(results, ax=right)
