"""The cost of gwas: peak memory against variants, CPU time per test, and two workers against one.

The files take up to 2.5 GB in the temporary directory.
"""

import argparse
import os
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.suites._cohorts import (
    build_gwas_command,
    build_mixed_model_command,
    start_local_cluster,
    write_cohort,
)
from huberfit.genomics import simulate_cohort

BIOBANK = {"samples": 500_000, "variants": 10**7, "phenotypes": 3000}
PHENOTYPES_PER_RUN = (
    38  # phenotypes per run; with ten covariates they fill four panels of the kernel
)


def measure_command(command):
    """Return the wall seconds, CPU seconds and peak megabytes (on Linux) of one process."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        raise RuntimeError(f"{command} failed with wait status {status}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def write_cohort_in_subprocess(*arguments, **options):
    """A subprocess is used because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(write_cohort, *arguments, **options).result()


def report_memory(prefix):
    for variants in [200_000, 2_000_000]:
        _, cpu, peak = measure_command(
            build_gwas_command(write_cohort_in_subprocess(prefix, 5000, variants))
        )
        print(f"5,000 × {variants:,}: {peak:.0f} MB at peak, {cpu:.1f} CPU-seconds", flush=True)


def report_cpu_time(prefix):
    """Estimate the CPU time per test at BIOBANK's sample count from two variant counts."""
    seconds = {}
    for variants in [4096, 12_288]:
        write_cohort_in_subprocess(
            prefix, BIOBANK["samples"], variants, phenotypes=PHENOTYPES_PER_RUN
        )
        _, seconds[variants], peak = measure_command(
            build_gwas_command(
                prefix, "--model", "linear", "--tau", "mad", "--pfilter", 1e-5, "--refit", "none"
            )
        )
    per_test = (seconds[12_288] - seconds[4096]) / 8192 / PHENOTYPES_PER_RUN
    hours = per_test * BIOBANK["variants"] * BIOBANK["phenotypes"] / 3600
    print(f"{per_test * 1e6:.1f} CPU-µs a test, {peak:.0f} MB at peak")
    print(f"estimate for {BIOBANK}: {hours:,.0f} CPU-hours", flush=True)


def report_worker_speedup(prefix):
    write_cohort_in_subprocess(prefix, 5000, 1_000_000, phenotypes=400)
    seconds = []
    for worker_count in [1, 2]:
        with start_local_cluster(worker_count) as address:
            wall, _, _ = measure_command(
                build_gwas_command(prefix, "--pfilter", 1e-4, "--scheduler", address)
            )
        seconds.append(wall)
    print(f"one worker {seconds[0]:.1f} s, two {seconds[1]:.1f} s: {seconds[0] / seconds[1]:.2f}×")


def report_mixed_model(prefix):
    """The time is linear in samples × markers, and grows with the iterations that they need."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(simulate_cohort, prefix, 100_000, 100_000, seed=100).result()
    wall, cpu, peak = measure_command(build_mixed_model_command(prefix, "--pheno-name", "normal"))
    print(
        f"100,000 × 100,000 (2,384 MB packed): {wall:.0f} s, {cpu:.0f} CPU-s, {peak:.0f} MB at peak"
    )


def main():
    reports = {
        "memory": report_memory,
        "rates": report_cpu_time,
        "workers": report_worker_speedup,
        "mixed": report_mixed_model,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(reports))
    report_name = parser.parse_args().only
    for run_report in [reports[report_name]] if report_name else reports.values():
        with tempfile.TemporaryDirectory() as directory:
            run_report(Path(directory, "g"))


if __name__ == "__main__":
    main()
