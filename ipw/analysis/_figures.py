"""Numbers in words, with no more digits than they deserve."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

from ipw._records.summary import Metric


def figure(value: float | None, digits: int = 3) -> str:
    """`digits` significant digits, or every digit before the point, and never an exponent."""
    if value is None or not math.isfinite(value):
        return "unknown"
    if not value:
        return "0"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(float(f'{value:.{digits}g}')))), 0)}f}"


def percent(value: float | None) -> str:
    """A share. What is nearly none or nearly all keeps a decimal, and never passes for none or all."""
    if value is None:
        return "unknown"
    if 0 < value < 0.001 or 0.999 < value < 1 - 1e-9:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return f"{value:.1%}" if 0 < value < 0.1 or 0.99 < value <= 0.999 else f"{value:.0%}"


def dollars(value: float | None) -> str:
    """US dollars."""
    return "unknown" if value is None else f"${figure(value)}"


def with_interval(metric: Metric, unit: str = "", word: Callable[[float | None], str] = figure) -> str:
    """Such as `8.31 J (7.02 to 9.90)`."""
    value, low, high = metric["value"], metric["low"], metric["high"]
    if metric.get("electricity_only") and (value is not None or low):
        return f"{with_interval({**metric, 'electricity_only': False}, unit, word)} (electricity alone)"
    if value is None:
        return f"more than {word(low)}{unit}" if low else "unknown"
    if metric.get("lower_bound"):
        return f"at least {word(value)}{unit} (a lower bound)"
    if high is None:
        return f"{word(value)}{unit} ({f'{word(low)} or more' if low else 'no interval'})"
    return f"{word(value)}{unit} ({word(low)} to {word(high)})"


def counted(names: Iterable[str]) -> list[str]:
    """Each name once, such as `8 x A100` for one that recurs."""
    return [f"{count} x {name}" if count > 1 else name for name, count in Counter(names).items()]


def listed(words: list[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
