"""AMD GPUs, through ROCm's amdsmi."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from ipw._extras import how_to_install
from ipw.errors import UsageError
from ipw.telemetry.sensors._channel import Channel, Device, UnavailableError, UnreadError

# A field that a card lacks is "N/A", or all ones in 16 bits or more.
_ABSENT = 0xFFFF
# An APU's power is that of the whole chip. Its graphics version tells it, or its name where ROCm gives no version.
_APU_VERSION = re.compile(r"gfx(90[29c]|1013|103[3567]|1103|115\d)")
_APU_NAME = re.compile(r"Ryzen|Radeon(\(TM\))? (\d{3}M|8\d{3}S|(Vega \d+ )?Graphics)")


def find(gpus: Sequence[str] | None = None) -> list[Channel]:
    """AMD GPUs: the energy counter, else integrated power. Not yet run on the hardware."""
    smi = _library()
    try:
        smi.amdsmi_init()
        found = [_Gpu(smi, handle) for handle in smi.amdsmi_get_processor_handles()]
    except smi.AmdSmiException as error:
        cause = " ".join(str(error).split())
        raise UnavailableError(f"No AMD GPU can be read ({cause}).", "Check that amd-smi works.") from error
    if not found:
        raise UnavailableError("ROCm shows no AMD GPU.", "Docker needs --device /dev/kfd --device /dev/dri.")
    chosen = _named(gpus, found) if gpus else _visible(found)
    boards = [0]
    for index, gpu in enumerate(found[1:], 1):
        boards.append(boards[-1] if gpu.is_part_of_previous(index) else index)
    left_out = {board for index, board in enumerate(boards) if index not in chosen}
    return [found[board].channel(board, board in left_out) for board in sorted({boards[index] for index in chosen})]


def _library() -> Any:
    present: Literal["gpu"] | None = "gpu" if Path("/dev/kfd").exists() else None
    try:
        with contextlib.redirect_stdout(None):
            import amdsmi
    except ImportError as error:
        raise UnreadError("AMD GPUs need ROCm, and an extra.", how_to_install("amd"), present) from error
    except (KeyError, OSError, AttributeError) as error:
        # Without ROCm's library the import raises KeyError, and with an older one AttributeError.
        raise UnreadError(
            "amdsmi finds no ROCm that fits it.",
            "For an AMD GPU, set ROCM_PATH and install the amdsmi of that version.",
            present,
        ) from error
    return amdsmi


class _Gpu:
    """What amd-smi lists as one GPU: a board, a die or a partition."""

    def __init__(self, smi: Any, handle: Any) -> None:
        self._smi, self._handle = smi, handle
        self.name = _or(lambda: smi.amdsmi_get_gpu_asic_info(handle)["market_name"], "AMD GPU")
        self.uuid = _or(lambda: smi.amdsmi_get_gpu_device_uuid(handle), None)
        self.hip_id = _or(lambda: smi.amdsmi_get_gpu_enumeration_info(handle)["hip_id"], _ABSENT)
        self.hip_uuid = _or(lambda: smi.amdsmi_get_gpu_enumeration_info(handle)["hip_uuid"], None)

    def is_apu(self) -> bool:
        version = _or(lambda: self._smi.amdsmi_get_gpu_asic_info(self._handle)["target_graphics_version"], "")
        known = re.fullmatch(r"gfx\w{3,5}", version)
        return "MI300A" in self.name or bool(_APU_VERSION.match(version) if known else _APU_NAME.search(self.name))

    def is_called(self, name: str) -> bool:
        return any(uuid.lower().startswith(name.lower()) for uuid in (self.uuid, self.hip_uuid) if uuid)

    def is_part_of_previous(self, index: int) -> bool:
        """A board's first partition, and the even die of an MI250, report for the whole board."""
        partition = _or(lambda: self._smi.amdsmi_get_gpu_kfd_info(self._handle)["current_partition_id"], 0)
        return partition > 0 or ("MI250" in self.name and index % 2 == 1 and not _or(self._watts, 0))

    def channel(self, index: int, shared: bool) -> Channel:
        smi, gpu = self._smi, self._handle
        reads = {
            "joules": self._joules,
            "watts": self._watts,
            "utilization": lambda: smi.amdsmi_get_gpu_activity(gpu)["gfx_activity"] / 100,
            "memory_bytes": lambda: smi.amdsmi_get_gpu_memory_usage(gpu, smi.AmdSmiMemoryType.VRAM),
            "temperature_c": lambda: smi.amdsmi_get_temp_metric(
                gpu, smi.AmdSmiTemperatureType.HOTSPOT, smi.AmdSmiTemperatureMetric.CURRENT
            ),
        }
        name = self.name.strip() or "AMD GPU"
        device = Device(
            id=f"amdgpu{index}",
            kind="gpu",
            source="counter",
            name=name,
            uuid=self.uuid,
            shared=shared,
            includes_cpu=self.is_apu(),
        )
        return Channel(device, reads)

    def _joules(self) -> float:
        count = self._smi.amdsmi_get_energy_count(self._handle)
        # The count was called `power` before ROCm 6.2.1. The resolution is in microjoules.
        return count.get("energy_accumulator", count.get("power")) * count["counter_resolution"] / 1e6

    def _watts(self) -> float:
        power = self._smi.amdsmi_get_power_info(self._handle)
        given = (power.get(field) for field in ("current_socket_power", "average_socket_power"))
        for watts in given:
            if isinstance(watts, int) and 0 < watts < _ABSENT:
                return watts
        raise ValueError("the card reports no power")


def _or(read: Callable[[], Any], default: Any) -> Any:
    """Cards and ROCm's versions differ in the calls and fields that they have."""
    try:
        value = read()
    except Exception:
        return default
    return default if value == "N/A" else value


def _index(name: str, among: list[int], gpus: list[_Gpu]) -> int | None:
    if name.isdecimal() and int(name) < len(among):
        return among[int(name)]
    matches = [index for index in among if len(name) > 4 and gpus[index].is_called(name)]
    return matches[0] if len(matches) == 1 else None


def _named(names: Sequence[str], gpus: list[_Gpu]) -> list[int]:
    chosen = []
    for name in names:
        if (index := _index(name, list(range(len(gpus))), gpus)) is None:
            raise UsageError(
                f"--gpus {name!r} is not one of the {len(gpus)} GPUs here. Give an index or UUID from amd-smi list."
            )
        chosen.append(index)
    return chosen


def _visible(gpus: list[_Gpu]) -> list[int]:
    """The GPUs that HIP would use. It numbers them in its own order, and counts among those that ROCr leaves it."""
    visible = sorted(range(len(gpus)), key=lambda index: gpus[index].hip_id)
    hip = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
    for variable in filter(os.environ.__contains__, ("ROCR_VISIBLE_DEVICES", hip)):
        among, visible = visible, []
        for name in os.environ[variable].split(","):
            if (index := _index(name.strip(), among, gpus)) is None:
                break
            visible.append(index)
        if not visible:
            cause = f"{variable}={os.environ[variable]!r} shows no GPU"
            raise UnreadError(f"{cause}.", "Name the server's GPUs with --gpus.", "gpu")
    return visible
