"""The kernel estimator: chooses the problem's form, tunes it and predicts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from huberfit._calibration.conditional_mean import analyse_residuals, select_predictors
from huberfit._calibration.holdout import Tuning, check_alphas
from huberfit._calibration.threshold_spec import HOLDOUT_RULES, TauRule, parse_tau
from huberfit._core.loss import HUBER
from huberfit._core.stats import compute_nonzero_mad, median
from huberfit._linear.base import warn_unless_converged
from huberfit._linear.residuals import MIN_INLIER_WEIGHT, ResidualArray
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.column_statistics import require_squarable
from huberfit._utils.estimator_input import check_fit_input, check_predict_input
from huberfit._utils.sample_weights import WeightType, resolve_weights
from huberfit._utils.validation import check_count, check_number
from huberfit.kernel.cross_validation import KernelCrossValidator, ProblemFactory, Selection
from huberfit.kernel.kernels import make_kernel
from huberfit.kernel.problem import KernelFit, KernelProblem
from huberfit.kernel.training_data import TrainingData

# Max row counts that "auto" fits exactly. Leave-one-out costs O(n³), and one fit O(n²).
_MAX_EXACT_ROWS_TUNED, _MAX_EXACT_ROWS_FIXED = 4000, 10_000
_GRAPH_WEIGHTS = (0.0, 1e2, 1e4, 1e6)


class KernelHuberRegressor(RegressorMixin, BaseEstimator):
    """Non-linear Huber regression: minimises Σ w·ℓ_tau(y − b − f(x))/Σw + alpha/2·‖f‖².

    With `tau=inf` and no intercept this is scikit-learn's `KernelRidge(alpha=n * alpha)`.

    Parameters
    ----------
    alpha : float, list of float or None
        The penalty. Leave-one-out cross-validation chooses it from a list, or for None from a
        grid that suits the kernel.
    tau : float or {"auto", "mad", "tuning-free"}
        The threshold, or a rule that takes it from the leave-one-out residuals. "auto"
        estimates the conditional mean of the uncontaminated rows.
    kernel : str or callable
        As in `sklearn.metrics.pairwise_kernels`, "precomputed" included.
    gamma : float, array, "cv", "scale" or None
        "scale" is 1/Σ var(column), or 1/Σ sd(column) for "laplacian", with outliers clipped.
        None is scikit-learn's default for the kernel. "rbf" and "laplacian" also take one
        gamma for each column. "cv" is "scale", but with `alpha=None` those two kernels also try
        standardised columns, and narrower kernels while neighbouring residuals correlate.
    degree, coef0, kernel_params
        As in `KernelRidge`.
    n_components : int, "auto" or None
        The number of rows drawn as centres of Nyström features. None is the exact fit. "auto" is
        exact up to 4,000 rows, or 10,000 if alpha and tau are numbers, and then draws 1,500 to
        300 centres, fewer as the rows grow.
    graph_weight : float or None
        With unlabeled rows, the weight of the graph Laplacian penalty relative to ‖f‖². None
        cross-validates it, with 0 as a candidate.
    n_neighbors : int
        The number of neighbours of each row in the graph.
    fit_intercept : bool
    tol : float
    max_iter : int
    random_state : int, RandomState or None
        Draws the centres.

    Attributes
    ----------
    dual_coef_, intercept_, X_fit_
        Predictions are `kernel_.matrix(X, X_fit_) @ dual_coef_ + intercept_`. For a precomputed
        kernel `X_fit_` holds column indices.
    alpha_, tau_, graph_weight_ : float
    gamma_ : float, ndarray or None
    alphas_, cv_errors_ : ndarray
        The penalties tried, and each one's held-out loss above the best.
    weights_, clipped_ : ndarray
        ψ(r)/r for each row, and whether it lies beyond `tau_`.
    inlier_weights_, contaminated_ : ndarray
        As in `AdaptiveHuberRegressor`.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> y = np.sin(X[:, 0]) + 50 * (np.arange(200) % 20 == 7)
    >>> KernelHuberRegressor().fit(X, y).predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    def __init__(
        self,
        alpha: float | Sequence[float] | None = None,
        *,
        tau: float | str = "auto",
        kernel: str | Callable[..., float] = "rbf",
        gamma: float | str | ArrayLike | None = "cv",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_components: int | str | None = "auto",
        graph_weight: float | None = None,
        n_neighbors: int = 10,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.tau = tau
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.graph_weight = graph_weight
        self.n_neighbors = n_neighbors
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        X_unlabeled: MatrixLike | None = None,
    ) -> Self:
        """Fit the model. Rows of `X_unlabeled` enter the penalty, but not the loss."""
        tau, alphas = parse_tau(self.tau, HOLDOUT_RULES), check_alphas(self.alpha, ends="()")
        tol, max_iter = check_number("tol", self.tol), check_count("max_iter", self.max_iter)
        X, y, weights = check_fit_input(self, X, y, sample_weight, sparse="csr")
        weights, weight_type = resolve_weights(weights, "auto")
        data = self._make_training_data(X, y, np.ones(len(y)) if weights is None else weights)
        centre = median(data.y, data.weights) if self.fit_intercept else 0
        require_squarable(compute_nonzero_mad(data.y - centre, data.weights), "y")
        fixed_tuning = None
        if alphas is not None and len(alphas) == 1 and not isinstance(tau, TauRule):
            fixed_tuning = Tuning(alphas[0], tau, alphas, np.zeros(1), y)
        max_exact_rows = _MAX_EXACT_ROWS_FIXED if fixed_tuning else _MAX_EXACT_ROWS_TUNED
        make_problems = partial(
            self._make_problems, unlabeled=X_unlabeled, max_exact_rows=max_exact_rows
        )
        problems = make_problems(data)
        if fixed_tuning and len(problems) == 1:
            selection = Selection(data.kernel, *problems.popitem(), fixed_tuning)
        else:
            validator = KernelCrossValidator(data, centre, tau, max_iter)
            selection = validator.select_best(data, problems, alphas)
            tunes_gamma = isinstance(self.gamma, str) and self.gamma == "cv"
            if alphas is None and tunes_gamma and self.kernel in ("rbf", "laplacian"):
                selection = validator.try_standardised_kernel(selection, make_problems)
                selection = validator.try_narrower_kernels(selection, make_problems)
        fit = selection.problem.solve(selection.tuning.alpha, selection.tuning.tau, tol, max_iter)
        self.inlier_weights_, shift = np.ones(len(y)), 0.0
        if tau is TauRule.AUTO:
            data = replace(data, kernel=selection.kernel)
            selection, fit, inlier_weights, shift = self._refit_conditional_mean(
                data, selection, fit, make_problems, weight_type
            )
            self.inlier_weights_[slice(None) if weights is None else weights > 0] = inlier_weights
        self.contaminated_ = self.inlier_weights_ < MIN_INLIER_WEIGHT

        self.kernel_, self.graph_weight_, _, tuning = selection
        self.gamma_ = self.kernel_.gamma
        self.alpha_, self.tau_ = tuning.alpha, tuning.tau
        self.alphas_, self.cv_errors_ = tuning.alphas, tuning.errors
        self.X_fit_, self.dual_coef_, self.intercept_ = fit.centres, fit.dual_coef, fit.intercept
        self.n_iter_, self.converged_ = max(fit.iterations, 1), fit.converged
        residuals = y - (fit.fitted if len(fit.fitted) == len(y) else self._evaluate_fit(X))
        self.intercept_ += shift
        self.weights_ = HUBER.weight(residuals, self.tau_)
        self.clipped_ = np.abs(residuals) > self.tau_
        warn_unless_converged(fit.converged, "KernelHuberRegressor")
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """The fit at the rows of X, or for their kernel with the training rows."""
        X = check_predict_input(self, X)
        return self._evaluate_fit(X if isinstance(X, np.ndarray) else X.tocsr())

    def _refit_conditional_mean(
        self,
        data: TrainingData,
        selection: Selection,
        fit: KernelFit,
        make_problems: ProblemFactory,
        weight_type: WeightType | None,
    ) -> tuple[Selection, KernelFit, Floats, float]:
        """Return the refit of tau="auto", the inlier weights, and the shift of the intercept."""
        tuning = selection.tuning
        held_out = ResidualArray(data.y - tuning.predictions, data.unequal_weights)
        analysis = analyse_residuals(held_out, select_predictors(fit.fitted, data.X), weight_type)
        # An isolated row has a large held-out residual even if it is not an outlier.
        is_clipped = np.abs(data.y - fit.fitted) > tuning.tau
        inlier_weights = np.where(is_clipped, analysis.inlier_weights, 1.0)
        if analysis.mean_fraction or inlier_weights.min() < 1:
            data = data.reweight_rows(inlier_weights)
            problem = make_problems(data)[selection.graph_weight]
            if analysis.mean_fraction:
                validator = KernelCrossValidator(
                    data, 0.0, analysis.adjust_tau(tuning.tau), self.max_iter
                )
                alphas = check_alphas(self.alpha)
                tuning = validator.select_best(data, {0.0: problem}, alphas).tuning
            selection = selection._replace(problem=problem, tuning=tuning)
            fit = problem.solve(tuning.alpha, tuning.tau, self.tol, self.max_iter)
        residuals = ResidualArray(data.y - fit.fitted, data.unequal_weights)
        shift = analysis.estimate_intercept_shift(residuals, tuning.tau) * self.fit_intercept
        return selection, fit, inlier_weights, shift

    def _evaluate_fit(self, X: MatrixLike) -> Floats:
        return self.kernel_.multiply(X, self.X_fit_, self.dual_coef_) + self.intercept_

    def _make_training_data(self, X: MatrixLike, y: Floats, weights: Floats) -> TrainingData:
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"a precomputed kernel must be a square matrix, not {X.shape}")
        active_indices = np.flatnonzero(weights)
        if len(active_indices) < len(y):
            X = X[active_indices]
        y, weights = y[active_indices], weights[active_indices]
        parameters = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        if callable(self.kernel):
            parameters = self.kernel_params or {}
        self.kernel_ = make_kernel(self.kernel, parameters, X, weights, self.fit_intercept)
        centres = active_indices if self.kernel == "precomputed" else X
        return TrainingData(
            self.kernel_, X, centres, y, weights, self.fit_intercept, self.random_state
        )

    def _make_problems(
        self, data: TrainingData, unlabeled: MatrixLike | None, max_exact_rows: int
    ) -> dict[float, KernelProblem]:
        """The problem for each candidate graph weight."""
        row_count = len(data.y)
        if unlabeled is None or not np.shape(unlabeled)[0]:
            if self.n_components is None or (
                self.n_components == "auto" and row_count <= max_exact_rows
            ):
                return {0.0: data.make_exact_problem()}
            return {0.0: data.make_nystrom_problem(self._resolve_centre_count(row_count))}
        if self.kernel == "precomputed":
            raise ValueError("X_unlabeled needs a kernel function, not kernel='precomputed'")
        graph_weights: Sequence[float] = _GRAPH_WEIGHTS
        if self.graph_weight is not None:
            graph_weights = [check_number("graph_weight", self.graph_weight)]
        try:
            unlabeled = check_predict_input(self, unlabeled)
        except ValueError as error:
            raise ValueError(f"X_unlabeled: {error}") from error
        centre_count = self._resolve_centre_count(row_count + unlabeled.shape[0])
        neighbour_count = check_count("n_neighbors", self.n_neighbors)
        return {**data.make_graph_problems(unlabeled, centre_count, neighbour_count, graph_weights)}

    def _resolve_centre_count(self, row_count: int) -> int:
        if self.n_components == "auto":  # a Gram matrix of the features costs row_count·count²
            return int(np.clip(np.sqrt(1e10 / row_count), 300, 1500))
        if self.n_components is None:
            return row_count
        return check_count("n_components", self.n_components)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags
