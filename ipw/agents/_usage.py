"""A call's tokens and times. The input includes what was cached, and the output includes the reasoning."""

import math
from typing import cast

from ipw._records.calls import Usage
from ipw.agents._json import Json, an_object, at

# No call has this many tokens. Such a count is a server's -1, read as unsigned.
_ABSURD_TOKENS = 10**9
_CACHED = (
    *("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens", "cached_tokens"),
    *("prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_content_token_count"),
)
_REASONING = (
    *("completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens", "reasoning_tokens"),
    *("output_tokens_details.thinking_tokens", "thoughts_token_count"),
)
_OLLAMA = {"prompt_tokens": "prompt_eval_count", "completion_tokens": "eval_count"}
# The fields of a reply that hold its timings.
TIMINGS = ("timings", "metrics", "prompt_eval_duration", "eval_duration")


def stated_usage(body: Json) -> Json:
    """The usage object of a reply or of a stream's piece, wherever its server puts it."""
    places = ("usage", "usage_metadata", "x_groq.usage", "choices.usage", "message.usage")
    usage = next((usage for place in places if (usage := an_object(at(body, place)))), {})
    usage = usage or {name: body[ollamas] for name, ollamas in _OLLAMA.items() if body.get(ollamas) is not None}
    # An embedding has no output to count.
    embeds = "embeddings" in body or at(body, "data.embedding") is not None
    return usage | {"completion_tokens": 0} if usage and embeds else usage


def usage_of(body: Json) -> Usage:
    """The counts and times that a reply gives. Those that are absent, or cannot be true, are left out."""
    counts = _counts(stated_usage(body), _count(body, "timings.cache_n"))
    return cast(Usage, {f"{name}_tokens": own for name, own in counts.items() if own is not None} | _timings(body))


def _counts(usage: Json, cached_by_timings: int | None) -> dict[str, int | None]:
    prompt = _count(usage, "prompt_tokens", "input_tokens", "prompt_token_count")
    output = _count(usage, "completion_tokens", "output_tokens", "candidates_token_count")
    cached, reasoning = _count(usage, *_CACHED), _count(usage, *_REASONING)
    total = _count(usage, "total_tokens", "total_token_count")
    if prompt is not None and "prompt_tokens" not in usage:
        # Anthropic counts these apart from the rest of a prompt, and Gemini the last.
        apart = ("cache_read_input_tokens", "cache_creation_input_tokens", "tool_use_prompt_token_count")
        prompt += sum(_count(usage, name) or 0 for name in apart)
    # What the total holds besides the two counts.
    rest = total - prompt - (output or 0) if total and prompt else 0
    in_cache = (cached or 0) + (_count(usage, "cache_creation_input_tokens") or 0)
    if prompt and output is not None and in_cache and rest in (in_cache, in_cache + (reasoning or 0)):
        prompt, rest = (prompt, rest) if rest == reasoning else (prompt + in_cache, rest - in_cache)
    if reasoning and (usage.get("thoughts_token_count") or (output is not None and reasoning > output)):
        output = (output or 0) + reasoning
    elif rest > 0 and output is None:
        output = rest
    elif output is not None and rest > 0 and rest >= (reasoning or 0):
        # Gemini's compatible address shows its thinking in the total alone.
        reasoning = reasoning or rest
        output += reasoning
    if not (prompt or output):
        return {"cached": None if usage else cached_by_timings}
    if not prompt or (cached or 0) > prompt:
        return {"output": output, "reasoning": reasoning}
    cached = cached_by_timings if cached is None else cached
    return {"input": prompt, "output": output, "cached": cached, "reasoning": reasoning}


def _count(body: Json, *paths: str) -> int | None:
    """The first count above 0 at these paths, else 0 if that is given."""
    count = None
    for path in paths:
        is_count = path.partition(".")[0] in body and 0 <= (value := _number(body, path)) < _ABSURD_TOKENS
        if is_count and not value % 1 and (count := int(value)):
            break
    return count


def _timings(body: Json) -> dict[str, float]:
    """As llama.cpp, vLLM, Ollama or SGLang states them. The ledger judges whether they can be right."""
    if not (any(map(body.get, TIMINGS)) or at(body, "choices.meta_info")):
        return {}
    sglang = [_number(body, f"choices.meta_info.{name}_latency") for name in ("prefill", "first_token", "e2e")]
    # Outside a stream, SGLang's "first token" is its first batch of them, which comes this long after the prefill.
    held = max(0.0, _number(body, "choices.meta_info.after_prefill"))
    for times in (
        [_number(body, f"timings.{name}_ms") / 1000 for name in ("prompt", "predicted")],
        [_number(body, f"metrics.{name}_ms") / 1000 for name in ("time_to_first_token", "generation_time")],
        [_number(body, name) / 1e9 for name in ("prompt_eval_duration", "eval_duration")],
        [sglang[0], sglang[2] - sglang[1] + held],
    ):
        named = zip(("prefill_seconds", "decode_seconds"), times, strict=True)
        if given := {name: seconds for name, seconds in named if not math.isnan(seconds)}:
            return given
    return {}


def _number(body: Json, path: str) -> float:
    """The number at a dotted path, or NaN."""
    value = at(body, path)
    return value if isinstance(value, int | float) and type(value) is not bool and abs(value) < 2**53 else math.nan
