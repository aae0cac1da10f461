"""The estimators that `--method` names. They are imported lazily."""

from collections.abc import Mapping
from typing import Any

import huberfit

METHODS = {
    "huber": "AdaptiveHuberRegressor",
    "ols": "AdaptiveHuberRegressor",
    "lasso": "HuberLasso",
    "elastic-net": "HuberElasticNet",
    "m": "MEstimator",
    "lts": "LTSRegressor",
    "s": "SEstimator",
    "mm": "MMRegressor",
    "ransac": "RANSACRegressor",
    "theil-sen": "TheilSenRegressor",
    "generalized": "GeneralizedHuberRegressor",
    "low-rank": "LowRankHuberRegressor",
    "classifier": "HuberClassifier",
}
_SPARSE_METHODS = {"huber": "lasso", "ols": "lasso", "lasso": "lasso", "elastic-net": "elastic-net"}


def make_estimator(method: str, sparse: bool, settings: Mapping[str, Any], n_jobs: int) -> Any:
    """Construct the estimator of `method`; an unknown name in `settings` raises ValueError."""
    if method == "ols":
        if "tau" in settings:
            raise ValueError("--method ols has no threshold, so it takes no --tau")
        settings = {**settings, "tau": float("inf")}
    if sparse and method == "classifier":
        settings = {"l1_ratio": 1.0, "alpha": 0.01, **settings}
    elif sparse and method not in _SPARSE_METHODS:
        raise ValueError(f"--sparse cannot be combined with --method {method}")
    elif sparse:
        method = _SPARSE_METHODS[method]
    is_cross_validated = method in _SPARSE_METHODS.values() and "alpha" not in settings
    estimator = getattr(huberfit, METHODS[method] + "CV" * is_cross_validated)()
    parameters = estimator.get_params()
    if unknown := [name for name in settings if name not in parameters]:
        raise ValueError(
            f"--method {method} has no parameter {unknown[0]!r}; it takes {', '.join(parameters)}"
        )
    return estimator.set_params(
        **({"n_jobs": n_jobs} if "n_jobs" in parameters else {}) | dict(settings)
    )
