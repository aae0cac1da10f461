import resource
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

from huberfit._tables import join_samples, read_table, write_table
from huberfit._utils.output_files import check_output, write_atomically
from huberfit.cli import main


def test_join_matches_ids_and_reports_dropped_samples():
    with pytest.warns(
        UserWarning, match=r"1 of fam \('01005'\); 1 of pheno \('1005'\).*spell them"
    ):
        join = join_samples({"fam": ["a", "01005", "b"], "pheno": ["b", "1005", "a"]})
    assert join.ids == ["a", "b"]
    assert join.rows["fam"].tolist() == [0, 2]
    assert join.rows["pheno"].tolist() == [2, 0]


@pytest.mark.parametrize(
    ("other", "message"),
    [(["a", "a"], "pheno repeats the sample ID 'a'"), (["x"], "fam has 'a', 'b'; pheno has 'x'")],
)
def test_join_rejects_repeated_or_disjoint_ids(other, message):
    with pytest.raises(ValueError, match=message):
        join_samples({"fam": ["a", "b"], "pheno": other})


@pytest.mark.parametrize("name", ["out.tsv", "out.csv", "out.CSV.gz", "out.parquet"])
def test_round_trip_is_exact(tmp_path, name):
    names = ["=SUM(A1)", "-", 'a "b", c\td', "@x", "é"]
    values = np.array([np.pi, np.nan, 1e-300, -2, 0])
    write_table(pd.DataFrame({"=name": names, "value": values}), tmp_path / name)
    table = read_table(tmp_path / name)
    assert table.get_text("=name") == names
    assert_array_equal(table.parse_numbers("value"), values)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_formula_prefixes_are_escaped(capsys):
    write_table({"+id": ["=1+1", "-2+3", "-2", "+"], "x": np.array([-1, np.nan, 0.5, 2])}, "-")
    assert capsys.readouterr().out == "'+id\tx\n'=1+1\t-1\n'-2+3\tNA\n-2\t0.5\n+\t2\n"


def test_failed_write_preserves_existing_file(tmp_path):
    path = tmp_path / "out.tsv"
    path.write_text("old")

    def interrupt_write():
        with write_atomically(path) as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupt_write()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_check_output_rejects_invalid_paths(tmp_path):
    with pytest.raises(ValueError, match="would overwrite"):
        check_output(tmp_path / "a.csv", None, tmp_path / "." / "a.csv")
    with pytest.raises(ValueError, match="there is no directory"):
        check_output(tmp_path / "absent" / "a.csv")


def test_second_writer_of_an_output_is_rejected(tmp_path):
    path = tmp_path / "out.tsv"
    with write_atomically(path) as temporary:
        temporary.write_text("first")
        with pytest.raises(OSError, match="another run is writing"):
            write_table({"x": ["second"]}, path)
    assert path.read_text() == "first"
    assert list(tmp_path.iterdir()) == [path]


def test_file_size_limit_error_names_the_output(tmp_path):
    script = "from huberfit._tables import *; write_table({'x': ['a'] * 10**6}, 'big.tsv')"
    process = subprocess.run(
        [sys.executable, "-B", "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert "cannot write big.tsv: File too large" in process.stderr
    assert not list(tmp_path.iterdir())


def test_single_valued_option_cannot_repeat():
    result = CliRunner().invoke(main, ["fit", "table.csv", "--out", "a.tsv", "--out=b.tsv"])
    assert result.exit_code == 2
    assert "--out takes one value, but is given 2 times" in result.output
