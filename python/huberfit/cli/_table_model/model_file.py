"""The JSON file of a `TableModel`. Loading one validates every field and runs no code."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from huberfit._formula.encoding import Predictor
from huberfit._utils.output_files import open_output
from huberfit.cli._table_model.model import Output, TableModel

_FORMAT = "huberfit-model"
_VERSIONS = (1, 2)  # 2 adds formulas and dates; a model without them is written as 1


def save_model(model: TableModel, path: str) -> None:
    needs_version_2 = model.formula or any(predictor.is_date for predictor in model.predictors)
    content: dict[str, Any] = {
        "format": _FORMAT,
        "version": 2 if needs_version_2 else 1,
        "estimator": model.estimator,
        "id_column": model.id_column,
        "predictors": [_list_set_fields(predictor) for predictor in model.predictors],
        "outputs": [_list_set_fields(output) for output in model.outputs],
        "link": model.link,
        "classes": model.classes,
    }
    if model.formula:
        content |= {"formula": model.formula.to_json(), "term_bounds": model.term_bounds}
    with open_output(path) as file:
        text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
        file.write(f"{text}\n".encode())


def load_model(path: str) -> TableModel:
    try:
        content = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a model file, or is corrupt: {error}") from error
    if not isinstance(content, dict) or content.pop("format", None) != _FORMAT:
        raise ValueError(f"{path} is not a model file; `huberfit fit --save` writes one")
    if (version := content.pop("version", None)) not in _VERSIONS:
        raise ValueError(
            f"{path} is a model file of version {version!r:.20}, and this huberfit reads versions "
            f"up to {_VERSIONS[-1]}; upgrade huberfit"
        )
    try:
        content["predictors"] = [Predictor(**fields) for fields in content["predictors"]]
        content["outputs"] = [Output(**fields) for fields in content["outputs"]]
        if content.get("formula") is not None:
            from huberfit._formula.encoder import FormulaEncoder

            content["formula"] = FormulaEncoder.from_json(content["formula"])
        model = TableModel(**content)
        _validate_model(model)
    except KeyError as error:
        raise ValueError(f"{path} is corrupt: it lacks {error}") from error
    except (ArithmeticError, AttributeError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is corrupt: {str(error)[:300]}") from error
    return model


def _list_set_fields(record: Predictor | Output) -> dict[str, Any]:
    """Omit the fields whose value is None, False or ()."""
    fields = asdict(record).items()
    return {k: v for k, v in fields if v is not None and v is not False and v != ()}


def _validate_model(model: TableModel) -> None:
    if not _are_strings([model.estimator, model.link, model.id_column or ""]):
        raise ValueError("estimator, link and id_column must be text")
    for predictor in model.predictors:
        levels, reference = predictor.levels, predictor.reference
        has_valid_levels = levels is None or (_are_strings(levels) and reference in [None, *levels])
        has_valid_bounds = predictor.bounds is None or _are_bounds(predictor.bounds)
        if not (isinstance(predictor.name, str) and has_valid_levels and has_valid_bounds):
            raise ValueError(f"the predictor {predictor.name!r} is malformed")
    terms = model.terms
    if not model.outputs or not terms or len(set(terms)) < len(terms):
        raise ValueError("it needs outputs, and terms with distinct names")
    bounds = model.term_bounds
    if bounds is not None and (len(bounds) != len(terms) or not all(map(_are_bounds, bounds))):
        raise ValueError("term_bounds must have a lower and an upper bound for each term")
    level_counts = list(map(len, model.formula.absorbed_levels)) if model.formula else []
    for output in model.outputs:
        numbers = [output.intercept, *(output.coefficients[term] for term in terms)]
        if not isinstance(output.name, str) or not all(
            map(_are_finite, [numbers, *output.effects])
        ):
            raise ValueError("its coefficients are not all finite numbers")
        if len(output.coefficients) != len(terms):
            raise ValueError("it has coefficients that belong to no predictor")
        if list(map(len, output.effects)) != level_counts:
            raise ValueError("its effects do not match its absorbed levels")
    classes = model.classes
    if classes is not None and not (
        _are_strings(classes) and len(classes) == max(len(model.outputs), 2)
    ):
        raise ValueError("its classes do not match its outputs")


def _are_strings(values: object) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(v, str) for v in values)


def _are_finite(values: object) -> bool:
    return isinstance(values, list) and all(
        type(value) in (int, float) and math.isfinite(value) for value in values
    )


def _are_bounds(bounds: Any) -> bool:
    return _are_finite(bounds) and len(bounds) == 2 and bool(bounds[0] <= bounds[1])
