"""The ledger around any code."""

import contextlib
import os
from typing import Any, Literal, Self, overload

import numpy as np
import pandas as pd

from ipw._records.meter import MeteredDevice, MeterSummary, Share
from ipw._records.note import Note, warned
from ipw._settings.energy import EnergySettings
from ipw._settings.field import checked
from ipw.analysis import OF_MODEL_CALLS, Metered, Results, plain, source_of, work_of
from ipw.errors import UsageError
from ipw.runs._meter_marks import ModelCall, Query
from ipw.runs._meter_queries import Queries
from ipw.runs._recorder import Recorder, without_a_folder
from ipw.telemetry import EventRecorder, OpenSpan, Sampler, pair_events


class Meter:
    """Meters the block of a `with` statement, and shares its joules among the spans inside it.

    Spans come from `span`, and from the events of `recorder`, which an agent can be given. With `output_dir` it makes
    a run folder there, with a row for each `query`; `name`, `model` and `dataset` are what its reports call them.
    Other keywords are the energy settings of `ipw run`, such as `sensors` and `gpus`; there is no idle baseline unless
    `idle_seconds` asks for one.
    """

    def __init__(
        self,
        recorder: EventRecorder | None = None,
        *,
        output_dir: str | os.PathLike[str] | None = None,
        name: str = "meter",
        model: str | None = None,
        dataset: str = "its own questions",
        **settings: Any,
    ) -> None:
        self.recorder = EventRecorder() if recorder is None else recorder
        self._settings = checked(EnergySettings, {"idle_seconds": 0} | settings)
        self._output_dir = None if output_dir is None else os.fspath(output_dir)
        self._name, self._model, self._dataset = name, model, dataset
        self._open: contextlib.ExitStack | None = None
        self._results: tuple[pd.DataFrame, MeterSummary] | None = None
        self._queries: Queries | None = None

    def __enter__(self) -> Self:
        if self._open:
            raise UsageError("This meter is already running. Use meter.span(name) inside it.")
        with contextlib.ExitStack() as stack:
            self._recording = self._new_recording(stack).__enter__()
            self._open, self._results = stack.pop_all(), None
        return self

    def _new_recording(self, stack: contextlib.ExitStack) -> Recorder:
        sampler = stack.enter_context(contextlib.closing(Sampler(self._settings)))
        idle_seconds = self._settings.idle_seconds
        if self._output_dir is None:
            return stack.enter_context(without_a_folder(sampler, idle_seconds))
        # This imports Agno, which a meter without a folder does not need.
        from ipw.runs._meter_record import new_folder

        self._folder = folder = new_folder(
            self._output_dir, self._settings, sampler, name=self._name, model=self._model, dataset=self._dataset
        )
        stack.enter_context(folder.locked())
        self._queries = stack.enter_context(contextlib.closing(Queries(folder, self.recorder, self._settings)))
        return Recorder(sampler, folder.readings_path(0), idle_seconds=idle_seconds, add=self._queries.frame)

    def __exit__(self, kind: object = None, error: BaseException | None = None, traceback: object = None) -> None:
        recording, stack, self._open = self._recording, self._open, None
        assert stack
        with stack:
            recording.__exit__(error)
            if self._queries:
                from ipw.runs._meter_record import complete

                self._queries.finish(recording.start_unix, recording.end_unix, error)
                complete(self._folder, self._queries.models, lost_sensors=bool(recording.failure))
            self._share_out(recording)
        if self._queries:
            self._report(self._queries)

    def _share_out(self, recording: Recorder) -> None:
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
        self._results = table, _summary(metered, end_unix - start_unix, stopped + sensed.warnings, table)

    @overload
    def span(self, name: str, kind: Literal["lm"]) -> ModelCall: ...
    @overload
    def span(self, name: str, kind: Literal["span", "tool"] = "span") -> contextlib.AbstractContextManager[object]: ...
    def span(self, name: str, kind: str = "span") -> contextlib.AbstractContextManager[object]:
        """A named stretch of work. Spans may nest, and then each gets only what its children leave.

        With `kind="tool"` it is a call of the tool `name`. With `kind="lm"` it is a call of the model `name`, whose
        `input_tokens`, `output_tokens`, `cached_tokens` and `reasoning_tokens` may be set inside the block.
        """
        if not self._open:
            raise UsageError("The meter is not running. Open spans inside `with meter:`.")
        if kind == "span":
            return OpenSpan(self.recorder, kind, {"name": name})
        if kind == "lm":
            return ModelCall(self.recorder, kind, {"model": name})
        if kind == "tool":
            return OpenSpan(self.recorder, kind, {"tool": name})
        raise UsageError(f'A span\'s kind cannot be {kind!r}. Give "lm" for a model call, "tool", or none.')

    def query(self, id: object, *, category: str | None = None) -> contextlib.AbstractContextManager[Query]:
        """One query, which is a row of the run. The same `id` again is a repeat. One that raises is a wrong answer."""
        queries = self._marked()
        if not self._open:
            raise UsageError("The meter is not running. Mark queries inside `with meter:`.")
        return queries.marking(str(id), None if category is None else str(category))

    @property
    def results(self) -> Results:
        """The run, as `ipw.load` gives it. Verdicts that were set after the block are taken into its files now."""
        self._finished()
        if (queries := self._marked()).changed:
            self._report(queries)
        return self._run

    def _marked(self) -> Queries:
        if self._output_dir is None:
            raise UsageError('Queries are rows of a run folder. Make the meter with ipw.Meter(output_dir="results").')
        if self._queries is None:
            raise UsageError("The meter is not running. Mark queries inside `with meter:`.")
        return self._queries

    def _report(self, queries: Queries) -> None:
        from ipw.report import rebuild

        queries.changed = False
        self._run = rebuild(self._folder)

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


def _summary(metered: Metered, seconds: float, notes: list[Note], spans: pd.DataFrame) -> MeterSummary:
    kinds = set(spans.kind)
    devices = list(metered.device_joules)
    basis: list[MeteredDevice] = [{"id": d.id, "kind": d.kind, "name": d.name, **metered.facts[d.id]} for d in devices]
    unseen = [*OF_MODEL_CALLS * ("lm" not in kinds), *["tool_joules"] * ("tool" not in kinds)]
    # Which columns there are depends on the devices.
    whole: Share = metered.queries.iloc[0].to_dict() | dict.fromkeys(unseen)
    # The ledger counts plain spans as overhead.
    span_joules = spans.joules[~spans.kind.isin(["lm", "tool"])].sum(skipna=False)
    whole["overhead_joules"] = np.maximum(metered.queries.overhead_joules[0] - span_joules, 0)
    summary: MeterSummary = {
        "seconds": seconds,
        **whole,
        "span_joules": span_joules,
        "energy_source": source_of(devices),
        "energy_basis": basis,
        "energy_reasons": dict.fromkeys(
            unseen, "No such call was seen. Give its span a kind, or the agent the meter's recorder."
        ),
        **warned(notes),
    }
    return plain(summary)
