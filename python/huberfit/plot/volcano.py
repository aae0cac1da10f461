"""The volcano plot of a differential expression table."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from huberfit.plot._axes import (
    DEFAULT_COLOUR,
    HIGHLIGHT_COLOUR,
    REFERENCE_COLOUR,
    escape_label,
    get_or_create_axes,
)


def volcano(table: Any, *, fdr: float = 0.05, labels: int = 10, ax: Axes | None = None) -> Axes:
    """Each gene's −log₁₀ p against its log fold change.

    Parameters
    ----------
    table : data frame
        From `differential_expression` or `huberfit de`. A joint test has several coefficients, of
        which each gene's largest is shown.
    fdr : float
        Genes with an adjusted p-value up to this are coloured by their direction.
    labels : int
        The maximum number of top genes to label; a label that would overlap another is skipped.
    ax : matplotlib.axes.Axes, optional
    """
    names = list(table)
    if "contrast" in names and len(set(table["contrast"])) > 1:
        raise ValueError("table has several contrasts; select the rows of one")
    ax = get_or_create_axes(ax)
    effect_names = [n for n in names[: names.index("AveExpr")] if n not in ("gene", "contrast")]
    effects = np.column_stack([table[name] for name in effect_names])
    x = effects[np.arange(len(effects)), np.abs(effects).argmax(axis=1)]
    y, is_significant = np.asarray(table["neg_log10_p"]), np.asarray(table["adj.P.Val"]) <= fdr

    marker_style: dict[str, Any] = {
        "linestyle": "",
        "marker": ".",
        "markeredgewidth": 0,
        "rasterized": True,
    }
    ax.plot(
        x[~is_significant],
        y[~is_significant],
        color=REFERENCE_COLOUR,
        alpha=0.4,
        markersize=4,
        **marker_style,
    )
    for mask, direction, colour in (
        (is_significant & (x < 0), "down", DEFAULT_COLOUR),
        (is_significant & (x >= 0), "up", HIGHLIGHT_COLOUR),
    ):
        ax.plot(
            x[mask],
            y[mask],
            color=colour,
            label=f"{mask.sum()} {direction}",
            markersize=6,
            **marker_style,
        )
    ax.legend(title=f"FDR {fdr:.3g}", loc="lower left", frameon=False, handletextpad=0)
    ax.set_xlabel("log fold change" if "logFC" in names else "largest coefficient")
    ax.set_ylabel("−log₁₀ p")
    ax.margins(0.08)
    ax.set_ylim(bottom=0)

    genes = np.asarray(table["gene"] if "gene" in names else table.index)
    top = [row for row in np.argsort(-y)[:labels] if is_significant[row]]
    _label_points(ax, genes[top], x[top], y[top])
    return ax


def _label_points(ax: Axes, names: Any, x: Any, y: Any) -> None:
    label_boxes: list[Any] = []
    ax.autoscale_view()
    for name, *point in zip(names, x, y, strict=True):
        text = ax.annotate(
            escape_label(name),
            tuple(point),
            (0, 3),
            textcoords="offset points",
            ha="center",
            fontsize=7,
        )
        box = text.get_window_extent()
        if box.count_overlaps(label_boxes):
            text.remove()
        else:
            label_boxes.append(box)
