"""`huberfit demo`: Huber fits against least squares on built-in data."""

import math
import time
from collections.abc import Callable, Sequence

import click

type Rules = dict[str, float | str]


@click.command()
def command() -> None:
    """Compare Huber fits with least squares; needs no files."""
    from huberfit import _core

    click.echo(f"Instruction set: {_core.level}")
    _demonstrate_stack_loss()
    _demonstrate_many_responses()
    _demonstrate_sparse_regression()


def _demonstrate_stack_loss() -> None:
    from huberfit import AdaptiveHuberRegressor
    from huberfit.datasets import STACKLOSS_FEATURES, load_stackloss

    X, y = load_stackloss()
    _print_heading("Stack loss (Brownlee 1960): 21 days", ["intercept", *STACKLOSS_FEATURES, "tau"])
    rules: Rules = {"least squares": math.inf, 'tau="mad"': "mad", 'tau="auto"': "auto"}
    for name, tau in rules.items():
        fit, seconds = _time_call(AdaptiveHuberRegressor(tau=tau).fit, X, y)
        _print_row(
            name, [f"{value:.3f}" for value in (fit.intercept_, *fit.coef_, fit.tau_)], seconds
        )


def _demonstrate_many_responses() -> None:
    from huberfit import fit_many
    from huberfit.datasets import make_expression

    X, expression, coef = make_expression(200, 5000, effect=0.7, errors="t2.1")
    is_differential = coef[:, 0] != 0
    _print_heading(
        f"Simulated expression, t errors: 200 samples, 5,000 genes, "
        f"{is_differential.sum()} differential; FDR 5%",
        ["true pos.", "false pos.", "effect error"],
    )
    rules: Rules = {"least squares": math.inf, "Huber": "mad"}
    for name, tau in rules.items():
        fits, seconds = _time_call(fit_many, X, expression, test=0, tau=tau)
        is_significant, error = fits.qvalue < 0.05, abs(fits.coef[:, 0] - coef[:, 0]).mean()
        _print_row(
            name,
            [
                (is_significant & is_differential).sum(),
                (is_significant & ~is_differential).sum(),
                f"{error:.3f}",
            ],
            seconds,
        )


def _demonstrate_sparse_regression() -> None:
    from huberfit import HuberLassoCV
    from huberfit.datasets import make_regression

    X, y, coef = make_regression(120, 5000, informative=5, correlation=0.5, errors="t1.5")
    _print_heading(
        "A simulated trait, t errors: 120 samples, 5,000 genes of which 5 are causal; 5-fold CV",
        ["true genes", "other genes", "slope error"],
    )
    rules: Rules = {"ordinary lasso": math.inf, "Huber lasso": "auto"}
    for name, tau in rules.items():
        fit, seconds = _time_call(HuberLassoCV(tau=tau).fit, X, y)
        is_selected, error = fit.coef_ != 0, ((fit.coef_ - coef) ** 2).sum() ** 0.5
        _print_row(
            name,
            [is_selected[coef != 0].sum(), is_selected[coef == 0].sum(), f"{error:.3f}"],
            seconds,
        )


def _time_call[Result](
    function: Callable[..., Result], *args: object, **options: object
) -> tuple[Result, float]:
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def _print_heading(title: str, columns: Sequence[str]) -> None:
    click.secho(f"\n{title}", bold=True)
    click.echo(_format_line("", [*columns, "ms"]))


def _print_row(name: str, cells: Sequence[object], seconds: float) -> None:
    click.echo(_format_line(name, [*cells, f"{seconds * 1e3:.1f}"]))


def _format_line(name: str, cells: Sequence[object]) -> str:
    return f"  {name:<15}" + "".join(f"{cell!s:>13}" for cell in cells[:-1]) + f"{cells[-1]!s:>8}"
