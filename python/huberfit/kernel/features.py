"""The kernel problem as ridge regression on Nyström features."""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import blas, lapack

from huberfit._core.design import Design
from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionFit, RegressionProblem
from huberfit._utils.arrays import Floats, MatrixLike, split_intercept
from huberfit.kernel.inverse_cholesky import compute_inverse_forms
from huberfit.kernel.kernels import Kernel, iter_row_blocks
from huberfit.kernel.problem import FitSensitivity, KernelFit, find_unclipped_rows


class NystromMap:
    """φ(x) = L⁻¹·K(centres, x), where L·Lᵀ is the kernel matrix of the centres.

    Pivoting drops the centres that are linearly dependent to rounding error.
    """

    def __init__(self, kernel: Kernel, rows: MatrixLike, centres: MatrixLike) -> None:
        gram = kernel.matrix(rows, centres)
        gram[np.diag_indices_from(gram)] += np.finfo(float).tiny  # a zero kernel keeps one centre
        factor, pivots, rank, _ = lapack.dpstrf(gram, tol=1e-12 * gram.diagonal().max(), lower=True)
        if not rank:
            raise ValueError("the kernel is not positive semi-definite on these rows")
        self._kernel, self.centres = kernel, centres[pivots[:rank] - 1]
        self._inverse = lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=True)[0]

    def compute_features(self, X: MatrixLike) -> Floats:
        features = self._kernel.matrix(X, self.centres)
        for rows in iter_row_blocks(len(features), len(self._inverse), 1 << 20):
            blas.dtrmm(1, self._inverse, features[rows].T, lower=True, overwrite_b=True)
        return features

    @property
    def to_dual(self) -> Floats:
        """The matrix that turns coefficients of the features into those of the centres."""
        return np.asarray(self._inverse.T)


@dataclass
class FeatureProblem:
    """Minimises the mean loss + α/2·Σ penalties·β² over f = b + φᵀβ. Solves are warm-started."""

    design: Design
    y: Floats
    weights: Floats
    penalties: Floats
    centres: MatrixLike
    to_dual: Floats
    _previous_fit: RegressionFit | None = field(default=None, init=False)

    def solve(self, alpha: float, tau: float, tolerance: float, max_iter: int) -> KernelFit:
        self._ridge = alpha * np.r_[np.zeros(int(self.design.has_intercept)), self.penalties]
        start = None if self._previous_fit is None else self._previous_fit.coef
        problem = RegressionProblem(self.design, self.weights, self._ridge)
        self._previous_fit = fit = problem.solve(self.y, HUBER, tau, start, tolerance, max_iter)
        intercept, coef = split_intercept(self.design, fit.coef)
        dual, fitted = self.to_dual @ coef, self.design.multiply(fit.coef)
        return KernelFit(self.centres, dual, intercept, fitted, fit.iterations, fit.converged)

    def compute_sensitivity(self, alpha: float, tau: float, max_iter: int) -> FitSensitivity:
        """A row's sensitivity is φᵀH⁻¹φ, where H is the Hessian."""
        fitted = self.solve(alpha, tau, 1e-8, max_iter).fitted
        unclipped = find_unclipped_rows(self.y - fitted, tau)
        ridge = self._ridge * self.weights.sum()
        hessian = self.design.compute_gram(self.weights * unclipped) + np.diag(ridge)
        hessian[np.diag_indices_from(hessian)] *= 1 + 1e-12
        rows = np.arange(len(unclipped))
        blocks = (
            self.design.copy_rows(rows[block])
            for block in iter_row_blocks(len(unclipped), len(ridge))
        )
        return FitSensitivity(fitted, compute_inverse_forms(hessian, blocks), unclipped)
