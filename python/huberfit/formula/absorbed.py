"""Huber regression with absorbed fixed effects."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from huberfit._calibration.conditional_mean import analyse_residuals
from huberfit._calibration.intercept import estimate_mean_intercept
from huberfit._calibration.threshold_spec import TauRule, parse_tau
from huberfit._calibration.zero_scale import (
    ZeroScaleCause,
    find_tau_for_ties,
    format_zero_scale_message,
)
from huberfit._core.absorbed import WithinGroupRule
from huberfit._linear.base import LinearRegressor, warn_unless_converged
from huberfit._linear.rank import RankWarning
from huberfit._linear.residuals import MAD_MULTIPLE, ResidualArray
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.estimator_input import check_fit_input
from huberfit._utils.sample_weights import WeightType, resolve_weights
from huberfit._utils.validation import format_name_list
from huberfit.formula.absorbed_data import AbsorbedData, AbsorbedFit
from huberfit.formula.absorbed_inference import AbsorbedInference
from huberfit.formula.factors import Codes
from huberfit.inference import InferenceMixin

# Two rows of a 0/1 response are tied with a probability of at least a half.
_MAX_TIED_PAIRS = 0.4
_MIN_INLIER_WEIGHT = 1e-9  # keeps an effect for a level whose rows are all contamination


class AbsorbedHuberRegressor(InferenceMixin, LinearRegressor):
    """The estimator behind `y ~ x | firm`. `predict` gives X·coef_, without the effects.

    `tau` is a number, inf, "mad" or "auto". The attributes are those of `AdaptiveHuberRegressor`,
    with `effects_` (an array per factor) in place of the intercept.
    """

    _accepts_sparse = False

    def __init__(self, tau: float | str = "auto", *, weight_type: str = "auto") -> None:
        self.tau = tau
        self.weight_type = weight_type

    def fit(
        self, X: MatrixLike, y: Any, sample_weight: Any = None, *, factors: Sequence[Codes]
    ) -> Self:
        """`factors` has each row's level, 0, 1, …, for each factor. Weights are positive."""
        tau = parse_tau(self.tau, (TauRule.AUTO, TauRule.MAD))
        X, y, weights = check_fit_input(self, X, y, sample_weight, sparse=False)
        weights, weight_type = resolve_weights(weights, self.weight_type)
        order = np.argsort([-codes.max() for codes in factors], kind="stable").tolist()
        data = AbsorbedData(
            X, [factors[k] for k in order], np.ones(len(y)) if weights is None else weights
        )
        if data.parameter_count >= len(y):
            raise ValueError(
                f"{len(y):,} rows leave no degrees of freedom after {data.effect_count:,} absorbed "
                f"effects and {data.basis.shape[1]} slopes"
            )
        rule, self._note = data.make_rule(), ""
        self._set_contamination(np.ones(len(y)))
        if tau is TauRule.AUTO:
            fit, scale = self._fit_auto(data, y, rule, weight_type)
        else:
            fit = data.solve(y, rule if isinstance(tau, TauRule) else tau)
            scale = rule(fit.residuals) / MAD_MULTIPLE if fit.tau else 0.0
            if not fit.tau and _are_responses_tied(rule, y):
                warnings.warn(format_zero_scale_message(TauRule.MAD), ConvergenceWarning, 2)

        self.coef_, effects = data.convert_coefficients(fit)
        self.effects_, self.intercept_ = [effects[k] for k in np.argsort(order)], 0.0
        self.n_iter_, self.converged_ = fit.iterations, fit.converged
        self._set_row_attributes(ResidualArray(fit.residuals), fit.tau, scale)
        self.clipped_share_ = float(np.average(self.clipped_, weights=weights))
        final_weights = data.weights * np.maximum(self.inlier_weights_, _MIN_INLIER_WEIGHT)
        self.clip_centre_ = 0.0
        if tau is TauRule.AUTO and fit.tau < math.inf:
            residuals = ResidualArray(fit.residuals, data.weights * self.inlier_weights_)
            if mean := estimate_mean_intercept(residuals, data.n, scale):
                effects[0] += mean.shift
                self.clip_centre_ = -mean.shift
        self._inference = AbsorbedInference(data, fit, final_weights, scale, weight_type)
        self._emit_warnings(data)
        return self

    def _fit_auto(
        self, data: AbsorbedData, y: Floats, rule: WithinGroupRule, weight_type: WeightType | None
    ) -> tuple[AbsorbedFit, float]:
        """Return the fit of the uncontaminated rows' conditional mean, and its scale."""
        if _are_responses_tied(rule, y):
            tau = find_tau_for_ties(ResidualArray(rule.compute_deviations(y)))
            action = "least squares was used" if tau == math.inf else "tau clips only outliers"
            self._note = f"Since {ZeroScaleCause.TIES.value}, {action}."
            fit = data.solve(y, tau)
            return fit, rule(fit.residuals) / MAD_MULTIPLE
        pilot = data.solve(y, rule)
        scale = pilot.tau / MAD_MULTIPLE
        if not pilot.tau:
            return pilot, scale
        # Approximate leave-one-out residuals, which do not concentrate at 0 in small groups.
        psi = np.clip(pilot.residuals, -pilot.tau, pilot.tau)
        df = np.count_nonzero(psi == pilot.residuals) - data.parameter_count
        held_out = pilot.residuals + psi * (data.parameter_count / max(df, data.parameter_count))
        analysis = analyse_residuals(
            data.wrap_residuals(held_out), data.whitened, weight_type, data.basis.shape[1]
        )
        tau = analysis.adjust_tau(pilot.tau)
        self._set_contamination(analysis.inlier_weights)
        if tau > pilot.tau:
            self._note = "Robust slopes would differ from the mean's, so tau was raised."
        elif analysis.inlier_weights.min() == 1:
            return pilot, scale
        weights = data.weights * np.maximum(analysis.inlier_weights, _MIN_INLIER_WEIGHT)
        return data.solve(y, tau, weights), scale

    def _emit_warnings(self, data: AbsorbedData) -> None:
        warn_unless_converged(self.converged_, "The absorbed fit", "try a larger tau")
        if data.aliased:
            names = format_name_list([self._get_coef_names()[j] for j in data.aliased])
            warnings.warn(
                f"{names}: explained by the absorbed effects and earlier columns, so the "
                "coefficient is 0",
                RankWarning,
                stacklevel=4,
            )

    def _format_header_fields(self) -> dict[str, str]:
        return {
            "Scale": f"{self.scale_:.4g}",
            f"Tau ({self.tau if isinstance(self.tau, str) else 'given'})": f"{self.tau_:.4g}",
            "Rows clipped": f"{self.clipped_share_:.1%}",
        }

    def _format_summary_notes(self) -> list[str]:
        notes = [self._note, "" if self.converged_ else "The fit did not converge."]
        if count := np.count_nonzero(self.contaminated_):
            notes.append(f"Treated as contamination: {count:,} rows (see contaminated_).")
        return [note for note in notes if note]


def _are_responses_tied(rule: WithinGroupRule, y: Floats) -> bool:
    is_tied = rule.compute_deviations(y - np.median(y)) == 0
    return bool(is_tied.mean() > _MAX_TIED_PAIRS)
