"""differential_expression and `huberfit de` on the inputs that users bring."""

import shutil
import warnings
from contextlib import suppress

import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse

from huberfit import fit_many
from huberfit._formula.parser import parse_formula
from huberfit._parallel import chunks
from huberfit._tables import read_table
from huberfit.cli import main
from huberfit.genomics import differential_expression as de
from huberfit.many import inputs
from huberfit.plot import volcano

MODEL = {"formula": "~ mol.biol + age", "test": "mol.biol"}


def assert_same(actual, expected):
    assert_frame_equal(actual, expected, rtol=1e-5, atol=1e-7, check_dtype=False)


def run_de(*arguments):
    return CliRunner().invoke(main, ["de", *map(str, arguments)])


def test_effects_match_fit_many_and_rows_are_sorted(study):
    expression, samples = study
    table = de(expression, samples, **MODEL, tau="mad", sample_weights=False)
    assert list(table)[:6] == ["logFC", "AveExpr", "t", "P.Value", "adj.P.Val", "B"]
    assert table["P.Value"].is_monotonic_increasing
    assert table.attrs["tested"] == ["mol.biol: NEG vs BCR/ABL"]
    fits = fit_many(np.column_stack([samples["mol.biol"] == "NEG", samples.age]), expression.T)
    assert_allclose(table.logFC[expression.index], fits.coef[:, 0], atol=1e-7)
    table = de(expression, samples, **MODEL)
    assert_allclose(table.logFC / table.SE, table.t, atol=0.01)


def test_samples_are_joined_by_id_and_dropped_samples_are_reported(study):
    expression, samples = study
    expected = de(expression.iloc[:, 2:], samples.iloc[2:], **MODEL)
    samples.loc["0001", "age"] = np.nan
    with pytest.warns(UserWarning, match="dropped") as caught:
        actual = de(expression, samples.iloc[:0:-1].reset_index(), **MODEL)
    assert_same(actual, expected)
    assert "'0000'" in str(caught[0].message)
    assert "1 in 'age'): sample '0001'" in str(caught[1].message)


@pytest.mark.parametrize("form", ["csv", "gz", "parquet", "transposed", "h5ad", "sparse h5ad"])
def test_command_reads_each_format(study, tmp_path, form):
    expression, samples = study
    path = tmp_path / f"matrix.{form.split()[-1]}"
    if form == "parquet":
        expression.to_parquet(path)
    elif "h5ad" in form:
        values = sparse.csr_matrix(expression.T) if "sparse" in form else expression.T.to_numpy()
        anndata.AnnData(values, samples, expression[[]]).write_h5ad(path)
    else:
        (expression.T if form == "transposed" else expression).to_csv(path)
    samples.to_csv(tmp_path / "samples.tsv", sep="\t")
    options = [] if form == "h5ad" else ["--samples", tmp_path / "samples.tsv"]
    out = tmp_path / "top.tsv"
    result = run_de(
        path, *options, "--formula", MODEL["formula"], "--test", "mol.biol", "--out", out
    )
    assert result.exit_code == 0, result.output
    assert "NEG vs BCR/ABL" in result.output
    assert_same(pd.read_table(out, index_col=0), de(expression, samples, **MODEL))
    assert len(list(tmp_path.iterdir())) == 3


def test_command_selects_compares_and_plots(study, tmp_path):
    expression, samples = study
    expression.to_csv(matrix := tmp_path / "matrix.csv")
    samples.to_csv(sample_path := tmp_path / "samples.csv")
    common = [matrix, "--samples", sample_path, "--formula", "~mol.biol+age", "--test", "mol.biol"]
    selection = ["--keep", "t(9;22)=a", "--keep", "t(9;22)=B", "--compare", "BCR/ABL", "NEG"]
    result = run_de(*common, *selection, "--out", tmp_path / "t.csv", "--plot", tmp_path / "v.png")
    assert result.exit_code == 0, result.output
    selected = samples[samples["t(9;22)"] != "c"]
    expected = de(expression[selected.index], selected, **MODEL, reference={"mol.biol": "NEG"})
    assert_same(pd.read_csv(tmp_path / "t.csv", index_col=0), expected)
    assert (tmp_path / "v.png").read_bytes().startswith(b"\x89PNG")
    assert "would overwrite" in run_de(*common, "--out", sample_path).output


