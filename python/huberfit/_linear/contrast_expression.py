"""Linear expressions in names, such as "(A + B)/2 - C". The text is parsed, never evaluated."""

import re
from collections.abc import Sequence

import numpy as np

from huberfit._linear.contrasts import resolve_contrast
from huberfit._utils.arrays import Floats
from huberfit._utils.validation import format_name_list

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?(?![\w.])")
_QUOTED_NAME = re.compile(r"`([^`]*)`")
_MAX_DEPTH = 50


def parse_contrast_expression(text: str, names: Sequence[str]) -> Floats:
    """Return the weight of each of `names` in `text`.

    The longest name that matches wins, so BCR/ABL needs no quotes; backticks settle any ambiguity.
    A name that is also a number is read as a number only where it multiplies or divides.
    """
    parser = _ExpressionParser(text, names)
    value = parser.parse_sum(depth=0)
    if parser.remaining:
        raise parser.make_error(f"expected + - * or / before {parser.remaining!r}")
    if not np.isfinite(value).all():
        raise parser.make_error("a weight is not finite")
    if value[0] != 0:
        raise parser.make_error("a number must multiply or divide a name, and cannot be added")
    if not value.any():
        raise parser.make_error("every weight is zero")
    return value[1:]


class _ExpressionParser:
    """Recursive descent. A value is a vector: the constant term, then a weight for each name."""

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.text, self.names = text, names
        self.remaining = text.strip()
        alternatives = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        self.name_pattern = re.compile(rf"({alternatives})(?=\s*([-+*/)]|$))")

    def make_error(self, cause: str) -> ValueError:
        return ValueError(f"cannot parse the contrast {self.text!r}: {cause}")

    def parse_sum(self, depth: int) -> Floats:
        value = self._parse_product(depth)
        while self.remaining.startswith(("+", "-")):
            value = value + self._parse_product(depth)
        return value

    def _parse_product(self, depth: int) -> Floats:
        value = self._parse_operand(depth, prefer_number=False)
        while operator := self._accept("*/"):
            has_names = bool(value[1:].any())
            operand = self._parse_operand(depth, prefer_number=has_names or operator == "/")
            if operand[1:].any() and (has_names or operator == "/"):
                raise self.make_error("a name can only be multiplied or divided by a number")
            with np.errstate(all="ignore"):
                if operator == "/":
                    value = value / operand[0]
                else:
                    value = value * operand[0] if has_names else value[0] * operand
        return value

    def _parse_operand(self, depth: int, prefer_number: bool) -> Floats:
        if depth > _MAX_DEPTH:
            raise self.make_error(f"it is nested more than {_MAX_DEPTH} levels deep")
        name = _QUOTED_NAME.match(self.remaining) or self.name_pattern.match(self.remaining)
        number = _NUMBER.match(self.remaining)
        if number and (not name or (number[0] == name[0] and (prefer_number or name[2] == "*"))):
            self._advance(number.end())
            return np.pad([float(number[0])], (0, len(self.names)))
        if name and name[1] in self.names:
            self._advance(name.end())
            return np.pad(resolve_contrast(name[1], self.names, False)[0], (1, 0))
        if sign := self._accept("+-"):
            return self._parse_operand(depth + 1, prefer_number) * (-1 if sign == "-" else 1)
        if not self._accept("("):
            location = f"at {self.remaining!r}" if self.remaining else "at the end"
            expected = format_name_list(self.names, 20)
            raise self.make_error(f"expected a number or one of {expected} {location}")
        value = self.parse_sum(depth + 1)
        if not self._accept(")"):
            raise self.make_error("a parenthesis is not closed")
        return value

    def _accept(self, characters: str) -> str:
        """Consume and return the next character if it is in `characters`; otherwise return ""."""
        if not self.remaining.startswith(tuple(characters)):
            return ""
        character = self.remaining[0]
        self._advance(1)
        return character

    def _advance(self, length: int) -> None:
        self.remaining = self.remaining[length:].lstrip()
