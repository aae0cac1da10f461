from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from huberfit._core.design import Design
from huberfit._core.stats import ThresholdRule
from huberfit._utils.arrays import Floats

class AbsorbedFit:
    @property
    def coef(self) -> Floats: ...
    @property
    def effects(self) -> list[Floats]: ...
    @property
    def residuals(self) -> Floats: ...
    @property
    def tau(self) -> float:
        """0 if a rule's scale is zero."""
    @property
    def iterations(self) -> int: ...
    @property
    def converged(self) -> bool: ...

class AbsorbedFactors:
    """Each row's level of each factor. The factor with the most levels should be first."""

    def __init__(self, codes: Sequence[NDArray[np.integer]]) -> None: ...
    def demean_columns(self, columns: Floats, weights: Floats) -> list[list[Floats]]:
        """Overwrite a column-major matrix by its residuals; return effects by column and factor."""
    def solve(
        self, design: Design | None, y: Floats, weights: Floats, threshold: float | ThresholdRule
    ) -> AbsorbedFit: ...

class WithinGroupRule(ThresholdRule):
    """The MAD rule for the deviations within the levels of the first factor."""

    def __init__(self, factors: AbsorbedFactors, weights: Floats, multiple: float) -> None: ...
    def compute_deviations(self, residuals: Floats) -> Floats: ...
    @property
    def weights(self) -> Floats:
        """Of the deviations; empty if all are equal."""
