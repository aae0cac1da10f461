"""A fitted linear model as plain data, and its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from huberfit._formula.encoding import (
    Predictor,
    encode_predictors,
    is_missing,
    read_columns,
)
from huberfit._tables import Table, select_complete_rows
from huberfit._utils.arrays import Floats

if TYPE_CHECKING:  # formulaic takes a second to import
    from huberfit._formula.encoder import FormulaEncoder


@dataclass(frozen=True)
class Output:
    """One linear function of the predictors' terms: a target's, or a class's score."""

    name: str
    intercept: float
    coefficients: dict[str, float]
    effects: Sequence[Sequence[float]] = ()  # for each absorbed factor, by level


@dataclass(frozen=True)
class TableModel:
    """The fields are those of the file, which docs/command-line.md describes."""

    estimator: str
    id_column: str | None
    predictors: list[Predictor]
    outputs: list[Output]
    link: str = "identity"
    classes: list[str] | None = None
    formula: FormulaEncoder | None = None  # in place of `predictors`
    term_bounds: Sequence[Sequence[float]] | None = None  # of the formula's terms

    @property
    def terms(self) -> list[str]:
        if self.formula:
            return self.formula.names
        return [term for predictor in self.predictors for term in predictor.terms]

    def build_coefficient_matrix(self) -> Floats:
        """Return a row for the intercept and each term, with a column for each output."""
        terms = self.terms
        rows = [[out.intercept, *(out.coefficients[t] for t in terms)] for out in self.outputs]
        return np.array(rows, dtype=np.float64).T

    def predict(self, table: Table) -> dict[str, Any]:
        """Return the ID column, if `table` has it, and the prediction columns."""
        if self.formula:
            from huberfit._formula.sources import TableSource

            rows, X, indices = self.formula.encode(TableSource(table))
            if self.term_bounds:
                X = np.clip(X, *np.transpose(self.term_bounds))
            return self.prepend_id_column(table, self.predict_encoded(X, rows, len(table), indices))
        names = [predictor.name for predictor in self.predictors]
        dates = {predictor.name for predictor in self.predictors if predictor.is_date}
        categorical = {
            predictor.name for predictor in self.predictors if predictor.levels is not None
        }
        columns = read_columns(table, names, categorical, dates)
        missing = {name: is_missing(values) for name, values in columns.items()}
        rows = select_complete_rows(missing, len(table), table.describe_cell, "no prediction for")
        X = encode_predictors(table, columns, self.predictors, rows)
        return self.prepend_id_column(table, self.predict_encoded(X, rows, len(table)))

    def predict_encoded(
        self, X: Floats, rows: Any, row_count: int, level_indices: Sequence[Any] = ()
    ) -> dict[str, Any]:
        """Return prediction columns of length `row_count`. X holds `rows`; the others are NaN."""
        coefficients = self.build_coefficient_matrix()
        scores = np.full((row_count, len(self.outputs)), np.nan)
        scores[rows] = X @ coefficients[1:] + coefficients[0]
        for effects, indices in zip(self.outputs[0].effects, level_indices, strict=True):
            scores[rows, 0] += np.take(effects, indices)
        if self.classes:
            return self._classify_scores(scores, self.classes)
        if self.link != "identity":
            from huberfit.generalized.links import check_link

            scores = check_link(self.link).inverse(scores)
        if len(self.outputs) == 1:
            return {"prediction": scores[:, 0]}
        return {f"prediction_{out.name}": scores[:, k] for k, out in enumerate(self.outputs)}

    def prepend_id_column(self, table: Table, columns: dict[str, Any]) -> dict[str, Any]:
        id_name = None if self.id_column is None else table.find_column(self.id_column)
        if id_name is None:
            return columns
        return {
            id_name if id_name and id_name not in columns else "id": table.get_text(id_name),
            **columns,
        }

    @staticmethod
    def _classify_scores(scores: Floats, classes: list[str]) -> dict[str, Any]:
        from huberfit.classifier.estimator import compute_probabilities

        if scores.shape[1] == 1:
            scores = np.column_stack([-scores, scores])
        labels = np.where(np.isnan(scores[:, 0]), "NA", np.array(classes)[scores.argmax(axis=1)])
        probabilities = dict(zip(classes, compute_probabilities(scores).T, strict=True))
        return {"prediction": labels.tolist()} | {
            f"probability_{label}": values for label, values in probabilities.items()
        }
