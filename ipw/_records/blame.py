"""Whose doing a failure was, as far as its message tells."""

import re
from typing import Literal

# `server`: never the model's. `either`: servers also answer so to what a model wrote. `query`: a request's own fault,
# unless every request gets it.
Blame = Literal["server", "either", "query"]

_ANSWERED = re.compile(r"The model server answered (\d{3})")
_LOST = re.compile(r"Cannot reach the model server|The model server's (stream ended before|reply is not JSON)")
# A filter's reasons are left out, since they judge what was written.
_BROKEN = re.compile(
    r"The model call failed|The model server ended its reply with finish_reason "
    r"'(?i:error|abort|failed|cancelled|insufficient_system_resource)'"
)
_SERVERS = (401, 402, 403, 404, 405, 407, 408, 429)


def blame_of(error: str | None) -> Blame | None:
    """For the error of a model call, or of a query that it ended. None for any other."""
    if not error:
        return None
    if answered := _ANSWERED.match(error):
        status = int(answered[1])
        return "server" if status > 500 or status in _SERVERS else "query" if 400 <= status < 500 else "either"
    return "server" if _LOST.match(error) else "either" if _BROKEN.match(error) else None
