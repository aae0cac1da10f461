"""Cross-validation over tau and alpha, on validated arrays."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from huberfit._core.penalised import (
    MAX_TALL_FOLDS,
    PathFit,
    PenalisedProblem,
    compute_held_out_losses,
    compute_held_out_residuals,
)
from huberfit._core.stats import MAD_MULTIPLE
from huberfit._linear.folds import Fold
from huberfit._linear.residuals import ResidualArray
from huberfit._parallel.threads import get_thread_count, parallel_map
from huberfit._utils.arrays import Floats
from huberfit.penalised.objective import Objective, compute_robust_scale
from huberfit.penalised.validation_curve import MIN_OVERFIT_COLUMNS, ValidationCurve

_RESIDUAL_CAP = 30  # on a held-out |residual|, in robust scales of y
_RIDGE_LIKE_L1_RATIO = 0.05
_MAX_ACTIVE_PER_ROW = 0.4  # a concave path on wide data stops above this
ZERO_SCALE_RATIO = 1e-9  # a scale below this fraction of the scale of y counts as zero


class PathCrossValidator:
    """Fits an objective's folds. Each is a vector of weights over the one shared X.

    Select the curve with the smallest loss, and refit with `objective.solve(tau, alpha)`.
    """

    def __init__(self, objective: Objective, folds: Sequence[Fold], n_jobs: int | None = None):
        self.objective, self.n_jobs = objective, n_jobs
        # On tall data the threads share each pass over X; tasks would each need long vectors.
        self._task_jobs = 1 if objective.is_tall else n_jobs
        rows = len(objective.y)
        # The curves' losses are divided by its square, which could overflow. It is a power of 2.
        self.loss_unit = math.ldexp(0.5, math.frexp(objective.response_scale)[1])
        self._is_wide = 2 * objective.feature_count > objective.n
        self._weights = (
            np.broadcast_to(1.0, rows) if objective.weights is None else objective.weights
        )
        self._folds = [fold for fold in folds if self._weights[fold.test].any()]
        if not self._folds:
            raise ValueError("cv gives no fold with a test row of positive weight")
        self._tests = [fold.test for fold in self._folds]
        self._fold_weights = np.array([self._weights[test].sum() for test in self._tests])
        self._fold_weights /= self._fold_weights.sum()
        self.held_out_weights = (
            None if objective.weights is None else self._weights[np.concatenate(self._tests)]
        )
        # A fold's problem is cached only if the total size is small relative to X.
        cache_size = len(self._folds) * (4 * objective.feature_count + rows)
        should_cache = cache_size <= max(objective.stored_count / 3 if self._is_wide else 0, 2**20)
        should_cache |= objective.is_tall and len(self._folds) <= MAX_TALL_FOLDS
        self._should_cache = should_cache
        self._problems: list[PenalisedProblem] = []

    def clear_cache(self) -> None:
        """Free the folds' problems until the next search."""
        self._problems = []

    def compute_curves(
        self,
        taus: Sequence[float],
        score_tau: float,
        alphas: int | ArrayLike = 100,
        eps: float | None = None,
        patience: int | None = None,
        centre: bool = False,
    ) -> list[ValidationCurve]:
        """Each tau's curve, scored by Huber's loss at `score_tau` (inf for squared error).

        A curve stops once `patience` alphas have passed without a better score. On wide data a
        generated grid also stops once it overfits, since fits near interpolation are slow. With
        `centre`, the score ignores the intercept.
        """
        if self._should_cache and not self._problems:
            self._problems = parallel_map(self._make_fold_problem, self._folds, self._task_jobs)
        grids = parallel_map(
            lambda tau: self.objective.make_alpha_grid(tau, alphas, eps), taus, self._task_jobs
        )
        count, fold_count, n = len(grids[0]), len(self._folds), self.objective.n
        curves = [
            ValidationCurve(tau, grid, fold_count) for tau, grid in zip(taus, grids, strict=True)
        ]
        is_generated_grid = isinstance(alphas, Integral)
        may_overfit = is_generated_grid and self._is_wide and n > 2 * MIN_OVERFIT_COLUMNS
        min_steps = patience or max(count // 10, 3)
        running: list[tuple[ValidationCurve, list[PathFit]]] = [(curve, []) for curve in curves]
        for batch in self._split_alpha_batches(count, min_steps, patience is not None, may_overfit):
            advanced, running = self._solve_alpha_batch(running, batch, is_generated_grid), []
            for curve, fits in advanced:
                self._score_alpha_batch(curve, batch, fits, score_tau, centre)
            last, min_loss = batch.stop - 1, min(curve.min_loss for curve in curves)
            for curve, fits in advanced:
                if math.isnan(curve.losses[last]):
                    stop = True
                elif patience:
                    stop = last >= curve.best_index + patience
                else:
                    stop = may_overfit and curve.is_overfitting(
                        last, n, min_steps, curve.min_loss > min_loss
                    )
                if not stop:
                    running.append((curve, fits))
            if not running:
                break
        return curves

    def run_pilot(self) -> tuple[float, ValidationCurve]:
        """Return a robust scale of the held-out residuals, and their curve.

        A coarse search runs at tau = 1.345·scale, starting from the scale of y, and repeats while
        the scale falls by 30% or more. Training residuals would shrink to zero with alpha.
        """
        scale = initial_scale = self.objective.response_scale
        # Only on wide data does the held-out loss change rapidly with alpha.
        count = 30 if self._is_wide else 3 if self.objective.is_tall else 8
        eps = 1e-2 if self.objective.settings.l1_ratio else None
        while True:
            tau = MAD_MULTIPLE * scale
            [curve] = self.compute_curves([tau], tau, count, eps, patience=3)
            previous, scale = scale, compute_robust_scale(curve.residuals, self.held_out_weights)
            if scale > 0.7 * previous or scale < ZERO_SCALE_RATIO * initial_scale:
                return scale, curve

    def predict_held_out(self, curve: ValidationCurve) -> tuple[Floats, Floats]:
        """Return the folds' mean coefficients at the best alpha, and a fitted value for every row.

        A row in a test set has its held-out prediction, and any other row that of the mean.
        """
        objective, (fits, k) = self.objective, curve.best_fits
        coef = sum((fit.get_coef(k) for fit in fits[1:]), fits[0].get_coef(k)) / len(fits)
        zeros = np.zeros(len(objective.y))
        fitted = objective.design.multiply(coef)
        held_out = -compute_held_out_residuals(objective.columns, zeros, fits, self._tests, k)
        fitted[np.concatenate(self._tests)] = held_out
        return coef, fitted

    def make_held_out_array(self, curve: ValidationCurve) -> ResidualArray:
        factors = self.objective.row_factors
        column = None if factors is None else factors[np.concatenate(self._tests)]
        return ResidualArray(curve.residuals, self.held_out_weights, column)

    def _split_alpha_batches(
        self, count: int, min_steps: int, has_patience: bool, may_overfit: bool
    ) -> list[slice]:
        """Return the index ranges of the alphas that the folds solve between two scorings."""
        # A ridge-like fit is dense, so small batches bound the memory.
        is_dense_path = (
            self.objective.settings.l1_ratio <= _RIDGE_LIKE_L1_RATIO and not self.objective.is_tall
        )
        if has_patience:
            first = stride = min_steps
        elif may_overfit or is_dense_path:
            # Near interpolation a concave or a large sparse fit costs hundreds of steps.
            objective = self.objective
            large_sparse = (
                objective.n >= 2000
                and 4 * objective.stored_count < objective.n * objective.feature_count
            )
            is_expensive = objective.settings.penalty != "l1" or large_sparse
            min_stride = max(min_steps // 5, 1) if is_expensive else min_steps // 2
            first, stride = 2 * min_steps, min_stride if self._problems else 2 * min_steps
        else:
            first = stride = count
        return [slice(*ends) for ends in pairwise([0, *range(first, count, stride), count])]

    def _make_fold_problem(self, fold: Fold) -> PenalisedProblem:
        return self.objective.make_problem(fold.compute_training_weights(self._weights))

    def _solve_fold_group(
        self,
        curve: ValidationCurve,
        previous_fits: list[PathFit],
        group: range,
        batch: slice,
        is_generated_grid: bool,
    ) -> list[PathFit]:
        """Solve the folds in `group` at one batch of alphas, warm-started from `previous_fits`."""
        objective, cached = self.objective, self._problems
        problems = [cached[f] if cached else self._make_fold_problem(self._folds[f]) for f in group]
        may_overfit = (
            is_generated_grid and objective.feature_count > objective.n > 2 * MIN_OVERFIT_COLUMNS
        )
        fits = objective.solve_paths(
            curve.tau,
            curve.alphas[batch],
            [previous_fits[f].get_coef(-1) for f in group if previous_fits],
            problems,
            interpolate=is_generated_grid and objective.settings.l1_ratio > _RIDGE_LIKE_L1_RATIO,
            max_active=_MAX_ACTIVE_PER_ROW * objective.n if may_overfit else math.inf,
        )
        if not all(fit.converged[: fit.solved_count].all() for fit in fits):
            curve.converged = False
        return fits

    def _solve_alpha_batch(
        self,
        running: list[tuple[ValidationCurve, list[PathFit]]],
        batch: slice,
        is_generated_grid: bool,
    ) -> list[tuple[ValidationCurve, list[PathFit]]]:
        objective, folds = self.objective, range(len(self._folds))
        # Tall folds are solved in groups that share their passes over X.
        count = math.ceil(len(folds) / MAX_TALL_FOLDS) if objective.is_tall else len(folds)
        groups = [
            folds[k * len(folds) // count : (k + 1) * len(folds) // count] for k in range(count)
        ]
        tasks = [
            (curve, previous_fits, group) for curve, previous_fits in running for group in groups
        ]
        results = parallel_map(
            lambda task: self._solve_fold_group(*task, batch, is_generated_grid),
            tasks,
            self._task_jobs,
        )
        fits = chain.from_iterable(results)
        return [(curve, [next(fits) for _ in folds]) for curve, _ in running]

    def _score_alpha_batch(
        self, curve: ValidationCurve, batch: slice, fits: list[PathFit], tau: float, centre: bool
    ) -> None:
        objective = self.objective
        columns, y = objective.columns, objective.y
        cap = max(_RESIDUAL_CAP * objective.response_scale, tau) if tau < math.inf else tau
        centre = centre and objective.design.has_intercept
        threads = get_thread_count(self.n_jobs) if len(y) > 1000 else 1
        losses = compute_held_out_losses(
            columns,
            y,
            objective.weights,
            fits,
            self._tests,
            tau,
            cap,
            self.loss_unit,
            centre,
            threads,
        )
        losses[min(fit.solved_count for fit in fits) :] = np.nan
        curve.fold_losses[batch], curve.losses[batch] = losses, losses @ self._fold_weights
        curve.active_counts[batch] = np.mean([np.diff(fit.starts) for fit in fits], axis=0)
        # Among losses that differ only by rounding, the largest alpha is selected.
        mean_losses = curve.losses[: batch.stop]
        curve.best_index = int(np.argmax(mean_losses <= np.nanmin(mean_losses) * (1 + 1e-10)))
        if curve.best_index >= batch.start:
            k = curve.best_index - batch.start
            curve.residuals = compute_held_out_residuals(columns, y, fits, self._tests, k)
            curve.best_fits = fits, k
            curve.start = fits[0].get_coef(k) if objective.is_tall else None
