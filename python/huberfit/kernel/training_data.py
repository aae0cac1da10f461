"""The training data, and the exact, Nyström and semi-supervised problems built from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from sklearn.utils import check_random_state

from huberfit._utils.arrays import Floats, MatrixLike, as_design
from huberfit._utils.validation import require_memory
from huberfit.kernel.exact import ExactProblem
from huberfit.kernel.features import FeatureProblem, NystromMap
from huberfit.kernel.graph import compute_roughness_matrix
from huberfit.kernel.kernels import Kernel, centre_columns


@dataclass
class TrainingData:
    """The rows of positive weight. `centres` is X, or a precomputed kernel's column indices."""

    kernel: Kernel
    X: MatrixLike
    centres: MatrixLike
    y: Floats
    weights: Floats
    fit_intercept: bool
    random_state: Any

    @property
    def unequal_weights(self) -> Floats | None:
        """None if all are 1, which makes medians faster."""
        return None if np.all(self.weights == 1) else self.weights

    def reweight_rows(self, factors: Floats) -> TrainingData:
        """Multiply the weights by `factors`, and drop the rows where that gives 0."""
        rows = np.flatnonzero(factors)
        weights = self.weights[rows] * factors[rows]
        return replace(
            self, X=self.X[rows], centres=self.centres[rows], y=self.y[rows], weights=weights
        )

    def make_exact_problem(self) -> ExactProblem:
        row_count = len(self.y)
        require_memory(
            20 * row_count**2,
            f"the exact fit, with its {row_count:,} × {row_count:,} kernel matrix,",
            "set n_components (for example to 1000) to fit on Nyström features",
        )
        triangle = self.kernel.compute_triangle(self.X, self.centres)
        return ExactProblem(triangle, self.centres.copy(), self.y, self.weights, self.fit_intercept)

    def make_nystrom_problem(self, centre_count: int) -> FeatureProblem:
        mapping = self._draw_nystrom_map(self.X, self.centres, centre_count)
        design = as_design(mapping.compute_features(self.X), self.fit_intercept, self.weights)
        penalties = np.ones(mapping.centres.shape[0])
        return FeatureProblem(
            design, self.y, self.weights, penalties, mapping.centres, mapping.to_dual
        )

    def make_graph_problems(
        self,
        unlabeled: MatrixLike,
        centre_count: int,
        neighbour_count: int,
        graph_weights: Sequence[float],
    ) -> dict[float, FeatureProblem]:
        """For each graph weight g, the problem with the penalty βᵀ(I + g·roughness)β."""
        if sparse.issparse(self.X) or sparse.issparse(unlabeled):
            all_rows = sparse.vstack(
                [sparse.csr_array(X) for X in (self.X, unlabeled)], format="csr"
            )
        else:
            all_rows = np.vstack([self.X, unlabeled])
        mapping = self._draw_nystrom_map(all_rows, all_rows, centre_count)
        features = mapping.compute_features(all_rows)
        # In the eigenvectors of the roughness, the penalty is a ridge for each column.
        points = centre_columns(self.kernel.transform_rows(all_rows))
        eigenvalues, rotation = eigh(compute_roughness_matrix(points, features, neighbour_count))
        design = as_design(features[: len(self.y)] @ rotation, self.fit_intercept, self.weights)
        eigenvalues, to_dual = np.maximum(eigenvalues, 0), mapping.to_dual @ rotation
        return {
            weight: FeatureProblem(
                design, self.y, self.weights, 1 + weight * eigenvalues, mapping.centres, to_dual
            )
            for weight in graph_weights
        }

    def make_alpha_grid(self) -> Floats:
        """From 10·max K(x, x), which gives a constant fit, down to the precision of the kernel."""
        rows = np.arange(0, len(self.y), len(self.y) // 200 + 1)
        sample = self.kernel.matrix(self.X[rows], self.centres[rows])
        kernel_scale = np.abs(sample.diagonal()).max() or 1
        grid = kernel_scale * np.logspace(1, -10, 23)
        if self.kernel.function in ("rbf", "laplacian", "linear"):
            return np.asarray(grid)
        # The ridge must exceed the negative eigenvalues that rounding gives a user-supplied matrix.
        noise = max(-np.linalg.eigvalsh(sample)[0], 0) * len(self.y) / len(rows)
        if np.array_equal(sample.clip(-1e30, 1e30).astype(np.float32), sample):
            noise = max(noise, 3e-8 * kernel_scale * np.sqrt(len(self.y)))
        min_alpha = 3 * noise * self.weights.max() / self.weights.sum()
        return np.asarray(grid[grid >= min(min_alpha, grid[0])])

    def _draw_nystrom_map(
        self, X: MatrixLike, centres: MatrixLike, centre_count: int
    ) -> NystromMap:
        row_count = X.shape[0]
        centre_count = min(centre_count, row_count)
        require_memory(
            12 * centre_count * (row_count + 5 * centre_count),
            f"a matrix of {row_count:,} × {centre_count:,} Nyström features",
            "lower n_components",
        )
        rng = check_random_state(self.random_state)
        indices = np.sort(rng.choice(row_count, centre_count, replace=False))
        return NystromMap(self.kernel, X[indices], centres[indices])
