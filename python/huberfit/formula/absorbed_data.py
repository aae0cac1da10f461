"""Training rows with absorbed factors, in the coordinates that the core's solver takes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from huberfit._core.absorbed import AbsorbedFactors, WithinGroupRule
from huberfit._core.stats import MAD_MULTIPLE, compute_nonzero_mad, median
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats, as_design
from huberfit.formula.factors import Codes, count_effects

# A column is aliased if the factors, or they and the earlier columns, leave these fractions of its
# sum of squares.
_ABSORBED_FRACTION, _COLLINEAR_FRACTION = 1e-16, 1e-12


class AbsorbedFit(NamedTuple):
    coef: Floats  # of the whitened columns
    effects: list[Floats]  # given the whitened columns
    residuals: Floats
    tau: float  # 0 if the scale is zero
    iterations: int
    converged: bool


class AbsorbedData:
    """`factors` has the one with the most levels first. `weights` are positive.

    X is demeaned and whitened once. That changes only the coordinates, in which Newton's method is
    well conditioned; the solver still estimates the effects under Huber's loss at every step.
    """

    def __init__(self, X: Floats, factors: Sequence[Codes], weights: Floats) -> None:
        self.codes, self.weights, self.n = factors, weights, float(weights.sum())
        self.factors, self.effect_count = AbsorbedFactors(factors), count_effects(factors)
        self._centre = X[0].copy()
        demeaned = np.subtract(X, self._centre, order="F")
        squares = np.einsum("ij,ij,i->j", demeaned, demeaned, weights) / self.n
        if not np.isfinite(squares).all() or demeaned[:, squares < 1e-290].any():
            raise ValueError("a predictor is too large or too small to square; rescale it")
        self._column_effects = self.factors.demean_columns(demeaned, weights)
        gram = as_design(demeaned, False).compute_gram(weights) / self.n
        self.basis, self.aliased = _compute_basis(gram, squares)
        self.whitened = (self.basis.T @ demeaned.T).T
        self.parameter_count = self.effect_count + self.basis.shape[1]

    def make_rule(self) -> WithinGroupRule:
        """The "mad" rule. Its deviations account for the first factor, and this for the others."""
        row_count, level_count = len(self.weights), int(self.codes[0].max()) + 1
        inflation = (row_count - level_count) / (row_count - self.parameter_count)
        return WithinGroupRule(self.factors, self.weights, MAD_MULTIPLE * math.sqrt(inflation))

    def solve(
        self, y: Floats, tau: float | WithinGroupRule, weights: Floats | None = None
    ) -> AbsorbedFit:
        centre = median(y, None)
        deviations = y - centre
        scale = compute_nonzero_mad(deviations, None) or 1.0
        if not isinstance(tau, WithinGroupRule):
            scale = max(scale, min(tau, np.abs(deviations).max()))
        with np.errstate(over="ignore"):
            scaled = np.clip(deviations / scale, -1e300, 1e300)
        fit = self.factors.solve(
            as_design(self.whitened, False),
            scaled,
            self.weights if weights is None else weights,
            tau if isinstance(tau, WithinGroupRule) else tau / scale,
        )
        effects = [scale * factor_effects for factor_effects in fit.effects]
        effects[0] += centre
        tau = scale * fit.tau if isinstance(tau, WithinGroupRule) else tau
        return AbsorbedFit(
            scale * fit.coef, effects, scale * fit.residuals, tau, fit.iterations, fit.converged
        )

    def convert_coefficients(self, fit: AbsorbedFit) -> tuple[Floats, list[Floats]]:
        """Return the slopes and effects for the original X. Effects after the first have mean 0."""
        coef = self.basis @ fit.coef
        first, *others = (
            effects - coef @ np.array([column[k] for column in self._column_effects])
            for k, effects in enumerate(fit.effects)
        )
        first += sum(effects.mean() for effects in others) - self._centre @ coef
        return coef, [first, *(effects - effects.mean() for effects in others)]

    def wrap_residuals(self, residuals: Floats) -> ResidualArray:
        return ResidualArray(residuals, None if np.ptp(self.weights) == 0 else self.weights)


def _compute_basis(gram: Floats, raw_squares: Floats) -> tuple[Floats, list[int]]:
    """Return B with Bᵀ·gram·B = I, and the aliased columns, whose rows of B are zero."""
    factor, is_aliased = np.zeros_like(gram), np.zeros(len(gram), bool)
    for j, diagonal in enumerate(gram.diagonal()):
        remainder = gram[j, j:] - factor[:j, j] @ factor[:j, j:]
        is_aliased[j] = remainder[0] <= max(
            _ABSORBED_FRACTION * raw_squares[j], _COLLINEAR_FRACTION * diagonal
        )
        if not is_aliased[j]:
            factor[j, j:] = remainder / math.sqrt(remainder[0])
    unaliased = np.flatnonzero(~is_aliased)
    if not len(unaliased):
        raise ValueError("no predictor varies within the levels of the absorbed factors")
    basis = np.zeros((len(gram), len(unaliased)))
    basis[unaliased] = solve_triangular(
        factor[np.ix_(unaliased, unaliased)], np.eye(len(unaliased))
    )
    return basis, np.flatnonzero(is_aliased).tolist()
