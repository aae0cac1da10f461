"""The parts of the test that are estimated across genes."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from huberfit._utils.arrays import Floats
from huberfit.genomics.expression.moderation import VariancePrior
from huberfit.many.batch import Batch
from huberfit.many.inputs import Responses
from huberfit.many.wald import WaldTests, compute_wald_tests

# τ/σ. The first clips only gross errors. A smaller one must lower the effect that is detectable at
# this level by more than the tolerance, since clipping biases the effects of skewed genes.
_THRESHOLD_MULTIPLES = (5.0, 2.5, 1.8, 1.3)
_DETECTION_LEVEL, _LOG_EFFECT_TOLERANCE = 0.002, 0.02

_SIGNIFICANCE = 3.0  # standard errors by which a pooled estimate must exceed 0
_MIN_EXCESS_VARIANCE = 1e-3  # of `variance_ratio`; less is immaterial

# Heavy tails call for τ/σ below 2. They can shift a small group, which only its own variance shows.
_HEAVY_TAIL_MULTIPLE, _HEAVY_TAIL_SANDWICH_WEIGHT = 2.0, 0.12

# The skew margin is computed at an upper bound on σ, σ·(1 + this/√df).
_SKEW_MARGIN_INFLATION = 15.0


def select_threshold_multiple(batch: Batch, responses: Responses, threads: int) -> float:
    """Return the largest τ/σ at which the genes' mean log detectable effect is near its minimum."""
    batch = replace(batch, hypotheses=[batch.threshold_contrasts], threads=threads)
    candidates = [
        replace(batch, threshold_multiple=multiple)(responses) for multiple in _THRESHOLD_MULTIPLES
    ]
    effects = np.hstack([fits.statistics["effect_norm"] for fits in candidates])
    is_tested = np.isfinite(effects).all(axis=1)
    if not is_tested.any():
        return _THRESHOLD_MULTIPLES[0]
    log_effects = []
    for fits in candidates:
        statistics, df = fits.statistics[is_tested, 0], fits.residual_df[is_tested]
        shifts = fits.clipping_shifts[is_tested]
        tests = compute_moderated_tests(statistics, shifts, df, lfc=0, threshold_multiple=np.inf)[0]
        critical_t = -stdtrit(np.median(tests.df), _DETECTION_LEVEL / 2)
        log_effects.append(np.log(tests.standard_error * critical_t).mean())
    is_efficient = np.array(log_effects) <= min(log_effects) + _LOG_EFFECT_TOLERANCE
    return _THRESHOLD_MULTIPLES[int(is_efficient.argmax())]


def compute_moderated_tests(
    statistics: NDArray[np.void],
    clipping_shifts: Floats,
    df: Floats,
    lfc: float,
    threshold_multiple: float,
) -> tuple[WaldTests, VariancePrior, float]:
    """Return the tests, the variance prior and the sandwich weight.

    The arrays are those of BatchFits, for one hypothesis and its testable genes. If
    `threshold_multiple` is inf, this is limma's eBayes, or its treat if `lfc` is positive.
    """
    # In units of the median, and bounded, so that no square overflows.
    median_sd = float(np.median(statistics["residual_sd"]))
    variances = np.clip(statistics["residual_sd"] / median_sd, 1e-100, 1e100) ** 2
    prior = VariancePrior.estimate(variances, df)
    relative_sd = np.sqrt(prior.compute_posterior(variances, df))
    residual_sd = np.where(variances < 1e199, median_sd * relative_sd, statistics["residual_sd"])

    margin, sandwich_weight = lfc / statistics["unscaled_se"], 0.0
    if threshold_multiple < np.inf:
        sandwich_weight = _estimate_sandwich_weight(statistics, df)
        # Under skew, groups with equal means and unequal variances have unequal Huber locations.
        max_sd = residual_sd * (1 + _SKEW_MARGIN_INFLATION / np.sqrt(df))
        margin += _estimate_skew_bias(clipping_shifts) * max_sd
    if threshold_multiple < _HEAVY_TAIL_MULTIPLE:
        sandwich_weight = max(sandwich_weight, _HEAVY_TAIL_SANDWICH_WEIGHT)
    total_df = np.minimum(df + prior.df, df.sum())
    tests = compute_wald_tests(
        statistics, clipping_shifts.shape[1], df, sandwich_weight, residual_sd, total_df, margin
    )
    return tests, prior._replace(variance=prior.variance * median_sd * median_sd), sandwich_weight


def _estimate_skew_bias(clipping_shifts: Floats) -> float:
    """The mean distance from Huber's estimate to that of least squares, in standard errors.

    It is 0 unless skewed groups have unequal variances, so its sampling error is subtracted.
    """
    if len(clipping_shifts) < 2:
        return 0.0
    sampling_error = np.sqrt(clipping_shifts.var(axis=0, ddof=1).sum() / len(clipping_shifts))
    bias = np.linalg.norm(clipping_shifts.mean(axis=0)) - _SIGNIFICANCE * sampling_error
    return max(float(bias), 0.0)


def _estimate_sandwich_weight(statistics: NDArray[np.void], df: Floats) -> float:
    """The fraction of the variance of `variance_ratio` that sampling error does not explain.

    Only true hypotheses need a valid test, so the half of the genes with the largest effects is
    left out.
    """
    effects = np.abs(statistics["effect_norm"]) / statistics["residual_sd"]
    is_small = effects <= np.median(effects)
    statistics, df = statistics[is_small], df[is_small]
    if len(df) < 2:
        return 0.0
    squared_deviations = (statistics["variance_ratio"] - 1) ** 2
    normal_variances = 2 * (df / statistics["sandwich_df"] - 1) / (df + 2)
    excess = squared_deviations - normal_variances * np.median(statistics["tail_ratio"])
    lower_bound = excess.mean() - _SIGNIFICANCE * excess.std(ddof=1) / np.sqrt(len(df))
    if lower_bound <= _MIN_EXCESS_VARIANCE:
        return 0.0
    return float(lower_bound / squared_deviations.mean())
