"""`huberfit fit`: a linear model of any table."""

import json
from typing import Any

import click

from huberfit.cli import _options
from huberfit.cli._table_model.methods import METHODS, make_estimator


def _parse_estimator_arguments(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> dict[str, Any]:
    arguments = {}
    for text in texts:
        name, value = _options.parse_assignment(text, "NAME=VALUE")
        try:
            parsed = json.loads(value.lower().replace("none", "null"))
        except ValueError:
            parsed = _options.parse_number_or_rule(value)
        arguments[name.replace("-", "_")] = json.loads(value) if "{" in value else parsed
    return arguments


def _make_columns_option(flag: str, help_text: str, **options: Any) -> _options.Decorator:
    return click.option(*flag.split(), multiple=True, metavar="COLUMNS", help=help_text, **options)


@click.command()
@click.argument("table", type=_options.input_file)
@click.option("--formula", metavar="TEXT", help='Such as "log(y) ~ x * group | firm + year".')
@_make_columns_option("--target targets", "The response; several for --method low-rank.")
@_make_columns_option(
    "--features", "Predictors, comma-separated.  [default: all other columns but IDs]"
)
@_make_columns_option("--exclude", "Columns to leave out.")
@_make_columns_option("--categorical", "Columns whose numbers are labels, such as a batch.")
@click.option("--id", "id_column", metavar="COLUMN", help="Row names, copied to the output.")
@click.option("--weights", metavar="COLUMN", help="Repeat counts or sampling weights of the rows.")
@_make_columns_option("--cluster", "With --formula: one or two columns of cluster labels.")
@click.option("--time", metavar="COLUMN", help="With --formula: times, for Newey-West errors.")
@click.option(
    "--method",
    type=click.Choice(list(METHODS), case_sensitive=False),
    default="huber",
    show_default=True,
)
@click.option("--sparse", is_flag=True, help="Select predictors with the lasso.")
@click.option(
    "--tau",
    type=_options.parse_number_or_rule,
    metavar="RULE",
    help="The threshold: a rule's name, a number in the response's units, or inf.  [default: auto]",
)
@click.option("--alpha", type=float, help="The penalty.  [default for the lasso: cross-validated]")
@click.option("--no-intercept", is_flag=True, help="Fit through the origin.")
@click.option(
    "--set",
    "arguments",
    multiple=True,
    callback=_parse_estimator_arguments,
    metavar="NAME=VALUE",
    help="Any other argument of the estimator, such as loss=bisquare; may be repeated.",
)
@click.option("--save", metavar="MODEL.json", help="Save the model for `huberfit predict`.")
@click.option("--out", metavar="FILE", help="Write the coefficients: .tsv, .csv or .parquet.")
@click.option("--residuals", metavar="FILE", help="Write each row's prediction and residual.")
@_options.decimal
@_options.threads
def command(
    table: str,
    formula: str | None,
    cluster: tuple[str, ...],
    time: str | None,
    method: str,
    sparse: bool,
    tau: float | str | None,
    alpha: float | None,
    no_intercept: bool,
    arguments: dict[str, Any],
    save: str | None,
    out: str | None,
    residuals: str | None,
    threads: int,
    **roles: Any,
) -> None:
    """Fit a robust linear model to a table, and print its summary.

    TABLE is text or Parquet, with a header. Columns of text are categorical, and rows with a
    missing value are left out. Give either --target or --formula.
    """
    has_columns = any(roles[name] for name in ("targets", "features", "exclude", "categorical"))
    if formula is None and not roles["targets"]:
        raise click.UsageError("Missing option '--target' or '--formula'.")
    if formula is not None and has_columns:
        raise click.UsageError(
            "--formula replaces --target, --features, --exclude and --categorical."
        )
    if formula is None and (cluster or time):
        raise click.UsageError("--cluster and --time need --formula.")

    from huberfit._tables import read_table, write_table
    from huberfit._utils.output_files import check_output, is_standard_output
    from huberfit.cli._table_model.fitting import fit_table, fit_table_formula
    from huberfit.cli._table_model.model_file import save_model
    from huberfit.cli._table_model.training import ColumnRoles

    output_paths = [path for path in (save, out, residuals) if path]
    for index, path in enumerate(output_paths):
        check_output(path, table, *output_paths[:index])
    named_options = {"tau": tau, "alpha": alpha, "fit_intercept": False if no_intercept else None}
    settings = {
        name: value for name, value in named_options.items() if value is not None
    } | arguments
    estimator = make_estimator(method, sparse, settings, threads)
    data = read_table(table)
    if formula is None:
        fit = fit_table(data, ColumnRoles(**roles), estimator)
    else:
        clusters = data.select_columns(cluster) or None
        columns = {"weights": roles["weights"], "cluster": clusters, "time": time}
        fit = fit_table_formula(data, formula, estimator, roles["id_column"], columns)
    if save:
        save_model(fit.model, save)
    if out:
        write_table(fit.build_coefficient_table(), out)
    if residuals:
        write_table(fit.build_residual_table(), residuals)
    click.echo(fit.format_report(), err=any(map(is_standard_output, output_paths)))
