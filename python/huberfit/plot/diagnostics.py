"""The outlier map of Rousseeuw and van Zomeren."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from huberfit._utils.arrays import Floats, MatrixLike
from huberfit.plot._axes import (
    DEFAULT_COLOUR,
    HIGHLIGHT_COLOUR,
    REFERENCE_COLOUR,
    escape_label,
    get_or_create_axes,
)
from huberfit.plot._inputs import uses_training_rows
from huberfit.robust import outliers

_MAX_LABELS = 8
_MAX_COORDINATE = 1e6


def diagnostics(
    model: Any, X: MatrixLike = None, y: Any = None, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Standardised residuals against robust distances in X, for any fitted regressor.

    The most extreme rows, outliers first, are labelled with a data frame's index, or else their
    position. `options` go to `huberfit.robust.diagnostics`. A model from `fit_formula` takes no X
    and y.
    """
    if uses_training_rows(model, X, y):
        X = model.design
        errors = model.residuals / getattr(model, "relative_scales_", 1)
        model, y = model.estimator, model.estimator.predict(X) + errors  # without the effects
    result, ax = outliers.diagnostics(model, X, y, **options), get_or_create_axes(ax)
    distances = np.minimum(result.distances, _MAX_COORDINATE)
    residuals = np.clip(result.residuals, -_MAX_COORDINATE, _MAX_COORDINATE)
    for name, rows, colour, marker in [
        ("regular", ~result.outliers & ~result.leverage, DEFAULT_COLOUR, "."),
        ("good leverage point", ~result.outliers & result.leverage, DEFAULT_COLOUR, "^"),
        ("outlier in y", result.outliers & ~result.leverage, HIGHLIGHT_COLOUR, "o"),
        ("bad leverage point", result.outliers & result.leverage, HIGHLIGHT_COLOUR, "^"),
    ]:
        if count := rows.sum():
            label = f"{name} ({count:,})"
            ax.plot(
                distances[rows], residuals[rows], marker, color=colour, ms=5, alpha=0.7, label=label
            )
    for bound in (-result.cutoff, result.cutoff):
        ax.axhline(bound, color=REFERENCE_COLOUR, linestyle="--", linewidth=0.8)
    ax.axvline(result.distance_cutoff, color=REFERENCE_COLOUR, linestyle="--", linewidth=0.8)
    if np.abs(residuals).max() > 15 * result.cutoff:
        ax.set_yscale("symlog", linthresh=result.cutoff)
    if distances.max() > 15 * result.distance_cutoff:
        ax.set_xscale("symlog", linthresh=result.distance_cutoff)
    ax.set_xlim(left=0)
    ax.set(xlabel="robust distance in X (MCD)", ylabel="residual / scale")
    ax.legend(fontsize="small", frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    cutoff_ratios = np.maximum(
        np.abs(residuals) / result.cutoff, distances / result.distance_cutoff
    )
    _label_rows(
        ax,
        np.column_stack([distances, residuals]),
        cutoff_ratios + result.outliers * cutoff_ratios.max(),
        X.index if hasattr(X, "iloc") else range(len(residuals)),
    )
    return ax


def _label_rows(ax: Axes, points: Floats, priorities: Floats, names: Any) -> None:
    """Label the rows with the largest `priorities` above 1, skipping overlapping labels."""
    boxes: list[Bbox] = []
    for row in np.argsort(-priorities)[:100]:
        if priorities[row] <= 1 or len(boxes) == _MAX_LABELS:
            break
        name = " ".join(map(str, names[row])) if isinstance(names[row], tuple) else names[row]
        is_right = ax.transLimits.transform(ax.transScale.transform(points[row]))[0] > 0.6
        label = ax.annotate(
            escape_label(name),
            tuple(points[row]),
            (-4 if is_right else 4, 3),
            textcoords="offset points",
            size=8,
            ha="right" if is_right else "left",
        )
        if (box := label.get_window_extent()).count_overlaps(boxes):
            label.remove()
        else:
            boxes.append(box)
