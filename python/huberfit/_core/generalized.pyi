from collections.abc import Callable

from huberfit._core.regression import RegressionFit, RegressionProblem
from huberfit._utils.arrays import Floats

class LinkedTerms:
    """The loss is `constant_part + variable_part`.

    `secant` is a positive approximation of `curvature`.
    """

    constant_part: Floats
    variable_part: Floats
    gradient: Floats
    curvature: Floats
    secant: Floats

class LinkedLoss:
    def __init__(
        self, y: Floats, linked_y: Floats, inverse: str | Callable[[Floats], Floats], epsilon: float
    ) -> None: ...
    def evaluate(self, eta: Floats) -> LinkedTerms: ...
    def minimise_total(
        self, problem: RegressionProblem, starts: Floats, tolerance: float, max_iterations: int
    ) -> RegressionFit: ...
