"""The options and the summary line that `cis` and `merge` share."""

from typing import Any

import click

from huberfit.cli import _options

add_fdr_options = _options.combine_decorators(
    click.option("--fdr", default=0.05, show_default=True, help="The false discovery rate."),
    click.option(
        "--qvalue-lambda",
        "--qvalue_lambda",
        "qvalue_lambda",
        default=0.5,
        show_default=True,
        help="Storey's lambda; 0 is Benjamini-Hochberg.",
    ),
)


def report_discoveries(genes: Any, fdr: float) -> None:
    """Summarise a table of genes or of independent signals; None prints nothing."""
    if genes is None:
        return
    units = "groups" if "group_id" in genes else "phenotypes"
    if "rank" in genes:
        message = f"{len(genes)} independent signals in {(genes['rank'] == 1).sum()} {units}"
    else:
        counts = f"{(genes['qval'] <= fdr).sum()} of {genes['qval'].count()}"
        finding = "an interaction" if "pval_gi" in genes else "a QTL"
        message = f"{counts} {units} have {finding} at FDR {fdr:g}"
    click.echo(message, err=True)
