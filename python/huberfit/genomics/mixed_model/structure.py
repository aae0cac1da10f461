"""Whether traits follow the kinship, and the axes of population structure."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit.genomics.mixed_model.kinship import Kinship, Vectors
from huberfit.genomics.mixed_model.markers import Markers

_MAX_CHI_SQUARE = 12  # so that a few large effects do not count as inflation
_COMPONENT_MARKERS, _SUBSPACE_SIZE, _POWER_ITERATIONS = 4096, 16, 3
_BATCH_SIZE = 64


class Inflation(NamedTuple):
    """The mean χ² of the linear model over the markers, which is the score test of h² = 0."""

    means: Floats  # one per trait
    standard_error: float  # without heritability, allowing for linkage disequilibrium
    marker_count: int

    @property
    def is_negligible(self) -> NDArray[np.bool_]:
        """Whether further markers could not make it matter."""
        return self.means + 2 * self.standard_error < 1.05

    @property
    def is_significant(self) -> NDArray[np.bool_]:
        """Structure makes the standard error large, so 1.1 counts unless the markers are few."""
        noise = max(min(2.5 * self.standard_error, 0.1), 2.5 * np.sqrt(2 / self.marker_count))
        return self.means > 1 + max(noise, 0.02)


def measure_inflation(kinship: Kinship, basis: Floats, scores: Floats) -> Inflation:
    """`scores` has a row per trait."""
    n = kinship.sample_count
    covariates = np.ascontiguousarray(basis[:, 1:].T, np.float32)
    explained = np.square(kinship.multiply_transposed(covariates)).sum(axis=0)
    variances = np.maximum(n - explained, 0.05 * n) / kinship.df

    def compute_means(rows: NDArray[np.floating]) -> Floats:
        vectors = kinship.remove_covariates(rows / np.abs(rows).max(axis=1, keepdims=True))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        chi_squares = np.square(kinship.multiply_transposed(vectors)) / variances
        return np.asarray(np.minimum(chi_squares, _MAX_CHI_SQUARE).mean(axis=1), float)

    starts = range(0, len(scores), _BATCH_SIZE)
    means = np.concatenate([compute_means(scores[k : k + _BATCH_SIZE]) for k in starts])
    if n < kinship.markers.tiles.sample_count:  # in a subset, the markers' variances are not 1
        means /= compute_means(kinship.draw_probes(32)).mean()
    probes = kinship.draw_probes(4)
    products = kinship.multiply(probes)
    cosine = np.vecdot(probes, products).sum() / np.linalg.norm(probes) / np.linalg.norm(products)
    spectrum_variance = max(1 / float(cosine) ** 2 - 1, 0) if cosine > 0 else 0
    return Inflation(means, np.sqrt(2 * spectrum_variance / kinship.df), len(variances))


def find_structure(markers: Markers, rows: NDArray[np.intp], basis: Floats, threads: int) -> Floats:
    """The principal components with outlying eigenvalues and genome-wide loadings, as columns.

    A random effect shrinks a trait's component along them but does not remove it. Components of
    single regions are left out, because they would absorb those regions' effects.
    """
    subset = markers.subsample_markers(_COMPONENT_MARKERS)
    kinship = Kinship(subset, rows, basis, threads)
    if min(kinship.df, len(subset)) <= 4 * _SUBSPACE_SIZE:
        return np.empty((len(rows), 0))
    vectors: Vectors = kinship.draw_probes(_SUBSPACE_SIZE)
    for _ in range(_POWER_ITERATIONS):
        vectors = np.ascontiguousarray(np.linalg.qr(kinship.multiply(vectors).T)[0].T)
    loadings = kinship.multiply_transposed(vectors)
    eigenvalues, rotation = np.linalg.eigh(loadings @ loadings.T)
    loadings = rotation.T @ loadings
    parts = np.array_split(np.square(loadings), 10, axis=1)
    medians = np.median([part.mean(axis=1) for part in parts], axis=0)
    is_genome_wide = medians > 0.6 * np.square(loadings).mean(axis=1)
    selected = is_genome_wide & (eigenvalues > 4 * eigenvalues[0])
    return kinship.multiply_markers(loadings[selected][::-1].copy()).T.astype(float)


def measure_relatedness(kinship: Kinship) -> float:
    """The excess mean χ² of markers against a trait that the other groups of markers determine.

    It is 0 for unrelated samples, and bounds the inflation that relatedness can cause.
    """
    indices = np.linspace(0, len(kinship.markers) - 1, 64).astype(np.intp)
    groups = kinship.markers.groups[indices].tolist()
    markers, probes = kinship.copy_markers(indices), kinship.draw_probes(len(indices))
    observed, expected = (
        np.square(kinship.multiply_transposed(each, groups)).sum() / (np.square(each).sum() + 1e-9)
        for each in (markers, probes)
    )
    return float(observed / (expected + 1e-9) - 1)
