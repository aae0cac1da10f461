"""A variant's information gᵀPg, as a ratio to its sum of squares after the covariates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit.genomics.mixed_model.kinship import Kinship, KinshipOperator, Vectors
from huberfit.genomics.mixed_model.lanczos import Lanczos

_CALIBRATION_COUNT = 32
# A relative standard deviation of 4% makes tests at 5e-8 reject about 1.15 times too often.
_MAX_RELATIVE_DEVIATION = 0.04
_TOLERANCE = 0.015  # a bound on the relative error, which is usually a quarter of it
_BATCH_SIZE = 64


class InformationRatios(NamedTuple):
    means: Floats  # one per trait
    is_variable: bool  # whether a mean is too inexact for small p-values
    min_factor: float  # the smallest ratio found, over its mean


def calibrate_information(kinship: Kinship, ratios: Floats) -> InformationRatios:
    """From random markers, each with its own group left out, for traits with these δ."""
    indices = np.random.default_rng(0).permutation(len(kinship.markers))

    def solve_markers(selected: NDArray[np.intp]) -> Floats:
        dosages = kinship.copy_markers(selected)
        varies = dosages.var(axis=1) > 1e-4
        groups = kinship.markers.groups[selected[varies]].tolist()
        return solve_information(kinship, dosages[varies], groups, ratios)

    values = solve_markers(indices[:_CALIBRATION_COUNT])
    if not values.size:
        return InformationRatios(np.ones(len(ratios)), True, 0.0)
    if is_variable := bool(
        np.any(values.std(axis=1) > _MAX_RELATIVE_DEVIATION * values.mean(axis=1))
    ):
        more = solve_markers(indices[_CALIBRATION_COUNT : 5 * _CALIBRATION_COUNT])
        values = np.hstack([values, more])  # which keeps the mean's error near 1%
    means = values.mean(axis=1)
    return InformationRatios(means, is_variable, float(np.min(values / means[:, None])))


def solve_information(
    kinship: KinshipOperator, dosages: Vectors, groups: Sequence[int], ratios: Floats
) -> Floats:
    """Traits × variants, by the Lanczos process. `dosages` are orthogonal to the covariates."""
    parts = [np.empty((0, len(ratios)))]
    for start in range(0, len(dosages), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        process = Lanczos(kinship, dosages[batch], groups[batch])
        while True:
            forms, bounds = (
                process.compute_quadratic_forms(ratios),
                process.compute_residuals(ratios) ** 2,
            )
            if np.all(bounds / 2 <= _TOLERANCE * forms):
                break
            process.advance()
        parts.append(forms + bounds / 2)
    return np.concatenate(parts).T
