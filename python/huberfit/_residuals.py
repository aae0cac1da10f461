"""The intercept record in pickles of release 0.1.0, which `Inference` converts on loading."""

from typing import NamedTuple


class Intercept(NamedTuple):
    shift: float
    tau: float
    mean: float  # `shift` before it was limited; intervals include the difference
    median: float
    limit: float
