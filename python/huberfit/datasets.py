"""One small real data set, and seeded simulators."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from huberfit._utils.arrays import Floats
from huberfit._utils.validation import require_choice

type Seed = int | np.random.Generator | None
type Shape = int | tuple[int, ...]

STACKLOSS_FEATURES = ("air_flow", "water_temp", "acid_conc")
_STACKLOSS = """
    80 27 89 42   80 27 88 37   75 25 90 37   62 24 87 28   62 22 87 18   62 23 87 18   62 24 93 19
    62 24 93 20   58 23 87 15   58 18 80 14   58 18 89 14   58 17 88 13   58 18 82 11   58 19 93 12
    50 18 89  8   50 18 86  7   50 19 72  8   50 19 79  8   50 20 80  9   56 20 82 15   70 20 91 15
"""

ERROR_DISTRIBUTIONS: dict[str, Callable[[np.random.Generator, Shape], Floats]] = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "t3": lambda rng, size: rng.standard_t(3, size),
    "t2.1": lambda rng, size: rng.standard_t(2.1, size),
    "t1.5": lambda rng, size: rng.standard_t(1.5, size),
    "lognormal": lambda rng, size: rng.lognormal(0, 1, size) - np.exp(0.5),
    "lognormal2": lambda rng, size: rng.lognormal(0, 2, size) - np.exp(2.0),
    "outliers": lambda rng, size: rng.standard_normal(size) + 10 * (rng.random(size) < 0.01),
    "gross": lambda rng, size: (
        rng.standard_normal(size) + rng.choice([-1e4, 0, 1e4], size, p=[0.05, 0.9, 0.05])
    ),
}


class Simulated(NamedTuple):
    X: Floats
    y: Floats
    coef: Floats  # the true slopes; the true intercept is 0


def load_stackloss() -> tuple[Floats, Floats]:
    """Brownlee's (1960) 21 days of an ammonia oxidation plant; public domain.

    Returns X, with the columns of `STACKLOSS_FEATURES`, and the stack loss y.
    """
    table = np.array(_STACKLOSS.split(), dtype=np.float64).reshape(-1, 4)
    return table[:, :3].copy(), table[:, 3].copy()


def draw_errors(law: str, size: Shape, seed: Seed = 0) -> Floats:
    """Draw errors from the distribution `law`, a key of `ERROR_DISTRIBUTIONS`.

    "t…" is Student's with those degrees of freedom. "lognormal" and "lognormal2" have σ = 1 and 2,
    centred. "outliers" is normal with 1% shifted by +10, and "gross" with 10% shifted by ±10⁴.
    """
    require_choice("errors", law, ERROR_DISTRIBUTIONS)
    return ERROR_DISTRIBUTIONS[law](np.random.default_rng(seed), size)


def make_regression(
    rows: int = 500,
    features: int = 10,
    *,
    informative: int | None = None,
    correlation: float = 0.0,
    errors: str = "t3",
    seed: Seed = 0,
) -> Simulated:
    """A linear model on standard normal columns, of which j and k correlate by correlation^|j−k|.

    `informative` columns (all by default), chosen at random, have a slope of size 1 to 2.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((features, rows))
    if correlation:
        for j in range(1, features):
            X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    support = rng.permutation(features)[:informative]
    coef = np.zeros(features)
    coef[support] = rng.choice([-1, 1], support.size) * rng.uniform(1, 2, support.size)
    return Simulated(np.ascontiguousarray(X.T), coef @ X + draw_errors(errors, rows, rng), coef)


def make_expression(
    samples: int = 60,
    genes: int = 2000,
    *,
    changed: float = 0.1,
    effect: float = 1.5,
    errors: str = "t3",
    seed: Seed = 0,
) -> Simulated:
    """Log expression (y, samples × genes) in two groups; X holds the group (0 or 1) and an age.

    The fraction `changed` of genes differs between the groups by ±`effect` times its noise scale.
    `coef` is genes × 2.
    """
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.arange(samples) % 2, rng.uniform(20, 70, samples).round()])
    scales = 0.3 * np.sqrt(4 / rng.chisquare(4, genes))
    signs = rng.choice([-1, 0, 1], genes, p=[changed / 2, 1 - changed, changed / 2])
    coef = np.column_stack([effect * scales * signs, rng.normal(0, 0.005, genes)])
    noise = scales * draw_errors(errors, (samples, genes), rng)
    return Simulated(X, rng.normal(8, 2, genes) + X @ coef.T + noise, coef)
