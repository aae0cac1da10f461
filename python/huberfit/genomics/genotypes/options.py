"""The options with which `gwas`, `cis_qtl` and `prediction_weights` read their inputs."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from huberfit._tables.files import read_text
from huberfit._utils.output_files import PathLike
from huberfit._utils.validation import check_count, check_number

type IdSource = PathLike | Collection[object] | None


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Filters and format options, named as in plink2.

    Parameters
    ----------
    keep, remove : path or list
        Use only, or leave out, these samples. A string is the path of a file of IDs. In a list,
        a `pathlib.Path` is such a file and any other value is an ID.
    extract, exclude : path or list
        The same for variant IDs.
    chr : str, int or list
        Use only these chromosomes, as in "1-22,X".
    geno : float
        Leave out variants that are missing in a larger fraction of the samples.
    min_info : float
        Leave out variants whose imputation quality (MaCH r²) is lower.
    keep_filtered : bool
        Keep VCF and .pvar records that fail FILTER, and report that column.
    chr_set : int
        The number of autosomes of a non-human species.
    update_sex : path
        A file of sample IDs and SEX, which overrides the genotype files.
    sample : path or list of paths
        The .sample file of all BGEN files, or one for each.
    ref_last : bool
        In BGEN files, REF is the last allele and not the first.
    categorical : str or list of str
        Covariates whose values are labels, even if they are numbers.
    """

    keep: IdSource = None
    remove: IdSource = None
    extract: IdSource = None
    exclude: IdSource = None
    chr: str | int | Iterable[str | int] | None = None
    geno: float | None = None
    min_info: float | None = None
    keep_filtered: bool = False
    chr_set: int | None = None
    update_sex: PathLike | None = None
    sample: PathLike | Sequence[PathLike] | None = None
    ref_last: bool = False
    categorical: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in ("geno", "min_info"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, 1, ends="[]")
        for name in ("keep", "remove", "extract", "exclude", "chr"):
            if isinstance(getattr(self, name), Iterator):  # it is read more than once
                object.__setattr__(self, name, list(getattr(self, name)))
        if self.chr_set is not None:
            check_count("chr_set", self.chr_set)

    def list_non_default_fields(self) -> list[str]:
        """Return the names of the fields that are not at their defaults."""
        return [f.name for f in fields(self) if getattr(self, f.name) is not f.default]

    def list_paths(self) -> list[PathLike]:
        """Return the files that the options name."""
        id_sources = self.keep, self.remove, self.extract, self.exclude
        paths = [path for source in id_sources for path in split_id_source(source)[0]]
        return paths + as_list(self.sample) + as_list(self.update_sex)

    @cached_property
    def extracted_ids(self) -> set[str] | None:
        return None if self.extract is None else _read_variant_ids(self.extract)

    @cached_property
    def excluded_ids(self) -> set[str] | None:
        return None if self.exclude is None else _read_variant_ids(self.exclude)


def as_list(values: Any) -> list[Any]:
    """Wrap a path or a scalar in a list; None is the empty list."""
    if values is None:
        return []
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


def split_id_source(source: IdSource) -> tuple[list[PathLike], list[str]]:
    """Return the files and the literal IDs in an argument such as `keep`."""
    if isinstance(source, str):
        return [source], []
    entries = as_list(source)
    paths: list[PathLike] = [entry for entry in entries if isinstance(entry, os.PathLike)]
    return paths, [str(entry) for entry in entries if not isinstance(entry, os.PathLike)]


def _read_variant_ids(source: IdSource) -> set[str]:
    paths, ids = split_id_source(source)
    return set(ids).union(*(read_text(path).split() for path in paths))
