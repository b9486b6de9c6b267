from dataclasses import replace

import numpy as np
import pytest

from ipw.energy._curve import curve_of
from ipw.energy._ledger import attribute
from ipw.energy._policy import Policy
from ipw.energy._weights import Weights
from tests.support.readings import GPU, account, work
from tests.support.served import Served
from tests.support.square import CARDS, Square


def ledger_of(run, metadata=None):
    done = run.work if metadata is None else run.work_with(metadata)
    ledger = attribute({GPU: curve_of(GPU, run.readings())}, done)
    return ledger, ledger.accounts[GPU]


def inside(rows, truth):
    return np.mean((rows.low <= truth) & (truth <= rows.high))


def errors(rows, truth):
    return np.percentile(abs(rows.joules / truth - 1), [50, 95])


def calls(*rows):
    """A query with one call for each (start, end, metadata)."""
    spans = [(query, start, end, True, -1) for query, (start, end, _) in enumerate(rows)]
    return Policy(work([row[:2] for row in rows], spans, [row[2] for row in rows]), 0, 10)


def timings(prefill, decode, prompt=100):
    return {"prefill_seconds": prefill, "decode_seconds": decode, "input_tokens": prompt, "output_tokens": 11}


def at_one_watt(policy):
    return policy.share(np.diff(policy.borders), runs_model=True)


def test_a_call_that_waits_pays_nothing_while_another_is_served():
    shares = at_one_watt(calls((0, 9, timings(2, 6)), (0, 10, timings(0.25, 0.75))))
    assert shares.span.tolist() == [8.5, 1.5]
    assert (shares.prefill.tolist(), shares.decode.tolist()) == ([2, 0.25], [6, 0.75])


@pytest.mark.parametrize(("mixed", "expected"), [(0, [6, 4]), (1 / 3, [6.5, 3.5])])
def test_a_prefill_takes_its_slice_from_those_that_decode_and_they_share_the_rest(mixed, expected):
    policy = calls((0, 10, timings(1, 9)), (4, 10, timings(2, 4)))
    policy.weigh(Weights(mixed))
    assert at_one_watt(policy).span.tolist() == pytest.approx(expected)


def test_prefills_in_one_step_share_it_by_their_tokens():
    shares = at_one_watt(calls((0, 5, timings(4, 1, prompt=2984)), (2, 5, timings(2, 1, prompt=984))))
    assert shares.prefill.tolist() == pytest.approx([3, 1], rel=0.02)


@pytest.mark.parametrize("known", ["server", "stream", "fitted"])
@pytest.mark.parametrize(
    ("kind", "median", "p95"),
    [("queue", 0.02, 0.1), ("batching", 0.04, 0.2), ("chunked", 0.06, 0.3), ("context", 0.1, 0.3)],
)
def test_each_query_pays_for_its_own_work(kind, known, median, p95):
    run = Served(len(kind) + 3, kind, known)
    ledger, found = ledger_of(run)
    assert (errors(found.queries, run.query_truth) < [median, p95]).all()
    assert inside(found.queries, run.query_truth) >= 0.9
    assert known != "server" or np.median((found.queries.high - found.queries.low) / found.queries.joules) < 0.4
    assert found.queries.joules.sum() + found.between_joules == pytest.approx(found.seen_joules)
    assert found.prefill_joules.sum() == pytest.approx(sum(call.prefill_joules for call in run.calls), rel=0.1)
    assert set(ledger.service.phases.source) == {known}
    true_seconds = sum(call.last - call.started for call in run.calls)
    assert ledger.service.call_seconds == pytest.approx(true_seconds, rel=0.1)


@pytest.mark.parametrize(("kind", "counts"), [("chunked", False), ("context", True)])
def test_contexts_are_weighed_only_where_they_cost(kind, counts):
    run = Served(3, kind)
    policy = Policy(run.work, run.work.query_start.min(), run.work.query_end.max())
    weights = policy.service.fit(np.diff(run.joules_at(policy.borders - run.epoch)))
    assert (weights.per_token > 0, weights.steps_per_prefill_joule * weights.fixed > 0.01) == (counts, True)


@pytest.mark.parametrize("known", ["server", "stream", "fitted"])
def test_the_bounds_hold_where_prefill_never_pauses(known):
    run = Served(0, "chunked", known, concurrency=64, queries=400, slots=64, growth=0.005)
    ledger, found = ledger_of(run)
    assert inside(found.queries, run.query_truth) >= 0.9
    assert known != "server" or errors(found.queries, run.query_truth)[0] < 0.08
    assert ledger.service.phases.divided.any() == (known != "fitted")


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("late", [0.03, 0.15])
def test_replies_that_a_gateway_delays_are_put_back(concurrency, late):
    run = Served(0, concurrency=concurrency, queries=60, late=late)
    _, found = ledger_of(run)
    assert found.prefill_joules.sum() == pytest.approx(sum(call.prefill_joules for call in run.calls), rel=0.05)
    assert errors(found.queries, run.query_truth)[0] < 0.03


def test_those_that_wait_do_not_pay_for_a_query_whose_calls_were_lost():
    done = work([(0, 10), (0, 10)], [(0, 0, 10, True, -1)], [timings(1, 2)])
    policy = Policy(replace(done, unseen=(1,)), 0, 10)
    assert at_one_watt(policy).query.tolist() == [3, 7]
    assert policy.share(np.diff(policy.borders), runs_model=False).query.tolist() == [5, 5]


def test_brief_tools_are_not_charged_for_the_prefill_after_them():
    run = Served(0, concurrency=1, prefill_watts=650, decode_watts=270)
    tools = ~run.work.span_is_lm
    assert ledger_of(run)[1].spans.joules[tools].sum() == pytest.approx(run.span_truth[tools].sum(), rel=0.3)


