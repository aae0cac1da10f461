"""One cohort gives the same genotypes from every format, and the filters agree with plink2's."""

import gzip
import pickle
import shutil
import subprocess
import sys
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gwas.files import (
    convert_vcf,
    draw_random_calls,
    make_sample_ids,
    run_program,
    write_bed,
    write_bgen,
    write_pgen,
    write_vcf,
    write_vcf_records,
)
from huberfit.genomics.genotypes import (
    ChromosomeKind,
    ChromosomeSet,
    open_genotypes,
    plink_text,
    seekable,
)

CALLS = draw_random_calls(60, 21, missing=0.08)
SEX = np.arange(40) % 3 // 2 + 1
CHROMOSOMES = np.repeat(["1", "2", "PAR1", "X", "Y", "MT"], 12)


def read_all_genotypes(source, **filters):
    genotypes = open_genotypes(source, **filters)
    return genotypes.read(range(len(genotypes)))


def read_ids(source, **filters):
    return read_all_genotypes(source, **filters).variants["id"].to_pylist()


def rename_chromosomes(bim, names):
    rows = [line.split() for line in bim.read_text().splitlines()]
    lines = ("\t".join([name, *row[1:]]) + "\n" for name, row in zip(names, rows, strict=True))
    bim.write_text("".join(lines))


@pytest.fixture(scope="module", params=["calls", "dosages"])
def exported(request, tmp_path_factory):
    """Return the dosages, and the files to which plink2 exports them."""
    prefix = tmp_path_factory.mktemp("cohort") / "g"
    rng = np.random.default_rng(1)
    dosages = draw_random_calls(72, 40, missing=0.05, seed=1)
    is_haploid = (CHROMOSOMES == "X")[:, None] & (SEX == 1)
    is_haploid |= np.isin(CHROMOSOMES, ["Y", "MT"])[:, None]
    dosages[is_haploid & (dosages == 1)] = 2
    dosages[np.ix_(CHROMOSOMES == "Y", SEX == 2)] = np.nan
    if request.param == "dosages":
        shrinkage = rng.uniform(0, 0.6, (72, 1)) * (rng.random(dosages.shape) < 0.7)
        dosages = np.round(64 * (dosages + shrinkage * (1 - dosages))) / 64
    write_pgen(prefix, dosages)
    sites = (f"{name}\t{10 * k + 10}\trs{k}\tA\tG\n" for k, name in enumerate(CHROMOSOMES))
    prefix.with_suffix(".pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n" + "".join(sites))
    samples = (f"{name}\t{sex}\n" for name, sex in zip(make_sample_ids(40), SEX, strict=True))
    prefix.with_suffix(".psam").write_text("#IID\tSEX\n" + "".join(samples))
    exports = {
        "ds.vcf": ["--export", "vcf", "vcf-dosage=DS"],
        "gp.vcf": ["--export", "vcf", "vcf-dosage=GP"],
        "v12.bgen": ["--export", "bgen-1.2", "ref-first"],
        "v13.bgen": ["--export", "bgen-1.3", "ref-first"],
    }
    if request.param == "calls":
        exports["calls.bed"] = ["--make-bed"]
    paths = [prefix.with_suffix(".pgen"), *(prefix.with_name(name) for name in exports)]
    for path, arguments in zip(paths[1:], exports.values(), strict=True):
        run_program("plink2", "--pfile", prefix, *arguments, "--out", path.with_suffix(""))
    return dosages, [*paths, convert_vcf(paths[1], ".bcf")]


def test_every_export_gives_the_same_dosages_and_sex(exported):
    dosages, paths = exported
    for path in paths:
        genotypes = open_genotypes(path)
        assert_allclose(genotypes.read(range(72)).dosages(), dosages, atol=1e-3, err_msg=path.name)
        assert_array_equal(genotypes.sex, SEX, err_msg=path.name)
        assert genotypes.samples == make_sample_ids(40)


def test_filters_select_the_variants_that_plink2_selects(exported, tmp_path):
    _, paths = exported
    lists = {"keep": make_sample_ids(40)[:33], "remove": make_sample_ids(4)}
    lists |= {"extract": [f"rs{k}" for k in range(2, 70)], "exclude": ["rs5", "rs40"]}
    arguments = ["--chr", "1-2,PAR1,X,Y", "--geno", 0.05, "dosage", "--write-snplist"]
    for name, ids in lists.items():
        (tmp_path / name).write_text("\n".join(ids) + "\n")
        arguments += [f"--{name}", tmp_path / name]
    run_program("plink2", "--pfile", paths[0].with_suffix(""), *arguments, "--out", tmp_path / "p")
    expected = (tmp_path / "p.snplist").read_text().split()
    assert 15 < len(expected) < 50
    files = {name: tmp_path / name for name in lists}
    for path in paths:
        assert read_ids(path, chr="1-2,PAR1,X,Y", geno=0.05, **files) == expected
    assert read_ids(paths[0], chr=[1, 2, "XY", "chrX", 24], geno=0.05, **lists) == expected


