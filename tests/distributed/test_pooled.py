"""The pooled fit equals the fit in memory, however the rows are split."""

import pickle
import re

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bench.studies.error_distributions import ERROR_DISTRIBUTIONS
from hard_inputs import EVERY_FIT, UNPENALISED, WEIGHTED, make_problem
from huberfit import AdaptiveHuberRegressor
from huberfit._linear.residuals import ResidualArray
from huberfit.distributed import DistributedHuberRegressor
from huberfit.distributed.inputs import split_inputs
from huberfit.distributed.partition_executor import PartitionExecutor
from huberfit.distributed.residuals import PartitionedResiduals

SPLIT_INDICES = [3, 3, 40, 700]


def make_heterogeneous_sites(law="log-normal, σ = 1"):
    """One site is empty, one has three rows, and a column is constant at another."""
    X, y, _ = ERROR_DISTRIBUTIONS[law].sample(np.random.default_rng(0), 1500)
    X[3:40, 2] = 1
    X[700:, 3] += 50
    y[40:700] += np.random.default_rng(1).normal(2, 3, 660)
    return X, y


def assert_same_fit(actual, expected, atol=1e-6):
    assert actual.converged_
    assert_allclose(actual.coef_, expected.coef_, atol=atol)
    for name in ("intercept_", "tau_", "intercept_tau_", "scale_"):
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-6, atol=atol)


