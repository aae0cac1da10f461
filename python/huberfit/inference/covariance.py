"""Covariances of an M-estimate, for any loss, from sums over blocks of rows.

All are of (θ, μ): θ the coefficients of the whitened rows z, and μ the shift of an intercept that
was estimated afterwards, if there is one. The pair solves the stacked equations

    Σ w·ψ(r)·z = 0        Σ w·ψ₂(r − μ·c)·c = 0

with c the intercept's column. Results are in units of `Scores.scale`², so that nothing overflows.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._core.loss import HUBER, Loss
from huberfit._core.stats import CurvatureMoments, compute_h1_scale, compute_min_band_count
from huberfit._linear.regression_data import Fit, RegressionData, RowBlock, sum_fields
from huberfit._linear.residuals import Intercept, ResidualArray, Residuals
from huberfit._utils.arrays import Floats


class Scores(NamedTuple):
    """The estimating equations. The loss is None for Huber's, which lets this be pickled."""

    loss: Loss | None
    tau: float
    scale: float
    intercept: Intercept | None
    band: float | None = None  # from `find_curvature_band`
    has_sampling_weights: bool = False

    def compute_slope_scores(self, residuals: ResidualArray) -> tuple[Floats, Floats]:
        """Return ψ and ψ′ of each row."""
        loss, values = self.loss or HUBER, residuals.values
        psi = loss.psi(values, self.tau) / self.scale
        if self.band is None:
            return psi, loss.curvature(values, self.tau)
        return psi, (np.abs(values) <= self.band) * (self.tau / self.band)

    def compute_intercept_scores(self, residuals: ResidualArray) -> tuple[Floats, Floats, Floats]:
        """Return ψ₂, ψ₂′ and c of each row."""
        assert self.intercept is not None
        shift, tau = self.intercept
        deviations = residuals.compute_deviations(shift)
        column = np.ones(len(deviations)) if residuals.column is None else residuals.column
        return HUBER.psi(deviations, tau) / self.scale, HUBER.curvature(deviations, tau), column


def find_curvature_band(data: RegressionData, fit: Fit) -> float | None:
    """Return a band b > τ for Huber's ψ′ ≈ (τ/b)·[|r| ≤ b], or None if enough rows lie within τ.

    A fit can interpolate p rows, so the rows within a small τ overestimate the curvature.
    """
    min_count = compute_min_band_count(data.n, data.basis.shape[1])
    if not fit.tau or fit.residuals.compute_clipped_sums(0.0, fit.tau).inside + 0.5 >= min_count:
        return None
    return fit.residuals.compute_abs_quantile((min_count + 1e-6) / data.n)


class Moments(NamedTuple):
    curvature: Floats  # Σ w·ψ′·z·zᵀ
    psi_prime: float  # Σ w·ψ′
    psi_prime_squares: float  # Σ w·ψ′²
    psi_squares: float  # Σ w·ψ²
    coupling: Floats | float = 0.0  # Σ w·ψ₂′·c·z
    column_sum: Floats | float = 0.0  # Σ w·c·z
    column_squares: float = 0.0  # Σ w·c²
    intercept_curvature: float = 0.0  # Σ w·ψ₂′·c²
    intercept_psi_squares: float = 0.0  # Σ w·ψ₂²


