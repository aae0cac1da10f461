"""The genome-wide scan behind `gwas`."""
