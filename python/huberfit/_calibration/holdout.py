"""Joint selection of alpha and tau from held-out predictions.

Training residuals shrink as alpha decreases, so a tau estimated from them would converge to 0.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from huberfit._calibration.intercept import compute_censoring_target
from huberfit._calibration.threshold_spec import TauRule, ThresholdSpec
from huberfit._calibration.variance_criterion import evaluate_tau
from huberfit._calibration.zero_scale import (
    are_isolated_outliers,
    compute_tied_fraction,
    compute_untied_scale,
    find_tau_for_ties,
    format_zero_scale_message,
)
from huberfit._core.loss import HUBER
from huberfit._core.stats import CensoredRule, MadRule
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats, count_effective_rows
from huberfit._utils.validation import check_number


def check_alphas(alpha: float | Sequence[float] | None, ends: str = "[)") -> Floats | None:
    """Return the distinct values of `alpha` in descending order, or None if it is None."""
    if alpha is None:
        return None
    values = [check_number("alpha", value, ends=ends) for value in np.ravel(alpha)]
    if not values:
        raise ValueError("alpha is an empty list")
    return np.unique(values)[::-1]


class HeldOut(NamedTuple):
    """Out-of-sample predictions of every response, and the degrees of freedom, if known."""

    predictions: Floats
    df: float | None = None


@dataclass(frozen=True)
class Tuning:
    alpha: float
    tau: float
    alphas: Floats  # the evaluated candidates, in descending order
    errors: Floats  # each candidate's mean held-out Huber loss, minus the minimum
    predictions: Floats  # held out, at `alpha`


class HoldoutTauSelector:
    """Evaluates alphas in descending order, and updates tau from their held-out residuals.

    If tied responses give the "mad" or "tuning-free" rule a tau of 0, it warns and uses the
    fallback of "auto". `first_tau` is the initial tau and the upper bound of later ones.
    """

    def __init__(
        self, y: Floats, weights: Floats | None, centre: Floats | float, tau: ThresholdSpec
    ):
        self._y = y.ravel()
        self._weights = None if weights is None else np.repeat(weights, y.size // len(y))
        self._total_weight = y.size if self._weights is None else float(self._weights.sum())
        self._row_count = count_effective_rows(self._weights, y.size)
        self._tau_spec = tau
        deviations = (y - centre).ravel()
        self.first_tau = self._estimate_tau(deviations, 1)
        if isinstance(self._tau_spec, TauRule) and self.first_tau == np.inf:
            self._apply_tie_fallback(self._tau_spec, ResidualArray(deviations, self._weights))

    def select_parameters(
        self, alphas: Iterable[float], predict_held_out: Callable[[float, float], HeldOut]
    ) -> Tuning:
        """Select alpha and tau. `predict_held_out` takes alpha and tau."""
        tau = self.first_tau
        evaluated_alphas, taus = [], []
        results: list[HeldOut] = []
        for alpha in alphas:
            predict = partial(predict_held_out, alpha)
            try:
                tau, result = self._converge_tau(predict, tau, predict(tau), 1.5)
            except np.linalg.LinAlgError:  # alpha is below the precision of the data
                if not results:
                    raise
                break
            evaluated_alphas.append(alpha)
            taus.append(tau)
            results.append(result)
            losses = self._compute_losses(results, min(taus))
            best = int(losses.argmin())
            if _should_stop_early(results, losses, best):
                break
        alpha = evaluated_alphas[best]
        predict = partial(predict_held_out, alpha)
        tau, result = self._converge_tau(predict, taus[best], results[best], 1.03)
        excess_losses = losses - losses[best]
        return Tuning(alpha, tau, np.array(evaluated_alphas), excess_losses, result.predictions)

    def compute_losses(self, tunings: Sequence[Tuning]) -> Floats:
        """Return the held-out losses of several tuned models, at the smallest of their taus."""
        return self._compute_losses(tunings, min(tuning.tau for tuning in tunings))

    def _apply_tie_fallback(self, rule: TauRule, deviations: ResidualArray) -> None:
        """Switch to the tuning-free rule, bounded so that it clips extreme outliers."""
        self._tau_spec = TauRule.TUNING_FREE
        untied_count = (1 - compute_tied_fraction(deviations)) * self._row_count
        if untied_count == 0:
            return
        if are_isolated_outliers(untied_count, self._row_count):
            self.first_tau = 1e-12 * compute_untied_scale(deviations)
            return
        tuning_free_tau = self._estimate_tau(deviations.values, 1)
        self.first_tau = min(tuning_free_tau, find_tau_for_ties(deviations))
        if rule is not TauRule.AUTO:
            message = f'{format_zero_scale_message(rule)}. This fit uses tau="auto"'
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _converge_tau(
        self, predict: Callable[[float], HeldOut], tau: float, result: HeldOut, max_ratio: float
    ) -> tuple[float, HeldOut]:
        """Iterate tau until the rule's value on the held-out residuals is within `max_ratio`.

        A smaller tau weakens the loss relative to the penalty, and underfits when the residuals
        are mostly shrinkage bias. So a decrease that raises the held-out loss is rejected.
        """
        for _ in range(40):
            target_tau = self._estimate_tau(self._y - result.predictions.ravel(), result.df or 1)
            # Residuals with a larger scale than y come from a fit to outliers, hence the bound.
            target_tau = min(max(target_tau, 1e-9 * self.first_tau, tau / 2), self.first_tau)
            if tau / max_ratio <= target_tau <= tau * max_ratio:
                break
            trial = predict(target_tau)
            if target_tau < tau and self._has_higher_loss(trial, result, target_tau):
                break
            tau, result = target_tau, trial
        return tau, result

    def _has_higher_loss(self, trial: HeldOut, current: HeldOut, tau: float) -> bool:
        current_loss, trial_loss = self._compute_losses([current, trial], tau)
        return bool(trial_loss > 1.05 * current_loss)

    def _estimate_tau(self, residuals: Floats, df: float) -> float:
        """Apply the rule; return inf if too few residuals are non-zero for a positive tau."""
        if not isinstance(self._tau_spec, TauRule):
            return self._tau_spec
        if self._tau_spec is TauRule.TUNING_FREE:
            target = min(compute_censoring_target(self._row_count, df), self._row_count / 3)
            rule = CensoredRule(target * self._total_weight / self._row_count)
            return rule(residuals, self._weights) or np.inf
        tau = MadRule()(residuals, self._weights)
        if self._tau_spec is TauRule.AUTO and tau:
            return _increase_tau(ResidualArray(residuals, self._weights), tau)
        return tau or np.inf

    def _compute_losses(self, results: Sequence[HeldOut | Tuning], tau: float) -> Floats:
        predictions = np.array([result.predictions.ravel() for result in results])
        # Bounding a response that every fit clips shifts all losses equally, without cancellation.
        y = np.clip(self._y, predictions.min(axis=0) - tau, predictions.max(axis=0) + tau)
        losses = (HUBER.value(y - row, tau) for row in predictions)
        return np.array([np.average(loss, weights=self._weights) for loss in losses])


def _increase_tau(residuals: ResidualArray, tau: float) -> float:
    """Multiply `tau` by 1.5, at most twice, while the variance decreases, as for light tails."""
    best = evaluate_tau(residuals, tau)
    for _ in range(2):
        candidate = evaluate_tau(residuals, 1.5 * best.tau)
        # If nothing is clipped, the two variances differ only by rounding error.
        if candidate.log_variance >= best.log_variance - 1e-9:
            break
        best = candidate
    return best.tau


def _should_stop_early(results: list[HeldOut], losses: Floats, best: int) -> bool:
    """Whether the loss has converged, or has exceeded its minimum for three alphas."""
    if len(results) <= best + 3:
        return bool(len(losses) > 8 and np.ptp(losses[-3:]) <= 1e-4 * losses[best])
    # High-frequency signal lowers the loss only at much larger df, so df must also have grown.
    last_df, best_df = results[-1].df, results[best].df
    return last_df is None or best_df is None or last_df > 1.5 * best_df + 10
