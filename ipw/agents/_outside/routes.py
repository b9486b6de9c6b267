"""The routes that the proxy passes on. None of them changes anything in the server."""

from dataclasses import dataclass
from typing import Literal

Api = Literal["chat", "responses", "completions", "messages", "ollama", "embeddings"]


@dataclass(frozen=True, slots=True)
class Route:
    """`api` is that of a model call. A route without one does no model work, and has no span."""

    api: Api | None = None
    # Whether it is beside the server's /v1, not under it.
    at_root: bool = False


_AT_ROOT = Route(at_root=True)
# By method and path, without /v1.
ROUTES = {
    ("POST", "chat/completions"): Route("chat"),
    ("POST", "responses"): Route("responses"),
    ("POST", "completions"): Route("completions"),
    ("POST", "embeddings"): Route("embeddings"),
    ("POST", "messages"): Route("messages"),
    **{("POST", f"api/{name}"): Route("ollama", at_root=True) for name in ("chat", "generate")},
    **{("POST", f"api/{name}"): Route("embeddings", at_root=True) for name in ("embed", "embeddings")},
    **{("POST", path): Route() for path in ("messages/count_tokens", "responses/input_tokens")},
    **{("POST", path): _AT_ROOT for path in ("api/show", "tokenize", "detokenize", "apply-template")},
    ("GET", "models"): Route(),
    **{("GET", path): _AT_ROOT for path in ("api/tags", "api/ps", "api/version")},
    **{("GET", path): _AT_ROOT for path in ("health", "version", "props", "tokenizer_info")},
}
