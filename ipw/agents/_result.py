"""What an agent gives back."""

from dataclasses import dataclass, field
from typing import Any, Literal

StopReason = Literal["answered", "max_iterations", "cycle", "truncated"]


@dataclass(frozen=True)
class Step:
    """A thought and the tool call that followed it. The last step has an answer in place of an action."""

    thought: str
    action: str | None = None
    # The arguments; the model's raw text where that was no JSON object.
    input: Any = None
    observation: str | None = None
    answer: str | None = None
    seconds: float = 0.0
    span_ids: tuple[int, ...] = ()


@dataclass(frozen=True)
class AgentRunResult:
    """The answer to one query. A token count is None where the server gave none."""

    content: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    stop_reason: StopReason = "answered"
    trajectory: tuple[Step, ...] = ()
    # The model's last reply in full, but for its <think> blocks.
    reply: str = ""
    flags: frozenset[str] = frozenset()
    # A signature's outputs, which are attributes too.
    outputs: dict[str, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["outputs"][name]
        except KeyError:
            raise AttributeError(f"AgentRunResult has no attribute {name!r}") from None
