"""Choosing alpha, tau, the graph weight and gamma by leave-one-out cross-validation."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from huberfit._calibration.holdout import HeldOut, HoldoutTauSelector, Tuning
from huberfit._calibration.threshold_spec import ThresholdSpec
from huberfit._core.loss import HUBER
from huberfit._utils.arrays import Floats
from huberfit.kernel.features import FeatureProblem
from huberfit.kernel.kernels import Kernel, make_standardised_kernel
from huberfit.kernel.leave_one_out import LeaveOneOut, has_neighbour_correlation
from huberfit.kernel.problem import FitSensitivity, KernelProblem
from huberfit.kernel.spectral import SpectralProblem
from huberfit.kernel.training_data import TrainingData

_MAX_GAMMA_INCREASES = 7
_MAX_FULL_SEARCH_ROWS = 400  # above this, an approximation evaluates the alpha grid
_TIE_TOLERANCE = 5e-4  # relative difference below which validation losses are tied
type _Predictor = Callable[[float, float], HeldOut]  # called with alpha and tau
type ProblemFactory = Callable[[TrainingData], Mapping[float, KernelProblem]]


class Selection(NamedTuple):
    kernel: Kernel
    graph_weight: float
    problem: KernelProblem
    tuning: Tuning


class KernelCrossValidator:
    def __init__(
        self, data: TrainingData, centre: float, tau: ThresholdSpec, max_iter: int
    ) -> None:
        self._data, self._max_iter = data, max_iter
        self._selector = HoldoutTauSelector(data.y, data.unequal_weights, centre, tau)
        self._leave_one_out = LeaveOneOut(data.X, data.y, data.weights)

    def select_best(
        self, data: TrainingData, problems: Mapping[float, KernelProblem], alphas: Floats | None
    ) -> Selection:
        """Select the graph weight, alpha and tau. `problems` is keyed by graph weight."""
        grid = data.make_alpha_grid() if alphas is None else alphas
        tunings = [self._tune_problem(data, problem, grid) for problem in problems.values()]
        best = self._selector.compute_losses(tunings).argmin()
        return Selection(data.kernel, *list(problems.items())[best], tunings[best])

    def try_standardised_kernel(self, best: Selection, make_problems: ProblemFactory) -> Selection:
        """Try standardised columns, since a column of large scale dominates the distances."""
        data = self._data
        kernel = make_standardised_kernel(str(data.kernel.function), data.X, data.weights)
        if kernel is None:
            return best
        data = replace(data, kernel=kernel)
        trial = self.select_best(data, make_problems(data), None)
        best_loss, trial_loss = self._selector.compute_losses([best.tuning, trial.tuning])
        return trial if trial_loss < 0.98 * best_loss else best

    def try_narrower_kernels(self, best: Selection, make_problems: ProblemFactory) -> Selection:
        """Increase gamma while the validation loss falls or neighbouring residuals correlate."""
        data, is_improving = replace(self._data, kernel=best.kernel), False
        rows = data.kernel.transform_rows(data.X)
        for _ in range(_MAX_GAMMA_INCREASES):
            scores = HUBER.psi(data.y - best.tuning.predictions, best.tuning.tau)
            if not (is_improving or has_neighbour_correlation(rows, scores, data.weights)):
                break
            data = replace(data, kernel=data.kernel.increase_gamma())
            trial = self.select_best(data, make_problems(data), None)
            best_loss, trial_loss = self._selector.compute_losses([best.tuning, trial.tuning])
            if trial_loss > 1.05 * best_loss:
                break
            is_improving = trial_loss < 0.95 * best_loss
            if trial_loss < best_loss:
                best = trial
        return best

    def _tune_problem(self, data: TrainingData, problem: KernelProblem, grid: Floats) -> Tuning:
        """Select alpha and tau. On many rows `SpectralProblem` searches, and `problem` refines."""
        row_count = len(data.y)
        predict = self._make_predictor(problem.compute_sensitivity)
        if row_count <= _MAX_FULL_SEARCH_ROWS:
            return self._selector.select_parameters(grid, predict)
        if isinstance(problem, FeatureProblem):
            if len(problem.penalties) > row_count / 2:  # the features can interpolate
                return self._selector.select_parameters(grid, predict)
            features, is_truncated = problem, False
        else:
            centre_count = max(row_count // 5, 150)
            features = data.make_nystrom_problem(centre_count)
            is_truncated = len(features.penalties) > centre_count / 2  # K may have a higher rank
        spectral = SpectralProblem(features)
        predict_spectral = self._make_predictor(spectral.compute_sensitivity)
        approximate = self._selector.select_parameters(grid, predict_spectral)
        if is_truncated:
            return self._refine_alpha(predict, grid, approximate)
        df = predict_spectral(approximate.alpha, approximate.tau).df or 0
        if df > row_count / 20:  # leverages are too high for the diagonal Hessian
            predict = self._make_predictor(spectral.compute_exact_sensitivity)
            return self._refine_alpha(predict, grid, approximate)
        return approximate

    def _refine_alpha(self, predict: _Predictor, grid: Floats, approximate: Tuning) -> Tuning:
        """Search from the alpha of `approximate` to the nearest local minimum of the loss."""
        predict = cache(predict)
        evaluated: dict[int, Tuning] = {}

        def compute_losses(*indices: int) -> Floats:
            for index in indices:
                predictions = predict(grid[index], approximate.tau).predictions
                evaluated[index] = replace(approximate, predictions=predictions)
            return self._selector.compute_losses([evaluated[index] for index in indices])

        def is_next_alpha_better(index: int) -> bool:
            """Ties favour the larger alpha, since the loss is flat where the fit interpolates."""
            try:
                loss, next_loss = compute_losses(index, index + 1)
            except np.linalg.LinAlgError:  # an alpha is below the data's precision
                return False
            return bool(next_loss < (1 - _TIE_TOLERANCE) * loss)

        tie_limit = _TIE_TOLERANCE * self._selector.compute_losses([approximate])
        best = first = int(np.argmax(approximate.errors <= tie_limit))
        while best + 1 < len(grid) and is_next_alpha_better(best):
            best += 1
        while 0 < best <= first and not is_next_alpha_better(best - 1):
            best -= 1

        def predict_cached(alpha: float, tau: float) -> HeldOut:
            """Reuse the fit at `approximate.tau`, unless `tau` is below 2/3 of that."""
            return predict(alpha, tau if tau < approximate.tau / 1.5 else approximate.tau)

        refined = self._selector.select_parameters([grid[best]], predict_cached)
        indices = sorted({*evaluated, best})
        excess_losses = np.maximum(compute_losses(*indices) - compute_losses(best), 0)
        return replace(refined, alphas=grid[indices], errors=excess_losses)

    def _make_predictor(
        self, compute_sensitivity: Callable[[float, float, int], FitSensitivity]
    ) -> _Predictor:
        return lambda alpha, tau: self._leave_one_out.predict_held_out(
            compute_sensitivity(alpha, tau, self._max_iter), tau
        )
