"""The asymptotic variance Eψ²/(Eψ′)² of Huber slopes, by which thresholds are compared."""

import math
from typing import NamedTuple

from huberfit._linear.residuals import Residuals, solve_huber_location


class TauCandidate(NamedTuple):
    tau: float
    centre: float  # the Huber location of the residuals at `tau`
    inlier_weight: float  # Σw over |r − centre| ≤ tau
    log_variance: float  # log(Σw·ψ²/inlier_weight²); inf if either sum is 0


def evaluate_tau(
    residuals: Residuals, tau: float, centre: float = 0.0, tolerance: float = math.inf
) -> TauCandidate:
    """Estimate the variance at `tau`, about a centre within `tolerance`·tau of the Huber location.

    The search starts from `centre`; the default `tolerance` leaves it unchanged.
    """
    centre, inlier_weight, psi_squares = solve_huber_location(residuals, tau, centre, tolerance)
    if inlier_weight <= 0 or psi_squares <= 0:
        return TauCandidate(tau, centre, inlier_weight, math.inf)
    log_variance = math.log(psi_squares) + 2 * math.log(tau / inlier_weight)
    return TauCandidate(tau, centre, inlier_weight, log_variance)
