"""Robust distances and the outlier map."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression

from hard_inputs import INTERCEPT, SLOPES, make_problem
from huberfit import MMRegressor, RANSACRegressor, plot
from huberfit.robust import diagnostics, robust_distances


@pytest.mark.parametrize("rows", [100, 3000])
def test_distances_are_invariant_to_scale_indicators_and_threads(rows):
    X, _ = make_problem(rows=rows)
    expected = robust_distances(X)
    mixed = X @ np.random.default_rng(0).normal(size=(5, 5)) * np.logspace(-9, 9, 5)
    assert_allclose(robust_distances(mixed), expected, rtol=1e-6)
    padded = np.column_stack([X, X[:, 0] > 0, X[:, 1] > 1, X[:, 2], np.ones(rows)])
    assert_allclose(robust_distances(sparse.csr_array(padded)), expected, rtol=1e-6)
    assert_array_equal(robust_distances(X, n_jobs=2), expected)
    assert not robust_distances(X > 0).any()


def test_leverage_false_positive_rate_is_nominal():
    X, y = make_problem(rows=5000)
    result = diagnostics(LinearRegression().fit(X, y), X, y)
    assert_allclose(result.leverage.mean(), 0.025, atol=0.006)
    centred = X - X.mean(axis=0)
    assert_allclose(
        result.mahalanobis**2, (centred @ np.linalg.inv(np.cov(X.T)) * centred).sum(axis=1)
    )


@pytest.mark.parametrize("distance", [10, 1e12])
def test_clustered_leverage_points_are_not_masked(distance):
    X, y = make_problem(rows=300)
    X[:100] += distance
    y[:100] = -1e3 * np.arange(1, 101)
    table = MMRegressor().fit(X, y).diagnostics(X, y).to_frame()
    assert (table.outliers & table.leverage)[:100].all()
    assert table.leverage[100:].mean() < 0.1


def test_outlier_map_labels_outliers_of_exact_fit():
    X, _ = make_problem()
    y = INTERCEPT + X @ SLOPES
    y[3] = 1e300
    frame = pd.DataFrame(X, index=[f"${row}$" for row in range(100)])
    for model in (MMRegressor().fit(frame, y), RANSACRegressor().fit(frame, y)):
        assert list(np.flatnonzero(diagnostics(model, frame, y).outliers)) == [3]
        ax = plot.diagnostics(model, frame, y, ax=Figure().subplots())
        assert ax.texts[0].get_text() == r"\$3\$"
        assert sum(len(line.get_xdata()) for line in ax.lines[:-3]) == 100
