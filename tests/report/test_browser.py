"""The pages, used in each browser as a reader would."""

import contextlib
import re
import shlex

import pytest

from ipw.analysis._compare import compare
from ipw.report._files import write_comparison
from tests.support.pages import (
    DESKTOP,
    LONG_NAME,
    MARKUP,
    PHONE,
    edit,
    gaia_id,
    hard_run,
    launch,
    page_of,
    sheets_of,
    wordy_run,
)
from tests.support.recorded import recorded

pytestmark = pytest.mark.slow
sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=8_000)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with sync_api.sync_playwright() as playwright, contextlib.closing(launch(playwright, request.param)) as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a file, then checks that the page fit, asked for nothing, logged nothing and ran no outside text."""
    page, logged, asked = browser.new_page(), [], []
    page.set_default_timeout(15_000)
    page.on("console", lambda message: logged.append(message.text))
    page.on("pageerror", lambda error: logged.append(error))
    page.on("request", lambda request: asked.append(request.url))

    def opened(path, width=DESKTOP, fragment=""):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri() + fragment)
        if path.name == "report.html":
            page.wait_for_selector(".query")
        return page

    yield opened
    assert (logged, page.evaluate("window.ran")) == ([], None)
    assert all(url.startswith(("file:", "data:")) for url in asked)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.close()


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """Each page is made once, for both browsers."""
    folder, pages = tmp_path_factory.mktemp("pages"), {}

    def page(make):
        with contextlib.chdir(folder):
            return pages.get(make) or pages.setdefault(make, make().absolute())

    return page


def _hard():
    return page_of(hard_run())


def _large():
    return page_of(wordy_run(20_000))


def _comparison():
    runs = [recorded([10 * size + place for place in range(9)], model=f"{LONG_NAME}-{size}") for size in (1, 2, 4, 8)]
    write_comparison(compare(runs), runs[0].parent / "comparison.html")
    return runs[0].parent / "comparison.html"


def shows(page, *positions):
    expect(page.locator(".query button")).to_have_text([gaia_id(position) for position in positions])


def test_a_runs_page_sorts_filters_and_opens_a_query_and_its_text_is_inert(visit):
    texts = dict.fromkeys(("question", "reply", "expected", "category", "error"), MARKUP)
    run = recorded([200, 1000, 30], [True, False, True], agent=MARKUP, end=lambda i: texts if i == 1 else {})
    edit(run / "scores.jsonl", lambda _: {"answer": MARKUP})
    page = visit(page_of(run), PHONE)
    assert "615" in page.inner_text(".tiles") and MARKUP in page.inner_text("h1")
    for expected in (["q1", "q0", "q2"], ["q2", "q0", "q1"]):
        page.click("#queries th:has-text('Joules')")
        expect(page.locator(".query button")).to_have_text(expected)
    page.fill("input", "wrong")
    expect(page.locator(".query button")).to_have_text(["q1"])
    page.click(".query button")
    story = page.inner_text(".story")
    assert MARKUP in story and "Model call · 700 J" in story and "search · 200 J" in story and "Found." in story
    page.click(".query button")
    expect(page.locator(".story")).to_have_count(0)


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_pointing_at_a_peak_names_its_query_and_leads_to_its_row(visit, made, width):
    page = visit(made(_hard), width)
    readout, plot = page.locator("#power .readout"), page.locator("#power .plot")
    plot.scroll_into_view_if_needed()
    box, peak = plot.bounding_box(), page.locator("#power .cursor").bounding_box()
    page.mouse.move(box["x"] + 0.05 * box["width"], box["y"] + 100)
    expect(readout).to_contain_text(f"800 W: query {gaia_id(5)} (timed out, 7,200 J)")
    page.mouse.move(peak["x"] + 6, box["y"] + 100)
    expect(readout).to_contain_text(f"3,600 W: query {gaia_id(120)}")
    readout.locator("a").click()
    expect(page.locator(".story .question")).to_have_text("Question 120?")
    expect(page.locator(".story .question")).to_be_in_viewport()


def test_the_plots_show_idle_power_phases_a_burst_a_timeout_and_each_of_8_gpus(visit, made):
    page = visit(made(_hard))
    keys = ["Waiting", "Prefill", "Decode", "Tool call", "Highest 0.10 s", "Total of 8 devices", "Idle, 480 W"]
    assert page.locator("#power .key").all_inner_texts() == keys and page.locator("#power path").count() == len(keys)
    strip, highest_tick = (page.locator(f"#power {own}").last.bounding_box() for own in ("path.bars", "line"))
    assert strip["y"] + strip["height"] < highest_tick["y"]
    assert "The highest 0.10 s drew 3,600 W" in page.inner_text("#power")
    assert re.search(r"Idle power\s+480 W", page.inner_text("#figures"))
    assert "Timed out (1)" in page.inner_text("#tokens")
    labels = page.locator("#power-devices .label").all_text_contents()
    assert labels == [f"gpu{index}: peak 450 W, idle 60.0 W" for index in range(8)]
    lines = page.locator("#power-devices path.line").evaluate_all(
        "paths => paths.map(path => [getComputedStyle(path).stroke, Math.round(path.getBBox().y)])"
    )
    assert [len(set(own)) for own in zip(*lines, strict=True)] == [8, 8]


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_long_names_of_close_points_become_letters_since_their_threads_would_cross_them(visit, made, width):
    names = visit(made(_hard), width).locator("#frontier .letters:visible dd").all_inner_texts()
    assert names == ["whole run", *(f"Level {level}, of questions that need the web" for level in (1, 2, 3))]


def test_a_long_reply_keeps_its_end_and_the_answer_stands_beside_the_right_one(visit, made, main):
    page = visit(made(_hard), fragment=f"#query={gaia_id(3)}")
    assert re.search(r"answer\s+Lyon\s+expected\s+Paris", page.inner_text(".story"))
    assert re.fullmatch(r"It begins\..*characters left out.*Final Answer: Lyon", page.inner_text(".story .reply"))
    assert page.locator(".story .key").all_inner_texts() == ["Waiting 0.4 s", "Prefill 0.8 s", "Decode 1.6 s"]
    assert "capital of France" in main(*shlex.split(page.inner_text(".story .quiet code"))[1:]).stdout


def test_the_filter_finds_questions_errors_tools_and_all_that_count_as_wrong(visit, made):
    page = visit(made(_hard))
    for wanted, positions in {
        "france CAPITAL": [3],
        "gateway": [7],
        "spreadsheet": [11],
        "wrong": [3, 5, 7],
        "timeout": [5],
        '"went wrong"': [9],
        "wrong lyon": [3],
    }.items():
        page.fill("input", wanted)
        shows(page, *positions)


def test_a_warning_leads_to_its_rows_and_a_failure_without_a_verdict_is_not_wrong(visit):
    failed = {"status": "error", "stop_reason": None, "error": "It broke."}
    ends = [{"flags": ["retried"]}, failed, failed | {"expected": None}, {"question": "Was it retried?"}]
    page = visit(page_of(recorded([10] * 4, [True, False, None, False], end=ends.__getitem__)))
    assert "--query ID" not in page.inner_text(".caveats")
    for warning, found in {"It broke.": ["q1", "q2"], "retried a model call": ["q0"]}.items():
        page.locator(".caveats li", has_text=warning).locator("a").click()
        expect(page.locator(".query button")).to_have_text(found)
        expect(page.locator(".query").last).to_be_in_viewport()
    for verdict, found in {"wrong": ["q1", "q3"], "unscored": ["q2"]}.items():
        page.fill("input", verdict)
        expect(page.locator(".query button")).to_have_text(found)


def test_a_query_has_a_link_and_going_back_restores_the_filter(visit, made):
    page = visit(made(_hard))
    page.fill("input", "wrong")
    shows(page, 3, 5, 7)
    page.click("#power .readout a")
    link = page.locator(".story a").evaluate("link => link.href")
    page.evaluate("history.back()")
    shows(page, 3, 5, 7)
    visit(made(_comparison))
    page.evaluate("setTimeout(() => history.back())")
    shows(page, 3, 5, 7)
    assert page.input_value("input") == "wrong"
    visit(made(_comparison))
    page.goto(link)
    expect(page.locator(".story .question")).to_have_text("Question 120?")


def test_a_row_without_texts_opens_and_its_link_keeps_an_odd_id_and_its_repeat(visit):
    run = recorded([[100, 200]] * 2, end=lambda _: dict.fromkeys(("question", "expected", "reply", "trace")))
    for name in ("journal.jsonl", "scores.jsonl"):
        edit(run / name, lambda line: {"query_id": "a&b=#1 + it's 100%"} if line.get("position") else {})
    page = visit(page_of(run))
    page.locator(".query button").last.click()
    assert shlex.split(page.inner_text(".story .quiet code"))[-1] == "a&b=#1 + it's 100%"
    page.reload()
    assert "140 J" in page.inner_text(".story") and page.locator("[aria-expanded=true]").count() == 1
    assert page.locator(".query button").last.get_attribute("aria-expanded") == "true"


def test_every_row_of_20000_opens_in_a_page_under_10_mb(visit, made):
    assert made(_large).stat().st_size < 10_000_000
    page = visit(made(_large))
    for first, has_steps in [("9", True), ("1", False)]:
        page.click("#queries th:has-text('Joules')")
        expect(page.locator(".query .joules").first).to_have_text(re.compile(f"^{first}"))
        position = page.inner_text(".query button")[1:]
        page.click(".query button")
        story = page.inner_text(".story")
        assert all(f"{word} {position}" in story for word in ("Question", "Answer", "Error"))
        assert f"--query q{position}" in story and ("Model call" in story) == has_steps
    page.fill("input", '"question 19999:"')
    expect(page.locator(".query button")).to_have_text(["q19999"])


@pytest.mark.parametrize("make", [_hard, _comparison])
def test_a_phone_has_the_joules_of_every_table_in_view(visit, made, make):
    page = visit(made(make), PHONE)
    cells = page.locator(".stacks td, .query .joules").evaluate_all(
        "all => all.map(td => [td.innerText, td.getBoundingClientRect().right, td.scrollWidth - td.clientWidth])"
    )
    assert any(text.startswith("J per correct answer") for text, _, _ in cells)
    assert all(0 < right < PHONE - 20 and not hidden for _, right, hidden in cells)


@pytest.mark.parametrize("make", [_hard, _comparison])
def test_a_desktop_shows_whole_ids_and_text_that_fits(visit, made, make):
    page = visit(made(make))
    clipped = """all => all.filter(own => own.scrollWidth > own.clientWidth
        && getComputedStyle(own).textOverflow != "ellipsis")
        .map(own => own.innerText)"""
    assert page.locator(".scroll, td, th, .card").evaluate_all(clipped) == []
    if make is _hard:
        assert page.locator(".query_id").evaluate_all("all => all.every(own => own.scrollWidth <= own.clientWidth)")
        page.click(".query button")
        page.click(".story code")
        assert page.evaluate("String(getSelection())") == gaia_id(0)


def test_print_has_headings_on_every_sheet_the_filter_and_open_details(visit, made):
    page = visit(made(_hard), fragment="#filter=correct")
    sheets = sheets_of(page)
    with_rows = [sheet for sheet in sheets if sheet.count("c61d22de") > 3]
    assert len(with_rows) > 1 and all("Outcome" in sheet and "Joules" in sheet for sheet in with_rows)
    assert "Filter “correct”: 157 of 160 queries. The first 100 are shown." in " ".join(sheets)
    printed = "".join(sheets_of(visit(made(_comparison))))
    assert printed.count("takes") == 6 and not page.locator("details[open]").count()


def test_a_word_gives_its_meaning_where_it_stands(visit, made):
    page = visit(page_of(recorded([1000, 10])), PHONE, "#query=q0")
    page.locator(".query button").last.click()
    for word, meaning in {
        ".story .term:text-is('resolved')": "at least two of the sensor's steps",
        ".story .term:text-is('interpolated')": "shorter than two",
        ".story .term:text-is('Overhead')": "outside the model calls",
    }.items():
        page.locator(word).first.click()
        expect(page.locator("#meaning")).to_contain_text(meaning)
        expect(page.locator("#meaning")).to_be_in_viewport(ratio=1)
    page.locator("#parts .term:text-is('Overhead')").focus()
    expect(page.locator("#meaning")).to_be_visible()
    visit(made(_comparison), PHONE).locator("td .term:text-is('Frontier')").first.click()
    expect(page.locator("#meaning")).to_contain_text("no other is both cheaper")


_LEAST_CONTRAST = """() => {
  const context = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const light = (colours) => {
    for (const colour of colours) (context.fillStyle = colour), context.fillRect(0, 0, 1, 1);
    const linear = [...context.getImageData(0, 0, 1, 1).data].map((own) => ((own / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
  };
  const behind = (own) => (own ? [...behind(own.parentElement), getComputedStyle(own).backgroundColor] : []);
  const least = (all) => Math.min(...all.map((own) => {
    const style = getComputedStyle(own);
    const pair = [light(behind(own)), light([own instanceof SVGTextContentElement ? style.fill : style.color])];
    return Math.max(...pair) / Math.min(...pair);
  }));
  const worded = [...document.querySelectorAll("body *")]
    .filter((own) => own.checkVisibility() && own.firstChild?.data?.trim());
  return [least(worded), least([...document.querySelectorAll("path")]), light(behind(document.body))];
}"""


def check_contrast(page, scheme):
    if scheme == "dark":
        # Playwright cannot set Firefox's scheme.
        page.evaluate(
            "for (const { media } of document.styleSheets[0].cssRules) if (/dark/.test(media)) media.mediaText = ''"
        )
    text, lines, background = page.evaluate(_LEAST_CONTRAST)
    assert text >= 4.5 and lines >= 3 and (background < 0.5) == (scheme == "dark")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_a_contrast_of_4_5_and_lines_of_3(visit, made, scheme):
    page = visit(made(_hard), fragment=f"#query={gaia_id(3)}")
    page.hover(".query.correct")
    check_contrast(page, scheme)


def test_a_dark_page_prints_light(visit, made, browser):
    if browser.browser_type.name == "firefox":
        pytest.skip("Playwright cannot emulate media in Firefox")
    page = visit(made(_hard))

    def background(**media):
        page.emulate_media(**media)
        return page.evaluate("getComputedStyle(document.querySelector('.card')).backgroundColor")

    assert background(color_scheme="dark") != background(media="print") == "rgb(255, 255, 255)"
