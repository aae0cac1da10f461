"""The generalized Huber loss for gradient boosting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from huberfit._core.generalized import LinkedTerms
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import check_weights
from huberfit.generalized.links import Link, check_link, make_linked_loss


def _as_vector(values: ArrayLike) -> Floats:
    return np.ascontiguousarray(values, dtype=np.float64).ravel()


@dataclass(frozen=True)
class GeneralizedHuberObjective:
    """The loss of `GeneralizedHuberRegressor` and its derivatives in the raw score η.

    An instance is an `objective` for the scikit-learn interfaces of LightGBM and XGBoost, and its
    `native` method one for their `train` functions. Boosters predict η; `predict` undoes the link.

    Parameters
    ----------
    epsilon : float
        The threshold, on the link's scale.
    link : {"signed_log", "log", "identity"} or Link
    """

    epsilon: float = 1.0
    link: str | Link = "signed_log"

    def __call__(
        self, y: ArrayLike, raw: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """The gradient and a positive curvature, whose Newton step leads from η to g(y).

        The exact curvature is negative for some clipped rows, which boosters cannot use.
        """
        terms = self._evaluate_terms(y, raw)
        weights = check_weights(sample_weight, len(terms.gradient))
        factor = 1.0 if weights is None else weights
        return factor * terms.gradient, factor * terms.secant

    def native(self, raw: ArrayLike, data: Any) -> tuple[Floats, Floats]:
        """The same as calling the instance, for a `lightgbm.Dataset` or an `xgboost.DMatrix`."""
        weights = data.get_weight()
        return self(data.get_label(), raw, None if weights is None or not len(weights) else weights)

    def loss(self, y: ArrayLike, raw: ArrayLike) -> Floats:
        """L, for each row."""
        terms = self._evaluate_terms(y, raw)
        return terms.constant_part + terms.variable_part

    def gradient(self, y: ArrayLike, raw: ArrayLike) -> Floats:
        """∂L/∂η, for each row."""
        return self._evaluate_terms(y, raw).gradient.copy()

    def curvature(self, y: ArrayLike, raw: ArrayLike) -> Floats:
        """The exact ∂²L/∂η², for each row."""
        return self._evaluate_terms(y, raw).curvature.copy()

    def predict(self, raw: ArrayLike) -> Floats:
        """Raw scores in the units of y."""
        return check_link(self.link).inverse(_as_vector(raw))

    def _evaluate_terms(self, y: ArrayLike, raw: ArrayLike) -> LinkedTerms:
        return make_linked_loss(_as_vector(y), self.link, self.epsilon)[0].evaluate(_as_vector(raw))
