"""A dense fit on two worker processes, against NumPy IRLS on the same cluster and partitions."""

import logging
from functools import partial

import dask.array as da
import numpy as np

from bench.harness import Case, Implementation
from distributed import Client, LocalCluster, futures_of, wait
from huberfit.distributed import DistributedHuberRegressor

TAU = 1.5
SHAPES = [  # rows, columns, partitions, target
    (2_000_000, 50, 8, 3.0),
    (200_000, 200, 4, None),
    (8_000_000, 5, 8, None),
    (100_000, 10, 16, None),
]


def start_local_cluster(**options):
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.ERROR,
        **options,
    )


def simulate_partitions(rows, columns, partitions):
    rng, partition_rows = da.random.default_rng(0), rows // partitions
    X = rng.standard_normal((rows, columns), chunks=(partition_rows, columns))
    return X, X.map_blocks(_simulate_response, drop_axis=1, dtype=float)


def _simulate_response(X, block_id=None):
    return 1 + X.sum(axis=1) + np.random.default_rng(block_id).standard_t(2.1, len(X))


def compute_normal_equations(X, y, coef):
    weights = np.ones(len(y))
    if coef is not None:
        weights = TAU / np.maximum(np.abs(y - coef[0] - X @ coef[1:]), TAU)
    weighted = X * weights[:, None]
    sums = weighted.sum(axis=0)
    gram = np.block([[weights.sum(), sums], [sums[:, None], weighted.T @ X]])
    return gram, np.append(weights @ y, y @ weighted)


def fit_numpy_irls(client, X, y):
    """Iterate from least squares until every coefficient changes by less than 1e-8."""
    coef = None
    while True:
        partition_sums = client.gather(
            client.map(compute_normal_equations, X, y, coef=coef, pure=False)
        )
        previous, coef = coef, np.linalg.solve(*map(sum, zip(*partition_sums, strict=True)))
        if previous is not None and np.abs(coef - previous).max() < 1e-8:
            return coef


def fit_huberfit(client, X, y):
    model = DistributedHuberRegressor(TAU, client=client).fit(X, y)
    return np.append(model.intercept_, model.coef_)


def compute_max_gradient(client, X, y, coef):
    psi = da.clip(y - coef[0] - X @ coef[1:], -TAU, TAU)
    return client.compute(abs(psi @ X).max() / len(y)).result()


def generate_cases(data_directory):
    with start_local_cluster() as cluster, Client(cluster, set_as_default=False) as client:
        for rows, columns, partitions, target in SHAPES:
            X, y = client.persist(simulate_partitions(rows, columns, partitions))
            with client.as_current():
                wait([X, y])
            blocks = [sorted(futures_of(array), key=lambda future: future.key) for array in (X, y)]
            yield Case(
                f"{rows:,} × {columns} in {partitions} partitions, given tau",
                Implementation("huberfit", partial(fit_huberfit, client, X, y)),
                [
                    Implementation(
                        "NumPy IRLS on Dask", partial(fit_numpy_irls, client, *blocks), target
                    )
                ],
                partial(compute_max_gradient, client, X, y),
                "largest gradient",
            )
