"""Tables of estimates and tests, for a terminal and for a notebook."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from huberfit._utils.arrays import Floats
from huberfit._utils.extras import require_extra


def check_level(level: float) -> float:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return level


def compute_t_intervals(
    estimates: Floats, standard_errors: Floats, df: Floats | float, level: float
) -> Floats:
    """Return Student-t intervals, one row per estimate."""
    margin = stdtrit(df, (1 + check_level(level)) / 2) * standard_errors
    return np.column_stack([estimates - margin, estimates + margin])


@dataclass(frozen=True, repr=False)
class Summary:
    """Estimates with their standard errors; print it, or show it in a notebook.

    Attributes
    ----------
    names : list of str
    estimate, se : arrays with one entry per name
    df : float or array
        Of the t distribution behind `pvalue` and `conf_int`; one per name for CR2 and HAC.
    facts : dict
        The header fields: tau, the fraction of rows clipped, and so on.
    notes : list of str
    """

    title: str
    facts: dict[str, str]
    names: Sequence[str]
    estimate: Floats
    se: Floats
    df: Floats | float
    level: float
    notes: Sequence[str] = ()
    null: Floats | float = 0.0

    @property
    def t(self) -> Floats:
        return (self.estimate - self.null) / np.where(self.se > 0, self.se, np.nan)

    @property
    def pvalue(self) -> Floats:
        two_sided: Floats = 2 * stdtr(self.df, -np.abs(self.t))
        return two_sided

    @property
    def conf_int(self) -> Floats:
        return compute_t_intervals(self.estimate, self.se, self.df, self.level)

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame."""
        with require_extra("tables"):
            import pandas as pd
        labels = ["estimate", "se", "t", "pvalue", "lower", "upper"]
        return pd.DataFrame(
            dict(zip(labels, self._collect_columns(), strict=True)), index=list(self.names)
        )

    def __repr__(self) -> str:
        cells = self._format_cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = [
            name.ljust(widths[0])
            + "".join(map(str.rjust, numbers, [w + 3 for w in widths[1:]], strict=True))
            for name, *numbers in cells
        ]
        header_lines = self._format_header_lines(len(table[0]))
        width = max(len(line) for line in [self.title, *table, *header_lines])
        notes = [textwrap.fill(note, width, break_on_hyphens=False) for note in self.notes]
        outer_rule, inner_rule = "=" * width, "-" * width
        return "\n".join(
            [
                self.title,
                outer_rule,
                *header_lines,
                inner_rule,
                table[0],
                inner_rule,
                *table[1:],
                outer_rule,
                *notes,
            ]
        )

    def _repr_html_(self) -> str:
        def format_row(tag: str, label: str, *cells: str) -> str:
            data = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
            return f'<tr><th style="text-align:left">{escape(label)}</th>{data}</tr>'

        header, *body = self._format_cells()
        header_rows = "".join(format_row("td", *field) for field in self.facts.items())
        return (
            f"<div><b>{escape(self.title)}</b><table>{header_rows}</table>"
            f'<table style="text-align:right"><thead>{format_row("th", *header)}</thead>'
            f"<tbody>{''.join(format_row('td', *cells) for cells in body)}</tbody></table>"
            f"{''.join(f'<p>{escape(note)}</p>' for note in self.notes)}</div>"
        )

    def _collect_columns(self) -> list[Floats]:
        return [self.estimate, self.se, self.t, self.pvalue, *self.conf_int.T]

    def _format_cells(self) -> list[list[str]]:
        tail = (1 - self.level) / 2
        cells = [["", "estimate", "std err", "t", "P>|t|", f"[{tail:.4g}", f"{1 - tail:.4g}]"]]
        formats = ["#.5g", "#.4g", ".2f", ".3g", "#.5g", "#.5g"]
        for name, *values in zip(self.names, *self._collect_columns(), strict=True):
            numbers = map(_format_number, values, formats, strict=False)
            cells.append([name if name.isprintable() else repr(name), *numbers])
        return cells

    def _format_header_lines(self, width: int) -> list[str]:
        """Lay out the header fields in two columns."""
        column_width = max((width - 4) // 2, *(len(f"{k}: {v}") for k, v in self.facts.items()))
        entries = [
            f"{key}:{value:>{column_width - len(key) - 1}}" for key, value in self.facts.items()
        ]
        return ["    ".join(entries[k : k + 2]) for k in range(0, len(entries), 2)]


@dataclass(frozen=True)
class WaldTest:
    """A joint test of one or more contrasts.

    Attributes
    ----------
    statistic, pvalue : float
        F, and its upper tail on `df` = (contrasts, residual) degrees of freedom.
    contrasts : Summary
        Each contrast's estimate, standard error, p-value and interval.
    """

    statistic: float
    df: tuple[int, float]
    pvalue: float
    contrasts: Summary

    def __repr__(self) -> str:
        return repr(self.contrasts)

    def _repr_html_(self) -> str:
        return self.contrasts._repr_html_()


def _format_number(value: float, spec: str) -> str:
    if np.isnan(value):
        return "-"
    if spec == ".3g" and value < 1e-300:
        return "<1e-300"
    return format(value, ".3g" if spec == ".2f" and abs(value) >= 1e6 else spec).rstrip(".")
