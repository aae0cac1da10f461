"""Fitted attributes and summary of a calibrated fit, for data in memory or in partitions."""

import warnings
from functools import partial

from sklearn.exceptions import ConvergenceWarning

from huberfit._calibration.contamination import count_contaminated_rows
from huberfit._calibration.rules import CalibratedFit
from huberfit._calibration.threshold_spec import TauRule, ThresholdSpec
from huberfit._calibration.variance_search import compute_hausman_pvalue
from huberfit._linear.base import LinearRegressor, warn_unless_converged
from huberfit._linear.rank import warn_if_rank_deficient
from huberfit._linear.regression_data import Fit, RegressionData
from huberfit._linear.residuals import get_effective_limit
from huberfit.inference import Inference, InferenceMixin

_SIGNIFICANCE_LEVEL = 0.01


class CalibratedRegressor(InferenceMixin, LinearRegressor):
    tau: float | str
    alpha: float
    # Defaults for pickles that predate these attributes.
    contaminated_share_, _row_count = 0.0, 0.0
    _uses_scale_model = _targets_mean = False

    def _set_fitted_attributes(
        self, data: RegressionData, calibrated: CalibratedFit, tau: ThresholdSpec
    ) -> None:
        fit, scale, intercept, note, failure = calibrated[:5]
        self._record_rule(tau, note)
        self._row_count, self.contaminated_share_ = data.n, 0.0
        if calibrated.inlier_weights is not None:
            self.contaminated_share_ = count_contaminated_rows(calibrated.inlier_weights) / data.n
        self._uses_scale_model = calibrated.uses_scale_model
        self._targets_mean = calibrated.targets_mean
        original, data = data, calibrated.reweighted or data
        if scale is None:
            scale = fit.residuals.compute_scale() if fit.tau else 0.0
        coef = data.uncentre_coef(fit.coef)
        self.coef_ = coef[1:] if data.has_intercept else coef
        self.intercept_ = float(coef[0]) if data.has_intercept else 0.0
        self.tau_, self.intercept_tau_, self.scale_ = fit.tau, fit.tau, scale
        if intercept is not None:
            self.intercept_ += intercept.shift
            self.intercept_tau_ = intercept.tau
        threshold = get_effective_limit(fit.tau, fit.residuals)
        clipped_weight = fit.residuals.compute_clipped_sums(0.0, threshold).outside
        self.clipped_share_ = (clipped_weight + (original.n - data.n)) / original.n
        self.n_iter_, self.converged_ = fit.iterations, fit.converged and not failure
        self.rank_ = None if data.matrix_free else len(coef) - len(data.aliased)
        used_variance_search = tau is TauRule.AUTO and not (note or calibrated.targets_mean)
        self._inference = Inference(
            data,
            fit,
            scale,
            intercept=intercept,
            inflation=calibrated.variance_inflation,
            tail_bias=calibrated.tail_bias,
            slope_bias=calibrated.slope_bias,
            refusal=failure or ("a penalty biases the coefficients" if self.alpha else ""),
            diagnose=partial(_diagnose_slopes, scale=scale) if used_variance_search else None,
        )
        self._emit_warnings(data, fit, failure)

    def _record_rule(self, tau: ThresholdSpec, note: str = "") -> None:
        self._rule, self._remark = tau.value if isinstance(tau, TauRule) else "given", note
        self._row_count, self._uses_scale_model, self._targets_mean = 0.0, False, False

    def _emit_warnings(self, data: RegressionData, fit: Fit, failure: str) -> None:
        if failure:
            warnings.warn(failure, ConvergenceWarning, stacklevel=4)
        elif not fit.converged:
            warn_unless_converged(False, type(self).__name__, "try a larger tau or alpha")
        if not self.alpha:
            warn_if_rank_deficient(self, data.aliased, data.n, stacklevel=5)

    def _format_header_fields(self) -> dict[str, str]:
        fields = {
            "Scale": f"{self.scale_:.4g}",
            f"Tau ({self._rule})": f"{self.tau_:.4g}",
            "Rows clipped": f"{self.clipped_share_:.1%}",
        }
        if self._row_count:
            fields["Rows"] = f"{self._row_count:,.10g}"
        if self.intercept_tau_ != self.tau_:
            fields["Intercept's tau"] = f"{self.intercept_tau_:.4g}"
        return fields

    def _format_summary_notes(self) -> list[str]:
        inference, notes = self._inference, [self._remark]
        if not self.converged_:
            notes.append("The fit did not converge.")
        elif self.tau_ == 0:
            notes.append("The scale is zero: most rows are fitted exactly.")
        if not inference.refusal:
            notes.append(inference.note)
        if self.contaminated_share_:
            notes.append(f"Treated as contamination: {self._describe_contamination()}.")
        if self._uses_scale_model:
            notes.append(
                "The error scale depends on X, so each row is divided by its relative scale; "
                "tau and the scale are those of a typical row."
            )
        if self._targets_mean:
            notes.append("Robust slopes would differ from the mean's, so tau was raised.")
        return [note for note in notes if note]

    def _describe_contamination(self) -> str:
        return f"{100 * self.contaminated_share_:.3g}% of the rows"


def _diagnose_slopes(data: RegressionData, fit: Fit, scale: float) -> str:
    """Return a summary note if the slopes differ significantly from the conditional mean's."""
    pvalue = compute_hausman_pvalue(data, fit, scale)
    if pvalue >= _SIGNIFICANCE_LEVEL:
        return ""
    return (
        f"The slopes of the inliers and of all rows' mean disagree (p = {pvalue:.1g}) because of "
        "outliers on both sides that depend on X. These are the inliers' slopes; "
        'tau="tuning-free" treats the outliers as data.'
    )
