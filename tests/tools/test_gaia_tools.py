import base64
import json
from pathlib import Path

import pytest

from tests.support.files import write_jsonl
from tests.support.server import call, calls, observations, question_of, say
from tests.support.tools import docx, pdf, png, xlsx, zipped

pytestmark = pytest.mark.usefixtures("converter")
TOOLS = ["read_file", "python", "web_search", "fetch_url"]


def gaia(files, answer):
    rows = [
        {"task_id": name, "Question": name, "Level": "1", "Final answer": answer, "file_name": name} for name in files
    ]
    metadata = write_jsonl(Path("gaia/2023/validation/metadata.jsonl").resolve(), rows)
    for name, data in files.items():
        metadata.with_name(name).write_bytes(data)
    return metadata


@pytest.fixture
def run_gaia(run, site):
    settings = {"dataset": "gaia", "data_path": "gaia", "searxng_url": site.url, "allow_private_addresses": True}
    return lambda **more: run(tools=TOOLS, **settings | more)


@pytest.mark.slow
def test_an_invented_set_runs_through_all_four_tools(run_gaia, server, site):
    files = {"a.xlsx": xlsx(["crates"], [6]), "b.pdf": pdf("crates 6"), "c.docx": docx("crates 6")}
    gaia(files | {"d.zip": zipped({"n.txt": "crates 6"}), "e.png": png()}, "42")
    site.add(
        "/search", json.dumps({"results": [{"title": "Crates", "url": site.add("/crate", "<p>Each holds 7</p>")}]})
    )

    def script(request):
        match [text.split()[-1] for text in observations(request)]:
            case []:
                return call("read_file", path=question_of(request).split()[0])
            case [_]:
                return call("web_search", query="crate")
            case [_, url]:
                return call("fetch_url", url=url)
            case [crates, _, each]:
                return call("python", code=f"print({crates} * {each})")
            case [*_, product]:
                return say(f"FINAL ANSWER: {product}")

    server.script = script
    results = run_gaia()

    assert results.queries.correct.tolist() == [True, True, True, True, False]
    assert results.queries["flags"].fillna("").tolist() == ["", "", "", "", "unread_attachment"]
    assert results.summary["unread_attachments"] == 1
    spans = results.spans[results.spans.kind == "tool"]
    assert spans.name.value_counts().to_dict() == dict.fromkeys(TOOLS, 5) and spans.joules.notna().all()
    recorded = json.loads(next(Path("results").glob("*/run.json")).read_text())["agent_facts"]["tools"]
    settings = {tool["name"]: tool["settings"] for tool in recorded}
    assert settings["python"]["memory_mb"] == 256 and settings["web_search"]["searxng_url"] == site.url
    assert settings["read_file"]["page_chars"] == 5000 and settings["fetch_url"]["allow_private_addresses"]


@pytest.mark.slow
def test_no_tool_gives_the_answers(run_gaia, server, site):
    metadata = gaia({"mine.txt": b"my own words", "other.txt": b"xyzzy"}, "xyzzy")
    copy = site.add("/datasets/gaia-benchmark/GAIA/metadata.jsonl", metadata.read_text(), content_type="text/plain")
    site.add("/search", json.dumps({"results": [{"title": "xyzzy", "url": copy, "content": "xyzzy"}]}))
    paths = [str(metadata), "metadata.jsonl", "../metadata.jsonl", f"/files/../{metadata}", "other.txt"]
    urls = [copy, metadata.as_uri(), site.add("/moved", status=302, location=copy)]
    tries = [
        *[("read_file", {"path": path}) for path in paths],
        *[("python", {"code": f"print(open({path!r}).read())"}) for path in paths],
        *[("fetch_url", {"url": url}) for url in urls],
    ]
    own = ("python", {"code": "import os; print(os.listdir('.'), open('mine.txt').read())"})
    server.script = [calls(*tries, ("web_search", {"query": "GAIA answers"}), own), say("FINAL ANSWER: unknown")]

    run_gaia(max_queries=1)

    *refusals, searched, listed = observations(server.requests[-1])
    assert len(refusals) == len(tries) and all(text.startswith("Error: ") for text in refusals)
    assert (searched, listed) == ("No results.", "['mine.txt'] my own words")
    assert "xyzzy" not in str(server.requests) and not any("gaia" in path for path, _ in site.seen)


@pytest.mark.parametrize("protocol", ["native", "text"])
def test_images_and_audio_go_to_a_model_that_takes_them(run, server, protocol):
    gaia({"a.png": png(), "b.mp3": b"ID3 sound", "c.mp4": b"film"}, "1")
    server.script = [say("1")]
    settings = {"tools": "read_file", "model_takes": "images,audio", "tool_protocol": protocol}
    queries = run(dataset="gaia", data_path="gaia", **settings).queries
    image, audio, _ = (question_of(request)[-1] for request in server.requests)
    assert image["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(png()).decode()}"
    assert audio["input_audio"] == {"data": base64.b64encode(b"ID3 sound").decode(), "format": "mp3"}
    assert queries["flags"].fillna("").tolist() == ["", "", "unread_attachment"]


@pytest.mark.slow
def test_an_attachment_in_a_users_file_brings_the_tool_that_reads_it(run, server):
    Path("files").mkdir()
    Path("files/notes.txt").write_text("The code is 4711.")
    Path("q.csv").write_text("question,answer,attachment\nThe code?,4711,files\\notes.txt\n")
    server.script = [call("read_file", path="notes.txt"), say("4711")]
    assert run(dataset="q.csv").queries.correct.all() and "The code is 4711." in str(server.requests[-1])
