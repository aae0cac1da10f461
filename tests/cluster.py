"""Real Dask clusters of two single-threaded worker processes, on loopback only."""

import logging

import pytest


def start_cluster(directory):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=str(directory),
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def dask_client(tmp_path_factory):
    yield from start_cluster(tmp_path_factory.mktemp("dask"))


@pytest.fixture
def dedicated_dask_client(tmp_path_factory):
    """For a test that kills a worker, which Dask does not always restart."""
    yield from start_cluster(tmp_path_factory.mktemp("dask"))
