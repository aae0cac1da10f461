from .cis import cis_qtl as cis_qtl
from .cis import merge_cis_qtl as merge_cis_qtl
from .expression import differential_expression as differential_expression
from .genome_scan.api import gwas as gwas
from .genotypes import InputOptions as InputOptions
from .genotypes import open_genotypes as open_genotypes
from .simulation import simulate_cohort as simulate_cohort
from .weights import prediction_weights as prediction_weights
