"""The fits along a sequence of alphas."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csc_array
from sklearn.base import BaseEstimator

from huberfit._calibration.threshold_spec import TauRule
from huberfit._linear.base import warn_unless_converged
from huberfit._linear.row_weights import resolve_row_weights
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.estimator_input import check_fit_input
from huberfit.penalised.objective import Objective, Settings
from huberfit.penalised.rules import fit_calibrated, parse_penalised_tau


@dataclass(frozen=True, eq=False)
class HuberPath:
    """The result of `huber_path`. Arrays are indexed by `alphas`, in decreasing order.

    Attributes
    ----------
    alphas, intercepts : arrays of shape (n_alphas,)
    coefs : array of shape (n_features, n_alphas)
        In the units of X and y. `sparse_coefs` holds the same values as a CSC array.
    converged, optimality, n_iter : arrays of shape (n_alphas,)
        A fit has converged if its optimality is at most `tol`.
    tau : float
    feature_names : array of str or None
    inlier_weights : array of shape (n,) or None
        The weights that `tau="auto"` gave the rows, if it found contamination.
    """

    alphas: Floats
    sparse_coefs: csc_array
    intercepts: Floats
    converged: NDArray[np.bool_]
    optimality: Floats
    n_iter: NDArray[np.intp]
    tau: float
    feature_names: NDArray[Any] | None = None
    inlier_weights: Floats | None = None

    @cached_property
    def coefs(self) -> Floats:
        dense: Floats = self.sparse_coefs.toarray()
        return dense


def huber_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    tau: float | str = "auto",
    alphas: int | ArrayLike = 100,
    eps: float | None = None,
    l1_ratio: float = 1.0,
    penalty: str = "l1",
    standardize: bool = True,
    solver: str = "auto",
    penalty_factor: ArrayLike | None = None,
    positive: bool = False,
    groups: Any = None,
    sample_weight: ArrayLike | None = None,
    weight_type: str = "auto",
    precision_weights: ArrayLike | None = None,
    fit_intercept: bool = True,
    tol: float = 1e-7,
    max_iter: int = 100_000,
) -> HuberPath:
    """Penalised Huber regression at each of many alphas, with one tau.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n, p)
    y : array of shape (n,)
    tau : float or str
        A positive number or inf. A rule gives the `tau_` and `inlier_weights_` that
        `HuberElasticNet` would find with `alpha=None`.
    alphas : int or array
        The alphas, or how many to space evenly in logarithm, from the smallest with no slopes.
    eps : float, optional
        The smallest alpha over the largest. The default is 1e-2 if n < p, and otherwise 1e-4.
    l1_ratio, penalty, standardize, solver, penalty_factor, positive, groups, fit_intercept, tol
        As in `HuberElasticNet`.
    sample_weight, weight_type, precision_weights, max_iter
        As in `HuberElasticNet` and its `fit`.

    Examples
    --------
    >>> from huberfit import huber_path
    >>> from huberfit.datasets import load_stackloss
    >>> huber_path(*load_stackloss(), tau=3.0, alphas=10).coefs.shape
    (3, 10)
    """
    settings = Settings(
        l1_ratio,
        penalty,
        solver,
        standardize,
        penalty_factor,
        fit_intercept,
        tol,
        max_iter,
        positive,
        groups,
    )
    rule, recorder = parse_penalised_tau(tau), _FeatureNameRecorder()
    if rule is TauRule.CV:
        raise ValueError('a path has no folds for tau="cv"; pass the tau_ of a HuberLassoCV')
    X, target, weights = check_fit_input(
        recorder, X, y, sample_weight, sparse="csc", core_checks_x=True
    )
    weights, precisions, resolved_type = resolve_row_weights(
        weights, precision_weights, weight_type, len(target)
    )
    objective = Objective(X, target, weights, settings, None, precisions, resolved_type)
    if isinstance(rule, float):
        threshold = rule
    else:
        objective, pilot, _ = fit_calibrated(objective, rule, None)
        threshold = pilot.tau
    grid = objective.make_alpha_grid(threshold, alphas, eps)
    [fit] = objective.solve_paths(threshold, grid)
    converged = fit.converged.copy()
    warn_unless_converged(bool(converged.all()), "huber_path")

    design = objective.unscaled_design
    coefs = csc_array((fit.values, fit.columns, fit.starts), shape=(design.cols, len(grid)))
    intercepts = np.zeros(len(grid))
    if fit_intercept:
        intercepts, coefs = coefs.T @ np.append(1.0, -design.centre[1:]), coefs[1:]
        intercepts += objective.offset
    coefs.sort_indices()
    names = getattr(recorder, "feature_names_in_", None)
    return HuberPath(
        grid,
        coefs,
        intercepts,
        converged,
        fit.optimality,
        fit.iterations,
        threshold,
        names,
        objective.inlier_weights,
    )


class _FeatureNameRecorder(BaseEstimator):
    """Receives the column names that scikit-learn's input checks record."""
