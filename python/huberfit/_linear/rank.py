"""The warning for an unpenalised fit whose data do not determine every coefficient."""

import warnings
from typing import Any


class RankWarning(UserWarning):
    """The data do not determine every coefficient."""


def warn_if_rank_deficient(
    estimator: Any, aliased: list[int], row_count: float, stacklevel: int = 3
) -> None:
    """`aliased` holds indices into the fitted estimator's design, including its intercept."""
    feature_count, has_intercept = len(estimator.coef_), bool(estimator.fit_intercept)
    coef_count = feature_count + has_intercept
    if row_count < coef_count:
        message = (
            f"{row_count:g} rows cannot determine {coef_count} coefficients, so X lacks full "
            "rank and this is one of many fits that interpolate them; use a "
            "penalty, as in HuberLassoCV"
        )
    elif aliased:
        names = getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(feature_count)])
        aliased_names = ", ".join(str(names[j - has_intercept]) for j in aliased[:10])
        message = (
            f"X has rank {coef_count - len(aliased)}, not {coef_count}: constant columns and "
            "combinations of earlier ones get the coefficient 0 "
            f"({aliased_names}{', …' * (len(aliased) > 10)})"
        )
    else:
        return
    warnings.warn(message, RankWarning, stacklevel=stacklevel)
