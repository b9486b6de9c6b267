"""Ask an OpenAI-compatible server about itself. Every question may go unanswered."""

import contextlib
import json
import re
from collections import Counter
from pathlib import PurePath
from typing import Any

import httpx
import openai
from agno.models.base import Model
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.models.openai.like import OpenAILike
from prometheus_client.parser import text_string_to_metric_families

from ipw._records.lines import Counters
from ipw._records.run import ServerFacts
from ipw.models._address import address_of, is_loopback, is_ollama

# The counters at /metrics, after the server's name: prompt tokens, and the two names for output tokens.
_COUNTERS = {"prompt": "input_tokens", "generation": "output_tokens", "predicted": "output_tokens"}
_COUNTER = re.compile(
    r"^(?:llamacpp|vllm|sglang)[:_](?:prompt_tokens|generation_tokens|tokens_predicted)_total\b.*$", re.MULTILINE
)
_GAUGE = re.compile(
    r"^(?:llamacpp[:_]requests_(?:processing|deferred)|vllm[:_]num_requests_(?:running|waiting)"
    r"|sglang[:_]num_(?:running|queue)_reqs)(?:\{.*\})? (\d+(?:\.\d+)?)\b",
    re.MULTILINE,
)


class SGLang(OpenAILike):
    """A model whose server gives its timings only when it is asked."""


def is_sglang(model: Model) -> bool:
    """Whether SGLang serves the model."""
    return any(listed.get("owned_by") == "sglang" for listed in served_models(model))


def is_forwarded(model: Model) -> bool:
    """Whether an Ollama passes the model's calls on to its own service."""
    return is_cloud_name(model.id) or bool(_of_ollama(model, "api/tags").get("remote_host"))


def is_cloud_name(name: str) -> bool:
    """Whether Ollama takes this name for a model of its own service."""
    return name.lower().partition(":")[2].rpartition("-")[2] == "cloud"


def asking_for_timings(model: Model) -> dict[str, bool]:
    """What to add to a request that is not streamed. SGLang refuses it in one that is."""
    return {"return_meta_info": True} if isinstance(model, SGLang) else {}


def token_counters(model: Model) -> Counters | None:
    """The tokens that the server has read and written for all its clients, if it has /metrics."""
    # Only these lines are parsed, since a page of histograms would cost CPU time that is metered.
    lines, counts = _COUNTER.findall(_text(model, "metrics", root=True)), Counter[str]()
    try:
        for family in text_string_to_metric_families("\n".join(lines)):
            name = next(name for word, name in _COUNTERS.items() if word in family.name)
            counts[name] += int(sum(sample.value for sample in family.samples))
    except (ValueError, OverflowError):
        return None
    if len(counts) < 2:
        return None
    return {
        "input_tokens": counts["input_tokens"],
        "output_tokens": counts["output_tokens"],
        # llama.cpp counts only the prompt tokens that it computed.
        "counts_cached": not lines[0].startswith("llamacpp"),
    }


def calls_in_progress(model: Model) -> int | None:
    """How many calls the server is serving or keeps waiting, if it has /metrics."""
    values = _GAUGE.findall(_text(model, "metrics", root=True))
    return round(sum(map(float, values))) if values else None


def served_models(model: Model) -> list[dict[str, Any]]:
    """The server's list of models."""
    listed = _ask(model, "models", root=False).get("data")
    return [m for m in listed if isinstance(m, dict) and "id" in m] if isinstance(listed, list) else []


def denies_tools(model: Model) -> bool:
    """Whether the server says that its model has no tools. llama.cpp would drop them without a word."""
    return _at(_ask(model, "props"), "chat_template_caps", "supports_tools") is False


def describe(model: Model) -> ServerFacts:
    """What llama.cpp, Ollama, vLLM or SGLang tells of itself; None for what it does not."""
    if (props := _ask(model, "props")) and ("build_info" in props or "chat_template_caps" in props):
        listed = next(iter(served_models(model)), {})
        return {
            "software": "llama.cpp",
            "version": props.get("build_info"),
            "model": PurePath(str(props.get("model_path", ""))).name or None,
            "quantization": props.get("model_ftype") or _at(listed, "meta", "ftype"),
            "context_tokens": _at(props, "default_generation_settings", "n_ctx"),
        }
    if version := _ask(model, "api/version").get("version"):
        loaded = _of_ollama(model, "api/ps")
        return {
            "software": "Ollama",
            "version": version,
            "model": loaded.get("name"),
            "quantization": _at(loaded, "details", "quantization_level"),
            "context_tokens": loaded.get("context_length"),
        }
    listed = next((m for m in served_models(model) if m["id"] == model.id), {})
    is_vllm = listed.get("owned_by") == "vllm"
    return {
        "software": "SGLang" if isinstance(model, SGLang) else "vLLM" if is_vllm else None,
        "version": _ask(model, "version").get("version") if is_vllm else None,
        "model": listed.get("root") or listed.get("id"),
        "quantization": None,
        "context_tokens": listed.get("max_model_len"),
    }


def _of_ollama(model: Model, path: str) -> dict[str, Any]:
    """The model's entry in one of Ollama's lists, whose names know no case."""
    listed, names = _ask(model, path).get("models"), (model.id.lower(), f"{model.id.lower()}:latest")
    return next((m for m in listed if str(_at(m, "name")).lower() in names), {}) if isinstance(listed, list) else {}


def _ask(model: Model, path: str, *, root: bool = True) -> dict[str, Any]:
    try:
        reply = json.loads(_text(model, path, root=root))
    except ValueError:
        return {}
    return reply if isinstance(reply, dict) else {}


def _text(model: Model, path: str, *, root: bool) -> str:
    if is_ollama(model) and (address := address_of(model)):
        with contextlib.suppress(httpx.HTTPError):
            return httpx.get(f"{address}/{path}", timeout=3, trust_env=not is_loopback(address)).text
    if not isinstance(model, OpenAIChat | OpenAIResponses):
        return ""
    client = model.get_client()
    if client.base_url.host == "api.openai.com":
        return ""
    base = str(client.base_url).rstrip("/")
    url = f"{base.removesuffix('/v1') if root else base}/{path}"
    try:
        return client.get(url, cast_to=str, options={"timeout": 3, "max_retries": 0})
    except (openai.OpenAIError, ValueError):
        return ""


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
