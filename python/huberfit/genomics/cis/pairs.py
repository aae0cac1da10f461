"""The table of phenotype-variant pairs: tensorQTL's columns, then additional ones."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from huberfit._utils.output_files import write_atomically
from huberfit.genomics.samples.phenotype_bed import Phenotypes

PARQUET_OPTIONS = {
    "compression": "zstd",
    "use_dictionary": ["phenotype_id", "variant_id", "chrom", "ref", "alt", "effect_allele"],
    # For row-group filtering.
    "write_statistics": ["phenotype_id", "pos", "pval_nominal", "pval_gi"],
}

type Columns = dict[str, NDArray[Any]]


def get_main_effect_columns(records: NDArray[np.void]) -> tuple[Columns, Columns]:
    """Return the test's columns and the fit's, from the records of a Scanner."""
    tests = {
        "pval_nominal": records["p"],
        "slope": records["beta"],
        "slope_se": records["se"],
        "slope_se_wald": records["se_wald"],
        "neg_log10_pval_nominal": records["neg_log10_p"],
        "refitted": records["refitted"].astype(bool),
    }
    return tests, {"tau": records["tau"], "clipped": records["clipped"]}


def build_pair_table(
    phenotype: Phenotypes, variants: pa.Table, tests: Columns, details: Columns
) -> pa.Table:
    """Build one phenotype's rows. `tests` precede the variant's site, and `details` follow it."""
    positions = variants["pos"].to_numpy()
    columns = {
        "phenotype_id": pa.repeat(str(phenotype.ids[0]), len(variants)),
        "variant_id": variants["id"],
        "start_distance": positions - phenotype.starts[0],
        "end_distance": positions - phenotype.ends[0],
        **{name: variants[name] for name in ("af", "ma_samples", "ma_count")},
        **tests,
        **{name: variants[name] for name in ("chrom", "pos", "ref", "alt")},
        "effect_allele": variants["alt"],
        **details,
        **{name: variants[name] for name in ("info", "filter") if name in variants.schema.names},
    }
    return pa.table(columns)


class PairFileWriter:
    """Writes a Parquet file per chromosome into `directory`. Chromosomes arrive one at a time."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._stack = directory, ExitStack()
        self.paths: dict[str, Path] = {}

    def write(self, chromosome: str, pairs: pa.Table) -> None:
        import pyarrow.parquet as pq

        if chromosome not in self.paths:
            self._stack.close()
            path = self.paths[chromosome] = self._directory / f"pairs-{len(self.paths)}.parquet"
            temporary = self._stack.enter_context(write_atomically(path))
            writer = pq.ParquetWriter(temporary, pairs.schema, **PARQUET_OPTIONS)
            self._writer = self._stack.enter_context(writer)
        self._writer.write_table(pairs)

    def __enter__(self) -> PairFileWriter:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)
