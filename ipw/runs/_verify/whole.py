"""A whole verification: open the model and the sensors as a run does, record, judge, and keep the result."""

import contextlib
import tempfile
from pathlib import Path
from typing import Any

from agno.models.message import Message

from ipw._records.note import Note
from ipw._records.run import ServerFacts
from ipw._records.verification import VerifyResult
from ipw._settings import RunConfig
from ipw.agents import WARM_UP, Request, complete, model_error, without_retries
from ipw.errors import ModelError, UsageError
from ipw.models import Connection
from ipw.runs._provenance import machine_facts
from ipw.runs._setup import connected, open_sampler, raise_if_fatal, scope_of
from ipw.runs._verify.calls import Ask, Server
from ipw.runs._verify.kept import keep
from ipw.runs._verify.result import judge, unchecked
from ipw.runs._verify.trial import record

_HOSTED = (
    "A hosted model cannot be verified: it runs on its provider's machines, which no sensor here can read.\n"
    "Verify a model that you serve yourself, with --model and --base-url."
)
# The smallest context that servers have by default.
_UNKNOWN_CONTEXT_TOKENS = 2048
# By default, llama.cpp's slots share one context.
_SHARING_SLOTS = 4
_CALL_SECONDS = 600


def verify(config: RunConfig, seconds: float) -> VerifyResult:
    """Do what `ipw verify` does."""
    with contextlib.ExitStack() as stack:
        connection = stack.enter_context(contextlib.closing(_own_model(config)))
        if scope_of(config, connection) == "client":
            return unchecked(
                "The sensors see this client, and not the model's work.",
                "Give --meter, or run ipw verify on the model's host.",
            )
        try:
            # It loads the model, and shows a dead server or a wrong key or name.
            _asking(connection, {})(WARM_UP, 1)
        except ModelError as error:
            raise_if_fatal(error, connection)
            raise
        sampler = stack.enter_context(contextlib.closing(open_sampler(config, connection)))
        facts = machine_facts(config, connection, sampler)
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ipw-"))) / "readings.csv"
        server = _server(config, connection, facts["server"])
        result = judge(record(server, sampler, config, path, concurrency=config.concurrency, seconds=seconds), path)
    if result["holds"] is not None:
        try:
            keep(facts, result)
        except OSError as error:
            cause = f"Runs cannot cite this, since it could not be kept: {error}."
            note = Note("verification_not_kept", cause, "Set IPW_CACHE_DIR.")
            result["warnings"].append(str(note))
            result["warning_records"].append(note.record())
    return result


def _own_model(config: RunConfig) -> Connection:
    try:
        connection = connected(config)
    except UsageError as error:
        # Nobody should be sent for a provider's key or client, only to be refused afterwards.
        if "OPENAI_API_KEY" in str(error) or isinstance(error.__cause__, ImportError):
            raise UsageError(_HOSTED) from error
        raise
    if connection.hosted:
        raise UsageError(_HOSTED)
    return connection


def _server(config: RunConfig, connection: Connection, facts: ServerFacts) -> Server:
    room, shared = facts["context_tokens"], facts["software"] == "llama.cpp" and not connection.engine
    if not isinstance(room, int):
        room = _UNKNOWN_CONTEXT_TOKENS
    elif shared:
        room //= min(config.concurrency, _SHARING_SLOTS)
    # Other servers may refuse a field that they do not know.
    writes_on = facts["software"] in ("llama.cpp", "vLLM", "SGLang")
    return Server(_asking(connection, {"ignore_eos": True} if writes_on else {}), room, config.max_tokens)


def _asking(connection: Connection, extra: dict[str, object]) -> Ask:
    """A call that is tried once, through the client that a run uses."""
    model: Any = without_retries(connection.model)
    model.max_tokens = None

    def ask(prompt: str, cap: int) -> dict[str, Any]:
        body: dict[str, Any] = {}
        request: Request = {"messages": [Message(role="user", content=prompt)]}
        try:
            complete(model, request, extra | {"max_tokens": cap, "timeout": _CALL_SECONDS}, body)
        except Exception as error:
            raise model_error(error, model) from error
        return body

    return ask
