"""The inference methods that linear robust estimators share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from huberfit._linear.contrasts import resolve_contrast
from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.estimator_input import check_predict_input, require_fitted
from huberfit.inference.bootstrap import Bootstrap
from huberfit.inference.contrast_covariance import Covariance
from huberfit.inference.record import Inference
from huberfit.inference.results import Summary, WaldTest, check_level, compute_t_intervals


class InferenceMixin:
    """For an estimator whose fit sets `_inference`.

    Every method lists coefficients with the intercept, if there is one, first. Each takes

    cov : {"HC3", "H1", "H2", "H3", "CR2", "cluster", "HAC", "bootstrap"}
        HC3 allows each row its own error variance. Huber's H1, H2 and H3 assume equal ones.
        CR2 allows dependence within groups; "cluster" is the same without the small-sample
        correction. HAC is Newey and West's, and ``"HAC(4)"`` has 4 lags.
    groups : array of shape (n_samples,) or (n_samples, 2)
        Each training row's cluster, in one or two ways; for HAC its time, by default its position.
    """

    coef_: Floats
    intercept_: float
    _inference: Inference

    def summary(
        self, cov: str = "HC3", *, level: float = 0.95, groups: ArrayLike | None = None
    ) -> Summary:
        """Return a table of estimates, standard errors, p-values and intervals."""
        names, estimates = self._get_coef_names(), self._get_estimates()
        record, notes = self._inference, self._format_summary_notes()
        header_fields = {"Rows": _format_count(record.n), **self._format_header_fields()}
        if record.weight_type is not None:
            header_fields["Weights"] = record.weight_type.value
        df: Floats | float
        if reason := record.get_unavailable_reason():
            standard_errors, df = np.full(len(names), np.nan), np.nan
            notes.append(f"There are no standard errors: {reason}.")
        else:
            covariance = record.compute_covariance(cov, groups)
            standard_errors = self._compute_standard_errors(covariance)
            df = covariance.compute_df(np.eye(len(names)))
            header_fields |= {"Covariance": cov, "Degrees of freedom": _format_range(df)}
            if (np.isnan(df) & ~np.isnan(standard_errors)).any():
                notes.append("A coefficient that depends on a single cluster cannot be tested.")
        if record.aliased:
            aliased = ", ".join(names[j] for j in record.aliased)
            notes.append(f"Fixed at zero, as linear combinations of earlier columns: {aliased}.")
        title = type(self).__name__
        return Summary(
            title, header_fields, names, estimates, standard_errors, df, check_level(level), notes
        )

    def conf_int(
        self, level: float = 0.95, cov: str = "HC3", *, groups: ArrayLike | None = None
    ) -> Floats:
        """Return confidence intervals, of shape (coefficients, 2); NaN for an aliased column."""
        estimates, covariance = (
            self._get_estimates(),
            self._inference.compute_covariance(cov, groups),
        )
        df = covariance.compute_df(np.eye(len(estimates)))
        return compute_t_intervals(estimates, self._compute_standard_errors(covariance), df, level)

    def cov_params(self, cov: str = "HC3", *, groups: ArrayLike | None = None) -> Floats:
        """Return the covariance matrix of the coefficients."""
        coef_count, covariance = (
            len(self._get_estimates()),
            self._inference.compute_covariance(cov, groups),
        )
        matrix = covariance.compute_matrix(np.eye(coef_count)) * covariance.scale**2
        matrix[self._inference.aliased] = matrix[:, self._inference.aliased] = np.nan
        return matrix

    def wald_test(
        self,
        contrast: Any,
        value: ArrayLike = 0.0,
        *,
        cov: str = "HC3",
        level: float = 0.95,
        groups: ArrayLike | None = None,
    ) -> WaldTest:
        """Test that contrasts of the coefficients all equal `value`.

        Parameters
        ----------
        contrast : name, dict, list of those, or array
            A name tests that coefficient, and ``{"a": 1, "b": -1}`` a weighted sum. An array has
            a row per contrast and a column per coefficient; it may omit the intercept's.
        value : float or array with one entry per contrast
        """
        names, has_intercept = self._get_coef_names(), self._inference.has_intercept
        matrix = resolve_contrast(contrast, names[has_intercept:], has_intercept)
        labels = [_format_contrast(row, names) for row in matrix]
        if matrix[:, self._inference.aliased].any():
            raise ValueError(
                "the contrast involves an aliased column, a linear combination of earlier ones"
            )
        null = np.asarray(value, dtype=np.float64)
        if null.shape not in [(), (len(matrix),)] or not np.isfinite(null).all():
            raise ValueError(f"value must be a number, or one for each of {len(matrix)} contrasts")
        covariance = self._inference.compute_covariance(cov, groups)
        estimates, standard_errors = (
            matrix @ self._get_estimates(),
            covariance.compute_standard_errors(matrix),
        )
        statistic, (rank, df), pvalue = covariance.compute_f_test(matrix, estimates - null)
        header_fields = {
            f"F({rank}, {round(df, 1):.10g})": f"{statistic:.4g}",
            "P>F": f"{pvalue:.3g}",
        }
        table = Summary(
            f"Wald test, {cov} covariance",
            header_fields,
            labels,
            estimates,
            standard_errors,
            covariance.compute_df(matrix),
            check_level(level),
            (),
            null,
        )
        return WaldTest(statistic, (rank, df), pvalue, table)

    def mean_interval(
        self,
        X: MatrixLike,
        level: float = 0.95,
        cov: str = "HC3",
        *,
        groups: ArrayLike | None = None,
    ) -> Floats:
        """Return confidence intervals for `predict(X)`, of shape (n_samples, 2).

        They bound the fitted mean, not a new response.
        """
        estimates, X = self._get_estimates(), self._prepare_predict_input(X)
        covariance, block_rows = self._inference.compute_covariance(cov, groups), 4096
        bounds = []
        for first in range(0, X.shape[0], block_rows):
            rows = X[first : first + block_rows]
            rows = rows.toarray() if sparse.issparse(rows) else rows
            if self._inference.has_intercept:
                rows = np.column_stack([np.ones(len(rows)), rows])
            standard_errors = covariance.compute_standard_errors(rows)
            bounds.append(
                compute_t_intervals(
                    rows @ estimates, standard_errors, covariance.compute_df(rows), level
                )
            )
        return np.concatenate(bounds)

    def bootstrap(
        self, draws: int = 1000, *, random_state: Any = 0, n_jobs: int | None = None
    ) -> Bootstrap:
        """Run the multiplier bootstrap: refits with tau fixed and exponential row weights."""
        require_fitted(self)
        return self._inference.bootstrap(draws, random_state, n_jobs)

    def _prepare_predict_input(self, X: MatrixLike) -> MatrixLike:
        """Validate and transform X as `predict` does."""
        return check_predict_input(self, X)

    def _format_header_fields(self) -> dict[str, str]:
        return {"Scale": f"{self._inference.scale:.4g}", "Tau": f"{self._inference.tau:.4g}"}

    def _format_summary_notes(self) -> list[str]:
        return []

    def _get_estimates(self) -> Floats:
        require_fitted(self)
        return np.append([self.intercept_] * self._inference.has_intercept, self.coef_)

    def _get_coef_names(self) -> list[str]:
        require_fitted(self)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(self.coef_))])
        return ["intercept"] * self._inference.has_intercept + [str(name) for name in names]

    def _compute_standard_errors(self, covariance: Covariance) -> Floats:
        standard_errors = covariance.compute_standard_errors(np.eye(len(covariance.centre)))
        standard_errors[self._inference.aliased] = np.nan
        return standard_errors


def _format_count(count: float) -> str:
    return f"{round(count, 1):,.10g}"


def _format_range(counts: Floats | float) -> str:
    bounds = np.fmin.reduce(np.ravel(counts)), np.fmax.reduce(np.ravel(counts))
    return " to ".join(dict.fromkeys(_format_count(float(bound)) for bound in bounds))


def _format_contrast(weights: Floats, names: list[str]) -> str:
    terms = [
        ("- " if weight < 0 else "+ ") + ("" if abs(weight) == 1 else f"{abs(weight):g} ") + name
        for weight, name in zip(weights, names, strict=True)
        if weight
    ]
    return " ".join(terms).removeprefix("+ ")
