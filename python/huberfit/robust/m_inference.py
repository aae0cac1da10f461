"""Standard errors of an M-estimate, also where few residuals lie within the threshold."""

import numpy as np

from huberfit._core.loss import HUBER, Loss
from huberfit._linear.regression_data import Fit, InMemoryData
from huberfit._utils.arrays import Floats
from huberfit.inference import Inference
from huberfit.inference.covariance import find_curvature_band


class _SignScore(Loss):
    """Absolute loss for standard errors: ψ is the sign, and ψ′ a window that estimates the density
    at zero. The window excludes interpolated rows."""

    def __init__(self, zero_tolerance: float) -> None:
        super().__init__("huber")
        self.zero_tolerance = zero_tolerance

    def psi(self, residuals: Floats, tau: float) -> Floats:
        return tau * np.sign(residuals)

    def curvature(self, residuals: Floats, tau: float) -> Floats:
        return HUBER.curvature(residuals, tau) * (np.abs(residuals) > self.zero_tolerance)


class _SecantCurvature(Loss):
    """`loss` with ψ′ replaced by the secant of ψ over ±`band`.

    Under a small τ, ψ′ itself is concentrated on the rows that the fit interpolates.
    """

    def __init__(self, loss: Loss, band: float) -> None:
        super().__init__("huber")
        self.loss, self.band = loss, band

    def psi(self, residuals: Floats, tau: float) -> Floats:
        return self.loss.psi(residuals, tau)

    def curvature(self, residuals: Floats, tau: float) -> Floats:
        upper, lower = (self.psi(residuals + shift, tau) for shift in (self.band, -self.band))
        return (upper - lower) / (2 * self.band)


def make_m_inference(
    data: InMemoryData, fit: Fit, scale: float, loss: Loss, is_absolute: bool
) -> Inference:
    if data.ridge is not None:
        return Inference(data, fit, scale, refusal="a ridge biases the coefficients")
    if is_absolute:
        window = 2.5 * scale / data.n ** (1 / 3)  # Hall and Sheather's width, under normal errors
        return Inference(data, fit._replace(tau=window), scale, loss=_SignScore(2 * fit.tau))
    can_measure = not data.matrix_free and data.n > data.parameter_count and fit.tau < scale
    band = find_curvature_band(data, fit) if can_measure else None
    if band is None:
        return Inference(data, fit, scale, loss=loss)
    if not loss.convex:
        refusal = "too few residuals lie within the threshold of its redescending loss; raise c"
        return Inference(data, fit, scale, refusal=refusal)
    return Inference(data, fit, scale, loss=_SecantCurvature(loss, band))
