"""Dosages from BGEN records.

The `bgen` package decodes any record, but holds the GIL. So the records that imputation pipelines
write are decompressed here and converted in the core, which is twice as fast and uses every thread.
"""

from compression import zstd
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray


def decompress_probabilities(record: bytes, compression: str | None) -> bytes:
    """Return the probability block of a layout 2 record, or b"" if `bgen` must read it."""
    offset = 0
    for _ in ("variant ID", "rsID", "chromosome"):
        offset += 2 + int.from_bytes(record[offset : offset + 2], "little")
    if record[offset + 4 : offset + 6] != b"\2\0":  # the number of alleles, after the position
        return b""
    offset += 6
    for _ in range(2):
        offset += 4 + int.from_bytes(record[offset : offset + 4], "little")
    if compression is None:
        return record[offset + 4 :]
    data = memoryview(record)[offset + 8 :]  # after the compressed and decompressed sizes
    try:
        return zstd.decompress(data) if compression == "zstd" else isal_zlib.decompress(data)
    except isal_zlib.error, zstd.ZstdError:  # type: ignore[misc]
        return b""


def compute_dosages(record: Any, allele: int) -> NDArray[np.float32]:
    """Return the copies of `allele` in a BgenVar, doubled if haploid and NaN above diploid."""
    ploidy, allele_count = record.ploidy, len(record.alleles)
    is_diploid = not np.count_nonzero(ploidy != 2)
    highest = 2 if is_diploid else ploidy.max()
    if allele_count == 2 and highest <= 2:
        dosages = record.alt_dosage
        if not is_diploid:
            dosages *= np.array([np.nan, 2, 1], np.float32)[ploidy]
        return np.asarray(dosages if allele else 2 - dosages)
    probabilities = record.probabilities
    dosages = np.full(len(ploidy), np.nan, np.float32)
    if allele >= allele_count or allele < 0:
        return dosages
    # The columns that hold a copy of the allele. Unphased genotypes are in VCF's order.
    columns = [allele, allele_count + allele]
    if not record.is_phased:
        genotypes = [(low, high) for high in range(allele_count) for low in range(high + 1)]
        columns = [k for k, genotype in enumerate(genotypes) for a in genotype if a == allele]
    dosages[ploidy == 1] = 2 * probabilities[ploidy == 1, allele]
    if highest >= 2:
        dosages[ploidy == 2] = probabilities[ploidy == 2][:, columns].sum(axis=1)
    return dosages
