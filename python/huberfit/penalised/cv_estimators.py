"""Penalised Huber regression with alpha and tau chosen by cross-validation."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from huberfit._calibration.threshold_spec import ThresholdSpec
from huberfit._linear.folds import Fold, make_folds
from huberfit._utils.arrays import MatrixLike
from huberfit._utils.validation import check_count, check_number
from huberfit.penalised.base import PenalisedRegressor
from huberfit.penalised.cross_validation import PathCrossValidator
from huberfit.penalised.objective import Objective, compute_robust_scale
from huberfit.penalised.rules import parse_penalised_tau, prepare_search
from huberfit.penalised.validation_curve import ValidationCurve


class HuberElasticNetCV(PenalisedRegressor):
    """`HuberElasticNet` with alpha and tau chosen together by cross-validation.

    Columns are standardised inside each fold. `HuberElasticNet(alpha_, tau=tau_)` has the same
    slopes, given `inlier_weights_` as its sample weights.

    Parameters
    ----------
    l1_ratio : float or list of float
        A list is searched too.
    tau : float, list of float or str
        "auto" estimates the conditional mean of the uncontaminated rows. It tries multiples of the
        held-out residuals' robust scale: 1.345 and 4, or under heavy tails 1.345, 0.5 and 0.2, or
        more if the errors are skewed and their spread depends on X. "cv" keeps every row, adds the
        larger candidates of Sun, Zhou and Fan, and leaves the intercept. "mad", "two-step" and
        "tuning-free" apply their rule to held-out residuals.
    alphas : int or array
        The alphas, or how many to space evenly in logarithm; each tau then has its own grid.
    eps : float, optional
        A grid's smallest alpha over its largest. The default is 1e-2 if n < p, and otherwise 1e-4.
    cv : int, splitter or iterable of (train, test)
        A count shuffles the rows.
    patience : int, optional
        Stop a tau's path after this many alphas without a better score; its remaining errors are
        NaN. By default a list of alphas is searched in full, and a count on wide data until the
        error has clearly risen and 40, or n/6, more columns have entered.
    n_jobs : int, optional
        Threads for the folds and taus. The result does not depend on it.
    random_state : int, RandomState or None
        Seeds the shuffle.
    groups : int, array of shape (p,) or list of lists, optional
        Groups of columns, as in `HuberElasticNet`. The `groups` of `fit` are groups of rows.
    penalty, solver, standardize, positive, penalty_factor, leverage, weight_type, fit_intercept
        As in `HuberElasticNet`.
    tol, max_iter
        As in `HuberElasticNet`.

    Attributes
    ----------
    alpha_, tau_, l1_ratio_ : float
        The selected values. All of `HuberElasticNet`'s attributes are set too.
    alphas_ : array of shape (n_alphas,)
        The grid of the chosen tau.
    taus_ : array of shape (n_taus,)
    alpha_grid_, cv_errors_ : arrays of shape (n_taus, n_alphas)
        The error surface: the mean of Huber's loss at `score_tau_` over held-out rows.
    cv_fold_errors_ : array of shape (n_taus, n_alphas, n_folds)
    score_tau_ : float
    """

    __metadata_request__fit: ClassVar = {"groups": False}  # the splitter requests them

    def __init__(
        self,
        *,
        l1_ratio: float | Sequence[float] = 0.5,
        tau: float | str | Sequence[float] = "auto",
        alphas: int | ArrayLike = 100,
        eps: float | None = None,
        cv: Any = 5,
        patience: int | None = None,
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
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.tau = tau
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.patience = patience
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
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        precision_weights: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the model. `precision_weights` are inverse variances: they scale a row by √w.

        `groups` labels the rows for the splitter `cv`. `params` is other metadata that the
        splitter requests through scikit-learn's routing, such as an alias of `groups`.
        """
        if params:
            groups = process_routing(self, "fit", **params).splitter.split.get("groups", groups)
        ratios, tau = _as_list("l1_ratio", self.l1_ratio), self._parse_tau()
        settings = [self._make_settings(ratio) for ratio in ratios]
        patience = None if self.patience is None else check_count("patience", self.patience)
        X, target, objective = self._make_objective(
            X, y, sample_weight, precision_weights, settings[0], self.n_jobs
        )
        # A count of folds splits only the rows of positive weight, which "auto" can change.
        is_count = self.cv is None or isinstance(self.cv, Integral)
        folds: list[Fold] = []

        def make_validator(objective: Objective) -> PathCrossValidator:
            if is_count or not folds:
                folds[:] = make_folds(
                    self.cv, X, target, objective.weights, groups, self.random_state
                )
            return PathCrossValidator(objective, folds, self.n_jobs)

        validator, (taus, self.score_tau_, scale) = prepare_search(objective, tau, make_validator)
        first_objective = validator.objective

        def compute_surface(
            validator: PathCrossValidator,
        ) -> tuple[ValidationCurve, list[ValidationCurve], PathCrossValidator]:
            centre = len(taus) > 1
            curves = validator.compute_curves(
                taus, self.score_tau_, self.alphas, self.eps, patience, centre
            )
            return min(curves, key=lambda curve: curve.min_loss), curves, validator

        validators = (
            PathCrossValidator(first_objective.with_l1_ratio(ratio), folds, self.n_jobs)
            if k
            else validator
            for k, ratio in enumerate(ratios)
        )
        best, curves, validator = min(
            map(compute_surface, validators), key=lambda result: result[0].min_loss
        )
        if self.penalty in ("scad", "mcp"):
            best.move_alpha_from_loss_jump()
        self._record_surface(best, curves, validator.loss_unit)
        objective = validator.objective
        self.l1_ratio_ = objective.settings.l1_ratio
        if scale is None:
            scale = compute_robust_scale(best.residuals, validator.held_out_weights)
        folds_converged = all(curve.converged for curve in curves)
        fit = objective.solve(best.tau, best.alpha, best.start)
        self._set_fitted_attributes(objective, tau, fit, scale, folds_converged)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Route `groups` to the splitter, as `LassoCV` does."""
        splitter = self.cv if hasattr(self.cv, "split") else KFold()
        mapping = MethodMapping().add(caller="fit", callee="split")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(splitter=splitter, method_mapping=mapping)

    def _parse_tau(self) -> ThresholdSpec | list[float]:
        if np.ndim(self.tau) == 0:
            return parse_penalised_tau(self.tau)
        return [check_number("tau", tau, ends="(]") for tau in _as_list("tau", self.tau)]

    def _record_surface(
        self, best: ValidationCurve, curves: list[ValidationCurve], unit: float
    ) -> None:
        curves = sorted(curves, key=lambda curve: curve.tau)
        self.alphas_ = best.alphas
        self.taus_ = np.array([curve.tau for curve in curves])
        self.alpha_grid_ = np.array([curve.alphas for curve in curves])
        with np.errstate(over="ignore"):
            self.cv_errors_ = np.array([curve.losses for curve in curves]) * unit * unit
            self.cv_fold_errors_ = np.array([curve.fold_losses for curve in curves]) * unit * unit


class HuberLassoCV(HuberElasticNetCV):
    """`HuberLasso` with alpha and tau chosen together: `HuberElasticNetCV` with `l1_ratio=1`.

    Examples
    --------
    >>> import numpy as np
    >>> from huberfit import HuberLassoCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 500))
    >>> y = 3 * X[:, 7] + rng.standard_t(2, 100)
    >>> int(HuberLassoCV().fit(X, y).coef_.argmax())
    7
    """

    def __init__(
        self,
        *,
        tau: float | str | Sequence[float] = "auto",
        alphas: int | ArrayLike = 100,
        eps: float | None = None,
        cv: Any = 5,
        patience: int | None = None,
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
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            l1_ratio=1.0,
            tau=tau,
            alphas=alphas,
            eps=eps,
            cv=cv,
            patience=patience,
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
            n_jobs=n_jobs,
            random_state=random_state,
        )


def _as_list(name: str, value: Any) -> list[Any]:
    values = list(value) if np.ndim(value) else [value]
    if not values:
        raise ValueError(f"{name} is an empty list")
    return values
