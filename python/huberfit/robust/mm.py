"""MM-estimation: high breakdown and high efficiency at once."""

from typing import Any

from huberfit._core.loss import Loss
from huberfit._core.stats import MadRule
from huberfit._core.subsets import MeanLoss
from huberfit._linear.regression_data import Fit, InMemoryData
from huberfit._linear.residuals import ResidualArray
from huberfit._linear.row_weights import RowWeights
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.validation import check_number, require_choice
from huberfit.robust.consistency_constants import (
    BISQUARE,
    find_c_for_breakdown,
    find_c_for_efficiency,
)
from huberfit.robust.high_breakdown import (
    FinalFit,
    HighBreakdownRegressor,
    make_m_scale_criterion,
    refine_bisquare,
    search_lts,
    search_s,
)
from huberfit.robust.problem import SubsetProblem
from huberfit.robust.reports import (
    Deferred,
    GoodnessOfFit,
    LossRegressor,
    compute_loss_goodness,
    compute_null_residuals,
)


class MMRegressor(HighBreakdownRegressor, LossRegressor):
    """A bisquare M-estimate from a high-breakdown start, at that start's scale.

    It resists up to half the rows being outliers, in X or y, and is nearly as precise as least
    squares when there are none. The defaults are those of robustbase's `lmrob`; SAS uses
    ``init="lts", breakdown=0.25, efficiency=0.85``.

    Parameters
    ----------
    efficiency : float
        Under normal errors. A lower one gives less bias under contamination.
    breakdown : float
        The fraction of rows that may be outliers.
    init : {"s", "lts"}
    max_trials : int
        The number of random subsets.
    max_iter : int
    fit_intercept : bool
    weight_type : {"auto", "frequency", "sampling"}
        Whether `sample_weight` counts repeats or holds sampling weights, which give design-based
        standard errors. "auto" takes integers as repeats.
    random_state : int, RandomState or None
    n_jobs : int, optional
        The thread count, which does not change the result.

    Attributes
    ----------
    coef_, intercept_
    raw_coef_, raw_intercept_
        The start.
    scale_, tau_ : float
        The start's M-scale and the residual at which a row's weight reaches 0; both are 0 if
        enough rows are fitted exactly.
    weights_, clipped_, outliers_ : arrays of shape (n_samples,)
    n_iter_, converged_, rank_

    Examples
    --------
    >>> from huberfit import MMRegressor
    >>> from huberfit.datasets import load_stackloss
    >>> model = MMRegressor().fit(*load_stackloss())
    >>> model.coef_.round(4), round(model.scale_, 3)
    (array([ 0.9388,  0.5796, -0.1129]), 1.912)
    """

    def __init__(
        self,
        *,
        efficiency: float = 0.95,
        breakdown: float = 0.5,
        init: str = "s",
        max_trials: int = 500,
        max_iter: int = 1000,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.efficiency = efficiency
        self.breakdown = breakdown
        self.init = init
        self.max_trials = max_trials
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _estimate_coef(self, problem: SubsetProblem) -> FinalFit:
        require_choice("init", self.init, ["s", "lts"])
        c, k = self._resolve_c(), find_c_for_breakdown(self.breakdown)
        if c < k:
            raise ValueError(
                f"efficiency={self.efficiency} is below that of the initial estimate at "
                f"breakdown={self.breakdown}; raise efficiency or breakdown"
            )
        if self.init == "s":
            raw = search_s(problem, self.breakdown, **self._validate_limits())
        else:
            raw = search_lts(problem, problem.compute_h(self.breakdown), **self._validate_limits())
            initial = problem.search(
                make_m_scale_criterion(problem, self.breakdown), [raw.coef], trials=0, max_steps=0
            )
            raw = raw._replace(scale=initial.objective / k)
        return refine_bisquare(problem, raw, c, self.max_iter)

    def _resolve_c(self) -> float:
        return find_c_for_efficiency(
            check_number("efficiency", self.efficiency, 0.1, 0.9999, ends="[]")
        )

    def _set_extra_attributes(
        self, problem: SubsetProblem, final: FinalFit, y: ResidualArray, residuals: Floats
    ) -> None:
        c, scale, rank, intercept = self._resolve_c(), self.scale_, problem.rank, self.fit_intercept
        responses, row_weights = problem.y.copy(), problem.row_weights
        # `problem` has only the rows of positive weight.
        residuals = residuals if y.weights is None else residuals[y.weights > 0]

        def fit_location(data: InMemoryData) -> Fit:
            return data.solve(MadRule(c), data.solve_mad().coef, BISQUARE)

        def compute_goodness() -> GoodnessOfFit:
            null_residuals = compute_null_residuals(responses, row_weights, intercept, fit_location)
            return compute_loss_goodness(
                ResidualArray(residuals, row_weights.sample),
                null_residuals,
                BISQUARE,
                c,
                scale,
                rank,
            )

        self._goodness = Deferred(compute_goodness)

    def _get_loss(self) -> Loss:
        return BISQUARE

    def _refit_at_tau(self, X: MatrixLike, y: Floats, weights: RowWeights) -> Floats:
        problem = self._make_problem(X, y, weights)
        criterion = MeanLoss("bisquare", self.tau_ / problem.response_scale)
        result = problem.search(
            criterion, [problem.sample.fit_huber_start()], **self._validate_limits()
        )
        intercept, slopes = problem.unscale_coef(result.coef)
        fitted: Floats = X @ slopes + intercept
        return fitted
