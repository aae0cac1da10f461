"""The interface through which calibration and inference read data, and its in-memory form.

`huberfit.distributed` implements the same interface for partitions on a cluster.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg.lapack import dgesv

from huberfit._core.design import Design, RowScaledDesign
from huberfit._core.loss import HUBER, Loss
from huberfit._core.regression import RegressionProblem
from huberfit._core.stats import CensoredRule, MadRule, ThresholdRule
from huberfit._linear.residuals import MAD_MULTIPLE, ResidualArray, Residuals
from huberfit._utils.arrays import Floats, MatrixLike, as_design, count_effective_rows
from huberfit._utils.sample_weights import WeightType, exclude_zero_precisions

_MAD_RULE = MadRule(MAD_MULTIPLE)
_TILE_ENTRIES = 2**16
_MAX_COPY_BYTES = 2**19


class RowsUnavailableError(RuntimeError):
    """The training rows were modified or released before a computation that needs them."""


class Fit(NamedTuple):
    coef: Floats  # of the centred columns, intercept first
    residuals: Residuals
    tau: float  # 0 if a rule's scale is zero
    iterations: int
    converged: bool


class RowBlock(NamedTuple):
    """One partition's rows, whitened as z = basisᵀx so that Σ w·z·zᵀ = n·I over all rows."""

    design: Design
    basis: Floats
    sparse: bool = False
    partition_index: int = 0
    offset: Floats | None = None  # this design's centre minus that of all rows

    def compute_fitted(self, coef: Floats) -> Floats:
        """Return X·coef, where `coef` refers to columns centred over all partitions."""
        if self.offset is not None:
            coef = np.append(coef[0] + self.offset @ coef, coef[1:])
        return self.design.multiply(coef)

    def project_onto_basis(self, terms: Floats) -> Floats:
        """Σ terms·z"""
        projection: Floats = self.design.multiply_transposed(terms).dot(self.basis)
        return projection

    def compute_gram(self, terms: Floats) -> Floats:
        """Σ terms·z·zᵀ"""
        gram = self.design.compute_gram(terms)
        whitened: Floats = self.basis.T @ gram @ self.basis
        uncancelled_diagonal = np.abs(gram.diagonal()).dot(np.square(self.basis))
        if uncancelled_diagonal.sum() > 1e7 * np.abs(whitened.diagonal()).sum():
            return self.design.compute_gram(terms, self.basis)
        return whitened

    def iterate_tiles(self, matrix: Floats) -> Iterator[tuple[slice, slice, Floats]]:
        """Yield Z·matrix as (row slice, column slice, tile)."""
        right_factor, row_count = self.basis @ matrix, self.design.rows
        if self.sparse:
            for k, column in enumerate(np.ascontiguousarray(right_factor.T)):
                yield slice(None), slice(k, k + 1), self.design.multiply(column)[:, None]
            return
        tile_rows = max(_TILE_ENTRIES // self.design.cols, 64)
        for first in range(0, row_count, tile_rows):
            rows = self.design.copy_rows(np.arange(first, min(first + tile_rows, row_count)))
            yield slice(first, first + tile_rows), slice(None), rows @ right_factor


def sum_fields(summaries: Sequence[Sequence[Any]]) -> list[Any]:
    """Add the blocks' summaries field by field."""
    return [sum(field[1:], field[0]) for field in zip(*summaries, strict=True)]


class RegressionData(Protocol):
    n: float  # the sum of the weights
    weight_type: WeightType | None  # None without sample weights
    design_effect: float  # n·Σw²/(Σw)² for sampling weights, and otherwise 1
    has_precision_weights: bool
    has_intercept: bool
    matrix_free: bool  # too many columns for the fit to use `basis`
    aliased: list[int]

    @property
    def parameter_count(self) -> float:
        """The effective number of parameters: the rank, reduced by a ridge penalty."""

    @property
    def basis(self) -> Floats: ...

    @property
    def centre(self) -> Floats: ...

    @property
    def responses(self) -> Residuals: ...

    def uncentre_coef(self, coef: Floats) -> Floats:
        """Return the coefficients of the uncentred columns, intercept first."""

    def solve(self, tau: float, start: Floats | None = None) -> Fit: ...

    def solve_mad(self) -> Fit: ...

    def solve_censored(self, target: float) -> Fit: ...

    def gather[Summary](
        self, function: Callable[..., Summary], residuals: Residuals, *args: Any
    ) -> list[Summary]:
        """Call function(block, its residual array, *args) on each block, in one pass over X."""

    def map_blocks(
        self, function: Callable[..., ResidualArray], residuals: Residuals, *args: Any
    ) -> Residuals:
        """Return residuals whose arrays are function(block, its residual array, *args).

        `function` must not use the block's basis.
        """

    def reweight_rows(self, template: Residuals) -> RegressionData:
        """Return these data with the weights of `template`, and each row times its `column`.

        Raises LinAlgError if that lowers the rank.
        """

    def reopen_training_data(self, fit: Fit) -> AbstractContextManager[None]:
        """Enable passes after the fit. Raises RowsUnavailableError if the rows have changed."""

    def split_by_block(self, labels: Any) -> Sequence[Any]:
        """Split one label per row into a sequence indexed by `RowBlock.partition_index`."""


def whiten_coef(data: RegressionData, coef: Floats) -> Floats:
    """Return θ with basis·θ = `coef`, for a vector or for each column of a matrix."""
    basis = data.basis
    if data.matrix_free:  # its basis has no zero rows for dependent columns
        return np.asarray(np.linalg.solve(basis.T @ basis, basis.T @ coef))
    if data.aliased:
        basis, coef = np.delete(basis, data.aliased, 0), np.delete(coef, data.aliased, 0)
    # np.linalg.solve has five times the overhead, which matters in a small fit.
    return np.asarray(dgesv(basis, coef)[2]) if len(basis) else coef


def compute_slope_direction(data: RegressionData, coef: Floats) -> Floats:
    """Return the unit vector in whitened coordinates along which the fitted values vary, or 0."""
    direction = whiten_coef(data, coef)
    direction[: data.has_intercept] = 0
    return direction / (math.hypot(*direction) or 1)


class InMemoryData:
    """Validated float64 X and y. A large X is not copied, so later changes must be detected."""

    def __init__(
        self,
        X: MatrixLike,
        y: Floats,
        fit_intercept: bool,
        weights: Floats | None = None,
        precision_weights: Floats | None = None,
        alpha: float = 0.0,
        reweight: bool = False,
        weight_type: WeightType | None = None,
    ) -> None:
        self.sparse = not isinstance(X, np.ndarray)
        self._is_borrowed = (X.data if self.sparse else X).nbytes > _MAX_COPY_BYTES
        if not self._is_borrowed:
            X = X.copy() if self.sparse else X.copy(order="K")
        weights = exclude_zero_precisions(weights, precision_weights)
        self.n = count_effective_rows(weights, len(y))
        self.weights: Floats | None = None
        if weights is not None:
            self.weights = weights * (self.n / float(weights.sum()))
        self.weight_type, self.design_effect = weight_type, 1.0
        if weight_type is WeightType.SAMPLING and self.weights is not None:
            self.design_effect = float(self.weights @ self.weights) / self.n
        self.has_intercept, self.reweight = bool(fit_intercept), reweight
        self.has_precision_weights = precision_weights is not None
        self._unscaled_design = as_design(X, self.has_intercept, self.weights)
        self.responses = ResidualArray(y.copy(), self.weights)
        self.ridge: Floats | None = None
        if alpha > 0:
            self.ridge = np.full(self._unscaled_design.cols, float(alpha))
            self.ridge[: self.has_intercept] = 0
        self._factor_design(None if precision_weights is None else np.sqrt(precision_weights))

    def _factor_design(self, column: Floats | None) -> None:
        """Set up the regression, with each row of X and y multiplied by `column`."""
        self.column = column
        self.design: Design = self._unscaled_design
        self.y = self.responses.values
        if column is not None:
            self.design, self.y = RowScaledDesign(self.design, column), self.y * column
        self.regression = RegressionProblem(self.design, self.weights, self.ridge)
        self.matrix_free, self.aliased = self.regression.matrix_free, self.regression.aliased
        self._deferred_basis: Floats | None = None

    @property
    def parameter_count(self) -> float:
        rank = self.design.cols - len(self.aliased)
        if self.ridge is None or self.matrix_free:
            return rank
        return rank - float(self.ridge @ np.square(self.basis).sum(axis=1))

    @property
    def basis(self) -> Floats:
        if not self.matrix_free:
            return self.regression.basis
        if self._deferred_basis is None:
            self._deferred_basis = self.regression.compute_minimum_norm_basis()
        return self._deferred_basis

    @property
    def centre(self) -> Floats:
        return self._unscaled_design.centre

    def uncentre_coef(self, coef: Floats) -> Floats:
        return self._unscaled_design.uncentre_coef(coef)

    def solve(
        self,
        tau: float | ThresholdRule,
        start: Floats | None = None,
        loss: Loss = HUBER,
        tolerance: float = 1e-8,
        max_iterations: int = 1000,
    ) -> Fit:
        fit = self.regression.solve(
            self.y, loss, tau, start, tolerance, max_iterations, self.reweight
        )
        if not math.isfinite(fit.coef.sum()):
            raise ValueError("the coefficients overflow: y has values too large for X; rescale it")
        residuals = ResidualArray(fit.residuals, self.weights, self.column)
        return Fit(fit.coef, residuals, fit.tau, fit.iterations, fit.converged)

    def solve_mad(self) -> Fit:
        return self.solve(_MAD_RULE)

    def solve_censored(self, target: float) -> Fit:
        return self.solve(CensoredRule(target))

    def compute_unscaled_fitted(self, coef: Floats) -> Floats:
        return self._unscaled_design.multiply(coef)

    def compute_residuals(self, coef: Floats) -> ResidualArray:
        return ResidualArray(self.y - self.design.multiply(coef), self.weights, self.column)

    def gather[Summary](
        self, function: Callable[..., Summary], residuals: Residuals, *args: Any
    ) -> list[Summary]:
        return [function(RowBlock(self.design, self.basis, self.sparse), residuals, *args)]

    def map_blocks(
        self, function: Callable[..., ResidualArray], residuals: Residuals, *args: Any
    ) -> ResidualArray:
        # A matrix-free basis is expensive, and `function` does not need one.
        return function(RowBlock(self.design, np.empty((0, 0)), self.sparse), residuals, *args)

    def reweight_rows(self, template: Residuals) -> InMemoryData:
        assert isinstance(template, ResidualArray)
        data = copy.copy(self)
        data.weights = template.weights
        data.n = self.n if template.weights is None else float(template.weights.sum())
        data._factor_design(template.column)
        if data.aliased != self.aliased:
            raise np.linalg.LinAlgError("the reweighted rows do not determine every coefficient")
        return data

    def split_by_block(self, labels: Any) -> Sequence[Any]:
        return [labels]

    def reopen_training_data(self, fit: Fit) -> AbstractContextManager[None]:
        if self._is_borrowed and not self._is_unchanged(fit):
            raise RowsUnavailableError("X was changed after the fit, and a large X is not copied")
        return nullcontext()

    def _is_unchanged(self, fit: Fit) -> bool:
        assert isinstance(fit.residuals, ResidualArray)
        stored_residuals, fitted = fit.residuals.values, self.design.multiply(fit.coef)
        tolerance = 1e-13 * np.abs(self.y) + 1e-9 * (np.abs(stored_residuals) + np.ptp(fitted))
        is_unchanged = (
            np.abs(self.y - fitted - stored_residuals)
            <= 1e-3 * fit.residuals.compute_scale() + tolerance
        )
        weights = fit.residuals.apply_weights(np.ones(len(stored_residuals)))
        if not np.isfinite(fitted).all() or not is_unchanged[weights > 0].all():
            return False
        # A column whose coefficient is zero can change without changing a residual.
        gram = RowBlock(self.design, self.basis).compute_gram(weights) / self.n
        return np.allclose(gram, np.eye(len(gram)), atol=1e-3)
