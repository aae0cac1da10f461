"""Runs the passes of `cis_qtl` over all window groups, and collects their tables and pair files."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from huberfit.genomics.cis.evidence import Row
from huberfit.genomics.cis.genes import SIGNALS, add_qvalues, build_gene_table, get_gene_key
from huberfit.genomics.cis.independent import IndependentScan, select_significant_genes
from huberfit.genomics.cis.pairs import PairFileWriter
from huberfit.genomics.cis.scan import CisChunk
from huberfit.genomics.regions.cis_windows import (
    CisStudy,
    CisWindowGroup,
    report_failures,
    run_window_groups,
)
from huberfit.genomics.regions.phenotype_groups import get_group_labels
from huberfit.genomics.regions.window_reader import WindowReader


class CisRun:
    """With a checkpoint `directory`, pairs go to temporary files that last until the run exits."""

    def __init__(
        self,
        tasks: list[CisWindowGroup],
        statistic: str,
        fdr: float,
        qvalue_lambda: float,
        directory: Path | None,
        n_jobs: int | None,
        client: Any,
    ) -> None:
        self._tasks, self._statistic = tasks, statistic
        # Runs on other regions have other names, and a rerun overwrites what a killed run left.
        digest = hashlib.sha256(np.concatenate([task.phenotypes.ids for task in tasks]).tobytes())
        self._staging = directory and directory / f"pairs-{digest.hexdigest()[:16]}"
        self._fdr, self._qvalue_lambda = fdr, qvalue_lambda
        self._run_options = {"n_jobs": n_jobs, "client": client, "resume": directory}
        self._has_groups = tasks[0].phenotypes.groups is not None
        self._pairs = list[pa.Table]()
        self.tables: dict[str, pd.DataFrame] = {}
        self.pair_files: dict[str, Path] = {}  # by chromosome

    def map_genes(self, name: str, scan: Callable[[CisWindowGroup], CisChunk]) -> pd.DataFrame:
        """Run a pass that gives a row per gene, and perhaps pairs."""
        genes = self._run_pass(name, scan, self._tasks)
        report_failures(genes[get_gene_key(genes)], genes["status"])
        add_qvalues(name, genes, self._fdr, self._qvalue_lambda)
        return genes

    def map_signals(self, study: CisStudy, genes: pd.DataFrame) -> pd.DataFrame:
        """Find the independent signals of the significant `genes`."""
        genes = genes if "phenotype_id" in genes else genes.reset_index()  # tensorQTL's index
        labels = [get_group_labels(task.phenotypes) for task in self._tasks]
        if ("group_id" in genes) != self._has_groups or not any(
            genes[get_gene_key(genes)].astype(str).isin(each).any() for each in labels
        ):
            raise ValueError("`cis_output` is from a run with other phenotypes or other groups")
        significant, level = select_significant_genes(genes, self._statistic, self._fdr)
        tasks = []
        for task, task_labels in zip(self._tasks, labels, strict=True):
            if (
                rows := np.flatnonzero([label in significant for label in task_labels.tolist()])
            ).size:
                # Each test reads its task's blocks again, so large tasks are split by gene.
                size = len(rows) if WindowReader(study, task).block_count == 1 else 1
                tasks += study.group_windows(task.phenotypes.take(rows), size)
        return self._run_pass(
            SIGNALS, IndependentScan(study, self._statistic, significant, level), tasks
        )

    def collect_pairs(self) -> pd.DataFrame | None:
        """Return the pairs, unless they went to files."""
        return pa.concat_tables(self._pairs).to_pandas(use_threads=False) if self._pairs else None

    def _run_pass(
        self, name: str, scan: Callable[[CisWindowGroup], CisChunk], tasks: list[CisWindowGroup]
    ) -> pd.DataFrame:
        rows = list[Row]()
        with ExitStack() as stack:
            writer = None
            if self._staging is not None:
                self._staging.parent.mkdir(mode=0o700, exist_ok=True)  # another run may remove it
                self._staging.mkdir(exist_ok=True)
                writer = stack.enter_context(PairFileWriter(self._staging))

            def add_chunk(chunk: CisChunk) -> None:
                rows.extend(chunk.genes)
                if chunk.pairs is not None and writer is not None:
                    writer.write(chunk.chromosome, chunk.pairs)
                elif chunk.pairs is not None:
                    self._pairs.append(chunk.pairs)

            run_window_groups(scan, tasks, sink=add_chunk, **self._run_options)
        self.pair_files |= writer.paths if writer else {}
        self.tables[name] = build_gene_table(name, rows, self._statistic, self._has_groups)
        return self.tables[name]

    def __enter__(self) -> CisRun:
        return self

    def __exit__(self, *_: object) -> None:
        for path in self.pair_files.values():
            path.unlink(missing_ok=True)
        if self._staging is not None:
            with suppress(OSError):  # not empty, or never created
                self._staging.rmdir()
