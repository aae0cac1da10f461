import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def panel():
    """An unbalanced panel without singletons, with t3 errors."""
    rng = np.random.default_rng(0)
    firm = np.repeat(np.arange(40), rng.integers(3, 14, 40))
    n = len(firm)
    year, site = rng.integers(2000, 2006, n), rng.choice(["east", "north", "south"], n)
    effects = rng.normal(0, 2, 40)[firm] + (year - 2000) / 3
    x, z = rng.normal(size=n) + effects / 2, rng.uniform(1, 5, n)
    y = 2 * x + np.log(z) - (site == "south") + effects + rng.standard_t(3, n)
    columns = {"y": y, "x": x, "z": z, "site": site, "firm": firm, "year": year}
    return pd.DataFrame(columns | {"w": rng.uniform(0.5, 2, n)}).sample(frac=1, random_state=0)
