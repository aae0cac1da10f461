"""The estimator for partitioned rows."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from huberfit._calibration.moment_rules import fit_lepski
from huberfit._calibration.rules import RULES, CalibratedFit
from huberfit._calibration.threshold_spec import (
    POOLED_RULES,
    SURROGATE_RULES,
    TauRule,
    ThresholdSpec,
    parse_tau,
)
from huberfit._linear.rank import warn_if_rank_deficient
from huberfit._utils.estimator_input import check_fit_input
from huberfit._utils.validation import (
    check_count,
    check_flag,
    check_number,
    require_choice,
)
from huberfit.adaptive.base import CalibratedRegressor
from huberfit.distributed.inputs import is_lazy, is_partition_list, map_rows, split_inputs
from huberfit.distributed.partition_executor import PartitionExecutor
from huberfit.distributed.partition_statistics import PartitionShape
from huberfit.distributed.pooled import PartitionedData
from huberfit.distributed.surrogate import SurrogateSolver
from huberfit.distributed.surrogate_worker import Penalty
from huberfit.inference.marginal import MarginalInference

_POOLED_FITTERS = RULES | {TauRule.LEPSKI: fit_lepski}


class DistributedHuberRegressor(CalibratedRegressor):
    """Huber regression on rows in partitions; only sums and counts leave a partition.

    Parameters
    ----------
    tau : float or {"auto", "mad", "tuning-free", "two-step", "lepski"}
        As in `AdaptiveHuberRegressor`. With the surrogate method, "tuning-free" is the authors'
        global threshold, "mad" the median of the sites' MAD thresholds, and "auto" the first
        without the contaminated rows.
    method : {"pooled", "surrogate"}
        "pooled" gives the fit and standard errors of `AdaptiveHuberRegressor` on all rows, with
        d² numbers per partition and pass. "surrogate" (Luo, Sun and Zhou, 2022) sends O(d) numbers
        per site and round, and needs identically distributed sites.
    alpha, l1_ratio : float
        The elastic-net penalty on the columns as given. An ℓ1 part needs the surrogate method.
    fit_intercept : bool
    weight_type : {"auto", "frequency", "sampling"}
        As in `AdaptiveHuberRegressor`.
    client : distributed.Client, str or None
        A client, or a scheduler's address. None takes Dask's default client if there is one, and
        otherwise runs in this process.
    max_rounds : int
        Of the surrogate method.
    n_jobs : int or None
        Threads when there is no client.

    Attributes
    ----------
    coef_, intercept_, tau_, intercept_tau_, scale_, clipped_share_, n_iter_, converged_
    contaminated_share_
        As in `AdaptiveHuberRegressor`. Nothing is kept per row.
    local_tau_ : float
        The largest site's threshold, with the surrogate method.
    n_passes_, n_rounds_, bytes_sent_ : int
        Passes over X; exchanges with the partitions, most of them over cached residuals; and the
        size of the requests and results, without Dask's own messages.

    Notes
    -----
    The pooled method computes standard errors on first use, or when the model is
    pickled. If the rows exist only on the cluster, do either before closing it.
    """

    _accepts_sparse = False

    def __init__(
        self,
        tau: float | str = "auto",
        *,
        method: str = "pooled",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        client: Any = None,
        max_rounds: int = 100,
        n_jobs: int | None = None,
    ) -> None:
        self.tau = tau
        self.method = method
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.client = client
        self.max_rounds = max_rounds
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, precision_weights: Any = None
    ) -> Self:
        """Fit to a Dask array or data frame, or to a list with an entry per site.

        A site's entry is an array, a data frame, a future or a delayed value. `y` and the
        weights come in the same form as X; `y` may also name a column of X. The weights mean what
        they do in `AdaptiveHuberRegressor`.
        """
        require_choice("method", self.method, ("pooled", "surrogate"))
        check_flag("fit_intercept", self.fit_intercept)
        is_pooled = self.method == "pooled"
        tau = parse_tau(self.tau, POOLED_RULES if is_pooled else SURROGATE_RULES)
        alpha = check_number("alpha", self.alpha)
        l1 = alpha * check_number("l1_ratio", self.l1_ratio, 0, 1, ends="[]")
        if is_pooled and l1:
            raise ValueError('an ℓ1 penalty needs method="surrogate"')
        has_precisions = precision_weights is not None
        if has_precisions and not is_pooled:
            raise ValueError('precision_weights need method="pooled"')
        is_validated = not (is_lazy(X) or is_partition_list(X) or isinstance(y, str))
        if is_validated:
            X, y, sample_weight = check_fit_input(self, X, y, sample_weight, sparse=False)
        executor = PartitionExecutor(
            split_inputs(X, y, sample_weight, precision_weights), self.client, self.n_jobs
        )
        with executor.open_session():
            if hasattr(X, "chunks"):
                executor.cache_if_small(8 * X.size)
            if is_pooled:
                self._fit_pooled(executor, tau, alpha, is_validated, has_precisions)
            else:
                self._fit_surrogate(executor, tau, Penalty(l1, alpha - l1), is_validated)
        traffic = executor.traffic
        self.n_passes_, self.n_rounds_ = traffic.passes, traffic.rounds
        self.bytes_sent_ = traffic.bytes
        return self

    def predict(self, X: Any) -> Any:
        """Return fitted values in the form of X: lazy for a Dask collection, a list for a list."""
        check_is_fitted(self)
        if is_partition_list(X):
            return [self.predict(part) for part in X]
        if not is_lazy(X):
            return super().predict(X)
        # Send only the coefficients: pickling the model would compute its standard errors.
        predictor = type(self)()
        for name in ("coef_", "intercept_", "n_features_in_", "feature_names_in_"):
            if hasattr(self, name):
                setattr(predictor, name, getattr(self, name))
        return map_rows(predictor.predict, X, "prediction")

    def _fit_pooled(
        self,
        executor: PartitionExecutor,
        tau: ThresholdSpec,
        alpha: float,
        is_validated: bool,
        has_precisions: bool,
    ) -> None:
        data = PartitionedData(
            executor,
            self.fit_intercept,
            alpha,
            None if isinstance(tau, TauRule) else tau,
            self.weight_type,
        )
        self._record_columns(data.shape, is_validated)
        if has_precisions:
            data = data.apply_precision_weights()
        calibrated = (
            _POOLED_FITTERS[tau](data)
            if isinstance(tau, TauRule)
            else CalibratedFit(data.solve(tau))
        )
        self._set_fitted_attributes(data, calibrated, tau)

    def _fit_surrogate(
        self, executor: PartitionExecutor, tau: ThresholdSpec, penalty: Penalty, is_validated: bool
    ) -> None:
        max_rounds = check_count("max_rounds", self.max_rounds)
        solver = SurrogateSolver(executor, self.fit_intercept, penalty, self.weight_type)
        self._record_columns(solver.shape, is_validated)
        fit = solver.solve(tau, max_rounds)
        self.intercept_, self.coef_ = fit.model.uncentre_coef()
        self.tau_, self.intercept_tau_, self.local_tau_ = fit.tau, fit.tau, fit.local_tau
        self.scale_, self.clipped_share_ = fit.scale, fit.clipped_fraction
        self.n_iter_, self.converged_ = fit.round_count, not fit.failure
        self.contaminated_share_ = fit.contaminated_fraction
        self._record_rule(tau)
        variances = {} if any(penalty) else solver.compute_variances(fit)
        refusal = (
            "a penalty biases the coefficients" if any(penalty) else "the sites have too few rows"
        )
        self._inference = MarginalInference(solver.n, solver.has_intercept, variances, refusal)
        self._inference.weight_type = solver.weight_type
        if not any(penalty):
            warn_if_rank_deficient(self, self._inference.aliased, solver.n, stacklevel=4)
        if fit.failure:
            message = f'{fit.failure}; method="pooled" is exact'
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _record_columns(self, shape: PartitionShape, is_validated: bool) -> None:
        if is_validated:
            return
        self.n_features_in_ = shape.feature_count
        self.__dict__.pop("feature_names_in_", None)
        if shape.names is not None:
            self.feature_names_in_ = np.array(shape.names, dtype=object)

    def __sklearn_clone__(self) -> Self:
        """Share `client` with the clone, since it cannot be copied."""
        template = object.__new__(type(self))
        template.__dict__ = vars(self) | {"client": None}
        clone: Self = super(DistributedHuberRegressor, template).__sklearn_clone__()
        clone.client = self.client
        return clone

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state if isinstance(self.client, str) else state | {"client": None}
