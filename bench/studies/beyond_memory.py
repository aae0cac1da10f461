"""A pooled fit of data four times the workers' memory, then the same with a worker killed.

python -m bench.studies.beyond_memory [--megabytes 500] [--tau 1.5]
"""

import argparse
import os
import signal
import threading
import time

import numpy as np

from bench.suites.distributed import simulate_partitions, start_local_cluster
from distributed import Client
from huberfit.distributed import DistributedHuberRegressor

COLUMNS, PARTITION_ROWS = 50, 100_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500, help="each worker's memory limit")
    parser.add_argument("--tau", default="1.5")
    options = parser.parse_args()
    tau = float(options.tau) if options.tau[0].isdigit() else options.tau
    memory_limit = options.megabytes * 10**6
    partitions = int(np.ceil(4 * 2 * memory_limit / (8 * COLUMNS * PARTITION_ROWS)))
    X, y = simulate_partitions(partitions * PARTITION_ROWS, COLUMNS, partitions)
    print(
        f"{X.nbytes / 1e9:.1f} GB in {partitions} partitions; 2 workers of {memory_limit / 1e9} GB"
    )
    with start_local_cluster(memory_limit=memory_limit) as cluster, Client(cluster) as client:
        worker_pids, start = client.run(os.getpid), time.perf_counter()
        model = DistributedHuberRegressor(tau).fit(X, y)
        print(f"{model.n_passes_} passes, {model.n_rounds_} rounds, {model.bytes_sent_:,} bytes")
        print(f"largest slope error {np.abs(model.coef_ - 1).max():.1e}")
        print(f"workers restarted: {client.run(os.getpid) != worker_pids}")
        worker_pid = next(iter(client.run(os.getpid).values()))
        kill_delay = (time.perf_counter() - start) / 2
        threading.Timer(kill_delay, os.kill, [worker_pid, signal.SIGKILL]).start()
        refitted = DistributedHuberRegressor(tau).fit(X, y)
        print(
            f"with a worker killed, slopes differ by {np.abs(refitted.coef_ - model.coef_).max()}"
        )


if __name__ == "__main__":
    main()
