"""Check the intervals against a simulated benchmark whose truth is known, and print the tables of docs/accuracy.md.

Usage: python scripts/simulate_intervals.py [TRIALS]
       python scripts/simulate_intervals.py queue|ledger|gate [TRIALS]
"""

import heapq
import math
import sys
from collections import defaultdict, deque
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

sys.path.insert(0, str(Path(__file__).parents[1]))

from ipw.analysis._breakdowns import change_over_time
from ipw.analysis._intervals import proportion, quotient, rate
from ipw.analysis._metrics import costs, metrics, percentile
from ipw.analysis._paired import DRIFT_FLOORS, Drift, accuracy_difference, cost_ratio, drift_reach, pass_variance
from ipw.analysis._pairs import Side, pair, questions_of
from ipw.analysis._rows import Rows
from tests.support.engine import Machine
from tests.support.readings import account
from tests.support.served import Served

QUESTIONS = (20, 50, 165)
ACCURACIES = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9)
WRONG_COSTS = 2.0
# The share of the variance, in difficulty and in log energy, that belongs to the question and so recurs in every run.
RECURRING = 0.7


@dataclass(frozen=True)
class World:
    """Log-normal energy with shape `sigma`. `drift` moves each pass as a whole."""

    questions: int
    accuracy: float
    sigma: float = 0.8
    passes: int = 1
    drift: float = 0.0
    sensor: str = "measured"

    @property
    def joules_per_correct(self) -> float:
        """The truth."""
        return math.exp(self.sigma**2 / 2) * (self.accuracy + WRONG_COSTS * (1 - self.accuracy)) / self.accuracy

    def runs(self, random: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Joules and verdicts of `count` runs on one draw of questions, each as runs x questions x passes."""
        own = random.normal(size=(2, count, self.questions, self.passes))
        size, difficulty = RECURRING**0.5 * random.normal(size=(2, 1, self.questions, 1)) + (1 - RECURRING) ** 0.5 * own
        correct = difficulty < ndtri(self.accuracy)
        drift = self.drift * random.normal(size=(count, 1, self.passes))
        return np.exp(self.sigma * size + drift) * np.where(correct, 1, WRONG_COSTS), correct.astype(float)


def coverage(world: World, trials: int) -> float:
    """How often the interval of joules per correct answer holds the truth."""
    random, tries, held = np.random.default_rng(1), np.full(world.questions, world.passes), 0
    for _ in range(trials):
        joules, correct = (part[0].sum(axis=1) for part in world.runs(random, 1))
        found = quotient(rate(joules, tries), proportion(correct, tries))
        held += found.low <= world.joules_per_correct <= found.high
    return held / trials


def called_different(world: World, trials: int, ratio: float = 1.0) -> tuple[float, float]:
    """How often cost, and accuracy, is called different when the second run takes `ratio` times the joules."""
    random, dearer, accuracies = np.random.default_rng(2), 0, 0
    for _ in range(trials):
        joules, correct = world.runs(random, 2)
        joules[1] *= ratio
        drifts = (Drift(DRIFT_FLOORS[world.sensor], world.passes, 1, pass_variance(own)) for own in joules)
        verdicts = tuple(correct.mean(axis=2))
        if correct.any():
            found = cost_ratio(tuple(joules.mean(axis=2)), verdicts, drift_reach(*drifts))
            dearer += found.differs if ratio == 1 else found.low > 1
        accuracies += accuracy_difference(verdicts).differs
    return dearer / trials, accuracies / trials


@dataclass(frozen=True)
class Change:
    """A new run against its base, one pass each. It does `work` times the calls, at `price` times the joules.

    Output tokens are the `World`'s joules, and joules follow calls and tokens, with 10% of noise and the machine's
    `drift`. `steady` adds one draw of that check. Without `like_calls`, the runs were not served alike.
    """

    work: float = 1.0
    price: float = 1.0
    drift: float = 0.03
    questions: int = 100
    accuracy: float = 0.8
    by: str = "joules"
    like_calls: bool = True
    steady: bool = False


def gated(change: Change, trials: int, limit: float = 1.1) -> tuple[float, float]:
    """How often the cost per correct answer is shown to be above `limit`, and how often to differ at all."""
    random, failed, differed = np.random.default_rng(4), 0, 0
    for _ in range(trials):
        written, correct = (own[..., 0] for own in World(change.questions, change.accuracy).runs(random, 2))
        given, calls = 400 * random.lognormal(0, 0.5, change.questions), np.ones(change.questions)
        steady = change.steady * abs(math.expm1(change.drift * 2**0.5 * random.normal()))
        sides = []
        for place, (work, price) in enumerate([(1, 1), (change.work, change.price)]):
            counts = work * np.array([calls, given, 100 * written[place]])
            noise = np.exp(change.drift * random.normal() + 0.1 * random.normal(size=change.questions))
            joules = price * noise * (np.array([0.01, 0.0001, 0.01]) @ counts)
            columns = {"cost": joules if change.by == "joules" else counts[1:].sum(axis=0), "lm_joules": joules}
            columns |= {"correct": correct[place], "place": np.arange(change.questions), "tool_calls": 0 * calls}
            columns |= {
                "lm_calls": counts[0],
                "input_tokens": counts[1],
                "uncached": counts[1],
                "output_tokens": counts[2],
            }
            is_metered = change.by == "joules"
            drift = Drift(DRIFT_FLOORS["measured"], steady=steady) if is_metered else Drift(0.0)
            serving = {} if is_metered and change.like_calls else None
            sides.append(Side("", pd.DataFrame(columns), drift, None, (), None, serving=serving))
        found = pair(*sides, change.by, 0.05)["cost_per_correct"]
        failed, differed = failed + (found["low"] > limit), differed + found["differs"]
    return failed / trials, differed / trials


def main_gate(trials: int = 1000) -> None:
    """Print the gate's two tables of docs/accuracy.md."""
    machines = {"Tokens": Change(by="tokens"), "Joules, drift 3%": Change(), "Joules, drift 15%": Change(drift=0.15)}
    changes = {"Twins": {}, "2x the calls": {"work": 2}, "1.3x the calls": {"work": 1.3}}
    changes |= {"2x the joules per token": {"price": 2}, "1.3x the joules per token": {"price": 1.3}}
    print(f"| The gate fails | {' | '.join(machines)} |\n|---|{'--:|' * len(machines)}")
    for name, own in changes.items():
        cells = (
            "" if "price" in own and base.by == "tokens" else f"{gated(replace(base, **own), trials)[0]:.1%}"
            for base in machines.values()
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print("\n| Evidence | Twins called different | Twins fail the gate |\n|---|--:|--:|")
    for name, like, steady in [("None", False, False), ("`steady` alone", False, True), ("Like calls", True, False)]:
        failed, differed = gated(
            Change(drift=0.15, questions=165, accuracy=0.9, like_calls=like, steady=steady), trials
        )
        print(f"| {name} | {differed:.1%} | {failed:.1%} |", flush=True)


@dataclass(frozen=True)
class Queue:
    """Questions of two categories, `concurrency` at a time, on a server with `slots`. 80% are answered correctly.

    `shares` is how joules reach queries: `equal` among open calls, each its `own`, or through the real ledger from
    a rough sensor, with phases that are `server`, `stream` or `fitted`. `loops` is the share of questions that take
    three calls, not one. A `shuffled` run has an order of its own.
    """

    questions: int = 150
    concurrency: int = 8
    slots: int = 1
    shares: str = "equal"
    tokens: bool = True
    loops: float = 0.0
    passes: int = 1
    shuffled: bool = False

    def runs(self, random: np.random.Generator, count: int) -> list[pd.DataFrame]:
        """The queries tables of `count` runs on one draw of questions."""
        recurring, tables = random.normal(size=(3, self.questions)), []
        category, calls = random.random(self.questions) < 0.3, 1 + 2 * (random.random(self.questions) < self.loops)
        serve = self._stand_in if self.shares in ("equal", "own") else self._served
        for _ in range(count):
            order, passes, now = (random.permutation if self.shuffled else np.arange)(self.questions), [], 0.0
            for repeat in range(self.passes):
                chance = random.normal(size=(2, self.questions))
                size, difficulty = RECURRING**0.5 * recurring[1:] + (1 - RECURRING) ** 0.5 * chance
                correct = difficulty < ndtri(0.8)
                given = (np.where(category, 1500, 300) * np.exp(0.5 * recurring[0])).astype(int)
                written = 1 + (20 * np.exp(0.8 * size) * np.where(correct, 1, WRONG_COSTS)).astype(int)
                plans = [[(int(given[i]), int(written[i]))] * calls[i] for i in order]
                start, end, joules = serve(random, plans)
                counts = np.c_[given * calls, written * calls][order] * (1 if self.tokens else np.nan)
                nothing = np.full(self.questions, np.nan)
                passes.append(
                    {"query_id": order, "repeat": np.full(self.questions, repeat), "category": category[order]}
                    | {"correct": correct[order], "start_unix": now + start, "seconds": end - start}
                    | {
                        "joules": joules,
                        "lm_joules": joules,
                        "lm_calls": calls[order],
                        "tool_calls": nothing,
                        "cost_usd": nothing,
                    }
                    | {"input_tokens": counts[:, 0], "output_tokens": counts[:, 1], "cached_tokens": nothing}
                )
                now += end.max()
            columns = {name: np.concatenate([own[name] for own in passes]) for name in passes[0]}
            tables.append(pd.DataFrame(columns | {"status": "ok", "question_hash": ""}))
        return tables

    def _served(self, random: np.random.Generator, plans: list[list[tuple[int, int]]]) -> np.ndarray:
        machine, asked = asdict(Machine.drawn(np.random.default_rng(0))) | {"slots": self.slots}, iter(plans)
        seed, count = random.integers(2**32), len(plans)
        run = Served(seed, "queue", self.shares, self.concurrency, count, sizes=lambda _: next(asked), **machine)
        start, end = np.array([run.work.query_start, run.work.query_end]) - run.work.query_start.min()
        return np.array([start, end, account(run.readings(), run.work).queries.joules])

    def _stand_in(self, random: np.random.Generator, plans: list[list[tuple[int, int]]]) -> np.ndarray:
        """Each query's start, end and joules. A prefill runs alone at 500 W, and decoding calls share their steps."""
        start, end, own, equal = ([0.0] * len(plans) for _ in range(4))
        asked = min(self.concurrency, len(plans))
        waiting, running = deque(range(asked)), []
        # Since the start: seconds, steps, and the joules of a call that was always decoding, or always open.
        now = steps = decoding = opened = 0.0
        while crowd := len(waiting) + len(running):
            if waiting and len(running) < self.slots:
                query = waiting.popleft()
                (given, written), pace = plans[query].pop(), random.lognormal(0, 0.15)
                seconds = pace * given / 8000
                now, opened = now + seconds, opened + 500 * seconds / crowd
                own[query] += 500 * seconds - decoding
                heapq.heappush(running, (steps + pace * written, query))
                continue
            batch, growth = len(running), 1 + 0.02 * (len(running) - 1)
            until, query = heapq.heappop(running)
            seconds, steps = (until - steps) * 0.01 * growth, until
            now, decoding, opened = now + seconds, decoding + 250 * seconds / batch, opened + 250 * seconds / crowd
            own[query] += decoding
            if plans[query]:
                waiting.append(query)
                continue
            end[query], equal[query] = now, equal[query] + opened
            if asked < len(plans):
                start[asked], equal[asked] = now, -opened
                waiting.append(asked)
                asked += 1
        return np.array([start, end, own if self.shares == "own" else equal])


QUEUES = {
    "queue": {
        "One at a time": Queue(concurrency=1),
        "1 slot, own joules": Queue(shares="own"),
        "1 slot, equal shares": Queue(),
        "The same, no tokens": Queue(tokens=False),
        "The same, twins in other orders": Queue(shuffled=True),
        "The same, 50 questions, 3 passes": Queue(50, passes=3),
        "The same, 100 questions, 32 at a time": Queue(100, 32),
        "The same, 30 questions, all at once": Queue(30, 30),
        "6 slots, own joules, loops": Queue(slots=6, shares="own", loops=0.3),
        "6 slots, equal shares, loops": Queue(slots=6, loops=0.3),
        "32 slots, own joules, 100 questions, 32 at a time": Queue(100, 32, 32, "own"),
    },
    "ledger": {
        "Ledger, 1 slot, timings, 60 questions": Queue(60, shares="server"),
        "Ledger, 6 slots, fitted, 60 questions": Queue(60, slots=6, shares="fitted"),
    },
}


def under_a_queue(world: Queue, trials: int) -> dict[str, tuple[float, float]]:
    """For each interval, how often it holds the truth, and its median width over the least that would hold 95%.

    The truth is the figure of all trials together, and 1 for twins. Twins do not drift, and no floor is allowed
    for. `drift` is how often a steady run warns, and one whose second half takes 30% more.
    """
    random, found, firsts, warned = np.random.default_rng(3), defaultdict(list), [], []
    for _ in range(trials):
        twins = world.runs(random, 2)
        sides, changes = [], [change_over_time(queries) for queries in twins]
        for queries, change in zip(twins, changes, strict=True):
            rows = Rows.of(queries)
            drift = Drift(0.0, world.passes, 1, pass_variance(rows.whole_passes(rows.joules)), math.log1p(change or 0))
            sides.append(Side("", questions_of(queries, rows, "joules"), drift, rows.crowd, (), None))
        compared = pair(*sides, "joules", 0.05)
        ratios = {f"twins_{name}": compared[name] for name in ("cost_per_correct", "cost_per_query")}
        for name, metric in (_figures(first := twins[0]) | ratios).items():
            found[name].append([metric["value"], metric["low"], metric["high"] or math.inf])
        late = first.start_unix > first.start_unix.median()
        heated = change_over_time(first.assign(lm_joules=first.lm_joules * (1 + 0.3 * late)))
        warned.append([changes[0] is not None, (heated or 0) > 0])
        firsts.append(first.assign(start_unix=first.start_unix + 1e5 * len(firsts)))
    truths, results = _figures(pd.concat(firsts)), {"drift": tuple(np.mean(warned, axis=0))}
    for name, own in found.items():
        with np.errstate(divide="ignore"):
            value, low, high = np.log(np.array(own, float).T / truths.get(name, {"value": 1})["value"])
        needed = np.ptp(np.quantile(value, [0.025, 0.975]))
        results[name] = np.mean((low <= 0) & (high >= 0)), np.median(high - low) / needed
    return results


def _figures(queries: pd.DataFrame) -> dict[str, dict[str, float]]:
    rows, found = Rows.of(queries), metrics(queries, "full")
    found |= {f"p{share}": percentile(rows, share / 100) for share in (50, 90, 95)}
    found["category"] = costs(rows.where(queries.category.to_numpy()), "joules", "full")[0]
    return {name: metric for name, metric in found.items() if metric["value"] is not None}


def main(trials: int = 4000) -> None:
    """Print each table in Markdown."""
    plain = {f"{count} questions": World(count, 0) for count in QUESTIONS}
    skewed = {f"{name}, sigma 1.2": replace(world, sigma=1.2) for name, world in plain.items()}
    drifting = {f"{name}, drift 3%": replace(world, drift=0.03) for name, world in plain.items()}
    drifting["165 questions, estimated, drift 5%"] = World(165, 0, drift=0.05, sensor="estimated")
    passes = enumerate(("1 pass", "2 passes", "3 passes"), 1)
    repeated = {f"165 questions, {name}, drift 15%": World(165, 0, passes=k, drift=0.15) for k, name in passes}
    tables = {
        "Interval holds the truth": (
            plain | {"50 questions, 3 passes": World(50, 0, passes=3)} | skewed,
            lambda world: coverage(world, trials),
        ),
        "Twins' cost called different": (drifting | repeated, lambda world: called_different(world, trials)[0]),
        "Twins' accuracy called different": (plain, lambda world: called_different(world, trials)[1]),
        "A true 1.5x is found": (drifting, lambda world: called_different(world, trials, 1.5)[0]),
    }
    for title, (worlds, measure) in tables.items():
        print(f"\n| {title}, at accuracy | {' | '.join(map(str, ACCURACIES))} |\n|---|{'--:|' * len(ACCURACIES)}")
        for name, world in worlds.items():
            cells = (f"{measure(replace(world, accuracy=accuracy)):.1%}" for accuracy in ACCURACIES)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main_queue(worlds: dict[str, Queue], trials: int = 1000) -> None:
    """Print the two tables for queues in Markdown."""
    found = {name: under_a_queue(world, trials) for name, world in worlds.items()}
    single = {"joules_per_correct": "J per correct", "joules_per_query": "J per query", "category": "One category"}
    single |= {"joules_per_output_token": "J per token", "intelligence_per_watt": "Per watt"}
    single |= {"seconds_per_query": "Seconds", "p50": "p50", "p90": "p90"}
    print(f"\n| Holds the truth (width) | {' | '.join(single.values())} |\n|---|{'--:|' * len(single)}")
    for name, own in found.items():
        cells = (
            f"{own[key][0]:.1%} ({own[key][1]:.1f})".replace("inf", "open") if key in own else "" for key in single
        )
        print(f"| {name} | {' | '.join(cells)} |")
    print("\n| Twins | Differ per correct (width) | Differ per query (width) | False drift | 30% drift found |")
    print(f"|---|{'--:|' * 4}")
    for name, own in found.items():
        twins = [f"{1 - held:.1%} ({width:.1f})" for key, (held, width) in own.items() if key.startswith("twins")]
        drift = (f"{share:.1%}" * worlds[name].tokens for share in own["drift"])
        print(f"| {name} | {' | '.join([*twins, *drift])} |")


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in QUEUES:
        main_queue(QUEUES[sys.argv[1]], *map(int, sys.argv[2:]))
    elif sys.argv[1:2] == ["gate"]:
        main_gate(*map(int, sys.argv[2:]))
    else:
        main(*map(int, sys.argv[1:]))
