import pytest

from ipw.tools._calculator import Calculator
from ipw.tools._tool import ToolError


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("0.1 + 0.2", "0.3"),
        ("2**100", "1267650600228229401496703205376"),
        ("123456789123456789 * 10 + 1", "1234567891234567891"),
        ("1,234,567 - 567", "1234000"),
        ("2^10", "1024"),
        ("6 × 7 =", "42"),
        ("1/3", "0.333333333333333 (rounded)"),
        ("sqrt(144) + factorial(5)", "132"),
        ("round(2.345, 1)", "2.3"),
        ("-7 // 2", "-4"),
    ],
)
def test_arithmetic_is_exact(expression, result):
    assert Calculator().execute(expression) == result


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("9**9**9", "digits"),
        ("factorial(10**8)", "digits"),
        ("1e999999999", "digits"),
        ("round(1, 10**9)", "digits"),
        ("1/0", "division by zero"),
        ("__import__('os').getcwd()", "cannot work out"),
        ("'a' * 5", "cannot work out"),
        ("(" * 900 + "1" + ")" * 900, "cannot work out"),
        ("1+" * 2000, "longer than"),
    ],
)
def test_absurd_or_foreign_input_is_refused(expression, cause):
    with pytest.raises(ToolError, match=cause):
        Calculator().execute(expression)
