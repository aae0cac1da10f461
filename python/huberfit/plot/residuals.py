"""Residuals against fitted values."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from huberfit._linear.residuals import ResidualArray, get_effective_limit
from huberfit._utils.arrays import MatrixLike
from huberfit.plot._axes import (
    DEFAULT_COLOUR,
    HIGHLIGHT_COLOUR,
    REFERENCE_COLOUR,
    get_or_create_axes,
)
from huberfit.plot._inputs import uses_training_rows


def residuals(
    model: Any, X: MatrixLike = None, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot a fitted model's residuals, marking those beyond its threshold.

    A model from `fit_formula` takes no X and y. Rows that the fit divided by a relative scale are
    plotted after that division.

    If any |residual| exceeds 20·tau, the axis is logarithmic beyond 3·tau.
    """
    if uses_training_rows(model, X, y):
        fitted, errors = model.fitted.to_numpy(), model.residuals.to_numpy()
    else:
        fitted = model.predict(X)
        errors = np.ravel(np.asarray(y, dtype=np.float64)) - fitted
    tau, scales = model.tau_, getattr(model, "relative_scales_", np.ones(0))
    is_scaled = len(scales) == len(errors) and bool((scales != 1).any())
    # The Huber fit clips about its intercept before calibration, which is `clip_centre_` away.
    centre = getattr(model, "clip_centre_", 0.0)
    if is_scaled:
        errors, centre = (errors - centre) / scales, 0.0
    clipped = np.abs(errors - centre) > get_effective_limit(tau, ResidualArray(errors))

    ax = get_or_create_axes(ax)
    marker_size = 16 if len(errors) < 2000 else 3
    for rows, label, colour in [
        (~clipped, "within τ", DEFAULT_COLOUR),
        (clipped, "clipped", HIGHLIGHT_COLOUR),
    ]:
        label = f"{label} ({rows.sum():,})"
        ax.scatter(fitted[rows], errors[rows], marker_size, colour, alpha=0.7, lw=0, label=label)
    ax.axhline(0, color=REFERENCE_COLOUR, lw=0.8)
    if tau and clipped.any():
        ax.axhline(centre + tau, color=REFERENCE_COLOUR, lw=0.8, ls="--", label=f"τ = {tau:.3g}")
        ax.axhline(centre - tau, color=REFERENCE_COLOUR, lw=0.8, ls="--")
        if np.abs(errors).max() > 20 * tau:
            ax.set_yscale("symlog", linthresh=3 * tau, linscale=2)
    ax.set(xlabel="fitted value", ylabel="residual / relative scale" if is_scaled else "residual")
    ax.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax
