"""Model formulas, `response ~ terms | absorbed factors`. formulaic expands the terms.

Column names are first replaced by placeholders, so `run day` and `t(9;22)` need no quoting.
"""

import ast
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any, NamedTuple, Protocol

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver

from huberfit._formula.expressions import CODINGS, FUNCTION_NAMES, get_factor_argument, list_nodes

type Term = tuple[str, ...]  # the labels of an interaction's factors, or just one

_MAX_LENGTH = 100_000
_MAX_EXPANSION = 10_000  # terms from one operator
_MAX_ORDER = 8  # factors in one interaction
# An unquoted name ends before +, * or :, and may hold brackets, as t(9;22) does.
_LONGEST_NAME = re.compile(r"(?:[^+*:()`]|\([^()`]{0,100}\)){1,200}")
_NAME_END = re.compile(r"""(?<=\S)(?=\s*(?:[-+*/:^~|&%<>!,)}\]]|==|$))""")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_TOKEN = re.compile(
    rf"""`(?P<quoted>[^`]*)`|Q\(\s*(?P<quote>["'])(?P<patsy_quoted>.*?)(?P=quote)\s*\)
    |(?P<string>"[^"\\]*"|'[^'\\]*')
    |(?P<number>{_NUMBER})(?![\w.])
    |(?P<function>[\w.]+)\s*(?=\()
    |(?P<keyword>\w+\s*=(?!=))
    |(?P<word>[\w.]+(?:[ ]+[\w.]+)*)
    |.""",
    re.VERBOSE | re.DOTALL,
)


class Header(Protocol):
    """The column names of a `Table` or a data frame."""

    columns: list[str]

    def find_column(self, name: str, /) -> str | None: ...

    def require_column(self, name: str, /) -> str: ...


class Formula(NamedTuple):
    text: str
    header: list[str]  # the column names that are needed to parse `text` again
    reserved: list[str]  # those of them that the term `.` omits
    responses: list[str]  # labels
    terms: list[Term]  # main effects first
    intercept: bool
    absorbed: list[Term]
    expressions: dict[str, ast.expr]  # by label

    @property
    def columns(self) -> list[str]:
        """The columns of the right side."""
        return self.list_columns(label for term in self.terms + self.absorbed for label in term)

    @property
    def factors(self) -> set[str]:
        """The columns that are used only as labels, even if they hold numbers."""
        numeric_labels = {*self.responses, *(label for term in self.terms for label in term)}
        numeric = {
            node.id
            for label, expression in self.expressions.items()
            if label in numeric_labels or not isinstance(expression, ast.Name)
            for node in list_nodes(expression)
            if isinstance(node, ast.Name) and node is not get_factor_argument(expression)
        }
        return set(self.columns) - numeric

    def list_columns(self, labels: Iterable[str]) -> list[str]:
        nodes = (node for label in labels for node in list_nodes(self.expressions[label]))
        return list(dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name)))


def parse_formula(
    text: str, header: Header, *, has_response: bool = False, reserved: Collection[str] = ()
) -> Formula:
    """Parse a formula about the columns of `header`. The term `.` omits the `reserved` ones.

    Without `has_response`, the formula has only terms: no response and no absorbed factors.
    """
    if not isinstance(text, str):
        raise TypeError(f"the formula must be a string such as 'y ~ x', not {type(text).__name__}")
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"the formula has more than {_MAX_LENGTH:,} characters")
    try:
        return _Parser(header, reserved).parse(text, has_response)
    except ValueError as error:
        problem = str(error)
    except (FormulaicError, SyntaxError, RecursionError, MemoryError) as error:
        is_incomplete = "insuff" in str(error)
        problem = "a column's name is missing" if is_incomplete else "invalid syntax"
    raise ValueError(f"in the formula {text[:200]!r}: {problem}")


class _Parser:
    def __init__(self, header: Header, reserved: Collection[str]) -> None:
        self.header, self.reserved = header, reserved
        self.placeholders: dict[str, str] = {}  # by column
        self.expressions: dict[str, ast.expr] = {}  # by their text with placeholders

    def parse(self, text: str, has_response: bool) -> Formula:
        parts = self.split_parts(text, has_response)
        left, right, absorbed_text = parts["left"], parts["~"], parts.get("|")
        if not right.strip():
            raise ValueError("it has no terms; '~ 1' is an intercept alone")
        responses = self.parse_responses(left) if has_response else []
        absorbed = [] if absorbed_text is None else self.expand_terms(absorbed_text, False)
        if absorbed_text is not None and (not absorbed or () in absorbed):
            raise ValueError("| must be followed by the columns to absorb")
        terms = self.expand_terms(right, True)
        labels = self.resolve_expressions()

        def label_terms(terms: list[Term]) -> list[Term]:
            return [tuple(map(labels.__getitem__, term)) for term in terms if term]

        formula = Formula(
            text,
            list(self.placeholders),
            [name for name in self.reserved if name in self.placeholders],
            [labels[response] for response in responses],
            sorted(label_terms(terms), key=len),
            () in terms,
            label_terms(absorbed),
            {labels[key]: expression for key, expression in self.expressions.items()},
        )
        if repeated := [label for label in formula.responses if (label,) in formula.terms]:
            raise ValueError(f"the response {repeated[0]!r} cannot also be a term")
        return formula

    def split_parts(self, text: str, has_response: bool) -> dict[str, str]:
        """Return the text before ~, and after each of ~ and |, with placeholders for columns."""
        part = "left" if "~" in text else "~"
        if not has_response and re.match(r"[^`~+]*\w[^`~+]*~", text):
            raise ValueError("leave out the response")
        parts, position, depth = {"left": "", "~": ""}, 0, 0
        while position < len(text):
            # A number is a constant inside a call, and 0 and 1 concern the intercept.
            allows_number = not depth and not parts[part].rstrip().endswith("**")
            token, position = self.read_token(text, position, allows_number)
            depth += (token in "([{") - (token in ")]}")
            if token == "~" and part == "left":
                part = "~"
            elif token == "|" and not depth and part == "~" and has_response:
                part, parts["|"] = "|", ""
            elif token == "~" or (token == "|" and not depth):
                raise ValueError(f"unexpected {token!r}")
            else:  # as in fixest, firm^year has a level for each combination
                parts[part] += (":" if part == "|" else "**") if token == "^" else token
        if depth:
            raise ValueError("a bracket is not closed, or not opened")
        if part == "left":
            parts = {"left": "", "~": parts["left"]}
        if has_response != bool(parts["left"].strip()):
            raise ValueError(
                "it needs a response, as in 'y ~ x'" if has_response else "leave out the response"
            )
        return parts

    def read_token(self, text: str, start: int, allows_number: bool) -> tuple[str, int]:
        """Return the translation of the token at `start`, and its end."""
        if text[start].isspace():
            return " ", start + 1
        token = _TOKEN.match(text, start)
        assert token is not None
        if (name := token["quoted"] or token["patsy_quoted"]) is not None:
            return self.add_placeholder(self.header.require_column(name)), token.end()
        if not token["string"] and (candidate := _LONGEST_NAME.match(text, start)):
            for end in range(candidate.end(), start, -1):
                name = text[start:end]
                is_constant = re.fullmatch("[01.]" if allows_number else rf"\.|{_NUMBER}", name)
                is_name = _NAME_END.match(text, end) and not is_constant and re.search(r"\w", name)
                if is_name and (column := self.header.find_column(name)):
                    return self.add_placeholder(column), end
        if name := token["function"]:
            name = "factor" if name == "as.factor" else name
            if name.removeprefix("np.") not in (*FUNCTION_NAMES, *CODINGS, "cbind"):
                raise ValueError(
                    f"there is no column or function {name!r}; the functions are "
                    + ", ".join(FUNCTION_NAMES)
                )
            return name, token.end()
        word = token["word"]
        if word in CODINGS:
            return f"{word}()", token.end()
        if word in ("True", "False", "TRUE", "FALSE"):
            return word.title(), token.end()
        if word not in (None, "."):
            return self.add_placeholder(self.header.require_column(word)), token.end()
        return token[0], token.end()

    def add_placeholder(self, column: str) -> str:
        return f" {self.placeholders.setdefault(column, f'_{len(self.placeholders)}')} "

    def parse_responses(self, text: str) -> list[str]:
        """As in R, operators are arithmetic here, and cbind(a, b) gives several responses."""
        expression = ast.parse(text.strip(), mode="eval").body
        match expression:
            case ast.Call(func=ast.Name(id="cbind"), args=[_, *_] as responses, keywords=[]):
                return [self.add_expression(ast.unparse(response)) for response in responses]
        return [self.add_expression(ast.unparse(expression))]

    def add_expression(self, text: str) -> str:
        self.expressions.setdefault(text, ast.parse(text, mode="eval").body)
        return text

    def expand_terms(self, text: str, include_intercept: bool) -> list[Term]:
        """Return the terms as tuples of keys of `expressions`; the intercept is ()."""
        remaining_columns = []
        if re.search(r"(?<![\w.])\.(?![\w.])", text):
            used = {node.id for node in self.list_names()}
            remaining_columns = [
                placeholder
                for name in self.header.columns
                if name and name not in self.reserved
                if (placeholder := self.add_placeholder(name).strip()) not in used
            ]
        parser = DefaultFormulaParser(_BoundedResolver(), include_intercept=include_intercept)
        context = {
            "__formulaic_variables_available__": remaining_columns,
            "__formulaic_variables_used_lhs__": [],
        }
        terms = []
        for term in parser.get_terms(text, context=context).root:
            if term.degree > _MAX_ORDER:
                raise ValueError(f"an interaction has more than {_MAX_ORDER} factors")
            keys = [factor.expr for factor in term.factors if factor.expr != "1"]
            terms.append(tuple(map(self.add_expression, keys)))
        return terms

    def list_names(self) -> list[ast.Name]:
        nodes = (node for tree in self.expressions.values() for node in list_nodes(tree))
        return [node for node in nodes if isinstance(node, ast.Name)]

    def resolve_expressions(self) -> dict[str, str]:
        """Restore the column names in `expressions`, and return the label of each."""
        columns = {placeholder: column for column, placeholder in self.placeholders.items()}
        for node in self.list_names():
            if node.id not in columns:
                raise ValueError(f"{node.id!r} is not a column")
            node.id = columns[node.id]
        # C(site) is labelled `site`, unless that would be ambiguous.
        short_labels = {
            key: ast.unparse(get_factor_argument(expression) or expression)
            for key, expression in self.expressions.items()
        }
        counts = Counter(short_labels.values())
        labels = {
            key: label if counts[label] == 1 else ast.unparse(self.expressions[key])
            for key, label in short_labels.items()
        }
        if len(set(labels.values())) < len(labels):
            raise ValueError("a column has the same name as an expression; rename the column")
        return labels


class _BoundedResolver(DefaultOperatorResolver):
    """formulaic's operators, with a bound on the number of terms that each can produce."""

    @property
    def operators(self) -> list[Any]:
        operators: list[Any] = super().operators
        for operator in operators:
            if operator.symbol in ("*", ":", "/", "**"):
                operator.to_terms = partial(_apply_operator, operator.symbol, operator.to_terms)
        return operators


def _apply_operator(symbol: str, to_terms: Any, left: Any, right: Any, **options: Any) -> Any:
    if not left or not right:
        raise ValueError(f"an operand of {symbol} has no terms")
    log_count = math.log(len(left) * len(right))
    if symbol == "**":
        exponent = str(next(iter(right)))
        if len(left) == 1 or not re.fullmatch("[1-8]", exponent):
            raise ValueError("** crosses a sum of terms, as in (a + b)**2; a square is I(x**2)")
        log_count *= int(exponent)
    if log_count > math.log(_MAX_EXPANSION):
        raise ValueError(f"it expands to more than {_MAX_EXPANSION:,} terms")
    return to_terms(left, right, **options)
