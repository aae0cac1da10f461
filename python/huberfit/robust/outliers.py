"""Diagnostics of outliers in y and leverage points in X."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import chdtri
from sklearn.utils import check_array

from huberfit._core.stats import NORMAL_QUARTILE
from huberfit._linear.row_weights import RowWeights
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.extras import require_extra
from huberfit._utils.validation import check_number
from huberfit.robust.consistency_constants import compute_trimmed_variance
from huberfit.robust.indicator_columns import find_tied_columns
from huberfit.robust.problem import SubsetProblem

_TAIL_PROBABILITY = 0.025


@dataclass(frozen=True)
class Diagnostics:
    """One entry per row. A row that is both an outlier and a leverage point biases a Huber fit.

    Attributes
    ----------
    residuals : array
        In units of the fit's scale; infinite for non-zero residuals if the scale is 0.
    distances, mahalanobis : array
        Mahalanobis distances of the rows of X, under the MCD and the classical covariance.
    cutoff, distance_cutoff : float
        The limits for `outliers` and `leverage`.
    """

    residuals: Floats
    distances: Floats
    mahalanobis: Floats
    cutoff: float
    distance_cutoff: float

    @property
    def outliers(self) -> NDArray[np.bool_]:
        return np.abs(self.residuals) > self.cutoff

    @property
    def leverage(self) -> NDArray[np.bool_]:
        return self.distances > self.distance_cutoff

    def to_frame(self) -> Any:
        """The table as a pandas DataFrame."""
        with require_extra("tables"):
            import pandas as pd
        names = ["residuals", "outliers", "distances", "mahalanobis", "leverage"]
        return pd.DataFrame({name: getattr(self, name) for name in names})


def diagnostics(
    model: Any,
    X: MatrixLike,
    y: ArrayLike,
    *,
    cutoff: float = 3.0,
    breakdown: float | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Diagnostics:
    """Standardised residuals beside robust distances, for any fitted regressor.

    Parameters
    ----------
    model : fitted regressor
        Its `scale_` is used, or without one, the MAD of the residuals.
    cutoff : float
        An outlier lies more than this many scales from the fit.
    breakdown : float, optional
        As in `robust_distances`. By default 0.25, or 0.5 if a fifth of the rows are outliers.
    """
    fitted, target = model.predict(X), check_array(y, ensure_2d=False, input_name="y").ravel()
    if target.shape != fitted.shape:
        raise ValueError(f"y has {len(target)} values, but X has {len(fitted)} rows")
    residuals = target - fitted
    scale = getattr(model, "scale_", np.median(np.abs(residuals)) / NORMAL_QUARTILE)
    if scale == 0:
        residuals[np.abs(residuals) <= 1e-7 * np.std(fitted) + 1e-13 * np.abs(fitted)] = 0
    with np.errstate(divide="ignore", over="ignore"):
        np.divide(residuals, scale, out=residuals, where=residuals != 0)
    if breakdown is None:
        outlier_fraction = np.mean(np.abs(residuals) > check_number("cutoff", cutoff))
        breakdown = 0.5 if outlier_fraction > 0.2 else 0.25
    robust, classical, dimensions = _compute_distances(X, breakdown, random_state, n_jobs)
    distance_cutoff = float(np.sqrt(chdtri(max(dimensions, 1), _TAIL_PROBABILITY)))
    return Diagnostics(residuals, robust, classical, cutoff, distance_cutoff)


def robust_distances(
    X: MatrixLike, *, breakdown: float = 0.25, random_state: Any = 0, n_jobs: int | None = None
) -> Floats:
    """Mahalanobis distances under the reweighted minimum covariance determinant (MCD) estimate.

    Indicator columns, and others that are constant on most rows, are excluded: they would make the
    estimate singular. If no column remains, every distance is 0.

    Parameters
    ----------
    breakdown : float
        The fraction of rows, up to 0.5, that the estimate may ignore.
    """
    return _compute_distances(X, breakdown, random_state, n_jobs)[0]


def _compute_distances(
    X: MatrixLike, breakdown: float, random_state: Any, n_jobs: int | None
) -> tuple[Floats, Floats, int]:
    """Robust and classical distances, and the rank of the centred columns."""
    breakdown = check_number("breakdown", breakdown, 0, 0.5, ends="(]")
    X = _select_continuous_columns(
        check_array(X, accept_sparse="csc", dtype=np.float64, input_name="X")
    )
    n = len(X)
    if not X.size:
        return np.zeros(n), np.zeros(n), 0
    problem = SubsetProblem(X, np.zeros(n), RowWeights(), True, random_state, n_jobs)
    sample, dimensions = problem.sample, problem.rank - 1
    fraction = problem.compute_h(breakdown) / n
    raw = sample.search_ellipsoid(fraction, problem.make_options(trials=500, first_steps=1))
    chi2_median, chi2_cutoff = chdtri(dimensions, [0.5, _TAIL_PROBABILITY])
    inlier_mask = raw * chi2_median <= np.median(raw) * chi2_cutoff
    robust = sample.compute_squared_distances(inlier_mask.astype(np.float64))
    robust *= 1 - 1 / inlier_mask.sum()
    robust *= compute_trimmed_variance(1 - _TAIL_PROBABILITY, dimensions)
    classical = sample.compute_squared_distances(np.ones(n)) * (1 - 1 / n)
    return np.sqrt(robust), np.sqrt(classical), dimensions


def _select_continuous_columns(X: MatrixLike) -> Floats:
    if sparse.issparse(X):
        X = X[:, np.diff(X.indptr) > X.shape[0] / 2].toarray()
    continuous: Floats = X[:, ~find_tied_columns(X)]
    return continuous
