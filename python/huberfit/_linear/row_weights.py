"""The two weight arguments of `fit`, validated together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from huberfit._linear.regression_data import InMemoryData
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.sample_weights import WeightType, resolve_weights
from huberfit._utils.validation import check_weights


class RowWeights(NamedTuple):
    sample: Floats | None = None  # 0 wherever `precision` is 0
    precision: Floats | None = None
    weight_type: WeightType | None = None

    def scale_rows(self, values: Floats) -> Floats:
        return values if self.precision is None else values * np.sqrt(self.precision)

    def make_data(
        self, X: MatrixLike, y: Floats, fit_intercept: bool, alpha: float = 0.0
    ) -> InMemoryData:
        return InMemoryData(
            X, y, fit_intercept, self.sample, self.precision, alpha, weight_type=self.weight_type
        )


def resolve_row_weights(
    weights: Floats | None, precision_weights: ArrayLike | None, weight_type: str, row_count: int
) -> RowWeights:
    """Combine validated sample `weights` with unvalidated `precision_weights`."""
    precisions = check_weights(precision_weights, row_count, "precision_weights")
    if precisions is not None and not precisions.all():
        has_sample_weights = weights is not None
        weights = np.where(precisions > 0, 1.0 if weights is None else weights, 0.0)
        if not weights.any():
            raise ValueError("every row has a sample_weight or a precision weight of zero")
        if not has_sample_weights:
            return RowWeights(weights, precisions)
    weights, resolved_type = resolve_weights(weights, weight_type)
    return RowWeights(weights, precisions, resolved_type)
