"""The weight and clipped fraction of each sample in a differential expression analysis."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from huberfit.plot._axes import (
    DEFAULT_COLOUR,
    HIGHLIGHT_COLOUR,
    REFERENCE_COLOUR,
    escape_label,
    get_or_create_axes,
)

_MAX_LABEL_COUNT = 40


def sample_quality(table: Any, *, ax: Axes | None = None) -> Axes:
    """Each sample's weight as a bar, and the fraction of genes that clip it as a point.

    Parameters
    ----------
    table : data frame or dict
        The result of `differential_expression`, or the table that `huberfit de --sample-out`
        writes. Of more than 40 samples, only those with the lowest weights are labelled.
    ax : matplotlib.axes.Axes, optional
    """
    table = getattr(table, "attrs", {}).get("sample_quality", table)
    names, weights, clipped = (np.asarray(table[name]) for name in ("sample", "weight", "clipped"))
    ax, positions = get_or_create_axes(ax), np.arange(len(names))
    ax.bar(positions, weights, color=DEFAULT_COLOUR, alpha=0.6)
    ax.axhline(1, color=REFERENCE_COLOUR, linewidth=0.8)
    ax.set_ylabel("weight", color=DEFAULT_COLOUR)
    labelled = positions
    if len(names) > _MAX_LABEL_COUNT:
        labelled = np.argsort(weights)[: min(np.count_nonzero(weights < 1), _MAX_LABEL_COUNT // 4)]
    ax.set_xticks(labelled, list(map(escape_label, names[labelled])), rotation=90, fontsize=7)
    ax.set_xlabel("sample")

    clipped_ax = ax.twinx()
    clipped_ax.plot(positions, clipped, ".", color=HIGHLIGHT_COLOUR)
    clipped_ax.set_ylim(0, max(1.1 * clipped.max(), 0.01))
    clipped_ax.yaxis.set_major_formatter(PercentFormatter(1))
    clipped_ax.set_ylabel("genes clipped", color=HIGHLIGHT_COLOUR)
    return ax
