"""Standard errors of the slopes of a fit with absorbed effects.

With the effects profiled out, the Hessian is Σ w·ψ′·z̃·z̃ᵀ, where z̃ is z demeaned under the weights
w·ψ′, and a row's score is w·ψ·z̃. Scores are dependent within a level, so only their sums over
clusters that contain the levels are independent when the groups are small.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from huberfit._core.absorbed import AbsorbedFactors
from huberfit._core.stats import compute_min_band_count
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats
from huberfit._utils.sample_weights import WeightType
from huberfit.formula.absorbed_data import AbsorbedData, AbsorbedFit
from huberfit.formula.factors import Codes, count_effects, is_nested
from huberfit.inference.contrast_covariance import Covariance
from huberfit.inference.dependence import RowInfluence, is_dependent_covariance
from huberfit.inference.record import Inference

_COVARIANCES = ("CR2", "cluster", "HAC", "HC3", "H1")
_MIN_CURVATURE = 1e-8  # defines the mean of a level whose rows are all clipped


class AbsorbedInference(Inference):
    """Keeps the whitened rows, also in a pickle."""

    def __init__(
        self,
        data: AbsorbedData,
        fit: AbsorbedFit,
        weights: Floats,
        scale: float,
        weight_type: WeightType | None,
    ) -> None:
        self.n, self.has_intercept, self.aliased = data.n, False, data.aliased
        self.tau, self.scale, self.intercept = fit.tau, scale, None
        self.refusal, self.weight_type = "" if fit.tau else "its scale is zero", weight_type
        self._basis, self._whitened, self._codes = data.basis, data.whitened, data.codes
        self._effect_count, self._weights = data.effect_count, weights
        self._residuals = fit.residuals

    @property
    def df(self) -> float:
        return float(self.n - self._effect_count - self._basis.shape[1])

    @property
    def note(self) -> str:
        return ""

    def compute_covariance(self, name: str, groups: Any = None) -> Covariance:
        if reason := self.get_unavailable_reason():
            raise ValueError(f"this fit has no standard errors: {reason}")
        if name == "cluster" or is_dependent_covariance(name, groups):
            return self._compute_dependent_covariance(name, groups)
        if name == "HC3":
            return self.make_covariance(name, self.df, self._compute_hc3())
        if name != "H1":
            raise ValueError(
                f"with absorbed effects cov must be one of {_COVARIANCES}, not {name!r}"
            )
        # Under exchangeable errors the score Σ w·ψ·z has the variance Σ w·z·zᵀ·Σ w·ψ²/df.
        psi, _, _, inverse = self._linearisation
        variance = self._meat_weights @ psi**2 / self.df
        return self.make_covariance(name, self.df, inverse @ inverse * (self.n * variance))

    def make_covariance(self, name: str, df: float, middle: Floats) -> Covariance:
        centre = np.zeros(len(self._basis))
        return Covariance(name, df, centre, self._basis, middle, self._response_scale)

    def bootstrap(self, draws: int, random_state: Any, n_jobs: int | None) -> Any:
        raise ValueError('there is no bootstrap with absorbed effects; use cov="CR2"')

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_linearisation"}

    def _get_row_influence(self) -> RowInfluence:
        psi, curvatures, demeaned, inverse = self._linearisation
        influence = (inverse @ demeaned.T * (self._weights * psi)).T
        root = demeaned * np.sqrt(curvatures)[:, None]
        return RowInfluence(influence, root, self.n, slice(None), self._count_absorbed_effects)

    def _count_absorbed_effects(self, clusterings: Sequence[Codes]) -> tuple[int, int]:
        nested = [codes for codes in self._codes if any(is_nested(codes, c) for c in clusterings)]
        nested_count = min(count_effects(nested), self._effect_count)
        return nested_count, self._effect_count - nested_count

    @property
    def _meat_weights(self) -> Floats:
        return self._weights**2 if self.weight_type is WeightType.SAMPLING else self._weights

    @cached_property
    def _linearisation(self) -> tuple[Floats, Floats, Floats, Floats]:
        """ψ over the scale, w·ψ′, z̃, and the inverse of the Hessian."""
        psi = np.clip(self._residuals, -self.tau, self.tau) / self._response_scale
        band = self._find_curvature_band()
        psi_prime = np.maximum(np.abs(self._residuals) <= band, _MIN_CURVATURE)
        curvatures = self._weights * psi_prime * (self.tau / band if band < math.inf else 1)
        demeaned = self._whitened.copy(order="F")
        if np.ptp(curvatures / self._weights) or self._weights.sum() != self.n:
            AbsorbedFactors(self._codes).demean_columns(demeaned, curvatures)
        eigenvalues, eigenvectors = np.linalg.eigh(demeaned.T * curvatures @ demeaned)
        # Where every row that supports a direction is clipped, use the mean curvature.
        eigenvalues[eigenvalues <= 10 * _MIN_CURVATURE * curvatures.sum()] = curvatures.sum()
        return psi, curvatures, demeaned, eigenvectors / eigenvalues @ eigenvectors.T

    def _find_curvature_band(self) -> float:
        """Return b ≥ τ for ψ′ ≈ (τ/b)·[|r| ≤ b], wide enough to hold rows not interpolated."""
        row_count, rank = len(self._residuals), self._basis.shape[1]
        min_count = self._effect_count + compute_min_band_count(
            row_count - self._effect_count, rank
        )
        band = self.tau * (1 + 1e-8)  # the solver leaves some rows at exactly τ
        if np.count_nonzero(np.abs(self._residuals) <= band) >= min_count:
            return band
        return ResidualArray(self._residuals).compute_abs_quantile(min_count / row_count)

    def _compute_hc3(self) -> Floats:
        psi, curvatures, demeaned, inverse = self._linearisation
        influence = demeaned @ inverse
        # The effects' leverage is exact for one factor, and for balanced crossed ones.
        leverage = (
            np.einsum("ij,ij->i", influence, demeaned) - (len(self._codes) - 1) / curvatures.sum()
        )
        leverage += sum(1 / np.bincount(codes, curvatures)[codes] for codes in self._codes)
        leverage *= curvatures
        if self.weight_type is WeightType.FREQUENCY:
            leverage /= np.maximum(self._weights, 1)
        leverage[curvatures <= _MIN_CURVATURE * self._weights] = 0
        squares = self._meat_weights * (psi / (1 - np.minimum(leverage, 0.9))) ** 2
        middle: Floats = influence.T * squares @ influence
        return middle
