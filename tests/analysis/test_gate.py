import json
import shutil

import numpy as np
import pytest

import ipw
from ipw._records.comparison import ComparisonRecord
from ipw.errors import UsageError
from ipw.report import pull_request
from scripts.simulate_intervals import Change, gated
from tests.support.docs import run_examples
from tests.support.recorded import ESTIMATE, recorded
from tests.support.records import check

SIZES = np.random.default_rng(0).integers(5, 60, 30)
CORRECT = np.array([True, True, True, True, False] * 6)


def made(work=1.0, price=1.0, correct=CORRECT, sizes=SIZES, end=lambda _: {}, **options):
    """A run whose joules are its tokens times `price`."""

    def counted(i):
        return {"input_tokens": int(work * 100 * sizes[i]), "output_tokens": int(work * 10 * sizes[i])} | end(i)

    return ipw.load(recorded(work * price * sizes / 5, np.asarray(correct).tolist(), end=counted, **options))


def only_check(*runs, **options):
    (found,) = ipw.compare(runs, **options).gate["checks"]
    return found


@pytest.mark.slow
def test_the_status_is_3_only_where_the_limit_is_shown_to_be_passed(main):
    base = made().path
    for new, status, holds in [(made(2), 3, False), (made(1.15), 0, None)]:
        ended = main("compare", base, new.path, "--fail-above", 1.1, "--json")
        assert (ended.returncode, json.loads(ended.stdout)["gate"]["holds"]) == (status, holds)
    check(ComparisonRecord, ipw.compare([base, new], fail_above=1.1, fail_accuracy_drop=0.05).to_dict())


@pytest.mark.slow
def test_the_manuals_example_runs(capsys):
    for folder, run in [("ci/base", made()), ("new/RUN", made(0.5))]:
        shutil.move(run.path, folder)
    run_examples("docs/gate.md")
    assert "Holds: new takes 0.500x the tokens" in capsys.readouterr().out


def test_the_questions_that_would_tell_are_counted_from_the_limit():
    runs = made(), made(1.1, correct=np.roll(CORRECT, 1))
    near, far = (only_check(*runs, by="tokens", fail_above=limit) for limit in (1.15, 1.3))
    assert near["questions_needed"] > 10 * far["questions_needed"] > 300
    assert f"About {far['questions_needed']:,} questions would tell" in far["sentence"]


def test_a_drop_in_accuracy_fails_without_any_cost():
    runs = made(scope="client"), made(correct=CORRECT & (np.arange(30) < 8), scope="client")
    assert [only_check(*runs, fail_accuracy_drop=drop)["holds"] for drop in (0.05, 0.5, 0.9)] == [False, None, True]


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ({"devices": [ESTIMATE]}, "no common basis. --by tokens"),
        ({"scope": "client"}, "the client's alone"),
        ({"planned": 31}, "30 of its 31 queries"),
        ({"end": lambda i: {"question_hash": "other"} if i > 5 else {}}, "share 6 of 30"),
        ({"end": lambda _: {"status": "error", "error": "No."}, "correct": False}, "Every query of new failed"),
        ({"correct": None}, "scored in both"),
    ],
)
def test_runs_that_cannot_be_compared_are_an_error(new, words):
    with pytest.raises(UsageError, match=words):
        ipw.compare([made(), made(**new)], fail_above=1.1)


@pytest.mark.slow
def test_a_base_with_no_correct_answer_another_scorer_or_no_tokens_is_an_error():
    good, uncounted = made(), made(end=lambda _: {"input_tokens": None, "output_tokens": None})
    with pytest.raises(UsageError, match="base has no correct answer"):
        ipw.compare([made(correct=False), good], fail_above=1.1)
    with pytest.raises(UsageError, match="tokens of some queries or of all are unknown"):
        ipw.compare([good, uncounted], by="tokens", fail_above=1.1)
    uncounted.summary["scorer"] = "f1"
    with pytest.raises(UsageError, match="scorers differ"):
        ipw.compare([good, uncounted], fail_above=1.1)


