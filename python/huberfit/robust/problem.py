"""A regression problem, prepared for the core's subset search."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_random_state

from huberfit._core.design import Design, RowScaledDesign
from huberfit._core.stats import compute_nonzero_mad, median
from huberfit._core.subsets import Criterion, MeanLoss, Sample, SearchOptions, SearchResult
from huberfit._linear.row_weights import RowWeights
from huberfit._parallel.threads import get_thread_count
from huberfit._utils.arrays import (
    Floats,
    MatrixLike,
    as_design,
    count_effective_rows,
    split_intercept,
)
from huberfit._utils.validation import check_count, require_finite, require_memory

_EPSILON = float(np.finfo(np.float64).eps)
_MAX_INTERPOLATED_COLUMNS = 2000  # the time to interpolate is cubic in the column count


class SubsetProblem:
    """The rows of positive weight, with orthonormal columns and y as (y − offset)/response_scale.

    Coefficients, residuals and thresholds are all in these coordinates, so a search is independent
    of the data's units. `unscale_coef` and `compute_unscaled_residuals` convert back. Precision
    weights scale the rows of `sample` and of all residuals, but not of `X`, `y` and `design`.
    """

    def __init__(
        self,
        X: MatrixLike,
        y: Floats,
        row_weights: RowWeights,
        fit_intercept: bool,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.seed, self.threads = _resolve_seed(random_state), get_thread_count(n_jobs)
        weights, precisions, weight_type = row_weights
        self.n = count_effective_rows(weights, len(y))
        self._all_rows = None
        if weights is not None:
            if not weights.all():
                require_finite(X.data if sparse.issparse(X) else X, "X")
                self._all_rows = X, y, row_weights
                precisions = None if precisions is None else precisions[weights > 0]
                X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
            weights = None if (weights == 1).all() else weights * (self.n / weights.sum())
        self.X, self.y, self.weights = X, y, weights
        self.row_weights = RowWeights(weights, precisions, weight_type)
        row_count, column_count = X.shape
        if column_count > max(row_count, _MAX_INTERPOLATED_COLUMNS):
            raise ValueError(
                f"{row_count:,} rows cannot determine {column_count:,} coefficients, so outliers "
                "are not identifiable; use a penalty, as in HuberLassoCV"
            )
        advice = "select fewer columns, or use AdaptiveHuberRegressor or HuberLasso"
        require_memory(
            8.0 * column_count * (row_count + 4 * column_count), "a subset search", advice
        )
        self.design = as_design(X, bool(fit_intercept), weights)
        self.offset = median(y, weights) if fit_intercept else 0.0
        deviations = self.row_weights.scale_rows(y - self.offset)
        self.response_scale = compute_nonzero_mad(deviations, weights) or 1.0
        with np.errstate(over="ignore"):
            self.sample = Sample(
                self.scale_design(self.design), deviations / self.response_scale, weights
            )
        self._max_row_factor = 1.0 if precisions is None else float(np.sqrt(precisions.max()))
        self.basis = self.sample.basis
        self.rank: int = self.basis.shape[1]
        if not self.rank:
            raise ValueError("X is all zeros and fit_intercept=False, so there is nothing to fit")

    def scale_design(self, design: Design) -> Design:
        """Return a view of `design` with its rows scaled by the precision weights."""
        precisions = self.row_weights.precision
        return design if precisions is None else RowScaledDesign(design, np.sqrt(precisions))

    def make_options(self, **settings: Any) -> SearchOptions:
        return SearchOptions(seed=self.seed, threads=self.threads, **settings)

    def search(
        self, criterion: Criterion, starts: Sequence[Floats] = (), **settings: Any
    ) -> SearchResult:
        return self.sample.search(criterion, self.make_options(**settings), starts)

    def solve_irls(self, loss: str, tau: float, start: Floats, **settings: Any) -> SearchResult:
        """The local minimum of the mean loss that IRLS reaches from `start`."""
        return self.search(MeanLoss(loss, tau), [start], trials=0, **settings)

    def refit_inliers(self, coef: Floats, tau: float) -> Floats:
        """Least squares on the rows within tau of `coef`."""
        return self.solve_irls("talworth", tau, coef, max_steps=1).coef

    def estimate_rounding_error(self, coef: Floats) -> float:
        """A bound on the rounding error of a residual."""
        offset_error = 16 * _EPSILON * abs(self.offset) * self._max_row_factor / self.response_scale
        return 1e-11 * (1 + float(np.abs(coef).max())) + offset_error

    def unscale_coef(self, coef: Floats) -> tuple[float, Floats]:
        """The intercept and the slopes, in the units of X and y."""
        intercept, slopes = split_intercept(self.design, self.basis @ coef * self.response_scale)
        return intercept + self.offset, slopes

    def compute_unscaled_residuals(self, coef: Floats) -> Floats:
        """Residuals of all rows, of any weight, in the units of y; rounding error becomes 0."""
        centred = self.basis @ coef * self.response_scale
        if self._all_rows is None:
            row_weights = self.row_weights
            residuals = (self.y - self.offset) - self.design.multiply(centred)
        else:
            X, y, row_weights = self._all_rows
            intercept, slopes = split_intercept(self.design, centred)
            residuals = (y - self.offset) - (X @ slopes + intercept)
        residuals = row_weights.scale_rows(residuals)
        residuals[np.abs(residuals) <= self.estimate_rounding_error(coef) * self.response_scale] = 0
        return residuals

    def compute_h(self, breakdown: float) -> float:
        """The h of LTS and MCD: ⌊(n + p + 1)/2⌋ at a breakdown of ½, ⌊(3n + p + 1)/4⌋ at ¼."""
        h = np.floor((1 - breakdown) * self.n + breakdown * (self.rank + 1) + 1e-9)
        return float(min(h, self.n))

    def count_rows(self, mask: NDArray[np.bool_]) -> float:
        return float(np.count_nonzero(mask) if self.weights is None else self.weights @ mask)


def _resolve_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return check_count("random_state", random_state, minimum=0) % 2**64
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))
