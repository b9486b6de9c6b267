"""The ledger around any code."""

import contextlib
from typing import Any, Self

import numpy as np
import pandas as pd

from ipw._records.meter import MeteredDevice, MeterSummary, Share
from ipw._records.note import Note, warned
from ipw._settings.energy import EnergySettings
from ipw._settings.field import checked
from ipw.analysis import OF_MODEL_CALLS, Metered, plain, source_of, work_of
from ipw.errors import UsageError
from ipw.runs._recorder import without_a_folder
from ipw.telemetry import EventRecorder, OpenSpan, Sampler, pair_events


class Meter:
    """Meters the block of a `with` statement, and shares its joules among the spans inside it.

    Spans come from `span`, and from the events of `recorder`, which an agent can be given. Keywords are the energy
    settings of `ipw run`, such as `sensors` and `gpus`; there is no idle baseline unless `idle_seconds` asks for one.
    """

    def __init__(self, recorder: EventRecorder | None = None, **settings: Any) -> None:
        self.recorder = EventRecorder() if recorder is None else recorder
        self._settings = checked(EnergySettings, {"idle_seconds": 0} | settings)
        self._open: contextlib.ExitStack | None = None
        self._results: tuple[pd.DataFrame, MeterSummary] | None = None

    def __enter__(self) -> Self:
        if self._open:
            raise UsageError("This meter is already running. Use meter.span(name) inside it.")
        with contextlib.ExitStack() as stack:
            sampler = Sampler(self._settings)
            self._recording = stack.enter_context(without_a_folder(sampler, self._settings.idle_seconds)).__enter__()
            self._open, self._results = stack.pop_all(), None
        return self

    def __exit__(self, *error: object) -> None:
        recording, stack, self._open = self._recording, self._open, None
        assert stack
        with stack:
            recording.__exit__(*error)
            sensed = recording.sensed()
        start_unix, end_unix, failure = recording.start_unix, recording.end_unix, recording.failure
        spans = pair_events(self.recorder.get_events())
        spans = [span for span in spans if span.end_unix >= start_unix and span.start_unix <= end_unix]
        work = work_of(np.array([start_unix]), np.array([end_unix]), [spans])
        metered = sensed.attribute(work)
        table = pd.DataFrame(
            {"kind": [span.kind for span in spans], "name": [span.name for span in spans]}, dtype="str"
        )
        table = table.assign(start_unix=work.span_start, seconds=work.span_end - work.span_start).join(metered.spans)
        table["watts"] = table.joules / table.seconds.where(table.seconds > 0)
        stopped = [Note("metering_stopped", f"{failure.rstrip('.')}.", "Meter the block again.")] if failure else []
        self._results = table, _summary(metered, end_unix - start_unix, stopped + sensed.warnings, set(table.kind))

    def span(self, name: str) -> contextlib.AbstractContextManager[object]:
        """A named stretch of work. Spans may nest, and then each gets only what its children leave."""
        if not self._open:
            raise UsageError("The meter is not running. Open spans inside `with meter:`.")
        return OpenSpan(self.recorder, "span", {"name": name})

    @property
    def spans(self) -> pd.DataFrame:
        """A row for each span: its joules, their bounds and their attribution."""
        return self._finished()[0]

    @property
    def summary(self) -> MeterSummary:
        """The whole block: its seconds, its joules by device and by kind of span, their source, and warnings."""
        return self._finished()[1]

    @property
    def joules(self) -> float | None:
        """The whole block's joules, or None if `summary["energy_note"]` says why they are unknown."""
        return self.summary["joules"]

    def _finished(self) -> tuple[pd.DataFrame, MeterSummary]:
        if self._results is None:
            raise UsageError("Joules are shared out when the meter stops. Read them after the `with` block.")
        return self._results


def _summary(metered: Metered, seconds: float, notes: list[Note], kinds: set[str]) -> MeterSummary:
    devices = list(metered.device_joules)
    basis: list[MeteredDevice] = [{"id": d.id, "kind": d.kind, "name": d.name, **metered.facts[d.id]} for d in devices]
    unseen = [*OF_MODEL_CALLS * ("lm" not in kinds), *["tool_joules"] * (not kinds)]
    # Which columns there are depends on the devices.
    whole: Share = metered.queries.iloc[0].to_dict() | dict.fromkeys(unseen)
    summary: MeterSummary = {
        "seconds": seconds,
        **whole,
        "energy_source": source_of(devices),
        "energy_basis": basis,
        "energy_reasons": dict.fromkeys(unseen, "No such call was seen. Give the agent the meter's recorder."),
        **warned(notes),
    }
    return plain(summary)
