"""A precision weight for each sample, shared by all genes (Ritchie et al., 2006)."""

import numpy as np

from huberfit._core.batch import compute_studentised_residuals
from huberfit._core.design import Design
from huberfit._utils.arrays import Floats
from huberfit.many.inputs import Responses, to_dense

_MAX_ITERATIONS = 30
_TOLERANCE = 0.01  # on the change of a log variance
_PRIOR_GENE_COUNT = 10  # the prior for equal variances counts as this many genes
_SIGNIFICANCE = 3.0  # standard errors that a log variance must differ from the median by
_MAX_DISPERSION_SAMPLES = 200


def estimate_sample_weights(
    design: Design, basis: Floats, responses: Responses, threads: int
) -> Floats:
    """Find the weights at which each sample's studentised residuals have mean square 1.

    `basis` is an orthonormal basis of `design`. Weights that merely fit the sampling error would
    make tests liberal, so each log variance is shrunk to the median by the non-negative garrote,
    and most weights are exactly 1.
    """
    values, log_variances = to_dense(responses.values), np.zeros(design.rows)
    for _ in range(_MAX_ITERATIONS):
        weights = np.exp(-log_variances)
        precisions = responses.scale_precisions(weights).precisions
        residuals = compute_studentised_residuals(
            design, values, precisions, responses.blocks, responses.correlation, threads
        )
        gene_counts = np.count_nonzero(~np.isnan(residuals), axis=0) + _PRIOR_GENE_COUNT
        residuals = np.nan_to_num(residuals)
        squares = residuals**2
        step = np.log((squares.sum(axis=0) + _PRIOR_GENE_COUNT * weights) / gene_counts)
        previous, log_variances = log_variances, _normalise_log_variances(log_variances + step)
        if np.abs(log_variances - previous).max() < _TOLERANCE:
            break

    weighted_basis = np.linalg.qr(basis * np.exp(-log_variances / 2)[:, None]).Q
    residual_variances = np.maximum(1 - (weighted_basis**2).sum(axis=1), 1e-8)
    dispersion = _estimate_dispersion(residuals, weighted_basis, residual_variances)
    square_variance = max(2 * dispersion, squares.var())  # of a squared residual, per gene
    sampling_variances = square_variance / gene_counts / residual_variances**2
    with np.errstate(divide="ignore"):
        shrinkage = np.maximum(1 - _SIGNIFICANCE**2 * sampling_variances / log_variances**2, 0)
    return np.asarray(np.exp(-log_variances * shrinkage))


def _normalise_log_variances(log_variances: Floats) -> Floats:
    """Centre on the median, and raise the lowest fifth (at least two) to the next value.

    Near-duplicate samples predict each other, and would otherwise receive all the weight.
    """
    rank = min(max(len(log_variances) // 5, 2), len(log_variances) - 1)
    bounded = np.maximum(log_variances, np.sort(log_variances)[rank])
    return np.asarray(bounded - np.median(bounded))


def _estimate_dispersion(residuals: Floats, basis: Floats, residual_variances: Floats) -> float:
    """The factor by which correlation between genes inflates the variance of a mean over genes.

    It is Pearson's statistic for the covariances between samples, per degree of freedom.
    """
    sample_count, df = len(basis), len(basis) - basis.shape[1]
    covariance_df = df * (df + 1) / 2 - sample_count
    if covariance_df < 1:
        return 1.0
    rows = np.argsort(residual_variances, kind="stable")[-_MAX_DISPERSION_SAMPLES:]
    scaled = residuals[:, rows] * np.sqrt(residual_variances[rows])
    expected = np.eye(len(rows)) - basis[rows] @ basis[rows].T
    deviations = scaled.T @ scaled / len(scaled) - expected
    np.fill_diagonal(deviations, 0)
    pearson = len(scaled) * (deviations**2).sum() / 2 * (sample_count / len(rows)) ** 2
    return max(float(pearson / covariance_df), 1.0)
