"""The weighted statistic of a cis window, and the tail of its permutation distribution.

S = log Σ_j w_j·exp(χ²_j/2), for weights that sum to 1 and decrease with a variant's distance from
the phenotype. It is an approximate log Bayes factor for one causal variant.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats

_DISTANCE_OFFSET = 1000  # bases
_WEIGHT_FLOOR = 1e-3  # limits the loss of power for a distant causal variant
_TIE_TOLERANCE = 5e-3  # the permuted sums have a relative error of 0.2%
_TAIL_FRACTION, _TAIL_COUNT_RANGE = 0.05, (10, 200)


class TailModel(NamedTuple):
    """log P(S > s) = intercept − h(log(eˢ − shift) + offset)/scale, for large s.

    A large sum is a typical one, `shift`, plus one large term, whose χ²/2 is about its logarithm
    plus `offset`. h(t) = t + ½·log t + t²/(2·df) approximates −log P(χ²/2 > t), less a constant.
    Its last term is half that for normal scores, whose tail is lighter than that of real ones.
    `scale` exceeds 1 only if the permutations show a still heavier tail.
    """

    intercept: float
    shift: float
    offset: float
    scale: float

    def compute_log_pvalue(self, statistic: Floats | float, df: float) -> Floats:
        log_term = statistic + np.log(np.maximum(1 - self.shift * np.exp(-statistic), 1e-3))
        t = np.maximum(log_term + self.offset, 1e-3)
        return np.asarray(self.intercept - (t + t * t / (2 * df) + np.log(t) / 2) / self.scale)


TAIL_COLUMNS = [f"tail_{name}" for name in TailModel._fields]


def compute_prior_weights(positions: NDArray[np.int64], start: int, end: int) -> Floats:
    """Return the weights 0.001 + 0.999/(1 + distance from `start`…`end` in kb)."""
    distances = np.maximum(np.maximum(start - positions, positions - end), 0)
    return np.asarray(
        _WEIGHT_FLOOR + (1 - _WEIGHT_FLOOR) * _DISTANCE_OFFSET / (distances + _DISTANCE_OFFSET)
    )


def fit_tail(statistics: Floats, maxima: Floats, df: int) -> tuple[TailModel, float]:
    """Fit the largest permuted `statistics`, given each permutation's maximum r².

    Returns the model and the value of S above which it applies.
    """
    count = int(np.clip(_TAIL_FRACTION * len(statistics), *_TAIL_COUNT_RANGE))
    tail = np.argsort(statistics, kind="stable")[-count - 1 :]
    shift = max(float(np.exp(np.median(statistics))) - 1, 0)
    offset = float(np.mean(df * maxima[tail] / 2 - statistics[tail]))
    hazards = -TailModel(0, shift, offset, 1).compute_log_pvalue(statistics[tail], df)
    # The excess hazards are exponential with mean `scale`, estimated to a fraction 1/√count.
    scale = max(float(np.mean(hazards[1:] - hazards[0])) - 1 / np.sqrt(count), 1)
    intercept = np.log((count + 0.5) / (len(statistics) + 1)) + hazards[0] / scale
    return TailModel(float(intercept), shift, offset, scale), float(statistics[tail[0]])


def compute_weighted_pvalues(
    observed: float, statistics: Floats, maxima: Floats, df: int, is_continuous: bool
) -> dict[str, float]:
    """Return the columns of the weighted test. A discrete null distribution has no tail model."""
    exceedance_count = np.count_nonzero(statistics >= observed - _TIE_TOLERANCE)
    log_p, columns = math.log((exceedance_count + 1) / (len(statistics) + 1)), {}
    if is_continuous:
        tail, origin = fit_tail(statistics, maxima, df)
        columns = dict(zip(TAIL_COLUMNS, tail, strict=True))
        if observed > origin:
            log_p = float(tail.compute_log_pvalue(observed, df))
    return columns | format_weighted_pvalue(log_p)


def format_weighted_pvalue(log_p: float) -> dict[str, float]:
    log_p = min(log_p, 0)
    return {"pval_weighted": np.exp(log_p), "neg_log10_pval_weighted": abs(log_p) / np.log(10)}
