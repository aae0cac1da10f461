"""Link functions, and the loss that one gives for a response."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from huberfit._core.generalized import LinkedLoss
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import check_number, require_choice


class Link(NamedTuple):
    """An increasing link g, its inverse G and G′, each a function of a NumPy vector."""

    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    inverse_slope: Callable[[Floats], Floats]

    def derivatives(self, eta: Floats) -> Floats:
        """G, G′ and, by a central difference, G″ as columns."""
        step = 1e-5 * np.maximum(np.abs(eta), 1)
        with np.errstate(over="ignore", invalid="ignore"):  # a trial step may overflow
            slope_change = self.inverse_slope(eta + step) - self.inverse_slope(eta - step)
            second_derivative = slope_change / (2 * step)
            return np.column_stack([self.inverse(eta), self.inverse_slope(eta), second_derivative])


LINKS = {
    "signed_log": Link(
        lambda y: np.copysign(np.log1p(np.abs(y)), y),
        lambda eta: np.copysign(np.expm1(np.abs(eta)), eta),
        lambda eta: np.exp(np.abs(eta)),
    ),
    "log": Link(np.log, np.exp, np.exp),
    "identity": Link(np.asarray, np.asarray, np.ones_like),
}


def check_link(link: str | Link) -> Link:
    if isinstance(link, tuple):
        return Link(*link)
    require_choice("link", link, LINKS)
    return LINKS[link]


def make_linked_loss(y: Floats, link: str | Link, epsilon: float) -> tuple[LinkedLoss, Floats]:
    """The loss for this response, and g(y)."""
    functions = check_link(link)
    with np.errstate(divide="ignore", invalid="ignore"):
        linked = np.asarray(functions.forward(y), dtype=np.float64)
    if not np.isfinite(linked).all():
        row = np.isfinite(linked).argmin()
        raise ValueError(
            f"y = {y[row]} in row {row} is outside the link's domain; "
            "link='signed_log' takes any value"
        )
    if isinstance(link, tuple):
        is_invertible = np.allclose(functions.inverse(linked), y, atol=1e-8 * np.median(np.abs(y)))
        if not (is_invertible and np.all(functions.inverse_slope(linked) > 0)):
            raise ValueError("the link must be increasing, and its inverse must undo it")
    is_builtin = isinstance(link, str) and link != "identity"
    inverse = str(link) if is_builtin else functions.derivatives
    return LinkedLoss(y, linked, inverse, check_number("epsilon", epsilon, ends="()")), linked
