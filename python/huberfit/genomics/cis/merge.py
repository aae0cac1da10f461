"""`merge_cis_qtl`: joins the outputs of runs on different regions."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from huberfit._tables import write_table
from huberfit._utils.output_files import PathLike, check_output
from huberfit._utils.validation import check_number, format_name_list
from huberfit.genomics.cis.genes import GENES, INTERACTIONS, SIGNALS, add_qvalues, get_gene_key
from huberfit.genomics.cis.outputs import (
    concatenate_gene_tables,
    concatenate_pair_files,
    find_pair_files,
    get_pairs_path,
    get_settings_path,
    get_table_path,
    parse_prefix,
    read_gene_table,
)
from huberfit.genomics.genotypes.options import as_list

_OUTPUT_SUFFIX = re.compile(r"\.cis_\w+\.(txt\.gz|json|[^/]+\.parquet)$")


def merge_cis_qtl(
    prefixes: Sequence[PathLike], out: PathLike, *, fdr: float = 0.05, qvalue_lambda: float = 0.5
) -> pd.DataFrame | None:
    """Join the shards of `cis_qtl`, and recompute the q-values over all their genes.

    Parameters
    ----------
    prefixes : list of paths
        Each shard's `out`, or the name of one of its files.
    out : path
        The prefix of the joined gene tables and pair files.
    fdr, qvalue_lambda : float
        As for `cis_qtl`.

    Returns
    -------
    pandas.DataFrame or None
        The table of genes, or else that of interactions or of independent signals. None if the
        shards have only pairs.
    """
    check_number("fdr", fdr, 0, 1, ends="()")
    check_number("qvalue_lambda", qvalue_lambda, 0, 1)
    target = parse_prefix(out)
    shards = list(dict.fromkeys(_OUTPUT_SUFFIX.sub("", str(path)) for path in as_list(prefixes)))
    table_paths = {
        name: paths
        for name in (GENES, INTERACTIONS, SIGNALS)
        if any(map(Path.exists, paths := [get_table_path(shard, name) for shard in shards]))
    }
    pair_paths = defaultdict(list)
    for shard in shards:
        for chromosome, path in find_pair_files(shard).items():
            pair_paths[chromosome].append(path)
    absent = [str(path) for paths in table_paths.values() for path in paths if not path.exists()]
    absent += [f"{shard}.cis_*" for shard in shards if not (table_paths or find_pair_files(shard))]
    if not shards:
        raise ValueError("`prefixes` is empty")
    if absent:
        others = f", nor {len(absent) - 1} more" if absent[1:] else ""
        raise FileNotFoundError(f"the shards are incomplete: there is no {absent[0]}{others}")
    for name, paths in table_paths.items():
        check_output(get_table_path(target, name), paths)
    for chromosome, paths in pair_paths.items():
        check_output(get_pairs_path(target, chromosome), paths)

    tables = {name: _merge_tables(paths) for name, paths in table_paths.items()}
    get_settings_path(target).unlink(missing_ok=True)
    for chromosome, paths in pair_paths.items():
        concatenate_pair_files(paths, get_pairs_path(target, chromosome))
    for name, genes in tables.items():
        add_qvalues(name, genes, fdr, qvalue_lambda)
        write_table(genes, get_table_path(target, name))
    return next(iter(tables.values()), None)


def _merge_tables(paths: list[Path]) -> pd.DataFrame:
    """A gene that several shards have is taken from the last."""
    tables, seen, repeated = list(map(read_gene_table, paths)), set[str](), list[str]()
    for index, (path, genes) in reversed(list(enumerate(zip(paths, tables, strict=True)))):
        if different := set(genes.columns).symmetric_difference(tables[-1].columns):
            raise ValueError(
                f"{path} and {paths[-1]} come from runs with different options: only one has the "
                f"columns {format_name_list(sorted(different))}"
            )
        if "pval_nominal_threshold" in genes and "df" not in genes:
            raise ValueError(f"{path} lacks the column 'df'; map that shard again")
        ids = genes[get_gene_key(genes)]
        repeated += ids[ids.isin(seen)].tolist()
        tables[index] = genes[~ids.isin(seen)]
        seen.update(ids)
    if repeated:
        names = format_name_list(list(dict.fromkeys(repeated)))
        warnings.warn(f"the shards overlap; {names} are counted once", stacklevel=3)
    return concatenate_gene_tables(tables)
