from tests.support.docs import blocks, run_examples
from tests.support.server import call, observations, say


def test_the_examples_run(server, monkeypatch, tmp_path, capsys):
    def script(request):
        if "celsius" in request["messages"][0]["content"]:
            return say('{"reasoning": "clouds", "forecast": "rain", "celsius": 7}')
        seen = observations(request)
        return say(seen[0]) if seen else call("web_search", query="a") if "web_search" in str(request) else say("391")

    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-a-test")
    server.script = script
    (tmp_path / "agents.yaml").write_text(blocks("docs/agents.md", "yaml")[0])
    run_examples("docs/agents.md")
    printed = capsys.readouterr().out.splitlines()
    assert printed[0] == "About 14 million. 20 10 answered" and printed[-2:] == ["rain 7.0 clouds", "391"]
