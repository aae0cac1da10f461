"""The linear model under a link."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionProblem
from huberfit._core.stats import compute_nonzero_mad, median
from huberfit._linear.base import LinearRegressor, warn_unless_converged
from huberfit._linear.rank import warn_if_rank_deficient
from huberfit._utils.arrays import Floats, MatrixLike, as_design, split_intercept
from huberfit._utils.estimator_input import check_fit_input
from huberfit._utils.validation import check_count, check_number
from huberfit.generalized.links import Link, check_link, make_linked_loss


class GeneralizedHuberRegressor(LinearRegressor):
    """Huber regression with predictions G(Xβ + b), for an error scale that grows with y.

    A row is clipped when its residual on the link's scale exceeds `epsilon`, but its loss is in
    the units of y. Predictions are therefore less biased for the mean than those of a fit to
    g(y). The loss is not convex; Newton's method starts from the Huber fit to g(y).

    Parameters
    ----------
    epsilon : float or "auto"
        The threshold, on the link's scale. "auto" is 1, but under "signed_log" at most three times
        the median of |y|, because that link is nearly the identity for small values.
    link : {"signed_log", "log", "identity"} or Link
        The default, sign(y)·log(1 + |y|), takes any y. "log" needs y > 0, and is the one whose
        slopes do not depend on the units of y.
    fit_intercept : bool
    tol : float
        Bound on the gradient's norm, relative to the norms of the per-row gradients.
    max_iter : int

    Attributes
    ----------
    coef_, intercept_
        On the link's scale.
    epsilon_ : float
    clipped_ : ndarray of bool
        The rows beyond `epsilon_`.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 3, 20)[:, None]
    >>> GeneralizedHuberRegressor(link="log").fit(X, np.exp(1 + 2 * X[:, 0])).coef_.round(6)
    array([2.])
    """

    def __init__(
        self,
        epsilon: float | str = "auto",
        *,
        link: str | Link = "signed_log",
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 200,
    ) -> None:
        self.epsilon = epsilon
        self.link = link
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model; `sample_weight` holds frequency weights."""
        tol, max_iter = check_number("tol", self.tol), check_count("max_iter", self.max_iter)
        X, y, weights = check_fit_input(self, X, y, sample_weight, core_checks_x=True)
        active_rows = slice(None) if weights is None or weights.all() else weights > 0
        if weights is not None:
            weights = weights[active_rows]
        design = as_design(
            X if isinstance(active_rows, slice) else X[active_rows], self.fit_intercept, weights
        )
        problem = RegressionProblem(design, weights)
        if problem.matrix_free:
            raise ValueError("X has too many columns for a fit without a penalty; select fewer")
        self.epsilon_ = self._resolve_epsilon(y[active_rows], weights)
        loss, linked = make_linked_loss(y[active_rows], self.link, self.epsilon_)

        if self.link == "identity":  # the loss is then a multiple of Huber's
            fit = problem.solve(linked, HUBER, self.epsilon_, tolerance=tol)
        else:
            # A leverage point can make the Huber start overflow, so a constant fit is a second
            # start.
            starts = np.zeros((design.cols, 2), order="F")
            starts[:, 0] = problem.solve(linked, HUBER, self.epsilon_, tolerance=1e-2).coef
            starts[0, 1] = median(linked, weights) if self.fit_intercept else 0
            fit = loss.minimise_total(problem, starts, tol, max_iter)
        self.intercept_, self.coef_ = split_intercept(design, fit.coef)
        self.n_iter_, self.converged_ = max(fit.iterations, 1), fit.converged
        self.clipped_ = np.zeros(len(y), dtype=bool)
        self.clipped_[active_rows] = np.abs(linked - design.multiply(fit.coef)) > self.epsilon_
        warn_if_rank_deficient(self, problem.aliased, design.rows)
        warn_unless_converged(fit.converged, "GeneralizedHuberRegressor")
        return self

    def predict(self, X: MatrixLike) -> Floats:
        """G(Xβ + b), in the units of y."""
        return check_link(self.link).inverse(super().predict(X))

    def _resolve_epsilon(self, y: Floats, weights: Floats | None) -> float:
        if self.epsilon != "auto":
            return check_number("epsilon", self.epsilon, ends="()")
        if self.link != "signed_log":
            return 1.0
        return min(3 * compute_nonzero_mad(y, weights) or 1.0, 1.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.link == "log"
        return tags
