import ast
import fnmatch
import json
import re
from pathlib import Path

import pytest

import ipw
from tests.support.docs import run_examples
from tests.support.files import ROOT, read_jsonl, write_jsonl
from tests.support.recorded import ESTIMATE, GPU, recorded

MANUAL = (ROOT / "docs/warnings.md").read_text()
FLAGS = re.findall(r"(?m)^\| `(\w+)`", MANUAL.partition("## Flags")[2].partition("\n## ")[0])


def codes_in(file):
    """The codes of the file's notes. An f-string gives a pattern.

    Where a code comes from a variable, each snake_case string of the file that is no key is taken for one.
    """
    nodes = list(ast.walk(ast.parse(file.read_text())))
    for call in (node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "Note"):
        for code in [*call.args[:1], *(own.value for own in call.keywords if own.arg == "code")]:
            if isinstance(code, ast.Constant):
                yield code.value
            elif isinstance(code, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "*" for part in code.values)
            elif "note.code" not in ast.unparse(code):
                keys = [key for node in nodes for key in [*getattr(node, "keys", ()), getattr(node, "slice", None)]]
                texts = (str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in keys)
                yield from (text for text in texts if re.fullmatch(r"[a-z]+(_[a-z]+)+", text))


def codes_of(warned):
    records = warned["warning_records"]
    assert all(own["cause"] and own["remedy"] for own in records)
    assert warned["warnings"] == [f"{own['cause']} {own['remedy']}" for own in records]
    return [own["code"] for own in records]


def copy_of(path, main):
    assert main("export", path, "--format", "share", "--output", "copy").returncode == 0
    return ipw.load("copy").summary


def test_the_manual_has_one_entry_for_each_code_and_no_other():
    files = [file for file in (ROOT / "ipw").rglob("*.py") if "Note(" in file.read_text()]
    patterns = {code for file in files for code in codes_in(file)}
    entries = re.findall(r"(?m)^\| `([a-z_]+)` \|", MANUAL)
    assert sorted(entries) == sorted({code for own in patterns for code in fnmatch.filter(entries, own) or [own]})


def test_the_manuals_example_runs(capsys):
    recorded([10]).rename("results/RUN")
    run_examples("docs/warnings.md")
    assert "few_questions Too few questions (1) for a narrow interval. Ask 100 or more" in capsys.readouterr().out


def test_a_flag_is_the_code_of_its_warning():
    summary = ipw.load(recorded([10] * len(FLAGS), end=lambda position: {"flags": [FLAGS[position]]})).summary
    assert len(FLAGS) >= 12 and sorted(codes_of(summary)) == sorted([*FLAGS, "few_questions"])


def test_a_comparison_has_each_runs_warnings_without_the_errors_text():
    failure = {"status": "error", "error": "PRIVATE question"}
    path = recorded([10, 20], devices=[GPU, ESTIMATE], end=lambda position: failure if position else {})
    comparison = ipw.compare([path, path])
    summary, row = comparison.runs[0].summary, comparison.rows[0]
    assert codes_of(summary) == codes_of(row) == ["queries_failed", "few_questions", "cpu_estimated"]
    assert row["warning_records"][0]["cause"] == "1 of 2 queries failed; they count as wrong."
    assert "Most often: PRIVATE question. Mend" in summary["warnings"][0]
    assert "PRIVATE" not in json.dumps(comparison.to_dict())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sentence", "records", "code", "shown"),
    [
        ("PRIVATE is off. Turn it on.", None, "sensor_warning", "PRIVATE is off. Turn it on."),
        ("PRIVATE is off.", None, "sensor_warning", "PRIVATE is off. See ipw doctor."),
        ("PRIVATE. Mend it.", [{"code": "off", "cause": "PRIVATE.", "remedy": "Mend it."}], "off", "PRIVATE. Mend it."),
    ],
)
def test_a_sensors_warning_has_a_code_which_alone_is_shared(main, sentence, records, code, shown):
    path = recorded([10])
    start, *rest = read_jsonl(path / "journal.jsonl")
    start["sensors"] |= {"warnings": [sentence]} | ({"warning_records": records} if records else {})
    write_jsonl(path / "journal.jsonl", [start, *rest])
    summary = ipw.load(path).summary
    assert summary["warnings"][-1] == shown
    assert codes_of(summary) == codes_of(copy_of(path, main)) == ["few_questions", code]
    assert not any(b"PRIVATE" in file.read_bytes() for file in Path("copy").iterdir())


@pytest.mark.slow
def test_damaged_counters_do_not_stop_a_shareable_copy_which_warns_too(main):
    path = recorded([10])
    (path / "counters.jsonl").write_text("PRIVATE, and no JSON\n")
    assert codes_of(copy_of(path, main)) == ["few_questions", "counters_damaged"]
    assert "PRIVATE" not in Path("copy/counters.jsonl").read_text()


def test_a_devices_name_is_not_taken_for_a_note_on_a_stream():
    path = recorded([10, 10], devices=[GPU, GPU | {"id": "upstream"}])
    readings = path / "readings-0.csv"
    readings.write_text("".join(line for line in readings.read_text().splitlines(True) if "upstream" not in line))
    results = ipw.load(path)
    assert results.spans.energy_note.str.contains("upstream").all()
    assert "readings_missing" in codes_of(results.summary) and "phases_inexact" not in codes_of(results.summary)
