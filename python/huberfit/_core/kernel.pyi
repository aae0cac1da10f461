import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats

NOT_POSITIVE_DEFINITE_MESSAGE: str

class DenseKernel:
    """Centres and points are columns."""

    def __init__(
        self, centres: Floats, name: str, gamma: float, coef0: float, degree: int
    ) -> None: ...
    def fill_matrix(self, points: Floats, triangle: bool, out: Floats) -> None: ...
    def multiply(self, points: Floats, coef: Floats) -> Floats: ...

class KernelSolution:
    dual: Floats
    fitted: Floats
    intercept: float
    iterations: int
    converged: bool

class KernelSolver:
    """Borrows `triangle`, the kernel matrix's row-major lower triangle. Raises LinAlgError."""

    def __init__(self, triangle: Floats, y: Floats, weights: Floats, intercept: bool) -> None: ...
    def solve(
        self, alpha: float, tau: float, tolerance: float, max_iterations: int
    ) -> KernelSolution: ...
    def copy_block(
        self, rows: NDArray[np.intp], columns: NDArray[np.intp], scale: float
    ) -> Floats: ...
