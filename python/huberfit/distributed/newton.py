"""Newton's method for Huber's loss from sums over partitions, in few passes over X.

The core's solver minimises the number of Gram matrices; here each pass is a network round.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from huberfit._core.loss import HUBER
from huberfit._core.optimize import FixedPointSearch, make_continuation_schedule
from huberfit._linear.regression_data import RowBlock, sum_fields
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats

_TOLERANCE = 1e-8
_ROUNDING = 16 * np.finfo(np.float64).eps
_MAX_STEPS = 200


class NewtonSystem(NamedTuple):
    """Means over all whitened rows z."""

    negative_gradient: Floats  # ψ·z, minus the ridge's gradient
    curvature: Floats  # ψ′·z·zᵀ, plus the ridge's Hessian
    tau_derivative: Floats  # sign(r)·z of the clipped rows: ∂negative_gradient/∂τ
    psi_rms: float  # the root mean square of ψ


class NewtonSolver:
    """`gather(function, coef, *args)` calls function(block, residuals at coef, *args) per block."""

    def __init__(
        self,
        gather: Callable[..., list[Any]],
        n: float,
        basis: Floats,
        ridge: Floats | None,
        column_rms: Floats,
        start: Floats,
    ) -> None:
        self._gather, self._n, self._basis, self._column_rms = gather, n, basis, column_rms
        self._ridge = np.zeros(len(basis)) if ridge is None else ridge
        self.coef, self.step_count = start, 0
        self._system: NewtonSystem | None = None
        self._tau, self._needs_tau_derivative = math.nan, False

    def solve_with_continuation(self, tau: float, scale: float) -> bool:
        """Minimise at `tau`, warm-started from larger values if it is far below `scale`."""
        for stage_tau in make_continuation_schedule(scale / 4, 4 * tau, 8):
            self._needs_tau_derivative = True
            self.minimise_loss(stage_tau, 1e-3)
        return self.minimise_loss(tau, _TOLERANCE)

    def solve_fixed_point(
        self, rule: Callable[[Floats, float], float], initial_tau: float, response_scale: float
    ) -> tuple[float, bool]:
        """Solve τ = rule(coefficients at τ), and return τ (0 for a zero scale) and convergence."""
        first_tau, self._needs_tau_derivative = rule(self.coef, initial_tau), True
        tau, tolerance, search = first_tau or initial_tau, 1e-3, FixedPointSearch()
        for iteration in range(_MAX_STEPS):
            converged = self.minimise_loss(tau, tolerance)
            target_tau, rounding_error = rule(self.coef, tau), self._estimate_rounding_error()
            min_tau = 64 * max(rounding_error, _ROUNDING * max(first_tau, response_scale))
            if target_tau == 0 or target_tau < tau <= min_tau:
                return 0.0, converged
            residual, is_exact = abs(target_tau - tau), tolerance == _TOLERANCE
            if is_exact and residual <= _TOLERANCE * tau + rounding_error:
                is_positive = tau > min(1e5 * rounding_error, 1e-10 * first_tau)
                return tau if is_positive else 0.0, converged
            # After an inexact solve a small residual may have the wrong sign for the bracket.
            is_reliable = is_exact or residual > 10 * tolerance * tau
            tolerance = _TOLERANCE if iteration or residual < 1e-3 * tau else 1e-5
            tau = search.propose_tau(tau, target_tau) if is_reliable else target_tau
        return tau, False

    def minimise_loss(self, tau: float, tolerance: float, max_steps: int = _MAX_STEPS) -> bool:
        """Step until ψ's projection on the columns is within `tolerance` of its length."""
        system = self._update_tau(tau)
        for remaining_steps in range(max_steps, -1, -1):
            step = _solve_newton_system(system.curvature, system.negative_gradient)
            length = math.hypot(*system.negative_gradient)
            if (
                length <= tolerance * system.psi_rms
                or math.hypot(*step) <= self._estimate_rounding_error()
            ):
                self._system = system
                return True
            if remaining_steps:
                system = self._take_step(system, step)
        return False

    def _estimate_rounding_error(self) -> float:
        """Return a bound on the rounding error of a fitted value."""
        return _ROUNDING * float(np.abs(self.coef) @ self._column_rms)

    def _update_tau(self, tau: float) -> NewtonSystem:
        """Extrapolate `coef` to `tau`; for a fixed set of clipped rows it is linear in τ."""
        system, change = self._system, tau - self._tau
        if system is not None and change == 0:
            return system
        if system is not None and abs(change) < self._tau < math.inf:
            step = _solve_newton_system(
                system.curvature, system.negative_gradient + change * system.tau_derivative, 0.0
            )
            self.coef = self.coef + self._basis @ step
        self._tau, self._system = tau, None
        return self._evaluate_system(self.coef)

    def _take_step(self, system: NewtonSystem, step: Floats) -> NewtonSystem:
        self.step_count += 1
        direction, length = self._basis @ step, math.hypot(*step)
        trial = self._evaluate_system(self.coef + direction)
        initial_slope, trial_slope = (
            float(item.negative_gradient @ (step / length)) for item in (system, trial)
        )
        if (
            abs(trial_slope) > 0.5 * initial_slope
            and length > 1e3 * self._estimate_rounding_error()
        ):
            direction *= self._search_line(direction / length, length, initial_slope) / length
            trial = self._evaluate_system(self.coef + direction)
        self.coef = self.coef + direction
        return trial

    def _evaluate_system(self, coef: Floats) -> NewtonSystem:
        parts = self._gather(_sum_newton_terms, coef, self._tau, self._needs_tau_derivative)
        negative_gradient, clipped_gram, tau_derivative = (
            total / self._n for total in sum_fields(parts)[:3]
        )
        psi_rms = math.hypot(*(part[3] for part in parts)) / math.sqrt(self._n)
        negative_gradient -= (self._ridge * coef) @ self._basis
        return NewtonSystem(
            negative_gradient, np.eye(len(clipped_gram)) - clipped_gram, tau_derivative, psi_rms
        )

    def _search_line(self, direction: Floats, length: float, initial_slope: float) -> float:
        """Return the distance along `direction` to the minimum, evaluating one grid per pass."""
        distances = np.append(0, length * 4.0 ** np.arange(-20, 12))
        for _ in range(8):
            parts = self._gather(_compute_line_slopes, self.coef, self._tau, direction, distances)
            ridge_direction = self._ridge * direction
            slopes = (
                sum(parts) / self._n
                - ridge_direction @ self.coef
                - distances * (ridge_direction @ direction)
            )
            if slopes[-1] > 0:
                return float(distances[-1])
            k = max(int(np.argmax(slopes <= 0)), 1)
            (lower, upper), (lower_slope, upper_slope) = (
                distances[k - 1 : k + 1],
                slopes[k - 1 : k + 1],
            )
            if lower_slope - upper_slope <= 0.2 * initial_slope:
                break
            distances = np.linspace(lower, upper, 33)
        return float(np.interp(0, [upper_slope, lower_slope], [upper, lower]))


