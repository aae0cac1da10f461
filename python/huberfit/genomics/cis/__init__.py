"""Mapping of cis QTLs: each phenotype against the variants in its cis window."""

from huberfit.genomics.cis.mapping import cis_qtl
from huberfit.genomics.cis.merge import merge_cis_qtl

__all__ = ["cis_qtl", "merge_cis_qtl"]
