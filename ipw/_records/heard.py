"""The lines of calls.jsonl: what `ipw record` heard, before any of it is sorted into queries."""

from typing import Any, Literal, TypedDict

from ipw._records.lines import Bill


class Prompt(TypedDict):
    """One prompt of a request. `length` is in characters, or in tokens where it came as their ids."""

    hash: str
    length: int
    # All its words, and those of its last message from the user. None for ids, and where it extends a recent request.
    text: str | None
    question: str | None


class RequestLine(TypedDict):
    """A call has begun."""

    type: Literal["request"]
    call: int
    unix: float
    path: str
    query: str | None
    from_inspect: bool
    prompts: list[Prompt]
    # The requests that it may extend, longest first: each one's hash, and the mark of the message that follows it.
    extends: list[tuple[str, str]]
    # The tools' results that it is the first to bring, by the id of their call.
    results: dict[str, str]
    # The tool of each of those, where the request says.
    result_tools: dict[str, str]


class AskedTool(TypedDict):
    """A tool call in a reply. `offered` is false if the request had tools, and none of that name."""

    id: str
    offered: bool
    name: str
    input: object


class ReplyLine(TypedDict):
    """A call has ended. `facts` is its span's metadata."""

    type: Literal["reply"]
    call: int
    unix: float
    facts: dict[str, Any]
    flags: list[str]
    text: str
    thinking: str
    tools: list[AskedTool]
    mark: str
    truncated: bool
    bill: Bill


class SampleLine(TypedDict):
    """A hook announces a sample, whose calls have `key` as their query."""

    type: Literal["sample"]
    key: str
    unix: float
    task: str
    id: str
    repeat: int


class RanTool(TypedDict):
    """A tool call that a hook saw."""

    name: str
    start_unix: float
    end_unix: float
    input: object
    observation: str
    error: str | None


class ResultLine(TypedDict):
    """The sample is over. `unix` is when its scoring began."""

    type: Literal["result"]
    key: str
    unix: float
    question: str
    expected: str | None
    reply: str
    error: str | None
    limit: str | None
    cancelled: bool
    scores: dict[str, float]
    answers: dict[str, str | None]
    tools: list[RanTool]


class ExitLine(TypedDict):
    """The command has ended. A negative status is the signal that killed it."""

    type: Literal["exit"]
    status: int
    interrupted: bool
    paused_seconds: float


HeardLine = RequestLine | ReplyLine | SampleLine | ResultLine | ExitLine
