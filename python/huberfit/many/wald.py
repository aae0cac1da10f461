"""P-values from the core's Wald statistics, by Satterthwaite's approximation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit._utils.distributions import compute_log_beta_cdf

# The degrees of freedom of a group of six. With fewer, the p-value of a large effect barely falls.
_MIN_SANDWICH_DF = 5


class WaldTests(NamedTuple):
    """One hypothesis's test for each response; NaN where there is none."""

    statistic: Floats  # t for one contrast, F for several
    df: Floats  # of the denominator
    log_p: Floats
    standard_error: Floats  # of the first contrast


def compute_wald_tests(
    statistics: NDArray[np.void],
    contrast_count: int,
    residual_df: Floats,
    sandwich_weight: Floats | float,
    residual_sd: Floats | None = None,
    total_df: Floats | None = None,
    margin: Floats | None = None,
) -> WaldTests:
    """Test with a weighted mean of the pooled variance and the sandwich variance.

    `statistics` holds WaldStatistics (batch/wald_test.hpp). `sandwich_weight` is 0 for Student's
    test and 1 for Welch's. `residual_sd` and `total_df` are the moderated pooled estimate and its
    degrees of freedom. With `margin`, the null hypothesis is |effect_norm| ≤ margin.
    """
    residual_sd = statistics["residual_sd"] if residual_sd is None else residual_sd
    total_df = residual_df if total_df is None else total_df
    sandwich_df = np.minimum(np.maximum(statistics["sandwich_df"], _MIN_SANDWICH_DF), residual_df)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        sd = residual_sd * np.sqrt(1 + sandwich_weight * (statistics["variance_ratio"] - 1))
        df = 1 / (1 / total_df + sandwich_weight * (1 / sandwich_df - 1 / residual_df))
        heterogeneity = 1 / statistics["numerator_df"] - 1 / contrast_count
        numerator_df = 1 / (1 / contrast_count + sandwich_weight**2 * heterogeneity)

        def compute_log_tail(distance: Floats) -> Floats:
            log_ratio = 2 * np.log(np.abs(distance)) + np.log(numerator_df / contrast_count / df)
            return compute_log_beta_cdf(-np.logaddexp(0, log_ratio), df / 2, numerator_df / 2)

        effect = statistics["effect_norm"]
        distance = (np.abs(effect) - (0 if margin is None else margin)) / sd
        log_p = compute_log_tail(distance)
        if margin is not None:  # P(T > |t| − m) + P(T > |t| + m), as in McCarthy and Smyth (2009)
            near_tail = np.where(distance < 0, np.log(2 - np.exp(log_p)), log_p)
            log_p = np.logaddexp(near_tail, compute_log_tail(distance + 2 * margin / sd))
            log_p = np.minimum(log_p - np.log(2), 0)
        t = np.maximum(distance, 0)
        signed_t = np.copysign(t, effect) + 0.0  # the sum turns −0 into 0
        statistic = signed_t if contrast_count == 1 else t**2 / contrast_count
    return WaldTests(statistic, df, log_p, sd * statistics["unscaled_se"])
