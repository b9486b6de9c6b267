"""Whether the metered GPUs took any part in the model's calls."""

from collections.abc import Iterator

import numpy as np

from ipw._records.note import Note
from ipw.analysis._figures import listed
from ipw.analysis._metering import Metered, Sensed
from ipw.energy import RESOLVING_STEPS, Device, Work, is_above, model_devices, quiet_watts

# Fewer seconds of calls say too little, since power and utilization can be a second late.
_LEAST_SECONDS = 2.0
# A GPU is at work from this utilization, or from this much more than in its baseline.
_BUSY, _BUSIER = 0.3, 0.03


def wrong_gpu(sensed: Sensed, work: Work, metered: Metered) -> Iterator[Note]:
    """A warning if each measured GPU is seen to have rested through the calls of one recording."""
    gpus = [device for device in model_devices(metered.device_joules) if device.kind == "gpu"]
    watts = [_watts_if_resting(device, sensed, work, metered) for device in gpus]
    if gpus and not np.isnan(watts).any():
        yield Note(
            "wrong_gpu",
            f"The model does not seem to run on {listed([device.id for device in gpus])}: the {sum(watts):.0f} W drawn "
            "during its calls are no more than at rest, so these GPU joules are not the model's.",
            "Name the server's GPUs with --gpus. If it runs on the CPU, leave the GPU's sensor out of --sensors; "
            "if it passes calls on to another machine, add --meter or --energy-scope client.",
        )


def _watts_if_resting(device: Device, sensed: Sensed, work: Work, metered: Metered) -> float:
    """Its watts during the calls, or NaN if it worked or that cannot be told."""
    curve, rows = sensed.curves[device], metered.ledger.accounts[device].spans
    calls = work.span_is_lm & ~np.isnan(rows.joules)
    seconds = rows.seconds[calls].sum()
    if device.source == "estimate" or seconds < max(_LEAST_SECONDS, RESOLVING_STEPS * curve.step_seconds):
        return np.nan
    watts, idle = float(rows.joules[calls].sum() / seconds), sensed.idle_watts[device]
    quiet = quiet_watts(curve, -np.inf)
    rest = quiet if np.isnan(idle) or is_above(idle, quiet) else idle
    unix, shares = sensed.utilization[device]
    begun, ended = (np.searchsorted(np.sort(own[calls]), unix) for own in (work.span_start, work.span_end))
    during, before = shares[begun > ended], shares[unix < work.query_start.min()][-2:]
    if len(during):
        worked = during.mean() > min(_BUSY, _BUSIER + min(before, default=0) * (not np.isnan(idle)))
    else:
        # Without a baseline, a GPU that never paused looks as flat as one that never worked.
        worked = np.isnan(idle)
    return np.nan if worked or np.isnan(rest) or is_above(watts, rest) else watts
