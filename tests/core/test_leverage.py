import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from hard_inputs import make_problem
from huberfit.leverage import LeverageGuard


def test_truncation_bounds_are_the_median_and_a_multiple_of_the_mad():
    X, _ = make_problem()
    guard = LeverageGuard.fit("truncate", X)
    radius = 1.5 * (100 / np.log(5)) ** 0.25 * stats.median_abs_deviation(X, scale="normal")
    assert_allclose(guard.upper, np.median(X, axis=0) + radius)
    assert_allclose(guard.transform(np.full((1, 5), -1e9))[0], np.median(X, axis=0) - radius)


@pytest.mark.parametrize("shift", [10, 1e300])
def test_filter_detects_shifted_cluster_at_any_column_scale(shift):
    X, _ = make_problem()
    X[:10, 2] += shift
    for column_scales in (1, np.logspace(3, -6, 5)):
        assert_array_equal(
            np.flatnonzero(LeverageGuard.fit("filter", X * column_scales).filtered), range(10)
        )


@pytest.mark.parametrize("kind", ["truncate", "filter"])
def test_normal_and_rare_indicator_columns_are_unchanged(kind):
    X = np.column_stack([make_problem()[0], np.arange(100) < 3, np.full(100, 7)])
    guarded, weights = LeverageGuard.fit(kind, X).apply(X, None)
    assert_array_equal(guarded, X)
    assert weights is None or weights.all()


def test_filter_removes_at_most_one_fifth_of_rows():
    X = np.random.default_rng(0).standard_cauchy((200, 20))
    assert LeverageGuard.fit("filter", X).filtered.sum() == 40


def test_integer_weights_equal_repeated_rows():
    X = np.random.default_rng(0).standard_t(3, (80, 4))
    counts = np.arange(80) % 3 + 1
    repeated, weights = X.repeat(counts, axis=0), counts.astype(float)
    assert_allclose(
        LeverageGuard.fit("truncate", X, weights).upper,
        LeverageGuard.fit("truncate", repeated).upper,
    )
    assert_array_equal(
        LeverageGuard.fit("filter", X, weights).filtered.repeat(counts),
        LeverageGuard.fit("filter", repeated).filtered,
    )


def test_guard_rejects_sparse_input():
    with pytest.raises(TypeError, match="sparse"):
        LeverageGuard.fit("filter", sparse.eye_array(4, format="csr"))
