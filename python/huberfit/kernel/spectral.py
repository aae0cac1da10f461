"""A fast approximation to a ridge problem on many rows, accurate enough to rank its penalties.

On the principal axes of the features, the Hessian is diagonal if every row is given the mean
unclipped fraction. That diagonal preconditions the solver and gives the sensitivities in O(n·m).
"""

import numpy as np

from huberfit._core.loss import HUBER
from huberfit._core.optimize import minimise_along_line
from huberfit._core.stats import median
from huberfit._parallel.interrupt import call_interruptibly
from huberfit._utils.arrays import Floats
from huberfit.kernel.features import FeatureProblem
from huberfit.kernel.inverse_cholesky import compute_inverse_forms
from huberfit.kernel.kernels import iter_row_blocks
from huberfit.kernel.problem import FitSensitivity, find_unclipped_rows

_MAX_STEPS = 50


class SpectralProblem:
    """Single precision halves the time of a pass. Solves are warm-started."""

    def __init__(self, problem: FeatureProblem) -> None:
        design, weights = problem.design, problem.weights
        self._total_weight, self._normalised_weights = weights.sum(), weights / weights.sum()
        self._offset = median(problem.y, weights) if design.has_intercept else 0.0
        self._y = problem.y - self._offset

        # The intercept's axis comes first; the others are centred and have a penalty of 1.
        first_slope, gram = int(design.has_intercept), design.compute_gram(self._normalised_weights)
        means, scales = gram[0, first_slope:] * first_slope, problem.penalties**-0.5
        covariance = gram[first_slope:, first_slope:] - np.outer(means, means)
        covariance *= np.outer(scales, scales)
        variances, axes = call_interruptibly(10 * len(gram) ** 3, np.linalg.eigh, covariance)
        max_variance = max(variances[-1], np.finfo(float).tiny)
        basis = np.eye(len(gram))
        basis[first_slope:, first_slope:] = scales[:, None] * axes[:, ::-1] / np.sqrt(max_variance)
        basis[:first_slope, first_slope:] = -means @ basis[first_slope:, first_slope:]
        self._variances = np.r_[np.ones(first_slope), np.maximum(variances[::-1] / max_variance, 0)]
        self._penalties = np.r_[np.zeros(first_slope), np.full(len(means), 1 / max_variance)]

        rows = np.arange(design.rows)
        self._columns = np.empty((len(gram), len(rows)), np.float32)
        for block in iter_row_blocks(len(rows), len(gram), max_entries=1 << 20):
            self._columns[:, block] = basis.T @ design.copy_rows(rows[block]).T
        self._coef, self._fitted = np.zeros(len(gram)), np.zeros(len(rows))

    def compute_sensitivity(self, alpha: float, tau: float, max_iter: int) -> FitSensitivity:
        ridges = alpha * self._penalties
        self._run_conjugate_gradients(ridges, tau, min(max_iter, _MAX_STEPS))
        unclipped_fraction = self._compute_unclipped_fraction(tau)
        inverses = (1 / (unclipped_fraction * self._variances + ridges)).astype(np.float32)
        sensitivities = np.zeros(len(self._y))
        for block in iter_row_blocks(len(self._y), len(inverses), max_entries=1 << 17):
            sensitivities[block] = inverses @ np.square(self._columns[:, block])
        return FitSensitivity(
            self._fitted + self._offset, sensitivities / self._total_weight, unclipped_fraction
        )

    def compute_exact_sensitivity(self, alpha: float, tau: float, max_iter: int) -> FitSensitivity:
        """As `compute_sensitivity`, but with the exact Hessian, which costs O(n·m²)."""
        ridges = alpha * self._penalties
        self._run_conjugate_gradients(ridges, tau, min(max_iter, 4 * _MAX_STEPS))
        unclipped, diagonal = (
            find_unclipped_rows(self._y - self._fitted, tau),
            self._variances + ridges,
        )
        scales = (diagonal**-0.5).astype(np.float32)
        blocks = list(iter_row_blocks(len(unclipped), len(diagonal), max_entries=1 << 20))
        # The scaled Hessian is I − the clipped rows' Gram matrix, or ridge + the unclipped rows'.
        sign, summed_rows = (-1, ~unclipped) if unclipped.mean() > 0.5 else (1, unclipped)
        hessian = np.diag(1e-5 + (diagonal if sign < 0 else ridges) / diagonal).astype(np.float32)
        for block in blocks:
            mask = summed_rows[block]
            sqrt_weights = np.sqrt(self._normalised_weights[block][mask]).astype(np.float32)
            weighted = self._columns[:, block][:, mask] * sqrt_weights * scales[:, None]
            hessian += sign * (weighted @ weighted.T)
        forms = compute_inverse_forms(
            hessian, (self._columns[:, block].T * scales for block in blocks)
        )
        return FitSensitivity(self._fitted + self._offset, forms / self._total_weight, unclipped)

    def _compute_unclipped_fraction(self, tau: float) -> float:
        unclipped = np.abs(self._y - self._fitted) <= tau
        return max(float(self._normalised_weights @ unclipped), 1 / len(self._y))

    def _run_conjugate_gradients(self, ridges: Floats, tau: float, max_steps: int) -> None:
        """Polak-Ribière steps, until the optimisation error is far below the statistical error."""
        weights = self._normalised_weights
        direction = previous_score = np.zeros(len(ridges))
        previous_decrement = np.inf
        for _ in range(max_steps):
            residuals = self._y - self._fitted
            psi = np.clip(residuals, -tau, tau)
            psi_norm = np.sqrt(weights @ psi**2)  # keeps the float32 operands in range
            if not psi_norm:
                return
            weighted_psi = (weights * psi / psi_norm).astype(np.float32)
            score = psi_norm * (self._columns @ weighted_psi).astype(float) - ridges * self._coef
            diagonal = self._compute_unclipped_fraction(tau) * self._variances + ridges
            preconditioned = score / diagonal
            decrement = preconditioned @ score
            if decrement <= 0.01 * psi_norm**2 / len(psi):  # noise adds psi_norm²/n per axis
                return
            momentum = max(preconditioned @ (score - previous_score) / previous_decrement, 0)
            direction = preconditioned + momentum * direction
            previous_score, previous_decrement = score, decrement
            scaled_direction = (direction / psi_norm).astype(np.float32)
            change = psi_norm * (scaled_direction @ self._columns).astype(float)
            slope, curvature = (ridges * direction) @ self._coef, ridges @ direction**2
            step_size = minimise_along_line(
                HUBER, tau, residuals, change, weights, slope, curvature, tolerance=0.03
            )
            self._coef += step_size * direction
            self._fitted += step_size * change
