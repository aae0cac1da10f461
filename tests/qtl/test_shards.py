from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal
from scipy import stats

from huberfit.cli import main
from huberfit.genomics import merge_cis_qtl
from tests.qtl.conftest import map_from_frames, read_outputs

REGIONS = ["22:1-100000", "22:100001-200000", "22:200001-300000"]


def assert_outputs_equal(prefix, expected_prefix):
    (genes, pairs), (expected, expected_pairs) = read_outputs(prefix), read_outputs(expected_prefix)
    assert_frame_equal(genes, expected, rtol=1e-3)
    pairs = pairs.sort_values(["phenotype_id", "pos"], ignore_index=True)
    assert_frame_equal(pairs, expected_pairs)


def test_few_genes_get_benjamini_hochberg_qvalues(study):
    study.bed.iloc[2:5, 4:] += 0.6 * study.genotypes.iloc[[124, 174, 224]].to_numpy()
    genes = map_from_frames(study)
    assert (genes["pval_weighted"] > 0.5).sum() <= 1  # Storey's estimate would be below 1
    np.testing.assert_allclose(genes["qval"], stats.false_discovery_control(genes["pval_weighted"]))


def test_merged_shards_equal_one_run(study, tmp_path):
    map_from_frames(study, out=tmp_path / "whole")
    for index, region in enumerate(REGIONS):
        map_from_frames(study, region=region, out=tmp_path / f"shard{index}")
    files = sorted(map(str, tmp_path.glob("shard*")), reverse=True)
    result = CliRunner().invoke(main, ["merge", *files, "--out", str(tmp_path / "merged")])
    assert "2 of 6 phenotypes" in result.output
    assert_outputs_equal(tmp_path / "merged", tmp_path / "whole")

    with pytest.warns(UserWarning, match="overlap; 'gene0', 'gene1'"):
        merge_cis_qtl([tmp_path / "whole", tmp_path / "shard0"], tmp_path / "overlap")
    assert_outputs_equal(tmp_path / "overlap", tmp_path / "whole")


def test_merge_rejects_absent_and_incompatible_shards(study, tmp_path):
    first, second, out = tmp_path / "a", tmp_path / "b", tmp_path / "merged"
    map_from_frames(study, region=REGIONS[0], out=first)
    with pytest.raises(FileNotFoundError, match=r"b\.cis_qtl\.txt\.gz"):
        merge_cis_qtl([first, second], out)
    with pytest.raises(ValueError, match="would overwrite"):
        merge_cis_qtl([first], first)
    map_from_frames(study, region=REGIONS[1], statistic="min-p", out=second)
    with pytest.raises(ValueError, match="different options"):
        merge_cis_qtl([first, second], out)


@pytest.mark.filterwarnings("ignore:kept")
def test_concurrent_and_repeated_runs_on_one_prefix_lose_nothing(study, tmp_path):
    map_from_frames(study, out=tmp_path / "whole")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda r: map_from_frames(study, region=r, out=tmp_path / "one"), REGIONS))
    assert_outputs_equal(tmp_path / "one", tmp_path / "whole")
    with pytest.warns(UserWarning, match="kept 4 rows"):
        map_from_frames(study, region=REGIONS[1], out=tmp_path / "one")
    assert_outputs_equal(tmp_path / "one", tmp_path / "whole")
    assert not (tmp_path / "one.chunks").exists()


def test_runs_with_other_settings_are_not_mixed(study, tmp_path):
    out = tmp_path / "one"
    map_from_frames(study, region=REGIONS[0], out=out)
    with pytest.raises(ValueError, match="a run with other covariates"):
        map_from_frames(study, region=REGIONS[1], covariates=None, out=out)
    map_from_frames(study, region=REGIONS[0], covariates=None, out=out)
    map_from_frames(study, phenotypes=study.bed[3:], out=out)  # replaces the whole chromosome
    genes, pairs = read_outputs(out)
    assert list(genes["phenotype_id"]) == list(pd.unique(pairs["phenotype_id"]))
    assert len(genes) == 3
