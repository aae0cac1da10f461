"""`huberfit weights`: prediction models in the PredictDB format."""

from typing import Any

import click

from huberfit.cli import _genomics, _options


@click.command()
@_genomics.add_cis_inputs(maf_threshold=0.01)
@_genomics.add_input_options
@_options.make_tau_option("auto")
@click.option("--l1-ratio", default=0.5, show_default=True, help="The L1 fraction of the penalty.")
@click.option(
    "--folds", default=5, show_default=True, help="Outer and inner cross-validation folds."
)
@click.option("--keep-all", is_flag=True, help="Also write models that predict poorly.")
@click.option("--build", metavar="NAME", help="The genome build that ends each varID, such as b38.")
@click.option(
    "--covariance-ids",
    type=click.Choice(["rsid", "varID"]),
    default="rsid",
    show_default=True,
    help="The variant key of the covariance file.",
)
@click.option(
    "--out",
    required=True,
    metavar="NAME.db",
    help="The SQLite file; the covariances go to NAME.txt.gz.",
)
@_options.threads
@_options.scheduler
def command(threads: int, scheduler: str | None, **options: Any) -> None:
    """Train models that predict phenotypes from nearby variants.

    GENOTYPES are PLINK prefixes or VCF, BCF or BGEN files, and PHENOTYPES a BED table of tensorQTL
    or QTLtools. Each model is an elastic net with Huber's loss or least squares, whichever predicts
    better. Weights are per ALT allele. If the run is killed, the same command resumes it.
    """
    from huberfit._parallel.dask_client import connect_client
    from huberfit.genomics.weights import prediction_weights

    with connect_client(scheduler) as client:
        result = prediction_weights(**options, n_jobs=threads, client=client)
    click.echo(
        f"wrote models for {len(result.extra)} of {len(result.summaries)} phenotypes", err=True
    )
