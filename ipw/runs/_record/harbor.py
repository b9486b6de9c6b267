"""Verdicts from Harbor's trials. They hold no prompts, so a trial's conversations are found by time."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ipw.runs._record.matching import Matched, Metrics
from ipw.runs._record.queries import Query, Sorted, Verdict
from ipw.telemetry import total_tokens

_REMEDY = "Run one trial at a time, or have the agent send its trial's name in the header X-IPW-Query."


@dataclass(eq=False, slots=True)
class Trial:
    """One result.json. `window` is when its agent ran, if it did."""

    file: Path
    result: dict[str, Any]
    window: tuple[float, float] | None
    parts: list[Query] = field(default_factory=list)

    @property
    def rewards(self) -> dict[str, float]:
        """By name."""
        return (self.result.get("verifier_result") or {}).get("rewards") or {}


def trials_in(path: Path) -> list[Trial]:
    """In the order of their starts. A job's own result.json is no trial."""
    trials = []
    for file in path.rglob("result.json") if path.is_dir() else [path] * (path.name == "result.json"):
        if "task_name" in (result := json.loads(file.read_bytes())):
            times = [(result.get("agent_execution") or {}).get(name) for name in ("started_at", "finished_at")]
            trials.append(Trial(file, result, (_unix(times[0]), _unix(times[1])) if all(times) else None))
    return sorted(trials, key=lambda trial: trial.window or (0, 0))


def match(trials: list[Trial], found: Sorted, metrics: Metrics) -> Matched:
    """Merge the queries of each trial into one."""
    rest, doubted = [], set[Trial]()
    for query in found.queries:
        if len(fitting := _fitting(query, trials, named=found.source == "header")) == 1:
            fitting[0].parts.append(query)
        else:
            rest.append(query)
            doubted.update(fitting)
    names = list(dict.fromkeys(name for trial in trials for name in trial.rewards))
    name, whole = metrics.choose(names) if names else "reward", []
    for trial in trials:
        # A trial that may lack some of its calls would look cheap.
        if not trial.parts or (trial in doubted and not _has_tokens(trial, trial.parts)):
            rest += trial.parts
            continue
        query = Query.of(str(trial.result["task_name"]), (turn for part in trial.parts for turn in part.turns))
        query.identity, query.window = query.id, trial.window
        if failure := trial.result.get("exception_info"):
            query.error = f"{failure.get('exception_type')}: {failure.get('exception_message')}"
        if name in trial.rewards or failure:
            query.verdict = Verdict(f"Harbor {name}", float(trial.rewards.get(name, 0)))
        whole.append((trial.file, query))
    for query in rest:
        query.id = f"unmatched-{query.id}"
    found.source, found.queries = "header", [query for _, query in whole] + rest
    return Matched([file for file, _ in whole], len(trials) - len(whole), _REMEDY)


def _fitting(query: Query, trials: list[Trial], *, named: bool) -> list[Trial]:
    """Trials that ran side by side are told apart by a header, or by their counts of tokens."""
    if not query.turns:
        return []
    first, last = query.turns[0].request["unix"], query.turns[-1].request["unix"]
    during = [trial for trial in trials if trial.window and trial.window[0] <= first and last <= trial.window[1]]
    called = [t for t in during if named and query.id in (t.result.get("trial_name"), t.result["task_name"])]
    during = called or during
    return [trial for trial in during if _has_tokens(trial, [query])] or during


def _has_tokens(trial: Trial, parts: list[Query]) -> bool:
    own = total_tokens(turn.reply["facts"] for part in parts for turn in part.turns if turn.reply)
    stated = trial.result.get("agent_result") or {}
    counts = stated.get("n_input_tokens"), stated.get("n_output_tokens")
    return None not in counts and counts == (own["input_tokens"], own["output_tokens"])


def _unix(text: Any) -> float:
    when = datetime.fromisoformat(text)
    return when.replace(tzinfo=when.tzinfo or UTC).timestamp()
