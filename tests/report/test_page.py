"""What a run's page holds. test_browser.py uses it as a reader does."""

import numpy as np
import pandas as pd
import pytest

import ipw
from ipw.report import _page, _queries
from ipw.report._charts import run_charts
from ipw.report._timeline import phases_of, shares_of
from tests.support.pages import block_of, hard_run, wordy_run
from tests.support.recorded import recorded


@pytest.mark.slow
def test_a_page_that_would_be_too_large_keeps_every_question_and_the_costliest_steps(monkeypatch):
    for name, size in {"_TEXT_BYTES": 80_000, "_ALL_BYTES": 180_000, "_STEP_BLOCK_BYTES": 20_000}.items():
        monkeypatch.setattr(_queries, name, size)
    results = ipw.load(wordy_run(200))
    page, blocks = _page.run_page(results), _queries.queries_of(results).blocks
    assert sum(map(len, blocks.values())) < 182_000
    for row, texts in enumerate(block_of(page, "texts")):
        assert texts["question"].startswith(f"Question {row}:") and texts["question"].endswith("?")
        assert "characters left out" in texts["question"] and texts["error"] == f"Error {row}"
    told, joules = np.array(block_of(page, "blocks")) >= 0, results.queries.joules
    assert joules[told].min() > joules[~told].max() and f"for {told.sum()} of 200 queries" in page
    assert "left out" not in block_of(page, "steps-0")[str(joules.argmax())]["question"]


def test_a_table_that_would_be_too_large_keeps_the_costliest_and_says_so(monkeypatch):
    monkeypatch.setattr(_queries, "_TABLE_BYTES", 2000)
    page = _page.run_page(ipw.load(recorded(range(1, 101))))
    ids = block_of(page, "table")["query_id"]
    assert ids == [f"q{row}" for row in range(100 - len(ids), 100)] and f"only the {len(ids)} costliest of 100" in page


def test_a_calls_phases_come_from_timings_or_a_stream_and_are_not_made_up():
    names = ["kind", "phase_source", "queue_seconds", "decode_seconds", "first_token_seconds"]
    rows = [("lm", "server", 1, 7, 9), ("lm", "stream", 1, 99, 4), ("lm", "fitted", 2, 99, 9), ("tool", *[None] * 4)]
    phases = phases_of(pd.DataFrame(rows, columns=names).assign(seconds=10.0))
    assert np.diff(phases).tolist() == [[1, 2, 7, 0, 0], [1, 3, 6, 0, 0], [2, 0, 0, 8, 0], [0, 0, 0, 0, 10]]
    borders, shares = shares_of(phases, 12, exact=True)
    assert borders.tolist() == [0, 1, 2, 3, 4, 10, 12]
    assert shares[:, [0, -2, -1]].T.tolist() == [[0.75, 0, 0, 0, 0.25], [0, 0, 0.5, 0.25, 0.25], [0] * 5]


@pytest.mark.slow
def test_the_plots_keep_a_burst_the_phases_and_a_timeout():
    charts = {chart.name: chart for chart in run_charts(ipw.load(hard_run(gpus=1)))}
    marks = {mark.legend: mark.points for name in ("power", "tokens") for mark in charts[name].marks}
    assert marks["Highest 0.10 s"][:, 1].max() == pytest.approx(450, rel=0.01) and "drew 450 W" in charts["power"].note
    assert marks["gpu0: NVIDIA H100 80GB HBM3"][:, 1].max() < 400 and "mean of each" in charts["power"].note
    areas = [np.prod(own[:, 2:] - own[:, :2], axis=1).sum() for own in map(marks.get, ("Waiting", "Prefill", "Decode"))]
    assert np.divide(areas, areas[0]) == pytest.approx([1, 2, 4], rel=0.01)
    assert marks["Waiting"][:, 1].min() > charts["power"].y_scale_top > 450
    assert marks["Timed out (1)"].tolist() == [[10, pytest.approx(900, rel=0.01)]]
    assert "no full count of tokens (1)" in charts["tokens"].note
