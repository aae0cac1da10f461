"""Thresholds and intercepts that are estimated from residuals alone."""

import math

from huberfit._linear.residuals import Intercept, Residuals

_TAIL_BIAS_ROWS = 100  # from simulated coverage under log-normal and Pareto errors


def compute_censoring_target(n: float, parameter_count: float = 0) -> float:
    """Return the right side of the censored equation Σ w·min(r²/τ², 1) = p + log n."""
    return parameter_count + math.log(n)


def solve_censored_equation(
    residuals: Residuals,
    target: float,
    initial_tau: float,
    centre: float = 0.0,
    *,
    update_centre: bool = False,
) -> tuple[float, float]:
    """Return the τ that solves the censored equation about `centre` (0 if none), and the centre.

    With `update_centre`, the centre is the Huber location at that τ. For a given set of clipped
    rows both equations have a closed-form solution, so a few iterations find the exact root.
    """
    tau, growth = initial_tau, 2.0
    for _ in range(200):
        inside, curvature, linear_sum, square_sum, outside, sign_sum = (
            residuals.compute_clipped_sums(centre, tau)
        )
        inverse_curvature = 1 / curvature if update_centre and curvature > 0 else 0.0
        remainder = target - outside - sign_sum * sign_sum * inverse_curvature
        if remainder <= 0 or inside == 0:
            tau, growth = min(tau * growth, 1e308), min(growth * growth, 1e10)
            continue
        centred_squares = max(square_sum - linear_sum * linear_sum * inverse_curvature, 0)
        ratio = math.sqrt(centred_squares / remainder)
        step = (linear_sum + ratio * sign_sum) * inverse_curvature
        centre, tau, growth = centre + step * tau, ratio * tau, 2.0
        if tau <= 1e-12 * initial_tau:
            return 0.0, centre
        if abs(ratio - 1) + abs(step) < 1e-9:
            break
    return tau, centre


def estimate_mean_intercept(residuals: Residuals, n: float, scale: float) -> Intercept | None:
    """Return the residuals' tuning-free mean, or None if it has no root."""
    if scale <= 0 or n < 2:
        return None
    target = compute_censoring_target(n)
    tau, mean = solve_censored_equation(
        residuals, target, scale * math.sqrt(n / target), residuals.median(), update_centre=True
    )
    return Intercept(mean, tau) if tau > 0 else None


def estimate_tail_bias(residuals: Residuals, intercept: Intercept, n: float, scale: float) -> float:
    """Return the size of the part of the mean that lies in values too rare to be in the sample.

    It is zero for symmetric errors, and grows with the ratio of the root mean square ψ to `scale`.
    """
    sums = residuals.compute_clipped_sums(*intercept)
    scale_ratio = intercept.tau / scale * math.sqrt(compute_censoring_target(n) / n)
    skew = abs(intercept.shift - residuals.median()) * math.sqrt(sums.curvature / sums.inside)
    return skew * max(scale_ratio - 1, 0) * (_TAIL_BIAS_ROWS / n + 1 / math.sqrt(n))
