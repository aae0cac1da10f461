"""The low-rank estimator: standardises, cross-validates and fits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from huberfit._calibration.holdout import (
    HeldOut,
    HoldoutTauSelector,
    Tuning,
    check_alphas,
)
from huberfit._calibration.threshold_spec import HOLDOUT_RULES, TauRule, ThresholdSpec, parse_tau
from huberfit._core.stats import NORMAL_QUARTILE, compute_nonzero_mad
from huberfit._linear.base import LinearRegressor, compute_linear_predictor, warn_unless_converged
from huberfit._linear.folds import make_folds
from huberfit._parallel.threads import parallel_map
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.column_statistics import require_squarable
from huberfit._utils.estimator_input import check_fit_input, check_predict_input
from huberfit._utils.sample_weights import exclude_zero_precisions, resolve_weights
from huberfit._utils.validation import (
    check_count,
    check_number,
    check_weights,
    require_memory,
)
from huberfit.low_rank.conditional_mean import analyse_entries
from huberfit.low_rank.problem import LowRankProblem, MatrixPenalty
from huberfit.low_rank.standardisation import standardise

# Sufficient accuracy to rank the penalties.
_FOLD_TOLERANCE, _FOLD_MAX_ITERATIONS = 3e-3, 100


class LowRankHuberRegressor(MultiOutputMixin, LinearRegressor):
    """Huber regression of many responses that share a few directions in X: the matrix elastic net.

    Minimises Σ_ik w_i·ℓ_tau(Y − b − XB)_ik/Σw + alpha·(l1_ratio·‖B‖_* + (1 − l1_ratio)·‖B‖²_F/2),
    where ‖B‖_* is the sum of the singular values. One tau serves all responses, so they should
    have the same scale.

    Parameters
    ----------
    alpha : float, list of float or None
        The penalty. Cross-validation chooses it from a list, or for None from a grid.
    l1_ratio : float
        The nuclear norm's fraction. The ridge term gives correlated columns similar coefficients.
    tau : float or {"auto", "mad", "tuning-free"}
        The threshold, or a rule that takes it from the held-out residuals. "auto" estimates the
        conditional mean of the uncontaminated entries.
    standardize : bool
        Penalise the coefficients of standardised columns and, if 0 < `l1_ratio` < 1, divide the
        ridge by a robust scale of Y, so that the fit is scale-equivariant.
    cv : int or splitter
        An int is that many shuffled folds.
    fit_intercept : bool
    tol : float
    max_iter : int
    n_jobs : int or None
        The thread count, for fitting the folds.
    random_state : int, RandomState or None
        Shuffles the folds.

    Attributes
    ----------
    coef_ : ndarray of shape (responses, features)
    intercept_ : ndarray of shape (responses,)
    rank_ : int
    alpha_, tau_ : float
    alphas_, cv_errors_ : ndarray
        The penalties tried, and each one's held-out loss above the best.
    clipped_, inlier_weights_, contaminated_ : ndarrays shaped as Y
        As in `AdaptiveHuberRegressor`, for each entry.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 10))
    >>> Y = np.outer(X.sum(axis=1), np.ones(6)) + rng.standard_t(2, (200, 6))
    >>> LowRankHuberRegressor(alpha=1.0, l1_ratio=1.0).fit(X, Y).rank_
    1
    """

    intercept_: Any

    def __init__(
        self,
        alpha: float | Sequence[float] | None = None,
        *,
        l1_ratio: float = 0.9,
        tau: float | str = "auto",
        standardize: bool = True,
        cv: Any = 5,
        fit_intercept: bool = True,
        tol: float = 1e-7,
        max_iter: int = 10_000,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.tau = tau
        self.standardize = standardize
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        precision_weights: ArrayLike | None = None,
    ) -> Self:
        """Fit to y of shape (samples, responses), or to one response.

        `precision_weights` are the rows' inverse variances: they scale a row by √w.
        """
        tau, alphas = parse_tau(self.tau, HOLDOUT_RULES), check_alphas(self.alpha)
        check_number("l1_ratio", self.l1_ratio, 0, 1, ends="[]")
        tol, max_iter = check_number("tol", self.tol), check_count("max_iter", self.max_iter)
        X, target, weights = check_fit_input(
            self, X, y, sample_weight, sparse="csr", multi_output=True
        )
        weights, weight_type = resolve_weights(weights, "auto")
        precisions = check_weights(precision_weights, len(target), "precision_weights")
        weights = exclude_zero_precisions(weights, precisions)
        # Dense products are faster unless fewer than 20% of the entries are non-zero.
        if not isinstance(X, np.ndarray) and X.shape[0] * X.shape[1] < 5 * X.nnz:
            X = X.toarray()
        Y = target.reshape(len(target), -1)
        byte_count = 8 * (4 * X.size + 3 * Y.size + 12 * X.shape[1] * Y.shape[1])
        require_memory(
            byte_count, "a low-rank fit of this size", "select fewer features or responses"
        )

        X_scaled, origin, scales = standardise(X, weights, self.fit_intercept, self.standardize)
        problem = LowRankProblem(X_scaled, Y, weights, self.fit_intercept, precisions)
        unit_penalty = self._make_unit_penalty(Y, problem.offsets, weights)
        cross_validate = partial(
            self._cross_validate, X_scaled, weights, precisions, unit_penalty, alphas
        )
        if alphas is not None and len(alphas) == 1 and not isinstance(tau, TauRule):
            tuning = Tuning(alphas[0], tau, alphas, np.zeros(1), Y)
        else:
            tuning = cross_validate(Y, problem, tau)
        fit = problem.solve(unit_penalty.scale_by(tuning.alpha), tuning.tau, tol, max_iter)
        column = None if precisions is None else np.sqrt(precisions)
        inlier_weights, shifts = np.ones(Y.shape), np.zeros(Y.shape[1])
        if tau is TauRule.AUTO:
            fitted = fit.predict(X_scaled)
            analysis = analyse_entries(Y, fitted, tuning, weights, column, weight_type)
            inlier_weights, pooled = analysis.inlier_weights, analysis.pooled
            if pooled.mean_fraction or inlier_weights.min() < 1:
                imputed = analysis.impute_contamination(Y, fitted, tuning.tau)
                problem = LowRankProblem(X_scaled, imputed, weights, self.fit_intercept, precisions)
                if pooled.mean_fraction:
                    tuning = cross_validate(imputed, problem, pooled.adjust_tau(tuning.tau))
                fit = problem.solve(unit_penalty.scale_by(tuning.alpha), tuning.tau, tol, max_iter)
            if self.fit_intercept:
                shifts = analysis.estimate_shifts(Y - fit.predict(X_scaled), tuning.tau)
        self._set_contamination(inlier_weights.reshape(target.shape))

        coef = fit.coef.T / scales
        intercept = fit.intercept + shifts - coef @ origin
        self.coef_, self.intercept_ = (
            (coef[0], intercept[0]) if target.ndim == 1 else (coef, intercept)
        )
        self.alpha_, self.tau_, self.rank_ = tuning.alpha, tuning.tau, fit.rank
        self.alphas_, self.cv_errors_ = tuning.alphas, tuning.errors
        self.n_iter_, self.converged_ = fit.iterations, fit.converged
        residuals = fit.predict(X_scaled)
        residuals -= Y
        if column is not None:
            residuals *= column[:, None]
        self.clipped_ = np.abs(residuals, out=residuals).reshape(target.shape) > self.tau_
        warn_unless_converged(fit.converged, "LowRankHuberRegressor")
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """The fitted values, a column for each response."""
        X = check_predict_input(self, X, finite=False)
        return compute_linear_predictor(X, self.coef_.T, self.intercept_)

    def _make_unit_penalty(
        self, Y: Floats, offsets: Floats, weights: Floats | None
    ) -> MatrixPenalty:
        """The penalty at alpha = 1."""
        scaled = self.standardize and 0 < self.l1_ratio < 1
        rows = _find_active_rows(Y, weights)
        rows = rows[:: len(rows) // (100_000 if scaled else 200) + 1]  # unscaled: range check
        entry_weights = None if weights is None else np.repeat(weights[rows], Y.shape[1])
        response_scale = compute_nonzero_mad((Y[rows] - offsets).ravel(), entry_weights)
        require_squarable(response_scale, "y")
        ridge_scale = NORMAL_QUARTILE / response_scale if scaled and response_scale else 1
        return MatrixPenalty(self.l1_ratio, (1 - self.l1_ratio) * ridge_scale)

    def _cross_validate(
        self,
        X: MatrixLike,
        weights: Floats | None,
        precisions: Floats | None,
        unit_penalty: MatrixPenalty,
        alphas: Floats | None,
        Y: Floats,
        full_problem: LowRankProblem,
        tau_spec: ThresholdSpec,
    ) -> Tuning:
        """The result's predictions are in row order; they are NaN for rows never held out."""
        splits = self._make_splits(X, Y, weights)
        byte_count = 8 * len(splits) * (X.size + Y.size + 3 * X.shape[1] * Y.shape[1])
        require_memory(byte_count, "cross-validation", "give alpha and tau as numbers")

        def make_fold_problem(rows: Any) -> LowRankProblem:
            fold_weights, fold_precisions = (_select_rows(v, rows) for v in (weights, precisions))
            return LowRankProblem(
                X[rows], Y[rows], fold_weights, self.fit_intercept, fold_precisions
            )

        folds = [(make_fold_problem(train), X[test]) for train, test in splits]
        test_indices = np.concatenate([test for _, test in splits])
        factors = 1.0 if precisions is None else np.sqrt(precisions[test_indices, None])
        selector = HoldoutTauSelector(
            Y[test_indices] * factors,
            _select_rows(weights, test_indices),
            full_problem.offsets * factors,
            tau_spec,
        )
        if alphas is None:
            max_alpha = 0.0
            if unit_penalty.nuclear:
                nuclear_weight = full_problem.compute_max_nuclear_weight(selector.first_tau)
                max_alpha = nuclear_weight / unit_penalty.nuclear
            alphas = (max_alpha or 100 * full_problem.max_curvature) * 0.6 ** np.arange(40)

        def predict_held_out(alpha: float, tau: float) -> HeldOut:
            penalty = unit_penalty.scale_by(alpha)

            def predict_fold(fold: tuple[LowRankProblem, MatrixLike]) -> Floats:
                problem, X_test = fold
                fit = problem.solve(penalty, tau, _FOLD_TOLERANCE, _FOLD_MAX_ITERATIONS)
                return fit.predict(X_test)

            predictions = np.vstack(parallel_map(predict_fold, folds, self.n_jobs))
            return HeldOut(predictions if precisions is None else predictions * factors)

        tuning = selector.select_parameters(alphas, predict_held_out)
        predictions = np.full(Y.shape, np.nan)
        predictions[test_indices] = tuning.predictions / np.where(factors, factors, 1)
        return replace(tuning, predictions=predictions)

    def _make_splits(
        self, X: MatrixLike, Y: Floats, weights: Floats | None
    ) -> list[tuple[Any, Any]]:
        """Train and test indices. An integer `cv` is limited to the rows of positive weight."""
        active_count = len(_find_active_rows(Y, weights))
        if active_count < 2:
            raise ValueError("cannot cross-validate 1 sample; give alpha and tau as numbers")
        cv = min(self.cv, active_count) if isinstance(self.cv, Integral) else self.cv
        folds = make_folds(cv, X, Y, weights, random_state=self.random_state)
        return [(fold.select_training_rows(len(Y)), fold.test) for fold in folds]


def _select_rows(values: Floats | None, rows: Any) -> Floats | None:
    return None if values is None else values[rows]


def _find_active_rows(Y: Floats, weights: Floats | None) -> Any:
    return np.arange(len(Y)) if weights is None else np.flatnonzero(weights)
