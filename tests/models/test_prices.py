import pytest
from agno.models.openai import OpenAIChat, OpenAIResponses

import ipw
from ipw.errors import IpwError, UsageError
from ipw.models._connect import Connection
from ipw.models._prices import Prices
from tests.support.server import say

USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}}
# gpt-4o's dollars for a million tokens: 2.50 in, 1.25 cached, 10 out.
USD = (600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6


@pytest.fixture
def hosted(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-a-test")
    server.script = [say("67376", usage=USAGE)]
    defaults = {"model": "gpt-4o", "agent": "simple", "max_queries": 4, "idle_seconds": 0, "sensors": "estimate"}
    return lambda **settings: ipw.run(**defaults | settings)


@pytest.mark.slow
def test_a_hosted_model_has_dollars_and_an_estimate_but_no_efficiency(hosted):
    results = hosted()
    queries, summary = results.queries, results.summary
    assert queries.cost_usd.tolist() == pytest.approx([USD] * 4)
    assert results.record["price"]["usd"]["input_mtok"] == 2.5
    assert (queries.joules < queries.provider_joules_low).all()
    assert (queries.provider_joules_low < queries.provider_joules_high).all()
    assert summary["energy_scope"] == "client"
    for name in ("joules_per_query", "joules_per_correct", "intelligence_per_joule", "intelligence_per_watt"):
        assert summary[name]["value"] is None and summary[name]["reason"]


@pytest.mark.slow
def test_an_unknown_price_is_null(hosted, server):
    assert hosted(model="openai:unheard-of").queries.cost_usd.isna().all()
    assert hosted(base_url=server.url).queries.cost_usd.isna().all()
    server.script = [say("4", usage=None)]
    assert hosted().queries.cost_usd.isna().all()


@pytest.mark.slow
def test_max_cost_stops_a_run_that_can_be_resumed(hosted, tmp_path):
    with pytest.raises(IpwError, match="--max-cost is"):
        hosted(max_cost=1.5 * USD)
    (folder,) = (tmp_path / "results").iterdir()
    assert len(ipw.load(folder).queries) == 2
    with pytest.raises(IpwError, match="--max-cost is"):
        ipw.resume(folder, max_cost=2.5 * USD)
    assert len(ipw.load(folder).queries) == 3
    assert ipw.resume(folder, max_cost=1).summary["finished"]


def test_max_cost_without_a_price_is_refused(hosted):
    with pytest.raises(UsageError, match="price list"):
        hosted(model="openai:unheard-of", max_cost=1)


@pytest.mark.parametrize("kind", [OpenAIChat, OpenAIResponses])
def test_an_agents_own_model_has_openais_price_only_at_openais_address(kind):
    addresses = (None, "https://api.openai.com/v1", "https://gateway.invalid/v1")
    prices = [Prices(Connection(kind(id="gpt-4o", base_url=address), "client")) for address in addresses]
    assert [bool(price.facts) for price in prices] == [True, True, False]
