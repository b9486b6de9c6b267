"""Keep outside text from acting on a terminal."""

import re

# Control characters but for tab and newline, the marks that reorder text, and halves of surrogate pairs.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: object) -> str:
    """`text` with whatever a terminal would obey spelled out."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], str(text))
