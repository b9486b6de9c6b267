"""The GPU under test: its load, NVML's four ways to read it, and a log of both."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pynvml

from ipw._child import Child
from ipw.errors import IpwError
from ipw.telemetry._clock import ANCHOR_SECONDS, now

# In joules for the counter, and in watts for the others.
CALLS = ("counter", "power", "instant", "samples")
_POWER_INSTANT = 186
# The members of NVML's union of values, by its number for their type.
_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal")


class Bench:
    """`worker` is the module that holds the model. Whatever is read or loaded is logged under the name in `step`."""

    def __init__(self, worker: str) -> None:
        self.step, self._module = "start", worker
        self.readings: list[tuple[str, str, float, float, float]] = []
        self.loads: list[tuple[str, float, float]] = []
        self.worker: Child | None = None
        self._newest_sample = 0

    def open(self) -> None:
        """Start the worker, unless it runs, and find its GPU in NVML."""
        if self.worker:
            return
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            raise IpwError(f"No NVIDIA GPU can be read ({error}). Check that nvidia-smi works.") from error
        search_path = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
        self.worker = Child("The model's process", self._module)
        self.model: dict[str, Any] = self.worker.ask({})
        self.index = _index_of(self.model.pop("uuid"))
        self._gpu = pynvml.nvmlDeviceGetHandleByIndex(self.index)

    def close(self) -> None:
        """End the worker, whatever it is doing."""
        if worker := self.worker:
            self.worker = None
            worker.process.kill()
            worker.close()

    def facts(self) -> dict[str, Any]:
        """What the driver says of the GPU, where it does."""
        questions = {
            "gpu": lambda: pynvml.nvmlDeviceGetName(self._gpu),
            "driver": pynvml.nvmlSystemGetDriverVersion,
            "power_limit_watts": lambda: pynvml.nvmlDeviceGetEnforcedPowerLimit(self._gpu) / 1000,
            "processes": lambda: len(pynvml.nvmlDeviceGetComputeRunningProcesses(self._gpu)),
        }
        facts = dict.fromkeys(questions)
        for name, ask in questions.items():
            with contextlib.suppress(pynvml.NVMLError):
                facts[name] = ask()
        return facts | {"nvml_index": self.index} | {name: own for name, own in self.model.items() if name != "url"}

    def read(self, call: str) -> float | None:
        """Make one of CALLS, and log it. None if it is not supported, or if there is no new sample."""
        start, value = now(), None
        with contextlib.suppress(pynvml.NVMLError):
            value = self._milli(call) / 1000
        end = now()
        if value is not None:
            self.readings.append((self.step, call, end, end - start, value))
        return value

    def _milli(self, call: str) -> float:
        if call == "counter":
            return pynvml.nvmlDeviceGetTotalEnergyConsumption(self._gpu)
        if call == "power":
            return pynvml.nvmlDeviceGetPowerUsage(self._gpu)
        if call == "instant":
            (field,) = pynvml.nvmlDeviceGetFieldValues(self._gpu, [_POWER_INSTANT])
            if field.nvmlReturn:
                raise pynvml.NVMLError(field.nvmlReturn)
            return getattr(field.value, _MEMBERS[field.valueType])
        kind, samples = pynvml.nvmlDeviceGetSamples(self._gpu, pynvml.NVML_TOTAL_POWER_SAMPLES, self._newest_sample)
        new = {
            s.timeStamp: getattr(s.sampleValue, _MEMBERS[kind]) for s in samples if s.timeStamp > self._newest_sample
        }
        if not new:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        self.readings += [(self.step, "sample", stamp / 1e6, 0, new[stamp] / 1000) for stamp in sorted(new)]
        self._newest_sample = max(new)
        return new[self._newest_sample]

    def rewind(self) -> None:
        """Have the next call for samples give the driver's whole buffer."""
        self._newest_sample = 0

    def logged(self, call: str, since: int = 0) -> np.ndarray:
        """The times, costs and values of this step's reads, from the row `since` on. `sample` is the driver's rows."""
        return np.reshape([row[2:] for row in self.readings[since:] if row[:2] == (self.step, call)], (-1, 3)).T

    def poll(self, calls: list[str], rate: float, seconds: float) -> int:
        """Make the calls `rate` times a second, or as often as they allow, for `seconds`. Gives how often."""
        start, count = now(), 0
        while rate and (due := start + (count + 0.5) / rate) < start + seconds > now():
            time.sleep(max(due - now(), 0))
            for call in calls:
                self.read(call)
            count += 1
        time.sleep(max(start + seconds - now(), 0))
        return count

    @contextlib.contextmanager
    def loaded(self, plan: list[tuple[float, float]]) -> Iterator[None]:
        """While the block runs, the GPU rests and works in turn for these seconds. Then `loads` has the real times."""
        worker, step, errors = self.worker, self.step, []

        def load() -> None:
            try:
                self.loads += [(step, *np.add(own, ANCHOR_SECONDS)) for own in worker.ask({"load": plan})["loaded"]]
            except (IpwError, ValueError) as error:
                errors.append(error)

        (thread := threading.Thread(target=load, daemon=True)).start()
        yield
        thread.join()
        if errors:
            raise errors[0]


def _index_of(uuid: str) -> int:
    """CUDA numbers the GPUs that it shows, fastest first, and NVML all of them, by bus. Only the UUID is common."""
    count = pynvml.nvmlDeviceGetCount()
    for index in range(count):
        with contextlib.suppress(pynvml.NVMLError):
            known = pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(index))
            if count == 1 or known.removeprefix("GPU-") == uuid.removeprefix("GPU-"):
                return index
    raise IpwError(
        f"None of NVML's {count} GPUs is the one that PyTorch uses. Use a whole GPU, and PyTorch 2.5 or newer."
    )
