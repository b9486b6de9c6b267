"""What this machine's sensors can tell, found by a short real recording."""

import time

import numpy as np

from ipw._records.meter import Diagnosis, ExaminedDevice
from ipw._records.note import warned
from ipw._settings.energy import EnergySettings
from ipw.analysis import plain, source_of
from ipw.energy import AVERAGE_SECONDS, RESOLVING_STEPS, counted, is_slow, least_run_seconds
from ipw.runs._recorder import without_a_folder
from ipw.telemetry import Sampler

_SECONDS = 1.0
_OF_THE_SUM = ("includes_cpu", "meter_repeats", "model_not_metered", "one_die", "sensors_overlap")


def examine(settings: EnergySettings) -> Diagnosis:
    """The devices that a run would meter, the sensors that it could not, and warnings."""
    with without_a_folder(sampler := Sampler(settings)) as recording:
        with recording:
            time.sleep(_SECONDS)
        sensed = recording.sensed()
    devices: list[ExaminedDevice] = []
    for record, (device, curve) in zip(sampler.facts["devices"], sensed.curves.items(), strict=True):
        known = ~np.isnan(curve.joules)
        coarsest = AVERAGE_SECONDS if curve.source == "power" and not is_slow(device) else curve.step_seconds
        found: ExaminedDevice = {
            **record,
            "source": curve.source,
            "clock_error_seconds": device.clock_error_seconds,
            "watts": curve.joules[known].sum() / np.diff(curve.unix)[known].sum() if known.any() else None,
            "step_seconds": curve.step_seconds,
            "resolves_seconds": RESOLVING_STEPS * coarsest if known.any() else None,
            "least_run_seconds": least_run_seconds(curve) if known.any() else None,
            "probe": sampler.facts["probe"][device.id],
        }
        devices.append(found)
    diagnosis: Diagnosis = {
        "energy_source": source_of(counted(sampler.devices)),
        "devices": devices,
        "unavailable": sampler.facts["unavailable"],
        # The sampler's other warnings would repeat what is said of each device and sensor.
        **warned(
            note for note in sensed.warnings if note.code in _OF_THE_SUM or str(note) not in sampler.facts["warnings"]
        ),
    }
    return plain(diagnosis)
