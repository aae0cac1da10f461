"""The tables and the text that describe a fit to a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._tables import Table
from huberfit._utils.arrays import Floats
from huberfit.cli._table_model.model import TableModel

_MAX_TERMS_SHOWN = 50


@dataclass(frozen=True)
class TableFit:
    table: Table
    model: TableModel
    estimator: Any
    summary: Any  # None if the estimator has no standard errors
    rows: NDArray[np.intp]  # of the table
    X: Floats
    y: NDArray[Any]
    level_indices: Sequence[NDArray[np.intp]] = ()  # for each absorbed factor

    def build_coefficient_table(self) -> dict[str, Any]:
        """Tabulate the estimates, with standard errors, tests and intervals if available."""
        if summary := self.summary:
            return {"term": list(summary.names), **dict(summary.to_frame().items())}
        first_term = int(not self._has_intercept)
        outputs, estimates = self.model.outputs, self.model.build_coefficient_matrix()[first_term:]
        names = [f"estimate_{out.name}" for out in outputs] if len(outputs) > 1 else ["estimate"]
        terms = ["intercept", *self.model.terms][first_term:]
        return {"term": terms, **dict(zip(names, estimates.T, strict=True))}

    def build_residual_table(self) -> dict[str, Any]:
        """Tabulate each input row's prediction, residual and outlier flag."""
        row_count, guard = len(self.table), getattr(self.estimator, "leverage_", None)
        X = self.X if guard is None else guard.transform(self.X)
        columns = self.model.predict_encoded(X, self.rows, row_count, self.level_indices)
        if not self.model.classes:
            responses = np.full((row_count, len(columns)), np.nan)
            responses[self.rows] = self.y.reshape(len(self.rows), -1)
            for y, (name, fitted) in zip(responses.T, list(columns.items()), strict=True):
                columns[name.replace("prediction", "residual", 1)] = y - fitted
        if hasattr(self.estimator, "outliers_"):
            columns["outlier"] = np.full(row_count, np.nan)
            columns["outlier"][self.rows] = self.estimator.outliers_
        return self.model.prepend_id_column(self.table, columns)

    def format_report(self) -> str:
        summary = self.summary
        is_short = summary and len(summary.names) <= _MAX_TERMS_SHOWN
        lines = [str(summary)] if is_short else [*self._format_heading(), *self._format_estimates()]
        references = [f"{p.name}={p.reference}" for p in self.model.predictors if p.reference]
        if formula := self.model.formula:
            levels = formula.state.levels.items()
            references = [
                f"{k}={v[0]}"
                for k, v in levels
                if f"{k}[{v[1]}]" in formula.names and f"{k}[{v[0]}]" not in formula.names
            ]
        if references:
            lines.append(f"Reference levels: {', '.join(references[:_MAX_TERMS_SHOWN])}")
        return "\n".join(lines)

    @property
    def _has_intercept(self) -> bool:
        return not self.level_indices and self.estimator.fit_intercept

    def _format_heading(self) -> list[str]:
        fields = [f"{len(self.rows):,} rows"]
        for name in ("alpha", "l1_ratio", "tau", "scale", "rank"):
            if (value := getattr(self.estimator, f"{name}_", None)) is not None:
                fields.append(f"{name} {value:.4g}")
        if hasattr(self.estimator, "outliers_"):
            fields.append(f"{np.count_nonzero(self.estimator.outliers_):,} outliers")
        if self.model.link != "identity":
            fields.append(f"coefficients on the {self.model.link} scale")
        if self.model.classes:
            fields.append(f"classes {', '.join(self.model.classes)}")
        return [f"{self.model.estimator}: {', '.join(fields)}"]

    def _format_estimates(self) -> list[str]:
        """Format the intercept and the non-zero terms with the largest |coefficient| × SD."""
        terms, estimates = ["intercept", *self.model.terms], self.model.build_coefficient_matrix()
        effects = np.abs(estimates[1:]).max(axis=1) * self.X.std(axis=0)
        active = np.flatnonzero(estimates[1:].any(axis=1))
        largest = active[np.argsort(-effects[active], kind="stable")[:_MAX_TERMS_SHOWN]]
        shown_indices = [0] * self._has_intercept + sorted(largest + 1)
        width = max((len(terms[k]) for k in shown_indices), default=0)
        lines = [" " * width + "".join(f" {out.name:>13}" for out in self.model.outputs)]
        lines += [
            terms[k].ljust(width) + "".join(f" {v:13.6g}" for v in estimates[k])
            for k in shown_indices
        ]
        if len(largest) < len(effects):
            note = f"; the {len(largest)} largest are shown" * (len(largest) < len(active))
            lines.append(f"{len(active):,} of {len(effects):,} terms are not zero{note}.")
        return lines
