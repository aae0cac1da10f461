"""`huberfit de`: differential expression."""

from typing import TYPE_CHECKING, Any

import click

from huberfit.cli import _options

if TYPE_CHECKING:
    from huberfit.genomics.expression.analysis import Analysis


def _parse_assignments(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {}
    for text in texts:
        column, level = _options.parse_assignment(text, "COLUMN=LEVEL")
        settings.setdefault(column, []).append(level)
    return settings


@click.command()
@click.argument("expression", type=_options.input_file)
@click.option(
    "--samples", type=_options.input_file, help="A row per sample.  [default: an .h5ad file's obs]"
)
@click.option("--formula", required=True, help='Columns of the sample table: "~ group + age".')
@click.option("--test", required=True, multiple=True, help="A term; repeat it for a joint test.")
@click.option(
    "--compare", nargs=2, metavar="A B", help="Test level A against level B of the tested column."
)
@click.option(
    "--contrast",
    multiple=True,
    metavar="EXPRESSION",
    help='Test a combination of the tested column\'s levels: "(A+B)/2 - C"; may be repeated.',
)
@click.option(
    "--lfc", type=float, default=0.0, help="Test that |log fold change| exceeds this threshold."
)
@click.option("--block", metavar="COLUMN", help="Samples that agree in this column are correlated.")
@click.option(
    "--sample-weights/--no-sample-weights",
    default=None,
    help="Down-weight samples that are noisy in all genes.  [default: yes, unless --tau inf]",
)
@click.option(
    "--reference",
    multiple=True,
    callback=_parse_assignments,
    metavar="COLUMN=LEVEL",
    help="The level that others are compared with.  [default: alphabetically first]",
)
@click.option(
    "--keep",
    multiple=True,
    callback=_parse_assignments,
    metavar="COLUMN=LEVEL",
    help="Use only these samples; repeat it for more levels or columns. B* is every B-something.",
)
@click.option("--counts", is_flag=True, help="The matrix holds raw RNA-seq counts.")
@click.option("--as-is", is_flag=True, help="Fit values that look like counts without taking logs.")
@click.option(
    "--pseudobulk",
    multiple=True,
    metavar="COLUMN",
    help="Sum the counts of cells that agree in this column; may be repeated.",
)
@click.option("--layer", help="An .h5ad file's layer, or raw.  [default: X]")
@_options.make_tau_option("auto")
@_options.table_out
@click.option("--plot", metavar="FILE", help="Draw a volcano plot: .png, .pdf or .svg.")
@click.option(
    "--sample-out", metavar="FILE", help="Write each sample's weight and clipped fraction."
)
@click.option("--sample-plot", metavar="FILE", help="Plot the same: .png, .pdf or .svg.")
@_options.decimal
@_options.threads
@_options.scheduler
def command(
    out: str,
    plot: str | None,
    sample_out: str | None,
    sample_plot: str | None,
    threads: int,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Differential expression, with limma's topTable columns.

    EXPRESSION has a row per gene and a column per sample, as text or Parquet, or is an .h5ad file.
    It holds logarithms, unless --counts is given.
    """
    from huberfit._parallel.chunks import open_checkpoint_directory
    from huberfit._parallel.dask_client import connect_client
    from huberfit._tables import write_table
    from huberfit._utils.output_files import check_output
    from huberfit.genomics.expression.analysis import analyse_expression

    paths = [options["expression"], options["samples"]]
    for path in filter(None, [out, sample_out]):
        check_output(path, *paths)
        paths.append(path)
    for path in filter(None, [plot, sample_plot]):
        from huberfit.plot._files import check_figure_path

        check_figure_path(path, *paths)
        paths.append(path)
    options["reference"] = {column: levels[-1] for column, levels in options["reference"].items()}
    with connect_client(scheduler) as client, open_checkpoint_directory(out) as directory:
        result = analyse_expression(**options, n_jobs=threads, client=client, resume=directory)
        write_table(result.concatenate_tables(), out)
    if sample_out:
        write_table(result.sample_quality, sample_out)
    click.echo(result.format_summary(), err=True)
    if plot or sample_plot:
        _save_plots(result, plot, sample_plot)


def _save_plots(result: Analysis, volcano_path: str | None, sample_path: str | None) -> None:
    from huberfit.plot import sample_quality, volcano
    from huberfit.plot._axes import escape_label
    from huberfit.plot._files import open_figure_file

    if volcano_path:
        with open_figure_file(volcano_path, (6.4, 4.2 * len(result.tables))) as figure:
            for index, table in enumerate(result.tables, start=1):
                ax = volcano(table.columns, ax=figure.add_subplot(len(result.tables), 1, index))
                if len(result.tables) > 1:
                    ax.set_title(escape_label(table.name))
    if sample_path:
        with open_figure_file(sample_path) as figure:
            sample_quality(result.sample_quality, ax=figure.subplots())
