"""The first pass: each partition's size, second moments and pilot fit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import norm

from huberfit._core.design import Design
from huberfit._core.regression import RegressionProblem
from huberfit._core.stats import compute_nonzero_mad, median
from huberfit._linear.regression_data import InMemoryData
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats, as_design
from huberfit._utils.sample_weights import WeightType, are_integers, resolve_weight_type
from huberfit.distributed.inputs import Partition

_PILOT_ROWS_PER_COLUMN, _PILOT_ROWS = 40, 2000


class PartitionShape(NamedTuple):
    row_count: int
    active_row_count: int  # rows of positive weight
    weight: float
    feature_count: int
    names: tuple[str, ...] | None
    weight_norm: float = 0.0  # √Σw²
    has_weights: bool = False
    has_integer_weights: bool = True

    def resolve_weights(self, weight_type: str) -> tuple[WeightType | None, float, float]:
        """Return the type of the weights, the sample size n and the design effect."""
        resolved = resolve_weight_type(weight_type, self.has_integer_weights)
        if self.has_weights and resolved is WeightType.SAMPLING:
            n = self.active_row_count
            return resolved, n, n * (self.weight_norm / self.weight) ** 2
        return resolved if self.has_weights else None, max(self.weight, self.active_row_count), 1.0


class PartitionMoments(NamedTuple):
    """The columns' `mean` and covariance rootᵀ·root; without an intercept, `mean` is 0."""

    mean: Floats
    root: Floats
    fitted_mean: float
    slopes: Floats
    scale: float
    median: float  # of y
    response_mad: float  # from `compute_nonzero_mad`

    def make_sigma_points(self) -> tuple[Floats, Floats]:
        """Return 2p synthetic rows with these moments, and the pilot fit's values at them."""
        offsets = math.sqrt(len(self.root)) * self.root
        offsets = np.vstack([offsets, -offsets]) if len(offsets) else np.zeros((1, len(self.mean)))
        return self.mean + offsets, self.fitted_mean + offsets @ self.slopes


def get_shape(partition: Partition) -> PartitionShape:
    rows, feature_count = partition.X.shape
    active_row_count = (
        rows if partition.weights is None else int(np.count_nonzero(partition.weights))
    )
    shape = PartitionShape(
        rows, active_row_count, partition.weight, feature_count, partition.names, math.sqrt(rows)
    )
    if partition.weights is None or not rows:
        return shape
    return shape._replace(
        weight_norm=float(norm(partition.weights)),
        has_weights=True,
        has_integer_weights=are_integers(partition.weights),
    )


def combine_shapes(shapes: Sequence[PartitionShape]) -> PartitionShape:
    """Return the shape of the concatenated partitions, which must have the same columns."""
    nonempty = [(k, shape) for k, shape in enumerate(shapes) if shape.active_row_count]
    if not nonempty:
        raise ValueError("there are no rows to fit: 0 sample(s), or every sample_weight is zero")
    index, first = nonempty[0]
    for k, shape in nonempty:
        if (shape.feature_count, shape.names) != (first.feature_count, first.names):
            raise ValueError(
                f"partition {k} has the columns {shape.names or shape.feature_count}, "
                f"but partition {index} has {first.names or first.feature_count}"
            )
    rows, active_row_count, weight, _, _, norms, has_weights, are_whole = zip(*shapes, strict=True)
    return PartitionShape(
        sum(rows),
        sum(active_row_count),
        sum(weight),
        first.feature_count,
        first.names,
        math.hypot(*norms),
        any(has_weights),
        all(are_whole),
    )


def summarise_partition(
    has_intercept: bool, tau: float | None, partition: Partition
) -> tuple[PartitionShape, PartitionMoments | None]:
    shape = get_shape(partition)
    if not shape.active_row_count:
        return shape, None
    X, y, weights = partition[:3]
    design = as_design(X, has_intercept, weights)
    try:
        root = _compute_gram_root(design, weights, shape.weight)
    except ValueError as error:
        raise ValueError(f"partition {partition.partition_index}: {error}") from None
    mean = np.zeros(shape.feature_count)
    if has_intercept:
        mean, root = design.centre[1:] + root[0, 1:] / root[0, 0], root[1:, 1:]
    stride = max(
        shape.active_row_count // max(_PILOT_ROWS_PER_COLUMN * design.cols, _PILOT_ROWS), 1
    )
    subsample = slice(None, None, stride) if weights is None else np.flatnonzero(weights)[::stride]
    pilot = InMemoryData(
        X[subsample], y[subsample], has_intercept, None if weights is None else weights[subsample]
    )
    fit = pilot.solve_mad() if tau is None else pilot.solve(tau)
    assert isinstance(fit.residuals, ResidualArray)
    slopes = fit.coef[has_intercept:]
    fitted_mean = float(fit.coef[0] + (mean - pilot.centre[1:]) @ slopes) if has_intercept else 0.0
    y_median = median(y, weights)
    response_mad = compute_nonzero_mad(pilot.y - y_median, pilot.weights)
    return shape, PartitionMoments(
        mean, root, fitted_mean, slopes, fit.residuals.compute_scale(), y_median, response_mad
    )


def _compute_gram_root(design: Design, weights: Floats | None, total_weight: float) -> Floats:
    """Return R with RᵀR = XᵀWX/Σw, whose first column is zero below the diagonal."""
    problem = RegressionProblem(design, weights)
    if not problem.matrix_free and not problem.aliased:
        return np.linalg.inv(problem.basis).astype(np.float64)
    # QR is slower, but accurate enough for linearly dependent columns to be detected from R.
    root, block_rows = np.empty((0, design.cols)), max(4 * design.cols, 1024)
    for first in range(0, design.rows, block_rows):
        indices = np.arange(first, min(first + block_rows, design.rows))
        rows = design.copy_rows(indices)
        if weights is not None:
            rows *= np.sqrt(weights[indices, None])
        root = np.asarray(np.linalg.qr(np.vstack([root, rows]), mode="r"))
    return root / math.sqrt(total_weight)
