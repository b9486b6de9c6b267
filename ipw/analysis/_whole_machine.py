"""Whether a meter that is taken to see a whole machine can be seeing it."""

from collections.abc import Iterator

import numpy as np

from ipw._records.note import Note
from ipw.analysis._figures import listed
from ipw.analysis._metering import Metered, Sensed
from ipw.energy import MOST_MISMATCH, Work


def under_its_devices(sensed: Sensed, work: Work, metered: Metered) -> Iterator[Note]:
    """A warning for each machine whose measured devices drew more than it did, by more than the meters' steps."""
    seconds = work.query_end.max() - work.query_start.min()
    for host in dict.fromkeys(device.host_meter for device in metered.machine_joules):
        walls = {device: own.sum() for device, own in metered.machine_joules.items() if device.host_meter == host}
        parts = {
            device: own.sum()
            for device, own in metered.device_joules.items()
            if device.host_meter == host and device.source != "estimate"
        }
        step = np.max([sensed.curves[device].step_seconds for device in walls | parts])
        whole, inside = sum(walls.values()), sum(parts.values())
        # Each end of the recording may be off by a step.
        if inside * (seconds - 2 * step) > whole * seconds * (1 + MOST_MISMATCH):
            yield Note(
                "machine_under_devices",
                f"{listed([device.id for device in walls])} saw {whole:,.0f} J, and the machine's own devices drew "
                f"{inside:,.0f} J, so machine_joules is too low.",
                "Check the meter's address and channel, and give a --meter for each of the machine's supplies.",
            )
