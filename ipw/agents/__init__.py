"""Agents whose every model call and tool call is recorded."""

from ipw.agents._result import AgentRunResult, Step

__all__ = ["AgentRunResult", "Step"]

# name -> a function of the model, the tools and `React`'s keywords that gives a `React`.
_BUILT_IN = {
    "react": "ipw.agents.react:_build",
    "simple": "ipw.agents.simple:_build",
}
