"""The adaptive score of a trait: its scale, its score function and its variance model.

The linear model, the mixed model and the cis scan share this, and differ only in how they predict
each sample from the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from huberfit._calibration.threshold_spec import TauRule, ThresholdSpec
from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionProblem
from huberfit._core.stats import (
    MAD_MULTIPLE,
    NORMAL_QUARTILE,
    MadRule,
    compute_nonzero_mad,
    estimate_huber_curvature,
    median,
)
from huberfit._utils.arrays import Floats, as_design
from huberfit.genomics.association.score_function import (
    PiecewiseLinear,
    compute_knots,
    compute_midranks,
    compute_normal_scores,
    compute_quantiles,
    estimate_entropy,
    estimate_score_function,
    fit_normal_transform,
    has_point_mass,
)

_PILOT_MULTIPLE = 2.0  # of the MAD scale
_MAX_LEVERAGE = 0.99
_SKEWNESS_LIMIT = 2.5  # standard errors of the quantile skewness, about 1/√n each
# A skewed trait keeps its own scale if that has this fraction of the normal scores' gain in
# log-likelihood, and this much more.
_RAW_GAIN_FRACTION, _RAW_GAIN_MARGIN = 0.85, 3.0
_MIN_RELATIVE_VARIANCE = 0.25


@dataclass(frozen=True)
class EstimatingFunction:
    """φ_i(y) = weights_i·psi(residuals_i + transform(y) − transform(trait_i)), with mean φ′ = 1.

    `trait` is standardised: the user's is a constant plus `scale` times it.
    """

    trait: Floats
    scale: float
    transform: PiecewiseLinear
    residuals: Floats  # of the transformed trait
    weights: Floats
    psi: PiecewiseLinear
    unit: float  # the shift of `trait` that equals a unit shift of the transformed trait
    tau: float  # half the range of psi over its central slope, in the units of `trait`
    clipped_fraction: float
    name: str

    def evaluate(self) -> Floats:
        return self.weights * self.psi(self.residuals)


class Candidate(NamedTuple):
    """A trait on one scale, with Huber's fit of it on the covariates."""

    trait: Floats
    scale: float
    transform: PiecewiseLinear
    values: Floats  # transform(trait)
    residuals: Floats
    influences: Floats  # ψ(residuals)/mean(ψ′)
    tau: ThresholdSpec  # in the units of `trait`
    is_tied: bool = False


