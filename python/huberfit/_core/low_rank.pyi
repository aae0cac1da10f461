from collections.abc import Callable

from huberfit._core.design import Design
from huberfit._utils.arrays import Floats

class LowRankSolution:
    coef: Floats
    rank: int
    iterations: int
    converged: bool

class LowRankSolver:
    """X includes the intercept's column, and is column-major or CSR. Y is column-major."""

    def __init__(
        self,
        X: Design,
        means: Floats,
        Y: Design,
        sqrt_weights: Floats,
        metric: Floats,
        compute_singular_vectors: Callable[[Floats, float], Floats],
    ) -> None: ...
    def solve(
        self, nuclear: float, ridge: float, tau: float, tolerance: float, max_iterations: int
    ) -> LowRankSolution: ...
    def compute_initial_negative_gradient(self, tau: float) -> Floats: ...
