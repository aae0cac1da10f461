import gzip
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gwas.files import (
    convert_vcf,
    draw_random_calls,
    run_program,
    write_bed,
    write_bgen,
    write_pgen,
    write_vcf,
    write_vcf_records,
)
from huberfit.genomics.genotypes import ChromosomeSet, open_genotypes

CALLS = draw_random_calls(700, 37, missing=0.05)
NAN = np.nan


def convert_to_bcf(path):
    return convert_vcf(path, ".bcf", index=False)


def convert_to_indexed_bcf(path):
    return convert_vcf(path, ".bcf")


def compress_with_gzip(path):
    out = path.with_suffix(".vcf.gz")
    out.write_bytes(gzip.compress(path.read_bytes(), 1))
    return out


def read_all_genotypes(source, **filters):
    genotypes = open_genotypes(source, **filters)
    return genotypes.read(range(len(genotypes)))


WRITERS = {
    "bed": write_bed,
    "pgen": write_pgen,
    "vcf": write_vcf,
    "gzip": lambda prefix, calls: compress_with_gzip(write_vcf(prefix, calls)),
    "bgzip": lambda prefix, calls: convert_vcf(write_vcf(prefix, calls), ".vcf.gz"),
    "bcf, no index": lambda prefix, calls: convert_to_bcf(write_vcf(prefix, calls)),
    "bcf": lambda prefix, calls: convert_to_indexed_bcf(write_vcf(prefix, calls)),
    "bgen 1.3": write_bgen,
    "bgen 1.2, no index": partial(write_bgen, index=False, compression="zlib"),
}
VCF_CONVERTERS = pytest.mark.parametrize("convert", [str, convert_to_bcf, convert_to_indexed_bcf])


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_calls_that_were_written(tmp_path, kind):
    opened = open_genotypes(WRITERS[kind](tmp_path / "g.v1", CALLS))
    genotypes = pickle.loads(pickle.dumps(opened))
    assert genotypes.samples == [f"{i:03}" for i in range(37)]
    assert_array_equal(genotypes.read(range(len(genotypes))).dosages(), CALLS)

    rows, samples = np.array([699, 3, 255, 256, 3]), np.array([36, 0, 5])
    block = genotypes.read(rows)
    assert_array_equal(block.dosages(samples), CALLS[rows][:, samples])
    assert block.variants.to_pandas().iloc[0, :5].tolist() == ["22", 7000, "rs699", "A", "G"]
    assert genotypes.variants()["id"].tolist() == [f"rs{i}" for i in range(700)]
    assert_array_equal(genotypes.locate("chr22", 2560, 2580), [255, 256, 257])
    assert len(genotypes.read(genotypes.locate("21", 0, 10**9))) == 0


@pytest.mark.parametrize("write", [write_pgen, write_vcf, write_bgen])
def test_dosages_take_precedence_over_calls(tmp_path, write):
    dosages = np.abs(CALLS - 0.125)
    assert_allclose(
        read_all_genotypes(write(tmp_path / "g", dosages)).dosages(), dosages, atol=2e-5
    )


def test_multiallelic_sites_give_a_variant_per_alt_allele(tmp_path):
    records = [
        "22 5 a A G,T . . . GT 1/1 0/0 ./1 1|2 0/2 2/2",
        "22 6 b A G . . . GT 1/1 0/0 ./1 1|1 0/1 ./.",
        "X 7 c A G,T,C . . . GT 3 0 . 1|2 0/3 2/2",
    ]
    path = write_vcf_records(tmp_path / "g.vcf", records, 6)
    expected = [[2, 0, NAN, 1, 0, 0], [0, 0, NAN, 1, 1, 2], [2, 0, NAN, 2, 1, NAN]]
    expected += [[0, 0, NAN, 1, 0, 0], [0, 0, NAN, 1, 0, 2], [2, 0, NAN, 0, 1, 0]]
    options = ["--vcf-half-call", "m", "--make-pgen", "vzs", "--out", tmp_path / "p"]
    run_program("plink2", "--vcf", path, *options)
    for source in [path, convert_to_bcf(path), tmp_path / "p"]:
        block = read_all_genotypes(source)
        assert_array_equal(block.dosages(), expected)
        assert block.variants["alt"].to_pylist() == [*"GTGGTC"]
        assert block.variants["id"].to_pylist() == [*"aabccc"]
        assert_array_equal(open_genotypes(source).read([5, 1]).dosages(), expected[5::-4])


