"""The parser of contrasts such as "(A + B)/2 - C"."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from huberfit._linear.contrast_expression import parse_contrast_expression


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("(A+B)/2 - C", ["A", "B", "C"], [0.5, 0.5, -1]),
        (" -A + 0.25*(B - -C*3) ", ["A", "B", "C"], [-1, 0.25, 0.75]),
        ("1/2*A+5e-1*AB-B", ["A", "AB", "B"], [0.5, 0.5, -1]),
        ("BCR/ABL-NEG", ["BCR", "BCR/ABL", "NEG"], [0, 1, -1]),
        ("CD4+ - T cell", ["CD4+", "T cell"], [1, -1]),
        ("t(9;22) - (none)", ["t(9;22)", "(none)"], [1, -1]),
        ("`A`-`B`", ["A", "B", "A-B"], [1, -1, 0]),
        ("(1 + 2)/2 - 10", ["1", "2", "10"], [0.5, 0.5, -1]),
        ("2*10 - 1 - 2", ["1", "2", "10"], [-1, -1, 2]),
        ("24h - 0.5h", ["0.5h", "24h"], [-1, 1]),
    ],
)
def test_parses_weights(text, names, expected):
    assert_allclose(parse_contrast_expression(text, names), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A - D", "one of 'A', 'B' at 'D'"),
        ("A -", "at the end"),
        ("A B", "expected a number or one of"),
        ("(A - B", "not closed"),
        ("A - B)", "expected . - . or /"),
        ("A * B", "only be multiplied or divided by a number"),
        ("1/A", "only be multiplied or divided by a number"),
        ("A - B + 1", "cannot be added"),
        ("A - A", "every weight is zero"),
        ("(A - B)/0", "not finite"),
        ("__import__('os').getcwd()", "expected a number or one of"),
        ("(" * 5000 + "A", "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_rejects_invalid_expressions(text, message):
    with pytest.raises(ValueError, match=message):
        parse_contrast_expression(text, ["A", "B"])


@given(st.lists(st.sampled_from([*"+-*/()`. 02", "A", "B", "1e999"]), max_size=9))
def test_any_text_gives_weights_or_value_error(parts):
    with suppress(ValueError):
        assert parse_contrast_expression("".join(parts), ["A", "B", "2"]).any()
