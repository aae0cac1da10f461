"""Benchmark comparisons as a Markdown table and as a plot."""

from pathlib import Path

from bench.harness import Comparison

HEADER = (
    "| Work | Rival | Ratio | Target | huberfit | Rival's time | Error: ours / theirs |\n"
    "|---|---|--:|--:|--:|--:|---|"
)


def format_duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def format_row(row: Comparison) -> str:
    target = "" if row.target is None else f"{row.target:g}×"
    if row.target is not None and row.ratio < row.target:
        target += " **missed**"
    errors = ["–" if e is None else f"{e:.3g}" for e in (row.our_error, row.rival_error)]
    accuracy = f"{row.error_name} {errors[0]} / {errors[1]}" if errors != ["–", "–"] else ""
    ratio = f"{row.ratio:.3g}×" if row.ratio < 100 else f"{row.ratio:,.0f}×"
    times = format_duration(row.our_seconds), format_duration(row.rival_seconds)
    return "| " + " | ".join([row.case, row.rival, ratio, target, *times, accuracy]) + " |"


def format_ratio_table(rows: list[Comparison]) -> str:
    """Tabulate each case's fastest rival and any with a ratio < 2 or a target ≠ 2, by ratio."""
    fastest_by_case = {row.case: row for row in sorted(rows, key=lambda row: -row.ratio)}
    selected_rows = [
        row
        for row in rows
        if row is fastest_by_case[row.case] or row.ratio < 2 or row.target not in (None, 2)
    ]
    return (
        "\n".join([HEADER, *map(format_row, sorted(selected_rows, key=lambda row: row.ratio))])
        + "\n"
    )


def plot_comparisons(rows: list[Comparison], path: Path) -> None:
    """Plot each rival's time ratio and error, and huberfit's error."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 1.2 + 0.24 * len(rows)), layout="constrained")
    ratio_axes, error_axes = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    positions = range(len(rows))
    ratio_axes.barh(positions, [row.ratio - 1 for row in rows], left=1, color="tab:blue")
    ratio_axes.plot([row.target for row in rows], positions, "k|", label="target")
    ratio_axes.set(xscale="log", xlabel="rival's time / huberfit's", ylim=(len(rows), -1))
    ratio_axes.set_yticks(positions, [f"{row.case} · {row.rival}" for row in rows], fontsize=8)
    error_axes.plot([row.our_error for row in rows], positions, "o", label="huberfit")
    error_axes.plot([row.rival_error for row in rows], positions, "x", label="rival")
    error_axes.set(xscale="log", xlabel="error (smaller is better)")
    figure.legend(loc="outside upper right", ncols=3)
    figure.savefig(path, dpi=110)
