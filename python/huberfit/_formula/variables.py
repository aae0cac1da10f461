"""A column as numbers or level codes, and the matching of levels across spellings."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._tables.cells import is_number
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list

MAX_INDICATORS = 2000  # per term; a fit costs rows × indicators²


class Variable(NamedTuple):
    """Numbers, or each row's index into `levels`."""

    values: Floats  # NaN where missing
    levels: list[str] | None  # the reference first

    def take(self, rows: NDArray[Any] | slice) -> Variable:
        """Select `rows`, which must not be missing, and drop the unused levels."""
        if self.levels is None:
            return Variable(self.values[rows], None)
        codes = self.values[rows].astype(np.intp)
        is_used = np.bincount(codes) > 0
        levels = [self.levels[code] for code in np.flatnonzero(is_used).tolist()]
        return Variable((np.cumsum(is_used) - 1.0)[codes], levels)

    def get_codes(self) -> NDArray[np.intp]:
        return self.values.astype(np.intp)


def parse_level(level: str) -> Decimal | None:
    """Return the number that `level` denotes, with true as 1 and false as 0; otherwise None."""
    text = {"true": "1", "false": "0"}.get(level.casefold(), level)
    return Decimal(text.replace(",", ".")) if len(text) < 20 and is_number(text) else None


def match_levels(labels: Sequence[str], levels: Sequence[str]) -> NDArray[np.intp]:
    """Return each label's index in `levels`, or −1.

    A label matches the same text, or else the only level of equal value: 2.0 is 2, true is True.
    """
    index_by_text = {level: index for index, level in enumerate(levels)}
    indices = np.array([index_by_text.get(label, -1) for label in labels], np.intp)
    if (indices < 0).any():
        indices_by_value = defaultdict(list)
        for index, level in enumerate(levels):
            indices_by_value[parse_level(level)].append(index)
        indices_by_value.pop(None, None)
        for position in np.flatnonzero(indices < 0).tolist():
            if len(matches := indices_by_value[parse_level(labels[position])]) == 1:
                indices[position] = matches[0]
    return indices


def find_level(level: object, levels: Sequence[str], factor: str) -> str:
    """Return the element of `levels` that matches `level`, or else equals it ignoring case."""
    text = str(level).strip()
    if (index := int(match_levels([text], levels)[0])) >= 0:
        return levels[index]
    matches = [other for other in levels if other.casefold() == text.casefold()]
    if len(matches) != 1:
        raise ValueError(f"{factor} has no level {text!r}; it has {format_name_list(levels, 20)}")
    return matches[0]


def require_indicator_count(name: str, count: int) -> None:
    if count > MAX_INDICATORS:
        raise ValueError(
            f"{name!r} needs {count:,} indicator columns, and the limit is {MAX_INDICATORS:,}; "
            "leave it out, or absorb it with a formula such as 'y ~ x | group'"
        )
