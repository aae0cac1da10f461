"""Inference for a fit that has each coefficient's variance but no covariances."""

from typing import Any

import numpy as np

from huberfit._utils.arrays import Floats
from huberfit.inference.contrast_covariance import Covariance
from huberfit.inference.record import Inference

_NO_COVARIANCES_MESSAGE = (
    'the surrogate method sends variances but no covariances; use method="pooled"'
)


class _DiagonalCovariance(Covariance):
    def compute_matrix(self, contrasts: Floats) -> Floats:
        if len(contrasts) > 1:
            raise ValueError(_NO_COVARIANCES_MESSAGE)
        return np.square(self.compute_standard_errors(contrasts))[:, None]

    def compute_standard_errors(self, contrasts: Floats) -> Floats:
        if np.count_nonzero(contrasts, axis=1).max() > 1:
            raise ValueError(_NO_COVARIANCES_MESSAGE)
        standard_errors: Floats = np.abs(contrasts) @ self.loading
        return standard_errors


class MarginalInference(Inference):
    """`variances` is keyed by `cov`, with NaN for aliased columns; `refusal` applies if empty."""

    def __init__(
        self, n: float, has_intercept: bool, variances: dict[str, Floats], refusal: str
    ) -> None:
        self.n, self.has_intercept, self.intercept = n, has_intercept, None
        self.refusal, self._variances = "" if variances else refusal, variances
        self.aliased = np.flatnonzero(np.isnan(variances.get("HC3", []))).tolist()

    @property
    def df(self) -> float:
        return self.n - len(self._variances["HC3"]) + len(self.aliased)

    @property
    def note(self) -> str:
        return ""

    def compute_covariance(self, name: str, groups: Any = None) -> Covariance:
        if self.refusal:
            raise ValueError(f"this fit has no standard errors: {self.refusal}")
        if name not in self._variances or groups is not None:
            raise ValueError(f"the surrogate method offers cov in {tuple(self._variances)} only")
        errors = np.sqrt(np.nan_to_num(self._variances[name]))
        return _DiagonalCovariance(name, self.df, np.zeros_like(errors), errors, np.empty(0), 1.0)

    def bootstrap(self, draws: int, random_state: Any, n_jobs: int | None) -> Any:
        raise ValueError('the bootstrap needs the rows in memory; use cov="HC3"')

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)
