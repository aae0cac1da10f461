import gzip
import subprocess
import sys
from compression import zstd

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from huberfit._tables import read_table, use_decimal_mark

CLEAN = "id,group,age,dose\n01005,a,53,1.25\n01010,b,19,NA\n03002,a,52,-0.5\n04006,b,38,1e3\n"
SPACED = CLEAN.replace(",", " ")


def parse_numbers_and_ids(table):
    return table.parse_numbers(["age", "dose"]), table.parse_ids("id")


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content):
        path = tmp_path / "table.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return write_and_read


def quote_all_fields(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


LAYOUTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "spaces": SPACED,
    "spaces and decimal commas": SPACED.replace(".", ","),
    "aligned": SPACED.replace(" ", "   ").replace("\n", " \n  "),
    "spaces in the header, tabs below": CLEAN.replace(",", " ", 3).replace(",", "\t"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in blocks": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n03", "\n\n  \n,,,\n03") + ",,,\n\n",
    "title": "Trial 7, second arm\n\n" + CLEAN,
    "title right above": "Trial 7\n" + CLEAN,
    "padded title": "Trial 7,,,\n,,,\n" + CLEAN,
    "title as wide as the table": "Made, on, a, Monday\n\n" + CLEAN,
    "title over spaces": "The second arm\n" + SPACED,
    "group names above": "Who,,What,\n" + CLEAN,
    "comments": "## version 2\n# made by a, b, c, d\n" + CLEAN + "# end\n",
    "header as a comment": "#" + CLEAN,
    "header as NumPy writes it": "# " + CLEAN,
    "NumPy's header over spaces": "# " + SPACED,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "header in capitals": CLEAN.replace("id,group,age,dose", "ID ,Group , AGE,Dose"),
    "space after commas": CLEAN.replace(",", ", "),
    "quoted": quote_all_fields(CLEAN),
    "quoted, space after commas": quote_all_fields(CLEAN).replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on the header": CLEAN.replace("\n", ",\n", 1),
    "trailing separator on the rows": CLEAN.replace("\n", ",\n").replace("dose,", "dose"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "Zstandard": zstd.compress(CLEAN.encode()),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "GEO series matrix": '!Series_title\t"A"\n!Sample_x\t"a"\t"b"\t"c"\n'
    + "!series_matrix_table_begin\n"
    + CLEAN.replace(",", "\t")
    + "!series_matrix_table_end\n",
    "minus sign": CLEAN.replace("-", "−"),
    **{f"missing as {na!r}": CLEAN.replace("NA", na) for na in ["", ".", "n/a", "NaN", "#N/A"]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_values(read_content, layout):
    table = read_content(LAYOUTS[layout])
    assert len(table.columns) == 4
    assert table.parse_ids(table.find_sample_column()) == ["01005", "01010", "03002", "04006"]
    assert table.parse_labels("group") == ["a", "b", "a", "b"]
    expected = [[53, 1.25], [19, np.nan], [52, -0.5], [38, 1000]]
    assert_array_equal(table.parse_numbers(["age", "dose"]), expected)


@pytest.mark.parametrize(
    ("text", "columns", "first"),
    [
        ('"01005" "01010"\n"g 1" 1.5 2\n"g2" 3 4\n', ["", "01005", "01010"], ["g 1", "g2"]),
        ("group\ns1\ta\ns2\tb\n", ["", "group"], ["s1", "s2"]),
        ('"","x"\n"s1",1\n"s2",2\n', ["", "x"], ["s1", "s2"]),
        ("#FID\tIID\ty\n0\ta\t1\n0\tb\t2\n", ["FID", "IID", "y"], ["0", "0"]),
        ("#IID\tsite\na\tx\nb\ty\n", ["IID", "site"], ["a", "b"]),
        ("A title\nprobe\t01005\t01010\ng1\t1.5\t2\n", ["probe", "01005", "01010"], ["g1"]),
        ("y,400.5,401.0\n1,2,3\n2,3,4\n", ["y", "400.5", "401.0"], ["1", "2"]),
        ("#chr\t001\t002\n1\tinf\t2\n2\t1\t3\n2\t1\t3\n", ["chr", "001", "002"], ["1", "2", "2"]),
        ("001\t002\ng\t−1.5\t2.5\nh\t1.5\t3\n", ["", "001", "002"], ["g", "h"]),
        ('"dose\n(mg)",y\n1,2\n3,4\n', ["dose\n(mg)", "y"], ["1", "3"]),
        ("FID\tIID\tage sex\n0\ta\t30 1\n", ["FID", "IID", "age", "sex"], ["0"]),
        ("FID\tIID\tbody mass\n0\ta\t70\n", ["FID", "IID", "body mass"], ["0"]),
        ("t °C,x\n1,2\n".encode("cp1252"), ["t °C", "x"], ["1"]),
        ('note,x\n"two\nlines",2\n', ["note", "x"], ["two\nlines"]),
        ('Title,\n"dose\n(mg)",y\n1,2\n3,4\n', ["dose\n(mg)", "y"], ["1", "3"]),
        ("PAR1,x\n1,2\n", ["PAR1", "x"], ["1"]),
        ("x\n1\n2\n", ["x"], ["1", "2"]),
        ("x,notes\n1,a;b\n2,c;d\n", ["x", "notes"], ["1", "2"]),
        ("x,,y\n1,,2\n3,,4\n", ["x", "y"], ["1", "3"]),
    ],
)
def test_header_is_detected(read_content, text, columns, first):
    table = read_content(text)
    assert table.columns == columns
    assert table.get_text(columns[0]) == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("id,age,dose\n", "a header but no rows"),
        (CLEAN[:-8], "line 5: 2 fields where the header has 4"),
        (CLEAN.replace("19", "1,9"), "line 3: 5 fields"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated or damaged"),
        (b"PAR1\x15 and no more", "truncated or damaged"),
        (CLEAN.replace("group", "age"), "more than one column is named 'age'"),
        (CLEAN.replace("03002", "01005"), "line 4, column 'id': the ID '01005' repeats line 2"),
        (CLEAN.replace("03002", ""), "line 4, column 'id': the ID is empty"),
        (CLEAN.replace("\n03002,a,52", "\n \n\n03002,a,5 2"), "line 6, column 'age': '5 2' is not"),
        (CLEAN.replace("1e3", "inf"), "line 5, column 'dose': 'inf' is not finite"),
        (CLEAN.replace("NA", '"1'), "line 3: a quote is never closed"),
        (CLEAN.replace("53", '"1,053"'), "line 2, column 'age': '1,053' may have a decimal mark"),
        ("id;age;dose\na;1.053;1,5\nb;2;2,5\n", "line 2, column 'age': '1.053' may have"),
        (CLEAN.replace("NA", '"2,5"'), "line 3, column 'dose': '2,5' has another decimal mark"),
        (CLEAN.replace(",b", ',"b'), "line 3: a quote is never closed"),
        ("a,b,y\n1.5,7,3.1,0\n2.5,8,4,1\n", "line 1 names 3 columns, but the rows have one field"),
        ("a,b,y\n1,7,3.1,0\n1,8,4,1\n", "such as '1' and not row names"),
        pytest.param("x" * 20_000_000, "line above the limit", id="long line"),
        pytest.param("x," * 1_000_001, "line above the limit", id="many fields"),
        (CLEAN + "Total,,162,1\n", "line 6: 'Total' looks like a row of totals"),
        (CLEAN.partition("\n")[2].replace("53", "5.3"), "line 1 holds numbers, not column names"),
        ("id,age,dose\na,1,2,3,4\nb,5,6,7,8\n", "line 1 names 3 columns, but line 2 has 5"),
        (CLEAN.replace("dose", "doses"), "no column 'dose'; did you mean 'doses'"),
        (CLEAN.replace("group,age", "AGE,Age"), "'age' could mean any of 'AGE', 'Age'"),
    ],
)
def test_errors_name_the_cause(read_content, content, message):
    with pytest.raises(ValueError, match=message) as error:
        parse_numbers_and_ids(read_content(content))
    assert "table.txt" in str(error.value)


def test_column_type_follows_most_values(read_content):
    table = read_content("site,chrom,x\nNone,1,1\nNA,2,\nb,X,2\n")
    assert list(map(table.is_numeric, table.columns)) == [False, True, True]
    assert table.parse_labels("site") == ["None", None, "b"]
    assert table.parse_labels("CHROM") == ["1", "2", "X"]
    with pytest.raises(ValueError, match="line 4, column 'chrom': 'X' is not a number"):
        table.parse_numbers("chrom")


def test_thousands_points_among_integers_are_rejected(read_content):
    with pytest.raises(ValueError, match=r"'1\.346' may have a decimal mark or a thousands"):
        read_content("gene;a;b\ng0;1.346;7\ng1;681;12.003\n").parse_numbers("a")
    assert read_content("gene;a;b\ng0;1.346;7\ng1;681;0.003\n").parse_numbers("a").tolist() == [
        1.346,
        681,
    ]
    assert read_content("gene;a;b\ng0;1.346;700\ng1;6.810;3\n").parse_numbers("a").tolist() == [
        1.346,
        6.81,
    ]


def test_bgzip_without_eof_marker_is_rejected(read_content):
    def compress_block(text):
        packed = gzip.compress(text.encode())[10:]
        size = (len(packed) + 17).to_bytes(2, "little")
        return bytes.fromhex("1f8b08040000000000ff060042430200") + size + packed

    assert len(read_content(compress_block(CLEAN) + compress_block(""))) == 4
    with pytest.raises(ValueError, match="truncated"):
        read_content(compress_block(CLEAN))


def test_select_expands_lists_and_ranges(read_content):
    table = read_content('age,PC1,PC2,PC3,IL-6,"a,b"\n1,2,3,4,5,6\n')
    assert table.select_columns(["pc1-PC3, age", "IL-6", "a,b"]) == [
        "PC1",
        "PC2",
        "PC3",
        "age",
        "IL-6",
        "a,b",
    ]
    with pytest.raises(ValueError, match="no column 'PC1-PC9'"):
        table.select_columns("PC1-PC9")


def test_near_duplicate_levels_raise_a_warning(read_content):
    with pytest.warns(UserWarning, match="line 4, column 'g': 'case', 'Case' differ only"):
        read_content("g,x\ncase,1\ncontrol,2\nCase,3\n").parse_labels("g")


def test_infinite_argument_allows_infinity(read_content):
    assert read_content("x,y\n-Inf,1\nNA,2\n").parse_numbers("x", infinite=True)[0] == -np.inf


def test_parquet_and_frames_keep_index_and_types(tmp_path):
    frame = pd.DataFrame(
        {"x": [0.1, np.nan], "n": pd.array([None, 2], "Int64"), "g": pd.Categorical(["a", None])},
        index=pd.Index(["007", "008"], name="sample"),
    )
    frame.to_parquet(tmp_path / "table.parquet")
    for table in map(
        read_table, [frame, tmp_path / "table.parquet", pl.read_parquet(tmp_path / "table.parquet")]
    ):
        assert table.parse_ids(table.find_sample_column()) == ["007", "008"]
        assert table.parse_labels("g") == ["a", None]
        assert_array_equal(table.parse_numbers(["x", "n"]), [[0.1, np.nan], [np.nan, 2]])


def test_transposed_table_reports_original_cell(read_content):
    table = read_content("id;01;02;03\nage;1,5;2;3\nsex;F;M;F\npc;1;oops;2\n").transpose()
    assert table.parse_ids("id") == ["01", "02", "03"]
    assert table.parse_labels("sex") == ["F", "M", "F"]
    assert_array_equal(table.parse_numbers("age"), [1.5, 2, 3])
    with pytest.raises(ValueError, match="line 4, column '02': 'oops'"):
        table.parse_numbers("pc")


def test_text_files_do_not_import_pandas(tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN + "\n")
    script = (
        "import sys; from huberfit._tables import *; t = read_table('in.csv');"
        "write_table({'id': t.parse_ids('id'), 'dose': t.parse_numbers('dose')}, 'out.csv');"
        "sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    "cell", ["4\u00a0884,32", "4 884", "4'884.3", "12%", "(1.5)", "1.5-", "$12", "12,5\u202f€"]
)
def test_formatted_numbers_are_errors_and_not_levels(read_content, cell):
    table = read_content(f"x;y\n{cell};1\n{cell};2\n")
    assert table.is_numeric("x")
    with pytest.raises(ValueError, match=r"line 2, column 'x': .* is not a number"):
        table.parse_numbers("x")


def test_declared_decimal_mark_resolves_ambiguous_numbers(read_content):
    text = "a;b\n8,791;7,204\n"
    with pytest.raises(ValueError, match="--decimal"):
        read_content(text).parse_numbers("a")
    with use_decimal_mark(","):
        assert read_content(text).parse_numbers(["a", "b"]).tolist() == [[8.791, 7.204]]
    with use_decimal_mark("."):
        assert read_content("a;b\n1.346;7\n681;8\n").parse_numbers("a").tolist() == [1.346, 681]


def test_parquet_list_columns_are_skipped(tmp_path):
    pd.DataFrame({"tags": [["a"], []], "x": [1, 2]}).to_parquet(tmp_path / "table.parquet")
    assert read_table(tmp_path / "table.parquet").columns == ["x"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",gene,s1\n1,TP53,2\n2,MYC,3\n", "gene"),
        (",s1,s2\n1,4,2\n2,5,3\n", ""),
        (",group,x\n1,a,2\n2,a,3\n3,b,3\n4,b,3\n", ""),
    ],
)
def test_id_column_takes_precedence_over_row_numbers(read_content, text, expected):
    assert read_content(text).find_id_column() == expected


