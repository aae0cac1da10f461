"""Measure the time and the error of huberfit and of its rivals on one input.

Every implementation is timed by one protocol: an untimed warm-up call in the process that runs it,
the mean time per call within each round, and the median over rounds. A minimum would favour fast
implementations, which are sampled more often.
"""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

type Clock = Callable[[], float]
MIN_ROUND_SECONDS = 0.25  # per implementation
MAX_REPEATED_SECONDS = 5.0  # a slower call is timed in the first round only
ROUND_COUNT = 3


def get_cpu_time() -> float:
    """Return the CPU seconds of this process and its terminated children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


@dataclass
class Implementation:
    """One implementation of a case. `run` returns the result that `compute_error` evaluates."""

    name: str
    run: Callable[[], Any]
    target: float | None = None  # the minimum ratio of this rival's time to huberfit's
    requirement: str | None = None  # a Python module or a program, without which it is skipped
    compute_error: Callable[[Any], float] | None = None  # overrides the case's
    time_factor: float = 1.0  # extrapolates the time when `run` does part of the work, or more
    _is_warm: bool = field(default=False, init=False)

    def is_available(self) -> bool:
        name = self.requirement
        return name is None or bool(shutil.which(name) or find_spec(name))

    def measure_round(self, clock: Clock) -> tuple[float, Any]:
        """Return the mean seconds per call over at least MIN_ROUND_SECONDS, and the last result."""
        if not self._is_warm:
            self.run()
            self._is_warm = True
        call_count, elapsed, start = 0, 0.0, clock()
        while elapsed < MIN_ROUND_SECONDS:
            result = self.run()
            call_count, elapsed = call_count + 1, clock() - start
        return elapsed / call_count, result


class RImplementation(Implementation):
    """The R expression `call`, timed inside R with `arrays` as variables and `setup` run first.

    The result is the R expression `result`, in which `fit` is the value of `call`, as a flat array
    in column-major order.
    """

    def __init__(
        self,
        name: str,
        package: str,
        call: str,
        arrays: dict[str, Any],
        result: str = "coef(fit)",
        setup: str = "",
        **options: Any,
    ) -> None:
        super().__init__(name, lambda: self._run_script("", result), **options)
        self.requirement, self.package, self.call, self.arrays = "Rscript", package, call, arrays
        self.result, self.setup = result, setup

    def is_available(self) -> bool:
        probe = ["Rscript", "-e", f'find.package("{self.package}")']
        return super().is_available() and subprocess.run(probe, capture_output=True).returncode == 0

    def measure_round(self, clock: Clock) -> tuple[float, Any]:
        """Each round is a new R process, so each has its own warm-up call."""
        now = "sum(proc.time()[1:2])" if clock is get_cpu_time else "as.numeric(Sys.time())"
        # A top-level loop would be byte-compiled after the clock starts, so it is compiled first.
        timing_loop = f"""
            .measure_round <- compiler::cmpfun(function() {{
              call_count <- 0; elapsed <- 0; start <- {now}
              while (elapsed < {MIN_ROUND_SECONDS}) {{
                .run_call(); call_count <- call_count + 1; elapsed <- {now} - start
              }}
              elapsed / call_count
            }})
            .seconds <- .measure_round()"""
        output = self._run_script(timing_loop, f"c(.seconds, as.numeric({self.result}))")
        return float(output[0]), output[1:]

    def _run_script(self, statements: str, output: str) -> np.ndarray:
        """Evaluate `call` once, then `statements`, and return the value of `output`."""
        with tempfile.TemporaryDirectory() as directory:
            script = [f"suppressMessages(library({self.package}))"]
            for name, array in self.arrays.items():
                values = np.asarray(array, dtype=np.float64)
                values.ravel(order="F").tofile(Path(directory, name))
                script.append(f'{name} <- readBin("{name}", "double", {values.size})')
                if values.ndim == 2:
                    script.append(f"dim({name}) <- c{values.shape}")
            script.append(f"""
                set.seed(1); {self.setup}
                .run_call <- compiler::cmpfun(function() {self.call})
                fit <- .run_call()
                {statements}
                writeBin(as.numeric({output}), "output")""")
            Path(directory, "run.R").write_text("\n".join(script))
            run_command("Rscript", "run.R", cwd=directory)
            return np.fromfile(Path(directory, "output"))


def run_command(*arguments: object, cwd: str | Path | None = None) -> str:
    """Run a program to completion and return its standard output."""
    process = subprocess.run(list(map(str, arguments)), cwd=cwd, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(
            f"{arguments[0]} exited with status {process.returncode}:\n"
            f"{process.stdout[-2000:]}{process.stderr[-2000:]}"
        )
    return process.stdout


@dataclass
class Case:
    name: str
    subject: Implementation  # huberfit
    rivals: Sequence[Implementation]
    compute_error: Callable[[Any], float] | None = None  # of a result; smaller is better
    error_name: str = ""


@dataclass
class Comparison:
    case: str
    rival: str
    our_seconds: float
    rival_seconds: float
    target: float | None
    error_name: str
    our_error: float | None
    rival_error: float | None

    @property
    def ratio(self) -> float:
        return self.rival_seconds / self.our_seconds


def run_case(case: Case, clock: Clock) -> list[Comparison]:
    """Return one comparison per installed rival. Rounds interleave, so load affects all alike."""
    implementations = [case.subject, *(rival for rival in case.rivals if rival.is_available())]
    timings: list[list[float]] = [[] for _ in implementations]
    errors: list[float | None] = [None] * len(implementations)
    for round_index in range(ROUND_COUNT):
        for index, implementation in enumerate(implementations):
            if round_index and timings[index][0] > MAX_REPEATED_SECONDS:
                continue
            with warnings.catch_warnings(action="ignore" if index else None):
                seconds, result = implementation.measure_round(clock)
            timings[index].append(seconds)
            compute_error = implementation.compute_error or case.compute_error
            if round_index == 0 and compute_error:
                errors[index] = float(compute_error(result))
    our_seconds = statistics.median(timings[0]) * case.subject.time_factor
    return [
        Comparison(
            case.name,
            rival.name,
            our_seconds,
            statistics.median(rival_timings) * rival.time_factor,
            rival.target,
            case.error_name,
            errors[0],
            error,
        )
        for rival, rival_timings, error in zip(
            implementations[1:], timings[1:], errors[1:], strict=True
        )
    ]
