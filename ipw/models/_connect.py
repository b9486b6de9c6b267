"""Open the model that a spec names."""

import dataclasses
import os
import re
import secrets
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from agno.models.base import Model
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.models.openai.like import OpenAILike
from agno.models.utils import get_model

from ipw._agno_private import falls_back_on_openais_key
from ipw._child import Child
from ipw._records.run import EngineFacts, Scope
from ipw._settings.model import ModelSettings
from ipw.errors import IpwError, ModelError, UsageError
from ipw.models._address import api_address, is_loopback, ollama_address
from ipw.models._dialect import CAPS, dialect_of
from ipw.models._parameters import Asked
from ipw.models._post import ServerClient
from ipw.models._server import SGLang, is_forwarded, is_sglang, served_models
from ipw.models._weights import DEMONSTRATION_NAME, weights_path

_OPENAI_NAME = re.compile(r"(gpt-|chatgpt-|ft:|o\d)")
# On Chat Completions these refuse tools, or every call.
_NEEDS_RESPONSES = re.compile(r"-pro\b|codex|^gpt-(5\.([6-9]|\d\d)|[6-9])")
_ASKS_FOR_RESPONSES = re.compile(r"/responses|Responses API|not a chat model", re.IGNORECASE)
DEFAULT_MAX_TOKENS = 4096
# The demonstration model rambles until it is stopped.
_DEMONSTRATION_MAX_TOKENS = 256


@dataclass(frozen=True)
class Connection:
    """A model that is ready to be called."""

    model: Model
    # Whether this machine's sensors see the model's work.
    scope: Scope
    engine: Child | None = None
    engine_facts: EngineFacts = field(default_factory=lambda: EngineFacts())
    max_tokens: int | None = None
    temperature: float | None = None
    # Whether a provider runs it, where no meter can be.
    hosted: bool = False
    asked: Asked = field(default_factory=Asked)

    def __post_init__(self) -> None:
        # Before any copy is made.
        dialect_of(self.model)

    def close(self) -> None:
        """Stop the embedded engine, if there is one."""
        if self.engine:
            self.engine.close()


def connect(
    spec: str,
    *,
    base_url: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    slots: int = 1,
    context_tokens: int = 8192,
    threads: int | None = None,
) -> Connection:
    """Open `spec`. The last three arguments size the embedded engine, and do nothing elsewhere."""
    if is_embedded(spec, base_url):
        connection = _embedded(spec, slots, context_tokens, threads)
        temperature = temperature or 0.0
        max_tokens = max_tokens or (_DEMONSTRATION_MAX_TOKENS if spec == "local" else None)
    else:
        connection = _elsewhere(spec, base_url)
        if not connection.hosted and is_forwarded(connection.model):
            connection = dataclasses.replace(connection, scope="client", hosted=True)
        if not connection.hosted and is_sglang(model := connection.model):
            assert isinstance(model, OpenAILike)
            connection = dataclasses.replace(
                connection, model=_compatible(model.id, str(model.base_url), str(model.api_key), SGLang)
            )
    max_tokens = max_tokens or DEFAULT_MAX_TOKENS
    set_sampling(connection.model, temperature, max_tokens)
    return dataclasses.replace(connection, temperature=temperature, max_tokens=max_tokens)


def with_parameters(connection: Connection, settings: ModelSettings) -> Connection:
    """The connection, whose model from now on sends the request parameters of `settings`."""
    asked = Asked(settings.reasoning_effort, settings.model_params or {})
    asked.give_to(connection.model)
    return dataclasses.replace(connection, asked=asked)


def on_other_api(connection: Connection, error: ModelError) -> Connection | None:
    """The model on the other of OpenAI's two APIs, if the warm-up's `error` calls for that."""
    model = connection.model
    wants_responses = isinstance(model, OpenAIChat) and _ASKS_FOR_RESPONSES.search(str(error))
    lacks_responses = isinstance(model, OpenAIResponses) and error.status in (404, 405, 501)
    if type(model) not in (OpenAIChat, OpenAILike, OpenAIResponses) or not (wants_responses or lacks_responses):
        return None
    assert isinstance(model, OpenAIChat | OpenAIResponses)
    set_sampling(other := _on_other_api(model), connection.temperature, connection.max_tokens)
    connection.asked.give_to(other)
    return dataclasses.replace(connection, model=other)


def check_spec(spec: str, base_url: str | None) -> None:
    """Raise what `connect` would, as far as that can be told without a server or a download."""
    if base_url:
        api_address(base_url)
    elif not is_embedded(spec, base_url):
        _elsewhere(spec, None)
    elif spec != "local" and not spec.startswith("hf:"):
        weights_path(spec)


def is_embedded(spec: str, base_url: str | None) -> bool:
    """Whether ipw runs this model itself."""
    return not base_url and (spec == "local" or spec.startswith("hf:") or spec.lower().endswith(".gguf"))


