import pytest

import ipw
from ipw._settings.file import resolve_config
from ipw.agents.react import React
from ipw.errors import UsageError
from tests.support.files import ROOT, write_jsonl
from tests.support.server import call, observations, say

SHARED = """
prompts: {terse: Be terse.}
tools:
  calculator: {class: calculator}
  short: {class: "textwrap:shorten", params: {width: 9}}
agents:
  maths: {tools: ["xref:tools[calculator]"], instructions: "xref:prompts[terse]", store-trace: false}
  both: {tools: ["xref:tools[calculator]", "xref:tools[short]"], temperature: 0.5}
  bare: {agent: simple}
"""


@pytest.fixture
def config(tmp_path):
    def load(text, encoding="utf-8", **flags):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return resolve_config("c.yaml", flags)

    return load


def test_flags_override_the_file_which_overrides_defaults(config):
    resolved = config("max-queries: 5\nseed: 1\ngpus: 0,1\ntool: calculator\n", seed=2)
    assert (resolved.max_queries, resolved.seed, resolved.repeats) == (5, 2, 1)
    assert (resolved.gpus, resolved.tools) == (("0", "1"), ("calculator",))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(config, encoding):
    assert config("seed: 1\r\ninstructions: Vær kort\r\n", encoding) == config("seed: 1\ninstructions: Vær kort")


def test_agents_of_one_file_share_its_tools_and_prompts(tmp_path, server):
    (tmp_path / "c.yaml").write_text(f"model: m\nbase_url: {server.url}\n{SHARED}")
    server.script = [say("a"), say("b"), call("shorten", text="one two three"), say("c")]
    results = [React.from_config("c.yaml", name).run("?") for name in ("maths", "bare", "both")]
    maths, bare, both, last = server.requests
    assert maths["messages"][0]["content"].strip() == "Be terse." and results[0].trajectory == ()
    assert [len(request.get("tools", [])) for request in (maths, bare, both)] == [1, 0, 2]
    assert both["temperature"] == 0.5 and observations(last) == ["one [...]"]


def test_a_tools_name_is_its_default_class(config):
    tools = config("tools:\n  calculator:\n  python: {params: {}}").tools
    assert tools == ({"class": "calculator"}, {"class": "python", "params": {}})


def test_an_outside_agent_inherits_nothing_that_is_for_the_built_in_ones(config):
    text = "agent: direct\ntools: [calculator]\ninstructions: Hi\nseed: 1\n"
    text += "agents: {direct: {agent: simple}, mine: {agent_command: cat}}"
    for flags in ({"agent": "mine"}, {"agent_command": "cat"}):
        assert config(text, **flags) == config("seed: 1\nagent_command: cat")
    assert config(text, agent="my:agent") == config("seed: 1\nagent: my:agent")
    assert config(text).tools == ("calculator",)
    assert config("agent_command: cat", agent="simple") == config("agent: simple")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}], k: [*a{n}, *a{n}]}}\n" for n in range(40))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nmax_iteration: 3", r"c\.yaml, line 2: .*Did you mean 'max_iterations'"),
        ("agnets: {}", "line 1: .*Did you mean 'agents'"),
        ("agents:\n  a: {}\n  b:\n    temprature: 1", "line 4: .*Did you mean 'temperature'"),
        ("tools:\n  a:\n    class: calculator\n    parms: {}", "line 4: .*Did you mean 'params'"),
        ("tools: {calculator: calculator}\nagents: {a: {tools: 'xref:tools[calc]'}}", "line 2: .*calculator"),
        ("repeats: many", "line 1: repeats cannot be 'many'"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("max-tokens: 1\nmax_tokens: 2", "line 2: max_tokens is given twice"),
        ("repeats: yes", "line 1: repeats is no switch"),
        ("api_key: abc", "Keys go in the environment"),
        ("model: {name: m, api_key: abc}", r"'api_key': '\[hidden\]'"),
        ("agent: {type: react}", "line 1: agent takes one name"),
        ("tools: no", "line 1: .*'tools: none'"),
        ("grid: {agent: [simple]}", "ipw study c.yaml"),
        ("seed: 1\n\tmodel: a", "line 2"),
        ("seed: 2026-13-45", "YAML"),
        ("seed: !!python/object/apply:os.getpid []", "line 1"),
        ("- a list", "holds no settings"),
        (SHARED, "several agents.*maths, both, bare"),
        ("agent: math\n" + SHARED, "Did you mean 'maths'"),
        ("#" * 1_000_001, "larger than 1 MB"),
        (BOMB, "expands"),
        ("a: &a [*a]", "holds itself"),
        ("a: " + "[" * 100_000, "nests too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named_with_its_place(config, text, message):
    with pytest.raises(UsageError, match=message):
        config(text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "agent", "model", "field", "value"),
    [
        ("embedded", "careful", "local", "max_tokens", 4096),
        ("embedded", "direct", "local", "max_tokens", 64),
        ("ollama", None, "qwen3:8b", "temperature", 0.6),
        ("vllm", None, "Qwen/Qwen3-8B", "max_tokens", 4096),
        ("openai", None, "gpt-4o", "max_completion_tokens", 4096),
    ],
)
def test_each_example_runs(server, monkeypatch, tmp_path, name, agent, model, field, value):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-a-test")
    row = {"task_id": "t", "Level": 1, "Question": "?", "Final answer": "4", "question": "?", "answer": "#### 4"}
    server.script = [say("FINAL ANSWER: 4")]
    data = {"data_path": write_jsonl(tmp_path / "data.jsonl", [row]), "tools": "calculator"}
    local = {"max_queries": 1} if name == "embedded" else data
    address = {} if name == "openai" else {"base_url": server.url}

    results = ipw.run(ROOT / f"configs/{name}.yaml", agent=agent, idle_seconds=0, sensors="estimate", **local | address)

    assert results.queries.status.tolist() == ["ok"]
    assert (server.requests[0]["model"], server.requests[0][field]) == (model, value)
