"""The public data sets with more columns than rows, each as a data frame X and a vector y."""

from pathlib import Path

import pandas as pd


def load_nci60(directory: Path, protein: str = "KRT19"):
    """All 22,283 probes and one protein, as stored (Reinhold et al. 2012; from R's robustHD)."""
    probes = pd.read_csv(directory / "gene_expression.tsv.gz", sep="\t", index_col=0).T
    proteins = pd.read_csv(directory / "protein_expression.tsv.gz", sep="\t", index_col=0)
    return probes, proteins.loc[protein, probes.index].to_numpy(dtype=float)


def load_dataset(data_directory: Path, name: str):
    """`name` is "nci60", "riboflavin", "eyedata" or "trim32"."""
    if name == "nci60":
        return load_nci60(data_directory / name)
    table = pd.read_csv(data_directory / name / f"{name}.tsv.gz", sep="\t").select_dtypes("number")
    return table.drop(columns="y"), table["y"].to_numpy()
