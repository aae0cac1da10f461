from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from huberfit._formula.model_matrix import build_model_matrix
from huberfit._formula.parser import parse_formula
from huberfit._formula.sources import FrameSource

NAMES = ["y", "a", "b", "mol.biol", "run day", "t(9;22)", "CD4+", "a-b", "log", "2020", "class"]
SOURCE = FrameSource(
    pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (30, len(NAMES))), columns=NAMES)
)


def encode_formula(text):
    formula = parse_formula(text, SOURCE, has_response=True)
    variables = {name: SOURCE.read_variable(name, SOURCE.detect_kind(name)) for name in NAMES}
    return build_model_matrix(formula, variables)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ mol.biol + run day + t(9;22)", ["mol.biol", "run day", "t(9;22)"]),
        ("y ~ `CD4+` + Q('run day') + 2020 + class", ["CD4+", "run day", "2020", "class"]),
        ("y ~ a-b", ["a-b"]),
        ("y ~ a + b - b", ["a"]),
        ("y ~ a:b + a", ["a", "a:b"]),
        ("y ~ (a + b)^2", ["a", "b", "a:b"]),
        ("y ~ a / b", ["a", "a:b"]),
        ("y ~ log(log) + np.log(run day + 2020)", ["log(log)", "np.log(run day + 2020)"]),
        ("y ~ I(a^2) + {a * t(9;22)}", ["I(a ** 2)", "a * t(9;22)"]),
        ("y ~ poly(a, 2)", ["poly(a, 2)[1]", "poly(a, 2)[2]"]),
        ("log(y) ~ . - b | a", NAMES[3:]),
    ],
)
def test_names_terms(text, expected):
    assert encode_formula(text).names == expected


def test_evaluates_expressions():
    a, b = (SOURCE.read_variable(name, SOURCE.detect_kind(name)).values for name in "ab")
    values = encode_formula("y ~ I((a > 1.5) & (b < 1.5)) + scale(a) + sqrt(a):I(-b / 2)").values
    expected = [(a > 1.5) & (b < 1.5), (a - a.mean()) / a.std(ddof=1), -np.sqrt(a) * b / 2]
    assert_allclose(values.T, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ __import__('os').getcwd()", "no column or function '__import__'"),
        ("y ~ np.load('data.npy')", "no column or function 'np.load'"),
        ("y ~ {open('data.csv')}", "no column or function 'open'"),
        ("y ~ I(a.__class__)", "no column 'a.__class__'"),
        ("y ~ I(`a`.T)", "no column '.T'"),
        ("y ~ I(a[0])", "Subscript syntax is not allowed"),
        ("y ~ I([a for a in b])", "no column"),
        ("y ~ log(a)(b)", "not one of the functions"),
        ("y ~ scale(a, _state=b)", "'_state' is not allowed"),
        ("y ~ log(a, b)", "takes 1 unnamed"),
        ("y ~ I(a * 9**9**9**9)", "not a finite number"),
        ("y ~ log(a - 2)", "row 1 of those used: log.a - 2. is not a finite number"),
        ("y ~ poly(a, 1000000000)", "at most 100"),
        ("y ~ .**8", "more than 10,000 terms"),
        ("y ~ " + "(" * 5000 + "a", "not closed"),
        ("y ~ I(" + "-" * 5000 + "a)", "in the formula"),
        ("y ~ a^2", "a square is I"),
        ("y ~ a + 2", "invalid syntax"),
        ("y ~ 2:a", "does not depend on a column"),
        ("y ~ a +", "name is missing"),
        ("y ~ a | b | log", "unexpected '|'"),
        ("y ~ a + y", "cannot also be a term"),
        ("~ a", "needs a response"),
        ("y ~ run dya", "did you mean 'run day'"),
    ],
    ids=lambda value: value[:40],
)
def test_rejects_formula(text, message):
    with pytest.raises(ValueError, match=message):
        encode_formula(text)


TOKENS = [*"+*:/^()[]{}`~|-012.,'% \n", "a", "t(9;22)", "C", "bs", "log", "Sum", "df="]


@given(st.lists(st.sampled_from(TOKENS), max_size=8))
@settings(max_examples=500, deadline=None, derandomize=True)
def test_any_formula_encodes_or_raises_value_error(tokens):
    with suppress(ValueError):
        assert np.isfinite(encode_formula("y ~ " + "".join(tokens)).values).all()
