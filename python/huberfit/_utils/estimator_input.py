"""The estimators' checks of X and y, by scikit-learn's rules."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from huberfit._utils.arrays import Floats, MatrixLike
from huberfit._utils.validation import check_flag, check_weights, reject_masked, require_finite

_SPARSE_FORMATS = ("csr", "csc")
_MAX_FAST_PATH_ENTRIES = 2**17  # a larger frame might be copied to dtype object, then rejected


def _try_convert_to_floats(values: Any, ndim: int) -> Floats | None:
    """Convert a numeric array, or a small frame or series, to float64; return None otherwise.

    scikit-learn's checks take longer than a small fit, and such input needs few of them.
    """
    is_frame = hasattr(values, "to_numpy") and hasattr(values, "shape")
    if is_frame and math.prod(values.shape) <= _MAX_FAST_PATH_ENTRIES:
        values = values.to_numpy()
    is_numeric_array = (
        type(values) is np.ndarray and values.ndim == ndim and values.dtype.kind in "fiub"
    )
    return values.astype(np.float64, copy=False) if is_numeric_array and values.size else None


def _get_column_names(X: MatrixLike) -> list[str] | None:
    """Return distinct string column names, [] if they are absent or integers, or else None."""
    columns = getattr(X, "columns", [])
    names = columns.tolist() if hasattr(columns, "tolist") else list(columns)
    name_types = set(map(type, names))
    if name_types == {str} and len(set(names)) == len(names):
        return names
    return [] if name_types <= {int} else None


def check_fit_input(
    estimator: BaseEstimator,
    X: MatrixLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    sparse: bool | str = True,
    core_checks_x: bool = False,
    multi_output: bool = False,
) -> tuple[MatrixLike, Floats, Floats | None]:
    """Return X, y and the weights as float64; set `n_features_in_` and `feature_names_in_`.

    `sparse` is False to reject sparse X, or the one format to convert it to. Pass `core_checks_x`
    when X is passed directly to a `RegressionProblem`, which detects NaN and infinity itself.
    """
    for name in ("fit_intercept", "standardize"):
        check_flag(name, getattr(estimator, name, True))
    values, responses = _try_convert_to_floats(X, 2), _try_convert_to_floats(y, 1 + multi_output)
    names = None if values is None else _get_column_names(X)
    if names is not None and responses is not None and len(X) == len(responses):
        X, y = values, responses
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        if names:
            estimator.feature_names_in_ = np.array(names, dtype=object)
        if not core_checks_x:
            require_finite(X, "X")
    else:
        reject_masked(X, "X")
        reject_masked(y, "y")
        X, y = validate_data(
            estimator,
            X,
            y,
            accept_sparse=_SPARSE_FORMATS if sparse is True else sparse,
            dtype=np.float64,
            y_numeric=True,
            multi_output=multi_output,
            ensure_all_finite=not core_checks_x,
        )
    target = np.ascontiguousarray(y, dtype=np.float64)
    require_finite(target, "y")
    return X, target, check_weights(sample_weight, len(target))


def require_fitted(estimator: BaseEstimator) -> None:
    """Call `check_is_fitted` only if it can fail, since it is slower than a small `predict`."""
    if "n_features_in_" not in vars(estimator):
        check_is_fitted(estimator)


def check_predict_input(
    estimator: BaseEstimator, X: MatrixLike, *, sparse: bool = True, finite: bool = True
) -> MatrixLike:
    """Return X as float64 if its columns match the fit's. `finite` rejects NaN and infinity."""
    require_fitted(estimator)
    values = _try_convert_to_floats(X, 2)
    expected = estimator.n_features_in_, list(getattr(estimator, "feature_names_in_", []))
    if values is not None and (values.shape[1], _get_column_names(X)) == expected:
        if finite:
            require_finite(values, "X")
        return values
    reject_masked(X, "X")
    formats = _SPARSE_FORMATS if sparse else False
    return validate_data(
        estimator, X, accept_sparse=formats, dtype=np.float64, reset=False, ensure_all_finite=finite
    )