def _embedded(spec: str, slots: int, context_tokens: int, threads: int | None) -> Connection:
    path = weights_path(spec)
    key = secrets.token_hex(16)
    engine = Child("The embedded engine", "ipw.models._engine")
    try:
        facts = engine.ask(
            {
                "path": str(path),
                "key": key,
                "slots": slots,
                "context_tokens": context_tokens,
                "threads": threads,
            }
        )
    except BaseException as error:
        engine.close()
        if isinstance(error, IpwError) and not isinstance(error, UsageError):
            raise UsageError(f"Cannot load {path}. {error}\nIf the file is damaged, fetch it again.") from error
        raise
    name = DEMONSTRATION_NAME if spec == "local" else path.stem
    model = _compatible(name, f"{facts['address']}/v1", key)
    return Connection(model, "full", engine, {"gpu": facts["gpu"], "threads": facts["threads"]})


def _elsewhere(spec: str, base_url: str | None) -> Connection:
    provider, _, name = spec.partition(":")
    if spec.endswith(":") or (provider in ("ollama", "vllm") and not name and not base_url):
        raise UsageError(f"{spec!r} names no model. Write {provider}:NAME.")
    if provider == "ollama" and name:
        return _server(name, base_url or ollama_address())
    if provider == "vllm" and name:
        return _server(name, base_url or os.environ.get("VLLM_BASE_URL") or "http://localhost:8000")
    if base_url:
        return _server(spec, base_url)
    if provider == "openai" or _OPENAI_NAME.match(spec):
        return _openai(spec.removeprefix("openai:"))
    if name:
        return _provider(spec)
    raise UsageError(
        f"Unknown model {spec!r}. Use local, a .gguf file, hf:ORG/REPO/FILE.gguf, ollama:NAME, gpt-4o or "
        "provider:model; for your own server, add --base-url."
    )


def _server(name: str, base_url: str) -> Connection:
    address = api_address(base_url)
    if urlsplit(address).hostname == "api.openai.com":
        return _openai(name, address)
    # Given None, the client would fall back on OPENAI_API_KEY.
    key = _key("IPW_API_KEY") or "not-needed"
    model = _compatible(name, address, key)
    if name == "local" and len(served := served_models(model)) == 1:
        model.id = served[0]["id"]
    return Connection(model, "full" if is_loopback(address) else "client")


def _compatible(name: str, address: str, key: str, kind: type[OpenAILike] = OpenAILike) -> OpenAILike:
    # A proxy from the environment cannot reach this machine's loopback.
    client = {"http_client": ServerClient(trust_env=not is_loopback(address))}
    return kind(id=name, base_url=address, api_key=key, client_params=client)


def _openai(name: str, address: str | None = None) -> Connection:
    if not (key := _key("OPENAI_API_KEY")):
        raise UsageError(f"{name} needs a key. Set OPENAI_API_KEY, or name your own server with --base-url.")
    model = OpenAIChat(id=name, api_key=key, base_url=address)
    return Connection(_on_other_api(model) if _NEEDS_RESPONSES.search(name) else model, "client", hosted=True)


def _on_other_api(model: OpenAIChat | OpenAIResponses) -> Model:
    same: Any = {name: getattr(model, name) for name in ("id", "api_key", "base_url", "client_params")}
    # Unstored, each call sends the whole history with its thinking, as on any other server.
    return OpenAIResponses(**same, store=False) if isinstance(model, OpenAIChat) else OpenAIChat(**same)


def _provider(spec: str) -> Connection:
    try:
        model = get_model(spec)
    except ImportError as error:
        raise UsageError(f"{spec} needs its provider's client: {error}") from error
    except ValueError as error:
        raise UsageError(
            f"Unknown provider in {spec!r}. For an Ollama model write ollama:{spec}; for your own server, "
            "add --base-url."
        ) from error
    assert model
    address = str(getattr(model, "base_url", None) or "")
    if isinstance(model, OpenAILike) and is_loopback(address):
        return _server(model.id, address)
    if isinstance(model, OpenAILike) and falls_back_on_openais_key(model):
        model.api_key = model.api_key or _key("IPW_API_KEY") or "not-needed"
    return Connection(model, "client", hosted=True)


def _key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds characters that no key has. Set it again.")
    return key


def set_sampling(model: Any, temperature: float | None, max_tokens: int | None) -> None:
    """Give the model those of the two that are not None. A cap that it has already is the one replaced."""
    if temperature is not None:
        model.temperature = temperature
    if max_tokens is None:
        return
    # OpenAI's reasoning models refuse max_tokens, and Ollama ignores max_completion_tokens.
    names = ["max_completion_tokens"] if type(model) is OpenAIChat else CAPS
    in_use = [name for name in CAPS if getattr(model, name, None)]
    cap = next((name for name in (*in_use, *names) if hasattr(model, name)), None)
    if cap is None:
        raise UsageError(f"Cannot cap the tokens of a {type(model).__name__}. Reach it with --base-url.")
    setattr(model, cap, max_tokens)
