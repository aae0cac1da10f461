"""fit_many against a statsmodels loop and limma's robust fit, and `huberfit de` against limma.

fit_many gives estimates, standard errors and one test, which is two fits per response; the rivals
make one. They are timed on the first responses only, and their time is scaled up.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.robust.robust_linear_model import RLM

from bench.harness import Case, Implementation, RImplementation, run_command
from huberfit import fit_many
from huberfit.datasets import draw_errors
from huberfit.genomics import differential_expression

LIMMA_SCRIPT = """
suppressMessages(library(limma))
arguments <- commandArgs(TRUE)
E <- as.matrix(read.delim(arguments[1], row.names = 1, check.names = FALSE))
S <- type.convert(read.delim(arguments[2], colClasses = "character", row.names = 1), as.is = TRUE)
design <- model.matrix(as.formula(arguments[3]), S)
E <- E[, rownames(design)]
if (length(arguments) > 3) {
  suppressMessages(library(edgeR))
  E <- voom(calcNormFactors(DGEList(E[filterByExpr(E, design), ])), design)
}
fit <- eBayes(suppressWarnings(lmFit(E, design, method = "robust")))
write.table(topTable(fit, 2, number = Inf), "limma.tsv", sep = "\\t")
"""


def make_batch_case(
    rows: int,
    features: int,
    responses: int,
    *,
    missing: float = 0,
    weighted: bool = False,
    targets: tuple[float, float] = (2, 2),
) -> Case:
    rng = np.random.default_rng(rows)
    X = np.column_stack([np.arange(rows) % 2, rng.standard_normal((rows, features - 1))])
    weights = rng.uniform(0.3, 3, (rows, responses)) if weighted else None
    sqrt_weights = np.sqrt(weights) if weighted else np.ones((rows, responses))
    Y = (
        X @ rng.standard_normal((features, responses))
        + draw_errors("t2.1", sqrt_weights.shape, rng) / sqrt_weights
    )
    Y[rng.random(Y.shape) < missing] = np.nan
    design = np.column_stack([np.ones(rows), X])
    loop_count, limma_count = (
        min(responses, 30_000 // rows + 1, 100),
        min(responses, 200_000 // rows, 500),
    )

    def get_weighted_problem(j: int) -> tuple[np.ndarray, np.ndarray]:
        is_observed = ~np.isnan(Y[:, j])
        return (sqrt_weights[:, j] * Y[:, j])[is_observed], (sqrt_weights[:, j, None] * design)[
            is_observed
        ]

    def fit_huberfit() -> np.ndarray:
        fits = fit_many(X, Y, test=0, precision_weights=weights)
        return np.column_stack([fits.intercept[:loop_count], fits.coef[:loop_count]])

    def fit_statsmodels_loop() -> np.ndarray:
        fits = [RLM(*get_weighted_problem(j)).fit() for j in range(loop_count)]
        return np.array([(fit.params, fit.bse, fit.pvalues) for fit in fits])[:, 0]

    def compute_optimality_error(coefs: np.ndarray) -> float:
        """Return the median of ‖Pψ‖ / ‖ψ‖, where P projects onto the design and tau = 1.345·MAD."""
        fractions = []
        for j, coef in enumerate(coefs.reshape(-1, features + 1)[:loop_count]):
            y, columns = get_weighted_problem(j)
            tau = 1.345 / 0.6744897501960817 * np.median(np.abs(y - columns @ coef))
            psi = np.clip(y - columns @ coef, -tau, tau)
            fractions.append(np.linalg.norm(np.linalg.qr(columns)[0].T @ psi) / np.linalg.norm(psi))
        return float(np.median(fractions))

    rivals = [
        Implementation(
            "statsmodels RLM loop",
            fit_statsmodels_loop,
            targets[0],
            time_factor=responses / loop_count,
        ),
        RImplementation(
            "limma robust",
            "limma",
            f'eBayes(lmFit(Y, X, weights = {"W" if weighted else "NULL"}, method = "robust"))',
            {"X": design, "Y": Y.T[:limma_count], "W": sqrt_weights.T[:limma_count] ** 2},
            result="t(coef(fit))",
            setup="options(warn = -1)",
            target=targets[1],
            time_factor=responses / limma_count,
        ),
    ]
    name = f"fit_many, {rows:,} × {features}, {responses:,} response" + "s" * (responses > 1)
    name += f", {missing:.0%} missing" * bool(missing) + ", weighted" * weighted
    return Case(
        name,
        Implementation("huberfit", fit_huberfit),
        rivals,
        compute_optimality_error,
        "optimality",
    )


def make_two_thread_case() -> Case:
    X, Y = draw_errors("normal", (500, 10)), draw_errors("t2.1", (500, 20_000), 1)
    return Case(
        "fit_many, 500 × 10, 20,000 responses, two threads",
        Implementation("huberfit", lambda: fit_many(X, Y, test=0, n_jobs=2)),
        [Implementation("one thread", lambda: fit_many(X, Y, test=0), 1.8)],
    )


def make_blocked_case(patient_count: int, gene_count: int) -> Case:
    rng, patient = np.random.default_rng(0), np.arange(3 * patient_count) // 3
    values = rng.standard_normal((gene_count, patient_count))[:, patient]
    values += draw_errors("t3", values.shape, rng)
    samples = pd.DataFrame({"group": patient % 2, "patient": patient})
    limma_count = 1000
    limma = RImplementation(
        "limma duplicateCorrelation",
        "limma",
        "eBayes(lmFit(Y, X, block = b, correlation = duplicateCorrelation(Y, X, block = b)[[1]]))",
        {"X": np.c_[np.ones(len(patient)), patient % 2], "Y": values[:limma_count], "b": patient},
        target=10,
        time_factor=gene_count / limma_count,
    )
    return Case(
        f"differential_expression, {patient_count} patients × 3, {gene_count:,} genes, blocked",
        Implementation(
            "huberfit",
            lambda: differential_expression(values, samples, test="group", block="patient"),
        ),
        [limma],
    )


def make_command_case(
    name: str, directory: Path, files: list[Path], terms: list[str], *flags: str
) -> Case:
    formula = "~ " + " + ".join(terms)
    (directory / "limma.R").write_text(LIMMA_SCRIPT)
    huberfit_command = [
        sys.executable,
        "-m",
        "huberfit",
        "de",
        files[0],
        "--samples",
        files[1],
        *flags,
    ]
    huberfit_command += [
        "--formula",
        formula,
        "--test",
        terms[0],
        "--threads",
        1,
        "--out",
        directory / "de.tsv",
    ]
    limma_command = ["Rscript", "limma.R", *files, formula, *flags]
    return Case(
        f"huberfit de, {name}, whole process",
        Implementation("huberfit", lambda: run_command(*huberfit_command)),
        [
            Implementation(
                "limma robust", lambda: run_command(*limma_command, cwd=directory), 2, "Rscript"
            )
        ],
    )


def write_counts(directory: Path, samples: int = 12, genes: int = 20_000) -> list[Path]:
    rng, ids = np.random.default_rng(0), [f"s{row}" for row in range(samples)]
    means = rng.lognormal(3, 2, (genes, 1)) * rng.gamma(15, 1 / 15, (genes, samples))
    files = [directory / "counts.tsv", directory / "samples.tsv"]
    pd.DataFrame(rng.poisson(means), columns=ids).to_csv(files[0], sep="\t", index_label="gene")
    groups = pd.DataFrame({"group": np.resize(["a", "b"], samples)}, ids)
    groups.to_csv(files[1], sep="\t", index_label="sample")
    return files


def generate_cases(data_directory: Path | None) -> Iterator[Case]:
    yield make_batch_case(500, 10, 20_000, targets=(75, 20))
    yield make_two_thread_case()
    yield make_batch_case(12, 2, 20_000)
    for rows, features in (12, 2), (32, 3):
        for responses in (1, 10, 200):
            yield make_batch_case(rows, features, responses)
            yield make_batch_case(rows, features, responses, missing=0.1)
    yield make_batch_case(100, 4, 5_000, missing=0.05)
    yield make_batch_case(40, 3, 5_000, weighted=True)
    yield make_batch_case(10_000, 40, 100)
    yield make_blocked_case(12, 10_000)
    yield make_blocked_case(40, 5_000)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        yield make_command_case(
            "20,000 × 12 counts", directory, write_counts(directory), ["group"], "--counts"
        )
        if data_directory:
            for study, terms in (("all_leukemia", ["sex", "age"]), ("golub", ["class"])):
                files = [
                    data_directory / study / "expression.tsv.gz",
                    data_directory / study / "samples.tsv",
                ]
                yield make_command_case(study, directory, files, terms)
