"""What VCF and BCF share: the header, and the meaning of haploid calls and dosages."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from huberfit._utils.extras import require_extra
from huberfit.genomics.genotypes.block import MISSING, GenotypeBlock
from huberfit.genomics.genotypes.chromosomes import (
    ChromosomeKind,
    ChromosomeSet,
    parse_autosome_count,
)
from huberfit.genomics.genotypes.options import InputOptions
from huberfit.genomics.genotypes.reader import FileReader, VariantSelection
from huberfit.genomics.genotypes.sample_ids import FEMALE, SampleIds, infer_sex
from huberfit.genomics.genotypes.seekable import check_eof_marker
from huberfit.genomics.genotypes.sites import encode_labels

_MAX_HAPLOID_DOSAGE = 1.005  # allows for rounding


class ParsedGenotypes(NamedTuple):
    """The fields of VcfGenotypes in io/vcf_parser.hpp."""

    calls: NDArray[np.int8]
    dosages: NDArray[np.float32]
    is_haploid: NDArray[np.bool_]
    is_ds: NDArray[np.bool_]


class VariantCallReader(FileReader):
    def __init__(self, path: Path, options: InputOptions | None = None) -> None:
        super().__init__(path)
        check_eof_marker(path)
        self._path = path.absolute()  # not resolved: an index may lie beside a link
        with closing(self._open_htslib()) as file:
            try:
                self.sample_ids, header = SampleIds({"IID": list(file.samples)}), file.raw_header
            except UnicodeDecodeError:
                raise ValueError(f"{path} has a sample ID that is not UTF-8 text") from None
        self.n_samples = len(self.sample_ids)
        if not self.n_samples:
            raise ValueError(f"{path} has no samples")
        self.declared_autosome_count = parse_autosome_count(header)
        contigs = re.findall(r"^##contig=<ID=([^,>]+)", header, re.MULTILINE)
        options = options or InputOptions()
        autosome_count = options.chr_set or self.declared_autosome_count
        self.chromosome_set = ChromosomeSet.infer(contigs, autosome_count)  # for the first pass
        self._build_index(options, contigs)
        self.sex = np.zeros(self.n_samples, np.int8)
        # For each kind of chromosome, the samples whose DS runs from 0 to 1 where GT is haploid.
        self._half_scale_samples: dict[ChromosomeKind, NDArray[np.bool_]] = {}
        for kind in (ChromosomeKind.X, ChromosomeKind.Y, ChromosomeKind.MT):
            self._probe_ploidy(kind)

    @abstractmethod
    def _parse_genotypes(self, selection: VariantSelection) -> ParsedGenotypes: ...

    def _decode(self, selection: VariantSelection) -> Iterator[GenotypeBlock]:
        """Use the dosage where a sample has one, and GT elsewhere."""
        calls, dosages, is_haploid, is_ds = self._parse_genotypes(selection)
        if dosages.size:
            names, codes = encode_labels(selection.variants["chrom"])
            for code, kind in enumerate(map(self.chromosome_set.classify, names)):
                if kind in self._half_scale_samples:
                    is_row = (is_ds & (codes == code))[:, None]
                    dosages[is_haploid & is_row & self._half_scale_samples[kind]] *= 2
            np.copyto(dosages, calls, where=np.isnan(dosages))
        values = dosages if dosages.size else calls
        yield GenotypeBlock.from_dosages(selection.variants, values, self.name)

    def _probe_ploidy(self, kind: ChromosomeKind) -> None:
        """Decide the scale of haploid DS, once for the chromosome, and take `sex` from X.

        DS counts the copies of ALT, so it is at most 1 in a haploid sample. Some programs double
        it, which a larger value reveals. A GT of "." is haploid too, unless the sample is diploid
        in most records.
        """
        probes = [self._parse_genotypes(selection) for selection in self._select_probes(kind)]
        if not probes:
            return
        is_called = np.concatenate([probe.calls != MISSING for probe in probes])
        is_haploid = np.concatenate([probe.is_haploid for probe in probes])
        is_ds = np.concatenate([probe.is_ds for probe in probes])[:, None]
        dosages = np.concatenate(
            [p.dosages if p.dosages.size else np.full(p.calls.shape, np.nan, "f4") for p in probes]
        )
        is_diploid = is_called & ~is_haploid
        sex = infer_sex(is_haploid & (is_called | ~np.isnan(dosages)), is_diploid)
        if (dosages[is_haploid & is_ds & (sex != FEMALE)] > _MAX_HAPLOID_DOSAGE).any():
            sex = infer_sex(is_haploid & is_called, is_diploid)
        else:
            self._half_scale_samples[kind] = sex != FEMALE
        if kind is ChromosomeKind.X:
            self.sex = sex

    def _open_htslib(self) -> Any:
        with require_extra("genomics"):
            from cyvcf2 import VCF
            from cyvcf2.cyvcf2 import set_htslib_log_level

        set_htslib_log_level(1)  # errors only; it warns of each contig that a header omits
        try:
            return VCF(str(self._path), gts012=True, strict_gt=True)
        except Exception as error:  # cyvcf2 raises nothing more specific
            raise ValueError(f"{self.name} is not a valid VCF or BCF file: {error}") from None