class CovariateModel:
    """Fits traits on an orthonormal `basis` whose first column is the intercept."""

    def __init__(self, basis: Floats) -> None:
        self.basis = basis
        self.leverages = np.minimum(np.einsum("ij,ij->i", basis, basis), 1 - 1e-9)
        # The covariates fit the other samples exactly, so their residuals carry no information.
        self._is_informative = self.leverages < max(
            _MAX_LEVERAGE, np.sort(self.leverages)[min(3, len(basis) - 1)] + 1e-12
        )
        self._problem = RegressionProblem(as_design(basis, fit_intercept=False))

    def remove_covariates(self, values: Floats) -> Floats:
        return np.asarray(values - (values @ self.basis) @ self.basis.T)

    def fit_candidates(self, y: Floats, tau: ThresholdSpec = TauRule.AUTO) -> list[Candidate]:
        """The trait's own scale, and for a skewed trait its normal scores too.

        The list is empty if the trait is constant or the covariates determine it.
        """
        deviations = y - median(y)
        if not (scale := compute_nonzero_mad(deviations, None) / NORMAL_QUARTILE):
            return []
        if tau == np.inf:  # an outlier is not clipped, and its square must not overflow
            scale = float(np.abs(deviations).max())
        trait = np.clip(deviations, -1e100 * scale, 1e100 * scale) / scale
        if is_tied := tau is TauRule.AUTO and has_point_mass(trait):
            distinct, midranks, _ = compute_midranks(trait)
            scores = compute_normal_scores(midranks, len(y))[distinct.searchsorted(trait)]
            trait = _scale_scores(scores, trait)
        threshold = tau if isinstance(tau, TauRule) else tau / scale
        raw = self._fit_pilot(trait, scale, PiecewiseLinear(), threshold, is_tied)
        if (
            raw is None
            or tau is not TauRule.AUTO
            or is_tied
            or not _is_skewed(raw.residuals[self._is_informative])
        ):
            return [raw] if raw else []
        normal = self._fit_pilot(trait, scale, fit_normal_transform(trait), tau, False)
        return [raw, normal] if normal else [raw]

    def fit_function(self, y: Floats) -> EstimatingFunction | None:
        """The adaptive score without a whole-genome model."""
        if not (candidates := self.fit_candidates(y)):
            return None
        # Leave-one-out residuals, scaled to the mean variance of the in-sample ones.
        factors = np.sqrt(1 - self.leverages)
        mean_factor = factors[self._is_informative].mean()
        residuals = [
            (each.residuals * factors + each.influences * self.leverages / factors) * mean_factor
            for each in candidates
        ]
        best = self.select_scale(candidates, residuals)
        function = self.estimate_function(candidates[best], residuals[best])
        return replace(function, weights=function.weights * factors / mean_factor)

    def estimate_function(self, candidate: Candidate, residuals: Floats) -> EstimatingFunction:
        """From leave-one-out `residuals` of `candidate.values`."""
        trait, transform, rows = candidate.trait, candidate.transform, self._is_informative
        errors, weights = residuals[rows], rows.astype(float)
        centre, tau, name = median(errors), candidate.tau, "Huber's score"
        if tau is TauRule.AUTO and not (candidate.is_tied or has_point_mass(errors)):
            psi = estimate_score_function(errors)
            quartiles = compute_quantiles(errors, [0.25, 0.75])
            central_fraction = max(np.ptp(psi(quartiles)) / np.ptp(psi.values), 0.1)
            tau = float(np.ptp(quartiles) / 2 / central_fraction)
            name = "adaptive score"
            # An interval of m ranks between knots estimates the density as m − 1, not m.
            slopes = psi.compute_slopes(residuals) * max(
                1 - (len(psi.knots) - 1) / len(errors), 0.7
            )
        else:
            if candidate.is_tied:
                tau, name = 2 * float(np.ptp(errors)), "normal scores, for tied values"
            elif isinstance(tau, TauRule):
                multiple = MAD_MULTIPLE if tau is TauRule.MAD else _PILOT_MULTIPLE
                tau = multiple * compute_nonzero_mad(errors - centre, None) / NORMAL_QUARTILE
            ends = np.array([-tau, tau])
            psi = PiecewiseLinear(centre + ends, ends) if tau < np.inf else PiecewiseLinear()
            slopes = np.full(
                len(trait), estimate_huber_curvature(errors - centre, None, tau, 1).mean
            )
        name += " of the normal scores" * bool(len(transform.knots))
        if candidate.tau is TauRule.AUTO:
            weights *= self._compute_variance_weights(psi(residuals))
        slopes = (weights * slopes)[rows]
        trait_slope = float(np.mean(slopes * transform.compute_slopes(trait[rows])))
        unit = float(slopes.mean()) / trait_slope
        if len(psi.knots):
            psi = psi._replace(values=psi.values - weights @ psi(residuals) / weights.sum())
        return EstimatingFunction(
            *(trait, candidate.scale, transform, residuals, weights / trait_slope, psi, unit),
            tau=tau * unit,
            clipped_fraction=float(np.mean(np.abs(errors - centre) > tau)),
            name=name if tau < np.inf else "least squares",
        )

    def select_scale(self, candidates: Sequence[Candidate], residuals: Sequence[Floats]) -> int:
        """The index of the scale on which the predictions' effects are additive.

        The trait's entropy less its residuals' is the gain in log-likelihood per sample, on any
        scale. Without evidence normal scores are chosen, since they lose less if wrong. With strong
        evidence a wrong scale gains far less than the right one.
        """
        if len(candidates) == 1:
            return 0
        rows = self._is_informative
        raw, normal = (
            rows.sum() * (estimate_entropy(each.values[rows]) - estimate_entropy(errors[rows]))
            for each, errors in zip(candidates, residuals, strict=True)
        )
        return int(raw < min(normal, _RAW_GAIN_FRACTION * normal) + _RAW_GAIN_MARGIN)

    def _fit_pilot(
        self,
        trait: Floats,
        scale: float,
        transform: PiecewiseLinear,
        tau: ThresholdSpec,
        is_tied: bool,
    ) -> Candidate | None:
        values = transform(trait)
        rule = MadRule(_PILOT_MULTIPLE) if isinstance(tau, TauRule) else tau
        fit = self._problem.solve(values, HUBER, np.inf if is_tied else rule)
        influences = np.clip(fit.residuals, -fit.tau, fit.tau)
        if not (fit.tau > 0 and np.abs(fit.residuals).max() > 1e-9):
            return None
        influences /= estimate_huber_curvature(
            fit.residuals, None, fit.tau, self.basis.shape[1]
        ).mean
        return Candidate(trait, scale, transform, values, fit.residuals, influences, tau, is_tied)

    def _compute_variance_weights(self, psi: Floats) -> Floats:
        """1/σ, for a linear model of σ² on the covariates that is shrunk unless significant."""
        squares = np.square(self.remove_covariates(psi)) / (1 - self.leverages)
        squares = np.where(
            self._is_informative, squares / squares[self._is_informative].mean() - 1, 0
        )
        fitted = self.basis @ (squares @ self.basis)
        df = self.basis.shape[1] - 1
        limit = (df + 2 * np.sqrt(2 * df)) * squares.var()
        if not df or not fitted @ fitted > limit:
            return np.ones(len(psi))
        variances = 1 + (1 - (limit / (fitted @ fitted)) ** 2) * fitted
        return np.asarray(np.maximum(variances, _MIN_RELATIVE_VARIANCE) ** -0.5)


def _is_skewed(residuals: Floats) -> bool:
    low, middle, high = compute_quantiles(residuals, [0.05, 0.5, 0.95])
    limit = _SKEWNESS_LIMIT / np.sqrt(len(residuals))
    return bool(abs(low + high - 2 * middle) > limit * (high - low))


def _scale_scores(scores: Floats, trait: Floats) -> Floats:
    """`scores` in the units of `trait`, by the slope of the winsorised trait on them."""
    knots, scores = compute_knots(trait), scores - scores.mean()
    winsorised = np.clip(trait, knots[1], knots[-2])
    return np.asarray(scores * ((winsorised @ scores) or (trait @ scores)) / (scores @ scores))
