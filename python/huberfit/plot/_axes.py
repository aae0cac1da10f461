"""Colours, axes and labels shared by all plots."""

from matplotlib.axes import Axes

DEFAULT_COLOUR, HIGHLIGHT_COLOUR, REFERENCE_COLOUR = "tab:blue", "tab:red", "0.45"


def get_or_create_axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=size, layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def escape_label(name: object) -> str:
    """Escape the dollar signs in a user's text, which would otherwise start mathtext."""
    return str(name).replace("$", r"\$")
