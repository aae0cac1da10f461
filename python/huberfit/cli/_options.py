"""Options that several commands share."""

from collections.abc import Callable

import click

type Command = Callable[..., object]
type Decorator = Callable[[Command], Command]


def parse_number_or_rule(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def parse_assignment(text: str, form: str) -> tuple[str, str]:
    """Split `text` at its first equals sign. `form` is the option's metavar, as in NAME=VALUE."""
    name, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter(f"{text!r} is not of the form {form}")
    return name.strip(), value.strip()


input_file = click.Path(exists=True, dir_okay=False)
table_out = click.option(
    "--out", default="-", metavar="FILE", help=".tsv, .csv or .parquet.  [default: standard output]"
)
threads = click.option(
    "--threads",
    type=click.IntRange(min=1),
    default=None,
    callback=lambda _, __, n: n or -1,
    help="Threads to use.  [default: every core]",
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."
)


def _set_decimal_mark(ctx: click.Context, _: click.Parameter, mark: str | None) -> None:
    if mark is not None:
        from huberfit._tables import use_decimal_mark

        ctx.with_resource(use_decimal_mark(mark))


decimal = click.option(
    "--decimal",
    type=click.Choice([".", ","]),
    callback=_set_decimal_mark,
    expose_value=False,
    help="The decimal mark of the input tables.  [default: detected]",
)


def combine_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds these parameters, in this order."""

    def apply_decorators(function: Command) -> Command:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def make_tau_option(default: str) -> Decorator:
    return click.option(
        "--tau",
        type=parse_number_or_rule,
        default=default,
        show_default=True,
        metavar="RULE",
        help="The threshold: a rule's name, a number in the response's units, or inf.",
    )
