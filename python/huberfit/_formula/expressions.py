"""The expressions inside a formula, such as log(x + 1), bs(age, df=4) and C(site, ref="b").

They have Python's syntax, but Python never runs them: `evaluate_expression` interprets the few
node types and functions listed here. A `Name` node always holds the name of a column.
"""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from formulaic import transforms
from formulaic.transforms import contrasts

from huberfit._formula.variables import Variable, parse_level
from huberfit._utils.arrays import Floats

_MAX_NODES = 300
_MAX_BASIS_SIZE = 100  # bounds the `df` and `degree` of a polynomial or a spline


class Coding(NamedTuple):
    """The contrasts of a categorical factor."""

    contrasts: Any = contrasts.TreatmentContrasts
    reference: object = None


class Factor(NamedTuple):
    """The value of an expression. A polynomial or a spline has a matrix of `values`."""

    variable: Variable
    coding: Coding = Coding()


def _compute_natural_spline(x: Floats, df: int | None = None, **options: Any) -> Any:
    """R's ns(): `df` columns that do not span the intercept."""
    return transforms.natural_cubic_spline(x, df, constraints="center", **options)


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ELEMENTWISE: dict[str, np.ufunc] = {"I": np.positive} | {
    name: getattr(np, name)
    for name in (
        *("abs", "sign", "sqrt", "square", "power", "exp", "expm1", "log", "log2", "log10"),
        *("log1p", "sin", "cos", "tanh", "arcsinh", "floor", "ceil", "minimum", "maximum"),
    )
}
# These estimate parameters from the training rows, and keep them in `_state` for prediction.
_STATEFUL: dict[str, Callable[..., Any]] = {
    "center": transforms.center,
    "scale": transforms.scale,
    "poly": transforms.poly,
    "bs": transforms.basis_spline,
    "ns": _compute_natural_spline,
    "cr": transforms.natural_cubic_spline,
    "cc": transforms.cyclic_cubic_spline,
}
CODINGS: dict[str, Callable[..., Coding]] = {
    name: partial(Coding, getattr(contrasts, f"{kind}Contrasts"))
    for kind in ("Treatment", "Sum", "Helmert", "Poly")
    for name in (kind, f"contr.{kind.lower()}")
}
_FACTOR_FUNCTIONS = ("C", "factor")
FUNCTION_NAMES = [*_FACTOR_FUNCTIONS, *_ELEMENTWISE, *_STATEFUL]
_NODE_TYPES = (
    *(ast.Name, ast.Constant, ast.List, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call),
    *(ast.keyword, ast.Load, *_OPERATORS, *_COMPARISONS),
)


def list_nodes(expression: ast.AST) -> list[ast.AST]:
    """Return the nodes of `expression` without function names, checked against the allow-list."""
    nodes = [expression]
    for node in nodes:
        if not isinstance(node, _NODE_TYPES):
            raise ValueError(f"{type(node).__name__} syntax is not allowed")
        if isinstance(node, ast.keyword) and (node.arg or "_").startswith("_"):
            raise ValueError(f"the argument {node.arg or '**'!r} is not allowed")
        if isinstance(node, ast.Call):
            if (name := _get_function_name(node)) not in (*FUNCTION_NAMES, *CODINGS):
                raise ValueError(f"{name!r} is not one of the functions")
            nodes += [*node.args, *node.keywords]
        else:
            nodes += ast.iter_child_nodes(node)
        if len(nodes) > _MAX_NODES:
            raise ValueError(f"an expression has more than {_MAX_NODES} parts")
    return nodes


def get_factor_argument(expression: ast.AST) -> ast.Name | None:
    """Return the node `column` of C(column, …) or factor(column); otherwise None."""
    match expression:
        case ast.Call(args=[ast.Name() as column, *_]):
            return column if _get_function_name(expression) in _FACTOR_FUNCTIONS else None
    return None


def evaluate_expression(
    expression: ast.expr, variables: Mapping[str, Variable], states: dict[str, Any]
) -> Factor:
    """Evaluate on complete rows. `states` has each stateful call's parameters, or receives them."""
    try:
        with np.errstate(all="ignore"):
            value = _Interpreter(variables, states).evaluate(expression)
            if isinstance(value, Variable | Factor):
                return value if isinstance(value, Factor) else Factor(value)
            if not isinstance(value, np.ndarray) or not value.ndim:
                raise ValueError("it does not depend on a column")
            return Factor(Variable(value.astype(np.float64, copy=False), None))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"cannot evaluate {ast.unparse(expression)}: {error}") from None


