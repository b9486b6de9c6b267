"""Which runs asked the same questions, and which runs on different questions are of one system."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from ipw.analysis._likeness import EXTENT, worded
from ipw.analysis._results import Results

# These settings choose the questions or judge the answers. They are no part of a system.
OF_THE_BENCHMARK = {
    *("dataset", "data_path", "split", "subset", "revision", "level", "sheet", "encoding", "seed"),
    *("question_column", "answer_column", "id_column", "choices_column", "scorer", "judge_model", "judge_base_url"),
    *EXTENT,
}
_PLAIN_AXES = ("model", "agent", "system", "dataset", "benchmark")
_VALUE_CHARACTERS = 30

# The hashes of a run's questions, each with its truth.
_Asked = frozenset[str]


@dataclass(frozen=True, slots=True)
class Grid:
    """Each run's label, and the names of its system and its benchmark. No two runs have both the same."""

    labels: list[str]
    systems: list[str]
    benchmarks: list[str]


def grid_of(runs: Sequence[Results], settings: dict[str, list[object]], labels: Sequence[str], *, given: bool) -> Grid:
    """Labels that were not `given` by the user or a study are made anew where there are several benchmarks."""
    groups = _groups(runs)
    benchmarks = _benchmark_names(runs, groups)
    if len(set(groups)) == 1:
        return Grid([*labels], [*labels], benchmarks)
    if given and (named := _from_labels(runs, labels, groups)):
        return named
    told = ("agent", "model") if "agent" in settings else ("model",)
    names = [" ".join(run.summary[key] for key in ("agent", "model") if key in told) for run in runs]
    found: dict[int, str] = {}
    for name in dict.fromkeys(names):
        found |= _systems(name, [place for place, own in enumerate(names) if own == name], groups, settings)
    systems = [found[place] for place in range(len(runs))]
    made = [f"{system} on {benchmark}" for system, benchmark in zip(systems, benchmarks, strict=True)]
    return Grid([*labels] if given else made, systems, benchmarks)


def _groups(runs: Sequence[Results]) -> list[int]:
    """A number for each run. Every two runs of a group are alike, so a run that spans two benchmarks joins no two."""
    asked = [frozenset(run.queries.question_hash.fillna(run.queries.query_id).tolist()) for run in runs]
    # Runs of the very same questions are placed as one.
    keys = [own or _source(run) for run, own in zip(runs, asked, strict=True)]
    first = {key: place for place, key in reversed(list(enumerate(keys)))}
    groups: list[list[int]] = []
    for a in sorted(first.values(), key=lambda place: (-len(asked[place]), place)):
        fitting = (own for own in groups if all(_alike(runs[a], runs[b], asked[a], asked[b]) for b in own))
        if group := next(fitting, None):
            group.append(a)
        else:
            groups.append([a])
    number = {place: min(group) for group in groups for place in group}
    return [number[first[key]] for key in keys]


def _alike(a: Results, b: Results, first: _Asked, second: _Asked) -> bool:
    """Whether most questions of the smaller run are in the larger, or they are overlapping samples of one dataset."""
    shared = len(first & second)
    if 2 * shared > min(len(first), len(second)):
        return True
    if _source(a) != _source(b):
        return False
    if not (first and second):
        return True
    sampled = "sample" in (a.record["dataset"]["selection"], b.record["dataset"]["selection"])
    return sampled and shared > 0


def _source(run: Results) -> tuple[object, ...]:
    return tuple(run.record["dataset"].get(key) for key in ("name", "split", "subset", "available"))


def _benchmark_names(runs: Sequence[Results], groups: list[int]) -> list[str]:
    """The dataset's name, with as much more as it takes to tell the groups apart."""

    def names(run: Results) -> list[str]:
        facts, level = run.record["dataset"], run.record["config"].get("level")
        short = facts["name"] if facts["name"].startswith("hf:") else PurePath(facts["name"]).name
        part = [facts.get("subset"), facts["split"], run.record["config"].get("sheet"), level and f"level {level}"]
        return [short, *(" ".join(filter(None, [name, *part])) for name in (short, facts["name"]))]

    choices = {group: names(runs[group]) for group in dict.fromkeys(groups)}
    counts = [Counter(column) for column in zip(*choices.values(), strict=True)]
    chosen = {
        group: next((name for name, count in zip(own, counts, strict=True) if count[name] == 1), f"{own[1]} #{place}")
        for place, (group, own) in enumerate(choices.items(), 1)
    }
    return [chosen[group] for group in groups]


def _from_labels(runs: Sequence[Results], labels: Sequence[str], groups: list[int]) -> Grid | None:
    """Labels such as `small, gsm8k`. The parts that tell a benchmark's runs apart name the system; the rest, it."""
    parts = [label.split(", ") for label in labels]
    sizes = Counter(groups)
    held = Counter((group, part) for group, own in zip(groups, parts, strict=True) for part in set(own))
    varying = {part for (group, part), count in held.items() if count < sizes[group]}
    fixed = {part for _, part in held} - varying - set(parts[0]).intersection(*parts)
    systems, benchmarks = (
        [_name([part for part in own if part in kept]) for own in parts] for kept in (varying, fixed)
    )
    ran = {(system, run.summary["agent"], run.summary["model"]) for system, run in zip(systems, runs, strict=True)}
    sound = (
        all(systems + benchmarks)
        and len(ran) == len(set(systems))
        and len(set(zip(systems, groups, strict=True))) == len(runs)
        and len(set(zip(benchmarks, groups, strict=True))) == len(set(benchmarks)) == len(sizes)
    )
    return Grid([*labels], systems, benchmarks) if sound else None


def _name(parts: list[str]) -> str:
    split = (part.partition("=") for part in parts)
    return ", ".join(value if axis in _PLAIN_AXES and value else axis + sign + value for axis, sign, value in split)


def _systems(
    name: str, places: list[int], groups: list[int], settings: dict[str, list[object]]
) -> Iterator[tuple[int, str]]:
    """Name the runs at `places`, parted by one setting after another until no part has two runs of one benchmark."""
    taken = len({groups[place] for place in places})
    for setting in sorted(settings, key=OF_THE_BENCHMARK.__contains__):
        values = {place: json.dumps(settings[setting][place], sort_keys=True) for place in places}
        if len({(groups[place], value) for place, value in values.items()}) > taken:
            words = {value: worded(settings[setting][place]) for place, value in values.items()}
            short = len(set(words.values())) == len(words) and max(map(len, words.values())) <= _VALUE_CHARACTERS
            for number, (value, word) in enumerate(words.items(), 1):
                longer = f"{name} {setting}={word}" if short else f"{name} {setting} #{number}"
                yield from _systems(longer, [place for place in places if values[place] == value], groups, settings)
            return
    turns = {groups[place]: itertools.count(1) for place in places}
    for place in places:
        yield place, name if taken == len(places) else f"{name} #{next(turns[groups[place]])}"
