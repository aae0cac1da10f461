"""What a scan did, for the `huberfit` logger and for the log file."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from huberfit._core.association import STATISTIC_BIN_COUNT
from huberfit._utils.output_files import PathLike
from huberfit.genomics.genome_scan.inflation import compute_lambda
from huberfit.genomics.genome_scan.worker import ChunkScan
from huberfit.genomics.samples.cohort import Cohort

_MAX_SHOWN_PHENOTYPES = 20  # the rest are logged at the debug level


class RunLog:
    def __init__(self) -> None:
        self.text = ""
        self._file: TextIO | None = None

    @contextmanager
    def write_to(self, path: PathLike | None) -> Iterator[None]:
        """Copy the lines to this file as they come, with the warnings and any error."""
        with ExitStack() as stack, warnings.catch_warnings():
            if path is not None:
                self._file = stack.enter_context(Path(path).open("w", 1, encoding="utf-8"))
                self._file.write(self.text)
            show_warning = warnings.showwarning

            def record_warning(message: Warning | str, *details: Any, **options: Any) -> None:
                self._record_line(f"Warning: {message}")
                show_warning(message, *details, **options)

            warnings.showwarning = record_warning
            try:
                yield
            except BaseException as error:
                self._record_line(f"Stopped: {str(error) or type(error).__name__}")
                raise
            finally:
                self._file = None

    def add_line(self, line: str, phenotype: int = 0) -> None:
        self._record_line(line)
        level = logging.INFO if phenotype < _MAX_SHOWN_PHENOTYPES else logging.DEBUG
        logging.getLogger("huberfit").log(level, "%s", line)

    def _record_line(self, line: str) -> None:
        self.text += line + "\n"
        if self._file:
            self._file.write(line + "\n")

    def describe_cohort(self, cohort: Cohort) -> None:
        genotypes, count = cohort.genotypes, len(cohort.samples)
        self.add_line(f"Genotypes: {genotypes.name}, {len(genotypes):,} variants")
        self.add_line(
            f"Samples: {count:,} used and {genotypes.n_samples - count:,} dropped; "
            f"covariates: {', '.join(cohort.covariate_names) or 'none'}"
        )

    def describe_models(self, scan: ChunkScan) -> None:
        lines = {
            phenotype: f"{len(group.rows):,} samples; {description}; {fit.name}"
            for group in scan.groups
            for phenotype, fit, description in zip(
                group.phenotypes.tolist(), group.fits, group.descriptions, strict=True
            )
        }
        for phenotype, name in enumerate(scan.phenotype_names):
            self.add_line(f"{name}: {lines.get(phenotype, 'not tested')}", phenotype)

    def describe_results(self, scan: ChunkScan, counts: NDArray[np.int64]) -> None:
        for phenotype in np.flatnonzero(counts.any(axis=1)).tolist():
            histogram, untestable = counts[phenotype, :STATISTIC_BIN_COUNT], counts[phenotype, -1]
            tested, inflation = histogram.sum(), compute_lambda(histogram)
            self.add_line(
                f"{scan.phenotype_names[phenotype]}: {tested:,} variants tested, "
                f"{len(scan.genotypes) - tested - untestable:,} dropped by filters, "
                f"{untestable:,} constant or collinear; λ (lambda GC) {inflation:.3f}",
                phenotype,
            )