def convert_to_numbers(value: Any) -> Floats:
    """Accepts an array, a number, an ISO date, or a variable whose levels are numbers."""
    if isinstance(value, Factor):
        value = value.variable
    if isinstance(value, str):
        return np.asarray((np.datetime64(value) - np.datetime64(0, "D")) / np.timedelta64(1, "D"))
    if not isinstance(value, Variable):
        return np.asarray(value, np.float64)
    if value.levels is None:
        return value.values
    numbers = [parse_level(level) for level in value.levels]
    if None in numbers:
        raise ValueError(f"the level {value.levels[numbers.index(None)]!r} is not a number")
    return np.array(numbers, np.float64)[value.get_codes()]


def convert_to_levels(value: Any) -> Variable:
    if isinstance(value, Factor):
        value = value.variable
    if isinstance(value, Variable) and value.levels is not None:
        return value
    numbers = convert_to_numbers(value)
    if numbers.ndim != 1 or not np.isfinite(numbers).all():
        raise ValueError("a factor needs one finite value per row")
    distinct, codes = np.unique(numbers, return_inverse=True)
    levels = [repr(number).removesuffix(".0") for number in distinct.tolist()]
    return Variable(codes.astype(np.float64), levels)


def _get_function_name(call: ast.Call) -> str:
    return ast.unparse(call.func).removeprefix("np.")


class _Interpreter(NamedTuple):
    variables: Mapping[str, Variable]
    states: dict[str, Any]

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name):
                return self.variables[name]
            case ast.Constant(value=value):
                return value
            case ast.List(elts=elements):
                return [ast.literal_eval(element) for element in elements]
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATORS[type(op)](self.evaluate_numbers(operand))
            case ast.BinOp(left=left, op=op, right=right):
                return _OPERATORS[type(op)](*map(self.evaluate_numbers, (left, right)))
            case ast.Compare(left=left, ops=ops, comparators=others):
                values = [self.evaluate(operand) for operand in (left, *others)]
                return reduce(
                    np.logical_and, map(_compare_values, ops, values, values[1:], strict=False)
                )
        assert isinstance(node, ast.Call)
        return self.call_function(node)

    def evaluate_numbers(self, node: ast.expr) -> Floats:
        numbers = convert_to_numbers(self.evaluate(node))
        if numbers.ndim > 1 or isinstance(node, ast.List):
            raise ValueError(f"{ast.unparse(node)} is not a number or a single column")
        return numbers

    def call_function(self, call: ast.Call) -> Any:
        name = _get_function_name(call)
        if function := _ELEMENTWISE.get(name):
            if call.keywords or len(call.args) != function.nin:
                raise ValueError(f"{name} takes {function.nin} unnamed argument(s)")
            return function(*map(self.evaluate_numbers, call.args))
        keywords = {str(keyword.arg): self.evaluate(keyword.value) for keyword in call.keywords}
        if name in CODINGS:
            return CODINGS[name](*map(self.evaluate, call.args), **keywords)
        if not call.args:
            raise ValueError(f"{name} needs a column")
        options = [self.evaluate(argument) for argument in call.args[1:]]
        if name in _FACTOR_FUNCTIONS:
            return _make_factor(self.evaluate(call.args[0]), *options, **keywords)
        _check_basis_size([*options[:3], keywords.get("df"), keywords.get("degree")])
        state = self.states.setdefault(ast.unparse(call), {})
        basis = _STATEFUL[name](
            self.evaluate_numbers(call.args[0]), *options, **keywords, _state=state
        )
        basis = getattr(basis, "__wrapped__", basis)
        return np.column_stack(list(basis.values())) if isinstance(basis, dict) else basis


def _check_basis_size(arguments: Sequence[object]) -> None:
    if any(isinstance(size, int) and size > _MAX_BASIS_SIZE for size in arguments):
        raise ValueError(f"df and degree must be at most {_MAX_BASIS_SIZE}")


def _make_factor(value: Any, coding: Coding = Coding(), *, ref: object = None) -> Factor:  # noqa: B008
    if not isinstance(coding, Coding):
        raise ValueError('its second argument must be a coding, such as Sum or Treatment("a")')
    return Factor(
        convert_to_levels(value), coding if ref is None else coding._replace(reference=ref)
    )


def _compare_values(op: ast.cmpop, left: Any, right: Any) -> Any:
    compare = _COMPARISONS[type(op)]
    if isinstance(left, Variable) and left.levels is not None and isinstance(right, str):
        return compare(np.array(left.levels), right)[left.get_codes()]
    return compare(convert_to_numbers(left), convert_to_numbers(right))
