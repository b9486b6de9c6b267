"""Readings and spans in, joules out. Pure NumPy, with no input or output."""

from typing import TYPE_CHECKING

from ipw._offers import on_first_use

if TYPE_CHECKING:
    from ipw.energy._arrays import robust_fit, running
    from ipw.energy._curve import AVERAGE_SECONDS, Curve, Readings, between, curve_of, least_run_seconds, without
    from ipw.energy._device import MOST_MISMATCH, Device, Gap, counted, model_devices
    from ipw.energy._ledger import RESOLVING_STEPS, Account, Ledger, Rows, attribute
    from ipw.energy._phases import slots_of
    from ipw.energy._rest import baseline_watts, is_above, quiet_watts
    from ipw.energy._skew import skew_at
    from ipw.energy._slow import is_slow
    from ipw.energy._work import Usage, Work
else:
    __getattr__, __dir__ = on_first_use(__name__)
