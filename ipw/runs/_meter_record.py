"""What run.json says of a `Meter`'s run, of which ipw knows little."""

import dataclasses
import platform
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path

import ipw
from ipw._records.note import Note
from ipw._records.run import RunFacts
from ipw._settings import RunConfig
from ipw._settings.energy import EnergySettings
from ipw.runs._meter_queries import SCORER
from ipw.runs._provenance import hardware, settings_of, stored
from ipw.store import RunFolder, check_writable
from ipw.telemetry import Sampler

_UNKNOWN = "unknown"
_SCOPE_ASSUMED = Note(
    "scope_assumed",
    "A Meter cannot tell where the model runs. These figures take it to run on this machine.",
    'If it does, give Meter energy_scope="full". If not, give meter=HOST or energy_scope="client".',
)
_STOPPED = Note("metering_stopped", "The sensors were lost before the block ended.", "Meter the block again.")


def new_folder(
    output_dir: str, settings: EnergySettings, sampler: Sampler, *, name: str, model: str | None, dataset: str
) -> RunFolder:
    """A run folder whose number of queries is open."""
    check_writable(output_dir)
    named = {"agent": name, "model": model, "dataset": dataset, "output_dir": output_dir}
    unset = dict.fromkeys(["temperature", "max_tokens", "seed"])
    facts: RunFacts = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "agent": name,
        "model": model or _UNKNOWN,
        "energy_scope": settings.energy_scope or "full",
        "server": {"software": None, "version": None, "model": None, "quantization": None, "context_tokens": None},
        "sensors": sampler.facts,
        "hardware": hardware(),
        "dataset": {
            "name": dataset,
            "split": None,
            "available": None,
            "count": None,
            "selection": "all",
            "fingerprint": "",
            "warning_records": [] if settings.energy_scope or settings.meter else [_SCOPE_ASSUMED.record()],
        },
        "scorer": SCORER,
        "config": settings_of(RunConfig()) | dataclasses.asdict(settings) | named | unset,
        "working_directory": str(Path.cwd()),
        "agent_facts": {"kind": "meter"},
        "price": None,
        "versions": {"ipw": ipw.__version__, "python": platform.python_version()},
    }
    return RunFolder.create(str(Path(output_dir).expanduser().absolute()), stored(facts))


def complete(folder: RunFolder, models: Collection[str], *, lost_sensors: bool) -> None:
    """Add what is known only at the end."""
    record = folder.record
    if record["config"]["model"] is None:
        record["model"] = " + ".join(sorted(models)) or _UNKNOWN
    if lost_sensors:
        record["dataset"]["warning_records"].append(_STOPPED.record())
    folder.amend(stored(record))
