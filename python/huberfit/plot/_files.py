"""Figure output for the commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure

from huberfit._utils.output_files import check_output, write_atomically


def check_figure_path(path: str, *inputs: object) -> None:
    """Raise ValueError for an invalid figure path, so that a command fails before it computes."""
    check_output(path, *inputs)
    if Path(path).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"the plot {path} must end in .png, .pdf or .svg")


@contextmanager
def open_figure_file(path: str, size: tuple[float, float] = (6.4, 4.2)) -> Iterator[Figure]:
    """Yield a figure that is saved atomically to `path` when the context exits."""
    figure = Figure(figsize=size, layout="constrained")
    yield figure
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=150)
