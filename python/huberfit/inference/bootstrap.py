"""The multiplier bootstrap of Chen and Zhou (2020): refits at fixed τ under random row weights."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionProblem
from huberfit._linear.regression_data import Fit, InMemoryData, whiten_coef
from huberfit._linear.residuals import ResidualArray, solve_huber_location
from huberfit._parallel.threads import parallel_map
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import check_count
from huberfit.inference.covariance import Scores
from huberfit.inference.results import check_level


@dataclass(frozen=True)
class Bootstrap:
    """Bootstrap refits. Coefficients are in the order of `conf_int`: intercept first.

    Attributes
    ----------
    coef : array of shape (coefficients,)
    draws : array of shape (draws, coefficients)
    """

    coef: Floats
    draws: Floats = field(repr=False)
    moves: Floats = field(repr=False)  # draws minus the fit, as (θ, μ) of `covariance`
    loss_drops: Floats = field(repr=False)  # each refit's decrease of its weighted loss

    @property
    def se(self) -> Floats:
        standard_errors: Floats = self.draws.std(axis=0, ddof=1)
        return standard_errors

    @property
    def pvalue(self) -> Floats:
        """Of the hypothesis that each coefficient is zero; at least 1/(draws + 1)."""
        is_as_extreme = np.abs(self.draws - self.coef) >= np.abs(self.coef)
        pvalues: Floats = (1 + is_as_extreme.sum(axis=0)) / (1 + len(self.draws))
        return pvalues

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return percentile intervals, one row per coefficient."""
        tail = (1 - check_level(level)) / 2
        return np.quantile(self.draws, [tail, 1 - tail], axis=0).T

    def loss_margin(self, level: float = 0.95) -> float:
        """The joint confidence set is all β whose summed loss is within this of the minimum."""
        return float(np.quantile(self.loss_drops, check_level(level)))


def run_multiplier_bootstrap(
    data: InMemoryData,
    fit: Fit,
    scores: Scores,
    loading: Floats,
    bias: Floats,
    draws: int,
    random_state: Any,
    n_jobs: int | None,
) -> Bootstrap:
    """Each draw adds a random normal combination of the rows of `bias`, in the basis `loading`."""
    draws = check_count("draws", draws, 2)
    entropy = check_random_state(random_state).randint(2**31)
    refits = parallel_map(
        lambda draw: _refit_draw(data, fit, scores, np.random.default_rng([entropy, draw])),
        range(draws),
        n_jobs,
    )
    steps, shifts, loss_decreases = map(np.array, zip(*refits, strict=True))
    moves = whiten_coef(data, steps.T).T
    coef = data.uncentre_coef(fit.coef)
    if scores.intercept is not None:
        moves = np.column_stack([moves, shifts])
        coef[0] += scores.intercept.shift
    moves += np.random.default_rng(entropy).normal(size=(draws, len(bias))) @ bias
    centred = moves @ loading.T
    centred[:, 0] -= centred @ data.centre
    return Bootstrap(coef, coef + centred, moves, loss_decreases)


def _refit_draw(
    data: InMemoryData, fit: Fit, scores: Scores, generator: np.random.Generator
) -> tuple[Floats, float, float]:
    """Return one draw's changes in the coefficients and the intercept shift, and loss decrease."""
    assert isinstance(fit.residuals, ResidualArray)
    loss, residuals = scores.loss or HUBER, fit.residuals.values
    # Exponential multipliers keep the loss convex; w repeats of a row add up to a Gamma(w).
    if data.weights is None or scores.has_sampling_weights:
        weights = fit.residuals.apply_weights(generator.standard_exponential(len(residuals)))
    else:
        weights = generator.standard_gamma(data.weights)
    start = np.zeros(len(fit.coef))
    refit = RegressionProblem(data.design, weights).solve(residuals, loss, scores.tau, start, 1e-5)
    loss_decrease = float(
        weights @ (loss.value(residuals, scores.tau) - loss.value(refit.residuals, scores.tau))
    )
    if scores.intercept is None:
        return refit.coef, 0.0, loss_decrease
    shift, tau = scores.intercept
    refit_residuals = ResidualArray(refit.residuals, weights, fit.residuals.column)
    location = solve_huber_location(refit_residuals, tau, shift, 1e-7)[0]
    return refit.coef, location - shift, loss_decrease
