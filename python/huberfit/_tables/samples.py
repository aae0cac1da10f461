"""Joining, orienting and filtering the samples of several tables."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.validation import format_name_list


@dataclass(frozen=True)
class SampleJoin:
    """The shared `ids`, and for each source their indices (`rows`) and the IDs `dropped`."""

    ids: list[str]
    rows: dict[str, NDArray[np.intp]]
    dropped: dict[str, list[str]]


def join_samples(sources: Mapping[str, Iterable[object]]) -> SampleJoin:
    """Select the samples that every source has, in the first source's order.

    `sources` maps a name for messages to IDs, which are compared as text. Dropped samples are
    named in a warning; a repeated ID, or no sample in common, is an error.
    """
    ids = {source: list(map(str, values)) for source, values in sources.items()}
    first = next(iter(ids.values()))
    if len(set(first)) == len(first) > 0 and all(values == first for values in ids.values()):
        all_rows = np.arange(len(first))  # the usual case, in a tenth of the time
        return SampleJoin(first, dict.fromkeys(ids, all_rows), {source: [] for source in ids})
    indices = {source: _index_ids(source, values) for source, values in ids.items()}
    common = set.intersection(*map(set, ids.values()))
    dropped = {source: [v for v in values if v not in common] for source, values in ids.items()}
    if not common:
        examples = "; ".join(
            f"{source} has {format_name_list(values, 3)}" for source, values in ids.items()
        )
        raise ValueError(f"no sample ID is shared: {examples}{_suggest_id_match(dropped)}")
    if any(dropped.values()):
        summary = "; ".join(
            f"{len(values)} of {source} ({format_name_list(values)})"
            for source, values in dropped.items()
            if values
        )
        warnings.warn(
            f"using the {len(common)} samples that every input has; dropped {summary}"
            + _suggest_id_match(dropped),
            stacklevel=2,
        )
    shared = [value for value in first if value in common]
    rows = {
        source: np.array([row_of_id[value] for value in shared], dtype=np.intp)
        for source, row_of_id in indices.items()
    }
    return SampleJoin(shared, rows, dropped)


def _index_ids(source: str, ids: list[str]) -> dict[str, int]:
    indices = {value: row for row, value in enumerate(ids)}
    if len(indices) < len(ids):
        repeated = [value for value, count in Counter(ids).items() if count > 1]
        raise ValueError(f"{source} repeats the sample ID {format_name_list(repeated)}")
    return indices


def _suggest_id_match(dropped: dict[str, list[str]]) -> str:
    """Return a hint if a spreadsheet or R has reformatted IDs: 01005 as 1005, X01005 or 1005.0."""
    seen: dict[str, tuple[str, str]] = {}
    for source, values in dropped.items():
        for value in values[:10_000]:
            key = re.sub(r"^x?0*(?=\d)|\.0$|[\W_]", "", value.casefold())
            other_source, other = seen.setdefault(key, (source, value))
            if other_source != source and other != value:
                return f". If {other!r} and {value!r} are one sample, spell them alike"
    return ""


def find_sample_axis(
    samples: Collection[str], row_labels: Iterable[object], column_labels: Iterable[object]
) -> int | None:
    """Return 0 if more row labels than column labels are in `samples`, 1 if fewer, else None."""
    known = set(samples)
    row_count, column_count = (
        len(known.intersection(map(str, labels))) for labels in (row_labels, column_labels)
    )
    return None if row_count == column_count else int(column_count > row_count)


def select_complete_rows(
    missing: Mapping[str, NDArray[np.bool_]],
    row_count: int,
    describe_row: Callable[[int], str],
    action: str = "dropped",
) -> NDArray[np.intp]:
    """Return the indices of the rows with no missing value, and warn of the others.

    `missing` maps column names to masks. `action` is the verb that starts the warning.
    """
    counts = {name: int(mask.sum()) for name, mask in missing.items() if mask.any()}
    if not counts:
        return np.arange(row_count)
    is_incomplete = np.any([missing[name] for name in counts], axis=0)
    rows = np.flatnonzero(is_incomplete).tolist()
    columns = ", ".join(f"{n} in {name!r}" for name, n in Counter(counts).most_common(5))
    if len(rows) == row_count:
        raise ValueError(
            f"every row has a missing value ({columns}); the first is {describe_row(0)}"
        )
    examples = "; ".join(map(describe_row, rows[:3]))
    warnings.warn(
        f"{action} {len(rows)} of {row_count} rows, for missing values ({columns}): {examples}"
        + (f" and {len(rows) - 3} more" if len(rows) > 3 else ""),
        stacklevel=2,
    )
    return np.flatnonzero(~is_incomplete)
