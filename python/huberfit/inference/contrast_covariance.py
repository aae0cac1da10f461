"""A covariance of the coefficients, and the standard errors and tests of their contrasts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from huberfit._utils.arrays import Floats


class FTest(NamedTuple):
    statistic: float
    df: tuple[int, float]
    pvalue: float


class Covariance(NamedTuple):
    """scale²·loading·middle·loadingᵀ, for the coefficients of the centred columns.

    The factored form avoids cancellation with large column means or a nearly singular design.
    """

    name: str
    df: float
    centre: Floats
    loading: Floats
    middle: Floats
    scale: float
    # If set, the covariance of these loadings' contrasts has fewer degrees of freedom than `df`.
    compute_joint_df: Callable[[Floats], float] | None = None

    def compute_matrix(self, contrasts: Floats) -> Floats:
        """Return the covariance of contrasts·coefficients, divided by `scale`²."""
        loadings = self._compute_loadings(contrasts)
        matrix: Floats = loadings @ self.middle @ loadings.T
        return matrix

    def compute_standard_errors(self, contrasts: Floats) -> Floats:
        loadings = self._compute_loadings(contrasts)
        variances = np.einsum("ij,ij->i", loadings @ self.middle, loadings)
        standard_errors: Floats = self.scale * np.sqrt(np.maximum(variances, 0))
        return standard_errors

    def compute_df(self, contrasts: Floats) -> Floats | float:
        """Return the degrees of freedom of each contrast's t statistic."""
        if self.compute_joint_df is None:
            return self.df
        return np.array(
            [self.compute_joint_df(row[None]) for row in self._compute_loadings(contrasts)]
        )

    def compute_f_test(self, contrasts: Floats, differences: Floats) -> FTest:
        """Return Wald's test of `differences`, the contrasts' estimates minus their null values."""
        standard_errors = self.compute_standard_errors(contrasts)
        if not standard_errors.all():
            raise ValueError("a contrast has no variance: it is zero, or the fit is exact")
        scaled = contrasts * (self.scale / standard_errors)[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(self.compute_matrix(scaled))
        is_positive, components = (
            eigenvalues > 1e-12,
            (differences / standard_errors) @ eigenvectors,
        )
        if np.abs(components[~is_positive]).max(initial=0) > 1e-5 * max(
            np.abs(components).max(), 1
        ):
            raise ValueError(
                "the contrasts cannot be tested together: they contradict each other, "
                "or outnumber the clusters"
            )
        statistic = float(np.mean(components[is_positive] ** 2 / eigenvalues[is_positive]))
        rank, df = int(is_positive.sum()), self.df
        if self.compute_joint_df is not None:  # Hotelling's T² as an F
            wishart_df = self.compute_joint_df(self._compute_loadings(scaled))
            df = wishart_df - rank + 1 if wishart_df > rank - 1 else np.nan
            statistic *= df / wishart_df
        return FTest(statistic, (rank, df), float(fdtrc(rank, df, statistic)))

    def _compute_loadings(self, contrasts: Floats) -> Floats:
        loadings: Floats = (contrasts - contrasts[:, :1] * self.centre) @ self.loading
        return loadings
