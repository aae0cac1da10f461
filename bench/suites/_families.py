"""Heritable phenotypes without a cis effect, for a cohort from `simulate_cohort`."""

import numpy as np
import pandas as pd
from scipy import stats

from huberfit.genomics import open_genotypes
from huberfit.genomics.simulation import draw_trait


def simulate_null_genes(prefix, gene_count, heritability, rng, distribution="t3"):
    """Return a phenotype BED of genes on even chromosomes; their causal markers are on odd ones."""
    genotypes = open_genotypes(prefix)
    variants = genotypes.variants()
    is_odd = variants["chrom"].astype(int) % 2 == 1
    causal = np.nan_to_num(stats.zscore(genotypes.read(np.flatnonzero(is_odd)).dosages(), axis=1))
    effects = rng.normal(size=(gene_count, len(causal))) * np.sqrt(heritability / len(causal))
    values = draw_trait(rng, effects @ causal, 1 - heritability, distribution)
    sites = variants[~is_odd].sample(gene_count, replace=True, random_state=rng)
    sites = sites.reset_index(drop=True)
    bed = pd.DataFrame({"#chr": sites["chrom"], "start": sites["pos"] - 1, "end": sites["pos"]})
    bed["phenotype_id"] = [f"gene{index}" for index in range(gene_count)]
    return bed.join(pd.DataFrame(values, columns=genotypes.samples))
