"""Penalised Huber regression at one alpha."""

from typing import Any, Self

from numpy.typing import ArrayLike

from huberfit._calibration.threshold_spec import TauRule
from huberfit._linear.folds import make_folds
from huberfit._utils.arrays import MatrixLike
from huberfit._utils.validation import check_number
from huberfit.penalised.base import PenalisedRegressor
from huberfit.penalised.cross_validation import PathCrossValidator
from huberfit.penalised.rules import fit_calibrated, parse_penalised_tau, prepare_search


class HuberElasticNet(PenalisedRegressor):
    """Huber regression with an elastic-net penalty.

    It minimises, with the intercept unpenalised::

        Σ w_i ℓ_tau(y_i − b − x_iᵀβ)/Σ w_i + alpha·Σ v_j (l1_ratio·|β_j| + (1 − l1_ratio)·β_j²/2)

    Parameters
    ----------
    alpha : float, optional
        The default is the universal value rms ψ·√(2 log p/n)/l1_ratio, at which few noise columns
        enter. `HuberElasticNetCV` usually predicts better.
    l1_ratio : float
        From 0 (ridge) to 1 (lasso).
    tau : float or str
        A positive number in the units of y, inf for least squares, or a rule. "auto" estimates
        the conditional mean of the uncontaminated rows: it is 1.345 robust scales of a pilot fit's
        residuals, or more if they are skewed and their spread depends on X.
        "mad", "two-step" and "tuning-free" hold exactly on the fit's own residuals. "cv" takes the
        best of several by 5-fold cross-validation.
    penalty : {"l1", "adaptive", "scad", "mcp"}
        The last three start from the lasso at the same alpha and reweight its ℓ1 term, to shrink
        large coefficients less: "adaptive" once, the others until nothing changes.
    solver : {"auto", "cd", "lamm"}
        All reach the same optimum; "auto" is the fastest.
    standardize : bool
        Penalise the coefficients of standardised columns and, if 0 < l1_ratio < 1, divide the ridge
        term by a robust scale of y. `coef_` is always in the units of X and y.
    penalty_factor : array of shape (p,), optional
        The v_j, used as given: 0 leaves a column unpenalised and inf excludes it.
    positive : bool
        Constrain the slopes to be non-negative.
    groups : int, array of shape (p,) or list of lists, optional
        Columns that enter the model together: a size for consecutive groups, a label per column,
        or lists of column indices. For a group of k columns, √k·‖β‖₂ replaces Σ|β_j|.
    leverage : {None, "truncate", "filter"}
        A guard against outlying rows of X.
    weight_type : {"auto", "frequency", "sampling"}
        Whether `sample_weight` counts repeats, or its scale is irrelevant. "auto" takes integers
        as repeats.
    fit_intercept : bool
    tol : float
        The largest error allowed in an optimality condition, as a fraction of its ℓ1 weight.
    max_iter : int

    Attributes
    ----------
    coef_ : array of shape (p,)
    intercept_, alpha_, tau_, intercept_tau_ : float
    scale_ : float
        A robust standard deviation of the errors.
    weights_, clipped_, outliers_ : arrays of shape (n,)
        Each row's ψ(r)/r, and whether its residual is beyond `tau_` and beyond 3·`scale_`.
    inlier_weights_, contaminated_ : arrays of shape (n,)
        The weight that "auto" gave each row, from 0 to 1, and whether it treated the row as
        contamination.
    n_iter_ : int
    optimality_ : float
    converged_ : bool
    """

    def __init__(
        self,
        alpha: float | None = None,
        *,
        l1_ratio: float = 0.5,
        tau: float | str = "auto",
        penalty: str = "l1",
        solver: str = "auto",
        standardize: bool = True,
        penalty_factor: ArrayLike | None = None,
        positive: bool = False,
        groups: Any = None,
        leverage: str | None = None,
        weight_type: str = "auto",
        fit_intercept: bool = True,
        tol: float = 1e-7,
        max_iter: int = 100_000,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.tau = tau
        self.penalty = penalty
        self.solver = solver
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.positive = positive
        self.groups = groups
        self.leverage = leverage
        self.weight_type = weight_type
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        precision_weights: ArrayLike | None = None,
    ) -> Self:
        """Fit the model. `precision_weights` are inverse variances: they scale a row by √w."""
        settings, tau = self._make_settings(self.l1_ratio), parse_penalised_tau(self.tau)
        alpha = None if self.alpha is None else check_number("alpha", self.alpha)
        X, target, objective = self._make_objective(
            X, y, sample_weight, precision_weights, settings
        )
        if tau is TauRule.CV:
            folds = make_folds(5, X, target, objective.weights, random_state=0)
            validator, (taus, score_tau, scale) = prepare_search(
                objective, tau, lambda objective: PathCrossValidator(objective, folds)
            )
            curves = validator.compute_curves(
                taus, score_tau, 100 if alpha is None else [alpha], centre=True
            )
            best = min(curves, key=lambda curve: curve.min_loss)
            fit = objective.solve(best.tau, best.alpha, best.start)
            self._set_fitted_attributes(objective, tau, fit, scale, best.converged)
        else:
            objective, fit, scale = fit_calibrated(objective, tau, alpha)
            self._set_fitted_attributes(objective, tau, fit, scale)
        return self


class HuberLasso(HuberElasticNet):
    """Huber regression with a lasso penalty: `HuberElasticNet` with `l1_ratio=1`.

    Examples
    --------
    >>> import numpy as np
    >>> from huberfit import HuberLasso
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 500))
    >>> y = 3 * X[:, 7] + rng.standard_t(2, 100)
    >>> int(HuberLasso().fit(X, y).coef_.argmax())
    7
    """

    def __init__(
        self,
        alpha: float | None = None,
        *,
        tau: float | str = "auto",
        penalty: str = "l1",
        solver: str = "auto",
        standardize: bool = True,
        penalty_factor: ArrayLike | None = None,
        positive: bool = False,
        groups: Any = None,
        leverage: str | None = None,
        weight_type: str = "auto",
        fit_intercept: bool = True,
        tol: float = 1e-7,
        max_iter: int = 100_000,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            tau=tau,
            penalty=penalty,
            solver=solver,
            standardize=standardize,
            penalty_factor=penalty_factor,
            positive=positive,
            groups=groups,
            leverage=leverage,
            weight_type=weight_type,
            fit_intercept=fit_intercept,
            tol=tol,
            max_iter=max_iter,
        )
