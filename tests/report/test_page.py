import json
import re
import shutil

import pytest

import ipw
from ipw.analysis._compare import compare
from ipw.report import _page
from ipw.report._files import rebuild, write_comparison
from ipw.store._folder import RunFolder
from tests.support.recorded import recorded

MARKUP = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'><!--"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET, timeout=120_000)


@pytest.fixture
def visit(browser):
    """Opens a file, and afterwards checks that the page asked for nothing, logged nothing and ran no outside text."""
    page, logged, asked = browser.new_page(viewport={"width": 390, "height": 800}), [], []
    page.set_default_timeout(120_000)
    page.on("console", logged.append)
    page.on("pageerror", logged.append)
    page.on("request", lambda request: asked.append(request.url))
    yield lambda path: page.goto(path.as_uri()) and page
    assert (logged, asked, page.evaluate("window.ran")) == ([], [page.url], None)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.close()


def test_a_runs_page_sorts_filters_and_opens_a_query_and_its_text_is_inert(visit):
    texts = dict.fromkeys(("question", "reply", "expected", "category", "error"), MARKUP)
    run = recorded([200, 1000, 30], [True, False, True], model=MARKUP, end=lambda i: texts if i == 1 else {})
    scores = run / "scores.jsonl"
    scores.write_text(scores.read_text().replace('"It"', json.dumps(MARKUP)))
    rebuild(RunFolder(run))
    page = visit(run / "report.html")
    assert "615" in page.inner_text(".tiles") and MARKUP in page.inner_text("h1")

    def ids():
        return page.locator(".query button").all_inner_texts()

    for expected in (["q1", "q0", "q2"], ["q2", "q0", "q1"]):
        page.click("#queries th:has-text('Joules')")
        assert ids() == expected
    page.fill("input", "wrong")
    assert ids() == ["q1"]
    page.click(".query button")
    story = page.inner_text(".story")
    assert MARKUP in story and "Model call · 700 J" in story and "search · 200 J" in story and "Found." in story
    page.click(".query button")
    assert not page.locator(".story").count()

    def background(**media):
        page.emulate_media(**media)
        return page.evaluate("getComputedStyle(document.querySelector('.card')).backgroundColor")

    assert background(color_scheme="dark") != background(media="print") == "rgb(255, 255, 255)"
    page.emulate_media(media="screen")


def test_a_comparisons_page_leads_with_its_verdict(visit, tmp_path):
    runs = [recorded([10] * 9), recorded([50] * 9)]
    write_comparison(compare(runs, labels=[MARKUP, "large"]), tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert page.inner_text(".verdict").startswith(f"large takes 5.0x the joules per correct answer of {MARKUP}")
    assert page.locator("#frontier .label").count() == 2


def test_a_page_that_would_be_too_large_keeps_the_costliest_and_says_so(monkeypatch):
    monkeypatch.setattr(_page, "_ROW_BYTES", 5000)
    monkeypatch.setattr(_page, "_STEP_BYTES", 50_000)
    page = _page.run_page(ipw.load(recorded(range(1, 201), end=lambda _: {"question": "<" * 2000})))
    rows = json.loads(re.search('id="data">(.*?)</script>', page)[1])["rows"]
    told = [cells[0] for cells, story in rows if story]
    assert 0 < len(told) < len(rows) < 200 and told[-1] == "q199" and len(json.dumps(rows)) < 55_000
    assert f"only the {len(rows)} costliest of 200" in page and f"only the {len(told)} costliest of 200" in page
    assert rows[-1][1]["question"].endswith("[500 more]") and 'id="power-start"' in page


def test_a_routing_page_names_every_point_apart_and_its_text_is_inert(visit, main, tmp_path):
    local = recorded([100] * 8, [True, False] * 4, model=MARKUP, end=lambda i: {"category": [MARKUP, "b"][i % 2]})
    assert main("route", local, recorded([900] * 8), "--output", "route.html").returncode == 0
    page = visit(tmp_path / "route.html")
    assert MARKUP in page.inner_text("header") and MARKUP in page.inner_text("main")
    labels = page.locator("#route-joules .label")
    assert labels.all_text_contents() == ["local", "cloud", "by_category", "on_failure", "on_wrong", "both", "oracle"]
    boxes = [label.bounding_box() for label in labels.all()]
    for place, a in enumerate(boxes):
        for b in boxes[:place]:
            assert abs(a["y"] - b["y"]) > 13 or a["x"] > b["x"] + b["width"] or b["x"] > a["x"] + a["width"]
