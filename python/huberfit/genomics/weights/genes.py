"""Model training for the phenotypes of one group of cis windows."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from huberfit._utils.arrays import Floats
from huberfit._utils.validation import require_memory
from huberfit.genomics.regions.cis_windows import CisStudy, CisWindowGroup
from huberfit.genomics.regions.variants import Variants
from huberfit.genomics.weights.nested import ElasticNetTrainer


class GeneResult(NamedTuple):
    summary: dict[str, Any]
    weights: pd.DataFrame | None = None  # None unless there is a model to publish
    covariance: Floats | None = None  # of the dosages of its variants
    unverified_count: int = 0  # of its variants whose ID does not confirm REF and ALT


@dataclass(frozen=True)
class GeneTraining:
    study: CisStudy
    trainer: ElasticNetTrainer
    build: str | None
    keep_all: bool

    def __call__(self, window_group: CisWindowGroup) -> list[GeneResult]:
        phenotypes, variant_indices = window_group.phenotypes, window_group.variants
        byte_count = 20.0 * len(variant_indices) * len(self.study.samples)
        require_memory(byte_count, f"the window of {phenotypes.ids[0]}", "use a smaller window")
        block, genes = self.study.genotypes.read(variant_indices), {}
        for group in self.study.fit_sample_groups(phenotypes):
            members = phenotypes.take(group.members)
            has_enough_samples = len(group.samples) >= self.trainer.min_sample_count
            if models := has_enough_samples and group.models:
                variants = self.study.select_variants(block, members, group.samples)
                windows = self.study.locate_windows(variants, members)
            for k, name in enumerate(members.ids.tolist()):
                status = str(group.status[k]) if models else "too_few_samples"
                summary = {"gene": name, "n_used": len(group.samples), "status": status}
                gene = GeneResult(summary)
                if models and status == "ok":
                    gene = self._train_gene(
                        summary, variants.slice(windows[k]), models.residuals[k]
                    )
                genes[group.members[k]] = gene
        return [genes[row] for row in range(len(phenotypes))]

    def _train_gene(self, summary: dict[str, Any], variants: Variants, y: Floats) -> GeneResult:
        table, X = _select_identifiable_variants(variants)
        if not X.shape[1]:
            return GeneResult(summary | {"n.snps.in.window": 0, "status": "no_variants"})
        model, performance = self.trainer.train_model(X, y)
        selected_indices = np.flatnonzero(model.weights)
        is_published = (
            model.converged
            and len(selected_indices) > 0
            and (self.keep_all or performance.is_significant)
        )
        summary = summary | {
            "n.snps.in.window": X.shape[1],
            "n.snps.in.model": len(selected_indices),
            "pred.perf.R2": max(performance.rho_avg, 0) ** 2,
            "pred.perf.pval": performance.pvalue,
            **performance._asdict(),
            "loss": "squared" if np.isinf(model.tau) else "huber",
            "tau": model.tau,
            "alpha": model.alpha,
            "status": "ok" if model.converged else "not_converged",
        }
        if not is_published:
            return GeneResult(summary)
        weights = self._build_weight_table(
            summary["gene"], table, selected_indices, model.weights[selected_indices]
        )
        # A variant whose alleles were swapped counts 2 − dosage.
        signs = np.sign(weights["weight"].to_numpy()) * np.sign(model.weights[selected_indices])
        covariance = np.cov(X[:, selected_indices] * signs, rowvar=False)
        sites = zip(
            table["id"].iloc[selected_indices],
            table["pos"].iloc[selected_indices],
            weights["ref_allele"],
            weights["eff_allele"],
            strict=True,
        )
        unverified_count = sum(not _id_matches_site(*site) for site in sites)
        return GeneResult(summary, weights, np.atleast_2d(covariance), unverified_count)

    def _build_weight_table(
        self, gene: str, window: pd.DataFrame, rows: NDArray[np.intp], weights: Floats
    ) -> pd.DataFrame:
        """Tabulate `weights`, which belong to these `rows` of the gene's variants."""
        variants, genotypes = window.iloc[rows], self.study.genotypes
        ref, alt, frequencies = (variants[name].to_numpy() for name in ("ref", "alt", "af"))
        is_swapped = np.zeros(len(rows), np.bool_)
        if genotypes.has_provisional_ref:
            sites = zip(variants["id"], variants["pos"], alt, ref, strict=True)
            is_swapped = np.array([_id_matches_site(*site) for site in sites])
        ref, alt = np.where(is_swapped, [alt, ref], [ref, alt])
        suffix = f"_{self.build}" if self.build else ""
        chromosomes = map(genotypes.chromosome_set.get_coordinate_key, variants["chrom"])
        var_ids = [
            f"chr{'_'.join(map(str, site))}{suffix}"
            for site in zip(chromosomes, variants["pos"], ref, alt, strict=True)
        ]
        # MetaXcan looks variants up by ID, so varID replaces a missing or shared ID.
        is_unusable = window["id"].isin([".", ""]) | window["id"].duplicated(keep=False)
        columns = {
            "gene": gene,
            "rsid": np.where(is_unusable.iloc[rows], var_ids, variants["id"]),
            "varID": var_ids,
            "ref_allele": ref,
            "eff_allele": alt,
            "weight": np.where(is_swapped, -weights, weights),
            "eff_allele_freq": np.where(is_swapped, 1 - frequencies, frequencies),
        }
        return pd.DataFrame(columns)


def _id_matches_site(variant_id: str, position: int, ref: str, alt: str) -> bool:
    """Whether the ID is of the form chr_pos_ref_alt or chr:pos:ref:alt, with these values."""
    return re.split(r"[_:/-]", variant_id.upper())[1:4] == [str(position), ref.upper(), alt.upper()]


def _select_identifiable_variants(variants: Variants) -> tuple[pd.DataFrame, Floats]:
    """Return the window without unsplit multiallelic sites and repeats, which varID cannot key."""
    table, dosages = variants.table.to_pandas(use_threads=False), variants.dosages
    is_duplicate = table.duplicated(["pos", "ref", "alt"]) & (table["alt"] != ".")
    keep_mask = ~(is_duplicate | table["alt"].str.contains(",", regex=False)).to_numpy(bool)
    return table[keep_mask], (dosages if keep_mask.all() else dosages[keep_mask]).T
