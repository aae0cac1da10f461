"""Prediction intervals from the distribution of cross-validated residuals.

A held-out residual is divided by √(1 + h) for its row's leverage h, and the quantiles of those
ratios are multiplied by the same factor for a new row. So the intervals include the estimation
error, for any estimator, and follow the errors' skew and tails. The factors apply only to the part
of a residual within two scales, since the estimation error is negligible beside a larger one.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from huberfit._linear.regression_data import InMemoryData
from huberfit._linear.residuals import ResidualArray
from huberfit._utils.arrays import Floats
from huberfit.formula.factors import Codes
from huberfit.formula.training import TrainingArrays

_FOLD_COUNT = 10
_MAX_RESIDUALS = 10_000  # enough for a 2.5% quantile; the remaining folds are not fitted


class ResidualDistribution:
    def __init__(self, arrays: TrainingArrays, template: Any, names: list[str]) -> None:
        weights = arrays.weights.get("sample_weight", np.ones(len(arrays.y)))
        self._level_sizes = [np.bincount(codes) for codes in arrays.factors]
        self._set_whitening(arrays)
        residuals = _compute_held_out_residuals(arrays, template, names)
        # Without its own row, a leverage h becomes h/(1 − h).
        leverages = self._compute_leverages(arrays.X, arrays.factors)
        rows = np.flatnonzero(~np.isnan(residuals) & (leverages < 1 - 1e-6))
        if len(rows) < 5:
            raise ValueError(f"a prediction interval needs 5 held-out residuals, not {len(rows)}")
        self._limit = 2 * ResidualArray(residuals[rows]).compute_scale()
        ratios = self._rescale(residuals[rows], np.sqrt(1 - leverages[rows]))
        order = np.argsort(ratios)
        self._ratios, weights = ratios[order], weights[rows][order]
        # A new value falls below the k-th of n with probability k/(n + 1).
        margin = (weights.mean() - weights) / 2
        self._probabilities = (np.cumsum(weights) + margin) / (weights.sum() + weights.mean())

    def compute_offsets(self, X: Floats, level_indices: Sequence[Codes], level: float) -> Floats:
        """Return each new row's lower and upper bound, relative to its prediction."""
        tails = np.array([1 - level, 1 + level]) / 2
        observed = np.clip(tails, self._probabilities[0], self._probabilities[-1])
        median, *bounds = np.interp([0.5, *observed], self._probabilities, self._ratios)
        # Too few residuals for this level: extend the extreme ones as Student's t would.
        df = len(self._ratios) - 1
        extension = np.ones(2)
        np.divide(stdtrit(df, tails), stdtrit(df, observed), extension, where=tails != observed)
        offsets = median + (np.array(bounds) - median) * extension
        factors = np.sqrt(1 + self._compute_leverages(X, level_indices))
        return self._rescale(offsets, factors[:, None])

    def _rescale(self, residuals: Floats, factors: Floats) -> Floats:
        return np.asarray(residuals + (factors - 1) * np.clip(residuals, -self._limit, self._limit))

    def _set_whitening(self, arrays: TrainingArrays) -> None:
        """The slopes' leverage is left out with absorbed factors, or with few rows per column."""
        row_count, column_count = arrays.X.shape
        self._centre, self._whitening = arrays.X.mean(axis=0), np.zeros((column_count, 0))
        if not arrays.factors and 2 * column_count < row_count:
            basis = InMemoryData(arrays.X - self._centre, arrays.y, False).basis
            self._whitening = basis / np.sqrt(row_count)

    def _compute_leverages(self, X: Floats, level_indices: Sequence[Codes]) -> Floats:
        leverages: Floats = np.square((X - self._centre) @ self._whitening).sum(axis=1)
        sizes = zip(self._level_sizes, level_indices, strict=True)
        return np.asarray(
            leverages + np.minimum(sum(1 / size[index] for size, index in sizes), 0.75)
        )


def _compute_held_out_residuals(arrays: TrainingArrays, template: Any, names: list[str]) -> Floats:
    """NaN marks a row that was not held out, or whose absorbed level was held out with it."""
    row_count = len(arrays.y)
    residuals = np.full(row_count, np.nan)
    fold_indices = np.random.default_rng(0).permutation(row_count) % _FOLD_COUNT
    for fold in range(min(_FOLD_COUNT, row_count)):
        is_test = fold_indices == fold
        levels = [np.unique(codes[~is_test], return_inverse=True) for codes in arrays.factors]
        training = TrainingArrays(
            arrays.X[~is_test],
            arrays.y[~is_test],
            {name: weights[~is_test] for name, weights in arrays.weights.items()},
            [codes for _, codes in levels],
        )
        with warnings.catch_warnings(action="ignore"):  # a fold may lack a rare level
            estimator = training.fit_estimator(template, names)
        fitted = estimator.predict(pd.DataFrame(arrays.X[is_test], columns=names))
        for k, codes in enumerate(arrays.factors):
            effects = np.full(codes.max() + 1, np.nan)
            effects[levels[k][0]] = estimator.effects_[k]
            fitted += effects[codes[is_test]]
        residuals[is_test] = arrays.y[is_test] - fitted
        if np.count_nonzero(~np.isnan(residuals)) >= _MAX_RESIDUALS:
            break
    return residuals
