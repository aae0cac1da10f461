"""Bell and McCaffrey's (2002) correction for few clusters, or for a few influential ones.

With U the design weighted by √(w·ψ′) and orthonormalised, cluster g has the leverage matrix
H_g = U_gᵀU_g. Its score is multiplied by (I − H_g)^(−1/2), which makes the covariance unbiased
under independent, equal errors. The degrees of freedom match that covariance's variance to a
Wishart's (Satterthwaite's rule; Pustejovsky and Tipton, 2018, for several contrasts). That rule
is conservative when it gives few, so for one contrast they then match the exact 5% critical value.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth
from scipy.optimize import brentq
from scipy.special import stdtridf

from huberfit._utils.arrays import Floats

# A cluster whose leverages sum to less than this is corrected by their mean, to within 0.5%.
_MIN_EXACT_LEVERAGE = 0.01
_UNIT_LEVERAGE = 1 - 1e-5
_MAX_PAIRED_CLUSTERS = 100  # the most influential; only their products enter the variance
_MAX_REFINED_DF = 30


class ClusterLeverage:
    """`root` is √(w·ψ′)·z for each row, and `codes` number the clusters 0, 1, …"""

    def __init__(self, root: Floats, codes: NDArray[np.intp]) -> None:
        eigenvalues, eigenvectors = np.linalg.eigh(root.T @ root)
        singular_values = np.sqrt(np.maximum(eigenvalues, 1e-10 * eigenvalues[-1]))
        self._whitening = eigenvectors / singular_values
        self._unwhitening = eigenvectors * singular_values
        self.rank, sizes = root.shape[1], np.bincount(codes)
        whitened = root @ self._whitening
        traces = np.bincount(codes, np.einsum("ij,ij->i", whitened, whitened))
        is_exact = traces >= _MIN_EXACT_LEVERAGE
        self._count, self._exact_clusters = len(sizes), np.flatnonzero(is_exact)
        self._mean_leverages = np.where(is_exact, 0, traces / np.minimum(sizes, self.rank))
        minor_traces = traces[~is_exact]
        self._minor_concentration = minor_traces @ minor_traces / (minor_traces.sum() ** 2 or 1)

        # The eigenvalues and eigenvectors of H_g, for each exactly corrected cluster.
        self._spectra: list[tuple[Floats, Floats]] = []
        rows = np.flatnonzero(is_exact[codes])
        rows = rows[np.argsort(codes[rows], kind="stable")]
        for cluster_rows in np.split(rows, np.cumsum(sizes[is_exact]))[:-1]:
            block = whitened[cluster_rows]
            if len(block) > self.rank:
                leverages, vectors = np.linalg.eigh(block.T @ block)
                self._spectra.append((np.maximum(leverages, 0), vectors.T))
            else:
                _, roots, vectors = np.linalg.svd(block, full_matrices=False)
                self._spectra.append((roots**2, vectors))
        self._leverages = np.concatenate([np.empty(0), *(s[0] for s in self._spectra)])
        self._vectors = np.vstack([np.empty((0, self.rank)), *(s[1] for s in self._spectra)])
        self._inflations = _compute_inflation(self._leverages)
        self._starts = np.cumsum([0, *(len(s[0]) for s in self._spectra)])

    def adjust_influence(self, sums: Floats) -> Floats:
        """Correct each cluster's summed influence. Columns beyond `rank` belong to a mean."""
        scores = sums[:, : self.rank] @ self._unwhitening
        scores *= _compute_inflation(self._mean_leverages)[:, None]
        for cluster, (leverages, vectors) in zip(self._exact_clusters, self._spectra, strict=True):
            scores[cluster] += (vectors @ scores[cluster] * (_compute_inflation(leverages) - 1)) @ (
                vectors
            )
        means = sums[:, self.rank :] * np.sqrt(self._count / (self._count - 1))
        return np.column_stack([scores @ self._whitening.T, means])

    def compute_df(self, loadings: Floats) -> float:
        """Return the degrees of freedom of the joint covariance of the rows of `loadings`.

        NaN if one cluster alone determines part of a contrast: its variance has no estimate.
        """
        contrasts = loadings[:, : self.rank] @ self._whitening
        norms = np.linalg.norm(contrasts, axis=1)
        basis = orth((contrasts / np.where(norms > 0, norms, 1)[:, None]).T)
        projections, size = self._vectors @ basis, basis.shape[1]
        fractions = self._leverages * np.square(projections).sum(axis=1)
        if not size or fractions[self._leverages > _UNIT_LEVERAGE].sum() > 0.01:
            return np.nan
        traces = np.add.reduceat(fractions, self._starts[:-1]) if self._spectra else fractions
        order = np.argsort(-traces)
        paired, unpaired = np.split(order, [max(min(_MAX_PAIRED_CLUSTERS, 1000 // size), 1)])
        # The other clusters' scores count as independent.
        minor_fraction = max(size - fractions.sum(), 0)
        other_squares = (
            minor_fraction**2 * self._minor_concentration + traces[unpaired] @ traces[unpaired]
        )
        blocks = self._compute_score_covariances(paired, projections)
        variance = other_squares * (1 + 1 / size) + np.einsum("gsht,gths->", blocks, blocks)
        variance += np.square(np.einsum("gshs->gh", blocks)).sum()
        df = float(min(size * (size + 1) / variance, self._count - 1))
        if size == 1 and df < _MAX_REFINED_DF:
            eigenvalues = np.maximum(np.linalg.eigvalsh(blocks[:, 0, :, 0]), 0)
            other_mean = max(minor_fraction + traces[unpaired].sum(), 1e-12)
            other_weight = max(other_squares / other_mean, 1e-12)
            counts = np.append(np.ones(len(eigenvalues)), other_mean / other_weight)
            df = _match_critical_value(np.append(eigenvalues, other_weight), counts)
        return min(df, self._count - 1)

    def _compute_score_covariances(self, indices: NDArray[np.intp], projections: Floats) -> Floats:
        """Return the adjusted scores' covariance, by [cluster, contrast, cluster, contrast]."""
        count, size = len(indices), projections.shape[1]
        diagonal_blocks, factors = np.empty((count, size, size)), np.empty((count, size, self.rank))
        for k, index in enumerate(indices):
            rows = slice(self._starts[index], self._starts[index + 1])
            block = projections[rows].T * self._leverages[rows]
            diagonal_blocks[k] = block @ projections[rows]
            factors[k] = block * self._inflations[rows] @ self._vectors[rows]
        stacked = factors.reshape(-1, self.rank)
        blocks = -(stacked @ stacked.T).reshape(count, size, count, size)
        blocks[np.arange(count), :, np.arange(count)] = diagonal_blocks
        return blocks


def _match_critical_value(weights: Floats, counts: Floats) -> float:
    """Return the df of the Student's t with the same 5% critical value as Z/√Σ weights·χ²(counts).

    By Craig's formula for the normal tail, P(|t| > c) is the mean over θ in (0, π/2) of
    Π (1 + c²·weights/sin²θ)^(−counts/2).
    """
    ratios = np.outer(
        np.sin((np.arange(32) + 0.5) * np.pi / 64) ** -2, weights / (weights @ counts)
    )

    def compute_excess_tail(critical_value: float) -> float:
        return float(np.exp(-np.log1p(critical_value**2 * ratios) @ counts / 2).mean() - 0.05)

    return float(stdtridf(0.975, brentq(compute_excess_tail, 1.9, 13)))


def _compute_inflation(leverages: Floats) -> Floats:
    """(1 − h)^(−1/2), and 0 at h = 1, where the residuals are 0."""
    return (leverages <= _UNIT_LEVERAGE) / np.sqrt(1 - np.minimum(leverages, _UNIT_LEVERAGE))
