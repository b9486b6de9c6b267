"""What run.json says of a run: its settings, software and hardware."""

import contextlib
import dataclasses
import importlib.metadata
import json
import pkgutil
import platform
import re
import subprocess
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import psutil
from agno.models.base import Model
from agno.models.openai import OpenAIChat, OpenAIResponses

import ipw
from ipw._names import name_of
from ipw._parts import packages_of
from ipw._records.meterless import without_meterless
from ipw._records.run import Hardware, MachineFacts, RunFacts
from ipw._secrets import environment_keys, masked, scrubbed_json
from ipw._settings import RunConfig
from ipw.agents import agent_name
from ipw.datasets import Questions
from ipw.errors import UsageError
from ipw.models import Connection, describe, dialect_of
from ipw.runs._code import code_of
from ipw.runs._setup import Setup, scope_of
from ipw.runs._verify.kept import kept
from ipw.telemetry import Sampler

# Starts the stored name of an object that cannot be imported again.
OBJECT = "[object "
_PACKAGES = (
    "agno",
    "openai",
    "xllamacpp",
    "nvidia-ml-py",
    "psutil",
    "numpy",
    "pandas",
    "markitdown",
    "pydantic-monty",
    "ddgs",
    "datasets",
)


def record_of(setup: Setup) -> RunFacts:
    """The record, in JSON's types and with no key in it."""
    config, connection = setup.config, setup.connection
    facts = machine_facts(config, connection, setup.sampler)
    record: RunFacts = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "agent": agent_name(config.agent, config.agent_command),
        **facts,
        "dataset": setup.questions.facts,
        "scorer": setup.scorer.name,
        "config": settings_of(config) | {"temperature": connection.temperature, "max_tokens": connection.max_tokens},
        "working_directory": str(Path.cwd()),
        "agent_facts": setup.agent_facts,
        "code": code_of(config),
        "requests": {"api": _api(connection.model), "refused": sorted(dialect_of(connection.model).refused)},
        "price": setup.prices.facts,
        "verification": kept(facts),
        "versions": {
            "ipw": ipw.__version__,
            "python": platform.python_version(),
            **{name: importlib.metadata.version(name) for name in _PACKAGES},
            **outside_packages(config, setup.questions, setup.scorer.name),
        },
    }
    return stored(record)


def refuse_changes(before: RunFacts, now: RunFacts) -> None:
    """Raise unless a run that began as `before` may go on as `now`."""
    for (what, old), new in zip(_identity(before).items(), _identity(now).values(), strict=True):
        if old != new and None not in (old, new):
            raise UsageError(
                f"Cannot resume: the {what} changed from {old} to {new}, so the figures would not be comparable.\n"
                "Resume where and how the run began, or start a new run."
            )


def _identity(record: RunFacts) -> dict[str, str | None]:
    hardware, server = record["hardware"], record["server"]
    devices = [
        f"{device['name']} ({device.get('uuid') or device['id']}, by {device['sensor']})"
        for device in without_meterless(record["sensors"])["devices"]
    ]
    return {
        "hardware": f"{hardware['cpu']} with {hardware['logical_cpus']} logical CPUs",
        "sensors": ", ".join(devices),
        "packages of its parts": outside_versions(record),
        "model": " ".join(str(part) for part in (record["model"], server["model"], server["quantization"]) if part),
        # Unknown after a warm-up that failed.
        "tool protocol": record["agent_facts"].get("tool_protocol"),
    }


def _api(model: Model) -> Literal["chat", "responses"] | None:
    return "chat" if isinstance(model, OpenAIChat) else "responses" if isinstance(model, OpenAIResponses) else None


def outside_versions(record: RunFacts) -> str:
    """The packages that a run's parts are from."""
    own = {"ipw", "python", *_PACKAGES}
    return ", ".join(f"{name} {version}" for name, version in sorted(record["versions"].items()) if name not in own)


def with_packages(versions: dict[str, str], packages: dict[str, str]) -> dict[str, str]:
    """`versions`, once the run's parts are from `packages`. One that it used before keeps the version it had."""
    own = {name: version for name, version in versions.items() if name in ("ipw", "python", *_PACKAGES)}
    return own | {name: versions.get(name, version) for name, version in packages.items()}


def outside_packages(config: RunConfig, questions: Questions, scorer: str) -> dict[str, str]:
    """The version of each installed package that a part is from."""
    tools = questions.dataset.tools if config.tools is None else config.tools
    return packages_of(
        {
            "agent": [config.agent],
            "dataset": [config.dataset],
            "tool": [tool.get("class") if isinstance(tool, Mapping) else tool for tool in tools],
            "scorer": [scorer],
            "sensor": set(config.sensors) - {"auto"},
        }
    )


def machine_facts(config: RunConfig, connection: Connection, sampler: Sampler) -> MachineFacts:
    """The part of the record that says what serves the model, and what meters it."""
    return {
        "model": connection.model.id,
        "energy_scope": scope_of(config, connection),
        "server": {**describe(connection.model), **connection.engine_facts},
        "sensors": sampler.facts,
        "hardware": hardware(),
    }


def settings_of(config: RunConfig) -> dict[str, Any]:
    """Each setting by name."""
    return {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}


def stored(value: Any) -> Any:
    """`value` as a run folder holds it: objects by name, and keys hidden."""
    return json.loads(scrubbed_json(masked(value), environment_keys(), _object_name))


def _object_name(value: Any) -> str:
    """An instance has only its class's name, from which a resumed run would build something else."""
    name = name_of(value)
    with contextlib.suppress(ImportError, AttributeError, ValueError):
        if not name.startswith("__main__:") and pkgutil.resolve_name(name) is value:
            return name
    return f"{OBJECT}{name}]"


def hardware() -> Hardware:
    """This machine."""
    return {
        "host": platform.node(),
        "system": platform.platform(),
        "cpu": _cpu_name() or platform.processor() or platform.machine(),
        "logical_cpus": psutil.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
    }


def _cpu_name() -> str | None:
    """`platform.processor` says only "arm" on any recent Mac, and little on Linux."""
    with contextlib.suppress(OSError):
        if platform.system() == "Darwin":
            line = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.run(line, capture_output=True, text=True, check=False).stdout.strip()
        if named := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return named[1]
    return None