class Sandwich:
    """The sums of one fit, from which each covariance is computed. It stores no rows."""

    def __init__(self, data: RegressionData, residuals: Residuals, scores: Scores) -> None:
        self.moments = Moments(*sum_fields(data.gather(_sum_moments, residuals, scores)))
        self.n, self.rank = data.n, len(self.moments.curvature)
        self.two_step = scores.intercept is not None
        # Where every row that supports a direction is clipped, use the mean curvature.
        eigenvalues, eigenvectors = np.linalg.eigh(self.moments.curvature)
        eigenvalues[eigenvalues <= 1e-10 * self.n] = self.moments.psi_prime
        self.inverse_root = eigenvectors / np.sqrt(eigenvalues)
        self.inverse = self.inverse_root @ self.inverse_root.T

    def compute_classical_middle(self, name: str) -> Floats:
        """Return Huber's H1, H2 or H3, which assume identically distributed errors."""
        sums, n, p = self.moments, self.n, self.rank
        mean_psi_prime = sums.psi_prime / n
        relative_variance = sums.psi_prime_squares / n / mean_psi_prime**2 - 1
        correction = 1 + p / n * relative_variance
        variance = sums.psi_squares / (n - p)
        slopes: Floats
        if name == "H1":
            curvature = CurvatureMoments(mean_psi_prime, relative_variance)
            h1_scale = compute_h1_scale(math.sqrt(sums.psi_squares), curvature, n, p)
            slopes = np.eye(p) * (h1_scale**2 / n)
        elif name == "H2":
            slopes = self.inverse * (correction * variance / mean_psi_prime)
        else:
            slopes = self.inverse @ self.inverse * (variance * n / correction)
        if not self.two_step:
            return slopes
        # At the mean row, the second intercept is independent of the slopes.
        intercept_variance = (
            sums.intercept_psi_squares / (n - p) * sums.column_squares / sums.intercept_curvature**2
        )
        transform = np.eye(p + 1)
        transform[p, :p] = -sums.column_sum / sums.column_squares
        block_diagonal = _pad_for_intercept(slopes)
        block_diagonal[p, p] = intercept_variance
        covariance: Floats = transform @ block_diagonal @ transform.T
        return covariance

    def compute_hc3(self, data: RegressionData, residuals: Residuals, scores: Scores) -> Floats:
        """Return HC3: the sandwich of the scores divided by 1 − h, with leverage h = ψ′·zᵀA⁻¹z."""
        rms_psi = math.sqrt(self.moments.psi_squares / (self.n - self.rank))
        meats = data.gather(_sum_hc3_meat, residuals, scores, self.inverse_root, rms_psi)
        return self._apply_bread(sum(meats[1:], meats[0]))

    def compute_clustered_middle(
        self, data: RegressionData, residuals: Residuals, scores: Scores, groups: Sequence[Any]
    ) -> tuple[Floats, int]:
        """Return the covariance and the cluster count. `groups` has one label vector per block."""
        labels, sums = zip(
            *data.gather(_sum_cluster_scores, residuals, scores, groups), strict=True
        )
        _, codes = np.unique(np.concatenate(labels), return_inverse=True)
        count = int(codes.max()) + 1
        totals = np.zeros((count, self.rank + self.two_step))
        np.add.at(totals, codes, np.concatenate(sums))
        if count < 2:
            raise ValueError(f"cluster-robust errors need at least two groups, not {count}")
        correction = count / (count - 1) * (self.n - 1) / (self.n - self.rank)
        return self._apply_bread(totals.T @ totals * correction), count

    def compute_bread(self) -> Floats:
        bread: Floats = self.inverse
        if self.two_step:
            bread = _pad_for_intercept(bread)
            bread[-1] = np.append(-self.moments.coupling @ self.inverse, 1)
            bread[-1] /= self.moments.intercept_curvature
        return bread

    def _apply_bread(self, meat: Floats) -> Floats:
        bread = self.compute_bread()
        covariance: Floats = bread @ meat @ bread.T
        return covariance


def _pad_for_intercept(matrix: Floats) -> Floats:
    """Append a row and a column of zeros for μ."""
    padded = np.zeros((len(matrix) + 1,) * 2)
    padded[:-1, :-1] = matrix
    return padded


def _sum_moments(block: RowBlock, residuals: ResidualArray, scores: Scores) -> Moments:
    weighted_sum, apply_weights = residuals.compute_weighted_sum, residuals.apply_weights
    psi, psi_prime = scores.compute_slope_scores(residuals)
    slope_sums = (
        block.compute_gram(apply_weights(psi_prime)),
        weighted_sum(psi_prime),
        weighted_sum(psi_prime**2),
        weighted_sum(psi**2),
    )
    if scores.intercept is None:
        return Moments(*slope_sums)
    psi, psi_prime, column = scores.compute_intercept_scores(residuals)
    return Moments(
        *slope_sums,
        block.project_onto_basis(apply_weights(psi_prime * column)),
        block.project_onto_basis(apply_weights(column)),
        weighted_sum(column**2),
        weighted_sum(psi_prime * column**2),
        weighted_sum(psi**2),
    )


