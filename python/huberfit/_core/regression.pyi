from huberfit._core.design import Design
from huberfit._core.loss import Loss
from huberfit._core.stats import ThresholdRule
from huberfit._utils.arrays import Floats

class RegressionFit:
    @property
    def coef(self) -> Floats:
        """Coefficients of the centred design; see Design.uncentre_coef."""
    @property
    def residuals(self) -> Floats: ...
    @property
    def tau(self) -> float:
        """0 if a rule's scale is zero."""
    @property
    def optimality(self) -> float: ...
    @property
    def iterations(self) -> int: ...
    @property
    def converged(self) -> bool: ...

class RegressionProblem:
    """A design with its weights and ridge, factored once for any number of fits."""

    def __init__(
        self, design: Design, weights: Floats | None = None, ridge: Floats | None = None
    ) -> None: ...
    @property
    def matrix_free(self) -> bool: ...
    @property
    def basis(self) -> Floats:
        """cols × rank, with basis·basisᵀ = (XᵀWX/Σw + diag(ridge))⁻¹."""
    @property
    def aliased(self) -> list[int]: ...
    def compute_minimum_norm_basis(self) -> Floats:
        """The basis of a matrix-free problem, whose `basis` is empty."""
    def solve(
        self,
        y: Floats,
        loss: Loss,
        threshold: float | ThresholdRule,
        start: Floats | None = None,
        tolerance: float = 1e-8,
        max_iterations: int = 1000,
        reweight: bool = False,
    ) -> RegressionFit: ...
