"""Phenotype and covariate tables, and their join with the genotypes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gwas.files import draw_random_calls, write_bed, write_pgen
from huberfit.genomics.genotypes import InputOptions
from huberfit.genomics.samples.cohort import load_cohort, load_samples
from huberfit.genomics.samples.phenotype_bed import read_phenotypes

IDS = [str(1001 + k) for k in range(8)]
HEIGHTS = np.arange(8) + 150.5


@pytest.fixture(autouse=True)
def write_genotypes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bed("g", draw_random_calls(5, 8))
    Path("g.fam").write_text("".join(f"f{name} {name} 0 0 1 -9\n" for name in IDS))


def write_rows(path, header, template, rows=range(8)):
    lines = (template.format(id=IDS[k], k=k, y=HEIGHTS[k], odd=k % 2) for k in rows)
    Path(path).write_text("\n".join([header, *lines, ""]).lstrip())
    return path


def load_inputs(phenotypes, covariates=None, names=None, genotypes="g", **options):
    arguments = genotypes, None, phenotypes, None, covariates, names, True
    return load_cohort(*arguments, InputOptions(**options))


@pytest.mark.parametrize(
    ("header", "template", "name"),
    [
        ("", "f{id} {id} {y}", "PHENO1"),
        ("#FID\tIID\tPAT\tMAT\tSEX\theight", "f{id}\t{id}\t0\t0\t1\t{y}", "height"),
        ("FID IID height", "0 {id} {y}", "height"),
        (",Unnamed: 0,IID,height", "{k},{k},{id},{y}", "height"),
    ],
)
def test_phenotype_layouts_give_the_same_values(header, template, name):
    cohort = load_inputs(write_rows("p.txt", header, template, range(7, -1, -1)))
    assert cohort.phenotype_names == [name]
    assert_array_equal(cohort.phenotypes[:, 0], HEIGHTS)


def test_row_numbers_are_not_sample_ids():
    Path("g.fam").write_text("".join(f"0 s{name} 0 0 1 -9\n" for name in IDS))
    cohort = load_inputs(write_rows("p.csv", '"","person","y"', '"{k}",s{id},{y}'))
    assert_array_equal(cohort.phenotypes, HEIGHTS[:, None])


def test_headerless_table_may_repeat_the_id_and_hold_integers():
    Path("g.fam").write_text("".join(f"{name} {name} 0 0 1 -9\n" for name in IDS))
    assert load_inputs(write_rows("p.txt", "", "{id} {id} {k}")).phenotypes[:, 0].tolist() == [
        *range(8)
    ]
    with pytest.raises(ValueError, match="add a header line"):
        load_inputs(write_rows("p.txt", "", "{id} 4{k} {k}"))


def test_samples_are_joined_on_every_shared_id_part():
    Path("p.txt").write_text("FID IID y\nf1001 1001 1\nother 1002 2\nf1003 1003 3\nother 1003 4\n")
    with pytest.warns(UserWarning, match="'other 1002'"):
        cohort = load_inputs("p.txt")
    assert (cohort.samples.tolist(), cohort.phenotypes[:, 0].tolist()) == ([0, 2], [1, 3])

    write_pgen("visits", draw_random_calls(5, 3))
    Path("visits.psam").write_text("#IID SID\na 1\na 2\nb 1\n")
    Path("p.txt").write_text("#IID SID y\nb 1 3\na 2 2\na 1 1\n")
    assert load_inputs("p.txt", genotypes="visits").phenotypes[:, 0].tolist() == [1, 2, 3]
    Path("p.txt").write_text("#IID y\na 3\nb 2\n")
    with pytest.raises(ValueError, match="repeats the sample ID 'a'"):
        load_inputs("p.txt", genotypes="visits")


def test_consecutive_integer_ids_are_ids():
    frame = pd.DataFrame({"y": HEIGHTS[::-1]}, index=pd.RangeIndex(1008, 1000, -1))
    frame.to_parquet("p.parquet")
    for source in [frame, frame["y"], "p.parquet"]:
        assert_array_equal(load_inputs(source).phenotypes[:, 0], HEIGHTS)


def test_covariate_files_are_all_used():
    phenotypes = write_rows("p.txt", "IID y", "{id} {y}")
    first = write_rows("a.txt", "FID\tIID\tage sex", "f{id}\t{id}\t{k} {odd}")
    second = write_rows("b.csv", "Unnamed: 0,IID,batch", "{k},{id},{odd}", range(7, -1, -1))
    cohort = load_inputs(phenotypes, [first, second], categorical="batch")
    assert cohort.covariate_names == ["age", "sex", "batch=1"]
    assert_array_equal(cohort.covariates, [[k, k % 2, k % 2] for k in range(8)])
    assert load_inputs(phenotypes, [first, second], "batch,age").covariate_names == ["age", "batch"]
    with pytest.raises(ValueError, match="more than one column is named 'age'"):
        load_inputs(phenotypes, [first, write_rows("c.txt", "IID age", "{id} {k}")])


def test_categorical_covariates_accept_mixed_labels_and_none():
    phenotypes = write_rows("p.txt", "IID y", "{id} {y}")
    pd.DataFrame({"IID": IDS, "batch": [1, 1, 2, 2, 2, "3b", "3b", "NONE"]}).to_csv("c.csv")
    with pytest.raises(ValueError, match=r"'3b' is not a number; .* --categorical"):
        load_inputs(phenotypes, "c.csv")
    with pytest.warns(UserWarning, match="dropped 1 of 8 .*1008'"):
        cohort = load_inputs(phenotypes, "c.csv", categorical="batch")
    assert cohort.covariate_names == ["batch=2", "batch=3b"]


@pytest.mark.filterwarnings("error")
def test_keep_and_remove_select_samples_without_a_warning():
    Path("keep").write_text("".join(f"f{name} {name}\n" for name in IDS[:6]))
    options = InputOptions(keep="keep", remove=[1002])
    joined = load_samples("g", IDS[::-1], options=options)
    assert joined.samples.tolist() == [0, 2, 3, 4, 5]
    assert joined.phenotype_rows.tolist() == [7, 5, 4, 3, 2]


@pytest.mark.parametrize(
    ("header", "annotations", "groups"),
    [
        ("gene_name", ["TP53", "MYC"], None),
        ("gid strand", ["G -1", "G 1"], ["G", "G"]),
        ("length direction", ["7 *", "8 +"], ["7", "8"]),
        ("strand", ["-1", "1"], None),
    ],
)
def test_bed_annotation_columns_are_skipped(header, annotations, groups):
    rows = [f"1 {k} {k + 1} g{k} {text} 1.5 {k}" for k, text in enumerate(annotations)]
    Path("e.bed").write_text("\n".join([f"#chr start end id {header} a b", *rows, ""]))
    phenotypes, samples = read_phenotypes("e.bed")
    assert (samples, phenotypes.values.tolist()) == (["a", "b"], [[1.5, 0], [1.5, 1]])
    assert_array_equal(phenotypes.groups, groups)


@pytest.mark.parametrize(("name", "value"), [("a", 0.5), ("S1", 5)])
def test_bed_without_id_column_is_rejected(name, value):
    Path("e.bed").write_text(f"#chr start end {name} b c\n1 0 1 {value} 1 2\n1 5 6 7 3 4\n")
    with pytest.raises(ValueError, match=f"no column of phenotype IDs: '{name}' holds values"):
        read_phenotypes("e.bed")
