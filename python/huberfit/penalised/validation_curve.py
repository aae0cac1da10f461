"""The held-out loss along one path, with the rules that stop the path and select its alpha."""

import math

import numpy as np

from huberfit._core.penalised import PathFit
from huberfit._utils.arrays import Floats

MIN_OVERFIT_COLUMNS = 40  # the number of entering columns needed to infer overfitting
# Loss increases that count as a jump and as flat, relative to the decrease from the null model.
_JUMP_FRACTION, _FLAT_FRACTION = 0.2, 0.02
_JUMP_ALPHA_RATIO = 1.25  # the margin between the selected alpha and a jump


class ValidationCurve:
    """One tau's held-out losses along its alphas, which are NaN past an early stop."""

    def __init__(self, tau: float, alphas: Floats, fold_count: int) -> None:
        self.tau, self.alphas = tau, alphas
        self.fold_losses = np.full((len(alphas), fold_count), np.nan)
        self.losses = np.full(len(alphas), np.nan)  # the weighted mean over the folds
        self.active_counts = np.full(len(alphas), np.nan)  # the folds' mean number of coefficients
        self.best_index = 0
        self.residuals = np.empty(0)  # at the best alpha, with the folds concatenated
        self.start: Floats | None = None  # a fold's fit at the best alpha, if the data are tall
        self.best_fits: tuple[list[PathFit], int] = [], 0  # the folds' paths, and the best's index
        self.converged = True

    @property
    def alpha(self) -> float:
        return float(self.alphas[self.best_index])

    @property
    def min_loss(self) -> float:
        return float(self.losses[self.best_index])

    def move_alpha_from_loss_jump(self) -> None:
        """Lower the best alpha while the loss is flat and jumps at slightly larger alphas.

        Above the jump a concave fit omits the signal, and the jump shifts in the fit to all rows.
        """
        increases, total_decrease = self.losses - self.min_loss, self.losses[0] - self.min_loss
        while (
            self.best_index + 1 < len(increases)
            and increases[self.best_index + 1] <= _FLAT_FRACTION * total_decrease
        ):
            is_near = (self.alphas > self.alpha) & (self.alphas <= _JUMP_ALPHA_RATIO * self.alpha)
            if not (increases[is_near] > _JUMP_FRACTION * total_decrease).any():
                break
            self.best_index += 1

    def is_overfitting(self, k: int, n: float, min_steps: int, is_dominated: bool) -> bool:
        """Whether the loss at index `k` is significantly above the best, with many more columns.

        Real curves have local minima, and flat segments before a weaker signal enters. So
        `min_steps` alphas must also have passed, unless hundreds of columns have entered. That
        many are sufficient by themselves if another curve has a lower loss (`is_dominated`).
        """
        increases = self.fold_losses[k] - self.fold_losses[self.best_index]
        is_significant = increases.mean() * math.sqrt(len(increases) - 1) >= 2 * increases.std()
        strict_count = 10 * MIN_OVERFIT_COLUMNS
        min_count = max(
            n / 6, MIN_OVERFIT_COLUMNS if k >= self.best_index + min_steps else strict_count
        )
        if is_dominated:
            min_count = min(min_count, strict_count)
        entered_count = self.active_counts[k] - self.active_counts[self.best_index]
        return bool(is_significant and entered_count > min_count)
