from huberfit._core.loss import Loss
from huberfit._utils.arrays import Floats

class FixedPointSearch:
    """Solves target(τ) = τ by bracketed secant steps. The caller tests for convergence."""

    def propose_tau(self, tau: float, target_tau: float) -> float:
        """Record target(tau) = target_tau, for tau > 0, and return the next τ to evaluate."""

def minimise_along_line(
    loss: Loss,
    tau: float,
    residuals: Floats,
    fitted_change: Floats,
    weights: Floats,
    penalty_slope: float = 0.0,
    penalty_curvature: float = 0.0,
    tolerance: float = 1e-4,
) -> float:
    """Return a t ≥ 0 with |f′(t)| ≤ tolerance·|f′(0)|, or 0 if f′(0) ≥ 0, for a convex `loss`.

    f(t) = Σ weights·ρ_τ(residuals − t·fitted_change) + penalty_slope·t + penalty_curvature·t²/2
    """

def make_continuation_schedule(start: float, stop: float, ratio: float) -> list[float]:
    """Return start, start/ratio, … while above `stop`. Requires ratio > 1 and stop ≥ 0."""
