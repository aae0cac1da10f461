"""The GEUVADIS chromosome 22 set, as files and as one regression per gene."""

import numpy as np

from huberfit._calibration.threshold_spec import TauRule
from huberfit.genomics.regions.inputs import load_study


def get_geuvadis_files(data_directory):
    """Return the PLINK prefix and the paths of the phenotypes and the covariates."""
    directory = data_directory / "geuvadis_chr22"
    return directory / "genotypes", directory / "expression.bed.gz", directory / "covariates.tsv"


def read_adjusted_windows(data_directory, step=1, region=None):
    """Yield the cis dosages and the covariate-adjusted expression of every `step`-th gene."""
    options = {"window": 1_000_000, "maf_threshold": 0.0, "tau": TauRule.MAD, "region": region}
    study, genes = load_study(*get_geuvadis_files(data_directory), **options)
    for gene in study.group_windows(genes.take(np.arange(0, len(genes), step)), max_size=1):
        [group] = study.fit_sample_groups(gene.phenotypes)
        block = study.genotypes.read(gene.variants)
        variants = study.select_variants(block, gene.phenotypes, group.samples)
        yield variants.dosages.T, group.models.residuals[0]
