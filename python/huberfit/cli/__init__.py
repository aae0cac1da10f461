"""The `huberfit` command.

Each public module of this package defines one `command`. Those modules import only click at the
top and the library inside the function, so that `--help` is fast.
"""

import atexit
import gc
import pkgutil
import warnings
from collections import Counter
from importlib import import_module
from typing import Any

import click


class _LazyCommandGroup(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as a process. Garbage collection during imports would add 10% to its time."""
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            _reject_repeated_options(click.Context(command, ctx, name), arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> object:
        """Show the library's warnings and its errors about input as one line each."""
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: click.echo(f"Warning: {message}", err=True)
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise
            except (ImportError, MemoryError, OSError, ValueError) as error:
                raise click.ClickException(str(error)) from error


def _reject_repeated_options(ctx: click.Context, arguments: list[str]) -> None:
    """click would silently use the last value of an option that takes only one."""
    try:
        _, _, occurrences = ctx.command.make_parser(ctx).parse_args(list(arguments))
    except click.UsageError:  # the command reports it
        return
    for option, count in Counter(occurrences).items():
        if (
            count > 1
            and isinstance(option, click.Option)
            and not (option.multiple or option.is_flag)
        ):
            raise click.UsageError(
                f"{option.opts[0]} takes one value, but is given {count} times", ctx
            )


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="huberfit")
def main() -> None:
    """Robust regression for tables, expression matrices and genotype files."""
