"""A copy of a run without its questions, truths, answers and traces.

Only what is named here is copied, so a field that is added to a run stays private until it is added here too.
"""

import json
import re
import shlex
import shutil
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from ipw._records.calls import is_cut_off
from ipw._records.lines import EventRecord, JournalLine, ScoreLine
from ipw._records.meterless import without_meterless
from ipw._records.note import Note, sensor_notes, warned
from ipw._records.run import RunRecord
from ipw._records.sensors import SensorFacts
from ipw._records.shared import SharedAgent, SharedDevice, SharedSensors
from ipw.errors import UsageError
from ipw.store._folder import RunFolder, replace_file
from ipw.store._hiding import holds_hidden, sound_verdicts

_WITHHELD = "(withheld)"
_SENSOR_WORDS = "A sensor was faulty or could not be read.", "The original run says which."
_TOKENS = "input_tokens output_tokens cached_tokens reasoning_tokens"
_LINE = f"""type recording unix anchor_seconds ipw harness_cpu_seconds machine_cpu_seconds attempt query_id repeat
    position start_unix end_unix question_hash category status stop_reason flags {_TOKENS} cost_usd
    provider_joules_low provider_joules_high interrupted"""
_EVENT = f"""span_id parent_id {_TOKENS} first_token_seconds round_trip_seconds prefill_seconds decode_seconds
    inferred tools_asked shared_call share"""
_VERDICT = "attempt query_id repeat correct score"
_COUNTER = "recording unix input_tokens output_tokens counts_cached"
_RUN = "format_version created energy_scope requests code price verification versions"
_DATASET = "split available count selection fingerprint extended_from commit subset queries_from warning_records"
_SERVER = "software version quantization context_tokens gpu threads"
_HARDWARE = "system cpu logical_cpus memory_bytes"
_DEVICE = " ".join(SharedDevice.__annotations__)
# Beside these, every setting that is a number or a switch is copied.
_WORDED_SETTINGS = ("tool_protocol", "split", "sensors", "energy_scope", "reasoning_effort")
# Request parameters whose text is one of a few words. Any other text may be a prompt or a name.
_WORDED_PARAMETER = re.compile(r"(\w+_)?(effort|verbosity|type|tier|level)|think|reasoning_format")
_FOLDERS = re.compile(r"(?<![^\s:=])(?:~|\.\.?)?/(?:\S*/)?")

_Record = TypeVar("_Record")


def write_shareable(source: RunFolder, path: Path, machine: str) -> RunFolder:
    """Copy what `source` recorded to the folder `path`. `machine` stands in for the host's name."""
    record = _record(source.record, machine)
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        held = RunFolder(path).record if (path / "run.json").exists() else None
        if not (held and held.get("shareable") and held["run_id"] == record["run_id"]):
            raise UsageError(f"{path} already holds something else. Give --output a new folder.")
    tools = [tool["name"] for tool in record["agent_facts"]["tools"]]
    journal = [_line(line, tools) for line in source.journal]
    ends = (line for line in source.journal if line["type"] == "end")
    texts = {
        "run.json": json.dumps(record, indent=2),
        "journal.jsonl": _text(journal),
        "scores.jsonl": _text(map(_verdict, sound_verdicts(source.scores, ends))),
    }
    if counters := _counters(source):
        texts["counters.jsonl"] = counters
    path.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        replace_file(path / name, partial(Path.write_text, data=text))
    for readings in (source.readings_path(line["recording"]) for line in journal if line["type"] == "recording"):
        if readings.exists():
            replace_file(path / readings.name, partial(shutil.copyfile, readings))
    return RunFolder(path)


def is_recorded(path: Path) -> bool:
    """Whether `path` is a file of some run that nothing could rebuild."""
    named = re.fullmatch(
        r"run\.json|(journal|scores|counters|calls)\.jsonl|readings-\d+\.(csv|reasons\.jsonl)", path.name
    )
    return bool(named) and path.with_name("run.json").exists()


def public_names(record: RunRecord) -> dict[str, str]:
    """What a shareable copy calls the agent, model, scorer and dataset."""
    agent, dataset = _unplaced(record["agent"]), record["dataset"]["name"]
    if record["config"].get("agent_command"):
        # A command's variables and arguments may hold a prompt.
        agent = next((Path(word).name for word in shlex.split(record["agent"]) if "=" not in word), "command")
    return {
        "agent": agent,
        "model": _unplaced(record["model"]),
        "scorer": _unplaced(record["scorer"]),
        "dataset": dataset if dataset.startswith("hf:") else Path(dataset).name,
    }


