"""Restricted maximum likelihood for the Gaussian model with covariance σ²(I + δK)."""

from typing import NamedTuple

import numpy as np

from huberfit._utils.arrays import Floats
from huberfit.genomics.mixed_model.kinship import Kinship
from huberfit.genomics.mixed_model.lanczos import Lanczos

_HERITABILITIES = np.linspace(0, 0.95, 381)
_RATIOS = _HERITABILITIES / (1 - _HERITABILITIES)
# Of the relative residuals. The error of a quadrature is about the square of its residual.
_TOLERANCE = 0.03


class GaussianFits(NamedTuple):
    """A row for each response y. P is the inverse of I + δK apart from the covariates."""

    responses: Floats  # less their fit on the covariates
    ratios: Floats  # δ = h²/(1 − h²)
    solutions: Floats  # P·y
    mean_precisions: Floats  # tr(P)/df


class Reml:
    """Random probes estimate the log-determinant and the trace once, for all responses."""

    def __init__(self, kinship: Kinship) -> None:
        self._kinship = kinship
        # The probes add 1/count to the relative variance of the heritability.
        count = int(np.clip(80_000 // kinship.sample_count // 8 * 8, 8, 32))
        self._probes = Lanczos(kinship, kinship.draw_probes(count))

    def fit(self, responses: Floats) -> GaussianFits:
        """`responses` are orthogonal to the covariates."""
        process = Lanczos(self._kinship, responses, keep_basis=True)
        # Too few steps misplace the maximum, so it is located anew after each.
        while True:
            ratios = self._maximise_likelihood(process)
            errors = process.compute_residuals(ratios).diagonal()
            if errors.max() > _TOLERANCE:
                process.advance()
            elif self._probes.compute_residuals(ratios).max() > _TOLERANCE:
                self._probes.advance()
            else:
                precisions = self._probes.compute_quadratic_forms(ratios).mean(axis=0)
                return GaussianFits(responses, ratios, process.solve(ratios), precisions)

    def _maximise_likelihood(self, process: Lanczos) -> Floats:
        """The deviance per degree of freedom is log(yᵀPy) + mean log eigenvalue."""
        log_eigenvalues = np.log(self._probes.compute_eigenvalues(_RATIOS))
        log_determinants = np.matvec(log_eigenvalues, self._probes.weights).mean(axis=0)
        deviances = np.log(process.compute_quadratic_forms(_RATIOS)) + log_determinants
        return np.asarray(_RATIOS[deviances.argmin(axis=1)])
