"""False discovery rates."""

import numpy as np
from numpy.typing import ArrayLike

from huberfit._utils.arrays import Floats


def benjamini_hochberg(pvalues: ArrayLike) -> Floats:
    """Benjamini-Hochberg q-values. A NaN stays NaN and does not count as a test."""
    # SciPy has this too, but in scipy.stats, which takes longer to import than a run takes.
    p = np.asarray(pvalues, dtype=np.float64)
    test_count = np.count_nonzero(~np.isnan(p))
    descending = np.argsort(p, axis=None)[:test_count][::-1]
    q = np.full(p.shape, np.nan)
    q.flat[descending] = np.minimum.accumulate(
        p.flat[descending] * test_count / np.arange(test_count, 0, -1)
    )
    return q


def compute_storey_qvalues(pvalues: Floats, cutoff: float = 0.5) -> Floats:
    """Benjamini-Hochberg q-values times the fraction of nulls, estimated from p-values above λ.

    That fraction is (1 + #{p > λ})/(m·(1 − λ)). The added 1 keeps the false discovery rate for any
    number of tests (Storey, Taylor and Siegmund, 2004), so there is no smoother that could fail.
    λ = 0 gives Benjamini-Hochberg. A NaN stays NaN and does not count as a test.
    """
    test_count = max(int(np.count_nonzero(~np.isnan(pvalues))), 1)
    null_fraction = min((1 + int(np.sum(pvalues > cutoff))) / (test_count * (1 - cutoff)), 1)
    qvalues = benjamini_hochberg(pvalues)
    # The guarantee holds only while no p-value above λ is called a discovery.
    return np.where(pvalues > cutoff, qvalues, null_fraction * qvalues)
