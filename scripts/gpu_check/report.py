"""What the check leaves in its folder, but for the verifications' own recordings."""

import csv
import json
from pathlib import Path
from typing import Any

from gpu_check.bench import Bench
from ipw.analysis._figures import figure
from ipw.runs._verify.result import as_text


def write(folder: Path, steps: dict[str, dict[str, Any]], bench: Bench) -> str:
    """Write all that is known so far, and give the report's text."""
    tables = {
        "nvml.csv": [("step", "call", "unix", "cost_seconds", "value")]
        + [(step, call, f"{unix:.6f}", f"{cost:.6f}", value) for step, call, unix, cost, value in bench.readings],
        "load.csv": [("step", "start_unix", "end_unix"), *bench.loads],
    }
    for name, rows in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    # NaN is no JSON.
    plain = json.loads(json.dumps(steps, default=float), parse_constant=lambda _: None)
    (folder / "report.json").write_text(json.dumps(plain, indent=2))
    text = "# ipw on a GPU\n" + "".join(f"\n## {name}\n\n{_section(found)}\n" for name, found in plain.items())
    (folder / "report.md").write_text(text, encoding="utf-8")
    return text


def _section(found: dict[str, Any]) -> str:
    if "checks" in found or "failure" in found:
        return f"```text\n{found.get('failure') or as_text(found)}\n```"
    lines = [f"- {name}: {_cell(value)}" for name, value in found.items() if name != "table"]
    if table := found.get("table"):
        rows = [table[0], ["---"] * len(table[0]), *(map(_cell, row.values()) for row in table)]
        lines += ["", *(f"| {' | '.join(row)} |" for row in rows)]
    return "\n".join(lines).strip()


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return figure(value) if value is None or isinstance(value, float) else str(value)
