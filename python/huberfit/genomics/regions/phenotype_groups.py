"""Phenotype groups, such as the introns of a gene, which get one test each."""

import os
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from huberfit._tables import Table, read_table
from huberfit._utils.validation import format_name_list
from huberfit.genomics.samples.phenotype_bed import Phenotypes

_NO_GROUP = ["", "."]


def assign_groups(phenotypes: Phenotypes, table: Table, source: Any) -> Phenotypes:
    """Set `groups` from `source`. None takes QTLtools' column of `table`, and False no groups."""
    if source is False:
        return replace(phenotypes, groups=None)
    if source is None:
        return replace(phenotypes, groups=_get_group_column(phenotypes, table))
    group_of = _read_groups(source)
    if absent := [name for name in phenotypes.ids.tolist() if not group_of.get(name)]:
        raise ValueError(f"`groups` has no group for the phenotypes {format_name_list(absent)}")
    labels = np.array([group_of[name] for name in phenotypes.ids.tolist()])
    if scattered := _find_scattered_groups(labels, phenotypes.chromosomes):
        raise ValueError(f"the groups {format_name_list(scattered)} span several chromosomes")
    return replace(phenotypes, groups=labels)


def get_group_labels(phenotypes: Phenotypes) -> NDArray[np.str_]:
    """Return each phenotype's group ID, or without groups its own ID."""
    return phenotypes.ids if phenotypes.groups is None else phenotypes.groups


def list_group_members(phenotypes: Phenotypes) -> list[NDArray[np.intp]]:
    """Return each group's rows, in order of appearance. Without groups, each row is one."""
    members = defaultdict(list)
    for row, label in enumerate(get_group_labels(phenotypes).tolist()):
        members[label].append(row)
    return [np.array(rows) for rows in members.values()]


def get_group_starts(phenotypes: Phenotypes) -> NDArray[np.int64]:
    """Return, for each phenotype, the smallest start position in its group."""
    starts = phenotypes.starts.copy()
    for rows in [] if phenotypes.groups is None else list_group_members(phenotypes):
        starts[rows] = starts[rows].min()
    return starts


def _get_group_column(phenotypes: Phenotypes, table: Table) -> NDArray[np.str_] | None:
    """QTLtools' fifth column, unless it is a length or a score or gives no group two members."""
    if phenotypes.groups is None or table.find_column("length", "score") in table.columns[4:5]:
        return None
    labels = np.where(np.isin(phenotypes.groups, _NO_GROUP), phenotypes.ids, phenotypes.groups)
    if len(set(labels.tolist())) == len(labels):
        return None
    if scattered := _find_scattered_groups(labels, phenotypes.chromosomes):
        warnings.warn(
            f"{table.source}: the fifth column is not used as groups, because its values "
            f"{format_name_list(scattered)} span several chromosomes; --groups gives groups",
            stacklevel=2,
        )
        return None
    return labels


def _find_scattered_groups(labels: NDArray[np.str_], chromosomes: NDArray[np.str_]) -> list[str]:
    locations = np.array(list(set(zip(labels.tolist(), chromosomes.tolist(), strict=True))))
    names, counts = np.unique(locations[:, 0], return_counts=True)
    return list(names[counts > 1].tolist())


def _read_groups(source: Any) -> dict[str, str]:
    """Read tensorQTL's file, which has no header, a data frame, a Series or a mapping."""
    if isinstance(source, Mapping) or np.ndim(source) == 1:
        return {str(name): str(group) for name, group in source.items() if group == group}
    # A header, if the file has one, becomes an entry that matches no phenotype.
    names = ["phenotype_id", "group_id"] if isinstance(source, str | os.PathLike) else None
    table = read_table(source, "the groups", name_columns=lambda _: names)
    if len(table.columns) != 2:
        raise ValueError(f"{table.source} must have two columns: phenotype ID and group ID")
    ids, groups = table.columns
    return dict(zip(table.parse_ids(ids), table.get_text(groups), strict=True))
