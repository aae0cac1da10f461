"""One phenotype's elastic net, and its nested cross-validation."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from huberfit._calibration.threshold_spec import TauRule, ThresholdSpec
from huberfit._core.stats import compute_nonzero_mad
from huberfit._linear.folds import Fold
from huberfit._linear.residuals import MAD_MULTIPLE
from huberfit._utils.arrays import Floats, split_intercept
from huberfit.penalised.cross_validation import PathCrossValidator
from huberfit.penalised.objective import Objective, Settings

# alpha decreases by a factor of 100 in this many steps, and twice as far if samples outnumber
# variants. On a coarser grid most variants would be active before early stopping applies.
_GRID_STEPS = 49
# Early stopping: steps without a lower validation loss. With many samples the validation curve is
# smoother, and the steps past its minimum dominate the run time.
_MAX_STALLED_STEPS, _MAX_STALLED_STEPS_LARGE, _LARGE_SAMPLE_COUNT = 6, 3, 1200
# The validation loss is Huber's at this many robust scales: quadratic for inliers, so that it does
# not disadvantage least squares, and linear for outliers, so that none dominates it.
_SCORE_MULTIPLE = 3.0
_SPEARMAN_VARIANCE = 1.06  # of atanh(rho), times n − 3 (Fieller, Hartley and Pearson, 1957)


class Model(NamedTuple):
    weights: Floats  # per allele
    tau: float
    alpha: float
    converged: bool


class Performance(NamedTuple):
    """Correlations of phenotype and prediction, averaged over the outer folds."""

    rho_avg: float  # Spearman's
    pearson_avg: float
    rho_zscore: float

    @property
    def pvalue(self) -> float:
        return math.erfc(self.rho_zscore / math.sqrt(2)) / 2

    @property
    def is_significant(self) -> bool:
        """PredictDB's criterion for publishing a model."""
        return self.rho_avg > 0.1 and self.pvalue < 0.05


@dataclass(frozen=True)
class ElasticNetTrainer:
    tau: ThresholdSpec  # "auto" cross-validates between "mad" and least squares
    l1_ratio: float
    folds: int
    seed: int

    @property
    def min_sample_count(self) -> int:
        return 4 * self.folds  # Fisher's z of a fold needs four

    def train_model(self, X: Floats, y: Floats) -> tuple[Model, Performance]:
        """Fit and evaluate on `y` in units of its median magnitude, so that no square overflows."""
        # A power of two rescales without rounding.
        unit = 2.0 ** math.frexp(compute_nonzero_mad(y, None))[1]
        trainer = self if isinstance(self.tau, str) else replace(self, tau=self.tau / unit)
        model = trainer.fit(X, y / unit)
        model = Model(unit * model.weights, unit * model.tau, unit * model.alpha, model.converged)
        return model, trainer.evaluate_performance(X, y / unit)

    def fit(self, X: Floats, y: Floats, rows: NDArray[np.intp] | None = None) -> Model:
        """Cross-validate tau and alpha within `rows` (by default all), and fit to them."""
        counts = None if rows is None else np.bincount(rows, minlength=len(y)).astype(np.float64)
        objective = Objective(X, y, counts, Settings(l1_ratio=self.l1_ratio))
        validator = PathCrossValidator(
            objective, [Fold(test) for test in self._split_rows(len(y), rows)]
        )
        scale = objective.response_scale or 1.0
        huber_tau = MAD_MULTIPLE * scale
        if isinstance(self.tau, str):
            taus = [math.inf, huber_tau] if self.tau == TauRule.AUTO else [huber_tau]
        else:
            taus = [self.tau]
        score_tau = math.inf if self.tau == math.inf else _SCORE_MULTIPLE * scale
        range_multiple = 2 if objective.n > X.shape[1] else 1
        grid = range_multiple * _GRID_STEPS + 1, 0.01**range_multiple
        max_stalled_steps = (
            _MAX_STALLED_STEPS if objective.n < _LARGE_SAMPLE_COUNT else _MAX_STALLED_STEPS_LARGE
        )
        curves = validator.compute_curves(
            taus, score_tau, *grid, patience=max_stalled_steps, centre=True
        )
        best = min(curves, key=lambda curve: curve.min_loss)
        fit = objective.solve(best.tau, best.alpha)
        weights = split_intercept(objective.design, fit.coef)[1]
        if best.best_index == 0:  # the null model; a non-zero weight at its alpha is rounding error
            weights = np.zeros_like(weights)
        return Model(weights, best.tau, best.alpha, fit.optimality <= objective.settings.tol)

    def evaluate_performance(self, X: Floats, y: Floats) -> Performance:
        """Predict each outer fold from a model cross-validated and fitted on the other folds."""
        test_folds = self._split_rows(len(y))
        correlations = []
        for test in test_folds:
            model = self.fit(X, y, np.delete(np.arange(len(y)), test))
            selected_indices = np.flatnonzero(model.weights)
            predicted = (X[np.ix_(test, selected_indices)] * model.weights[selected_indices]).sum(
                axis=1
            )
            correlations.append(_compute_correlations(y[test], predicted))
        spearman, pearson = np.transpose(correlations)
        precisions = (np.array([len(test) for test in test_folds]) - 3) / _SPEARMAN_VARIANCE
        zscores = np.arctanh(spearman.clip(-0.999, 0.999)) * np.sqrt(precisions)
        # Each fold is training data for the others, so chance correlation between two folds enters
        # twice, which can double the variance of the sum.
        zscore = zscores.sum() / math.sqrt(2 * len(test_folds))
        return Performance(spearman.mean(), pearson.mean(), zscore)

    def _split_rows(
        self, sample_count: int, rows: NDArray[np.intp] | None = None
    ) -> list[NDArray[np.intp]]:
        rows = np.arange(sample_count) if rows is None else rows
        shuffled = np.random.default_rng(self.seed).permutation(rows)
        return [np.sort(test) for test in np.array_split(shuffled, self.folds)]


def _compute_correlations(observed: Floats, predicted: Floats) -> tuple[float, float]:
    """Return Spearman's and Pearson's; 0 if either input is constant, as for a null model."""
    if not (np.ptp(observed) and np.ptp(predicted)):
        return 0.0, 0.0
    pair = pd.DataFrame({0: observed / np.ptp(observed), 1: predicted / np.ptp(predicted)})
    return pair.corr("spearman").iloc[0, 1], pair.corr("pearson").iloc[0, 1]
