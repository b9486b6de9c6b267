"""What a meter and its clients agree on."""

import hashlib
import os
import platform
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ipw._records.note import Note
from ipw.energy import Device
from ipw.errors import UsageError

PROTOCOL = 1
TOKEN_VARIABLE = "IPW_METER_TOKEN"
MOST_BATCH_BYTES = 1 << 18


@dataclass(frozen=True, slots=True)
class About:
    """The reply to GET /sensors."""

    ipw_meter: int
    # These three stand for the process, the machine, and the kernel that runs on it, without naming them.
    instance: str
    machine: str
    kernel: str
    devices: list[Device]
    probe: dict[str, dict[str, Any]]
    warnings: list[str]
    # Older meters send neither of these. Older clients refuse the kind `machine`, so such devices are apart.
    warning_records: list[Note] = field(default_factory=list)
    machines: list[Device] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Batch:
    """The reply to GET /readings?start=N: the rows from byte `start` to byte `end` of all that the meter has read."""

    instance: str
    # The meter's clock as it replied.
    unix: float
    start: int
    end: int
    more: bool
    rows: str
    # Why reads failed, by the number that the rows give.
    reasons: dict[int, str] = field(default_factory=dict)


def authorization() -> str | None:
    """The header that carries the token, if there is one."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise UsageError(f"{TOKEN_VARIABLE} may hold only printable ASCII. Make one with: openssl rand -hex 16")
    return f"Bearer {token}" if token else None


def machine() -> str:
    """The same after a restart."""
    return _digest(f"{platform.node()} {platform.machine()} {os.cpu_count()}")[:8]


def kernel() -> str:
    """The same in two containers on one host, which see the same CPU, and different in two clones of one image."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    return _digest(boot.read_text() if boot.exists() else f"{platform.node()} {uuid.getnode()}")


def claim_of(kernel: str, device: Device) -> str:
    """Equal for what may be one device, seen twice: a CPU's counter and its estimate are one."""
    return f"{kernel} {device.uuid or device.id}" if device.kind == "gpu" else f"{kernel} {device.kind}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
