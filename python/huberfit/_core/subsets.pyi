from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from huberfit._core.design import Design
from huberfit._utils.arrays import Floats

class Criterion: ...

class TrimmedSquares(Criterion):
    def __init__(self, fraction: float) -> None: ...

class BisquareScale(Criterion):
    def __init__(self, loss_fraction: float) -> None: ...

class MeanLoss(Criterion):
    def __init__(self, loss: str, tau: float) -> None: ...

class Consensus(Criterion):
    def __init__(
        self, tau: float, by_count: bool, subset_size: int, confidence: float, stop_fraction: float
    ) -> None: ...

class SearchOptions:
    def __init__(
        self,
        *,
        trials: int,
        subset_size: int = 0,
        first_steps: int = 2,
        groups: int = 5,
        group_rows: int = 320,
        finalists: int = 10,
        restarts: int = 0,
        subsamples_only: bool = False,
        max_steps: int = 500,
        tolerance: float = 1e-9,
        seed: int = 0,
        threads: int = 1,
    ) -> None: ...

class SearchResult:
    @property
    def coef(self) -> Floats:
        """Coefficients of the sample's orthonormal columns; see Sample.basis."""
    @property
    def objective(self) -> float: ...
    @property
    def steps(self) -> int: ...
    @property
    def converged(self) -> bool: ...
    @property
    def trials(self) -> int: ...

class Sample:
    """A copy of the rows as X·basis, with orthonormal columns. Weights must be positive."""

    def __init__(self, design: Design, y: Floats, weights: Floats | None) -> None: ...
    @property
    def basis(self) -> Floats: ...
    @property
    def aliased(self) -> list[int]: ...
    def compute_residuals(self, coef: Floats, /) -> Floats: ...
    def compute_squared_distances(self, weights: Floats, /) -> Floats: ...
    def fit_huber_start(self) -> Floats: ...
    def search_ellipsoid(self, fraction: float, options: SearchOptions, /) -> Floats: ...
    def search(
        self, criterion: Criterion, options: SearchOptions, starts: Sequence[Floats], /
    ) -> SearchResult: ...
    def compute_median_of_fits(
        self, subsets: NDArray[np.intp], options: SearchOptions, /
    ) -> SearchResult: ...

def compute_median_slope(x: Floats, y: Floats, /) -> float: ...
