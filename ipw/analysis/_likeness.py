"""In what two runs are alike: their settings, their machine, and the devices that their joules sum."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence

from ipw._records.run import Hardware
from ipw._records.summary import DeviceJoules
from ipw.analysis._figures import listed
from ipw.analysis._results import Results
from ipw.store import public_names

KINDS = ("gpu", "cpu", "dram", "machine")
_NAMES = ("GPU", "CPU", "DRAM", "machine")
_WITHOUT_EFFECT = {"output_dir", "verbose", "store_trace", "wait_for_server"}
# These say how much was measured, not what. A gap between runs is never put down to them.
EXTENT = {"max_queries", "repeats", "idle_seconds", "max_cost"}
_LABEL_CHARACTERS = 60


def machine_of(hardware: Hardware) -> str:
    """Tells machines apart without naming them. A shareable copy stores it in place of the host's name."""
    known = json.dumps([hardware.get(key) for key in ("host", "cpu", "logical_cpus")])
    return hardware.get("machine") or hashlib.sha256(known.encode()).hexdigest()[:8]


def devices_of(run: Results, kinds: Sequence[str] = KINDS) -> list[DeviceJoules]:
    """The devices of these kinds that the run's joules sum. The machine alone need not be among those."""
    devices = run.summary["machines"] if list(kinds) == ["machine"] else run.summary["energy_basis"]
    return [device for device in devices if device["kind"] in kinds]


def basis_of(run: Results, kinds: Sequence[str] = KINDS) -> str:
    """Such as `measured GPU and estimated CPU`. Two runs' joules mean the same only if this is equal."""
    parts = {(KINDS.index(device["kind"]), device["source"] == "estimate") for device in devices_of(run, kinds)}
    return listed([f"{'estimated' if guess else 'measured'} {_NAMES[kind]}" for kind, guess in sorted(parts)])


def energy_group(run: Results, kinds: Sequence[str]) -> tuple[str, ...]:
    """Equal for runs whose joules may be ranked. An estimate holds only on its own machine, at its own watts."""
    estimates = [own for own in devices_of(run, kinds) if own["source"] == "estimate"]
    # A remote meter's device has its machine in its name.
    here = [
        machine_of(run.record["hardware"]),
        *(str(run.record["config"].get(f"cpu_{end}_watts")) for end in ("idle", "busy")),
    ]
    named = sorted(f"{own['id']} {own['name']}" for own in estimates)
    return (basis_of(run, kinds), *named, *here * any(not own["meter"] for own in estimates))


def sees_model(run: Results, kinds: Sequence[str]) -> bool:
    """Whether these kinds include the device that the ledger takes to run the model."""
    summed = {device["kind"] for device in devices_of(run)}
    return "machine" in kinds or next((kind for kind in ("gpu", "machine") if kind in summed), "cpu") in kinds


def common_basis(runs: Sequence[Results]) -> list[str]:
    """The kinds that all the runs meter alike, provided that those include whatever runs each model."""
    kinds = [k for k in KINDS if devices_of(runs[0], [k]) and len({energy_group(run, [k]) for run in runs}) == 1]
    kinds = ["machine"] if "machine" in kinds else kinds
    return kinds if all(sees_model(run, kinds) for run in runs) else []


def shared_names(run: Results) -> dict[str, str]:
    """What a shareable copy would call the models that were called, the latest scorer, the agent and the dataset."""
    return public_names({**run.record, "model": run.summary["model"], "scorer": run.summary["scorer"]})


def differing_settings(runs: Sequence[Results]) -> dict[str, list[object]]:
    """Each run's value of every setting or fact in which they differ. What a run does not hold is no difference."""
    held = [_settings(run) for run in runs]
    if any(run.record.get("shareable") for run in runs):
        # A copy's shortened names are no difference.
        short = [shared_names(run) for run in runs]
        alike = {name: value for name, value in short[0].items() if all(own[name] == value for own in short)}
        held = [own | alike for own in held]
    names = dict.fromkeys(name for own in held for name in own)
    return {
        name: [own.get(name, "(not recorded)") for own in held]
        for name in names
        if len({json.dumps(own[name], sort_keys=True) for own in held if name in own}) > 1
    }


def labels_of(runs: Sequence[Results], settings: dict[str, list[object]]) -> list[str]:
    """Short names that tell the runs apart by what differs, and else by their place."""
    labels = [" ".join(run.summary[key] for key in ("agent", "model") if key in settings) for run in runs]
    for name, values in settings.items():
        # What most of the runs have in common goes without saying.
        longer = [
            label if 2 * values.count(value) > len(values) else f"{label} {name}={worded(value)}".strip()
            for label, value in zip(labels, values, strict=True)
        ]
        if name not in EXTENT and len(set(longer)) > len(set(labels)) and max(map(len, longer)) <= _LABEL_CHARACTERS:
            labels = longer
    labels = [label or run.record["agent"] for label, run in zip(labels, runs, strict=True)]
    counts = Counter(labels)
    return [f"{label} #{place}" if counts[label] > 1 else label for place, label in enumerate(labels, 1)]


def worded(value: object) -> str:
    """A setting's value, much as a user would type it."""
    if isinstance(value, list):
        return ",".join(map(worded, value)) or "none"
    return value if isinstance(value, str) else "unset" if value is None else json.dumps(value, ensure_ascii=False)


def _settings(run: Results) -> dict[str, object]:
    record, facts = run.record, run.record["agent_facts"]
    settings = {name: value for name, value in record["config"].items() if name not in _WITHOUT_EFFECT}
    # What was resolved says more than what was asked for.
    settings |= {key: run.summary[key] for key in ("agent", "model", "dataset", "scorer", "energy_scope")}
    settings |= {
        "tools": [tool["name"] for tool in facts.get("tools", [])],
        "tool_protocol": facts.get("tool_protocol"),
        "machine": f"{record['hardware']['cpu']} ({machine_of(record['hardware'])})",
        "devices": [device["name"] for device in devices_of(run)],
    }
    for group in ("server", "versions"):
        settings |= {f"{group}.{name}": value for name, value in record[group].items()}
    if code := record.get("code"):
        settings["code.source"] = code["source"]
        settings |= {"code.commit": code["commit"][:12], "code.clean": code["clean"]} if code["commit"] else {}
    return settings
