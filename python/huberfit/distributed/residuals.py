"""Residuals that stay in their partitions; quantiles are found by radix selection."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._core.stats import NORMAL_QUARTILE
from huberfit._core.tail_statistics import MAGNITUDE_EDGES
from huberfit._linear.regression_data import sum_fields
from huberfit._linear.residuals import ClippedSums, ResidualArray
from huberfit._utils.arrays import Floats
from huberfit.distributed.inputs import Partition
from huberfit.distributed.partition_executor import TaskRunner
from huberfit.distributed.worker_tasks import apply_in_sequence

_DIGIT_BITS = 11
_SCALE_BITS = 44  # of the 63 bits of median|r|, which gives a relative error of 2⁻³³
_SIGN_BIT = np.uint64(1 << 63)


class PartitionedResiduals:
    """`residual_function` computes one partition's residuals; `run` applies a task to each."""

    def __init__(
        self, residual_function: Callable[[Partition], ResidualArray], run: TaskRunner
    ) -> None:
        self.residual_function, self._run = residual_function, run
        self._median: float | None = None

    def compute_clipped_sums(self, centre: float, tau: float) -> ClippedSums:
        parts = self._run(partial(ResidualArray.compute_clipped_sums, centre=centre, tau=tau))
        return ClippedSums(*map(float, sum_fields(parts)))

    def count_by_magnitude(self, centre: float, scale: float) -> Floats:
        counts = np.zeros(2 * len(MAGNITUDE_EDGES))
        for indices, part in self._run(partial(_count_nonempty_bins, centre, scale)):
            counts[indices] += part
        return counts

    def median(self) -> float:
        if self._median is None:
            keys = self.map_arrays(_convert_to_locations)._select_quantile_keys(
                _compute_value_keys, 64
            )
            self._median = float(
                np.where(keys & _SIGN_BIT, keys ^ _SIGN_BIT, ~keys).view(float).mean()
            )
        return self._median

    def compute_scale(self) -> float:
        magnitudes = (
            self._select_quantile_keys(_compute_magnitude_keys, _SCALE_BITS) >> np.uint64(1)
        ).view(float)
        return float(magnitudes.mean()) / NORMAL_QUARTILE

    def compute_abs_quantile(self, fraction: float) -> float:
        keys = self._select_quantile_keys(_compute_magnitude_keys, 63, fraction)
        return float((keys >> np.uint64(1)).view(float)[1])

    def map_arrays(
        self, function: Callable[..., ResidualArray], *args: Any
    ) -> PartitionedResiduals:
        transform = partial(_apply_function, function, args)
        return PartitionedResiduals(
            partial(apply_in_sequence, self.residual_function, transform),
            lambda task: self._run(partial(apply_in_sequence, transform, task)),
        )

    def _select_quantile_keys(
        self, compute_keys: Callable[[Floats], Any], bits: int, fraction: float = 0.5
    ) -> NDArray[np.uint64]:
        """Return the leading `bits` of the lower and upper quantile's keys, one digit per round."""
        prefixes, known_bits = [0, 0], 0
        target_weights: list[float] = []
        while known_bits < bits:
            width, distinct = min(_DIGIT_BITS, bits - known_bits), sorted(set(prefixes))
            counts = np.zeros((len(distinct), 1 << width))
            for nonzero_indices, part in self._run(
                partial(_count_digits, compute_keys, distinct, known_bits, width)
            ):
                counts.flat[nonzero_indices] += part
            # The two targets differ by rounding error, so that an exact split selects both sides.
            target_weights = target_weights or [
                counts.sum() * fraction * (1 + side * 1e-13) for side in (-1, 1)
            ]
            for side, prefix in enumerate(prefixes):
                row = counts[distinct.index(prefix)]
                totals = row.cumsum()
                digit = int(np.searchsorted(totals, min(target_weights[side], totals[-1])))
                digit = max(digit, int(np.argmax(row > 0)))
                target_weights[side] -= totals[digit] - row[digit]
                prefixes[side] = prefix << width | digit
            known_bits += width
        return np.array([prefix << 64 - bits for prefix in prefixes], dtype=np.uint64)


def _count_nonempty_bins(
    centre: float, scale: float, residuals: ResidualArray
) -> tuple[NDArray[np.uint16], Floats]:
    counts = residuals.count_by_magnitude(centre, scale)
    indices = np.flatnonzero(counts)
    return indices.astype(np.uint16), counts[indices]


def _convert_to_locations(residuals: ResidualArray) -> ResidualArray:
    return ResidualArray(*residuals.as_locations())


def _compute_value_keys(values: Floats) -> NDArray[np.uint64]:
    """Map floats to integers with the same order."""
    bits = values.view(np.uint64)
    return np.where(bits & _SIGN_BIT, ~bits, bits | _SIGN_BIT)


def _compute_magnitude_keys(values: Floats) -> NDArray[np.uint64]:
    return values.view(np.uint64) << np.uint64(1)


def _count_digits(
    compute_keys: Callable[[Floats], Any],
    prefixes: list[int],
    known_bits: int,
    width: int,
    residuals: ResidualArray,
) -> tuple[NDArray[np.uint16], NDArray[Any]]:
    """Return the weighted histogram of the digit after each prefix, as indices and non-zeros."""
    leading = compute_keys(residuals.values) >> np.uint64(64 - known_bits - width)
    counts = []
    for prefix in prefixes:
        rows = leading >> np.uint64(width) == prefix if known_bits else slice(None)
        digits = (leading[rows] & np.uint64((1 << width) - 1)).view(np.int64)
        weights = None if residuals.weights is None else residuals.weights[rows]
        counts.append(np.bincount(digits, weights, 1 << width))
    flat = np.concatenate(counts)
    nonzero_indices = np.flatnonzero(flat)
    return nonzero_indices.astype(np.uint16), flat[nonzero_indices]


def _apply_function(
    function: Callable[..., ResidualArray], args: Any, residuals: ResidualArray
) -> Any:
    return function(residuals, *args)