def _solve_newton_system(
    curvature: Floats, negative_gradient: Floats, null_space_factor: float = 1e6
) -> Floats:
    """Return the Newton step; `null_space_factor` replaces the inverse of a zero eigenvalue."""
    eigenvalues, eigenvectors = np.linalg.eigh(curvature)
    inverse = np.where(eigenvalues > 1e-10, 1 / np.maximum(eigenvalues, 1e-10), null_space_factor)
    step: Floats = eigenvectors @ (inverse * (negative_gradient @ eigenvectors))
    return step


def _sum_newton_terms(
    block: RowBlock, residuals: ResidualArray, tau: float, needs_tau_derivative: bool
) -> tuple[Any, ...]:
    psi = HUBER.psi(residuals.values, tau)
    clipped = residuals.apply_weights((psi != residuals.values).astype(np.float64))
    return (
        block.project_onto_basis(residuals.apply_weights(psi)),
        block.compute_gram(clipped),
        block.project_onto_basis(np.copysign(clipped, psi)) if needs_tau_derivative else 0.0,
        residuals._replace(values=psi).compute_norm(),
    )


def _compute_line_slopes(
    block: RowBlock, residuals: ResidualArray, tau: float, direction: Floats, distances: Floats
) -> Floats:
    change = block.compute_fitted(direction)
    weighted = residuals.apply_weights(change)
    return np.array([HUBER.psi(residuals.values - t * change, tau) @ weighted for t in distances])
