"""Wait, outside the meter, for a server that is starting or is down."""

import logging
import re
import time
from collections.abc import Callable

from ipw._secrets import masked
from ipw.errors import IpwError, ModelError, QueryTimeoutError
from ipw.telemetry import now

PING_SECONDS = 300.0
_LOADING = re.compile(r"loading|warming up|starting up", re.IGNORECASE)
_LOADING_SECONDS = 600.0
_LOOK_SECONDS = 1.0

_log = logging.getLogger("ipw")


def wait_for_server(ask: Callable[[], object], error: IpwError, since: float, seconds: float) -> None:
    """Return once `ask` works. Raise its last error `seconds` after `since`, or later if the server is loading."""
    told = 0.0
    while True:
        is_loading = getattr(error, "status", None) == 503 and _LOADING.search(str(error))
        limit = max(seconds, _LOADING_SECONDS) if is_loading else seconds
        if now() - since >= limit:
            raise error
        if limit > told:
            told = limit
            _log.warning("%s\nWaiting for the server, for up to %g s. This is not metered.", masked(str(error)), limit)
        time.sleep(_LOOK_SECONDS)
        try:
            ask()
        except (ModelError, QueryTimeoutError) as again:
            error = again
        else:
            _log.info("The server answers.")
            return
