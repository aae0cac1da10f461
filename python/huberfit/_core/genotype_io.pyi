import numpy as np
from numpy.typing import NDArray

def pack_calls(dosages: NDArray[np.float64 | np.float32 | np.int8]) -> NDArray[np.uint8] | None:
    """Rows in the layout of a .bed file; None unless every value is 0, 1, 2, NaN or −9."""

def sum_dosages(dosages: NDArray[np.floating], mask: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Rows of missing counts, sums and sums of squares, over the samples whose `mask` is 1."""

def decode_bgen_blocks(
    blocks: list[bytes], sample_count: int
) -> tuple[NDArray[np.float32], list[bool]]:
    """A row of dosages for each block, and whether io/bgen_dosages.hpp could decode it."""

def parse_vcf_sites(text: bytes, check_ploidy: bool) -> bytes:
    """A tab-separated line for each record, as described in io/vcf_parser.hpp."""

def parse_vcf_genotypes(
    text: bytes, records: NDArray[np.intp], alleles: NDArray[np.intp], sample_count: int
) -> tuple[NDArray[np.int8], NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_]]:
    """The fields of VcfGenotypes in io/vcf_parser.hpp."""
