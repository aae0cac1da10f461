"""Fitting an estimator to a table's columns, or to a formula."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from huberfit._tables import Table
from huberfit._utils.extras import require_extra
from huberfit.cli._table_model.model import Output, TableModel
from huberfit.cli._table_model.report import TableFit
from huberfit.cli._table_model.training import ColumnRoles, find_id_columns, prepare_training_data

_MAX_CLASSES = 1000  # each class is a separate fit


def fit_table(table: Table, roles: ColumnRoles, estimator: Any) -> TableFit:
    with require_extra("tables"):
        import pandas as pd

    name = type(estimator).__name__
    if roles.weights and not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(f"{name} takes no weights")
    data = prepare_training_data(table, roles, is_classifier(estimator), estimator.fit_intercept)
    if len(data.targets) > 1 and not get_tags(estimator).target_tags.multi_output:
        raise ValueError(f"{name} takes one target; --method low-rank takes several")
    terms = [term for predictor in data.predictors for term in predictor.terms]
    _check_problem_size(estimator, data.y, len(terms))
    options = {} if data.weights is None else {"sample_weight": data.weights}
    estimator.fit(pd.DataFrame(data.X, columns=terms, copy=False), data.y, **options)

    model, predictors = _describe_estimator(estimator, data.targets, terms), data.predictors
    if model.term_bounds:
        bounds = dict(zip(terms, model.term_bounds, strict=True))
        predictors = [p if p.levels else replace(p, bounds=bounds[p.name]) for p in predictors]
    model = replace(model, id_column=data.id_column, predictors=predictors, term_bounds=None)
    summary = estimator.summary() if hasattr(estimator, "summary") else None
    return TableFit(table, model, estimator, summary, data.rows, data.X, data.y)


def fit_table_formula(
    table: Table, text: str, template: Any, id_column: str | None, arguments: dict[str, Any]
) -> TableFit:
    """`arguments` are `fit_formula`'s weights, cluster and time."""
    from huberfit._formula.sources import TableSource
    from huberfit.formula.fitting import prepare_fit
    from huberfit.formula.model import FormulaModel

    ids = find_id_columns(table, id_column)
    training, template = prepare_fit(text, TableSource(table), template, arguments, ids)
    encoder, arrays = training.encoder, training.arrays
    if not arrays.factors:
        _check_problem_size(template, arrays.y, len(encoder.names))
    fitted = FormulaModel(training, template)
    model = _describe_estimator(fitted.estimator, encoder.formula.responses, encoder.names)
    model = replace(model, id_column=next(iter(ids), None), formula=encoder)
    summary = fitted.summary() if hasattr(template, "summary") else None
    return TableFit(
        table, model, fitted.estimator, summary, fitted.rows, arrays.X, arrays.y, arrays.factors
    )


def _check_problem_size(estimator: Any, y: NDArray[Any], term_count: int) -> None:
    settings = estimator.get_params()
    is_unpenalised = settings.get("alpha", 0) == 0 and "alphas" not in settings
    if is_unpenalised and term_count + estimator.fit_intercept > len(y):
        raise ValueError(
            f"{len(y):,} rows cannot determine {term_count:,} slopes; select predictors "
            "with --sparse or --features, or shrink them with --alpha"
        )
    if is_classifier(estimator) and (class_count := len(set(y.tolist()))) > _MAX_CLASSES:
        raise ValueError(
            f"the target has {class_count:,} classes, and the limit is {_MAX_CLASSES:,}; "
            "a numeric target needs another --method"
        )


def _describe_estimator(estimator: Any, targets: Sequence[str], terms: list[str]) -> TableModel:
    """Return the model without its predictors or formula."""
    classes = estimator.classes_.tolist() if is_classifier(estimator) else None
    slopes, intercepts = np.atleast_2d(estimator.coef_), np.ravel(estimator.intercept_)
    effects = tuple(values.tolist() for values in getattr(estimator, "effects_", ()))
    names = classes[-len(slopes) :] if classes else targets
    outputs = [
        Output(name, float(intercept), dict(zip(terms, row.tolist(), strict=True)), effects)
        for name, intercept, row in zip(names, intercepts, slopes, strict=True)
    ]
    guard, bounds = getattr(estimator, "leverage_", None), None
    if guard is not None and guard.lower is not None:
        bounds = np.column_stack([guard.lower, guard.upper]).tolist()
    link = getattr(estimator, "link", "identity")
    return TableModel(type(estimator).__name__, None, [], outputs, link, classes, None, bounds)
