"""Empirical Bayes across genes (Smyth, 2004): a prior for their variances, and log-odds."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma, stdtr, stdtrit

from huberfit._utils.arrays import Floats

PRIOR_FRACTION = 0.01  # of genes that differ, for the log-odds


class VariancePrior(NamedTuple):
    """Gene variances follow `variance`·df/χ²(df)."""

    df: float
    variance: float

    @classmethod
    def estimate(cls, variances: Floats, df: Floats) -> VariancePrior:
        """Match the mean and variance of the logarithms, which follow a shifted log F."""
        if len(variances) < 2:
            return cls(0.0, 1.0)
        variances = np.maximum(variances, 1e-5 * np.median(variances))
        logs = np.log(variances) - digamma(df / 2) + np.log(df / 2)
        excess = logs.var(ddof=1) - polygamma(1, df / 2).mean()
        if excess <= 0:
            return cls(np.inf, float(variances.mean()))
        half_df = _invert_trigamma(excess)
        return cls(2 * half_df, float(np.exp(logs.mean() + digamma(half_df) - np.log(half_df))))

    def compute_posterior(self, variances: Floats, df: Floats) -> Floats:
        data_weight = df / (df + self.df)
        return data_weight * variances + (1 - data_weight) * self.variance


def _invert_trigamma(value: float) -> float:
    """Newton's method on 1/trigamma, which is nearly linear and convex."""
    x = 0.5 + 1 / value
    for _ in range(100):
        trigamma = polygamma(1, x)
        step = trigamma * (1 - trigamma / value) / polygamma(2, x)
        x += step
        if -step < 1e-10 * x:
            break
    return float(x)


def compute_log_odds(
    t: Floats, df: Floats, unscaled_standard_errors: Floats, prior: VariancePrior
) -> Floats:
    """limma's B: the log-odds that a gene differs, if true effects are normal."""
    inflation = (
        1
        + _estimate_effect_variance(np.abs(t), df, unscaled_standard_errors, prior)
        / unscaled_standard_errors**2
    )
    evidence = (1 + df) / 2 * np.log((t**2 + df) / (t**2 / inflation + df))
    return np.asarray(
        np.log(PRIOR_FRACTION / (1 - PRIOR_FRACTION)) - np.log(inflation) / 2 + evidence
    )


def _estimate_effect_variance(
    t: Floats, df: Floats, unscaled_standard_errors: Floats, prior: VariancePrior
) -> float:
    """The relative variance of true effects at which the largest t match their ranks."""
    count = int(np.ceil(PRIOR_FRACTION / 2 * len(t)))
    fraction = max(count / len(t), PRIOR_FRACTION)
    pvalues = 2 * stdtr(df, -t)
    top = np.lexsort((-t, pvalues))[:count]
    null_pvalues = pvalues[top]
    equivalent_t = np.where(
        (df[top] < df.max()) & (null_pvalues > 0), -stdtrit(df.max(), null_pvalues / 2), t[top]
    )
    target_pvalues = ((np.arange(count) + 0.5) / len(t) - (1 - fraction) * null_pvalues) / fraction
    t_ratios = np.where(
        target_pvalues > null_pvalues, equivalent_t / stdtrit(df.max(), target_pvalues / 2), 1
    )
    estimates = unscaled_standard_errors[top] ** 2 * (t_ratios**2 - 1)
    return float(np.clip(estimates, 0.1**2 / prior.variance, 4**2 / prior.variance).mean())