@pytest.mark.parametrize(
    ("layout", "compression", "bit_depth"),
    [(2, None, 8), (2, "zlib", 8), (2, "zstd", 16), (2, "zlib", 11), (1, "zlib", 16)],
)
def test_bgen_dosages_equal_those_of_the_bgen_package(tmp_path, layout, compression, bit_depth):
    from bgen import BgenReader, BgenWriter

    path, probabilities = tmp_path / "g.bgen", np.random.default_rng(0).dirichlet([1] * 3, (9, 37))
    probabilities[:, 5] = NAN
    with BgenWriter(path, 37, list(map(str, range(37))), compression, layout) as writer:
        for k, values in enumerate(probabilities):
            writer.add_variant("v", f"rs{k}", "1", k, ["AT", "G"], values, bit_depth=bit_depth)
    with BgenReader(path) as reader:
        expected = np.array([record.alt_dosage for record in reader])
    assert_allclose(read_all_genotypes(path).dosages(), expected, atol=1e-6)
    assert_allclose(read_all_genotypes(path, ref_last=True).dosages(), 2 - expected, atol=1e-6)


def test_pvar_may_list_an_allele_that_no_sample_has(tmp_path):
    path, pvar = write_pgen(tmp_path / "g", CALLS[:1]), tmp_path / "g.pvar"
    pvar.write_text(pvar.read_text().replace("\tG", "\tG,T"))
    assert_array_equal(read_all_genotypes(path).dosages(), [CALLS[0], 0 * CALLS[0]])


@pytest.mark.parametrize("is_phased", [False, True])
def test_bgen_decodes_multiallelic_and_haploid_probabilities(tmp_path, is_phased):
    from bgen import BgenWriter

    # The genotypes are G/T, haploid T, and A/A or A/G with equal probability.
    unphased = [[0, 0, 0, 0, 1, 0], [0, 0, 1, NAN, NAN, NAN], [0.5, 0.5, 0, 0, 0, 0]]
    phased = [[0, 1, 0, 0, 0, 1], [0, 0, 1, NAN, NAN, NAN], [1, 0, 0, 0.5, 0.5, 0]]
    biallelic = [[0, 1, 1, 0], [0, 1, NAN, NAN], [1, 0, 1, 0]]
    biallelic = biallelic if is_phased else [[0, 1, 0], [0, 1, NAN], [1, 0, 0]]
    layout = {"ploidy": np.array([2, 1, 2], np.uint8), "phased": is_phased, "bit_depth": 16}
    with BgenWriter(tmp_path / "g.bgen", 3, ["a", "b", "c"]) as writer:
        values = np.array(phased if is_phased else unphased)
        writer.add_variant("v", ".", "X", 5, [*"AGT"], values, **layout)
        writer.add_variant("w", "rs2", "X", 6, [*"AG"], np.array(biallelic), **layout)
    block = read_all_genotypes(tmp_path / "g.bgen")
    assert_allclose(block.dosages(), [[1, 0, 0.5], [1, 2, 0], [1, 2, 0]], atol=1e-4)
    assert block.variants["id"].to_pylist() == ["v", "v", "rs2"]
    assert open_genotypes(tmp_path / "g.bgen").sex.tolist() == [2, 1, 2]
    block = read_all_genotypes(tmp_path / "g.bgen", ref_last=True)
    assert_allclose(block.dosages(), [[0, 0, 1.5], [1, 0, 0.5], [1, 0, 2]], atol=1e-4)
    assert [block.variants[name].to_pylist() for name in ("ref", "alt")] == [[*"TTG"], [*"AGA"]]


def make_random_record(position, rng):
    """Return a record of six samples in any form that VCF allows, and each ALT's dosages."""
    keys = rng.choice(["GT", "GT", "GT:DP", "GT:DS", "GT:DP:DS:XX", "DS", "DP:DS"]).split(":")
    alt_count = rng.choice([1, 1, 2, 11])
    spellings = ["0", "0.25", "5e-2", "0.0625", "1.25E-1", ".", ".125"]
    columns, expected = [], np.full((alt_count, 6), NAN)
    for sample in range(6):
        alleles = rng.choice(["0", "0", "1", ".", str(alt_count)], 1 + (rng.random() < 0.9))
        dosages = rng.choice(spellings, alt_count)
        fields = {"GT": rng.choice(["/", "|"]).join(alleles), "DS": ",".join(dosages)}
        written = keys if rng.random() < 0.8 else keys[: rng.integers(len(keys)) + 1]
        columns.append(":".join(fields.get(key, "7/1/2") for key in written))
        for alt in range(alt_count):
            if "DS" in written and dosages[alt] != ".":
                expected[alt, sample] = float(dosages[alt])
            elif "GT" in written and "." not in alleles:
                expected[alt, sample] = 2 * np.mean(alleles == str(alt + 1))
    alts = ",".join("G" * (k + 1) for k in range(alt_count))
    return f"22 {position} . A {alts} . . . {':'.join(keys)} {' '.join(columns)}", expected


