import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bench.suites._families import simulate_null_genes
from huberfit.genomics import cis_qtl, open_genotypes
from huberfit.genomics.mixed_model.markers import find_model_variants
from huberfit.genomics.regions.relatedness import estimate_relatedness
from huberfit.genomics.simulation import simulate_cohort

SAMPLE_COUNT = 300
OPTIONS = {"window": 10_000_000, "permutations": 200}


def simulate_families(prefix, family_size):
    simulate_cohort(prefix, SAMPLE_COUNT, 2200, family_size=family_size, related_fraction=1, fst=0)
    return prefix


@pytest.mark.parametrize("family_size", [1, 2, 5])
def test_relatedness_is_the_sum_of_squared_kinships(tmp_path, family_size):
    genotypes = open_genotypes(simulate_families(tmp_path / "cohort", family_size))
    intercept, samples = np.full((SAMPLE_COUNT, 1), SAMPLE_COUNT**-0.5), np.arange(SAMPLE_COUNT)
    estimate, _ = estimate_relatedness(
        genotypes, samples, find_model_variants(genotypes), intercept
    )
    assert estimate == pytest.approx((family_size - 1) / 4, rel=0.15, abs=0.02)


def test_gene_level_pvalues_are_calibrated_in_families(tmp_path):
    prefix = simulate_families(tmp_path / "cohort", 6)
    bed = simulate_null_genes(prefix, 66, 0.7, np.random.default_rng(0))
    assert (cis_qtl(prefix, bed, model="linear", **OPTIONS)["pval_weighted"] < 0.05).mean() > 0.15
    with pytest.warns(UserWarning, match="samples are related"):
        genes = cis_qtl(prefix, bed, **OPTIONS)
    for column in ["pval_weighted", "pval_beta"]:
        assert stats.kstest(genes[column], "uniform").pvalue > 0.01


@pytest.mark.filterwarnings("ignore:the samples are related")
def test_interaction_with_a_variable_that_siblings_share_is_calibrated(tmp_path):
    prefix, rng = simulate_families(tmp_path / "cohort", 6), np.random.default_rng(0)
    bed = simulate_null_genes(prefix, 66, 0.7, rng)
    options = {"interaction": pd.Series(rng.normal(size=50).repeat(6), bed.columns[4:]), **OPTIONS}
    assert cis_qtl(prefix, bed, model="linear", **options)["pval_weighted"].median() < 0.33
    assert stats.kstest(cis_qtl(prefix, bed, **options)["pval_weighted"], "uniform").pvalue > 0.01


@pytest.mark.filterwarnings("ignore:the samples are related")
def test_kinship_can_come_from_other_genotypes(tmp_path):
    prefix = simulate_families(tmp_path / "cohort", 4)
    bed = simulate_null_genes(prefix, 44, 0.5, np.random.default_rng(1))
    bed = bed[bed["#chr"] == "2"].reset_index(drop=True)
    genotypes = open_genotypes(prefix, chr=2)
    variants, dosages = genotypes.variants(), genotypes.read(range(len(genotypes))).dosages()
    causal = int(np.abs(variants["pos"] - bed["end"][0]).argmin())
    bed.iloc[0, 4:] += 1.5 * dosages[causal]
    expected = cis_qtl(prefix, bed, mode="cis_independent", chr=2, **OPTIONS)
    assert expected["variant_id"].tolist() == [variants["id"][causal]]
    assert expected["slope"][0] == pytest.approx(1.5, abs=3 * expected["slope_se_wald"][0])

    frame = pd.DataFrame(dosages, columns=genotypes.samples)
    options = {"variants": variants, "model_genotypes": prefix, **OPTIONS}
    actual = cis_qtl(frame, bed, mode="cis_independent", **options)
    pd.testing.assert_frame_equal(actual, expected)
    with pytest.raises(ValueError, match="lacks the samples 'new'"):
        cis_qtl(frame.assign(new=1), bed.assign(new=0.5), **options)