LABELS = st.text("abé°µ \"',;|\t#", min_size=0, max_size=6).map(lambda text: f"L{text}x")
NUMBERS = st.floats(allow_infinity=False, allow_subnormal=False)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(st.tuples(LABELS, NUMBERS, st.integers(-99, 99)), min_size=2, max_size=12),
    suffix=st.sampled_from([".txt", ".txt", ".txt", ".txt.gz", ".xlsx", ".parquet"]),
    separator=st.sampled_from(",;|\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([0, 1, 2]),
)
def test_random_table_round_trips_through_every_layout(
    tmp_path_factory, rows, suffix, separator, encoding, newline, decimal, quoting
):
    frame = pd.DataFrame(rows, columns=["label", "t °C", "count"])
    frame.index = pd.Index([f"{k:03}" for k in range(len(rows))], name="id")
    path = tmp_path_factory.getbasetemp() / f"table{suffix}"
    if suffix == ".xlsx":
        frame["t °C"] = frame["t °C"].clip(-1e9, 1e9).round(5)  # workbooks keep 15 digits
        frame.to_excel(path)
    elif suffix == ".parquet":
        frame.to_parquet(path)
    else:
        options = {"lineterminator": newline, "decimal": decimal, "quoting": quoting}
        frame.to_csv(path, sep=separator, encoding=encoding, **options)
    with use_decimal_mark(decimal):
        table = read_table(path)
    assert table.parse_ids("id") == list(frame.index)
    assert table.get_text("label") == list(frame["label"])
    assert_array_equal(table.parse_numbers(["t °C", "count"]), frame[["t °C", "count"]])
