"""Serve a whole program through the proxy, and turn each of its calls into two lines."""

import contextlib
import itertools
import shlex
from collections import OrderedDict
from collections.abc import Callable, Iterator

from ipw._records.heard import HeardLine, Prompt, ReplyLine, RequestLine
from ipw.agents._outside.command_line import Command, _holds_a_key, environment_for, key_variables
from ipw.agents._outside.prompts import bare_prompts, chat_prompt, from_last_reply, mark_of, messages_of
from ipw.agents._outside.proxy import Heard, Proxy
from ipw.agents._outside.tool_spans import KEPT_RESULT_CHARACTERS, id_of, is_offered
from ipw.agents._outside.wire import last_turn, tool_results
from ipw.models import Connection, Prices
from ipw.telemetry import now, pair_events

_REMEMBERED_REQUESTS = 4096


@contextlib.contextmanager
def listening(
    connection: Connection, prices: Prices, add: Callable[[HeardLine], object], *, keep_models: bool
) -> Iterator[tuple[str, dict[str, str]]]:
    """The proxy's address, and the environment that leads a program to it. `add` is called on the proxy's thread."""
    listener = _Listener(connection.model.id, prices, add)
    with contextlib.closing(Proxy(connection, keep_models=keep_models)) as proxy, proxy.listening(listener.hear) as key:
        url = proxy.url_for(key)
        yield url, environment_for(Command([], {}), url, proxy.real_key) | key_variables(key)


def storable(arguments: list[str]) -> list[str]:
    """A command's words; or its program alone, if they seem to hold a key."""
    return arguments[:1] if _holds_a_key(shlex.join(arguments)) else arguments


class _Listener:
    def __init__(self, model: str, prices: Prices, add: Callable[[HeardLine], object]) -> None:
        self._model, self._prices, self._add = model, prices, add
        self._numbers = itertools.count()
        # Only so that a long conversation's text is not stored again with each turn.
        self._recent: OrderedDict[tuple[str | None, str], None] = OrderedDict()

    def hear(self, heard: Heard) -> None:
        request = self._request(heard)
        number = request["call"]
        self._add(request)
        heard.relay.task.add_done_callback(lambda _: self._add(self._reply(number, heard)))

    def _request(self, heard: Heard) -> RequestLine:
        asked, query = heard.asked, heard.headers.get("X-IPW-Query", "").strip() or None
        messages = [] if heard.relay.exchange.api == "embeddings" else messages_of(asked)
        prompts: list[Prompt]
        if messages:
            prompt, extends = chat_prompt(messages)
            if any((query, earlier) in self._recent for earlier, _ in extends):
                prompt["text"] = prompt["question"] = None
            self._recent[query, prompt["hash"]] = None
            if len(self._recent) > _REMEMBERED_REQUESTS:
                self._recent.popitem(last=False)
            prompts = [prompt]
        else:
            prompts, extends = bare_prompts(asked.get("prompt", asked.get("input"))), []
        latest = {"messages": from_last_reply(messages)}
        return {
            "type": "request",
            "call": next(self._numbers),
            "unix": heard.unix,
            "path": heard.path,
            "query": query,
            "from_inspect": "x-irid" in heard.headers,
            "prompts": prompts,
            "extends": extends,
            "results": {name: text[:KEPT_RESULT_CHARACTERS] for name, text in tool_results(latest).items()},
            "result_tools": {own: name for own, name in last_turn(latest) if isinstance(name, str)},
        }

    def _reply(self, number: int, heard: Heard) -> ReplyLine:
        episode, said = heard.visit.episode, heard.relay.exchange.reader.said()
        spans = pair_events(episode.recorder.get_events())
        facts = spans[0].metadata if spans else {"model": self._model, "error": "stopped"}
        return {
            "type": "reply",
            "call": number,
            "unix": spans[0].end_unix if spans else now(),
            "facts": facts,
            "flags": sorted(episode.flags),
            "text": said.text,
            "thinking": said.thinking,
            "tools": [
                {
                    "id": id_of(own),
                    "offered": is_offered(own.name, heard.asked),
                    "name": own.name,
                    "input": own.arguments,
                }
                for own in said.calls
            ],
            "mark": mark_of(said.text, [(own.name, own.arguments) for own in said.calls]),
            "truncated": heard.visit.truncated,
            "bill": self._prices.of(spans),
        }
