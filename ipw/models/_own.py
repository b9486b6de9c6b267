"""The Agno model that a user's agent brings, and what the run records of it."""

import copy
from typing import Any

from agno.models.base import Model

from ipw.errors import UsageError
from ipw.models._address import address_of, api_address, is_loopback, is_ollama
from ipw.models._connect import DEFAULT_MAX_TOKENS, Connection, set_sampling
from ipw.models._dialect import CAPS
from ipw.models._server import is_forwarded


def connection_of(
    model: Model, spec: str, base_url: str | None, temperature: float | None, max_tokens: int | None
) -> Connection:
    """A copy of the agent's own model. The run's `temperature` and `max_tokens` override its own values."""
    address = address_of(model)
    named_another = spec != "local" and model.id not in (spec, spec.partition(":")[2])
    if named_another or (base_url and api_address(base_url) != (address and api_address(address))):
        raise UsageError(
            f"This agent has a model of its own, {model.id}. Leave out --model and --base-url, "
            "or build the agent without a model."
        )
    own: Any = copy.copy(model)
    if is_ollama(own):
        given = {"temperature": temperature, "num_predict": max_tokens}
        options = {name: value for name, value in given.items() if value is not None}
        own.options = {"num_predict": DEFAULT_MAX_TOKENS} | (own.options or {}) | options
        temperature, max_tokens = own.options.get("temperature"), own.options["num_predict"]
    else:
        caps = [getattr(own, name) for name in CAPS if hasattr(own, name)]
        # A class of the user's own may have no cap to set.
        max_tokens = max_tokens or next(filter(None, caps), DEFAULT_MAX_TOKENS if caps else None)
        temperature = getattr(own, "temperature", None) if temperature is None else temperature
        set_sampling(own, temperature, max_tokens)
    hosted = not address or "api.openai.com" in address or is_forwarded(own)
    local = not hosted and is_loopback(address if "://" in address else f"http://{address}")
    return Connection(own, "full" if local else "client", max_tokens=max_tokens, temperature=temperature, hosted=hosted)
