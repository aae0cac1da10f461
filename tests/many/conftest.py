import numpy as np
import pandas as pd
import pytest

from huberfit.datasets import make_expression


@pytest.fixture
def study():
    """Log expression, genes × samples, and a sample table with operators in its column names."""
    X, Y, _ = make_expression(60, 120, effect=2)
    ids = pd.Index([f"{row:04d}" for row in range(60)], name="sample")
    samples = pd.DataFrame(
        {
            "mol.biol": np.where(X[:, 0], "NEG", "BCR/ABL"),
            "age": X[:, 1],
            "t(9;22)": np.resize(["a", "a", "B", "B", "c", "c"], 60),
            "run day": np.resize([2, 2, 2, 2, 10, 10, 10, 10, 1, 1, 1, 1], 60),
        },
        ids,
    )
    return pd.DataFrame(Y.T, pd.Index([f"g{j}" for j in range(120)], name="probe"), ids), samples


@pytest.fixture
def counts():
    """Negative binomial counts of uneven depth and composition, and their sample table."""
    rng = np.random.default_rng(0)
    group, ids = np.arange(12) % 2, [f"s{row}" for row in range(12)]
    means = rng.lognormal(3, 2, (1500, 1)) * rng.uniform(0.4, 2, 12)
    means[:150] *= 4**group
    values = rng.poisson(means * rng.gamma(15, 1 / 15, means.shape))
    samples = pd.DataFrame({"group": np.array(["a", "b"])[group], "age": rng.normal(size=12)}, ids)
    return pd.DataFrame(values, [f"g{j}" for j in range(1500)], ids), samples