@VCF_CONVERTERS
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_valid_form_of_vcf_record_is_read(tmp_path, convert, newline):
    rng = np.random.default_rng(0)
    records, expected = zip(*(make_random_record(k + 1, rng) for k in range(300)), strict=True)
    path = write_vcf_records(tmp_path / "g.vcf", records, 6)
    path.write_text(path.read_text(), newline=newline)
    assert_allclose(read_all_genotypes(convert(path)).dosages(), np.vstack(expected), rtol=1e-6)


@VCF_CONVERTERS
def test_dosages_come_from_hds_or_gp_without_ds(tmp_path, convert):
    records = [
        "22 1 . A G . . . GT:HDS 0|1:0.25,0.5 1:0.75 1|1",
        "22 2 . A G . . . GP 0.5,0.25,0.25 0.25,0.75 .",
        "22 3 . A G,T . . . GT:GP 1/2:0,0,0.25,0,0.75,0 0:0.5,0,0.5 ./.:0,0,0,0,0,0",
        "22 4 . A G . . . GT:GP 0/1:30,0,40 1/1:90,20,0 0/0:0,10,70",  # Phred-scaled
    ]
    expected = [[0.75, 1.5, 2], [0.75, 1.5, NAN], [1.25, 0, NAN], [0.75, 1, NAN], [1, 2, 0]]
    path = write_vcf_records(tmp_path / "g.vcf", records, 3)
    assert_array_equal(read_all_genotypes(convert(path)).dosages(), expected)


@VCF_CONVERTERS
def test_unusable_records_are_skipped_and_counted(tmp_path, convert):
    records = [
        "22 1 . A G . . . . . .",
        "22 2 . A G . . . DP 3 4",
        "22 3 . A G . . . GT 0/1/1 0/0",
        "22 4 failed A G . q10 . GT 0/0 0/1",
        "22 5 passed A G . PASS . GT 0/1 1/1",
    ]
    header = ['##FILTER=<ID=q10,Description="">']
    path = convert(write_vcf_records(tmp_path / "g.vcf", records, 2, header))
    with pytest.warns(UserWarning, match="2 without GT.*; 1 with calls of more.*; 1 that fail"):
        assert_array_equal(read_all_genotypes(path).dosages(), [[1, 2]])
    with pytest.warns(UserWarning, match="more than two alleles$"):
        assert read_all_genotypes(path, keep_filtered=True).variants["filter"].to_pylist() == [
            "q10",
            "PASS",
        ]


def test_indexed_bcf_skips_position_zero(tmp_path):
    records = ["22 0 . A G . . . GT 0/0 0/1", "22 1 . A G . . . GT 0/1 1/1"]
    path = convert_to_indexed_bcf(write_vcf_records(tmp_path / "g.vcf", records, 2))
    with pytest.warns(UserWarning, match="1 at position 0"):
        assert_array_equal(read_all_genotypes(path).dosages(), [[1, 2]])


def test_phase_may_precede_the_first_allele(tmp_path):
    path = write_vcf_records(tmp_path / "g.vcf", ["22 5 . A G . . . GT |0|1 /1/1 |1 /./0", ""], 4)
    assert_array_equal(read_all_genotypes(path).dosages(), [[1, 2, 2, NAN]])


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ("GT 0/0 0/1", "too few sample columns"),
        ("GT 0/0 0/1 1/1 0/0", "too many sample columns"),
        ("GT 0/0 A/G 1/1", "a malformed GT"),
        ("GT 0/0 0/ 1/1", "a malformed GT"),
        ("GT 0/0 0/2 1/1", "a GT allele that is not in ALT"),
        ("DS 0.5 1x 1", "a malformed DS"),
        ("DS 0.5 1,1 1", "a DS that does not have one value for each"),
        ("GP 0,0,0,1 . .", "a GP that does not have one value for each"),
    ],
)
def test_error_names_the_malformed_vcf_record(tmp_path, columns, problem):
    path = write_vcf_records(tmp_path / "g.vcf", [f"22 5 . A G . . . {columns}"], 3)
    with pytest.raises(ValueError, match=f"g.vcf .*22:5 has {problem}"):
        open_genotypes(path).read(range(1))


