"""Each row's inlier weight and relative scale, as functions of its x and its pilot residual."""

from typing import NamedTuple

import numpy as np

from huberfit._calibration.contamination import Contamination, find_contamination
from huberfit._calibration.evidence import compute_evidence
from huberfit._calibration.scale_model import (
    compute_log_scales,
    fit_scale_model,
    measure_lack_of_fit,
)
from huberfit._linear.regression_data import Fit, RegressionData, RowBlock
from huberfit._linear.residuals import MAD_MULTIPLE, ResidualArray, Residuals, binarise_weights
from huberfit._utils.arrays import Floats
from huberfit._utils.sample_weights import WeightType

_RANK_PRESERVING_WEIGHT = 1e-6
_ROWS_PER_PARAMETER = (3.0, 8.0)  # with fewer, estimated weights are mostly noise


class RowModel(NamedTuple):
    """The methods take a block and its pilot residuals, as `RegressionData.map_blocks` passes."""

    scale_coef: Floats | None = None  # γ of `scale_model`
    heteroscedasticity: float = 0.0  # the evidence for it, from 0 to 1
    contamination: Contamination | None = None
    scale_exponent: float = 0.0  # the fit divides each row by σ to this power

    def reduce_residuals(self, block: RowBlock, residuals: ResidualArray) -> ResidualArray:
        """Divide by max(σ, 1), so that an outlier must exceed the local and the pooled scale."""
        if self.scale_coef is None:
            return residuals
        log_scales = np.maximum(compute_log_scales(block, self.scale_coef), 0)
        return residuals._replace(values=residuals.values / np.exp(log_scales))

    def compute_inlier_weights(self, block: RowBlock, residuals: ResidualArray) -> ResidualArray:
        assert self.contamination is not None
        return self.contamination.map_to_weights(self.reduce_residuals(block, residuals))

    def exclude_contamination(self, block: RowBlock, residuals: ResidualArray) -> ResidualArray:
        if self.contamination is None:
            return residuals
        inlier_weights = self.compute_inlier_weights(block, residuals).values
        return residuals._replace(weights=residuals.apply_weights(inlier_weights))

    def reweight_residuals(self, block: RowBlock, residuals: ResidualArray) -> ResidualArray:
        residuals = self.exclude_contamination(block, residuals)
        if self.scale_coef is None or not self.scale_exponent:
            return residuals
        column = np.exp(-self.scale_exponent * compute_log_scales(block, self.scale_coef))
        return ResidualArray(residuals.values * column, residuals.weights, column)


def has_testable_slopes(data: RegressionData) -> bool:
    return not data.matrix_free and data.basis.shape[1] > data.has_intercept


def fit_row_model(data: RegressionData, pilot: Fit, parameter_count: float) -> RowModel:
    """Estimate the relative scales, unless precision weights give them, and the contamination."""
    model = RowModel(heteroscedasticity=float(data.has_precision_weights))
    can_model_scale = has_testable_slopes(data) and not data.has_precision_weights
    if can_model_scale and (scale_model := fit_scale_model(data, pilot)):
        model = RowModel(*scale_model)
    residuals = pilot.residuals
    if model.scale_coef is not None:
        residuals = data.map_blocks(model.reduce_residuals, residuals)
    if data.weight_type is WeightType.SAMPLING:
        residuals = residuals.map_arrays(binarise_weights)
    # A fit can interpolate `parameter_count` rows, which shrinks the median of |r|.
    scale = pilot.tau / MAD_MULTIPLE / max(1 - parameter_count / data.n, 0.1)
    return model._replace(contamination=find_contamination(residuals, 0.0, scale))


def select_scale_exponent(data: RegressionData, pilot: Fit, model: RowModel) -> RowModel:
    """Weight rows by 1/σ² if that keeps the estimand: a linear mean, and no sampling weights."""
    if model.scale_coef is None or data.weight_type is WeightType.SAMPLING:
        return model
    residuals = data.map_blocks(model.exclude_contamination, pilot.residuals)
    lack_of_fit = measure_lack_of_fit(data, residuals, model.scale_coef, pilot.tau / MAD_MULTIPLE)
    sample_size = compute_evidence(data.n / (data.parameter_count + 5), *_ROWS_PER_PARAMETER)
    return model._replace(scale_exponent=sample_size * (1 - lack_of_fit))


def reweight_data(
    data: RegressionData, residuals: Residuals, model: RowModel
) -> tuple[RegressionData, Residuals, Residuals | None]:
    """Return `data` and its pilot `residuals` under `model`, and the inlier weights, if any."""
    if model.contamination is None and not model.scale_exponent:
        return data, residuals, None
    template = data.map_blocks(model.reweight_residuals, residuals)
    try:
        reweighted = data.reweight_rows(template)
    except np.linalg.LinAlgError:
        # Some coefficient is determined only by rows whose weight has become negligible.
        contamination = model.contamination
        if contamination is None or contamination.weights.min() > 0:
            return data, residuals, None
        weights = np.maximum(contamination.weights, _RANK_PRESERVING_WEIGHT)
        model = model._replace(contamination=contamination._replace(weights=weights))
        return reweight_data(data, residuals, model._replace(scale_exponent=0.0))
    if model.contamination is None:
        return reweighted, template, None
    return reweighted, template, data.map_blocks(model.compute_inlier_weights, residuals)
