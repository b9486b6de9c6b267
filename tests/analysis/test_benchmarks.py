import json

import numpy as np
import pytest

import ipw
from ipw.analysis._intervals import proportion, rate
from ipw.analysis._systems import mean_of
from ipw.errors import UsageError
from ipw.report._paper import paper_tables
from tests.support.recorded import CPU, GPU, recorded

JOULES = np.array([8, 12] * 5)


def on(benchmark, joules, correct=True, *, first=0, **options):
    """Every dataset has one name here, and the same ids. The questions of `benchmark` start at `first`."""

    def end(place):
        return {"query_id": f"q{first + place}", "question_hash": f"{benchmark}{first + place}"}

    return ipw.load(recorded(joules, correct, end=end, **options))


def overall(found, name):
    return {row["system"]: row["overall"][name] for row in found.table["systems"]}


@pytest.mark.slow
def test_each_benchmark_is_ranked_and_corrected_as_if_it_were_alone():
    easy = on("x", JOULES, model="a"), on("x", 3 * JOULES, model="b")
    hard = on("y", 16 * JOULES[:8], model="a"), on("y", 3 * JOULES[:8], model="b")
    found = ipw.compare([easy[0], hard[0], easy[1], hard[1]])
    places = [(row["group"], row["rank"], row["frontier"]) for row in found.rows]
    assert places == [(1, 1, True), (2, 2, False), (1, 2, False), (2, 1, True)]
    made = [pair["cost_per_correct"] for pair in found.pairs if pair["cost_per_correct"]]
    assert made == [ipw.compare(runs).pairs[0]["cost_per_correct"] for runs in (easy, hard)]
    assert not any("Bonferroni" in note or "questions differ" in note for note in found.notes)
    # The roots of 10 x 160 and of 30 x 30.
    assert [own["value"] for own in overall(found, "joules_per_correct").values()] == pytest.approx([40, 30])


@pytest.mark.slow
def test_a_subset_joins_its_benchmark_but_a_few_shared_questions_do_not():
    runs = [on("x", JOULES, model="a"), on("x", JOULES[:4], model="b"), on("x", 9 * JOULES, first=7, model="c")]
    found = ipw.compare(runs)
    assert [(row["group"], row["rank"]) for row in found.rows] == [(1, 1), (1, 1), (2, None)]
    assert found.pairs[1]["questions"] == 3 and found.pairs[1]["cost_per_query"]
    assert paper_tables(found)[0].rows[1][1].startswith("100%* (")
    for run in runs:
        run.record["dataset"]["selection"] = "sample"
    assert [row["group"] for row in ipw.compare(runs[::2]).rows] == [1, 1]


@pytest.mark.slow
def test_a_run_that_spans_two_benchmarks_does_not_join_them():
    rows = ipw.compare([on("x", JOULES[:5]), on("x", JOULES), on("x", JOULES[:5], first=5)]).rows
    assert rows[0]["benchmark"] != rows[2]["benchmark"]


@pytest.mark.slow
def test_nothing_is_summed_up_over_a_gap():
    runs = [on("x", JOULES, model=model) for model in ("whole", "lacks", "fails", "mixed")]
    runs += [on("y", JOULES, [True, False] * 5, model="whole", temperature=1), on("y", JOULES, False, model="fails")]
    found = ipw.compare(
        [*runs, on("y", JOULES, model="mixed", devices=[CPU])], metrics=["accuracy,joules-per-correct", "IPJ"]
    )
    assert [own["value"] for own in overall(found, "accuracy").values()] == [0.75, None, 0.5, 1]
    for name in ("joules_per_correct", "intelligence_per_joule"):
        whole, *gaps = overall(found, name).values()
        assert whole["value"] ** (2 if name[0] == "j" else -2) == pytest.approx(10 * 20)
        for gap, words in zip(gaps, ["Not run on", "No answer is correct", "unlike bases"], strict=True):
            assert gap["value"] is None and words in gap["reason"]
    table = paper_tables(found)[0]
    assert table.rows[1][3:] == ["not run", "not run", "-", "-"] and table.rows[2][4].startswith("more than")
    said = " ".join(table.notes)
    assert "whole differ between benchmarks in temperature" in said and "measured CPU for mixed on" in said
    assert "fails overall: No answer is correct on" in " ".join(paper_tables(found)[1].notes)
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.slow
def test_systems_are_matched_by_their_settings_or_by_the_parts_of_their_labels():
    runs = [on(name, JOULES[:2], temperature=t, seed=ord(name)) for name, t in zip("xxyy", (0, 1, 1, 0), strict=True)]
    assert [row["system"] for row in ipw.compare(runs).rows] == [f"m temperature={t}" for t in (0, 1, 1, 0)]
    table = ipw.compare(runs, labels=["cold, sums", "hot, sums", "hot, maps", "cold, maps"]).table
    assert [(row["system"], *row["benchmarks"]) for row in table["systems"]] == [
        ("cold", "sums", "maps"),
        ("hot", "sums", "maps"),
    ]
    assert [row["system"] for row in ipw.compare([runs[0], runs[0], runs[3]]).rows] == ["m #1", "m #2", "m #1"]


def test_the_picked_metrics_follow_the_basis():
    # Each device draws 100 W, and each query writes 10 tokens in 0.1 s.
    run = on("x", [10] * 4, [True, False] * 2, devices=[GPU, CPU])
    names = ["intelligence_per_watt", "intelligence_per_joule", "p95_latency", "throughput", "mean_batch"]
    for basis, devices in ((None, 2), (["gpu"], 1)):
        found = ipw.compare([run], metrics=names, basis=basis).table["systems"][0]["benchmarks"]["made-up"]["metrics"]
        wanted = [0.005 / devices, 0.05 / devices, 0.1, 100, run.summary["mean_batch"]]
        assert [found[name]["value"] for name in names] == pytest.approx(wanted, rel=1e-3)
    with pytest.raises(UsageError, match="Did you mean 'throughput'"):
        ipw.compare(["nowhere"], metrics=["thruput"])


def test_the_interval_of_the_mean_holds_the_truth():
    chance, held = np.random.default_rng(0), []
    for _ in range(400):
        hits = [proportion(1.0 * (chance.random(n) < p), np.ones(n)) for n, p in ((30, 0.3), (80, 0.8))]
        costs = [rate(chance.lognormal(mu - 0.32, 0.8, n), np.ones(n)) for n, mu in ((30, 1), (80, 5))]
        means = [
            mean_of([{"value": e.value, "low": e.low, "high": e.high} for e in own], geometric=own is costs)
            for own in (hits, costs)
        ]
        held.append(
            [mean["low"] <= truth <= mean["high"] for mean, truth in zip(means, (0.55, np.exp(3)), strict=True)]
        )
    assert np.mean(held, axis=0) == pytest.approx(0.95, abs=0.03)
