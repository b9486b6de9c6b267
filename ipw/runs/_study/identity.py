"""Which run folder is a cell's: one that measured the same thing, on the questions as they are now."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ipw._records.calls import ToolFacts
from ipw._records.run import count_of
from ipw._records.study import CellRecord
from ipw._settings import RunConfig
from ipw.errors import IpwError
from ipw.runs._provenance import settings_of, stored
from ipw.runs._resume import counts_of
from ipw.runs._study.found import Found
from ipw.runs._study.plan import Cell, Plan
from ipw.store import RunFolder, cell_path, cell_record, current_cells, runs_in, write_cell_record

_WITHOUT_EFFECT = ("output_dir", "verbose", "max_cost", "wait_for_server")
# A run can follow a change in these, so they are no part of a cell's identity. `_misfit` says how far it can.
AMENDABLE = ("repeats", "scorer", "judge_model", "judge_base_url")
# `go_on` follows a change in the last.
_FOLLOWED = (*AMENDABLE, "max_queries")


@dataclass(frozen=True, slots=True)
class Placed:
    """A cell and its folder, which may not exist yet. `afresh` says why an earlier run of it does not count."""

    cell: Cell
    found: Found
    path: Path
    afresh: str | None = None

    @property
    def record(self) -> CellRecord:
        """Its cell.json, once its scorer has judged it."""
        return {
            "identity": identity_of(self.cell),
            "files": self.found.files,
            "scorer_source": self.found.scorer_source,
        }


def identity_of(cell: Cell, max_queries: int | None = None) -> str:
    """A hash of what the cell measures. To spell a default out changes nothing. Older ones cover `max_queries`."""
    config = cell.config
    names = [field.name for field in dataclasses.fields(RunConfig) if getattr(config, field.name) != field.default]
    settings = {name: getattr(config, name) for name in names if name not in _FOLLOWED}
    return _hash(cell, settings | ({"max_queries": max_queries} if max_queries else {}))


def place(plan: Plan, found: list[Found]) -> dict[str, Placed]:
    """Each cell by its label. No two get one folder, and nothing is written."""
    runs, before = {run.path.name: run for run in runs_in(plan.path)}, {}
    with contextlib.suppress(IpwError):
        before = {listed["label"]: listed["folder"] for listed in current_cells(plan.path)}
    identities = {name: (cell_record(run.path) or {"identity": name[-8:]})["identity"] for name, run in runs.items()}
    claims, reasons = [], {}
    limits = {run.record["config"]["max_queries"] for run in runs.values()}
    for cell, own in zip(plan.cells, found, strict=True):
        its, last = {identity_of(cell, limit) for limit in {None, *limits}}, before.get(cell.label)
        for name, run in runs.items():
            is_named = name == last or re.fullmatch(rf"{re.escape(_words(cell))}(~\d+)?", name[:-9])
            if identities[name] in its or (is_named and identities[name] in _older_identities(cell, run)):
                if misfit := _misfit(cell, own, run):
                    if name == last or cell.label not in reasons:
                        reasons[cell.label] = misfit
                else:
                    lacking, repeats = own.questions - count_of(run.record), run.record["config"]["repeats"]
                    claims.append((lacking, name != last, not is_named, -repeats, name, cell.label))
        if last in runs and identities[last] not in its:
            reasons.setdefault(cell.label, f"its {_changed_settings(cell, runs[last])} changed")
    # A cell keeps its folder, unless another has more of its questions. A renamed one gets what no other wants.
    names: dict[str, str] = {}
    for *_, name, label in sorted(claims):
        if label not in names and name not in names.values():
            names[label] = name
            reasons.pop(label, None)
    for cell in plan.cells:
        if cell.label not in names:
            free = (name for name in _folder_names(cell) if name not in runs and name not in names.values())
            names[cell.label] = next(free)
    return {
        cell.label: Placed(cell, own, cell_path(plan.path, names[cell.label]), reasons.get(cell.label))
        for cell, own in zip(plan.cells, found, strict=True)
    }


def claim(placed: Placed) -> None:
    """Give the folder the cell's identity. Once its record is amended, an older one could not be told from that."""
    if placed.path.is_dir():
        kept = cell_record(placed.path)
        own: CellRecord = {**(kept or {**placed.record, "scorer_source": None}), "identity": identity_of(placed.cell)}
        if own != kept:
            write_cell_record(placed.path, own)


def _misfit(cell: Cell, found: Found, run: RunFolder) -> str | None:
    """Why a run with the cell's settings cannot become the cell's."""
    if count_of(run.record) > found.questions:
        return f"its run has more questions than the {found.questions} that it now asks for"
    if run.record["dataset"]["fingerprint"] != found.fingerprints.get(counts_of(run.record)):
        return f"the questions of {cell.config.dataset}, their answers or their attachments have changed"
    for tool in run.record["agent_facts"].get("tools", []):
        then = cast(ToolFacts, tool)["settings"].get("fingerprint")
        if then and then != found.documents.get(tool["name"], then):
            return f"the documents of {tool['name']} have changed"
    for name, then in kept["files"].items() if (kept := cell_record(run.path)) else ():
        if then != found.files.get(name, then):
            return f"the file {name} has changed"
    # A damaged journal is reported when the cell runs.
    with contextlib.suppress(IpwError):
        repeats = cell.config.repeats
        if run.record["config"]["repeats"] > repeats and any(
            line["type"] == "end" and line["repeat"] >= repeats for line in run.journal
        ):
            return f"its run has more passes than the {repeats} that it now asks for"
    return None


def _changed_settings(cell: Cell, run: RunFolder) -> str:
    now, then = stored(settings_of(cell.config)), run.record["config"]
    # A run records the temperature and the cap that it came to use, also where none was set.
    unset = [name for name in ("temperature", "max_tokens") if now[name] is None]
    names = [
        name for name in now.keys() - {*_WITHOUT_EFFECT, *_FOLLOWED, *unset} if now[name] != then.get(name, now[name])
    ]
    return " and ".join(sorted(names)) or "settings"


def _older_identities(cell: Cell, run: RunFolder) -> Iterator[str]:
    """An older study hashed the settings that its file spelled out, the amendable ones among them."""
    fixed = {name: value for name, value in cell.settings.items() if name not in _FOLLOWED}
    for count in range(len(_FOLLOWED) + 1):
        for names in itertools.combinations(_FOLLOWED, count):
            yield _hash(cell, fixed | {name: run.record["config"].get(name) for name in names})


def _hash(cell: Cell, settings: dict[str, Any]) -> str:
    measured = {name: value for name, value in settings.items() if name not in _WITHOUT_EFFECT}
    text = json.dumps(stored([measured, cell.server and cell.server.command]), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _words(cell: Cell) -> str:
    return re.sub(r"[^\w.]+", "-", "-".join(cell.axes.values()))[:60].strip("-.")


def _folder_names(cell: Cell) -> Iterator[str]:
    for number in itertools.count(1):
        yield f"{_words(cell)}{f'~{number}' * (number > 1)}-{identity_of(cell)}"