def _record(record: RunRecord, machine: str) -> RunRecord:
    facts, config, dataset = record["agent_facts"], record["config"], record["dataset"]
    names, run_id = public_names(record), record["run_id"]
    if "code" in record:
        record = {**record, "code": _only(record["code"], "commit clean source")}
    if config.get("agent_command"):
        # The run's id is made from the command's first words.
        day, time, *_, suffix = run_id.split("-")
        run_id = f"{day}-{time}-{suffix}"
    agent_facts: SharedAgent = {"tool_protocol": facts["tool_protocol"]} if "tool_protocol" in facts else {}
    if "kind" in facts or config.get("agent_command"):
        agent_facts["kind"] = facts.get("kind", "command")
    agent_facts["tools"] = [{"name": tool["name"]} for tool in facts.get("tools", [])]
    return {
        **_only(record, _RUN),
        "run_id": run_id,
        "shareable": True,
        "agent": names["agent"],
        "model": names["model"],
        "scorer": names["scorer"],
        "dataset": {**_only(dataset, _DATASET), "name": names["dataset"]},
        "config": {
            key: value
            for key, value in config.items()
            if isinstance(value, int | float | None) or key in _WORDED_SETTINGS
        }
        | {key: _without_text(config[key]) for key in config.keys() & {"model_params"}},
        "agent_facts": agent_facts,
        "server": _only(record["server"], _SERVER),
        "sensors": _sensors(record["sensors"]),
        "hardware": {**_only(record["hardware"], _HARDWARE), "machine": machine},
    }


def _without_text(value: object, name: str = "") -> object:
    if isinstance(value, dict):
        return {key: _without_text(own, key) for key, own in value.items()}
    if isinstance(value, list):
        return [_without_text(own) for own in value]
    return _WITHHELD if isinstance(value, str) and not _WORDED_PARAMETER.fullmatch(name) else value


def _line(line: JournalLine, tools: Collection[str]) -> JournalLine:
    if line["type"] == "recording":
        return {**_only(line, _LINE), "sensors": _sensors(line["sensors"])}
    if line["type"] == "end":
        events = _events(line["events"], tools)
        flags = list(dict.fromkeys(line["flags"] + ["key_hidden"] * holds_hidden(line)))
        return {**_only(line, _LINE), "flags": flags, "error": line["error"] and _WITHHELD, "events": events}
    return _only(line, _LINE)


def _events(events: list[EventRecord], tools: Collection[str]) -> list[EventRecord]:
    # A model can write anything in the place of a tool's name, but such a call fails.
    failed = {facts.get("tool") for _, _, facts in events if "error" in facts}.difference(tools)
    kept = []
    for kind, unix, facts in events:
        words: dict[str, object] = {"model": _unplaced(str(facts["model"]))} if "model" in facts else {}
        words |= {"tool": _WITHHELD if facts["tool"] in failed else facts["tool"]} if "tool" in facts else {}
        words |= {"error": facts["error"] and _WITHHELD} if "error" in facts else {}
        words |= {"cut_off": is_cut_off(facts)} if kind == "lm_inference_end" and "error" in facts else {}
        kept.append((kind, unix, _only(facts, _EVENT) | words))
    return kept


def _verdict(line: ScoreLine) -> ScoreLine:
    return {
        **_only(line, _VERDICT),
        "scorer": _unplaced(line["scorer"]),
        # None says that no answer could be taken from the reply.
        "answer": None if line["answer"] is None else "",
        "error": line["error"] and _WITHHELD,
    }


def _counters(source: RunFolder) -> str:
    try:
        return _text(_only(line, _COUNTER) for line in source.counters)
    except UsageError:
        # A line without counts, so that the copy warns of the damage as the original does.
        return "{}\n"


def _sensors(sensors: SensorFacts | SharedSensors) -> SharedSensors:
    sensors = without_meterless(sensors)
    notes = sensor_notes(sensors["warnings"], sensors.get("warning_records", []))
    return {
        "devices": [_only(device, _DEVICE) for device in sensors["devices"]],
        **warned(Note(note.code, *_SENSOR_WORDS) for note in notes),
    }


def _text(lines: Iterable[object]) -> str:
    return "".join(json.dumps(line) + "\n" for line in lines)


def _only(record: _Record, names: str) -> _Record:
    """`record` with no keys but these. The caller adds what else its type requires."""
    fields: Any = record
    kept: Any = {name: fields[name] for name in names.split() if name in fields}
    return kept


def _unplaced(name: str) -> str:
    """`name` without the folders of any path in it."""
    return _FOLDERS.sub("", name)
