"""Chromosome names: their equivalent spellings, and which are sex chromosomes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

HUMAN_AUTOSOME_COUNT = 22
# PLINK numbers these after the last autosome, in this order. XY is the pseudoautosomal region.
_NUMBERED_NAMES = ("X", "Y", "XY", "MT")


class ChromosomeKind(Enum):
    AUTOSOME = auto()  # also any unplaced contig
    X = auto()
    PAR = auto()
    Y = auto()
    MT = auto()


_KINDS = {"X": ChromosomeKind.X, "Y": ChromosomeKind.Y, "MT": ChromosomeKind.MT}
_KINDS |= dict.fromkeys(["XY", "PAR1", "PAR2"], ChromosomeKind.PAR)


@dataclass(frozen=True)
class ChromosomeSet:
    """The numbering of a species. With `autosome_count` None, every number is an autosome."""

    autosome_count: int | None = HUMAN_AUTOSOME_COUNT

    @classmethod
    def infer(cls, names: Iterable[object], autosome_count: int | None = None) -> ChromosomeSet:
        """Use `autosome_count`, or else the human numbering unless `names` contradict it."""
        if autosome_count is not None:
            return cls(autosome_count)
        keys = set(map(cls(None).normalise, names))
        conflicts = [("23", "X"), ("23", "Y"), ("23", "MT"), ("24", "Y"), ("26", "MT")]
        is_human = not any(key.isdecimal() and int(key) > 26 for key in keys)
        return cls() if is_human and not any(map(keys.issuperset, conflicts)) else cls(None)

    def normalise(self, name: object) -> str:
        """Return one key for all spellings: chr22 and 22; chrX and 23; chrM and MT."""
        key = str(name).strip().upper().removeprefix("CHR")
        if not key.isdecimal():
            return "MT" if key == "M" else key
        if self.autosome_count is not None and 0 < (code := int(key) - self.autosome_count) <= 4:
            return _NUMBERED_NAMES[code - 1]
        return str(int(key))

    def classify(self, name: object) -> ChromosomeKind:
        return _KINDS.get(self.normalise(name), ChromosomeKind.AUTOSOME)

    def get_coordinate_key(self, name: object) -> str:
        """As `normalise`, but the pseudoautosomal regions map to X, whose positions they use."""
        return "X" if self.classify(name) is ChromosomeKind.PAR else self.normalise(name)

    def parse_list(self, texts: Iterable[object]) -> set[str]:
        """Return the keys in lists such as "1-4, 22, X"."""
        keys = set[str]()
        for token in " ".join(map(str, texts)).replace(",", " ").split():
            ends = re.fullmatch(r"(?:chr)?(\d{1,4})-(?:chr)?(\d{1,4})", token, re.IGNORECASE)
            names = range(int(ends[1]), int(ends[2]) + 1) if ends else [token]
            keys.update(map(self.normalise, names))
        return keys | {"PAR1", "PAR2"} if "XY" in keys else keys


def parse_autosome_count(header: str) -> int | None:
    """Return the count in the ##chrSet line that plink2 writes to .pvar and VCF headers."""
    match = re.search(r"^##chrSet=<.*(?:autosomePairCt|haploidAutosomeCt)=(\d+)", header, re.M)
    return int(match[1]) if match else None
