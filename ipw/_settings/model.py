"""Which model answers, and how it samples."""

from dataclasses import dataclass
from typing import Any

from ipw._settings.field import setting


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """Model"""

    model: str = setting(
        "local",
        "local (a small demonstration model), FILE.gguf, hf:ORG/REPO/FILE.gguf, ollama:NAME, gpt-4o, "
        "provider:model, or any name with --base-url.",
        metavar="SPEC",
    )
    base_url: str | None = setting(
        None,
        "An OpenAI-compatible server. Its key, if it needs one, goes in IPW_API_KEY.",
        metavar="URL",
        flags=("--base-url", "--client-base-url"),
    )
    temperature: float | None = setting(
        None, "Default: 0 for the embedded engine, else the server's own.", metavar="T", at_least=0
    )
    max_tokens: int | None = setting(
        None, "Cap on each reply. Default: 4096, or 256 for the demonstration model.", at_least=1
    )
    keep_models: bool = setting(
        False, "Let your own program or function choose among the server's models, in place of --model alone."
    )
    reasoning_effort: str | None = setting(
        None, "How long the model thinks, such as low, medium or high. Default: the server's own.", metavar="LEVEL"
    )
    model_params: dict[str, Any] | None = setting(
        None,
        "A field of every request, such as top_p=0.9 or chat_template_kwargs.enable_thinking=false; repeat for more.",
        metavar="KEY=VALUE",
        flags=("--model-param",),
    )
    context_tokens: int = setting(8192, "The embedded engine's context for each query.", at_least=256)
    threads: int | None = setting(None, "The embedded engine's threads. Default: one a core.", at_least=1)
