"""The tasks that one site runs for the surrogate method. Each result has O(d) numbers."""

import math
from typing import NamedTuple

import numpy as np

from huberfit._calibration.contamination import Contamination
from huberfit._core.design import Design
from huberfit._core.loss import HUBER
from huberfit._core.regression import RegressionProblem
from huberfit._core.stats import CensoredRule
from huberfit._linear.regression_data import Fit, InMemoryData
from huberfit._linear.residuals import MAD_MULTIPLE, ResidualArray
from huberfit._utils.arrays import Floats, as_design, count_effective_rows
from huberfit._utils.sample_weights import WeightType, resolve_weights
from huberfit._utils.validation import require_finite
from huberfit.distributed.inputs import Partition
from huberfit.distributed.partition_statistics import PartitionShape, get_shape
from huberfit.inference import Inference

_CORRECTION_WEIGHT = 0.1  # the relative weight of the row that encodes the linear term
_CORRECTION_RESIDUAL = 1e3  # that row's residual, in thresholds


class Penalty(NamedTuple):
    l1: float
    ridge: float

    def scale_by(self, factor: float) -> Penalty:
        return Penalty(self.l1 * factor, self.ridge * factor)

    def compute_kkt_residual(self, coef: Floats, gradient: Floats, has_intercept: bool) -> Floats:
        """Return the distance of each coordinate from its optimality condition."""
        penalised = np.arange(len(coef)) >= has_intercept
        smooth = gradient + penalised * (self.ridge * coef + self.l1 * np.sign(coef))
        excess: Floats = np.abs(smooth) - self.l1 * (penalised & (coef == 0))
        return np.maximum(excess, 0)


class CentredModel(NamedTuple):
    """Coefficients of [1 | X − mean], or of X alone."""

    coef: Floats
    mean: Floats
    has_intercept: bool
    # A pilot fit's `coef`, and the inlier weights as a function of its residuals.
    exclusion: tuple[Floats, Contamination] | None = None

    def compute_residuals(self, partition: Partition) -> ResidualArray:
        return (
            self.evaluate_partition(partition)[2]
            if partition.weight
            else ResidualArray(np.empty(0))
        )

    def evaluate_partition(self, partition: Partition) -> tuple[Design, Floats, ResidualArray]:
        """Return the site's design, its centre minus `mean`, and its residuals."""
        design = as_design(partition.X, self.has_intercept, partition.weights)
        offset = design.centre - np.append([0.0] * self.has_intercept, self.mean)

        def compute_residuals(coef: Floats) -> ResidualArray:
            fitted = design.multiply(coef) + offset @ coef
            return ResidualArray(partition.y - fitted, partition.weights)

        residuals = compute_residuals(self.coef)
        if self.exclusion is not None:
            pilot_coef, contamination = self.exclusion
            inlier_weights = contamination.compute_weights(compute_residuals(pilot_coef))
            # The lower bound keeps the statistics of a wholly contaminated site defined.
            weights = residuals.apply_weights(np.maximum(inlier_weights, 1e-12))
            residuals = residuals._replace(weights=weights)
        return design, offset, residuals

    def uncentre_coef(self) -> tuple[float, Floats]:
        slopes = self.coef[self.has_intercept :]
        return float(self.coef[0] - self.mean @ slopes) if self.has_intercept else 0.0, slopes


class SiteStatistics(NamedTuple):
    gradient: Floats
    psi_rms: float  # the root mean square of ψ
    clipped_fraction: float
    scale: float
    censored_tau: float

    @property
    def mad_tau(self) -> float:
        return MAD_MULTIPLE * self.scale


def compute_column_moments(
    partition: Partition,
) -> tuple[PartitionShape, Floats | None, Floats | None]:
    """Return the shape, and each column's mean and variance."""
    if not partition.weight:
        return get_shape(partition), None, None
    require_finite(partition.X, f"X of partition {partition.partition_index}")
    design = as_design(partition.X, True, partition.weights)
    means, scales = design.compute_standardisation(partition.weights)
    return get_shape(partition), (design.centre + means)[1:], scales[1:] ** 2


def fit_local_model(model: CentredModel, penalty: Penalty, partition: Partition) -> Floats | None:
    if not partition.weight:
        return None
    X, y, weights = partition[:3]
    if penalty.l1:
        from huberfit.penalised.estimators import HuberElasticNet

        alpha = sum(penalty)
        lasso = HuberElasticNet(
            alpha=alpha,
            l1_ratio=penalty.l1 / alpha,
            standardize=False,
            fit_intercept=model.has_intercept,
        ).fit(X, y, weights)
        coef = np.append([lasso.intercept_] * model.has_intercept, lasso.coef_)
    else:
        data = InMemoryData(X, y, model.has_intercept, weights, alpha=penalty.ridge)
        coef = data.uncentre_coef(data.solve_mad().coef)
    coef[0] += model.mean @ coef[model.has_intercept :]
    return coef