@pytest.mark.parametrize("kind", ["queue", "chunked"])
def test_with_no_tokens_and_no_timings_the_bounds_are_wide_and_hold(kind):
    run = Served(1, kind, "fitted", queries=60)
    ledger, found = ledger_of(run, [{}] * len(run.metadata))
    assert inside(found.queries, run.query_truth) == 1
    assert not ledger.service.phases.divided.any()
    assert np.isnan(ledger.service.call_seconds)


@pytest.mark.parametrize("seed", range(6))
def test_the_bounds_hold_in_a_run_too_short_to_learn_from(seed):
    run = Served(seed, ["queue", "chunked"][seed % 2], "fitted", queries=4 + 3 * seed)
    assert inside(ledger_of(run)[1].queries, run.query_truth) >= 0.9


def test_calls_that_are_all_alike_are_not_divided_by_guesswork():
    run = Served(0, "queue", "fitted", queries=40, sizes=lambda rng: [(2000, 30)])
    ledger, found = ledger_of(run)
    assert not ledger.service.phases.divided.any()
    assert inside(found.queries, run.query_truth) >= 0.9


def test_a_cache_that_the_server_does_not_count_is_allowed_for():
    def growing(rng):
        prompts = np.cumsum(rng.integers(100, 2500, 3)).tolist()
        return [
            (prompt, int(rng.integers(5, 40)), cached) for prompt, cached in zip(prompts, [0, *prompts], strict=False)
        ]

    run = Served(0, "queue", "fitted", queries=40, sizes=growing)
    _, found = ledger_of(run, [own | {"cached_tokens": None} for own in run.metadata])
    assert errors(found.queries, run.query_truth)[1] < 0.05
    assert found.prefill_joules.sum() == pytest.approx(sum(call.prefill_joules for call in run.calls), rel=0.1)


@pytest.mark.parametrize("kind", ["queue", "batching"])
@pytest.mark.parametrize(
    ("spoilt", "note"),
    [
        ({"prefill_seconds": None, "decode_seconds": None}, "missing"),
        ({"decode_seconds": None}, "missing"),
        ({"prefill_seconds": -0.1}, "negative"),
        ({"decode_seconds": 1000}, "longer than the call"),
    ],
)
def test_timings_that_cannot_be_right_give_way_to_a_fit(kind, spoilt, note):
    run = Served(2, kind, queries=60)
    ledger, found = ledger_of(run, [own | spoilt if place % 3 == 0 else own for place, own in enumerate(run.metadata)])
    phases, bad = ledger.service.phases, ledger.call_span % 3 == 0
    assert (set(phases.source[bad]), set(phases.source[~bad]), set(phases.note[~bad])) == (
        {"fitted"},
        {"server"},
        {None},
    )
    assert all(note in own for own in phases.note[bad])
    assert errors(found.queries, run.query_truth)[0] < 0.05
    assert inside(found.queries, run.query_truth) >= 0.9


def test_bad_timings_give_way_to_the_stream_first():
    phases = calls((0, 5, timings(-1, 3) | {"first_token_seconds": 2})).service.phases
    assert (phases.source[0], phases.served[0], phases.first[0]) == ("stream", 0, 2)


def test_a_stream_that_came_all_at_once_says_nothing_of_prefill():
    run = Served(0, "queue", "stream", queries=60)
    ends = run.work.span_end - run.work.span_start - 0.0005
    held = [own and own | {"first_token_seconds": end} for own, end in zip(run.metadata, ends, strict=True)]
    ledger, found = ledger_of(run, held)
    assert np.mean(ledger.service.phases.source == "fitted") > 0.9
    assert found.prefill_joules.sum() == pytest.approx(sum(call.prefill_joules for call in run.calls), rel=0.1)


@pytest.mark.parametrize("known", ["server", "stream", "fitted"])
def test_a_call_that_failed_still_pays_for_the_time_that_it_was_served(known):
    run = Served(4, "queue", known, queries=60)
    _, found = ledger_of(run, [own if place % 7 else {} for place, own in enumerate(run.metadata)])
    assert errors(found.queries, run.query_truth)[1] < 0.1


@pytest.mark.parametrize("seed", range(30))
def test_the_books_balance_whatever_a_server_claims(seed):
    rng = np.random.default_rng(seed)
    run = Served(seed, "chunked", queries=2 + seed, sizes=lambda rng: [(200, 5)] * 2, rough=False)
    names = ["input", "cached", "output"], ["prefill", "decode", "first_token"]
    values = [None, 0, -1, 0.001, 0.02, 3, 500, 1e15, float("nan"), float("inf"), "many"]
    names = [f"{name}_tokens" for name in names[0]] + [f"{name}_seconds" for name in names[1]]
    odd = [
        {name: values[rng.integers(len(values))] for name in names if rng.random() < seed / 30} for _ in run.metadata
    ]
    _, found = ledger_of(run, [own | more for own, more in zip(run.metadata, odd, strict=True)])
    assert found.queries.joules.sum() + found.between_joules == pytest.approx(found.seen_joules)
    assert (found.prefill_joules + found.decode_joules <= found.spans.joules + 1e-9).all()
    for rows in (found.queries, found.spans):
        assert ((rows.low >= 0) & (rows.low <= rows.joules) & (rows.joules <= rows.high)).all()


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("delay", np.linspace(0, 0.1, 11))
def test_the_bounds_hold_for_a_real_square_wave_as_fast_as_the_counter(card, delay):
    wave = Square(card, seed=int(1000 * delay))
    spans = account(wave.read(0.1, delay, average=1), wave.work).spans
    assert inside(spans, wave.truth) >= 0.9
    assert spans.joules[::2].sum() > spans.joules[1::2].sum()
