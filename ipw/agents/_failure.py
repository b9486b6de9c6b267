"""Turn whatever a model client raises into a `ModelError` with the server's own words."""

import contextlib
import email.utils
import json
import re
import time
from typing import Any

from agno.exceptions import ModelAuthenticationError

from ipw._secrets import environment_keys, masked, scrub
from ipw.errors import ModelError

_NO_TOOLS = re.compile(
    r"does not support (tools|tool.call|function.call)|enable-auto-tool-choice|requires --jinja"
    r"|(tools?|tool.calling|function.calling)( use)? (is|are) not supported",
    re.IGNORECASE,
)
_UNREACHABLE = {"APIConnectionError", "ConnectError", "ConnectionError"}
_UNCONNECTED = {"ConnectError", "ConnectTimeout", "ConnectionRefusedError"}


def model_error(error: BaseException, model: Any) -> ModelError:
    """Agno keeps the status and the body only in the chain of causes."""
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)
    keys = [*environment_keys(), str(getattr(model, "api_key", ""))]
    responses: list[Any] = [getattr(cause, "response", None) for cause in causes]
    response = next((response for response in responses if hasattr(response, "status_code")), None)
    if response is not None and response.status_code >= 400:
        return ModelError(
            f"The model server answered {response.status_code}: {scrub(_message(response), keys)[:2000]}",
            status=response.status_code,
            retry_after_seconds=_retry_after_seconds(response.headers.get("retry-after", "")),
        )
    if any(kind.__name__ in _UNREACHABLE for cause in causes for kind in type(cause).__mro__):
        address = getattr(getattr(model, "client", None), "base_url", None) or model.get_provider()
        return ModelError(
            scrub(f"Cannot reach the model server at {masked(str(address))}: {causes[-1]}", keys), unreachable=True
        )
    if isinstance(unread := causes[-1], json.JSONDecodeError):
        return ModelError(f"The model server's reply is not JSON: {scrub(unread.doc, keys)[:200]!r}")
    status = 401 if isinstance(error, ModelAuthenticationError) else None
    return ModelError(f"The model call failed: {scrub(str(error), keys)[:2000]}", status=status)


def may_pass(error: ModelError) -> bool:
    """Whether the same call may succeed later."""
    status = error.status or 0
    return (error.unreachable or status in (408, 429) or status >= 500) and not refuses_tools(error)


def never_connected(error: BaseException | None) -> bool:
    """Whether the request cannot have reached a model."""
    while error and not _UNCONNECTED & {kind.__name__ for kind in type(error).__mro__}:
        error = error.__cause__
    return error is not None


def refuses_tools(error: ModelError) -> bool:
    """Whether the server said that it cannot call tools."""
    return bool(_NO_TOOLS.search(str(error)))


def _message(response: Any) -> str:
    try:
        body = response.json()
    except ValueError:
        body = response.text
    for key in ("error", "message", "detail"):
        if isinstance(body, dict) and body.get(key):
            body = body[key]
    return str(body).strip() or "(no message)"


def _retry_after_seconds(header: str) -> float | None:
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    with contextlib.suppress(ValueError, OverflowError):
        return max(0.0, email.utils.parsedate_to_datetime(header).timestamp() - time.time())
    return None
