"""The choice between a formula model's own rows and the X and y of an estimator."""


def uses_training_rows(model: object, X: object, y: object) -> bool:
    """Whether `model` is from `fit_formula`. Raises TypeError if X and y do not suit its kind."""
    has_formula = hasattr(model, "formula")
    if (X is None, y is None) != (has_formula, has_formula):
        raise TypeError("give X and y with an estimator, and neither with a model from fit_formula")
    return has_formula