class PartitioningRegressor(DistributedHuberRegressor):
    def fit(self, X, y, sample_weight=None):
        if not isinstance(X, np.ndarray):
            return super().fit(X, y)
        split_indices = [2, 2, len(X) // 2]
        weights = None if sample_weight is None else np.split(sample_weight, split_indices)
        return super().fit(np.split(X, split_indices), np.split(y, split_indices), weights)


@pytest.mark.parametrize(
    "tau", [0.05, 0.8, np.inf, "mad", "auto", "tuning-free", "two-step", "lepski"]
)
@pytest.mark.parametrize("law", ["log-normal, σ = 1", "5% moved by +10⁴"])
def test_pooled_fit_matches_in_memory_fit(tau, law):
    X, y = make_heterogeneous_sites(law)
    actual = DistributedHuberRegressor(tau).fit(
        np.split(X, SPLIT_INDICES), np.split(y, SPLIT_INDICES)
    )
    expected = AdaptiveHuberRegressor(tau).fit(X, y)
    assert_same_fit(actual, expected, 1e-6 * max(expected.scale_, 1))
    groups = np.arange(len(y)) % 37
    for options in [{"cov": "HC3"}, {"cov": "H1"}, {"cov": "cluster", "groups": groups}]:
        assert_allclose(actual.summary(**options).se, expected.summary(**options).se, rtol=1e-6)
    expected_notes = [re.sub(r" \(indices .*\)", "", note) for note in expected.summary().notes]
    assert actual.summary().notes == expected_notes
    assert isinstance(tau, str) or tau < 0.1 or actual.n_passes_ <= 10


@pytest.mark.parametrize("options", [{"alpha": 0.3}, {"fit_intercept": False}, {"tau": 1e-6}])
def test_weighted_fit_matches_in_memory_fit(options):
    X, y = make_heterogeneous_sites()
    weights = np.random.default_rng(0).uniform(0, 1, len(y)) * (np.arange(len(y)) >= 3)
    actual = DistributedHuberRegressor(**options).fit(
        *(np.split(a, SPLIT_INDICES) for a in (X, y, weights))
    )
    assert_same_fit(actual, AdaptiveHuberRegressor(**options).fit(X, y, weights))


@pytest.mark.parametrize("check", EVERY_FIT + UNPENALISED + WEIGHTED)
@pytest.mark.parametrize("tau", ["auto", 1.5])
def test_estimator_passes_hard_input_check(tau, check):
    check(lambda unit: PartitioningRegressor(tau if tau == "auto" else tau * unit))


@pytest.mark.parametrize("case", ["zeros", "binary", "exact plane", "few rows"])
def test_zero_scale_fallback_matches_in_memory_fit(case):
    X, y = make_problem()
    X, y = {
        "zeros": (X, np.maximum(y - 5, 0)),
        "binary": (X, (y > 4) * 1.0),
        "exact plane": (X, np.where(np.arange(100) % 4, X[:, 0], y)),
        "few rows": (np.hstack([X, X**2, X**3, X**4])[:24], y[:24]),
    }[case]
    assert_same_fit(PartitioningRegressor().fit(X, y), AdaptiveHuberRegressor().fit(X, y))


def get_responses(partition):
    return ResidualArray(partition.y, partition.weights)


@given(st.lists(st.tuples(st.floats(-1e300, 1e300), st.integers(1, 3)), min_size=1, max_size=30))
def test_radix_selection_matches_numpy_quantiles(rows):
    values, counts = np.array(rows).T
    parts = [np.array_split(each, 3) for each in (values[:, None], values, counts)]
    executor = PartitionExecutor(split_inputs(*parts, None), None, None)
    residuals = PartitionedResiduals(None, executor.cache_results(get_responses))
    repeated = values.repeat(counts.astype(int))
    assert residuals.compute_abs_quantile(0.317) == np.quantile(
        np.abs(repeated), 0.317, method="inverted_cdf"
    )
    assert residuals.median() == np.median(repeated)
    assert_allclose(
        residuals.compute_scale() * 0.6744897501960817, np.median(np.abs(repeated)), 1e-9, 1e-300
    )


def test_fit_accepts_dask_arrays_and_frames_without_client():
    X, y = make_problem()
    frame = pd.DataFrame(X, columns=list("abcde"))
    expected = AdaptiveHuberRegressor().fit(frame, y)
    lazy = da.from_array(X, chunks=(30, 2))
    model = DistributedHuberRegressor(n_jobs=2).fit(lazy, da.from_array(y, chunks=45))
    assert_allclose(model.predict(lazy).compute(), expected.predict(frame), atol=1e-6)

    table = dd.from_pandas(frame.assign(response=y), npartitions=3)
    for arguments in [(table, "response"), (table[list("abcde")], table["response"])]:
        model = pickle.loads(pickle.dumps(DistributedHuberRegressor().fit(*arguments)))
        assert_allclose(model.summary().to_frame(), expected.summary().to_frame(), atol=1e-5)
        assert list(model.feature_names_in_) == list("abcde")
    assert_allclose(
        model.predict(table[list("abcde")]).compute(), expected.predict(frame), atol=1e-6
    )


def test_fit_accepts_parquet_columns_with_fused_partitions(tmp_path):
    X, y = make_problem()
    pd.DataFrame(X, columns=list("abcde")).assign(y=y).to_parquet(tmp_path / "t", row_group_size=25)
    table = dd.read_parquet(tmp_path / "t", split_row_groups=True)
    for columns in (table[list("abcde")], table[list("abcde")].values):
        model = DistributedHuberRegressor(1.0).fit(columns, table["y"])
        assert_same_fit(model, AdaptiveHuberRegressor(1.0).fit(X, y))


def test_summary_rejects_data_modified_after_fit():
    X, y = make_problem()
    model = PartitioningRegressor().fit(X, y)
    X[:, 0] *= 2
    with pytest.raises(RuntimeError, match="changed after the fit"):
        model.summary()


def test_invalid_partition_error_names_index():
    X, y = make_problem()
    frame = pd.DataFrame(X, columns=list("abcde"))
    for parts, responses, message in [
        ([X, X[:, :4]], [y, y], "partition 1 has the columns 4"),
        ([frame, frame[list("bacde")]], [y, y], "partition 1 has the columns"),
        ([X, X], [y, y[:5]], "partition 1: X must be"),
        ([X, X * np.nan], [y, y], "partition 1: Input X contains NaN"),
        ([X, X], y, "list of 2 partitions"),
        ([X[:0]], [y[:0]], "no rows"),
        ([frame], "z", "no column 'z'"),
    ]:
        with pytest.raises(ValueError, match=message):
            DistributedHuberRegressor().fit(parts, responses)
