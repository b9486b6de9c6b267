"""Give a long text to the model a page at a time."""

import math

from ipw.errors import UsageError
from ipw.tools._context import ToolError

# The module that worker processes run to turn a document into text, and how long it may take.
CONVERTER = "ipw.tools._formats"
CONVERSION_SECONDS = 120


def positive(name: str, value: object, kind: type | tuple[type, ...] = int) -> None:
    """Check a built-in tool's parameter when it is built, not in every query."""
    if not isinstance(value, kind) or not value > 0:  # type: ignore[operator]
        raise UsageError(f"A tool's {name} cannot be {value!r}. Give a number above 0.")


def page_of(text: str, page: int, page_chars: int) -> str:
    """One page of `text`, which says how to go on."""
    pages = max(1, math.ceil(len(text) / page_chars))
    if not 1 <= page <= pages:
        raise ToolError(f"there is no page {page}; the pages are 1 to {pages}")
    if pages == 1:
        return text or "[It holds no text.]"
    onward = f" Ask for page {page + 1} to go on." if page < pages else ""
    return f"{text[(page - 1) * page_chars : page * page_chars]}\n[Page {page} of {pages}.{onward}]"
