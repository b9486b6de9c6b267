"""What a hosted model's calls cost: dollars from a price list, and an estimate of the provider's energy.

Both libraries work from data that they bundle.
"""

import json
import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.models.openai.like import OpenAILike

from ipw._records.calls import lacks_counts
from ipw._records.lines import Bill
from ipw._records.run import PriceFacts
from ipw.models._connect import Connection
from ipw.telemetry import Span

_JOULES_IN_A_KWH = 3.6e6
_ECOLOGITS_NAMES = {"openai": "openai", "anthropic": "anthropic", "cohere": "cohere"}
_ECOLOGITS_NAMES |= {"google": "google_genai", "mistral": "mistralai"}


class Prices:
    """The prices at the run's provider. `facts` are those of the run's model; None where the list does not have it."""

    def __init__(self, connection: Connection) -> None:
        self.facts: PriceFacts | None = None
        self._name, self._impacts = connection.model.id, None
        self._provider = _provider(connection.model)
        self._found: dict[str, Any] = {}
        if connection.scope == "full":
            return

        self._listed = self._listing(self._name)
        if not self._listed:
            return
        rates = vars(self._listed.model_price)
        self.facts = {
            "source": f"genai-prices {version('genai-prices')}",
            "provider": self._listed.provider.id,
            "model": self._listed.model.id,
            "usd": json.loads(json.dumps(rates, default=lambda rate: getattr(rate, "__dict__", None) or float(rate))),
        }
        if self._listed.provider.id in _ECOLOGITS_NAMES:
            from ecologits.tracers.utils import llm_impacts

            logging.getLogger("ecologits").setLevel(logging.ERROR)
            self._impacts = llm_impacts
            self.facts["provider_energy_source"] = f"estimated by ecologits {version('ecologits')}"

    def of(self, spans: Sequence[Span]) -> Bill:
        """A query's `cost_usd` and `provider_joules_low` and `_high`, as far as they are known.

        Where some calls lack their counts, the dollars are those of the others.
        """
        # With no span at all, the model was called where we could not see it, or not called.
        if not (self.facts and spans):
            return {}
        made = [span for span in spans if span.kind == "lm"]
        calls = [s for s in made if None not in (s.metadata.get("input_tokens"), s.metadata.get("output_tokens"))]
        if not all(self._listing(call.metadata.get("model", self._name)) for call in calls):
            return {}
        if any(lacks_counts(call.metadata) for call in made):
            return {"cost_usd": self._dollars(calls)} if calls else {}
        return {"cost_usd": self._dollars(calls), **self._provider_joules(calls)}

    def _listing(self, name: str) -> Any:
        """The list's entry for a model of this provider, or None."""
        import genai_prices

        if name not in self._found:
            try:
                self._found[name] = genai_prices.calc_price(genai_prices.Usage(), name, **self._provider)
            except LookupError:
                self._found[name] = None
        return self._found[name]

    def _dollars(self, calls: list[Span]) -> float:
        from genai_prices import Usage

        total = 0.0
        for call in calls:
            counts, when = call.metadata, datetime.fromtimestamp(call.start_unix, UTC)
            # Cached tokens are part of the input, and reasoning tokens part of the output.
            usage = Usage(
                input_tokens=counts["input_tokens"],
                output_tokens=counts["output_tokens"],
                cache_read_tokens=min(counts.get("cached_tokens", 0), counts["input_tokens"]),
            )
            listed = self._listing(counts.get("model", self._name))
            price = listed.model.calc_price(usage, listed.provider, genai_request_timestamp=when)
            total += float(price.total_price)
        return total

    def _provider_joules(self, calls: list[Span]) -> Bill:
        if self._impacts is None:
            return {}
        low = high = 0.0
        for call in calls:
            provider, seconds = _ECOLOGITS_NAMES[self._listed.provider.id], call.end_unix - call.start_unix
            name = call.metadata.get("model", self._name)
            energy = self._impacts(provider, name, call.metadata["output_tokens"], seconds).energy
            if energy is None:
                return {}
            kwh: Any = energy.value
            low, high = low + getattr(kwh, "min", kwh), high + getattr(kwh, "max", kwh)
        return {"provider_joules_low": low * _JOULES_IN_A_KWH, "provider_joules_high": high * _JOULES_IN_A_KWH}


def _provider(model: Any) -> dict[str, Any]:
    """A server of the user's own is priced only if its address is a known provider's."""
    if type(model) in (OpenAILike, OpenAIChat, OpenAIResponses) and model.base_url:
        return {"provider_api_url": str(model.base_url)}
    return {"provider_id": str(model.provider).lower()}
