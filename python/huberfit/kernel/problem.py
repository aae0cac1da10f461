"""The interface common to the exact and the Nyström kernel problem."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats, MatrixLike

type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class KernelFit:
    """f = intercept + Σ dual_coef·K(centre, ·)"""

    centres: MatrixLike
    dual_coef: Floats
    intercept: float
    fitted: Floats
    iterations: int
    converged: bool


class FitSensitivity(NamedTuple):
    """Fitted values, and their sensitivity to a change in one row."""

    fitted: Floats
    sensitivities: Floats  # derivative of each fitted value in its row's weighted score
    unclipped_fraction: Mask | float  # the fraction of each row's weight in the Hessian


class KernelProblem(Protocol):
    def solve(self, alpha: float, tau: float, tolerance: float, max_iter: int) -> KernelFit: ...

    def compute_sensitivity(self, alpha: float, tau: float, max_iter: int) -> FitSensitivity: ...


def find_unclipped_rows(residuals: Floats, tau: float) -> Mask:
    """Mask of |residual| ≤ tau. It includes the smallest, which determines the intercept."""
    abs_residuals = np.abs(residuals)
    return np.asarray(abs_residuals <= max(tau, abs_residuals.min()))