def test_imputation_quality_is_plink2s_mach_r2(exported, tmp_path):
    _, paths = exported
    arguments = ["--chr", "1-2", "--freq", "cols=+machr2", "--out", tmp_path / "p"]
    run_program("plink2", "--pfile", paths[0].with_suffix(""), *arguments)
    expected = pd.read_table(tmp_path / "p.afreq", index_col="ID")["MACH_R2"]
    assert_allclose(read_all_genotypes(paths[3], chr="1-2").variants["info"], expected, atol=1e-4)
    limit = expected.median()
    for path in paths:
        assert read_ids(path, chr="1-2", min_info=limit) == list(expected.index[expected >= limit])


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 600), st.integers(1, 70), st.sampled_from([0, 0.3, 1]), st.integers(0, 99))
def test_random_matrix_round_trips_through_every_format(
    tmp_path_factory, variant_count, sample_count, missing, seed
):
    prefix, rng = tmp_path_factory.mktemp("matrix") / "g", np.random.default_rng(seed)
    calls = draw_random_calls(variant_count, sample_count, missing, seed)
    dosages = np.abs(calls - rng.integers(0, 8, calls.shape) / 8)
    kept = np.union1d([0], np.flatnonzero(rng.random(variant_count) < 0.7))
    rows, ids = rng.integers(0, len(kept), 9), [f"rs{k}" for k in kept]
    cases = [(write, calls) for write in (write_bed, write_pgen, write_vcf, write_bgen)]
    for write, values in cases + [(write, dosages) for write, _ in cases[1:]]:
        block = open_genotypes(write(prefix, values), extract=ids).read(rows)
        assert_allclose(block.dosages(), values[kept[rows]], atol=1e-4)
        assert block.variants["id"].to_pylist() == [ids[row] for row in rows]


@pytest.mark.parametrize("write", [write_bed, write_pgen])
def test_filtered_reads_cross_chunks_of_the_variant_file(tmp_path, monkeypatch, write):
    monkeypatch.setattr(plink_text, "_BYTES_PER_CHUNK", 100)
    monkeypatch.setattr(plink_text, "_MAX_CACHED_BYTES", 400)
    rows = np.r_[0:9, 30:60:2]
    genotypes = open_genotypes(write(tmp_path / "g", CALLS), extract=[f"rs{k}" for k in rows])
    for span in [range(2, 8), range(5, 24)]:
        block = genotypes.read(span)
        assert_array_equal(block.dosages(), CALLS[rows[span]])
        assert block.variants["id"].to_pylist() == [f"rs{k}" for k in rows[span]]


def test_filesets_are_concatenated_and_joined_by_sample(tmp_path):
    first, second = write_bed(tmp_path / "a", CALLS[:20]), write_pgen(tmp_path / "b", CALLS[20:])
    assert_array_equal(read_all_genotypes([first, second]).dosages(), CALLS)
    second.with_suffix(".psam").write_text(
        "\n".join(["#IID", "new", *make_sample_ids(20)[::-1], ""])
    )
    with pytest.warns(UserWarning, match="22 samples in all"):
        genotypes = open_genotypes([first, second])
    expected = np.full((60, 22), np.nan)
    expected[:20, :21], expected[20:, [21, *range(19, -1, -1)]] = CALLS[:20], CALLS[20:]
    assert genotypes.samples == [*make_sample_ids(21), "new"]
    assert_array_equal(genotypes.read(range(60)).dosages(), expected)


def test_filters_that_match_nothing_are_reported(tmp_path):
    path = write_bed(tmp_path / "g", CALLS)
    with pytest.raises(ValueError, match="is left after --chr; its chromosomes are '22'"):
        open_genotypes(path, chr=21)
    with pytest.raises(ValueError, match="leave no sample"):
        open_genotypes(path, keep=["absent"])
    with pytest.warns(UserWarning, match="--exclude names no variant"):
        open_genotypes(path, exclude=["absent"])


def test_non_human_chromosome_numbers_stay_distinct(tmp_path):
    path = write_bed(tmp_path / "g", CALLS)
    rename_chromosomes(path.with_suffix(".bim"), np.repeat(["23", "29", "X"], 20))
    genotypes = open_genotypes(path)
    assert_array_equal(genotypes.locate("23", 0, 1e9), range(20))
    assert genotypes.chromosome_set.classify("23") is ChromosomeKind.AUTOSOME
    assert len(open_genotypes(path, chr=30, chr_set=29)) == 20

    path = write_pgen(tmp_path / "p", CALLS)
    pvar = path.with_suffix(".pvar")
    pvar.write_text("##chrSet=<autosomePairCt=29,X>\n" + pvar.read_text().replace("\n22", "\n23"))
    assert open_genotypes(path).chromosome_set == ChromosomeSet(29)


