"""The coefficient path, and the cross-validation error over alpha and tau."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from huberfit._utils.arrays import Floats
from huberfit.plot._axes import HIGHLIGHT_COLOUR, REFERENCE_COLOUR, escape_label, get_or_create_axes

_MIN_LABEL_SPACING = 0.045  # a fraction of the axes' height


def path(
    fits: Any, *, names: Sequence[object] | None = None, labels: int = 8, ax: Axes | None = None
) -> Axes:
    """Each coefficient of a `huber_path` against alpha.

    The `labels` largest at the path's end are coloured and named: by `names`, by the data frame's
    columns, or else by position.
    """
    coefs = fits.sparse_coefs.tocsr()
    active_features = np.flatnonzero(np.diff(coefs.indptr))
    curves = coefs[active_features].toarray()
    names = fits.feature_names if names is None else names
    feature_names = list(range(coefs.shape[0]) if names is None else names)
    if len(feature_names) != coefs.shape[0]:
        raise ValueError(f"names has {len(feature_names)} entries for {coefs.shape[0]} features")
    order = np.argsort(-np.abs(curves[:, -1]), kind="stable")

    ax = _make_alpha_axes(ax)
    unlabelled_curves = [np.column_stack([fits.alphas, curve]) for curve in curves[order[labels:]]]
    ax.add_collection(
        LineCollection(unlabelled_curves, colors=REFERENCE_COLOUR, linewidths=0.6, alpha=0.4)
    )
    lines = [ax.plot(fits.alphas, curves[k])[0] for k in order[:labels]]
    ax.margins(x=0)
    ax.autoscale_view()
    ax.set(ylabel="coefficient", title=f"τ = {fits.tau:.3g}")
    bottom, top = ax.get_ylim()
    heights = _separate_labels((curves[order[:labels], -1] - bottom) / (top - bottom))
    for k, line, height in zip(order, lines, heights, strict=False):
        label, colour = escape_label(feature_names[active_features[k]]), line.get_color()
        ax.text(1.01, height, label, color=colour, size=9, va="center", transform=ax.transAxes)
    return ax


def cross_validation(model: Any, *, ax: Axes | None = None) -> Axes:
    """A fitted `HuberLassoCV`'s or `HuberElasticNetCV`'s held-out error, with a curve for each tau.

    The band about the chosen tau's curve is one standard error across the folds, after centring
    each fold's curve, because one outlier can dominate a fold's mean.
    """
    ax = _make_alpha_axes(ax)
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(model.taus_)))
    for k, tau in enumerate(model.taus_):
        alphas, errors, fold_errors = (
            model.alpha_grid_[k],
            model.cv_errors_[k],
            model.cv_fold_errors_[k],
        )
        ax.plot(alphas, errors, color=colours[k], label=f"τ = {tau:.3g}")
        if tau == model.tau_:
            centred_errors = fold_errors - np.nanmean(fold_errors, axis=0)
            band = centred_errors.std(axis=1) / np.sqrt(max(fold_errors.shape[1] - 1, 1))
            ax.fill_between(alphas, errors - band, errors + band, color=colours[k], alpha=0.2, lw=0)
    min_error = np.nanmin(model.cv_errors_)
    ax.plot(
        [model.alpha_],
        [min_error],
        "o",
        color=HIGHLIGHT_COLOUR,
        label=f"alpha = {model.alpha_:.3g}",
    )
    ax.set_ylabel(f"held-out Huber loss at τ = {model.score_tau_:.3g}")
    ax.legend(frameon=False)
    return ax


def _make_alpha_axes(ax: Axes | None) -> Axes:
    """Return axes on which alpha decreases from left to right, in the order of the path."""
    ax = get_or_create_axes(ax)
    ax.set(xscale="log", xlabel="alpha")
    ax.xaxis.set_inverted(True)
    return ax


def _separate_labels(heights: Floats) -> Floats:
    """Return `heights`, adjusted to be at least _MIN_LABEL_SPACING apart."""
    order = np.argsort(heights)
    offsets = _MIN_LABEL_SPACING * np.arange(len(heights))
    shifted = heights[order] - offsets
    upper_envelope, lower_envelope = (
        np.maximum.accumulate(shifted),
        np.minimum.accumulate(shifted[::-1]),
    )
    separated = np.empty(len(heights))
    separated[order] = (upper_envelope + lower_envelope[::-1]) / 2 + offsets
    return separated
