"""Peak memory of a fit with absorbed effects and its standard errors, against the row count.

python -m bench.studies.absorbed_memory
"""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor

from bench.suites.formula import make_frame
from huberfit import fit_formula


def measure_peak_megabytes(rows):
    """Return the process's peak, which includes the libraries and the frame."""
    frame, terms = make_frame(rows, 10, rows // 20, seed=32)
    fit_formula(f"y ~ {terms} | firm + year", frame).summary()
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main():
    print("| rows | levels | peak MB |\n|--:|--:|--:|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for rows in (250_000, 500_000, 1_000_000):
            peak = pool.submit(measure_peak_megabytes, rows).result()
            print(f"| {rows:,} | {rows // 20:,} + 10 | {peak:,.0f} |")


if __name__ == "__main__":
    main()
