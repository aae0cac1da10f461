"""With tau=inf, differential_expression gives the tables of limma and edgeR."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from huberfit.genomics import differential_expression

R_PREAMBLE = """
if (!all(c("limma", "edgeR") %in% .packages(TRUE))) quit(status = 77)
library(limma)
files <- commandArgs(TRUE)
E <- as.matrix(read.delim(files[1], row.names = 1, check.names = FALSE))
S <- read.delim(files[2], colClasses = "character", row.names = NULL)
S$age <- as.numeric(S$age)
save <- function(fit, coef, name) {
  table <- topTable(eBayes(fit), coef, number = Inf)
  write.table(table, paste0(name, ".tsv"), sep = "\t")
}
"""


def run_limma(directory, script, *files):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    (directory / "run.R").write_text(R_PREAMBLE + script)
    process = subprocess.run(
        ["Rscript", "run.R", *files], cwd=directory, capture_output=True, text=True
    )
    if process.returncode == 77:
        pytest.skip("limma and edgeR are not installed")
    assert process.returncode == 0, process.stderr


def assert_same_table(actual, path, rtol):
    expected = pd.read_table(path)
    assert set(actual.index) == set(expected.index)
    actual = actual.loc[expected.index].iloc[:, : expected.shape[1]]
    assert list(actual)[-4:] == list(expected)[-4:]
    for actual_name, expected_name in zip(actual, expected, strict=True):
        atol = 0 if "P.Val" in actual_name else rtol
        assert_allclose(
            actual[actual_name], expected[expected_name], rtol, atol, err_msg=actual_name
        )


def test_leukaemia_table_matches_limma(shared_data, tmp_path):
    files = [shared_data / "all_leukemia" / name for name in ("expression.tsv.gz", "samples.tsv")]
    script = """
    S <- subset(S, startsWith(BT, "B") & mol.biol %in% c("BCR/ABL", "NEG") & !is.na(age))
    S <- subset(S, !is.na(sex))
    S$mol.biol <- relevel(factor(S$mol.biol), "NEG")
    save(lmFit(E[, S$sample], model.matrix(~ mol.biol + age + sex, S)), 2, "top")
    """
    run_limma(tmp_path, script, *files)
    with pytest.warns(UserWarning, match="dropped 3 of 79"):
        actual = differential_expression(
            *files,
            "~ mol.biol + age + sex",
            "mol.biol",
            keep={"BT": "B*", "mol.biol": ["BCR/ABL", "NEG"]},
            reference={"mol.biol": "NEG"},
            tau=np.inf,
        )
    assert_same_table(actual, tmp_path / "top.tsv", 1e-6)
    assert (len(actual.attrs["samples"]), sum(actual["adj.P.Val"] < 0.05)) == (76, 48)


def test_factors_interactions_and_missing_values_match_limma(study, tmp_path):
    expression, samples = study
    expression = expression.mask(np.random.default_rng(0).random(expression.shape) < 0.02)
    expression.to_csv(tmp_path / "E.tsv", sep="\t")
    samples.to_csv(tmp_path / "S.tsv", sep="\t")
    script = """
    S$t <- factor(S$t.9.22., c("a", "B", "c"))
    save(lmFit(E, model.matrix(~ mol.biol * age + t, S)), 6, "interaction")
    save(lmFit(E, model.matrix(~ mol.biol + t:age, S)), 4, "nested")
    save(lmFit(E, model.matrix(~ relevel(t, "B") + mol.biol, S)), 3, "compare")
    save(lmFit(E, model.matrix(~ 0 + age, S)), 1, "origin")
    save(lmFit(E[complete.cases(E), ], model.matrix(~ t + mol.biol, S)), 2:4, "joint")
    """
    run_limma(tmp_path, script, "E.tsv", "S.tsv")
    for name, formula, test, compare in [
        ("interaction", "~ mol.biol * age + t(9;22)", "age:mol.biol", None),
        ("nested", "~ mol.biol + `t(9;22)`:age", "t(9;22)[B]:age", None),
        ("compare", "~ 0 + t(9;22) + mol.biol", "t(9;22)", ("c", "B")),
        ("origin", "~ age - 1", "age", None),
    ]:
        actual = differential_expression(
            expression, samples, formula, test, compare=compare, tau=np.inf
        )
        assert_same_table(actual, tmp_path / f"{name}.tsv", 1e-6)
    joint = differential_expression(
        expression.dropna(), samples, test=["t(9;22)", "mol.biol"], tau=np.inf
    )
    assert_same_table(joint, tmp_path / "joint.tsv", 1e-6)


def test_count_table_matches_voom(counts, tmp_path):
    matrix, samples = counts
    matrix.to_csv(tmp_path / "E.tsv", sep="\t")
    samples.to_csv(tmp_path / "S.tsv", sep="\t")
    script = """
    library(edgeR)
    design <- model.matrix(~ group + age, S)
    y <- calcNormFactors(DGEList(E[filterByExpr(E, design), ]))
    save(lmFit(voom(y, design), design), 2, "voom")
    """
    run_limma(tmp_path, script, "E.tsv", "S.tsv")
    actual = differential_expression(
        matrix, samples, "group + age", "group", counts=True, tau=np.inf
    )
    assert_same_table(actual, tmp_path / "voom.tsv", 1e-4)


def write_inputs(directory, expression, samples):
    expression.to_csv(directory / "E.tsv", sep="\t")
    samples.to_csv(directory / "S.tsv", sep="\t")


def test_contrasts_and_treat_match_limma(study, tmp_path):
    write_inputs(tmp_path, *study)
    script = """
    design <- model.matrix(~ 0 + factor(t.9.22., c("a", "B", "c")) + age, S)
    colnames(design) <- c("a", "B", "c", "age")
    fit <- contrasts.fit(lmFit(E, design), makeContrasts((a + B)/2 - c, B - a, levels = design))
    save(fit, 1, "first")
    save(fit, 2, "second")
    write.table(topTreat(treat(fit, lfc = 0.1), 1, number = Inf), "treat.tsv", sep = "\t")
    """
    run_limma(tmp_path, script, "E.tsv", "S.tsv")
    model = {"formula": "t(9;22) + age", "test": "t(9;22)", "tau": np.inf}
    actual = differential_expression(*study, contrast=["(a + B)/2 - c", "B - a"], **model)
    assert_same_table(actual.iloc[:120, 1:], tmp_path / "first.tsv", 1e-6)
    assert_same_table(actual.iloc[120:, 1:], tmp_path / "second.tsv", 1e-6)
    actual = differential_expression(*study, contrast="(a + B)/2 - c", lfc=0.1, **model)
    assert_same_table(actual, tmp_path / "treat.tsv", 1e-6)


BLOCKED_FIT = """
correlation <- duplicateCorrelation(E, design, block = S$patient)$consensus.correlation
write(format(correlation, digits = 10), "correlation.txt")
save(lmFit(E, design, block = S$patient, correlation = correlation), 2, "blocked")
"""


def assert_same_blocked_fit(actual, directory):
    expected = float((directory / "correlation.txt").read_text())
    assert expected > 0.2
    assert actual.attrs["correlation"] == pytest.approx(expected, abs=1e-4)
    assert_same_table(actual, directory / "blocked.tsv", 2e-3)


def test_blocks_match_duplicate_correlation(study, tmp_path):
    expression, samples = study
    rng = np.random.default_rng(0)
    samples["patient"] = rng.integers(20, size=60)
    expression += rng.normal(0, 0.5, (120, 20))[:, samples.patient]
    expression = expression.mask(rng.random(expression.shape) < 0.02)
    write_inputs(tmp_path, expression, samples)
    script = "design <- model.matrix(~ mol.biol + age, S)" + BLOCKED_FIT
    run_limma(tmp_path, script, "E.tsv", "S.tsv")
    actual = differential_expression(
        expression, samples, "mol.biol + age", "mol.biol", block="patient", tau=np.inf
    )
    assert_same_blocked_fit(actual, tmp_path)


def test_blocked_counts_match_voom_and_duplicate_correlation(counts, tmp_path):
    matrix, samples = counts
    samples["patient"] = np.arange(12) // 3
    factors = np.random.default_rng(1).lognormal(0, 0.4, (1500, 4))[:, samples.patient]
    matrix = (matrix * factors).round().iloc[::3]
    write_inputs(tmp_path, matrix, samples)
    script = """
    library(edgeR)
    design <- model.matrix(~ group, S)
    E <- voom(calcNormFactors(DGEList(E[filterByExpr(E, design), ])), design)
    """
    run_limma(tmp_path, script + BLOCKED_FIT, "E.tsv", "S.tsv")
    actual = differential_expression(
        matrix, samples, test="group", block="patient", counts=True, tau=np.inf
    )
    assert_same_blocked_fit(actual, tmp_path)


def test_sample_weights_are_close_to_array_weights(tmp_path):
    rng = np.random.default_rng(0)
    sds = np.array([3, 1, 1, 1, 1, 1, 2, 1, 1, 1])
    expression = pd.DataFrame(rng.normal(size=(3000, 10)) * sds * rng.lognormal(size=(3000, 1)))
    samples = pd.DataFrame({"group": ["a", "b"] * 5, "age": rng.normal(size=10)})
    write_inputs(tmp_path, expression, samples)
    script = 'write(arrayWeights(E, model.matrix(~ group, S)), "weights.txt", 1)'
    run_limma(tmp_path, script, "E.tsv", "S.tsv")
    expected = np.loadtxt(tmp_path / "weights.txt")
    actual = differential_expression(expression, samples, test="group").attrs["sample_quality"]
    assert_allclose(actual["weight"], expected / np.median(expected), rtol=0.1)
