"""Checks of arguments and resources. Free of scikit-learn, so commands can start quickly."""

import os
import resource
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from huberfit._utils.arrays import Floats

_REAL = int | float | np.integer | np.floating


def check_weights(
    weights: ArrayLike | None, row_count: int, name: str = "sample_weight"
) -> Floats | None:
    """Return one finite, non-negative weight per row; at least one must be positive."""
    if weights is None:
        return None
    values = np.asarray(weights, dtype=np.float64)
    if values.ndim == 0:
        values = np.full(row_count, values)
    if values.shape != (row_count,):
        raise ValueError(f"{name} has shape {values.shape}, but there are {row_count} rows")
    require_finite(values, name)
    if values.min() < 0:
        raise ValueError(f"Negative values in {name} are not allowed (row {values.argmin()})")
    if values.max() == 0:
        raise ValueError(f"Every weight in {name} is zero, so no rows are left to fit")
    return np.ascontiguousarray(values)


def require_finite(values: Floats, name: str) -> None:
    finite = np.isfinite(values)
    if np.count_nonzero(finite) < finite.size:
        index = tuple(np.argwhere(~finite)[0])
        kind = "NaN" if np.isnan(values[index]) else "infinity"
        axes = zip(("row", "column"), index, strict=False)
        location = ", ".join(f"{axis} {i}" for axis, i in axes)
        raise ValueError(f"Input {name} contains {kind} in {location}")


def reject_masked(values: object, name: str) -> None:
    """Converting a masked array would drop its mask and use the masked values."""
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError(f"Input {name} has masked values; remove or fill them first")


def require_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_number(
    name: str, value: object, low: float = 0, high: float = np.inf, *, ends: str = "[)"
) -> float:
    """Return `value` as a float if it is between `low` and `high`; `ends` gives the brackets."""
    if isinstance(value, _REAL) and not isinstance(value, bool):
        number = float(value)
        is_above_low = number > low or (ends[0] == "[" and number == low)
        if is_above_low and (number < high or (ends[1] == "]" and number == high)):
            return number
    raise ValueError(f"{name} must be a number in {ends[0]}{low}, {high}{ends[1]}, not {value!r}")


def check_flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_count(name: str, value: object, minimum: int = 1) -> int:
    if isinstance(value, int | np.integer) and not isinstance(value, bool) and value >= minimum:
        return int(value)
    raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")


def require_memory(size: float, description: str, remedy: str) -> None:
    """Raise MemoryError, before allocation, if `size` bytes exceed the process's memory limit."""
    if size >= 2**28 and size > (limit := get_memory_limit()):
        raise MemoryError(
            f"{description} needs {size / 1e9:,.1f} GB, "
            f"but the memory limit is {limit / 1e9:,.1f} GB; {remedy}"
        )


def get_memory_limit() -> int:
    """Return the physical memory in bytes, or the address-space or cgroup limit if it is lower."""
    limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limit = min(limit, address_space)
    cgroup_limit = Path("/sys/fs/cgroup/memory.max")
    if cgroup_limit.exists() and (text := cgroup_limit.read_text().strip()).isdigit():
        limit = min(limit, int(text))
    return limit


def format_name_list(names: Sequence[object], limit: int = 8) -> str:
    """Quote up to `limit` names, as in: 'a', 'b', 'c' and 12 more."""
    text = ", ".join(repr(str(name)[:60]) for name in names[:limit])
    return f"{text} and {len(names) - limit} more" if len(names) > limit else text
