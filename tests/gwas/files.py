"""Small genotype files, and the external programs that convert them."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest


def run_program(program, *arguments):
    """Return the program's standard output, or skip the test if it is not installed."""
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    if program.startswith("plink"):
        arguments += ("--threads", 1, "--memory", 640)
    process = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def convert_vcf(path, suffix, index=True):
    out = path.with_suffix(suffix)
    run_program("bcftools", "view", "-Ob" if suffix == ".bcf" else "-Oz", "-o", out, path)
    if index:
        run_program("bcftools", "index", "-f", out)
    return out


def draw_random_calls(variants, samples, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, rng.uniform(0.05, 0.9, (variants, 1)), (variants, samples)).astype(
        float
    )
    calls[rng.random(calls.shape) < missing] = np.nan
    return calls


def make_sample_ids(count):
    return [f"{i:03}" for i in range(count)]


def _format_sites(count):
    return [f"22\t{10 * (i + 1)}\trs{i}\tA\tG" for i in range(count)]


def write_bed(prefix, calls):
    from bed_reader import to_bed

    count, path = len(calls), Path(f"{prefix}.bed")
    properties = {
        "iid": make_sample_ids(calls.shape[1]),
        "chromosome": ["22"] * count,
        "sid": [f"rs{i}" for i in range(count)],
        "bp_position": 10 * np.arange(1, count + 1),
        "allele_1": ["G"] * count,
        "allele_2": ["A"] * count,
    }
    to_bed(path, calls.T, properties, num_threads=1)
    return path


def write_pgen(prefix, dosages):
    from pgenlib import PgenWriter

    count, samples = dosages.shape
    path = Path(f"{prefix}.pgen")
    has_dosages, coded = bool(np.nansum(dosages % 1)), np.nan_to_num(dosages, nan=-9)
    with PgenWriter(bytes(path), samples, count, False, dosage_present=has_dosages) as writer:
        if has_dosages:
            writer.append_dosages_batch(coded)
        else:
            writer.append_biallelic_batch(coded.astype(np.int8))
    header = ["##source=tests", "#CHROM\tPOS\tID\tREF\tALT"]
    path.with_suffix(".pvar").write_text("\n".join([*header, *_format_sites(count), ""]))
    path.with_suffix(".psam").write_text("\n".join(["#IID", *make_sample_ids(samples), ""]))
    return path


def write_vcf(prefix, dosages):
    is_hard_calls = not np.nansum(dosages % 1)
    columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    lines = [
        "##fileformat=VCFv4.2",
        "##contig=<ID=22>",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        '##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">',
        "\t".join(columns + make_sample_ids(dosages.shape[1])),
    ]
    for site, row in zip(_format_sites(len(dosages)), dosages.tolist(), strict=True):
        cells = [{0: "0/0", 1: "0|1", 2: "1/1"}.get(value, "./.") for value in row]
        if not is_hard_calls:
            cells = [f"./.:{value}".replace("nan", ".") for value in row]
        lines.append("\t".join([site, ".", ".", ".", "GT" if is_hard_calls else "GT:DS", *cells]))
    path = Path(f"{prefix}.vcf")
    path.write_text("\n".join([*lines, ""]))
    return path


def write_vcf_records(path, records, sample_count, header_lines=()):
    """Write `records`, whose fields are separated by spaces."""
    fields = {"GT": "1,Type=String", "DS": "A,Type=Float", "DP": "1,Type=String"}
    fields |= {"HDS": ".,Type=Float", "GP": "G,Type=Float", "XX": "1,Type=String"}
    columns = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT " + " ".join(
        make_sample_ids(sample_count)
    )
    lines = [
        "##fileformat=VCFv4.2",
        *header_lines,
        *(f"##contig=<ID={name}>" for name in dict.fromkeys(r.split()[0] for r in records if r)),
        *(f'##FORMAT=<ID={key},Number={rest},Description="">' for key, rest in fields.items()),
        *(line.replace(" ", "\t") for line in [columns, *records]),
    ]
    path.write_text("\n".join([*lines, ""]))
    return path


def write_bgen(prefix, dosages, index=True, **options):
    """Write 16-bit probabilities with the given ALT dosages, and the sample IDs."""
    from bgen import BgenWriter

    path, samples = Path(f"{prefix}.bgen"), make_sample_ids(dosages.shape[1])
    with BgenWriter(path, len(samples), samples, **options) as writer:
        for number, row in enumerate(dosages):
            probabilities = np.maximum(1 - np.abs(row[:, None] - np.arange(3)), 0)
            site = "", f"rs{number}", "22", 10 * (number + 1), ["A", "G"]
            writer.add_variant(*site, probabilities, bit_depth=16)
    if not index:
        Path(f"{path}.bgi").unlink()
    return path
