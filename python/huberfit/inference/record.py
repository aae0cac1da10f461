"""The state of a fit from which its standard errors are computed on first use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from huberfit._core.loss import HUBER, Loss
from huberfit._linear.regression_data import (
    Fit,
    InMemoryData,
    RegressionData,
    RowBlock,
    RowsUnavailableError,
    compute_slope_direction,
)
from huberfit._linear.residuals import Intercept, ResidualArray
from huberfit._parallel.interrupt import call_interruptibly
from huberfit._residuals import Intercept as StoredIntercept
from huberfit._utils.arrays import Floats
from huberfit._utils.sample_weights import WeightType
from huberfit.inference.bootstrap import Bootstrap, run_multiplier_bootstrap
from huberfit.inference.contrast_covariance import Covariance
from huberfit.inference.covariance import Sandwich, Scores, compute_row_scores, find_curvature_band
from huberfit.inference.dependence import (
    RowInfluence,
    compute_dependent_covariance,
    is_dependent_covariance,
)

COVARIANCES = ("HC3", "H1", "H2", "H3", "cluster", "CR2", "HAC", "bootstrap")
_MAX_COLUMNS = 5000  # of a matrix-free fit, whose standard errors cost columns³


class Inference:
    """A fit and its training data. A pickle stores only sums over the data.

    `loss` is None for Huber's. `inflation` multiplies every covariance.
    Every covariance includes the squares of two possible errors in the fitted values: `tail_bias`,
    common to all rows, and `slope_bias` per standard deviation of the fitted values.
    `refusal` is the reason that standard errors are unavailable, or "".
    `diagnose(data, fit)` is called once, on first use, and returns a note for the summary or "".
    """

    weight_type: WeightType | None = None

    def __init__(
        self,
        data: RegressionData,
        fit: Fit,
        scale: float,
        *,
        loss: Loss | None = None,
        intercept: Intercept | None = None,
        inflation: float = 1.0,
        tail_bias: float = 0.0,
        slope_bias: float = 0.0,
        refusal: str = "",
        diagnose: Callable[[RegressionData, Fit], str] | None = None,
    ) -> None:
        self.n, self.has_intercept, self.aliased = data.n, data.has_intercept, data.aliased
        self.tau, self.scale, self.intercept = fit.tau, scale, intercept
        self.inflation, self.refusal = inflation, refusal
        self.weight_type, self._biases = data.weight_type, (tail_bias, slope_bias)
        if data.matrix_free and len(fit.coef) >= data.n:
            self.refusal = refusal or "there are no more rows than coefficients"
        elif data.matrix_free and len(fit.coef) > _MAX_COLUMNS:
            self.refusal = refusal or (
                f"X has more than {_MAX_COLUMNS:,} columns; if they are indicators, absorb them "
                "with fit_formula('y ~ x | group', data)"
            )
        self._source: _TrainingState | None = _TrainingState(data, fit, loss, diagnose)
        self._lost = "a pickled or copied model keeps no rows"
        self._sums: _Sums | None = None

    @property
    def df(self) -> float:
        return self.n - self._get_sums().rank

    @property
    def note(self) -> str:
        return self._get_sums().note

    def get_unavailable_reason(self) -> str:
        """Return the reason that there are no standard errors, or ""."""
        if self.refusal or self.df > 0:
            return self.refusal
        return "there are no more rows than coefficients"

    def compute_covariance(self, name: str, groups: Any = None) -> Covariance:
        is_dependent = is_dependent_covariance(name, groups)
        if name not in COVARIANCES and not is_dependent:
            raise ValueError(f"cov must be one of {COVARIANCES}, not {name!r}")
        if (name == "cluster") != (groups is not None) and not is_dependent:
            raise ValueError('cov="cluster" and groups must be given together')
        if name in ("H1", "H2", "H3") and self.weight_type is WeightType.SAMPLING:
            raise ValueError(
                f'cov="{name}" is not valid under sampling weights; use cov="HC3", or '
                'weight_type="frequency" if sample_weight counts repeats'
            )
        if reason := self.get_unavailable_reason():
            raise ValueError(f"this fit has no standard errors: {reason}")
        sums, df = self._get_sums(), self.df
        if sums.sandwich is None:
            middle = np.zeros((sums.loading.shape[1],) * 2)
        elif is_dependent:
            return self._compute_dependent_covariance(name, groups)
        elif name == "cluster":
            with self._reopen_training_data("cluster-robust errors") as (data, fit, scores):
                labels = data.split_by_block(groups)
                middle, cluster_count = sums.sandwich.compute_clustered_middle(
                    data, fit.residuals, scores, labels
                )
            df = cluster_count - 1
        elif name == "bootstrap":
            middle = np.atleast_2d(
                np.cov(self.bootstrap(1000, 0, None).moves.T / self._response_scale)
            )
        else:
            middle = sums.hc3 if name == "HC3" else sums.sandwich.compute_classical_middle(name)
        return self.make_covariance(name, df, middle)

    def make_covariance(self, name: str, df: float, middle: Floats) -> Covariance:
        """Return the covariance with this `middle`, corrected for tau's selection and tail bias."""
        sums = self._get_sums()
        middle = self.inflation * middle
        if name != "bootstrap":  # whose draws include the bias
            middle += sums.bias.T @ sums.bias
        return Covariance(name, df, sums.centre, sums.loading, middle, self._response_scale)

    def compute_influence(self) -> tuple[Floats, Floats]:
        """Return each row's influence, in the coordinates of `Covariance.middle`, and √(w·ψ′)·z."""
        sandwich = self._get_sums().sandwich
        with self._reopen_training_data("the rows' influence") as (data, fit, scores):
            if sandwich is None or not isinstance(data, InMemoryData):
                raise ValueError("this covariance needs the rows in memory and a non-zero scale")
            ((terms, root),) = data.gather(compute_row_scores, fit.residuals, scores)
        return terms @ sandwich.compute_bread().T, root

    def bootstrap(self, draws: int, random_state: Any, n_jobs: int | None) -> Bootstrap:
        if reason := self.get_unavailable_reason() or ("" if self.tau else "its scale is zero"):
            raise ValueError(f"this fit cannot be bootstrapped: {reason}")
        sums = self._get_sums()
        bias = sums.bias * self._response_scale
        with self._reopen_training_data("the bootstrap") as (data, fit, scores):
            if not isinstance(data, InMemoryData):
                raise ValueError('the bootstrap needs the rows in memory; use cov="HC3"')
            return run_multiplier_bootstrap(
                data, fit, scores, sums.loading, bias, draws, random_state, n_jobs
            )

    def __getstate__(self) -> dict[str, Any]:
        unavailable_reason = self._lost
        if self._source is not None and self._source.data.matrix_free:
            unavailable_reason = (
                "a model with this many columns was pickled before it computed them"
            )
        elif self._source is not None and not self.refusal:
            try:
                self._get_sums()
            except RowsUnavailableError as error:
                unavailable_reason = str(error.__cause__)
        return vars(self) | {"_source": None, "_lost": unavailable_reason}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(stored := state.get("intercept"), StoredIntercept):
            self.intercept = Intercept(stored.shift, stored.tau)
            if self._sums is not None:
                bias = np.zeros((1, self._sums.loading.shape[1]))
                bias[0, -1] = (stored.mean - stored.shift) / self._response_scale
                self._sums = self._sums._replace(bias=bias)

    def _get_row_influence(self) -> RowInfluence:
        values, root = self.compute_influence()
        assert self._source is not None
        residuals = self._source.fit.residuals
        assert isinstance(residuals, ResidualArray)
        weighted_rows = slice(None) if residuals.weights is None else residuals.weights > 0
        return RowInfluence(values, root, self.n, weighted_rows)

    def _compute_dependent_covariance(self, name: str, groups: Any) -> Covariance:
        middle, df, function = compute_dependent_covariance(self._get_row_influence(), name, groups)
        return self.make_covariance(name, df, middle)._replace(compute_joint_df=function)

    @property
    def _response_scale(self) -> float:
        return self.scale or (self.tau if 0 < self.tau < np.inf else 1.0)

    @contextmanager
    def _reopen_training_data(
        self, result_name: str
    ) -> Iterator[tuple[RegressionData, Fit, Scores]]:
        try:
            if self._source is None:
                raise RowsUnavailableError(self._lost)
            data, fit, loss, _ = self._source
            with data.reopen_training_data(fit):
                band = find_curvature_band(data, fit) if loss in (None, HUBER) else None
                is_sampled = self.weight_type is WeightType.SAMPLING
                scores = Scores(
                    loss, self.tau, self._response_scale, self.intercept, band, is_sampled
                )
                yield data, fit, scores
        except RowsUnavailableError as error:
            message = f"cannot compute {result_name}: {error}. Fit the model again"
            raise RowsUnavailableError(message) from error

    def _get_sums(self) -> _Sums:
        if self._sums is None:
            with self._reopen_training_data("standard errors") as (data, fit, scores):
                flops = 2 * len(fit.coef) ** 3 if isinstance(data, InMemoryData) else 0
                self._sums = call_interruptibly(flops, self._compute_sums, data, fit, scores)
        return self._sums

    def _compute_sums(self, data: RegressionData, fit: Fit, scores: Scores) -> _Sums:
        loading = data.basis
        rank = loading.shape[1]
        if self.intercept is not None:
            loading = np.column_stack([loading, np.eye(len(loading), 1)])
        if self.n <= rank or self.tau == 0 or rank == 0:
            return _Sums(rank, data.centre, loading)
        sandwich = Sandwich(data, fit.residuals, scores)
        hc3 = sandwich.compute_hc3(data, fit.residuals, scores)
        diagnose = self._source.diagnose if self._source else None
        note = diagnose(data, fit) if diagnose else ""
        bias = np.zeros((2, loading.shape[1]))
        if any(self._biases):
            bias[0, :rank] = sum(data.gather(_sum_whitened_rows, fit.residuals)) / self.n
            bias[1, :rank] = compute_slope_direction(data, fit.coef)
            bias *= np.array(self._biases)[:, None] / self._response_scale
        return _Sums(rank, data.centre, loading, sandwich, hc3, note, bias)


def _sum_whitened_rows(block: RowBlock, residuals: ResidualArray) -> Floats:
    return block.project_onto_basis(residuals.apply_weights(np.ones(len(residuals.values))))


class _TrainingState(NamedTuple):
    data: RegressionData
    fit: Fit
    loss: Loss | None
    diagnose: Callable[[RegressionData, Fit], str] | None


class _Sums(NamedTuple):
    rank: int
    centre: Floats
    loading: Floats
    sandwich: Sandwich | None = None
    hc3: Floats = np.empty((0, 0))
    note: str = ""
    bias: Floats = np.zeros((1, 1))  # a row per source of bias, in the coordinates of `hc3`
