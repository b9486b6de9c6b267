"""The types in ipw/_records, against what is really written and against the manual."""

import json
import re
import shutil
import typing
from pathlib import Path

import pytest
from pydantic import ValidationError

import ipw
from ipw._records import calls, lines, questions, rows, run, sensors, shared, verification
from ipw._records.comparison import ComparisonRecord
from ipw._records.meter import Diagnosis, MeterSummary
from ipw._records.summary import Summary
from ipw.store import _shareable
from tests.support.files import ROOT, read_jsonl, write_jsonl
from tests.support.records import check
from tests.support.trials import judged, made_up

FORMAT_1 = Path(__file__).with_name("format-1")
LOGS = {"journal": lines.JournalLine, "scores": lines.ScoreLine, "counters": lines.CounterLine}
# The types whose keys stand under each heading of docs/format.md.
SECTIONS = {
    "run.json": [run.RunRecord],
    "dataset": [questions.DatasetFacts],
    "agent_facts": [calls.AgentFacts, shared.SharedAgent],
    "server": [run.ServerFacts],
    "requests": [run.RequestFacts],
    "code": [run.CodeFacts],
    "price": [run.PriceFacts],
    "hardware": [run.Hardware],
    "sensors": [sensors.SensorFacts, shared.SharedSensors],
    "verification": [verification.Verification],
    **{typing.get_args(line.__annotations__["type"])[0]: [line] for line in typing.get_args(lines.JournalLine)},
    "Scores": [lines.ScoreLine],
    "Counters": [lines.CounterLine],
}


def without_devices(record, summary):
    """Each device has a key of its own, which no type can name."""
    own = {f"{device['id']}_joules" for device in summary["energy_basis"]} - {"cpu_joules"}
    return {key: value for key, value in record.items() if key not in own}


def check_folder(path, main):
    check(run.RunRecord, json.loads((path / "run.json").read_text()))
    for log in path.glob("*.jsonl"):
        check(list[LOGS[log.stem]], read_jsonl(log))
    summary = ipw.load(path).summary
    check(Summary, summary)
    for story in json.loads(main("report", path, "--query", 1, "--json").stdout):
        check(rows.Story, without_devices(story, summary))


def share(path, main):
    assert main("export", path, "--format", "share", "--output", "copy", "--carbon-intensity", 400).returncode == 0
    return Path("copy")


@pytest.mark.slow
def test_a_real_run_its_copy_and_their_comparison_fit_the_types(run, server, main):
    server.pages["/metrics"] = "vllm:prompt_tokens_total 1\nvllm:generation_tokens_total 1\n"
    path = run(max_queries=3, repeats=2, idle_seconds=0.05).path
    copy = share(path, main)
    for folder in (path, copy):
        assert {log.stem for log in folder.glob("*.jsonl")} == set(LOGS)
        check_folder(folder, main)
    check(Summary, json.loads((copy / "summary.json").read_text()))
    check(ComparisonRecord, ipw.compare([path, copy, FORMAT_1]).to_dict())


def test_the_format_1_folder_and_its_copy_fit_the_types(main):
    check_folder(FORMAT_1, main)
    check_folder(share(FORMAT_1, main), main)


@pytest.mark.slow
def test_meter_doctor_and_verify_fit_the_types(main):
    with ipw.Meter(sensors="estimate") as meter:
        pass
    check(MeterSummary, meter.summary)
    check(Diagnosis, found := json.loads(main("doctor", "--sensors", "estimate", "--json").stdout))
    check(verification.VerifyResult, judged(*made_up())[0])
    assert "cpu_estimated" in {own["code"] for own in meter.summary["warning_records"]}
    assert [own["code"] for own in found["warning_records"]] == ["cpu_estimated"]


@pytest.mark.parametrize(
    "wrong", [{"start_unix": 1.0}, {"start_unix": 1.0, "end_unix": "2"}, {"end_unix": 2.0, "x": 0}]
)
def test_the_check_refuses_what_does_not_fit(wrong):
    with pytest.raises(ValidationError):
        check(lines.JournalLine, {"type": "idle", "start_unix": 1.0} | wrong)


def keys_of(kind, *, top=True):
    """Its keys, and those of the records inside it that have no heading of their own."""
    if not typing.is_typeddict(kind):
        return {key for part in typing.get_args(kind) for key in keys_of(part, top=False)}
    if not top and any(kind in kinds for kinds in SECTIONS.values()):
        return set()
    return {key for name, part in kind.__annotations__.items() for key in (name, *keys_of(part, top=False))}


def test_the_manual_names_every_recorded_key_and_no_other():
    named = {}
    for section in re.split(r"(?m)^#+ ", (ROOT / "docs/format.md").read_text()):
        if "\n| Key" in section:
            first_cells = " ".join(re.findall(r"(?m)^\| ([^|]*)", section))
            named[section.partition("\n")[0]] = set(re.findall(r"`(\w+)`", first_cells))
    assert named == {heading: set().union(*map(keys_of, kinds)) for heading, kinds in SECTIONS.items()}


@pytest.mark.parametrize(
    ("names", "kinds"),
    [
        (_shareable._LINE, typing.get_args(lines.JournalLine)),
        (_shareable._VERDICT, [lines.ScoreLine]),
        (_shareable._COUNTER, [lines.CounterLine]),
        (_shareable._RUN, [run.RunRecord]),
        (_shareable._DATASET, [questions.DatasetFacts]),
        (_shareable._SERVER, [run.ServerFacts]),
        (_shareable._HARDWARE, [run.Hardware]),
        (_shareable._DEVICE, [sensors.DeviceRecord]),
    ],
    ids=range(8),
)
def test_a_shareable_copy_asks_only_for_keys_that_exist(names, kinds):
    assert set(names.split()) <= {key for kind in kinds for key in kind.__annotations__}


def test_a_new_key_stays_out_of_a_shareable_copy(main):
    path, new = Path(shutil.copytree(FORMAT_1, "run")), {"new": "PRIVATE"}
    record = json.loads((path / "run.json").read_text()) | new
    for part in ("dataset", "agent_facts", "server", "hardware", "sensors"):
        record[part] |= new
    record["sensors"]["devices"][0] |= new
    (path / "run.json").write_text(json.dumps(record))
    for log in path.glob("*.jsonl"):
        write_jsonl(log, [line | new for line in read_jsonl(log)])
    assert not any(b"PRIVATE" in file.read_bytes() for file in share(path, main).iterdir())
