"""The smallest call that shows whether a server serves."""

import copy
from typing import Any

from agno.models.message import Message

from ipw.agents._call import call_model, without_retries
from ipw.agents._completion import Request
from ipw.agents._episode import Episode
from ipw.agents._react_solver import WARM_UP
from ipw.agents._result import AgentRunResult
from ipw.models import CAPS, Connection
from ipw.telemetry import now

# The least that the Responses API takes.
_TOKENS = 16


def ping(connection: Connection, limit_seconds: float) -> float:
    """The seconds that it took. It raises `ModelError`, or `QueryTimeoutError` at the limit."""
    model: Any = copy.copy(without_retries(connection.model))
    # A provider may refuse a cap below the model's budget for thinking.
    if not connection.hosted:
        vars(model).update({name: _TOKENS for name in CAPS if getattr(model, name, None)})
        if isinstance(getattr(model, "options", None), dict):
            model.options = model.options | {"num_predict": _TOKENS}
    request: Request = {
        "messages": [Message(role="user", content=WARM_UP)],
        "assistant_message": Message(role="assistant"),
    }

    def call() -> AgentRunResult:
        call_model(model, request, episode, stream=False, on_token=None, stop=None, max_retries=0)
        return AgentRunResult("")

    episode = Episode(timeout_seconds=limit_seconds)
    episode.carry_out(call)
    return now() - episode.start_unix
