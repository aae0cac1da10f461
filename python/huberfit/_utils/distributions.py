"""Tail probabilities on the log scale."""

import numpy as np

from huberfit._utils.arrays import Floats

_MIN_LOG_VALUE = -690  # exp(−690) ≈ 1e-300, near the smallest normal double


def compute_log_beta_cdf(log_x: Floats | float, a: Floats | float, b: Floats | float) -> Floats:
    """Return log P(Beta(a, b) ≤ x), also where x or the probability underflows."""
    from scipy.special import betainc, betaln

    x = np.exp(log_x)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_cdf = np.log(betainc(a, b, x))
        underflows = np.minimum(log_cdf, log_x) < _MIN_LOG_VALUE
        if underflows.any():  # there, the continued fraction's first term has three correct digits
            log_prefactor = a * log_x + b * np.log1p(-x) - np.log(a) - betaln(a, b)
            approximation = log_prefactor - np.log1p(-(a + b) * x / (a + 1))
            log_cdf = np.where(underflows, approximation, log_cdf)
    return np.asarray(log_cdf)
