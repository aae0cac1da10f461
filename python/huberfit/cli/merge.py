"""`huberfit merge`: joins the shards of `huberfit cis`."""

from typing import Any

import click

from huberfit.cli._cis_options import add_fdr_options, report_discoveries


@click.command()
@click.argument("prefixes", nargs=-1, required=True, metavar="PREFIX...")
@add_fdr_options
@click.option("--out", required=True, metavar="PREFIX", help="The prefix of the joined files.")
def command(**options: Any) -> None:
    """Join runs of `cis` and recompute their q-values.

    Each PREFIX is the --out of one run, such as a job of a cluster array, or one of its files.
    """
    from huberfit.genomics.cis import merge_cis_qtl

    report_discoveries(merge_cis_qtl(**options), options["fdr"])