def _sum_hc3_meat(
    block: RowBlock, residuals: ResidualArray, scores: Scores, inverse_root: Floats, rms_psi: float
) -> Floats:
    psi, psi_prime = scores.compute_slope_scores(residuals)
    leverage = np.zeros(len(psi))
    for rows, _, tile in block.iterate_tiles(inverse_root):
        leverage[rows] += np.einsum("ij,ij->i", tile, tile)
    leverage *= psi_prime
    # A frequency weight is w independent rows; a sampling weight multiplies the score of one.
    if residuals.weights is not None and scores.has_sampling_weights:
        leverage *= residuals.weights
        residuals = residuals._replace(weights=residuals.weights**2)
    elif residuals.weights is not None:
        leverage *= np.minimum(residuals.weights, 1)
    # A row with leverage 1 has a residual of 0 whatever its error, so use the root mean square ψ.
    has_unit_leverage = leverage > 1 - 1e-6
    inflation = 1 / np.where(has_unit_leverage, 1, 1 - leverage)
    psi = np.where(has_unit_leverage, rms_psi, psi * inflation)
    meat = block.compute_gram(residuals.apply_weights(psi**2))
    if scores.intercept is None:
        return meat
    intercept_psi, _, column = scores.compute_intercept_scores(residuals)
    intercept_psi = np.where(has_unit_leverage, rms_psi, intercept_psi * inflation) * column
    meat = _pad_for_intercept(meat)
    meat[-1, :-1] = meat[:-1, -1] = block.project_onto_basis(
        residuals.apply_weights(psi * intercept_psi)
    )
    meat[-1, -1] = residuals.compute_weighted_sum(intercept_psi**2)
    return meat


def compute_row_scores(
    block: RowBlock, residuals: ResidualArray, scores: Scores
) -> tuple[Floats, Floats]:
    """Return each row's terms of the stacked equations, and √(w·ψ′)·z."""
    rank = block.basis.shape[1]
    whitened = np.empty((len(residuals.values), rank))
    for rows, columns, tile in block.iterate_tiles(np.eye(rank)):
        whitened[rows, columns] = tile
    psi, psi_prime = map(residuals.apply_weights, scores.compute_slope_scores(residuals))
    terms = psi[:, None] * whitened
    if scores.intercept is not None:
        intercept_psi, _, column = scores.compute_intercept_scores(residuals)
        terms = np.column_stack([terms, residuals.apply_weights(intercept_psi * column)])
    whitened *= np.sqrt(np.maximum(psi_prime, 0))[:, None]
    return terms, whitened


def _sum_cluster_scores(
    block: RowBlock, residuals: ResidualArray, scores: Scores, groups: Sequence[Any]
) -> tuple[NDArray[Any], Floats]:
    labels, count = np.asarray(groups[block.partition_index]), len(residuals.values)
    if labels.ndim == 0:
        labels = np.full(count, labels)
    if labels.shape != (count,):
        raise ValueError(f"groups must have one label for each of {count} rows, not {labels.shape}")
    if any(label is None or label != label for label in set(labels.tolist())):
        raise ValueError("groups has missing labels")
    unique_labels, codes = np.unique(labels, return_inverse=True)
    psi, rank = (
        residuals.apply_weights(scores.compute_slope_scores(residuals)[0]),
        block.basis.shape[1],
    )
    sums = np.zeros((len(unique_labels), rank + (scores.intercept is not None)))
    for rows, columns, tile in block.iterate_tiles(np.eye(rank)):
        np.add.at(sums[:, :rank][:, columns], codes[rows], psi[rows, None] * tile)
    if scores.intercept is not None:
        intercept_psi, _, column = scores.compute_intercept_scores(residuals)
        sums[:, rank] = np.bincount(codes, residuals.apply_weights(intercept_psi * column))
    is_nonempty = np.bincount(codes, residuals.weights) > 0
    return unique_labels[is_nonempty], sums[is_nonempty]
