"""Options that the commands on genotypes share."""

from functools import wraps
from pathlib import Path
from typing import Any

import click

from huberfit.cli import _options
from huberfit.cli._options import Command, Decorator

refit = click.option(
    "--refit",
    type=_options.parse_number_or_rule,
    default="hits",
    show_default=True,
    metavar="WHICH",
    help="Effects to refit fully: hits (P <= 1e-4), all, none, or a limit on P.",
)


def _make_file_list_option(name: str, description: str) -> Decorator:
    return click.option(
        name,
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        callback=_replace_empty_with_none,
        help=description,
    )


def _replace_empty_with_none(_: click.Context, __: click.Parameter, values: Any) -> Any:
    return values or None


# Passes the fields of InputOptions as keyword arguments.
add_input_options = _options.combine_decorators(
    _make_file_list_option("--sample", "The .sample file of the BGEN files, or one for each."),
    click.option("--ref-last", is_flag=True, help="In BGEN files, REF is the last allele."),
    _make_file_list_option("--keep", "Use only the samples in this file."),
    _make_file_list_option("--remove", "Leave out the samples in this file."),
    _make_file_list_option("--extract", "Use only the variant IDs in this file."),
    _make_file_list_option("--exclude", "Leave out the variant IDs in this file."),
    click.option(
        "--chr",
        multiple=True,
        metavar="LIST",
        callback=_replace_empty_with_none,
        help="Use only these chromosomes, as in 1-22,X.",
    ),
    click.option("--geno", type=float, metavar="RATE", help="Maximum missing rate of a variant."),
    click.option("--min-info", type=float, metavar="R2", help="Minimum imputation quality."),
    click.option("--keep-filtered", is_flag=True, help="Keep the records that fail FILTER."),
    click.option("--chr-set", type=int, metavar="N", help="Autosomes of a non-human species."),
    click.option("--update-sex", type=_options.input_file, help="A file of sample IDs and SEX."),
    click.option(
        "--categorical",
        multiple=True,
        metavar="NAME,...",
        callback=_replace_empty_with_none,
        help="Covariates whose values are labels, even if they are numbers.",
    ),
    _options.decimal,
)


def add_genotype_files(function: Command) -> Command:
    """Add the options that name genotypes, and pass all their files as `genotypes`."""

    @click.option("--bfile", multiple=True, metavar="PREFIX", help="PREFIX.bed, .bim and .fam.")
    @click.option("--pfile", multiple=True, metavar="PREFIX", help="PREFIX.pgen, .pvar and .psam.")
    @click.option("--vcf", "--bcf", multiple=True, metavar="FILE", help="A VCF or BCF file.")
    @click.option("--bgen", multiple=True, metavar="FILE", help="A BGEN file. All four may repeat.")
    @click.option(
        "--genotype-list", type=_options.input_file, help="A file with such a path on each line."
    )
    @wraps(function)
    def run_command(**arguments: Any) -> object:
        genotypes = [
            prefix.removesuffix(suffix) + suffix
            for option, suffix in [("bfile", ".bed"), ("pfile", ".pgen")]
            for prefix in arguments.pop(option)
        ]
        genotypes += [*arguments.pop("vcf"), *arguments.pop("bgen")]
        if list_path := arguments.pop("genotype_list"):
            from huberfit._tables.files import read_text

            genotypes += filter(None, map(str.strip, read_text(list_path).splitlines()))
        return function(genotypes=genotypes, **arguments)

    return run_command


def add_cis_inputs(maf_threshold: float) -> Decorator:
    """Add the inputs of `cis` and `weights`. Options take tensorQTL's spelling too."""
    return _options.combine_decorators(
        click.argument("genotypes", nargs=-1, required=True),
        click.argument("phenotypes"),
        click.option(
            "--covariates",
            "--cov",
            "--covar",
            "covariates",
            multiple=True,
            metavar="TABLE",
            help="Covariates, with the samples in columns or in rows. May repeat.",
        ),
        click.option(
            "--window",
            default=1_000_000,
            show_default=True,
            help="Bases on each side of the phenotype.",
        ),
        click.option(
            "--maf-threshold",
            "--maf_threshold",
            "--maf",
            "maf_threshold",
            default=maf_threshold,
            show_default=True,
            help="Minimum minor allele frequency.",
        ),
        click.option("--region", metavar="CHR[:FROM-TO]", help="Only phenotypes that start here."),
        click.option("--seed", default=0, show_default=True, help="The random seed."),
    )
