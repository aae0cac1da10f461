"""The Lanczos process, which gives functions of V = I + δK for every δ at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit.genomics.mixed_model.kinship import KinshipOperator, Vectors, compute_dots

MAX_ITERATIONS = 300


class Lanczos:
    """One process for each row b of `starts`; they share their passes over the genotypes.

    bᵀf(K)b ≈ ‖b‖²·Σ weights·f(nodes), which is Gauss quadrature over K's spectrum.
    """

    nodes: Floats
    weights: Floats

    def __init__(
        self,
        kinship: KinshipOperator,
        starts: NDArray[np.floating],
        groups: Sequence[int] = (),
        keep_basis: bool = False,
    ) -> None:
        self._kinship, self._groups, self._keep_basis = kinship, groups, keep_basis
        self.norms = np.maximum(np.linalg.norm(starts, axis=1), 1e-30)
        self._basis = [kinship.remove_covariates(starts / self.norms[:, None])]
        self._diagonal, self._off_diagonal = list[Vectors](), list[Vectors]()
        for _ in range(2):  # one node alone makes the likelihood flat
            self.advance()

    def compute_residuals(self, ratios: Floats) -> Floats:
        """‖b − V·x‖/‖b‖ for the current solutions x, rows × ratios."""
        ends = self._eigenvectors[:, 0] * self._eigenvectors[:, -1]
        last = np.vecdot(ends[:, None], 1 / self.compute_eigenvalues(ratios))
        return np.asarray(np.abs(ratios * self._off_diagonal[-1] * last))

    def compute_quadratic_forms(self, ratios: Floats) -> Floats:
        """bᵀV⁻¹b/bᵀb, rows × ratios. It is too small by at most the squared residual."""
        return np.asarray(np.vecdot(self.weights[:, None], 1 / self.compute_eigenvalues(ratios)))

    def compute_eigenvalues(self, ratios: Floats) -> Floats:
        """V's, at the nodes: rows × ratios × nodes."""
        return 1 + ratios[:, None] * self.nodes[:, None]

    def solve(self, ratios: Floats) -> Floats:
        """V⁻¹b at each row's δ. Needs `keep_basis`."""
        scaled = self._eigenvectors[:, 0] / (1 + ratios[:, None] * self.nodes)
        coefs = np.matvec(self._eigenvectors, scaled).astype(np.float32)
        total = np.zeros_like(self._basis[0])
        for column, vectors in zip(coefs.T, self._basis, strict=False):
            total += column[:, None] * vectors
        return np.asarray(self.norms[:, None].astype(float) * total)

    def advance(self) -> None:
        if (size := len(self._diagonal) + 1) > MAX_ITERATIONS:
            raise ValueError(
                f"the mixed model did not converge in {MAX_ITERATIONS} iterations; "
                "add principal components of the genotypes to the covariates"
            )
        current = self._basis[-1]
        product = self._kinship.multiply(current, self._groups, precise=size == 1)
        if self._off_diagonal:
            product -= self._off_diagonal[-1] * self._basis[-2]
        self._diagonal.append(compute_dots(product, current))
        product = self._kinship.remove_covariates(product - self._diagonal[-1] * current)
        self._off_diagonal.append(np.sqrt(compute_dots(product, product)))
        self._basis.append(product / np.maximum(self._off_diagonal[-1], 1e-15))
        if not self._keep_basis:
            del self._basis[:-2]

        tridiagonal, index = np.zeros((len(current), size, size)), np.arange(size)
        tridiagonal[:, index, index] = np.hstack(self._diagonal)
        tridiagonal[:, index[1:], index[:-1]] = np.hstack(self._off_diagonal)[:, :-1]
        nodes, self._eigenvectors = np.linalg.eigh(tridiagonal)
        self.nodes, self.weights = np.maximum(nodes, 0), self._eigenvectors[:, 0] ** 2
