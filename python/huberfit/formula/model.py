"""A fitted formula: its estimates, tests and predictions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_classifier

from huberfit._core.absorbed import AbsorbedFactors
from huberfit._formula.encoder import EncodedRows
from huberfit._formula.model_matrix import build_model_matrix
from huberfit._formula.parser import Formula, parse_formula
from huberfit._formula.sources import FrameSource, open_source
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list
from huberfit.formula.anova import Anova, build_nested_contrasts, build_term_contrasts
from huberfit.formula.factors import Codes
from huberfit.formula.prediction import ResidualDistribution
from huberfit.formula.training import TrainingSet
from huberfit.inference import InferenceMixin, Summary, WaldTest
from huberfit.inference.dependence import is_newey_west
from huberfit.inference.results import check_level

# Without `cluster`, errors are clustered by the largest absorbed factor if it has this many levels.
_MIN_DEFAULT_CLUSTERS = 20


class FormulaModel:
    """The result of `fit_formula`.

    Methods that take `cov` default to "CR2" if there are clusters, to "HAC" if there is a `time`,
    and otherwise to "HC3". The estimator's fitted attributes, such as `tau_` and `outliers_`, are
    attributes of the model too.

    Attributes
    ----------
    estimator
        The fitted estimator.
    rows : array
        The positions in `data` of the rows that were used.
    missing_count, singleton_count : int
        The rows left out for a missing value, and for being alone in an absorbed level.
    """

    def __init__(self, training: TrainingSet, template: Any) -> None:
        self._training, self._template = training, template
        self._encoder, self._arrays = training.encoder, training.arrays
        self.formula, self.rows = self._encoder.formula.text, training.rows
        self.missing_count, self.singleton_count = training.missing_count, training.singleton_count
        self.estimator = self._arrays.fit_estimator(template, self._encoder.names)

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self.estimator, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"<FormulaModel {self.formula!r}: {self._template!r}, {len(self.rows):,} rows>"

    @property
    def coef(self) -> Any:
        """The coefficients by name: a series, or a frame with a column per response or class."""
        slopes, first = np.atleast_2d(self.estimator.coef_), int(not self._has_intercept)
        intercepts = np.broadcast_to(self.estimator.intercept_, len(slopes))
        outputs = getattr(self.estimator, "classes_", self._encoder.formula.responses)
        names = ["intercept", *self._encoder.names]
        frame = pd.DataFrame(np.vstack([intercepts, slopes.T]), names, outputs[-len(slopes) :])
        return frame.iloc[first:].squeeze(axis="columns")

    @property
    def effects(self) -> dict[str, Any]:
        """A series for each absorbed factor, indexed by the text of its levels."""
        return {
            ":".join(levels.names): pd.Series(
                self.estimator.effects_[k],
                levels if levels.nlevels > 1 else levels.get_level_values(0),
            )
            for k, levels in enumerate(self._encoder.absorbed_levels)
        }

    @property
    def design(self) -> Any:
        """The matrix that was fitted, as a frame without the intercept and the absorbed factors."""
        return pd.DataFrame(self._arrays.X, self._training.index, self._encoder.names)

    @property
    def fitted(self) -> Any:
        """The prediction for each row used, with that row's index."""
        values = self._predict_encoded(self._arrays.X, self._arrays.factors)
        if values.ndim > 1:
            return pd.DataFrame(values, self._training.index, self._encoder.formula.responses)
        return pd.Series(values, self._training.index)

    @property
    def residuals(self) -> Any:
        return self._arrays.y - self.fitted

    def summary(self, cov: str | None = None, *, level: float = 0.95) -> Summary:
        """Return a table of estimates, standard errors, p-values and intervals."""
        fields = {}
        if isinstance(self.estimator, InferenceMixin):
            options = self._select_covariance(cov)
            summary = self.estimator.summary(level=level, **options)
            if options["groups"] is not None:
                kind = "Periods" if is_newey_west(options["cov"]) else "Clusters"
                fields[kind] = _format_level_counts(self._get_groups(options["cov"]))
        else:
            summary = self._summarise_estimates(level)
        if self._arrays.factors:
            fields["Absorbed"] = _format_level_counts(self._get_absorbed_factors())
        counts = {
            "Rows with missing values": self.missing_count,
            "Singletons": self.singleton_count,
        }
        fields |= {name: f"{count:,} left out" for name, count in counts.items() if count}
        title = f"{summary.title}: {self.formula}"
        return replace(summary, title=title, facts=summary.facts | fields)

    def conf_int(self, level: float = 0.95, cov: str | None = None) -> Floats:
        """Return confidence intervals, with a row per entry of `coef`."""
        return self._get_inference().conf_int(level, **self._select_covariance(cov))

    def cov_params(self, cov: str | None = None) -> Floats:
        """Return the covariance matrix of `coef`."""
        return self._get_inference().cov_params(**self._select_covariance(cov))

    def wald_test(
        self, contrast: Any, value: Any = 0.0, *, cov: str | None = None, level: float = 0.95
    ) -> WaldTest:
        """Test contrasts of the coefficients: a name, a dict of weights by name, or a list."""
        options = self._select_covariance(cov)
        return self._get_inference().wald_test(contrast, value, level=level, **options)

    def anova(self, reduced: FormulaModel | str | None = None, *, cov: str | None = None) -> Anova:
        """Return Wald F tests of each term (type II), or one test of a nested model.

        `reduced` is a model or a formula, and is evaluated on this model's rows.
        """
        if isinstance(reduced, FormulaModel) and len(reduced.coef) > len(self.coef):
            return reduced.anova(self, cov=cov)
        options, estimator = self._select_covariance(cov), self._get_inference()
        covariance = estimator._inference.compute_covariance(options["cov"], options["groups"])
        if reduced is None:
            terms = [()] * self._has_intercept + self._training.terms
            contrasts = build_term_contrasts(terms, covariance.loading)
        else:
            name = f"against {getattr(reduced, 'formula', reduced)}"
            contrasts = {name: self._build_nested_contrasts(reduced)}
        results = np.full((len(contrasts), 4), np.nan)
        max_size = np.inf if is_newey_west(covariance.name) else covariance.df
        for result, matrix in zip(results, contrasts.values(), strict=True):
            result[0] = len(matrix)
            # A term has no test if it is aliased, or has more coefficients than there are clusters.
            if 0 < len(matrix) <= max_size:
                test = covariance.compute_f_test(matrix, matrix @ self.coef.to_numpy())
                if not np.isnan(test.pvalue):
                    result[:] = *test.df, test.statistic, test.pvalue
        title = f"Wald tests, {covariance.name} covariance: {self.formula}"
        return Anova(title, list(contrasts), *results.T)

    def predict(self, new_data: Any) -> Any:
        """Return an array with the prediction of the left side for each row of `new_data`.

        A row with a missing value, or an absorbed level that the fit lacks, gets NaN (or None).
        """
        encoded, row_count = self._encode(new_data)
        values = self._predict_encoded(encoded.X, encoded.level_indices)
        return _expand_rows(values, encoded.rows, row_count)

    def mean_interval(self, new_data: Any, level: float = 0.95, cov: str | None = None) -> Floats:
        """Return confidence intervals for `predict(new_data)`, of shape (rows, 2)."""
        if self._arrays.factors:
            raise ValueError("absorbed effects have no standard errors; use prediction_interval")
        (rows, X, _), row_count = self._encode(new_data)
        frame, options = pd.DataFrame(X, columns=self._encoder.names), self._select_covariance(cov)
        bounds = self._get_inference().mean_interval(frame, level, **options)
        return _expand_rows(bounds, rows, row_count)

    def prediction_interval(self, new_data: Any, level: float = 0.95) -> Floats:
        """Return intervals for new responses, of shape (rows, 2).

        They come from the distribution of held-out residuals, so the first call refits the
        estimator up to ten times.
        """
        check_level(level)
        if is_classifier(self.estimator) or self._arrays.y.ndim > 1:
            raise ValueError("prediction intervals need one numeric response")
        if "precision_weights" in self._arrays.weights:
            raise ValueError("under precision_weights, a new row's error variance is unknown")
        (rows, X, indices), row_count = self._encode(new_data)
        bounds = self._residual_distribution.compute_offsets(X, indices, level)
        return _expand_rows(bounds + self._predict_encoded(X, indices)[:, None], rows, row_count)

    @property
    def _has_intercept(self) -> bool:
        return self._encoder.formula.intercept and not self._arrays.factors

    @cached_property
    def _residual_distribution(self) -> ResidualDistribution:
        return ResidualDistribution(self._arrays, self._template, self._encoder.names)

    def _encode(self, new_data: Any) -> tuple[EncodedRows, int]:
        source = open_source(new_data)
        return self._encoder.encode(source), source.row_count

    def _predict_encoded(self, X: Floats, level_indices: Sequence[Codes]) -> Any:
        if not len(X):
            return np.empty(0)
        values = self.estimator.predict(pd.DataFrame(X, columns=self._encoder.names, copy=False))
        for k, indices in enumerate(level_indices):
            values += self.estimator.effects_[k][indices]
        return values

    def _get_inference(self) -> InferenceMixin:
        if not isinstance(self.estimator, InferenceMixin):
            raise ValueError(f"{type(self.estimator).__name__} has no standard errors")
        return self.estimator

    def _get_absorbed_factors(self) -> dict[str, Codes]:
        names = map(":".join, self._encoder.formula.absorbed)
        return dict(zip(names, self._arrays.factors, strict=True))

    def _get_groups(self, cov: str) -> dict[str, Codes]:
        """Return the columns of labels that `cov` uses."""
        if is_newey_west(cov):
            return self._training.groups.get("time", {})
        if cov not in ("CR2", "cluster"):
            return {}
        largest = sorted(self._get_absorbed_factors().items(), key=lambda item: -item[1].max())[:1]
        if groups := self._training.groups.get("cluster") or dict(largest):
            return groups
        raise ValueError(f'cov="{cov}" needs the cluster argument of fit_formula')

    def _select_covariance(self, cov: str | None) -> dict[str, Any]:
        """Return the estimator's `cov` and `groups` arguments."""
        if cov is None:
            has_many_levels = any(
                c.max() + 1 >= _MIN_DEFAULT_CLUSTERS for c in self._arrays.factors
            )
            is_clustered = "cluster" in self._training.groups or has_many_levels
            cov = "HAC" if "time" in self._training.groups else "CR2" if is_clustered else "HC3"
        columns = list(self._get_groups(cov).values())
        groups = np.column_stack(columns) if len(columns) > 1 else next(iter(columns), None)
        return {"cov": cov, "groups": groups}

    def _summarise_estimates(self, level: float) -> Summary:
        coef, name = self.coef, type(self.estimator).__name__
        if coef.ndim > 1:
            coef = coef.unstack()
            coef.index = [f"{output}: {term}" for output, term in coef.index]
        return Summary(
            name,
            {"Rows": f"{len(self.rows):,}"},
            list(coef.index),
            coef.to_numpy(),
            np.full(len(coef), np.nan),
            np.nan,
            check_level(level),
            [f"{name} has no standard errors."],
        )

    def _build_nested_contrasts(self, reduced: FormulaModel | str) -> Floats:
        own = self._encoder.formula
        formula: Formula
        if isinstance(reduced, FormulaModel):
            formula = reduced._encoder.formula
        else:
            header = FrameSource({name: [0] for name in own.header})
            formula = parse_formula(reduced, header, has_response=True, reserved=own.reserved)
        absorbed, own_absorbed = (set(map(frozenset, f.absorbed)) for f in (formula, own))
        if formula.responses != own.responses or absorbed != own_absorbed:
            raise ValueError("nested models must have the same response and absorbed factors")
        if unused := [name for name in formula.columns if name not in self._training.variables]:
            raise ValueError(f"the models are not nested: only one has {format_name_list(unused)}")
        smaller = build_model_matrix(formula, self._training.variables)
        full = np.column_stack(
            [np.ones((len(self.rows), int(self._has_intercept))), self._arrays.X]
        )
        is_estimated = ~np.isin(np.arange(full.shape[1]), self.estimator._inference.aliased)
        matrices = [np.asfortranarray(full[:, is_estimated]), smaller.values]
        if self._arrays.factors:
            factors = AbsorbedFactors(self._arrays.factors)
            norms = np.linalg.norm(smaller.values, axis=0)
            for matrix in matrices:
                factors.demean_columns(matrix, np.ones(len(matrix)))
            matrices[1] = matrices[1][:, np.linalg.norm(matrices[1], axis=0) > 1e-8 * norms]
        elif smaller.intercept:
            matrices[1] = np.column_stack([np.ones(len(self.rows)), smaller.values])
        return np.asarray(
            build_nested_contrasts(*matrices) @ np.eye(len(is_estimated))[is_estimated]
        )


def _format_level_counts(factors: dict[str, Codes]) -> str:
    return ", ".join(f"{name} ({codes.max() + 1:,})" for name, codes in factors.items())


def _expand_rows(values: Any, rows: Codes, row_count: int) -> NDArray[Any]:
    """Return `values` at `rows`, and NaN or None elsewhere."""
    expanded = np.full((row_count, *values.shape[1:]), np.nan if values.dtype.kind == "f" else None)
    expanded[rows] = values
    return expanded
