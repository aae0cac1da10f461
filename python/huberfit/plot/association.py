"""Manhattan and QQ plots of a genome scan."""

from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit.plot._axes import (
    DEFAULT_COLOUR,
    HIGHLIGHT_COLOUR,
    REFERENCE_COLOUR,
    escape_label,
    get_or_create_axes,
)

_GRID_SIZE = 1000  # cells per axis; one point is drawn per cell
_Y_LABEL = "−log₁₀ P"


def manhattan(results: Any, *, threshold: float = 5e-8, ax: Axes | None = None) -> Axes:
    """Plot −log10 P along the genome, marking the tests with P below `threshold`.

    `results` is a data frame from `gwas`, or any with the columns #CHROM, POS and P.
    """
    import pandas as pd

    neg_log10_p, neg_log10_threshold = _get_neg_log10_pvalues(results), -np.log10(threshold)
    x = np.array(results["POS"], dtype=float)
    codes, names = pd.factorize(np.asarray(results["#CHROM"]))
    ax = get_or_create_axes(ax, (9, 3.6))
    if len(names) == 1:
        x /= 1e6
        ax.set_xlabel(f"position on chromosome {escape_label(names[0])} (Mb)")
    elif len(names):
        _concatenate_chromosomes(ax, x, codes, [str(name) for name in names])
    plotted_indices = _thin_points(x, neg_log10_p)
    colours = np.where(
        neg_log10_p[plotted_indices] > neg_log10_threshold,
        HIGHLIGHT_COLOUR,
        np.where(codes[plotted_indices] % 2, REFERENCE_COLOUR, DEFAULT_COLOUR),
    )
    for colour in (DEFAULT_COLOUR, REFERENCE_COLOUR, HIGHLIGHT_COLOUR):
        points = plotted_indices[colours == colour]
        ax.plot(x[points], neg_log10_p[points], ".", ms=3, color=colour, rasterized=True)
    ax.axhline(neg_log10_threshold, color=REFERENCE_COLOUR, lw=0.8, ls="--")
    ax.margins(x=0.01)
    ax.set(ylabel=_Y_LABEL, ylim=(0, None))
    return ax


def qq(results: Any, *, ax: Axes | None = None) -> Axes:
    """Plot p-values against those expected under the null, with the genomic inflation factor λ.

    `results` is a data frame from `gwas`, any with a column P, or an array of p-values.
    """
    neg_log10_p = _get_neg_log10_pvalues(results)
    observed = np.sort(neg_log10_p[np.isfinite(neg_log10_p)])
    expected = -np.log10((np.arange(len(observed), 0, -1) - 0.5) / max(len(observed), 1))
    plotted_indices = _thin_points(expected, observed)
    ax = get_or_create_axes(ax, (4, 4))
    ax.plot(
        expected[plotted_indices],
        observed[plotted_indices],
        ".",
        ms=3,
        color=DEFAULT_COLOUR,
        rasterized=True,
    )
    ax.axline((0, 0), slope=1, color=REFERENCE_COLOUR, lw=0.8)
    if len(observed):
        z = NormalDist().inv_cdf
        inflation = (z(max(10 ** -float(np.median(observed)), 1e-300) / 2) / z(0.25)) ** 2
        ax.text(0.05, 0.95, f"λ = {inflation:.2f}", transform=ax.transAxes, va="top")
    ax.set(xlabel=f"expected {_Y_LABEL}", ylabel=f"observed {_Y_LABEL}")
    ax.set(xlim=(0, None), ylim=(0, None))
    return ax


def _get_neg_log10_pvalues(results: Any) -> Floats:
    columns = getattr(results, "column_names", getattr(results, "columns", None))
    if columns is not None and "NEG_LOG10_P" in columns:
        return np.asarray(results["NEG_LOG10_P"], dtype=float)
    p = np.asarray(results if columns is None else results["P"], dtype=float).ravel()
    if np.any((p < 0) | (p > 1)):
        raise ValueError("p-values must lie between 0 and 1")
    return np.asarray(-np.log10(np.maximum(p, np.finfo(float).tiny)))


def _concatenate_chromosomes(
    ax: Axes, x: Floats, codes: NDArray[np.intp], names: list[str]
) -> None:
    """Offset `x` in place so that the chromosomes are consecutive, and label the axis."""
    min_positions, max_positions = np.full(len(names), np.inf), np.zeros(len(names))
    np.minimum.at(min_positions, codes, x)
    np.maximum.at(max_positions, codes, x)
    widths = max_positions - min_positions + 0.005 * max(np.sum(max_positions - min_positions), 1)
    starts = np.cumsum(widths) - widths
    x += (starts - min_positions)[codes]
    ticks: dict[float, str] = {}
    for midpoint, name in zip(starts + (max_positions - min_positions) / 2, names, strict=True):
        if not ticks or midpoint - max(ticks) > widths.sum() / 40:  # else the labels would overlap
            ticks[midpoint] = escape_label(name.removeprefix("chr"))
    ax.set_xticks(list(ticks), list(ticks.values()), fontsize="small")
    ax.set_xlabel("chromosome")


def _thin_points(x: Floats, y: Floats) -> NDArray[np.intp]:
    """Return the index of one finite point per occupied grid cell, to bound the drawing time."""
    points = np.flatnonzero(np.isfinite(y))
    if len(points) <= _GRID_SIZE:
        return points
    cells = [
        ((v - v.min()) / (np.ptp(v) or 1) * _GRID_SIZE).astype(int) for v in (x[points], y[points])
    ]
    grid = np.full((_GRID_SIZE + 1, _GRID_SIZE + 1), -1)
    grid[cells[0], cells[1]] = points
    return np.asarray(grid[grid >= 0])
