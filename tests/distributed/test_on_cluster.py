"""Fits on a cluster of worker processes."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from distributed import Client
from hard_inputs import make_problem
from huberfit import AdaptiveHuberRegressor
from huberfit.distributed import DistributedHuberRegressor, partition_executor


def make_lazy_problem():
    X, y = make_problem(rows=3000)
    return da.from_array(X, chunks=(1000, 5)), da.from_array(y, chunks=1000)


def test_rows_are_not_transferred_between_workers(dask_client):
    dask_client.wait_for_workers(2, timeout=60)
    X, y = make_problem(rows=40_000)
    first, second = dask_client.nthreads()
    addresses = [first, first, first, second]
    parts = [
        [
            dask_client.scatter(part, [address], hash=False)
            for part, address in zip(np.split(a, 4), addresses, strict=True)
        ]
        for a in (X, y)
    ]
    received = dask_client.run(lambda dask_worker: len(dask_worker.transfer_incoming_log))
    model = clone(DistributedHuberRegressor(client=dask_client)).fit(*parts)
    assert dask_client.run(lambda dask_worker: len(dask_worker.transfer_incoming_log)) == received
    assert model.bytes_sent_ < X.nbytes
    assert_allclose(model.conf_int(), AdaptiveHuberRegressor().fit(X, y).conf_int(), atol=1e-6)
    assert_allclose(model.predict(parts[0])[0].result(), model.predict(X[:10_000]))


def test_streamed_partitions_match_cached_partitions(dask_client, monkeypatch):
    X, y = make_lazy_problem()
    expected = DistributedHuberRegressor(1.0).fit(X, y)
    monkeypatch.setattr(partition_executor, "_MAX_RESIDENT_FRACTION", 0)
    model = DistributedHuberRegressor(1.0, client=dask_client.scheduler.address).fit(X, y)
    assert_array_equal(model.conf_int(), expected.conf_int())
    assert model.n_passes_ == expected.n_passes_ <= 10


def test_fit_is_unchanged_after_worker_failure(dedicated_dask_client, monkeypatch):
    X, y = make_lazy_problem()
    expected = DistributedHuberRegressor(1.0).fit(X, y)
    run_on_workers, killed_pids = partition_executor.PartitionExecutor.run_on_workers, []

    def kill_worker_once(self, task, keys):
        if self.traffic.rounds == expected.n_rounds_ - 4 and not killed_pids:
            killed_pids.append(dedicated_dask_client.run(os.getpid)[min(keys)])
            os.kill(killed_pids[0], signal.SIGKILL)
        return run_on_workers(self, task, keys)

    monkeypatch.setattr(partition_executor.PartitionExecutor, "run_on_workers", kill_worker_once)
    model = DistributedHuberRegressor(1.0, client=dedicated_dask_client).fit(X, y)
    assert_array_equal(model.conf_int(), expected.conf_int())
    assert killed_pids


def test_standard_errors_are_available_after_client_is_closed(dask_client):
    X, y = make_lazy_problem()
    with Client(dask_client.scheduler.address, set_as_default=False) as client:
        readable = DistributedHuberRegressor(1.0, client=client).fit(X, y)
        persisted = DistributedHuberRegressor(1.0).fit(*client.persist([X, y]))
    assert_array_equal(readable.conf_int(), DistributedHuberRegressor(1.0).fit(X, y).conf_int())
    with pytest.raises(RuntimeError, match="client has been closed"):
        persisted.conf_int()


def test_worker_exception_propagates_to_caller(dask_client):
    X, y = make_problem()
    with pytest.raises(ValueError, match="partition 1: Input y contains NaN"):
        DistributedHuberRegressor(client=dask_client).fit([X, X], [y, y * np.nan])
