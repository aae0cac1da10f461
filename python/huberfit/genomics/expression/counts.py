"""RNA-seq counts, samples × genes: filtering, normalisation and precision weights."""

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats, MatrixLike


def find_expressed_genes(counts: MatrixLike, basis: Floats) -> NDArray[np.bool_]:
    """Mask of genes with 15 reads in total, and 10 at the median library size in a group's samples.

    `basis` is an orthonormal basis of the design. The rule is edgeR's filterByExpr (Chen, Lun and
    Smyth, 2016): the group size is 1/max(leverage), and beyond ten samples 70% of them suffice.
    """
    group_size = 1 / (basis**2).sum(axis=1).max()
    min_sample_count = min(group_size, 10 + 0.7 * (group_size - 10))
    totals = counts.sum(axis=1)
    above_cutoff = counts / totals[:, None] * 1e6 >= 10 / np.median(totals) * 1e6
    has_enough_samples = above_cutoff.sum(axis=0) >= min_sample_count - 1e-9
    return np.asarray(has_enough_samples & (counts.sum(axis=0) >= 15))


def compute_library_sizes(counts: Floats) -> Floats:
    """Totals corrected for composition by the trimmed mean of M (Robinson and Oshlack, 2010)."""
    totals = counts.sum(axis=1)
    quartiles = np.quantile(counts, 0.75, axis=1) / totals
    if np.median(quartiles) > 0:
        reference = np.abs(quartiles - quartiles.mean()).argmin()
    else:
        reference = np.sqrt(counts).sum(axis=1).argmax()
    log_factors = np.array([_compute_trimmed_log_ratio(row, counts[reference]) for row in counts])
    return np.asarray(totals * np.exp2(log_factors - log_factors.mean()))


def _compute_trimmed_log_ratio(sample: Floats, reference: Floats) -> float:
    in_both = (sample > 0) & (reference > 0)
    p, q = sample[in_both] / sample.sum(), reference[in_both] / reference.sum()
    log_ratios, log_abundances = np.log2(p / q), np.log2(p) + np.log2(q)
    is_untrimmed = _mask_untrimmed(log_ratios, 0.3) & _mask_untrimmed(log_abundances, 0.05)
    variances = ((1 - p) / sample[in_both] + (1 - q) / reference[in_both])[is_untrimmed]
    if not is_untrimmed.any() or not variances.all():
        return 0.0
    return float(np.average(log_ratios[is_untrimmed], weights=1 / variances))


def _mask_untrimmed(values: Floats, trim: float) -> NDArray[np.bool_]:
    """False for the fraction `trim` at each end of `values`. Ties have their mean rank."""
    _, inverse, tie_counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks, trim_count = tie_counts.cumsum() - (tie_counts - 1) / 2, int(len(values) * trim)
    return np.asarray(((ranks >= trim_count + 1) & (ranks <= len(values) - trim_count))[inverse])


def compute_voom(counts: Floats, library_sizes: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """log₂ counts per million, and precision weights from their mean-variance trend.

    The square root of each gene's residual standard deviation is smoothed against its mean log
    count, and the trend is evaluated at each fitted count (Law, Chen, Shi and Smyth, 2014).
    """
    from statsmodels.nonparametric.smoothers_lowess import lowess

    offsets = np.log2((library_sizes[:, None] + 1) / 1e6)
    log_cpm = np.log2(counts + 0.5) - offsets
    fitted = basis @ (basis.T @ log_cpm)
    variances = ((log_cpm - fitted) ** 2).sum(axis=0) / (len(basis) - basis.shape[1])
    log_counts = log_cpm.mean(axis=0) + offsets.mean()
    knots, trend = lowess(variances**0.25, log_counts, frac=0.5, delta=0.01 * np.ptp(log_counts)).T
    # With few genes the trend can fall below every observed value, and below zero.
    trend = np.fmax(trend, max(variances.min() ** 0.25, 1e-3))
    return log_cpm, 1 / np.square(np.square(np.interp(fitted + offsets, knots, trend)))
