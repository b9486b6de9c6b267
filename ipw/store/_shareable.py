"""A copy of a run without its questions, truths, answers and traces.

Only what is named here is copied, so a field that is added to a run stays private until it is added here too.
"""

import json
import re
import shlex
import shutil
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from ipw.errors import UsageError
from ipw.store._folder import COUNTER_KEYS, RunFolder, replace_file

_WITHHELD = "(withheld)"
_SENSOR_WARNING = "A sensor was faulty or could not be read. The original run says which."
_TOKENS = "input_tokens output_tokens cached_tokens reasoning_tokens"
_LINE = f"""type recording unix anchor_seconds ipw harness_cpu_seconds machine_cpu_seconds attempt query_id repeat
    position start_unix end_unix question_hash category status stop_reason flags {_TOKENS} cost_usd
    provider_joules_low provider_joules_high"""
_EVENT = f"span_id parent_id {_TOKENS} first_token_seconds prefill_seconds decode_seconds"
_DEVICE = "id kind source sensor name wrap_joules tick_seconds shared clock_error_seconds meter beside_model"
_SERVER = "software version quantization context_tokens gpu threads"
# Beside these, every setting that is a number or a switch is copied.
_WORDED_SETTINGS = ("tool_protocol", "split", "sensors", "energy_scope")
_FOLDERS = re.compile(r"(?<![^\s:=])(?:~|\.\.?)?/(?:\S*/)?")


def write_shareable(source: RunFolder, path: Path, machine: str) -> RunFolder:
    """Copy what `source` recorded to the folder `path`. `machine` stands in for the host's name."""
    record = _record(source.record, machine)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        held = RunFolder(path).record if (path / "run.json").exists() else {}
        if not held.get("shareable") or held["run_id"] != record["run_id"]:
            raise UsageError(f"{path} already holds something else. Give --output a new folder.")
    tools = [tool["name"] for tool in record["agent_facts"]["tools"]]
    journal = [_line(line, record["model"], tools) for line in source.entries("journal")]
    texts = {
        "run.json": json.dumps(record, indent=2),
        "journal.jsonl": "".join(json.dumps(line) + "\n" for line in journal),
        "scores.jsonl": "".join(json.dumps(_verdict(line)) + "\n" for line in source.entries("scores")),
    }
    if counters := [_only(line, COUNTER_KEYS) for line in source.entries("counters")]:
        texts["counters.jsonl"] = "".join(json.dumps(line) + "\n" for line in counters)
    path.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        replace_file(path / name, partial(Path.write_text, data=text))
    for readings in (source.readings_path(line["recording"]) for line in journal if line["type"] == "recording"):
        if readings.exists():
            replace_file(path / readings.name, partial(shutil.copyfile, readings))
    return RunFolder(path)


def is_recorded(path: Path) -> bool:
    """Whether `path` is a file of some run that nothing could rebuild."""
    named = re.fullmatch(r"run\.json|(journal|scores|counters)\.jsonl|readings-\d+\.csv", path.name)
    return bool(named) and path.with_name("run.json").exists()


def _record(record: dict[str, Any], machine: str) -> dict[str, Any]:
    facts, config, dataset = record.get("agent_facts") or {}, record["config"], record["dataset"]
    agent, run_id = _unplaced(record["agent"]), record["run_id"]
    if config.get("agent_command"):
        # A command's variables and arguments may hold a prompt, and the run's id is made from its first words.
        agent = next((Path(word).name for word in shlex.split(record["agent"]) if "=" not in word), "command")
        day, time, *_, suffix = run_id.split("-")
        run_id = f"{day}-{time}-{suffix}"
    name = dataset["name"] if dataset["name"].startswith("hf:") else Path(dataset["name"]).name
    return {
        **_only(record, "format_version created energy_scope price verification versions"),
        "run_id": run_id,
        "shareable": True,
        "agent": agent,
        **{key: _unplaced(record[key]) for key in ("model", "scorer")},
        "dataset": _only(dataset, "split available count selection fingerprint") | {"name": name},
        "config": {
            key: value
            for key, value in config.items()
            if isinstance(value, int | float | None) or key in _WORDED_SETTINGS
        },
        "agent_facts": _only(facts, "tool_protocol")
        | {"tools": [_only(tool, "name") for tool in facts.get("tools", ())]},
        "server": _only(record.get("server") or {}, _SERVER),
        "sensors": _sensors(record["sensors"]),
        "hardware": _only(record["hardware"], "system cpu logical_cpus memory_bytes") | {"machine": machine},
    }


def _line(line: dict[str, Any], model: str, tools: Collection[str]) -> dict[str, Any]:
    kept = _only(line, _LINE) | _failure(line)
    if "sensors" in line:
        kept["sensors"] = _sensors(line["sensors"])
    if "events" in line:
        # A model can write anything in the place of a tool's name, but such a call fails.
        failed = {facts.get("tool") for _, _, facts in line["events"] if "error" in facts}.difference(tools)
        kept["events"] = []
        for kind, unix, facts in line["events"]:
            names = {"model": model} if "model" in facts else {}
            names |= {"tool": _WITHHELD if facts["tool"] in failed else facts["tool"]} if "tool" in facts else {}
            kept["events"].append((kind, unix, _only(facts, _EVENT) | names | _failure(facts)))
    return kept


def _verdict(line: dict[str, Any]) -> dict[str, Any]:
    # An answer of None says that none could be taken from the reply.
    hidden = {"scorer": _unplaced(line["scorer"]), "answer": None if line["answer"] is None else ""}
    return _only(line, "attempt query_id repeat correct score") | hidden | _failure(line)


def _sensors(sensors: dict[str, Any]) -> dict[str, Any]:
    warnings = [_SENSOR_WARNING] if sensors.get("warnings") else []
    return {"devices": [_only(device, _DEVICE) for device in sensors["devices"]], "warnings": warnings}


def _failure(fields: dict[str, Any]) -> dict[str, Any]:
    return {"error": fields["error"] and _WITHHELD} if "error" in fields else {}


def _only(fields: dict[str, Any], names: str) -> dict[str, Any]:
    return {name: fields[name] for name in names.split() if name in fields}


def _unplaced(name: str) -> str:
    """`name` without the folders of any path in it."""
    return _FOLDERS.sub("", name)
