"""Prediction models as the tables and files of PredictDB, which PrediXcan and MetaXcan read."""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from huberfit._utils.output_files import is_stream, open_output, write_atomically
from huberfit.genomics.weights.genes import GeneResult
from huberfit.many import benjamini_hochberg

_WEIGHT_COLUMNS = ["gene", "rsid", "varID", "ref_allele", "eff_allele", "weight", "eff_allele_freq"]
_COVARIANCE_COLUMNS = ["GENE", "RSID1", "RSID2", "VALUE"]
_SUMMARY_COLUMNS = [
    *["gene", "genename", "n.snps.in.model", "pred.perf.R2", "pred.perf.pval", "pred.perf.qval"],
    *["n.snps.in.window", "rho_avg", "pearson_avg", "rho_zscore"],
    *["loss", "tau", "alpha", "n_used", "status"],
]
_INDEXES = """
    CREATE INDEX weights_gene ON weights (gene);
    CREATE INDEX weights_rsid ON weights (rsid);
    CREATE INDEX extra_gene ON extra (gene);
"""


@dataclass(frozen=True)
class PredictionWeights:
    """The result of `prediction_weights`.

    Attributes
    ----------
    weights : pandas.DataFrame
        gene, rsid, varID, ref_allele, eff_allele, weight and eff_allele_freq. A weight is per copy
        of eff_allele and in the phenotype's units.
    extra : pandas.DataFrame
        The rows of `summaries` whose genes have weights.
    covariance : pandas.DataFrame
        GENE, RSID1, RSID2 and VALUE: the upper triangle of each model's dosage covariance.
    summaries : pandas.DataFrame
        Every phenotype's nested cross-validation, chosen loss and status.
    """

    weights: pd.DataFrame
    extra: pd.DataFrame
    covariance: pd.DataFrame
    summaries: pd.DataFrame

    @classmethod
    def from_genes(cls, genes: list[GeneResult], covariance_ids: str) -> PredictionWeights:
        summaries = pd.DataFrame([gene.summary for gene in genes], columns=_SUMMARY_COLUMNS)
        summaries["genename"] = summaries["gene"]
        summaries["pred.perf.qval"] = benjamini_hochberg(summaries["pred.perf.pval"])
        for column in ["n.snps.in.model", "n.snps.in.window"]:
            summaries[column] = summaries[column].fillna(0).astype(int)
        is_published = [gene.weights is not None for gene in genes]
        models = [gene for gene in genes if gene.weights is not None]
        return cls(
            _concatenate_frames([gene.weights for gene in models], _WEIGHT_COLUMNS),
            summaries[is_published].reset_index(drop=True),
            _concatenate_frames(
                [_tabulate_upper_triangle(gene, covariance_ids) for gene in models],
                _COVARIANCE_COLUMNS,
            ),
            summaries,
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the SQLite file NAME.db and the covariance file NAME.txt.gz."""
        tables = {"weights": self.weights, "extra": self.extra, "model_summaries": self.summaries}
        with (
            open_output(get_covariance_path(path)) as covariance,
            write_atomically(path) as database,
        ):
            try:
                with closing(sqlite3.connect(database)) as connection:
                    for name, table in tables.items():
                        table.to_sql(name, connection, index=False)
                    connection.executescript(_INDEXES)
            except sqlite3.Error as error:
                raise OSError(f"cannot write {path}: {error}") from error
            compression = {"method": "gzip", "mtime": 0, "filename": ""}
            self.covariance.to_csv(covariance, sep=" ", index=False, compression=compression)


def get_covariance_path(database: str | os.PathLike[str]) -> Path:
    if is_stream(database):
        raise ValueError(f"the output must be a file such as models.db, not {database}")
    return Path(os.fspath(database).removesuffix(".db") + ".txt.gz")


def _tabulate_upper_triangle(gene: GeneResult, id_column: str) -> pd.DataFrame:
    assert gene.weights is not None
    assert gene.covariance is not None
    ids = gene.weights[id_column].to_numpy()
    rows, columns = np.triu_indices(len(ids))
    values = gene.summary["gene"], ids[rows], ids[columns], gene.covariance[rows, columns]
    return pd.DataFrame(dict(zip(_COVARIANCE_COLUMNS, values, strict=True)))


def _concatenate_frames(frames: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)
