"""Sort what was heard into queries: by a hook's samples, else by the header, else by conversation."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from ipw._records.heard import ExitLine, HeardLine, ReplyLine, RequestLine, ResultLine, SampleLine
from ipw._records.questions import QueriesFrom
from ipw.runs._record.conversations import Turn, conversations_of


@dataclass(frozen=True, slots=True)
class Verdict:
    """A harness's score for one query. Full marks are 1."""

    scorer: str
    score: float
    answer: str | None = None


@dataclass(eq=False, slots=True)
class Query:
    """One row to be. `text` is all the words of its first request."""

    id: str
    turns: list[Turn]
    question: str = ""
    text: str = ""
    repeat: int = 0
    task: str | None = None
    expected: str | None = None
    # What tells its question from others, where that is not its text.
    identity: str | None = None
    # When its harness began and ended it. The end is infinite for a sample that never did.
    window: tuple[float, float] | None = None
    error: str | None = None
    result: ResultLine | None = None
    verdict: Verdict | None = None

    @classmethod
    def of(cls, name: str, turns: Iterable[Turn]) -> "Query":
        """With the question of its first request."""
        ordered = sorted(turns, key=lambda turn: turn.request["call"])
        prompt = next((turn for turn in ordered if _is_question(turn)), ordered[0]).prompt
        identity = None if prompt["question"] else prompt["hash"]
        return cls(name, ordered, prompt["question"] or "", prompt["text"] or "", identity=identity)

    @property
    def times(self) -> tuple[float, float]:
        """Its start and its end."""
        start, end = self.window or (math.inf, -math.inf)
        return min([start, *(t.request["unix"] for t in self.turns)]), max([end, *(t.end_unix for t in self.turns)])


@dataclass(slots=True)
class Sorted:
    """A recording's queries, and the conversations that belong to none."""

    source: QueriesFrom
    queries: list[Query]
    loose: list[Query] = field(default_factory=list)
    exit: ExitLine | None = None


def sort_out(lines: Iterable[HeardLine]) -> Sorted:
    """Where any query is named, the calls that are not are start-up, scoring or the like."""
    requests: list[RequestLine] = []
    replies: dict[int, ReplyLine] = {}
    samples: list[SampleLine] = []
    results: dict[str, ResultLine] = {}
    ending = None
    for line in lines:
        if line["type"] == "request":
            requests.append(line)
        elif line["type"] == "reply":
            replies[line["call"]] = line
        elif line["type"] == "sample":
            samples.append(line)
        elif line["type"] == "result":
            results[line["key"]] = line
        else:
            ending = line
    turns = [
        Turn(request, prompt, replies.get(request["call"])) for request in requests for prompt in request["prompts"]
    ]
    named: dict[str, list[Turn]] = {}
    unnamed = []
    for conversation in conversations_of(turns):
        if name := conversation[0].request["query"]:
            named.setdefault(name, []).extend(conversation)
        else:
            unnamed.append(conversation)
    if samples:
        queries = [_sample(sample, results.get(sample["key"]), named.pop(sample["key"], [])) for sample in samples]
        _leave_out_start_up(queries)
        return Sorted("hook", queries, [Query.of("", own) for own in [*named.values(), *unnamed]], ending)
    if named:
        queries = [Query.of(name, own) for name, own in named.items()]
        return Sorted("header", queries, [Query.of("", own) for own in unnamed], ending)
    # Beside questions, an embedding is a step of some query, and nothing says of which.
    counts = _is_question if any(map(_is_question, turns)) else _is_embedding
    loose = [Query.of("", own) for own in unnamed if not counts(own[0])]
    rest = (own for own in unnamed if counts(own[0]))
    return Sorted("conversation", [Query.of(str(number), own) for number, own in enumerate(rest, 1)], loose, ending)


def _sample(sample: SampleLine, result: ResultLine | None, turns: list[Turn]) -> Query:
    query = Query.of(sample["id"], turns) if turns else Query(sample["id"], [])
    query.task, query.repeat, query.result, query.identity = sample["task"], sample["repeat"], result, None
    query.window = sample["unix"], result["unix"] if result else math.inf
    if result:
        query.question, query.expected, query.error = result["question"], result["expected"], result["error"]
    return query


def _leave_out_start_up(queries: list[Query]) -> None:
    """Inspect loads its client and tries the server inside its first samples, before any of them makes a call."""
    calls = [query.turns[0].request["unix"] for query in queries if query.turns]
    tools = [tool["start_unix"] for query in queries if query.result for tool in query.result["tools"]]
    ready = min(calls + tools, default=0)
    for query in queries:
        if query.window and query.window[0] < ready < query.window[1]:
            query.window = ready, query.window[1]


def _is_embedding(turn: Turn) -> bool:
    return turn.request["path"].endswith(("embeddings", "embed"))


def _is_question(turn: Turn) -> bool:
    """Ollama takes a request with no prompt as the order to load a model, or to unload it."""
    is_order = turn.request["path"].startswith("api/") and not turn.prompt["length"]
    return not (is_order or _is_embedding(turn))
