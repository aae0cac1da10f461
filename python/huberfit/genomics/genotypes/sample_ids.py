"""Sample IDs of up to three parts, as in PLINK, and the text files that list them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from huberfit._tables.files import read_text
from huberfit._utils.output_files import PathLike

ID_PARTS = ("FID", "IID", "SID")
UNKNOWN_SEX, MALE, FEMALE = 0, 1, 2
_SEX_CODES = {"1": MALE, "M": MALE, "MALE": MALE, "2": FEMALE, "F": FEMALE, "FEMALE": FEMALE}


@dataclass(frozen=True)
class SampleIds:
    """`parts` maps IID, and FID and SID where present, to a value for each sample."""

    parts: dict[str, list[str]]

    @classmethod
    def from_columns(cls, columns: Mapping[str, list[str]]) -> SampleIds:
        """An FID or SID that is 0 throughout is absent: PLINK writes 0 for a missing part."""
        present = [part for part in ID_PARTS if part in columns]
        return cls({p: columns[p] for p in present if p == "IID" or set(columns[p]) - {"0", ""}})

    def __len__(self) -> int:
        return len(self.parts["IID"])

    def get_keys(self, *others: SampleIds) -> list[str]:
        """Join the parts that all `others` have too, so that equal keys are the same sample."""
        shared = [v for part, v in self.parts.items() if all(part in o.parts for o in others)]
        return shared[0] if len(shared) == 1 else list(map(" ".join, zip(*shared, strict=True)))

    def find_rows(self, other: SampleIds, source: object) -> NDArray[np.intp]:
        """Return the row here of each sample in `other`, or −1. `source` names these IDs."""
        keys, other_keys = self.get_keys(other), other.get_keys(self)
        rows = {key: row for row, key in enumerate(keys)}
        if len(rows) < len(keys):
            counts = Counter(keys)
            if ambiguous := next((key for key in other_keys if counts[key] > 1), None):
                raise ValueError(
                    f"{source} repeats the sample ID {ambiguous!r}; to tell such samples apart, "
                    "every input needs the columns FID or SID"
                )
        return np.array([rows.get(key, -1) for key in other_keys], dtype=np.intp)

    def mark_members(self, other: SampleIds) -> NDArray[np.bool_]:
        """Return the mask of these samples that are in `other`."""
        members = set(other.get_keys(self))
        return np.array([key in members for key in self.get_keys(other)], dtype=np.bool_)


def parse_sex(codes: Sequence[str]) -> NDArray[np.int8]:
    return np.array([_SEX_CODES.get(code.upper(), UNKNOWN_SEX) for code in codes], np.int8)


def infer_sex(is_haploid: NDArray[np.bool_], is_diploid: NDArray[np.bool_]) -> NDArray[np.int8]:
    """Assign each sample the sex of most of its calls on X (variants × samples).

    Variants without any haploid call may be pseudoautosomal or coded as diploid, and are ignored.
    """
    informative = is_haploid.any(axis=1)
    balance = is_haploid[informative].sum(axis=0) - is_diploid[informative].sum(axis=0)
    return np.select([balance > 0, balance < 0], [MALE, FEMALE], UNKNOWN_SEX).astype(np.int8)


def read_sample_file(path: PathLike, default_names: Sequence[str]) -> dict[str, list[str]]:
    """Read the ID and SEX columns of a PLINK sample file, such as .fam, .psam or a --keep list.

    Without a header the columns are `default_names`, or IID if there is only one.
    """
    names, rows = list[str](), list[list[str]]()
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        fields = line.split()
        header = [] if rows else line.upper().removeprefix("#").replace('"', "").split()
        if header and header[0] in ("FID", "IID") and "IID" in header:
            names = header
        elif fields and line[0] != "#":
            names = names or (["IID"] if len(fields) == 1 else list(default_names[: len(fields)]))
            if len(fields) < len(names):
                raise ValueError(f"{path}, line {line_number}: too few fields in {line[:60]!r}")
            rows.append(fields)
    return {
        name: [fields[index] for fields in rows]
        for index, name in enumerate(names or ["IID"])
        if name in (*ID_PARTS, "SEX")
    }
