"""Partitions as one regression problem, for the same rules and inference as data in memory."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from huberfit._calibration.intercept import solve_censored_equation
from huberfit._core.design import RowScaledDesign
from huberfit._core.stats import compute_nonzero_mad, median
from huberfit._linear.regression_data import (
    Fit,
    InMemoryData,
    RowBlock,
    RowsUnavailableError,
    sum_fields,
)
from huberfit._linear.residuals import MAD_MULTIPLE, ResidualArray, Residuals
from huberfit._utils.arrays import Floats, as_design
from huberfit._utils.validation import require_memory
from huberfit.distributed.inputs import Partition
from huberfit.distributed.newton import NewtonSolver
from huberfit.distributed.partition_executor import PartitionExecutor
from huberfit.distributed.partition_statistics import combine_shapes, summarise_partition
from huberfit.distributed.residuals import PartitionedResiduals

_MIN_RELATIVE_EIGENVALUE = 1e-10


class SharedCoordinates(NamedTuple):
    """The coordinates that all partitions share."""

    has_intercept: bool
    centre: Floats
    offset: float  # of y
    weight_factor: float
    # Returns a partition's weights and row multipliers, if a rule has reweighted the rows.
    get_template: Callable[[Partition], ResidualArray] | None = None

    def get_responses(self, partition: Partition) -> ResidualArray:
        if not partition.weight:
            return ResidualArray(np.empty(0))
        if self.get_template is not None:
            return self.get_template(partition)._replace(values=partition.y)
        weights = partition.weights
        if self.weight_factor != 1:
            weights = self.weight_factor * (
                np.ones_like(partition.y) if weights is None else weights
            )
        return ResidualArray(partition.y, weights)

    def make_precision_template(self, partition: Partition) -> ResidualArray:
        responses = self.get_responses(partition)
        if not partition.weight:
            return responses
        assert partition.precisions is not None
        column = np.sqrt(partition.precisions)
        return ResidualArray(column, responses.weights, column)

    def make_block(self, partition: Partition, basis: Floats, column: Floats | None) -> RowBlock:
        design = as_design(partition.X, self.has_intercept, partition.weights)
        offset = design.centre - self.centre
        local_basis = np.vstack([basis[:1] + offset @ basis, basis[1:]])
        if column is not None:
            design = RowScaledDesign(design, column)
        return RowBlock(design, local_basis, False, partition.partition_index, offset)

    def compute_residuals(self, coef: Floats, partition: Partition) -> ResidualArray:
        responses = self.get_responses(partition)
        if not partition.weight:
            return responses
        block = self.make_block(partition, np.empty((len(coef), 0)), None)
        values = responses.values - self.offset - block.compute_fitted(coef)
        if responses.column is not None:
            values *= responses.column
        return responses._replace(values=values)


class PartitionedData:
    """The basis, rank and starting point are computed from each partition's sigma points."""

    matrix_free = has_precision_weights = False
    _typical_multiplier = 1.0  # of the rows, under precision weights

    def __init__(
        self,
        executor: PartitionExecutor,
        fit_intercept: bool,
        alpha: float,
        tau: float | None,
        weight_type: str,
    ) -> None:
        self.executor, self.has_intercept = executor, bool(fit_intercept)
        shapes, moments = zip(
            *executor.run(partial(summarise_partition, self.has_intercept, tau)), strict=True
        )
        self.shape, self._row_counts = combine_shapes(shapes), [shape.row_count for shape in shapes]
        executor.cache_if_small(8 * self.shape.row_count * self.shape.feature_count)
        byte_count = 64 * len(shapes) * self.shape.feature_count**2
        require_memory(
            byte_count, "A Gram matrix per partition", 'use fewer, or method="surrogate"'
        )
        self.weight_type, self.n, self.design_effect = self.shape.resolve_weights(weight_type)
        normalised_weights = (
            np.array([shape.weight for shape in shapes if shape.active_row_count])
            / self.shape.weight
        )
        moments = tuple(local_moments for local_moments in moments if local_moments is not None)
        offset = (
            median(np.array([part.median for part in moments]), normalised_weights)
            * self.has_intercept
        )
        self._scale = median(np.array([part.scale for part in moments]), normalised_weights)
        response_mads = np.array([part.response_mad for part in moments])
        self._response_scale = compute_nonzero_mad(response_mads, normalised_weights)
        points, fitted = zip(
            *(local_moments.make_sigma_points() for local_moments in moments), strict=True
        )
        counts = [len(values) for values in fitted]
        self._sigma_points = _make_padded_data(
            np.vstack(points),
            np.concatenate(fitted) - offset,
            np.repeat(normalised_weights / counts, counts),
            self.has_intercept,
            alpha,
        )
        self.aliased, self.parameter_count = (
            self._sigma_points.aliased,
            self._sigma_points.parameter_count,
        )
        self.basis, self.centre = self._sigma_points.basis, self._sigma_points.centre
        self.coordinates = SharedCoordinates(
            self.has_intercept, self.centre, offset, self.n / self.shape.weight
        )
        self.responses = self._make_residuals(self.coordinates.get_responses)

    def uncentre_coef(self, coef: Floats) -> Floats:
        coef = self._sigma_points.uncentre_coef(coef)
        coef[0] += self.coordinates.offset
        return coef

    def solve(self, tau: float, start: Floats | None = None) -> Fit:
        solver = self._make_solver(start)
        return self._make_fit(solver, tau, solver.solve_with_continuation(tau, self._scale))

    def solve_mad(self) -> Fit:
        def estimate_tau(residuals: Residuals, _: float) -> float:
            return MAD_MULTIPLE * residuals.compute_scale()

        return self._solve_rule(estimate_tau, self._scale)

    def solve_censored(self, target: float) -> Fit:
        def estimate_tau(residuals: Residuals, initial_tau: float) -> float:
            return solve_censored_equation(residuals, target, initial_tau)[0]

        return self._solve_rule(estimate_tau, self._scale * math.sqrt(self.n / target))

    def gather[Summary](
        self, function: Callable[..., Summary], residuals: Residuals, *args: Any
    ) -> list[Summary]:
        task = self._make_block_task(function, residuals, args, None)
        return [summary for summary in self.executor.run(task) if summary is not None]

    def map_blocks(
        self, function: Callable[..., ResidualArray], residuals: Residuals, *args: Any
    ) -> PartitionedResiduals:
        empty = ResidualArray(np.empty(0))
        return self._make_residuals(self._make_block_task(function, residuals, args, empty))

    def reweight_rows(self, template: Residuals) -> PartitionedData:
        assert isinstance(template, PartitionedResiduals)
        data = copy.copy(self)
        data.coordinates = self.coordinates._replace(get_template=template.residual_function)
        gram, data.n = sum_fields(data.gather(_sum_gram, template))
        ridge = self._sigma_points.ridge
        penalty = 0 if ridge is None else (self.basis.T * ridge) @ self.basis
        gram = gram / data.n + penalty
        eigenvalues = np.linalg.eigvalsh(gram)
        if eigenvalues[0] < _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]:
            raise np.linalg.LinAlgError("the reweighted rows do not determine every coefficient")
        data.basis = solve_triangular(np.linalg.cholesky(gram), self.basis.T, lower=True).T
        if ridge is not None:
            data.parameter_count = len(gram) - float(ridge @ np.square(data.basis).sum(axis=1))
        return data

    def apply_precision_weights(self) -> PartitionedData:
        """Return these data with each row multiplied by the root of its precision weight."""
        template = self._make_residuals(self.coordinates.make_precision_template)
        data = self.reweight_rows(template)
        data.has_precision_weights, data._typical_multiplier = True, template.compute_scale()
        data._scale *= data._typical_multiplier
        data._response_scale *= data._typical_multiplier
        return data

    def _make_block_task(
        self, function: Callable[..., Any], residuals: Residuals, args: Any, empty_result: Any
    ) -> Callable[[Partition], Any]:
        assert isinstance(residuals, PartitionedResiduals)
        return partial(
            _call_on_block,
            self.coordinates,
            self.basis,
            residuals.residual_function,
            function,
            args,
            empty_result,
        )

    @contextmanager
    def reopen_training_data(self, fit: Fit) -> Iterator[None]:
        with self.executor.open_session():
            if (
                fit.tau
                and fit.converged
                and not self._make_solver(fit.coef).minimise_loss(fit.tau, 1e-6, 0)
            ):
                raise RowsUnavailableError("the data were changed after the fit")
            yield

    def split_by_block(self, labels: Any) -> Sequence[Any]:
        if isinstance(labels, list | tuple | range) and len(labels) == len(self._row_counts):
            return labels
        labels = np.asarray(labels)
        if labels.shape != (self.shape.row_count,):
            raise ValueError(
                "groups must have a label for each row, or an entry for each partition"
            )
        return np.split(labels, np.cumsum(self._row_counts)[:-1])

    def compute_residuals(self, coef: Floats) -> PartitionedResiduals:
        return self._make_residuals(partial(self.coordinates.compute_residuals, coef))

    def _make_residuals(
        self, residual_function: Callable[[Partition], ResidualArray]
    ) -> PartitionedResiduals:
        return PartitionedResiduals(
            residual_function, self.executor.cache_results(residual_function)
        )

    def _make_solver(self, start: Floats | None) -> NewtonSolver:
        def gather(function: Callable[..., Any], coef: Floats, *args: Any) -> list[Any]:
            return self.gather(function, self.compute_residuals(coef), *args)

        if start is None:
            start = self._sigma_points.solve(
                10 * self._scale / self._typical_multiplier
                or self._sigma_points.responses.compute_scale()
                or 1
            ).coef
        sigma_points = self._sigma_points
        column_rms = self._typical_multiplier * np.sqrt(
            np.diag(sigma_points.design.compute_gram(sigma_points.weights)) / sigma_points.n
        )
        return NewtonSolver(gather, self.n, self.basis, sigma_points.ridge, column_rms, start)

    def _solve_rule(self, rule: Callable[[Residuals, float], float], initial_tau: float) -> Fit:
        solver = self._make_solver(None)
        result = solver.solve_fixed_point(
            lambda coef, tau: rule(self.compute_residuals(coef), tau),
            initial_tau or 1.0,
            self._response_scale,
        )
        return self._make_fit(solver, *result)

    def _make_fit(self, solver: NewtonSolver, tau: float, converged: bool) -> Fit:
        return Fit(
            solver.coef, self.compute_residuals(solver.coef), tau, solver.step_count, converged
        )


def _make_padded_data(
    X: Floats, y: Floats, weights: Floats, has_intercept: bool, alpha: float
) -> InMemoryData:
    """Pad with rows of weight 0, since a design with fewer rows than columns has no basis."""
    padding_rows = max(X.shape[1] + 1 - len(X), 0)
    X, y, weights = (
        np.pad(X, [(0, padding_rows), (0, 0)]),
        np.pad(y, (0, padding_rows)),
        np.pad(weights, (0, padding_rows)),
    )
    return InMemoryData(X, y, has_intercept, weights, alpha=alpha)


def _call_on_block(
    coordinates: SharedCoordinates,
    basis: Floats,
    residual_function: Callable[[Partition], ResidualArray],
    function: Callable[..., Any],
    args: Any,
    empty_result: Any,
    partition: Partition,
) -> Any:
    if not partition.weight:
        return empty_result
    residuals = residual_function(partition)
    return function(coordinates.make_block(partition, basis, residuals.column), residuals, *args)


def _sum_gram(block: RowBlock, residuals: ResidualArray) -> tuple[Floats, float]:
    weights = residuals.apply_weights(np.ones(len(residuals.values)))
    return block.compute_gram(weights), float(weights.sum())
