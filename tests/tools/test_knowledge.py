import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ipw.errors import UsageError
from ipw.tools._adapt import as_tools
from ipw.tools._knowledge import _PASSAGE
from tests.support.tools import agent_for, observe, png, xlsx


@pytest.fixture
def folder():
    Path("notes/birds").mkdir(parents=True)
    Path("notes/birds/heron.md").write_text("The filler goes on. " * 100 + "\n\nThe grey heron wades near the café.")
    Path("notes/prices.xlsx").write_bytes(xlsx(["lantern", 12]))
    Path("notes/tokyo.txt").write_text("東京の人口は多い", encoding="utf-8-sig")
    Path("notes/.env").write_text("heron password")
    Path("notes/photo.png").write_bytes(png())
    return Path("notes")


def test_the_best_passage_comes_first_with_its_source(server, folder, caplog):
    with agent_for(server, knowledge=folder) as agent:
        folder.rename("moved")
        seen = observe(agent, server, "knowledge_search", query="Where's the wading herons' cafe?")
    first = seen.split("\n\n2. ")[0]
    assert first.startswith("1. Source: birds/heron.md") and "grey heron" in first and "password" not in seen
    assert "photo.png is left out" in caplog.text


def test_any_query_is_plain_words_from_any_thread(folder):
    (tool,) = as_tools({"class": "knowledge_search", "params": {"folder": folder}})
    wanted = {'lantern" OR NEAR(* -x:': "prices.xlsx", "人口": "tokyo.txt", "": "No passage", "zebra\0": "No passage"}
    with ThreadPoolExecutor(8) as threads:
        seen = list(threads.map(lambda query: tool.call({"query": query}), list(wanted) * 10))
    assert all(part in text for part, text in zip(list(wanted.values()) * 10, seen, strict=True))
    assert tool.settings["documents"] == 3


def test_passages_lose_no_text():
    pick = random.Random(1)
    for _ in range(50):
        text = "".join(pick.choices(["word", " ", ". ", "\n", "\n\n", "x" * 900], [50, 50, 3, 2, 1, 0.2], k=2000))
        assert "".join("".join(_PASSAGE.findall(text)).split()) == "".join(text.split())


def test_a_missing_or_empty_folder_is_refused(server):
    with pytest.raises(UsageError, match="not a folder"):
        agent_for(server, knowledge="nowhere")
    with pytest.raises(UsageError, match="no readable document"):
        agent_for(server, knowledge=".")