@pytest.mark.parametrize(
    ("runs", "limits"),
    [(2, {"fail_above": 0.1}), (2, {"fail_above": np.nan}), (2, {"fail_accuracy_drop": 5}), (3, {"fail_above": 2})],
)
def test_a_mistaken_gate_is_refused_before_any_run_is_read(runs, limits):
    with pytest.raises(UsageError, match=r"^(--fail|A gate)"):
        ipw.compare(["nowhere"] * runs, **limits)


@pytest.mark.slow
def test_tokens_are_gated_across_machines_and_joules_say_that_those_differ():
    runs = made(), made(price=3, host="two")
    assert only_check(*runs, by="tokens", fail_above=1.1)["value"] == pytest.approx(1)
    assert ipw.compare(runs, by="tokens").rows[0]["cost_per_correct"]["value"] == pytest.approx(110 * SIZES.sum() / 24)
    assert "The machines differ" in ipw.compare(runs, fail_above=1.1).notes[0]


@pytest.mark.slow
def test_a_call_that_was_cut_off_lets_a_gate_fail_but_not_hold():
    def cut(i):
        events = [("lm_inference_start", 1e6, {"model": "m", "span_id": 0})]
        events += [("lm_inference_end", 1e6 + 0.01, {"span_id": 0, "error": "Timed out.", "cut_off": True})]
        unknown = {"input_tokens": None, "output_tokens": None, "status": "timeout", "events": events}
        return {} if i else unknown

    cheap, dear = (only_check(made(), made(work, end=cut), by="tokens", fail_above=1.1) for work in (0.5, 2))
    assert (cheap["holds"], dear["holds"]) == (None, False) and "lower bound" in cheap["sentence"]


@pytest.mark.slow
def test_what_moved_is_said():
    base = made()
    more, dearer = ipw.compare([base, made(2)]), ipw.compare([base, made(price=2)])
    assert "What moved: input tokens 2.00x and output tokens 2.00x. Not" in more.pairs[0]["sentences"][-1]
    assert "What moved: joules per token 2.00x. Not" in dearer.pairs[0]["sentences"][-1]
    assert "their work differs" in str(more.notes) and "other work on the machine" in str(dearer.notes)


def test_like_calls_that_cost_more_widen_the_interval_and_move_no_figure():
    runs = made(), made(price=1.4)
    wide, plain = (ipw.compare(runs, drift_floor=floor).pairs[0] for floor in (None, 0.03))
    assert plain["cost_per_query"]["differs"] and "allows for that as drift" in wide["sentences"][-1]
    low = pytest.approx(plain["cost_per_query"]["low"] / 1.4)
    assert wide["cost_per_query"] == plain["cost_per_query"] | {"low": low, "differs": False}


@pytest.mark.slow
@pytest.mark.parametrize("new", [{"price": 1.4, "model": "large"}, {"price": 1.4, "threads": 2}, {"work": 1.4}])
def test_a_gap_that_the_record_or_the_work_explains_is_no_drift(new):
    assert only_check(made(), made(**new), fail_above=1.1)["holds"] is False


@pytest.mark.slow
def test_an_unsteady_machine_widens_the_interval():
    runs = made(), made(1.4)
    before = only_check(*runs, fail_above=1.1)
    runs[1].summary["verification"] = {"checks": [{"name": "steady", "error": 0.2}, {"name": "calls", "error": None}]}
    after = only_check(*runs, fail_above=1.1)
    assert (before["holds"], after["holds"], after["value"]) == (False, None, before["value"])


def test_names_stay_text_in_a_pull_request():
    text = pull_request(ipw.compare([made(), made(2, model="<b>|@someone #1")], fail_above=1.1))
    assert text.startswith("### ipw: The gate fails\n\n- Fails: new takes 2.00x")
    assert r"| model | m | \<b\>\|@&#8288;someone #&#8288;1 |" in text


@pytest.mark.slow
def test_twins_seldom_fail_even_under_drift_and_twice_the_calls_do():
    assert gated(Change(drift=0.15), 60)[0] <= 0.05 < gated(Change(drift=0.15, like_calls=False), 60)[0]
    assert gated(Change(work=2), 40)[0] >= 0.9
