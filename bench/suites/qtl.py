"""`huberfit cis` against QTLtools, as complete processes, and prediction weights against cv.glmnet.

QTLtools runs its permutation pass alone, by least squares. `huberfit cis` by default also writes
the nominal pass and refits its hits.
"""

import gzip
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bench.harness import Case, Implementation, RImplementation, run_command
from bench.suites._geuvadis import get_geuvadis_files, read_adjusted_windows
from bench.suites._linkage import simulate_linked_genotypes
from huberfit.genomics import prediction_weights
from huberfit.genomics.weights.nested import ElasticNetTrainer

FOLD_COUNT = 5


class _CachedImplementation(Implementation):
    """A slow rival that is measured once for several cases."""

    measurement = None

    def measure_round(self, clock):
        self.measurement = self.measurement or super().measure_round(clock)
        return self.measurement


def _run_huberfit(name, genotypes, bed, covariates, *options, out, threads=1):
    arguments = [
        name,
        genotypes,
        bed,
        "--covariates",
        covariates,
        "--out",
        out,
        "--threads",
        threads,
    ]
    run_command(sys.executable, "-m", "huberfit", *arguments, *options)


def _run_qtltools(vcf, bed, covariates, *options, out, mode=("--permute", 1000)):
    inputs = ["--vcf", vcf, "--bed", bed, "--cov", covariates, "--out", out]
    run_command("QTLtools", "cis", *inputs, *mode, *options)


def _write_indexed_file(path, text, preset):
    path.write_text(text)
    run_command("bgzip", "-f", path)
    run_command("tabix", "-f", "-p", preset, f"{path}.gz")
    return f"{path}.gz"


def _generate_geuvadis_cases(data_directory, directory):
    plink, bed, covariates = get_geuvadis_files(data_directory)
    vcf, region = (
        plink.with_name("genotypes_16-22Mb.vcf.gz"),
        ["--region", "chr22:17000000-21000000"],
    )
    run_rival = partial(_run_qtltools, vcf, bed, covariates, *region, out=directory / "theirs")
    rival = _CachedImplementation("QTLtools cis", run_rival, 10, requirement="QTLtools")
    run_cis = partial(_run_huberfit, "cis", out=directory / "ours")
    for name, genotypes, mode in [
        ("permutation pass", plink, "cis"),
        ("both passes", plink, "both"),
        ("permutation pass, from the VCF", vcf, "cis"),
    ]:
        options = [*region, "--permutations", 1000, "--mode", mode]
        subject = Implementation("huberfit", partial(run_cis, genotypes, bed, covariates, *options))
        yield Case(f"cis, GEUVADIS, 75 genes, {name}", subject, [rival])

    # Both tools take their thresholds from a finished permutation pass.
    options = [*region, "--permutations", 1000, "--mode", "cis"]
    _run_huberfit("cis", plink, bed, covariates, *options, out=directory / "first")
    genes = pd.read_table(table := directory / "first.cis_qtl.txt.gz", index_col=0)
    genes["pval_nominal_threshold"].to_csv(directory / "thresholds", sep=" ", header=False)
    options = [*region, "--mode", "cis_independent", "--cis-output", table]
    run_mapping = partial(run_rival, mode=("--mapping", directory / "thresholds"))
    yield Case(
        "cis, GEUVADIS, 75 genes, independent signals",
        Implementation("huberfit", partial(run_cis, plink, bed, covariates, *options)),
        [Implementation("QTLtools cis --mapping", run_mapping, 5, requirement="QTLtools")],
    )

    options = ["--region", "chr22:17000000-31000000", "--mode", "cis"]
    run = partial(run_cis, plink, bed, covariates, *options)
    yield _make_two_thread_case("cis, GEUVADIS, 17-31 Mb, 10,000 permutations", run)


def _make_two_thread_case(name, run):
    subject = Implementation("two threads", partial(run, threads=2))
    return Case(f"{name}, two threads", subject, [Implementation("one thread", run, 1.8)])


def _make_dosage_case(data_directory, directory):
    source = data_directory / "geuvadis_dosage"
    vcf, covariates = source / "dosages_16-20Mb.vcf.gz", source / "covariates.txt.gz"
    with gzip.open(source / "phenotypes.bed.gz") as file:
        table = pd.read_csv(file, sep="\t")
    table = table[:12].copy()
    table.insert(4, "group", ".")
    table.insert(5, "strand", "+")
    bed = _write_indexed_file(directory / "dosage.bed", table.to_csv(sep="\t", index=False), "bed")
    return _make_cis_case(
        f"GEUVADIS imputed dosages, {len(table)} genes", (vcf, bed, covariates), directory
    )


