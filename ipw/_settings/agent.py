"""How the ReAct loop behaves."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from ipw._settings.field import setting


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    """Agent"""

    instructions: str | None = setting(None, "The system prompt.", metavar="TEXT")
    tool_protocol: Literal["auto", "native", "text"] = setting(
        "auto", "How tools are called. auto takes text only where the server has no tool support."
    )
    max_iterations: int = setting(10, "Model calls before the agent is told to answer.", at_least=1)
    cycle_window: int = setting(
        8, "Stop when a turn comes three times within this many; 0 switches it off.", at_least=0
    )
    query_timeout: float | None = setting(None, "Seconds that a query may take.", metavar="S", above=0, at_most=1e6)
    max_retries: int = setting(2, "Further tries after a 408, 429, 5xx or a lost connection.", at_least=0)
    max_tool_chars: int = setting(20_000, "A longer tool result is cut.", at_least=1)
    knowledge: str | None = setting(None, "A folder of documents for the knowledge_search tool.", metavar="DIR")
    signature: str | None = setting(None, "Named outputs, as in 'question -> answer: int'.", metavar="TEXT")
    stream: bool = setting(False, "Stream replies, which adds time to first token to the spans.")
    verbose: bool = setting(False, "Print each step as it ends.")
    store_trace: bool = setting(True, "Keep each step's thought, input and observation.")


def agent_settings(settings: AgentSettings) -> dict[str, Any]:
    """This group alone, as `React`'s keywords."""
    return {field.name: getattr(settings, field.name) for field in fields(AgentSettings)}
