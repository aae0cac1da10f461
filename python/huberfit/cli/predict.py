"""`huberfit predict`: a saved model's predictions."""

import click

from huberfit.cli import _options


@click.command()
@click.argument("model", type=_options.input_file)
@click.argument("table", type=_options.input_file)
@click.option("--id", "id_column", metavar="COLUMN", help="Row names.  [default: as in the fit]")
@_options.table_out
@_options.decimal
@_options.threads
def command(model: str, table: str, id_column: str | None, out: str, threads: int) -> None:
    """Predict each row of a table from a model that `huberfit fit --save` wrote.

    Columns are found by name. A row with a missing value gets NA.
    """
    from dataclasses import replace

    from threadpoolctl import threadpool_limits

    from huberfit._tables import read_table, write_table
    from huberfit._utils.output_files import check_output
    from huberfit.cli._table_model.model_file import load_model

    check_output(out, model, table)
    saved_model, input_table = load_model(model), read_table(table)
    if id_column is not None:
        saved_model = replace(saved_model, id_column=input_table.require_column(id_column))
    with threadpool_limits(threads if threads > 0 else None):
        write_table(saved_model.predict(input_table), out)
