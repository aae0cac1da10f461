"""Genotypes from PLINK, VCF, BCF or BGEN files or from memory, read in blocks of variants."""

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from huberfit._utils.output_files import PathLike
from huberfit.genomics.genotypes.base import Genotypes
from huberfit.genomics.genotypes.block import GenotypeBlock
from huberfit.genomics.genotypes.chromosomes import (
    ChromosomeKind,
    ChromosomeSet,
)
from huberfit.genomics.genotypes.dataset import GenotypeDataset
from huberfit.genomics.genotypes.options import InputOptions, as_list
from huberfit.genomics.genotypes.reader import GenotypeReader

__all__ = [
    "ChromosomeKind",
    "ChromosomeSet",
    "GenotypeBlock",
    "Genotypes",
    "InputOptions",
    "is_path_list",
    "open_genotypes",
]

# The module and class that read each suffix. A prefix is completed with the first that exists.
_READERS = {
    ".pgen": ("plink", "PgenGenotypes"),
    ".bed": ("plink", "BedGenotypes"),
    ".bgen": ("bgen", "BgenGenotypes"),
    ".bcf": ("bcf", "BcfGenotypes"),
    **dict.fromkeys([".vcf", ".vcf.gz", ".vcf.bgz"], ("vcf", "VcfGenotypes")),
}
_COMPANION_SUFFIXES = {".bim": ".bed", ".fam": ".bed", ".pvar": ".pgen", ".psam": ".pgen"}


def open_genotypes(
    source: Any, variants: Any = None, options: InputOptions | None = None, **filters: Any
) -> Genotypes:
    """Open genotypes for reading in blocks. Each ALT allele is a variant, and is counted.

    Parameters
    ----------
    source : path, list of paths, pandas.DataFrame or array
        A PLINK prefix, or a .bed, .pgen, VCF, BCF or BGEN file; several are read in turn. Or
        dosages from 0 to 2, variants × samples, with NaN or −9 where missing; a data frame has
        variant IDs as its index and sample IDs as columns.
    variants : pandas.DataFrame, optional
        For dosages in memory: a row per variant, with chrom and pos, and perhaps id, ref and alt.
    options : InputOptions, optional
    **filters
        Fields of `InputOptions`, such as `keep`, `extract`, `chr` or `geno`.
    """
    options = replace(options or InputOptions(), **filters)
    if isinstance(source, Genotypes):
        if given := [name for name in options.list_non_default_fields() if name != "categorical"]:
            raise ValueError(f"the genotypes are already open; pass {given[0]} to open_genotypes")
        return source
    if not is_path_list(source):
        from huberfit.genomics.genotypes.memory import MemoryGenotypes

        return GenotypeDataset([MemoryGenotypes(source, variants, options)], options)
    if variants is not None:
        raise ValueError(f"`variants` is for dosages in memory; {source} lists its variants")
    files = [_find_file(path) for path in as_list(source)]
    if len({path.resolve() for path, _ in files}) < len(files):
        raise ValueError(f"a genotype file is given more than once in {source}")
    bgen_paths = [path for path, suffix in files if suffix == ".bgen"]
    sample_paths = as_list(options.sample)
    if len(sample_paths) == 1 and bgen_paths:
        sample_paths *= len(bgen_paths)
    if sample_paths and len(sample_paths) != len(bgen_paths):
        raise ValueError(f"{len(sample_paths)} .sample files for {len(bgen_paths)} BGEN files")
    sample_path_of = dict(zip(bgen_paths, sample_paths, strict=False))
    readers = []
    for path, suffix in files:
        module, name = _READERS[suffix]
        reader_class = getattr(import_module(f"{__name__}.{module}"), name)
        extra_arguments = [sample_path_of[path]] if path in sample_path_of else []
        reader: GenotypeReader = reader_class(path, options, *extra_arguments)
        readers.append(reader)
    return GenotypeDataset(readers, options)


def is_path_list(source: object) -> bool:
    """Whether `source` is a path, or a non-empty list or tuple of paths."""
    entries = source if isinstance(source, list | tuple) else [source]
    return bool(entries) and all(isinstance(entry, str | os.PathLike) for entry in entries)


def _find_file(source: PathLike) -> tuple[Path, str]:
    """Return the genotype file that `source` names, and its key in `_READERS`."""
    path = Path(source)
    if path.suffix in _COMPANION_SUFFIXES:
        path = path.with_suffix(_COMPANION_SUFFIXES[path.suffix])
    candidates = [(path, suffix) for suffix in _READERS if path.name.lower().endswith(suffix)]
    candidates = candidates or [(Path(f"{path}{suffix}"), suffix) for suffix in (".pgen", ".bed")]
    for candidate in candidates:
        if candidate[0].is_file():
            return candidate
    raise FileNotFoundError(
        f"no genotypes at {source}: there is no {' or '.join(str(p) for p, _ in candidates)}. "
        f"Give a PLINK prefix, or a file that ends in {', '.join(_READERS)}"
    )
