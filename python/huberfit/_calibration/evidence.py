"""Test statistics as weights from 0 to 1, so that a fit is continuous in its data."""

import math


def compute_evidence(statistic: float, lower: float, upper: float) -> float:
    """Return 0 up to `lower` and 1 from `upper`, and interpolate linearly between them."""
    return min(max((statistic - lower) / (upper - lower), 0.0), 1.0)


def convert_chi_square_to_z(statistic: float, df: int) -> float:
    """Return the normal quantile with the same upper tail (Wilson and Hilferty, 1931)."""
    variance = 2 / (9 * df)
    return (math.cbrt(statistic / df) - 1 + variance) / math.sqrt(variance)
