"""The communication-efficient estimator of Luo, Sun and Zhou (2022).

In each round every site sends its gradient at the global threshold τ. Their mean G corrects the
loss of the largest site, taken at its local threshold κ, and that site minimises

    L_κ(β) − ⟨∇L_κ(β̃) − G, β⟩ + penalty.

A fixed point is the pooled fit at τ. Each message is a few vectors of d numbers.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from huberfit._calibration.contamination import count_contaminated_rows, find_contamination
from huberfit._calibration.threshold_spec import TauRule, ThresholdSpec
from huberfit._core.stats import median
from huberfit._linear.residuals import binarise_weights
from huberfit._utils.arrays import Floats
from huberfit._utils.sample_weights import WeightType
from huberfit.distributed.partition_executor import PartitionExecutor
from huberfit.distributed.partition_statistics import PartitionShape, combine_shapes
from huberfit.distributed.residuals import PartitionedResiduals
from huberfit.distributed.surrogate_worker import (
    CentredModel,
    Penalty,
    SiteStatistics,
    compute_column_moments,
    compute_site_statistics,
    compute_site_variances,
    fit_local_model,
    minimise_surrogate,
)

_GLOBAL_MULTIPLE = 2.0  # the authors' default c
_TOLERANCE = 0.01  # of the gradient's sampling error
_THRESHOLD_ROUNDS = 8
_PENALTY_CONTINUATION_RATIO = 0.7
_UNBOUNDED_MESSAGE = (
    "the surrogate loss is unbounded below: partition {}, the largest, differs in distribution "
    "from the others or cannot determine every coefficient (a column may be constant there, or "
    'alpha too small). Use method="pooled"'
)


class SurrogateFit(NamedTuple):
    model: CentredModel
    tau: float
    local_tau: float
    scale: float
    clipped_fraction: float
    contaminated_fraction: float
    round_count: int
    failure: str


class SurrogateSolver:
    def __init__(
        self, executor: PartitionExecutor, fit_intercept: bool, penalty: Penalty, weight_type: str
    ) -> None:
        self.executor, self.penalty, self.has_intercept = executor, penalty, bool(fit_intercept)
        results = executor.run(compute_column_moments)
        shapes: Sequence[PartitionShape] = [shape for shape, _, _ in results]
        self.shape = combine_shapes(shapes)
        executor.cache_if_small(8 * self.shape.row_count * self.shape.feature_count)
        self.weight_type, self.n, _ = self.shape.resolve_weights(weight_type)
        self.active_sites = [k for k, shape in enumerate(shapes) if shape.active_row_count]
        shapes, site_means, site_variances = zip(
            *(results[k] for k in self.active_sites), strict=True
        )
        self.site_weights = np.array([shape.weight for shape in shapes]) / self.shape.weight
        self.lead_index = int(np.argmax([shape.active_row_count for shape in shapes]))
        means = np.array(site_means)
        lead_mean = means[self.lead_index]
        self.mean = (lead_mean + self.site_weights @ (means - lead_mean)) * self.has_intercept
        scales = np.sqrt(self.site_weights @ (site_variances + np.square(means - self.mean)))
        self.column_scales = np.append([1.0] * self.has_intercept, np.where(scales > 0, scales, 1))

    def solve(self, tau: ThresholdSpec, max_rounds: int) -> SurrogateFit:
        model, step_size, best = self._compute_initial_model(), 1.0, None
        statistics, contaminated = self._gather_statistics(model, None), 0.0
        if tau is TauRule.AUTO:
            model, contaminated = self._exclude_contamination(model, statistics)
            if model.exclusion is not None:
                statistics = self._gather_statistics(model, None)
        thresholds, round_count, failure = self._select_thresholds(tau, statistics), 0, ""
        while True:
            statistics = self._gather_statistics(model, thresholds[0])
            gradient = self.site_weights @ np.array([site.gradient for site in statistics])
            if self._is_optimal(model, gradient, statistics):
                break
            if round_count == max_rounds:
                failure = f'method="surrogate" did not converge in max_rounds={max_rounds}'
                break
            round_count += 1
            penalty_multiplier = self._compute_penalty_multiplier(gradient)
            step, length = self._compute_step(model, gradient, thresholds[1], penalty_multiplier)
            if best is None and length == math.inf:
                raise ValueError(_UNBOUNDED_MESSAGE.format(self.active_sites[self.lead_index]))
            if best is not None and length > best[2]:
                # The lead site underestimates the curvature: backtrack and halve the step size.
                (model, step, length), step_size = best, step_size / 2
                if step_size < 1 / 16:
                    failure = (
                        f'method="surrogate" diverged in round {round_count}: step size '
                        f"{step_size} is below 1/16. The partitions differ in distribution or "
                        "have too few rows"
                    )
                    break
            best = model, step, length
            model = model._replace(coef=model.coef + step_size * step)
            should_update = round_count < _THRESHOLD_ROUNDS or penalty_multiplier > 1
            new_thresholds = (
                self._select_thresholds(tau, statistics) if should_update else thresholds
            )
            if abs(new_thresholds[0] / thresholds[0] - 1) > 0.02 or penalty_multiplier > 1:
                thresholds, best = new_thresholds, None
        scale = self._pool_scales(statistics)
        clipped = float(self.site_weights @ [site.clipped_fraction for site in statistics])
        return SurrogateFit(model, *thresholds, scale, clipped, contaminated, round_count, failure)

    def compute_variances(self, fit: SurrogateFit) -> dict[str, Floats]:
        """Return each coefficient's variance by covariance name, averaged over the sites."""
        results = self.executor.run(
            partial(compute_site_variances, fit.model, fit.tau, self.weight_type)
        )
        results = [results[k] for k in self.active_sites]
        rank = max(result[0] for result in results)
        full_rank_sites = [k for k, result in enumerate(results) if result[0] == rank > 0]
        if not full_rank_sites:
            return {}
        weights = self.site_weights[full_rank_sites]
        weights /= weights.sum() * self.n
        return {
            name: weights @ [results[k][1][name] for k in full_rank_sites]
            for name in results[full_rank_sites[0]][1]
        }

    def _pool_scales(self, statistics: list[SiteStatistics]) -> float:
        return median(np.array([site.scale for site in statistics]), self.site_weights)

    def _exclude_contamination(
        self, model: CentredModel, statistics: list[SiteStatistics]
    ) -> tuple[CentredModel, float]:
        """Return `model` with inlier weights from its residuals, and the contaminated fraction."""
        residuals = PartitionedResiduals(
            model.compute_residuals, self.executor.cache_results(model.compute_residuals)
        )
        counted = residuals
        if self.weight_type is WeightType.SAMPLING:
            counted = residuals.map_arrays(binarise_weights)
        contamination = find_contamination(counted, 0.0, self._pool_scales(statistics))
        if contamination is None:
            return model, 0.0
        inlier_weights = residuals.map_arrays(contamination.map_to_weights)
        contaminated = count_contaminated_rows(inlier_weights) / self.shape.weight
        return model._replace(exclusion=(model.coef, contamination)), contaminated

    def _compute_initial_model(self) -> CentredModel:
        """Return the median of the local fits or, with an ℓ1 penalty, the lead site's fit."""
        zero_model = CentredModel(np.zeros(len(self.column_scales)), self.mean, self.has_intercept)
        if self.penalty.l1:
            penalty = self.penalty.scale_by(self.site_weights[self.lead_index] ** -0.5)
            task = partial(fit_local_model, zero_model, penalty)
            (coef,) = self.executor.run(task, [self.active_sites[self.lead_index]])
        else:
            fits = self.executor.run(partial(fit_local_model, zero_model, self.penalty))
            columns = np.array([fits[k] for k in self.active_sites]).T.copy()
            coef = np.array([median(column, self.site_weights) for column in columns])
        return zero_model._replace(coef=coef)

    def _compute_penalty_multiplier(self, gradient: Floats) -> float:
        """Return the factor on an ℓ1 penalty at which only the largest gradients enter."""
        if not self.penalty.l1:
            return 1.0
        max_gradient = float(np.abs(gradient[self.has_intercept :]).max())
        return max(_PENALTY_CONTINUATION_RATIO * max_gradient / self.penalty.l1, 1.0)

    def _gather_statistics(self, model: CentredModel, tau: float | None) -> list[SiteStatistics]:
        results = self.executor.run(
            partial(compute_site_statistics, model, tau, bool(self.penalty.l1))
        )
        return [results[k] for k in self.active_sites]

    def _select_thresholds(
        self, tau: ThresholdSpec, statistics: list[SiteStatistics]
    ) -> tuple[float, float]:
        """Return the global τ and the local κ."""
        censored, mad = (
            median(
                np.array([getattr(site, name) for site in statistics], dtype=float),
                self.site_weights,
            )
            for name in ("censored_tau", "mad_tau")
        )
        if isinstance(tau, TauRule):
            if tau is TauRule.MAD or (tau is TauRule.AUTO and censored == 0):
                tau = mad
            else:
                tau = _GLOBAL_MULTIPLE * censored * math.sqrt(self._count_effective_sites())
            if tau == 0:
                raise ValueError(
                    "the sites' scales are zero, because of too few rows, tied responses or an "
                    'exact fit; give tau as a number, or use method="pooled"'
                )
        lead_site = statistics[self.lead_index]
        local_tau = max(lead_site.censored_tau, lead_site.mad_tau)
        return tau, min(tau, local_tau or tau, 1e100)

    def _count_effective_sites(self) -> float:
        """Return n/(censoring target) for all rows, divided by that for the median site."""
        n, p = self.n, len(self.column_scales)
        site_n = n * median(self.site_weights, self.site_weights)
        if self.penalty.l1:
            return n / site_n * math.log(max(site_n * p, 2)) / math.log(n * p)
        return n / site_n * (p + math.log(max(site_n, 1))) / (p + math.log(n))

    def _is_optimal(
        self, model: CentredModel, gradient: Floats, statistics: list[SiteStatistics]
    ) -> bool:
        kkt_residual = (
            self.penalty.compute_kkt_residual(model.coef, gradient, self.has_intercept)
            / self.column_scales
        )
        sampling_error = math.sqrt(
            self.site_weights @ np.square([site.psi_rms for site in statistics]) / self.n
        )
        rounding = 1e-14 * (np.abs(model.coef) @ self.column_scales)
        return bool(kkt_residual.max() <= _TOLERANCE * sampling_error + rounding)

    def _compute_step(
        self, model: CentredModel, gradient: Floats, kappa: float, penalty_multiplier: float
    ) -> tuple[Floats, float]:
        penalty = self.penalty.scale_by(penalty_multiplier)
        task = partial(minimise_surrogate, model, gradient, kappa, penalty)
        result: tuple[Floats, float] = self.executor.run(
            task, [self.active_sites[self.lead_index]]
        )[0]
        return result