def test_command_resumes_on_cluster(study, tmp_path, monkeypatch, dask_client):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(inputs, "_RESPONSES_PER_CHUNK", (16, 32))
    expression, samples = study
    expression.to_csv("m.csv")
    samples.to_csv("s.csv")
    common = ["m.csv", "--samples", "s.csv", "--formula", "~mol.biol+age", "--test", "mol.biol"]
    run_de(*common, "--out", "whole.tsv")
    with monkeypatch.context() as patch:
        patch.setattr(chunks, "parallel_map", interrupt_after_two_chunks)
        assert run_de(*common, "--out", "t.tsv").exit_code == 1
    assert not (tmp_path / "t.tsv").exists()
    for other in ["option.tsv", "matrix.tsv"]:
        shutil.copytree("t.tsv.chunks", f"{other}.chunks")

    resumed = run_de(*common, "--out", "t.tsv", "--scheduler", dask_client.scheduler.address)
    assert "2 of 4 chunks" in resumed.output
    assert (tmp_path / "t.tsv").read_bytes() == (tmp_path / "whole.tsv").read_bytes()
    assert "resuming" not in run_de(*common, "--tau", "2", "--out", "option.tsv").output
    expression.iloc[0, 0] += 1
    expression.to_csv("m.csv")
    assert "resuming" not in run_de(*common, "--out", "matrix.tsv").output
    assert not list(tmp_path.glob("*.chunks"))


def interrupt_after_two_chunks(function, tasks, _):
    for task in tasks[:2]:
        function(task)
    raise KeyboardInterrupt


def test_empty_sample_is_reported(study):
    expression, samples = study
    with pytest.warns(UserWarning, match="no values: '0007'"):
        table = de(expression.assign(**{"0007": np.nan}), samples, **MODEL)
    assert (table["n_used"] == 59).all()


def test_levels_are_sorted_or_follow_categorical_order(study):
    expression, samples = study
    assert de(expression, samples, test="t(9;22)").attrs["tested"] == [
        "t(9;22): B vs a",
        "t(9;22): c vs a",
    ]
    by_day = de(expression, samples, "~ factor(run day)", "run day")
    assert list(by_day)[:2] == ["run day: 2 vs 1", "run day: 10 vs 1"]
    samples["run day"] = pd.Categorical(samples["run day"], [10, 1, 2])
    declared = de(expression, samples, test="run day")
    assert list(declared)[:2] == ["run day: 1 vs 10", "run day: 2 vs 10"]
    assert_allclose(declared.F, by_day.F, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "~ mol.biol + {print(1)}"}, "no column"),
        ({"formula": "~ mol.biol + agee"}, "did you mean 'age'"),
        ({"formula": "~ mol.biol +"}, "name is missing"),
        ({"formula": "~ (mol.biol + age"}, "not closed"),
        ({"formula": "y ~ mol.biol"}, "leave out the response"),
        ({"formula": "~ age"}, "cannot test 'mol.biol'"),
        ({"formula": "~ 1"}, "names no column"),
        ({"formula": "~ mol.biol + factor(sample)"}, "no replicates"),
        ({"compare": ("NEG", "POS")}, "no level 'POS'"),
        ({"test": "age", "compare": ("NEG", "BCR/ABL")}, "categorical"),
        ({"keep": {"mol.biol": "NEG"}}, "the same mol.biol"),
        ({"reference": {"run day": "2"}}, "not in the formula"),
        ({"counts": True}, "not raw counts"),
        ({"layer": "raw"}, "only AnnData"),
    ],
)
def test_rejects_invalid_options(study, options, message):
    with pytest.raises(ValueError, match=message):
        de(*study, **MODEL | options)


def test_rejects_mistyped_level_unless_declared_as_factor(study):
    expression, samples = study
    samples.iloc[[1, 3], 0] = "neg"
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises(ValueError, match="both 'NEG' and 'neg'"):
            de(expression, samples, **MODEL)
        assert len(de(expression, samples, "factor(mol.biol)", "mol.biol").attrs["tested"]) == 2


def test_gene_ids_are_found_in_any_column(study):
    expression, samples = study
    moved = expression.reset_index().iloc[:, ::-1]
    assert_same(de(moved, samples, **MODEL), de(expression, samples, **MODEL))


def test_row_numbers_before_gene_ids_are_ignored(study, tmp_path):
    expression, samples = study
    expression.reset_index().to_csv(tmp_path / "numbered.csv")
    assert_same(de(tmp_path / "numbered.csv", samples, **MODEL), de(expression, samples, **MODEL))


def test_consecutive_integer_gene_ids_are_kept(study):
    expression, samples = study
    table = de(expression.set_axis(pd.RangeIndex(1001, 1121)), samples, **MODEL)
    assert sorted(table.index) == [str(gene) for gene in range(1001, 1121)]


def test_keep_matches_numeric_levels_by_value(study):
    expression, samples = study
    samples["dose"] = np.resize(["0.0", "0.0", "0.5", "0.5"], 60)
    assert len(de(expression, samples, **MODEL, keep={"dose": "0"}).attrs["samples"]) == 30


def test_range_indexes_serve_as_sample_ids(study):
    expression, samples = study
    unlabelled = expression.set_axis(pd.RangeIndex(60), axis=1), samples.reset_index(drop=True)
    assert_same(de(*unlabelled, **MODEL), de(expression, samples, **MODEL))


