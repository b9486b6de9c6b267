"""Agents whose every model call and tool call is recorded."""

from typing import TYPE_CHECKING

from ipw._offers import on_first_use

if TYPE_CHECKING:
    from ipw.agents._call import without_retries
    from ipw.agents._choose import Maker, agent_name, maker_for, own_connection
    from ipw.agents._completion import Request, complete
    from ipw.agents._episode import Episode, Solver
    from ipw.agents._failure import model_error
    from ipw.agents._outside.listener import listening, storable
    from ipw.agents._outside.prompts import bare_prompts, chat_prompt
    from ipw.agents._outside.tool_spans import Awaited, answered
    from ipw.agents._ping import ping
    from ipw.agents._react_solver import WARM_UP
    from ipw.agents._result import AgentRunResult, Step
    from ipw.agents._usage import usage_of
    from ipw.agents.react import React
else:
    __getattr__, __dir__ = on_first_use(__name__)


__all__ = ["AgentRunResult", "Step"]

# name -> a function of the model, the tools and `React`'s keywords that gives a `React`.
_BUILT_IN = {
    "react": "ipw.agents.react:_build",
    "simple": "ipw.agents.simple:_build",
}