@pytest.mark.parametrize("kind", ["vcf", "gzip", "bgzip"])
def test_long_vcf_supports_random_access(tmp_path, kind):
    calls = draw_random_calls(1500, 600, missing=0.01)
    genotypes = open_genotypes(WRITERS[kind](tmp_path / "g", calls))
    for span in [range(1499, 1500), range(400, 1400), range(0, 1500, 300)]:
        assert_array_equal(genotypes.read(span).dosages(), calls[span])


def test_plink_text_accepts_spaces_blank_lines_and_crlf(tmp_path):
    path = write_bed(tmp_path / "g", CALLS)
    expected = open_genotypes(path).variants()
    for text in [tmp_path / "g.bim", tmp_path / "g.fam"]:
        text.write_bytes(text.read_bytes().replace(b"\t", b"  ").replace(b"\n", b"\r\n \r\n "))
    pd.testing.assert_frame_equal(open_genotypes(path).variants(), expected)


@pytest.mark.parametrize("kind", WRITERS)
def test_truncated_file_is_rejected(tmp_path, kind):
    path = WRITERS[kind](tmp_path / "g", CALLS)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="truncated"):
        open_genotypes(path)


def test_vcf_truncated_before_compression_is_rejected(tmp_path):
    path = write_vcf(tmp_path / "g", CALLS)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(ValueError, match="truncated"):
        open_genotypes(compress_with_gzip(path))


@pytest.mark.parametrize("suffix", [".bim", ".fam", ".pvar", ".psam"])
def test_missing_line_in_plink_text_is_rejected(tmp_path, suffix):
    write = write_bed if suffix in (".bim", ".fam") else write_pgen
    path = write(tmp_path / "g", draw_random_calls(50, 39))
    text = path.with_suffix(suffix)
    text.write_text("".join(text.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(ValueError, match="does not belong with"):
        open_genotypes(path)


@pytest.mark.parametrize("samples", [37, 38, 39, 40])
def test_extra_fam_line_never_shifts_the_samples(tmp_path, samples):
    path = write_bed(tmp_path / "g", draw_random_calls(70, samples))
    fam, ids = path.with_suffix(".fam"), open_genotypes(path).samples
    lines = fam.read_text()
    fam.write_text("FID IID PAT MAT SEX PHENO\n" + lines)
    assert open_genotypes(path).samples == ids
    fam.write_text("0 extra 0 0 0 -9\n" + lines)
    with pytest.raises(ValueError, match="does not belong with"):
        open_genotypes(path)


@VCF_CONVERTERS
@pytest.mark.parametrize("scale", [1, 2])
def test_haploid_dosage_scale_is_decided_once_per_chromosome(tmp_path, convert, scale):
    records = [
        f"X 5 . A G . . . GT:DS 1:{0.875 * scale} 0/1:0.75 .:{0.5 * scale} 0/0:0",
        f"X 6 . A G . . . GT:DS 0:{0.125 * scale} 0/1:0.75 0:{0.25 * scale} 0/1:1",
        f"X 7 . A G . . . GT:DS 0:0 0/0:0 .:{0.25 * scale} .:0.5",
    ]
    path = convert(write_vcf_records(tmp_path / "g.vcf", records, 4))
    expected = [[1.75, 0.75, 1, 0], [0.25, 0.75, 0.5, 1], [0, 0, 0.5, 0.5]]
    assert_array_equal(read_all_genotypes(path).dosages(), expected)
    assert open_genotypes(path).sex.tolist() == [1, 2, 1, 2]


def test_missing_dosage_falls_back_to_gt(tmp_path):
    records = [f"22 5 . A G . . . GT:DS 0/1:{ds} 1/1:. 0/1 ./.:." for ds in (0.75, ".")]
    path = write_vcf_records(tmp_path / "g.vcf", records, 4)
    expected = [[0.75, 2, 1, np.nan], [1, 2, 1, np.nan]]
    assert_array_equal(open_genotypes(path).read(range(2)).dosages(), expected)


def test_variant_table_is_joined_to_a_frame_by_id():
    frame = pd.DataFrame([[0, 1], [2, -9]], index=["a", "b"], columns=["01", "02"])
    variants = pd.DataFrame({"chrom": ["chrX", "chr1"], "pos": [7, 9]}, index=["b", "a"])
    genotypes = open_genotypes(frame, variants)
    assert_array_equal(genotypes.read(genotypes.locate(23, 7, 7)).dosages(), [[2, np.nan]])
    with pytest.raises(ValueError, match="variant b has the dosage 3"):
        open_genotypes(frame.replace(2, 3)).read(range(2))


def test_chromosome_spellings_share_a_key():
    normalise = ChromosomeSet().normalise
    assert len({normalise(name) for name in ["chrM", "MT", "26"]}) == 1
    assert normalise("Chr02") == normalise(2) != normalise(22)
