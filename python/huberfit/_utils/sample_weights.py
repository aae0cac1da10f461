"""The meaning of `sample_weight`: repeat counts or sampling weights."""

from enum import StrEnum

import numpy as np

from huberfit._utils.arrays import Floats
from huberfit._utils.validation import require_choice


class WeightType(StrEnum):
    FREQUENCY = "frequency"
    SAMPLING = "sampling"


def are_integers(weights: Floats) -> bool:
    """Whether `weights` can be counts. Every float from 2⁵³ up is integral, so those are not."""
    return bool(weights.max() < 2.0**53 and np.array_equal(weights, np.rint(weights)))


def resolve_weight_type(weight_type: str, has_integer_weights: bool) -> WeightType:
    require_choice("weight_type", weight_type, ("auto", "frequency", "sampling"))
    if weight_type == "auto":
        return WeightType.FREQUENCY if has_integer_weights else WeightType.SAMPLING
    return WeightType(weight_type)


def exclude_zero_precisions(weights: Floats | None, precisions: Floats | None) -> Floats | None:
    """Return `weights`, set to 0 where the precision weight is 0."""
    if precisions is None or precisions.all():
        return weights
    weights = np.where(precisions > 0, 1.0 if weights is None else weights, 0.0)
    if not weights.any():
        raise ValueError("every row has a sample_weight or a precision weight of zero")
    return weights


def resolve_weights(
    weights: Floats | None, weight_type: str
) -> tuple[Floats | None, WeightType | None]:
    """Return validated `weights` and their type, or None twice if there are none.

    Sampling weights are rescaled so that the positive ones have mean 1.
    """
    resolved = resolve_weight_type(weight_type, weights is None or are_integers(weights))
    if weights is None:
        return None, None
    if resolved is WeightType.SAMPLING:
        weights = weights / weights.max()
        weights *= np.count_nonzero(weights) / weights.sum()
    return weights, resolved
