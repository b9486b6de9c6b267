"""Agents whose every model call and tool call is recorded."""

from ipw.agents._result import AgentRunResult, Step

__all__ = ["AgentRunResult", "Step"]

# name -> a function of (RunConfig, Connection, tools) that gives a `Solver`.
_BUILT_IN = {
    "react": "ipw.agents.react:_for_run",
    "simple": "ipw.agents.simple:_for_run",
}
