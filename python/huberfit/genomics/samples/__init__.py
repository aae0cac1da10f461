"""Phenotypes and covariates, joined to genotypes by sample."""