@given(st.lists(st.sampled_from([*"+*:()`~-01 ", "age", "t(9;22)", "factor", "\n"]), max_size=8))
@settings(max_examples=300)
def test_any_formula_resolves_to_columns_or_raises(parts):
    table = read_table(pd.DataFrame({"age": [1], "t(9;22)": [2]}))
    with suppress(ValueError):
        assert set(parse_formula("".join(parts), table).columns) <= {"age", "t(9;22)"}


def test_command_rejects_truncated_h5ad(study, tmp_path):
    expression, samples = study
    path = tmp_path / "cells.h5ad"
    anndata.AnnData(expression.T.to_numpy(), samples).write_h5ad(path)
    path.write_bytes(path.read_bytes()[:5000])
    result = run_de(path, "--formula", "~ age", "--test", "age", "--out", tmp_path / "top.tsv")
    assert "truncated" in result.output
    assert list(tmp_path.iterdir()) == [path]


def test_rejects_confounded_test(study):
    expression, samples = study
    samples["batch"] = samples["mol.biol"].str.lower()
    with pytest.raises(ValueError, match=r"batch\[neg\].*confounded"):
        de(expression, samples, "~ mol.biol + batch", "mol.biol")


def test_untestable_genes_are_sorted_last_without_pvalue(study):
    expression, samples = study
    expression.iloc[0], expression.iloc[1, 3], expression.iloc[2] = 5.0, -np.inf, np.nan
    expression.iloc[3, 0] = 1e300
    with pytest.warns(UserWarning, match="3 of 120 genes cannot be tested"):
        table = de(expression, samples, **MODEL)
    assert list(table.status[-3:]) == ["collapsed", "not_finite", "too_few_samples"]
    assert list(table[["t", "P.Value", "B"]].count()) == [117] * 3


@pytest.mark.parametrize("fraction", [0, 0.37])
def test_rejects_counts_without_counts_option(counts, fraction):
    matrix, samples = counts
    with pytest.raises(ValueError, match="--counts"):
        de(matrix + 1 + fraction, samples, test="group")
    expressed = matrix[matrix.min(axis=1) > 20] + fraction
    assert len(de(expressed, samples, test="group", as_is=True)) == len(expressed)


def test_counts_recover_fold_changes_despite_composition_bias(counts):
    matrix, samples = counts
    table = de(matrix, samples, test="group", counts=True)
    changed = table.index.isin(matrix.index[:150])
    assert table.logFC[changed].median() == pytest.approx(2, abs=0.15)
    assert np.mean(~changed[table["adj.P.Val"] < 0.05]) < 0.1
    matrix.loc["__no_feature"] = np.arange(1, 13) * 10**6
    assert_same(de(matrix, samples, test="group", counts=True), table)
    cells = anndata.AnnData(sparse.csr_matrix(matrix.T), samples, matrix[[]])
    assert_same(de(cells, test="group", counts=True), table)


def test_pseudobulk_sums_each_donors_cells(counts):
    matrix, samples = counts
    rng = np.random.default_rng(1)
    cell_counts = np.concatenate(rng.multinomial(matrix.T, [0.25] * 4).transpose(0, 2, 1))
    obs = samples.loc[samples.index.repeat(4)].assign(kind="T").reset_index(names="donor")
    obs = pd.concat([obs, obs.assign(kind="B")], ignore_index=True).rename(index=str)
    values = sparse.csr_matrix(np.vstack([cell_counts, cell_counts[::-1]]))
    cells = anndata.AnnData(None, obs, matrix[[]], layers={"reads": values})
    options = {"test": "group", "keep": {"kind": "T"}, "pseudobulk": "donor", "layer": "reads"}
    expected = de(matrix, samples, test="group", counts=True)
    assert_same(de(cells, **options), expected)
    with pytest.raises(ValueError, match="kind varies among the cells"):
        de(cells, test="kind", pseudobulk="donor", layer="reads")
    del cells.obs["group"]
    assert_same(de(cells, samples, **options), expected)


def test_single_cell_warning_suggests_pseudobulk(shared_data):
    path = shared_data / "pbmc68k_reduced" / "pbmc68k_reduced.h5ad"
    with pytest.warns(UserWarning, match="collapsed.*--pseudobulk"):
        table = de(path, formula="~ percent_mito + n_counts", test="percent_mito", layer="raw")
    assert 300 < sum(table.status == "collapsed") < 500
    assert table["P.Value"][table.status != "ok"].isna().all()


def test_volcano_plots_every_gene_and_escapes_names(study):
    table = de(*study, **MODEL).rename(index=lambda name: rf"$\bad{{{name}$")
    figure = Figure()
    ax = volcano(table, ax=figure.subplots())
    figure.draw_without_rendering()
    points = np.vstack([line.get_xydata() for line in ax.lines])
    assert sorted(map(tuple, points)) == sorted(zip(table.logFC, table.neg_log10_p, strict=True))
    assert ax.texts[0].get_text().replace(r"\$", "$") == table.index[0]
