"""The groups of markers that the model leaves out in turn: chromosomes, or segments of one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MAX_GROUPS = 31  # further contigs share groups
_SEGMENT_COUNT = 10
_DOMINANT_FRACTION = 0.9  # a chromosome with this fraction of the markers is split into segments


class Partition(NamedTuple):
    groups: dict[str, int]  # of each chromosome; for the segmented one, that of its first segment
    segmented: str | None = None
    boundaries: Sequence[int] = ()  # the coordinates at which its later segments start
    uses_indices: bool = False  # as coordinates, because the variants have no positions

    def assign_groups(
        self, chromosome: str, positions: NDArray[np.int64], indices: NDArray[np.int64]
    ) -> NDArray[np.intp]:
        """The group to leave out for each variant; −1 if the model has no marker near it."""
        groups = np.full(len(positions), self.groups.get(chromosome, -1))
        if chromosome == self.segmented:
            coordinates = indices if self.uses_indices else positions
            groups += np.searchsorted(self.boundaries, coordinates, "right")
        return groups


def partition_markers(
    names: Sequence[str],
    chromosomes: NDArray[np.intp],
    positions: NDArray[np.int64],
    indices: NDArray[np.int64],
) -> tuple[Partition, NDArray[np.intp], list[NDArray[np.intp]]]:
    """The partition, each marker's group, and the markers to leave out for each group and, last,
    for none. `chromosomes` index `names`."""
    counts = np.bincount(chromosomes, minlength=len(names))
    dominant = (
        int(counts.argmax()) if counts.max(initial=0) > _DOMINANT_FRACTION * counts.sum() else -1
    )
    others = [code for code in np.flatnonzero(counts).tolist() if code != dominant]
    group_of = np.full(len(names), -1)
    group_of[others] = np.arange(len(others))
    if len(others) > _MAX_GROUPS:
        starts = counts[others].cumsum() - counts[others]
        shared = starts * _MAX_GROUPS // counts[others].sum()
        group_of[others] = np.unique(shared, return_inverse=True)[1]
    groups = group_of[chromosomes]
    excluded = [np.flatnonzero(groups == group) for group in range(group_of.max(initial=-1) + 1)]
    partition = Partition({names[code]: int(group_of[code]) for code in others})
    if dominant >= 0:
        members = np.flatnonzero(chromosomes == dominant)
        uses_indices = not np.ptp(positions[members])
        coordinates = indices if uses_indices else positions
        members = members[np.argsort(coordinates[members], kind="stable")]
        size = len(members) / _SEGMENT_COUNT
        boundaries = coordinates[members[(size * np.arange(1, _SEGMENT_COUNT)).astype(int)]]
        name = names[dominant]
        partition = Partition(
            partition.groups | {name: len(excluded)}, name, boundaries.tolist(), uses_indices
        )
        groups[members] = partition.assign_groups(name, positions[members], indices[members])
        # Half a segment on each side goes too, or its markers would absorb effects near the edges.
        for segment in range(_SEGMENT_COUNT):
            first, last = max(int((segment - 0.5) * size), 0), int((segment + 1.5) * size)
            excluded.append(np.sort(members[first:last]))
    return partition, groups, [*excluded, np.empty(0, np.intp)]