@pytest.mark.parametrize("name", ["PAR1", "XY", "25"])
def test_pseudoautosomal_variants_are_located_on_x(tmp_path, name):
    path = write_bed(tmp_path / "g", CALLS)
    rename_chromosomes(path.with_suffix(".bim"), np.repeat([name, "X"], 30))
    assert_array_equal(open_genotypes(path).locate("chrX", 290, 320), range(28, 32))


@pytest.mark.parametrize(
    ("suffix", "encode"),
    [
        ("", lambda text: text.replace(b"\n", b"\t\n")),
        (".gz", gzip.compress),
        (".zst", zstd.compress),
    ],
)
def test_bim_may_be_compressed_or_have_trailing_tabs(tmp_path, suffix, encode):
    path, bim = write_bed(tmp_path / "g", CALLS), tmp_path / "g.bim"
    expected, text = read_all_genotypes(path).variants, bim.read_bytes()
    bim.unlink()
    Path(f"{bim}{suffix}").write_bytes(encode(text))
    assert read_all_genotypes(path).variants == expected


def test_worker_without_the_temporary_copy_writes_its_own(tmp_path, monkeypatch):
    path, pvar = write_pgen(tmp_path / "g", CALLS), tmp_path / "g.pvar"
    pvar.with_suffix(".pvar.zst").write_bytes(zstd.compress(pvar.read_bytes()))
    pvar.unlink()
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(seekable.tempfile, "tempdir", str(tmp_path / "temp"))
    genotypes = open_genotypes(path)
    [copy] = (tmp_path / "temp").iterdir()
    shutil.rmtree(copy)
    assert_array_equal(pickle.loads(pickle.dumps(genotypes)).read(range(60)).dosages(), CALLS)


def test_sample_major_bed_is_read(tmp_path):
    path = write_bed(tmp_path / "g", CALLS)
    path.write_bytes(b"\x6c\x1b\x00" + write_bed(tmp_path / "t", CALLS.T).read_bytes()[3:])
    assert_array_equal(read_all_genotypes(path).dosages(), CALLS)


def test_negative_positions_are_excluded(tmp_path):
    path, bim = write_bed(tmp_path / "g", CALLS), tmp_path / "g.bim"
    bim.write_text(bim.read_text().replace("\t20\t", "\t-20\t"))
    with pytest.warns(UserWarning, match="1 with a negative position"):
        assert_array_equal(read_all_genotypes(path).dosages(), np.delete(CALLS, 1, axis=0))


def test_update_sex_overrides_the_genotype_file(tmp_path):
    path = write_vcf_records(tmp_path / "g.vcf", ["X 1 . A G . . . GT 0/0 0/1 1/1"], 3)
    (tmp_path / "sex").write_text("#IID SEX\n002 M\n000 2\n")
    assert open_genotypes(path).sex.tolist() == [0, 0, 0]
    assert open_genotypes(path, update_sex=tmp_path / "sex").sex.tolist() == [2, 0, 1]


def test_bgen_sample_file_must_match_the_genotypes(tmp_path):
    path, sample = write_bgen(tmp_path / "g", CALLS), tmp_path / "other.sample"

    def open_with_samples(ids):
        sample.write_text("ID_1 ID_2 missing\n0 0 0\n" + "".join(f"f {name} 0\n" for name in ids))
        return open_genotypes(path, sample=sample)

    assert open_with_samples(range(21)).samples == list(map(str, range(21)))
    with pytest.raises(ValueError, match=r"lists 20 samples, but .* has 21"):
        open_with_samples(range(20))
    with pytest.raises(ValueError, match="in another order"):
        open_with_samples(make_sample_ids(21)[::-1])


# Runs in a new process, because tracemalloc counts the allocations of every thread.
PEAK_MEMORY_SCRIPT = """
import sys, tracemalloc
from huberfit.genomics.genotypes import open_genotypes

for path, variant_count in zip(sys.argv[1::2], map(int, sys.argv[2::2])):
    tracemalloc.start()
    genotypes = open_genotypes(path)
    for start in range(0, variant_count, 500):
        genotypes.read(range(start, start + 500))
    print(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
"""


def test_bgen_memory_does_not_grow_with_the_variant_count(tmp_path):
    command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT]
    for name, variant_count in {"warm_up": 1500, "small": 1500, "large": 6000}.items():
        path = write_bgen(tmp_path / name, draw_random_calls(variant_count, 4), index=False)
        command += [path, str(variant_count)]
    _, small, large = map(int, subprocess.check_output(command).split())
    assert large < small + 8 * 4500


def test_line_above_the_limit_is_rejected(tmp_path, monkeypatch):
    path = write_bed(tmp_path / "g", CALLS)
    path.with_suffix(".bim").write_text("x" * (1 << 21))
    monkeypatch.setattr(seekable, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(ValueError, match="line above the limit of 1 MiB"):
        open_genotypes(path)
