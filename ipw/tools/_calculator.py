"""Exact arithmetic on a parsed expression; nothing is evaluated as code."""

import ast
import decimal
import math
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from ipw.tools._tool import Example, ToolError

_MAX_CHARACTERS = 2000
_MAX_DIGITS = 4000
_TOO_LARGE = f"the result would have more than {_MAX_DIGITS} digits"
_SYMBOLS = str.maketrans({"^": "**", "\u00d7": "*", "\u00f7": "/", "\u2212": "-", "\n": " "})
_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}(,\d{3})+(?![\d,])")

# Exact where the mathematics is; a float marks a result that is rounded.
_Number = Fraction | float


class Calculator:
    """Exact arithmetic."""

    name = "calculator"
    examples = (
        Example("What is 6 * 7?", "6 * 7", "42", "42"),
        Example("What is 9150 minus 2786?", "9150 - 2786", "6364", "6364"),
        Example("Divide 52632 by 408.", "52632 / 408", "129", "129"),
        Example("What is the sum of 70415 and 8839?", "70415 + 8839", "79254", "79254"),
    )

    def execute(self, expression: str) -> str:
        """Work out an arithmetic expression: + - * / // % ** ( ) sqrt abs round floor ceil factorial log exp.

        Args:
            expression: For example (12.5 + 7) * 3
        """
        if len(expression) > _MAX_CHARACTERS:
            raise ToolError(f"the expression is longer than {_MAX_CHARACTERS} characters")
        text = expression.translate(_SYMBOLS).strip().rstrip("=?").strip()
        if not re.search(r"(round|log)\s*\(", text):  # there, a comma may separate arguments
            text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
        try:
            return _shown(_value(ast.parse(text, mode="eval").body, text))
        except ZeroDivisionError:
            raise ToolError("division by zero") from None
        except OverflowError:
            raise ToolError("the result is too large") from None
        except (SyntaxError, RecursionError, MemoryError, TypeError, ValueError, decimal.InvalidOperation):
            raise ToolError(f"cannot work out {expression!r}; write it like (2 + 3) * 4") from None


def _value(node: ast.expr, text: str) -> _Number:
    match node:
        case ast.Constant(value=number) if type(number) is int:
            result: Any = Fraction(number)
        case ast.Constant(value=float()):
            # From the digits as typed, so that 0.1 is one tenth.
            typed = decimal.Decimal(ast.get_source_segment(text, node) or "")
            if abs(typed.adjusted()) > _MAX_DIGITS:
                raise ToolError(_TOO_LARGE)
            result = Fraction(typed)
        case ast.Name(id="pi" | "e" as name):
            result = getattr(math, name)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(operand, text))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(left, text), _value(right, text))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in _FUNCTIONS:
            result = _FUNCTIONS[name](*(_value(argument, text) for argument in arguments))
        case _:
            raise SyntaxError
    if isinstance(result, float):
        if not math.isfinite(result):
            raise OverflowError
        return result
    if _digits(exact := Fraction(result)) > _MAX_DIGITS:
        raise ToolError(_TOO_LARGE)
    return exact


def _digits(number: Fraction) -> float:
    return math.log10(max(abs(number.numerator), number.denominator))


def _power(base: _Number, exponent: _Number) -> _Number:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction) and exponent.denominator == 1:
        if _digits(base) * abs(exponent) > _MAX_DIGITS:
            raise ToolError(_TOO_LARGE)
        return base**exponent.numerator
    return math.pow(base, exponent)


def _sqrt(number: _Number) -> _Number:
    if isinstance(number, Fraction):
        root = Fraction(math.isqrt(number.numerator), math.isqrt(number.denominator))
        if root * root == number:
            return root
    return math.sqrt(number)


def _small_integer(number: _Number) -> int:
    if number != int(number):
        raise ValueError
    if abs(int(number)) > _MAX_DIGITS:
        raise ToolError(_TOO_LARGE)
    return int(number)


def _shown(number: _Number) -> str:
    """All the digits of a decimal that ends; otherwise 15, marked as rounded."""
    if isinstance(number, float):
        return f"{number:.15g} (rounded)"
    if number.denominator == 1:
        return str(number.numerator)
    exact = decimal.Context(prec=4 * _MAX_DIGITS)
    quotient = exact.divide(number.numerator, number.denominator)
    if not exact.flags[decimal.Inexact]:
        return f"{quotient:f}"
    digits = 15 + max(0, quotient.adjusted())
    return f"{decimal.Context(prec=digits).plus(quotient):g} (rounded)"


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sqrt": _sqrt,
    "abs": abs,
    "round": lambda number, digits=0: round(number, _small_integer(digits)),
    "factorial": lambda number: math.factorial(_small_integer(number)),
    **{name: getattr(math, name) for name in ("floor", "ceil", "log", "log2", "log10", "exp", "sin", "cos", "tan")},
}
