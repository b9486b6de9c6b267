"""Browsers for the pages' tests, and runs that are hard to show."""

import io
import json
import shutil
import unicodedata

import numpy as np
import pytest

from ipw.report._files import rebuild
from ipw.store._folder import RunFolder
from ipw.telemetry._poller import HEADER
from tests.support.files import read_jsonl, write_jsonl
from tests.support.recorded import GPU, recorded

MARKUP = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'><!--"
PHONE, DESKTOP = 390, 1280
LONG_NAME = "some-laboratory/Some-Model-3.1-70B-Instruct-Distilled-From-A-Larger-One-FP8-dynamic"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_FIREFOX = {
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "network.dns.disabled": True,
    # Playwright loses a page that comes back from the cache of visited ones.
    "browser.sessionhistory.max_total_viewers": 0,
}


def launch(playwright, name):
    """The system's own browser. Playwright drives an ordinary Firefox through WebDriver BiDi."""
    programs = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}[name]
    if not (program := next(filter(None, map(shutil.which, programs)), None)):
        pytest.skip(f"{name} is not on PATH")
    options = {"args": _QUIET} if name == "chromium" else {"channel": "moz-firefox", "firefox_user_prefs": _FIREFOX}
    return getattr(playwright, name).launch(executable_path=program, timeout=120_000, **options)


def sheets_of(page):
    """The text of each printed sheet."""
    from pdfminer.high_level import extract_text

    text = unicodedata.normalize("NFKC", extract_text(io.BytesIO(page.pdf())))
    return [" ".join(sheet.split()) for sheet in text.split("\f")[:-1]]


def page_of(run):
    rebuild(RunFolder(run))
    return run / "report.html"


def gaia_id(position):
    return f"c61d22de-5f6c-4958-a7f6-5e9707bd{position:04}"


def edit(path, change):
    """Gives each line of a JSON Lines file to `change`, and adds what that returns."""
    write_jsonl(path, [line | change(line) for line in read_jsonl(path)])


def hard_run(count=160, gpus=8):
    """Long ids and names, and over 300 calls, of which the model's wait, prefill and decode.

    Each GPU idles at 60 W and works at 100 W, but at 450 W for 0.25 s inside query 120. Query 3 is wrong after a long
    reply, 5 times out, 7 fails, and 9 is correct about something that went wrong.
    """
    reply = "It begins. " + "Let me think. " * 900 + "Final Answer: Lyon"
    special = {
        3: {"question": "What is the capital of France?", "reply": reply, "expected": "Paris"},
        5: {"status": "timeout", "stop_reason": None, "reply": None, "output_tokens": None},
        7: {"status": "error", "stop_reason": None, "reply": None, "error": "The upstream gateway hung up."},
        9: {"question": "What went wrong at Chernobyl?"},
    }
    joules = [{3: 400, 5: 900}.get(position, 100 + position % 7 * 15) for position in range(count)]
    run = recorded(
        joules,
        [position not in (3, 5, 7) for position in range(count)],
        devices=[GPU | {"id": f"gpu{index}", "name": "NVIDIA H100 80GB HBM3"} for index in range(gpus)],
        model=LONG_NAME,
        end=lambda position: (
            {"category": f"Level {position % 3 + 1}, of questions that need the web"} | special.get(position, {})
        ),
    )

    def renamed(line):
        return {"query_id": gaia_id(line["position"])} if "position" in line else {}

    def timed(line):
        if line["type"] == "end":
            seconds = line["end_unix"] - line["start_unix"]
            line["events"][0][2]["model"] = LONG_NAME
            line["events"][1][2].update(prefill_seconds=0.2 * seconds, decode_seconds=0.4 * seconds)
            for event in line["events"][2:] * (line["position"] == 11):
                event[2]["tool"] = "spreadsheet_reader"
        return renamed(line)

    edit(run / "journal.jsonl", timed)
    answers = {3: "Lyon", 5: None, 7: None}
    edit(run / "scores.jsonl", lambda line: renamed(line) | {"answer": answers.get(line["position"], "It " * 30)})
    first, *journal = read_jsonl(run / "journal.jsonl")
    began, burst = first["unix"], journal[2 * min(120, count - 1)]["start_unix"] + 0.4
    idle = {"type": "idle", "start_unix": began - 5, "end_unix": began - 1}
    write_jsonl(run / "journal.jsonl", [first, idle, *journal])
    times = np.arange(began - 6, journal[-1]["unix"] + 1, 0.05)
    watts = np.select([times < began, (times >= burst) & (times < burst + 0.25)], [60, 450], 100)
    names, drawn = HEADER.strip().split(","), np.r_[0, np.cumsum(0.05 * watts[:-1])]
    rows = (
        {"unix": unix, "device": f"gpu{index}", "window_seconds": 0, "joules": own}
        for unix, own in zip(times.tolist(), drawn.tolist(), strict=True)
        for index in range(gpus)
    )
    lines = (",".join(str(row.get(name, "")) for name in names) + "\n" for row in rows)
    (run / "readings-0.csv").write_text(HEADER + "".join(lines))
    return run


def wordy_run(count):
    """Each query has some 5,000 characters of random words, which pack no better than prose does."""
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("etaoinshrdlucmfw"), rng.integers(2, 10))) for _ in range(20_000)]

    def prose(length):
        return " ".join(words[place] for place in (len(words) * rng.random(length) ** 3).astype(int).tolist())

    def end(position):
        step = {"thought": prose(100), "action": "search", "input": prose(5), "observation": prose(300)}
        texts = {"question": f"Question {position}: {prose(80)}?", "reply": prose(300), "error": f"Error {position}"}
        return texts | {"trace": [step | {"span_ids": [0, 1]}]}

    run = recorded(rng.uniform(1, 9, count), rng.random(count) < 0.7, end=end)
    edit(run / "scores.jsonl", lambda line: {"answer": f"Answer {line['position']}"})
    return run


def block_of(page, name):
    """A block of data that is small enough to be plain."""
    return json.loads(page.split(f'id="data-{name}">')[1].split("</script>")[0])
