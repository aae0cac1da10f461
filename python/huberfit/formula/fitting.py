"""`fit_formula`: from a formula, a data frame and an estimator to a fitted model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from huberfit._formula.parser import Formula, parse_formula
from huberfit._formula.sources import Source, open_source
from huberfit.adaptive import AdaptiveHuberRegressor
from huberfit.formula.absorbed import AbsorbedHuberRegressor
from huberfit.formula.model import FormulaModel
from huberfit.formula.training import WEIGHT_ARGUMENTS, TrainingSet, prepare_training_set
from huberfit.inference import InferenceMixin


def fit_formula(
    formula: str,
    data: Any,
    estimator: Any = None,
    weights: Any = None,
    cluster: Any = None,
    *,
    precision_weights: Any = None,
    time: Any = None,
) -> FormulaModel:
    """Fit a linear estimator to the columns of a data frame.

    Parameters
    ----------
    formula : str
        Such as ``"log(wage) ~ bs(age, df=4) + sex * C(region) | firm + year"``. The factors after
        ``|`` are absorbed: each level has an effect, but no column.
    data : pandas or Polars data frame, dict of columns, or the path of a table
        Rows with a missing value in a column that is used are left out, with a warning.
    estimator : optional
        Any linear estimator of huberfit; ``AdaptiveHuberRegressor()`` by default. It is cloned.
    weights, precision_weights : column name or array, optional
        The estimator's `sample_weight` and `precision_weights`.
    cluster : column name, list of two names, or array, optional
        Standard errors then allow any dependence within a cluster.
    time : column name or array, optional
        Standard errors then allow serial correlation (Newey-West; Driscoll-Kraay in a panel).

    Examples
    --------
    >>> data = {"y": [1.0, 2.1, 2.9, 6.0, 7.1, 7.9], "x": [0, 1, 2] * 2, "site": [*"aaabbb"]}
    >>> fit_formula("y ~ x + site", data).coef.round(2).to_dict()
    {'intercept': 1.0, 'x': 0.95, 'site[b]': 5.0}
    """
    arguments = {
        "weights": weights,
        "precision_weights": precision_weights,
        "cluster": cluster,
        "time": time,
    }
    template = AdaptiveHuberRegressor() if estimator is None else estimator
    return FormulaModel(*prepare_fit(formula, open_source(data), template, arguments))


def prepare_fit(
    text: str,
    source: Source,
    estimator: Any,
    arguments: dict[str, Any],
    reserved: Sequence[str] = (),
) -> tuple[TrainingSet, Any]:
    """Return the training rows and an unfitted estimator. The term `.` omits `reserved` columns."""
    if isinstance(estimator, type) or not hasattr(estimator, "fit_intercept"):
        raise TypeError(
            "estimator must be an instance of a linear estimator, such as "
            f"AdaptiveHuberRegressor(tau='mad') or MMRegressor(), not {estimator!r}"
        )
    arguments = {
        key: _resolve_names(key, value, source)
        for key, value in arguments.items()
        if value is not None
    }
    named = [name for value in arguments.values() if isinstance(value, list) for name in value]
    formula = parse_formula(text, source, has_response=True, reserved=[*reserved, *named])
    if not formula.terms:
        raise ValueError(f"the formula {text!r} has no predictor; huber_mean estimates a location")
    # Absorbed effects span the intercept.
    has_intercept = bool(formula.absorbed or (formula.intercept and estimator.fit_intercept))
    formula = formula._replace(intercept=has_intercept)
    template = _configure_estimator(estimator, formula)
    _check_arguments(template, formula, arguments)
    return prepare_training_set(formula, source, arguments, is_classifier(template)), template


def _resolve_names(key: str, value: Any, source: Source) -> Any:
    """Return a list of column names, or else `value` as an array or a series."""
    names = [value] if isinstance(value, str) else value
    if key == "cluster" and isinstance(value, str) and source.find_column(value) is None:
        names = [name.strip() for name in value.split("+")]
    if not isinstance(names, list | tuple):
        return value
    if len(names) == source.row_count > 2 or not all(isinstance(name, str) for name in names):
        return np.asarray(value, dtype=object)
    if not 1 <= len(names) <= (2 if key == "cluster" else 1):
        raise ValueError(f"{key} takes one column{' or two' * (key == 'cluster')}, not {value!r}")
    return [source.require_column(name) for name in names]


def _configure_estimator(estimator: Any, formula: Formula) -> Any:
    if not formula.absorbed:
        return clone(estimator).set_params(fit_intercept=formula.intercept)
    if type(estimator) is not AdaptiveHuberRegressor or estimator.alpha or estimator.leverage:
        raise ValueError(
            "only AdaptiveHuberRegressor, without alpha or leverage, absorbs the factors after |; "
            "for another estimator write them as terms, as in 'y ~ x + C(group)'"
        )
    return AbsorbedHuberRegressor(estimator.tau, weight_type=estimator.weight_type)


def _check_arguments(estimator: Any, formula: Formula, arguments: dict[str, Any]) -> None:
    name = "a model with absorbed factors" if formula.absorbed else type(estimator).__name__
    for key in arguments:
        if key in WEIGHT_ARGUMENTS and not has_fit_parameter(estimator, WEIGHT_ARGUMENTS[key]):
            raise ValueError(f"{name} takes no {key}")
        if key not in WEIGHT_ARGUMENTS and not isinstance(estimator, InferenceMixin):
            raise ValueError(f"{name} has no standard errors, so it takes no {key}")
    if "cluster" in arguments and "time" in arguments:
        raise ValueError("give cluster or time, not both; cluster=[unit, time] clusters two ways")
    if len(formula.responses) > 1 and not get_tags(estimator).target_tags.multi_output:
        raise ValueError(f"{name} takes one response; LowRankHuberRegressor takes several")
