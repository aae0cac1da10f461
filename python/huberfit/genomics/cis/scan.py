"""The nominal and permutation passes over one group of cis windows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from huberfit._core.permutation import compute_permuted_statistics
from huberfit._utils.arrays import Floats
from huberfit.genomics.cis.evidence import Evidence, Row, combine_members
from huberfit.genomics.cis.phenotype_test import PhenotypeTest, create_tests
from huberfit.genomics.regions.cis_windows import CisStudy, CisWindowGroup, SampleGroup
from huberfit.genomics.regions.phenotype_groups import list_group_members
from huberfit.genomics.regions.variants import Variants
from huberfit.genomics.regions.window_reader import WindowReader
from huberfit.genomics.samples.phenotype_bed import Phenotypes


class CisChunk(NamedTuple):
    chromosome: str
    genes: list[Row]
    pairs: pa.Table | None


@dataclass(frozen=True)
class CisScan:
    study: CisStudy
    statistic: str
    permutations: int  # 0 skips the permutation pass
    seed: int
    refit_below: float | None  # None skips the nominal pass

    def __call__(self, window_group: CisWindowGroup) -> CisChunk:
        phenotypes, reader = window_group.phenotypes, WindowReader(self.study, window_group)
        groups = list(self.study.fit_sample_groups(phenotypes))
        evidence = [Evidence.create_empty(self.permutations) for _ in range(len(phenotypes))]
        tests = [create_tests(phenotypes, group, self.statistic, evidence) for group in groups]
        pairs = defaultdict[int, list[pa.Table | None]](list)
        for block_index in range(reader.block_count):
            for group, members in zip(groups, tests, strict=True):
                if group.models is None or not members:
                    continue
                variants = reader.read_block(block_index, group.samples)
                windows = self.study.locate_windows(variants, phenotypes.take(np.array([*members])))
                for (row, test), window in zip(members.items(), windows, strict=True):
                    pairs[row].append(test.add_variants(variants.slice(window), self.refit_below))
                if self.permutations and any(window.stop > window.start for window in windows):
                    self._permute(list(members.values()), windows, variants, group.models.basis)
        genes = summarise_genes(
            phenotypes,
            evidence,
            list_summaries(groups),
            partial(Evidence.compute_pvalues, statistic=self.statistic),
        )
        return CisChunk(window_group.chromosome, genes, concatenate_pairs(pairs))

    def _permute(
        self, tests: list[PhenotypeTest], windows: list[slice], variants: Variants, basis: Floats
    ) -> None:
        is_weighted = self.statistic == "weighted"
        priors = [test.compute_priors(variants) for test in tests if is_weighted]
        maxima, sums = compute_permuted_statistics(
            variants.dosages,
            np.sqrt(variants.adjusted),
            basis,
            np.array([test.scores for test in tests]),
            [window.start for window in windows],
            [window.stop for window in windows],
            np.array(priors, ndmin=2),
            self.permutations,
            self.seed,
        )
        for index, test in enumerate(tests):
            test.evidence.add_permuted(maxima[index], sums[index])


def list_summaries(groups: Iterable[SampleGroup]) -> list[Row]:
    """Return each phenotype's sample count and the status of its null fit."""
    summaries = {
        row: {"n_used": len(group.samples), "status": str(status)}
        for group in groups
        for row, status in zip(group.members.tolist(), group.status, strict=True)
    }
    return [summaries[row] for row in range(len(summaries))]


def summarise_genes(
    phenotypes: Phenotypes,
    evidence: Sequence[Evidence],
    summaries: Sequence[Row],
    compute_pvalues: Callable[[Evidence], Row],
) -> list[Row]:
    """Return a row for each phenotype, or for each group of phenotypes."""
    genes = []
    for rows in list_group_members(phenotypes):
        pooled, gene = combine_members(
            phenotypes.take(rows), [evidence[k] for k in rows], [summaries[k] for k in rows]
        )
        genes.append(gene | compute_pvalues(pooled) if pooled.variant_count else gene)
    return genes


def concatenate_pairs(pairs: dict[int, list[pa.Table | None]]) -> pa.Table | None:
    """Join each phenotype's tables, in the order of the phenotypes' rows."""
    tables = [table for row in sorted(pairs) for table in pairs[row] if table is not None]
    return pa.concat_tables(tables) if tables else None
