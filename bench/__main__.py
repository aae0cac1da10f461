"""Print and plot the time and accuracy of huberfit and of each installed rival."""

import os

# One thread for every library, set before any of them loads.
os.environ.update(
    dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"], "1"
    )
)

import argparse
import json
import pkgutil
import time
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from bench import harness, report, suites
from huberfit import _core


def main() -> None:
    suite_names = [
        module.name for module in pkgutil.iter_modules(suites.__path__) if module.name[0] != "_"
    ]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(suite_names)}")
    parser.add_argument("--data", type=Path, help="directory of the public data sets")
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    parser.add_argument("--out", type=Path, default=Path("bench/results"))
    options = parser.parse_args()
    clock = harness.get_cpu_time if options.clock == "cpu" else time.perf_counter
    data_directory = options.data.resolve() if options.data else None

    print(f"Instruction set: {_core.level}\n\n{report.HEADER}")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.suites or suite_names:
        comparisons = []
        for case in import_module(f"bench.suites.{name}").generate_cases(data_directory):
            if options.only in case.name:
                for comparison in harness.run_case(case, clock):
                    comparisons.append(comparison)
                    print(report.format_row(comparison), flush=True)
        if comparisons:
            (options.out / f"{name}.json").write_text(
                json.dumps([asdict(comparison) for comparison in comparisons])
            )
            report.plot_comparisons(comparisons, options.out / f"{name}.png")
    saved_records = [
        record for path in options.out.glob("*.json") for record in json.loads(path.read_text())
    ]
    (options.out / "ratios.md").write_text(
        report.format_ratio_table([harness.Comparison(**record) for record in saved_records])
    )


if __name__ == "__main__":
    main()
