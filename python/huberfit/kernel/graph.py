"""The graph Laplacian penalty over labeled and unlabeled rows (manifold regularisation)."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from huberfit._utils.arrays import Floats, MatrixLike
from huberfit.kernel.kernels import iter_row_blocks


def compute_roughness_matrix(X: MatrixLike, features: Floats, neighbour_count: int) -> Floats:
    """R with βᵀRβ ∝ Σ (f(x) − f(x′))² over each row x and its nearest rows x′; its trace is 1."""
    row_count = X.shape[0]
    neighbour_count = min(neighbour_count + 1, row_count)  # the nearest is the row itself
    index = NearestNeighbors(n_neighbors=neighbour_count).fit(X)
    blocks = iter_row_blocks(row_count, row_count, max_entries=1 << 26)
    nearest = np.vstack([index.kneighbors(X[rows], return_distance=False) for rows in blocks])
    row_offsets = np.arange(0, nearest.size + 1, neighbour_count)
    adjacency = sparse.csr_array(
        (np.ones(nearest.size), nearest.ravel(), row_offsets), (row_count, row_count)
    )
    adjacency = adjacency + adjacency.T
    laplacian = sparse.csr_array(sparse.diags_array(adjacency.sum(axis=1)) - adjacency)
    roughness = np.zeros((features.shape[1],) * 2)
    for rows in iter_row_blocks(*features.shape):
        roughness += features[rows].T @ (laplacian[rows] @ features)
    return np.asarray(roughness / (np.trace(roughness) or 1))
