import numpy as np
from numpy.typing import NDArray

from huberfit._core.design import Design
from huberfit._core.loss import Loss
from huberfit._utils.arrays import Floats

class ColumnCache:
    """Column access to a design, shared by every fold. Sparse X should be CSC."""

    def __init__(self, design: Design, threads: int = 1) -> None: ...

class PathFit:
    """Coefficients of the centred columns (see Design.uncentre_coef), compressed by alpha."""

    def get_coef(self, k: int) -> Floats: ...
    @property
    def solved_count(self) -> int:
        """The number of leading alphas with a fit; a concave path may stop at `max_active`."""
    @property
    def starts(self) -> NDArray[np.intp]: ...
    @property
    def columns(self) -> NDArray[np.intp]: ...
    @property
    def values(self) -> Floats: ...
    @property
    def optimality(self) -> Floats:
        """The largest relative KKT residual measured on the data; NaN if none was measured."""
    @property
    def converged(self) -> NDArray[np.bool_]: ...
    @property
    def iterations(self) -> NDArray[np.intp]: ...

class PenalisedProblem:
    """Σ w·ρ(y − Xβ)/Σw + alpha·Σ factor_j·(lasso·|β_j| + ridge·β_j²/2), for any y, τ and alpha.

    `factors` and `groups` have one entry per design column. The intercept's factor is taken as 0.
    """

    def __init__(
        self,
        columns: ColumnCache,
        weights: Floats | None = None,
        lasso: float = 1.0,
        ridge: float = 0.0,
        factors: Floats | None = None,
        standardise: bool = True,
        shape: str = "l1",
        first_nonnegative: int | None = None,
        groups: NDArray[np.intp] | None = None,
    ) -> None: ...
    @property
    def scales(self) -> Floats:
        """Each column's standard deviation; 0 for one that cannot enter."""
    def compute_max_alpha(self, y: Floats, loss: Loss, tau: float) -> float: ...
    def solve(
        self,
        y: Floats,
        loss: Loss,
        tau: float,
        alphas: Floats,
        solver: str = "auto",
        tolerance: float = 1e-7,
        max_iterations: int = 100_000,
        start: Floats | None = None,
        max_active: float = ...,
    ) -> PathFit: ...

class DualAscentFit:
    @property
    def coef(self) -> Floats: ...
    @property
    def optimality(self) -> float: ...
    @property
    def sweeps(self) -> int: ...

class DualAscentProblem:
    """An elastic net on a CSR design, with one weight of each kind per design column."""

    def __init__(
        self, design: Design, weights: Floats | None, lasso: Floats, ridge: Floats
    ) -> None: ...
    def solve(
        self, y: Floats, lower: Floats, upper: Floats, tolerance: float, max_sweeps: int
    ) -> DualAscentFit:
        """Solve for the loss whose derivative clips each row's residual to [lower, upper]."""

MAX_TALL_FOLDS: int

def solve_tall_paths(
    folds: list[PenalisedProblem],
    y: Floats,
    tau: float,
    alphas: Floats,
    tolerance: float,
    max_iterations: int,
    starts: Floats | None,
    interpolate: bool,
    threads: int,
) -> list[PathFit]:
    """Solve each fold's path under Huber's loss. `starts` has one column per fold."""

def compute_held_out_residuals(
    columns: ColumnCache, y: Floats, paths: list[PathFit], tests: list[NDArray[np.intp]], k: int
) -> Floats: ...
def compute_held_out_losses(
    columns: ColumnCache,
    y: Floats,
    weights: Floats | None,
    paths: list[PathFit],
    tests: list[NDArray[np.intp]],
    tau: float,
    cap: float,
    unit: float,
    centre: bool,
    threads: int,
) -> Floats: ...