def compute_site_statistics(
    model: CentredModel, tau: float | None, is_l1: bool, partition: Partition
) -> SiteStatistics | None:
    """Return the site's thresholds and, if the global `tau` is given, its gradient."""
    if not partition.weight:
        return None
    design, offset, residuals = model.evaluate_partition(partition)
    n, p = count_effective_rows(partition.weights, design.rows), design.cols
    target = (n - 1) / n * math.log(n * p) if is_l1 else (n - p) / n * (p + math.log(n * p))
    target *= partition.weight / n
    censored = CensoredRule(target)(residuals.values, residuals.weights) if target > 0 else 0.0
    scale = residuals.compute_scale()
    if tau is None:
        return SiteStatistics(np.empty(0), 0.0, 0.0, scale, censored)
    psi = HUBER.psi(residuals.values, tau)
    psi_rms = residuals._replace(values=psi).compute_norm() / math.sqrt(partition.weight)
    is_clipped = (psi != residuals.values).astype(np.float64)
    clipped = residuals.compute_weighted_sum(is_clipped) / partition.weight
    gradient = _compute_gradient(design, offset, residuals.apply_weights(psi)) / partition.weight
    return SiteStatistics(gradient, psi_rms, clipped, scale, censored)


def _compute_gradient(design: Design, offset: Floats, scores: Floats) -> Floats:
    gradient = -design.multiply_transposed(scores)
    return gradient + offset * gradient[:1]


def minimise_surrogate(
    model: CentredModel, gradient: Floats, kappa: float, penalty: Penalty, partition: Partition
) -> tuple[Floats, float]:
    """Return the step to the minimum and the norm of its fitted values; inf if unbounded.

    A clipped row adds a linear term to Huber's loss, so the correction is an extra row with a large
    residual, and the standard solvers apply. That residual vanishes only if there is no minimum.
    """
    design, offset, residuals = model.evaluate_partition(partition)
    scores = residuals.apply_weights(HUBER.psi(residuals.values, kappa))
    correction_row = (_compute_gradient(design, offset, scores) / partition.weight - gradient) / (
        kappa * _CORRECTION_WEIGHT
    )
    X = np.vstack([design.copy_rows(np.arange(design.rows)) + offset, correction_row])
    weights = np.append(
        residuals.apply_weights(np.ones(design.rows)), _CORRECTION_WEIGHT * partition.weight
    )
    # Exclude the intercept, which may be large enough to cause cancellation.
    start = np.append([0.0] * model.has_intercept, model.coef[model.has_intercept :])
    y = np.append(residuals.values, _CORRECTION_RESIDUAL * kappa) + X @ start
    penalty_factors = (np.arange(design.cols) >= model.has_intercept).astype(np.float64)
    coef = _solve_penalised(
        X,
        y,
        weights,
        kappa,
        penalty.scale_by(partition.weight / weights.sum()),
        penalty_factors,
        start,
    )
    step = coef - start
    if correction_row @ step > _CORRECTION_RESIDUAL * kappa / 2:
        return step, math.inf
    return step, residuals._replace(values=X[:-1] @ step).compute_norm()


def _solve_penalised(
    X: Floats,
    y: Floats,
    weights: Floats,
    tau: float,
    penalty: Penalty,
    penalty_factors: Floats,
    start: Floats,
) -> Floats:
    if not penalty.l1:
        ridge = penalty.ridge * penalty_factors if penalty.ridge else None
        return (
            RegressionProblem(as_design(X, False), weights, ridge).solve(y, HUBER, tau, start).coef
        )
    from huberfit.penalised.estimators import HuberElasticNet

    lasso = HuberElasticNet(
        alpha=sum(penalty),
        l1_ratio=penalty.l1 / sum(penalty),
        tau=tau,
        penalty_factor=penalty_factors,
        standardize=False,
        fit_intercept=False,
    )
    coef: Floats = lasso.fit(X, y, weights).coef_
    return coef


def compute_site_variances(
    model: CentredModel, tau: float, weight_type: WeightType | None, partition: Partition
) -> tuple[int, dict[str, Floats]]:
    """Return the site's rank and, by covariance name, its coefficient variances times its n."""
    if not partition.weight:
        return 0, {}
    weights = resolve_weights(partition.weights, weight_type or "auto")[0]
    data = InMemoryData(
        partition.X, partition.y, model.has_intercept, weights, weight_type=weight_type
    )
    _, offset, residuals = model.evaluate_partition(partition)
    site_n = data.n
    if model.exclusion is not None:
        weights = residuals.apply_weights(np.full(len(partition.y), site_n / partition.weight))
        try:
            data = data.reweight_rows(residuals._replace(weights=weights))
        except np.linalg.LinAlgError:
            return 0, {}
    df_fraction = 1 - data.parameter_count / data.n
    if data.matrix_free or df_fraction < 0.5:
        return 0, {}
    coef = model.coef.copy()
    coef[0] += offset @ coef
    residuals = data.compute_residuals(coef)
    inference = Inference(data, Fit(coef, residuals, tau, 0, True), residuals.compute_scale())
    # Undo the small-sample terms, which are for residuals of the site's own fit, and the bias of
    # inverting a small Gram matrix.
    variances = {}
    for name, power in [("HC3", 3), ("H1", 2)]:
        if name == "H1" and weight_type is WeightType.SAMPLING:
            continue
        variances[name] = (
            inference.compute_covariance(name).compute_standard_errors(np.eye(len(coef))) ** 2
            * site_n
            * df_fraction**power
        )
        variances[name][data.aliased] = np.nan
    return int(data.parameter_count), variances