def _make_simulated_case(directory, samples, variants, genes, switch):
    """Every variant lies in every window. With `switch` at 1 the variants are unlinked."""
    rng, ids = np.random.default_rng(0), [f"s{number}" for number in range(samples)]
    calls = np.array(["0/0", "0/1", "1/1"])[
        simulate_linked_genotypes(rng, variants, samples, switch).astype(int)
    ]
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *ids]
    lines = ["##fileformat=VCFv4.2", "##contig=<ID=1>"]
    lines += ['##FORMAT=<ID=GT,Number=1,Type=String,Description="Call">', "\t".join(header)]
    lines += [
        "\t".join([f"1\t{j + 1}\trs{j}\tA\tG\t.\t.\t.\tGT", *row])
        for j, row in enumerate(calls.tolist())
    ]
    vcf = _write_indexed_file(directory / "simulated.vcf", "\n".join([*lines, ""]), "vcf")

    positions = {"#chr": 1, "start": 0, "end": 1, "id": [f"g{k}" for k in range(genes)]}
    table = pd.DataFrame(positions | {"group": ".", "strand": "+"})
    table = table.join(pd.DataFrame(rng.standard_t(3, (genes, samples)), columns=ids))
    bed = _write_indexed_file(
        directory / "simulated.bed", table.to_csv(sep="\t", index=False), "bed"
    )
    covariates = pd.DataFrame(rng.normal(size=(10, samples)), columns=ids).add_prefix("PC", axis=0)
    covariates.to_csv(directory / "covariates.txt", sep="\t", index_label="id")
    name = f"{samples:,} samples, {variants:,} {'un' * (switch == 1)}linked variants, {genes} genes"
    return _make_cis_case(name, (vcf, bed, directory / "covariates.txt"), directory)


def _make_cis_case(name, files, directory):
    options = ["--permutations", 1000, "--mode", "cis"]
    subject = Implementation(
        "huberfit", partial(_run_huberfit, "cis", *files, *options, out=directory / "ours")
    )
    run_rival = partial(_run_qtltools, *files, out=directory / "theirs")
    return Case(
        f"cis, {name}", subject, [Implementation("QTLtools cis", run_rival, requirement="QTLtools")]
    )


def _wrap_cv_glmnet(windows, target):
    """The result is the concatenation of the genes' weights."""
    arrays = {
        f"{k}{g}": array
        for g, window in enumerate(windows)
        for k, array in zip("Xy", window, strict=True)
    }
    fits = ", ".join(
        f"cv.glmnet(X{g}, y{g}, alpha=0.5, nfolds={FOLD_COUNT})" for g in range(len(windows))
    )
    result = 'unlist(lapply(fit, function(f) coef(f, s="lambda.min")[-1]))'
    return RImplementation("cv.glmnet", "glmnet", f"list({fits})", arrays, result, target=target)


def _make_weights_case(name, windows, training_count, target=None):
    """One cross-validated fit per gene, in which huberfit tries both losses."""
    trainer = ElasticNetTrainer("auto", 0.5, FOLD_COUNT, 0)
    train = [(np.asfortranarray(X[:training_count]), y[:training_count]) for X, y in windows]

    def compute_error(weights):
        parts = np.split(weights, np.cumsum([X.shape[1] for X, _ in windows])[:-1])
        pairs = [
            pd.DataFrame({0: X[training_count:] @ w, 1: y[training_count:]})
            for (X, y), w in zip(windows, parts, strict=True)
        ]
        return 1 - np.nan_to_num([pair.corr("spearman").iloc[0, 1] for pair in pairs]).mean()

    subject = Implementation(
        "huberfit", lambda: np.concatenate([trainer.fit(*gene).weights for gene in train])
    )
    return Case(
        f"weights, {name}",
        subject,
        [_wrap_cv_glmnet(train, target)],
        compute_error,
        "1 − held-out Spearman",
    )


def _simulate_windows(samples, variants, genes):
    rng = np.random.default_rng(0)
    X = simulate_linked_genotypes(rng, variants, samples).T
    signals = [X[:, rng.choice(variants, 3)] @ rng.normal(0, 0.6, 3) for _ in range(genes)]
    return [(X, signal + rng.standard_t(3, samples)) for signal in signals]


def _generate_weights_cases(data_directory, directory):
    files = get_geuvadis_files(data_directory)
    yield _make_weights_case(
        "GEUVADIS, 6 genes", list(read_adjusted_windows(data_directory, step=102)), 290, target=1
    )

    region = "chr22:17000000-17600000"
    windows = list(read_adjusted_windows(data_directory, region=region))
    run = partial(_run_huberfit, "weights", *files, out=directory / "ours.db")
    subject = Implementation(
        "huberfit", partial(run, "--region", region), time_factor=1 / (FOLD_COUNT + 1)
    )
    name = f"weights, GEUVADIS, {len(windows)} genes, the command's time per cross-validated fit"
    yield Case(name, subject, [_wrap_cv_glmnet(windows, 1)])
    run = partial(prediction_weights, *files, region="chr22:17000000-19000000")
    yield _make_two_thread_case(
        "weights, GEUVADIS, 17-19 Mb", lambda threads=1: run(n_jobs=threads)
    )


def generate_cases(data_directory):
    with tempfile.TemporaryDirectory() as name:
        directory, can_index = Path(name), shutil.which("bgzip") and shutil.which("tabix")
        if data_directory:
            yield from _generate_geuvadis_cases(data_directory, directory)
            yield from _generate_weights_cases(data_directory, directory)
        if data_directory and can_index:
            yield _make_dosage_case(data_directory, directory)
        if can_index:
            yield _make_simulated_case(directory, 3000, 1000, 12, switch=1)
        yield _make_weights_case("100 × 300, 10 genes", _simulate_windows(300, 300, 10), 100)
        yield _make_weights_case("2,000 × 1,500", _simulate_windows(2500, 1500, 1), 2000)
