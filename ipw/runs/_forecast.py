"""Ask a random few of a run's questions, and forecast the rest. The pilot is the run itself, left unfinished."""

import logging
import math
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from ipw._records.forecast import Costs, Forecast, RunForecast
from ipw._records.note import Note
from ipw._records.run import count_of
from ipw._records.summary import Metric
from ipw._settings import RunConfig
from ipw._settings.file import read_yaml, resolve_config
from ipw.analysis import Results, load, needed, totals
from ipw.errors import IpwError, UsageError
from ipw.runs._past import pilot_order
from ipw.runs._provenance import settings_of
from ipw.runs._resume import go_on
from ipw.runs._run import start
from ipw.runs._runner import OnProgress
from ipw.runs._setup import open_questions
from ipw.runs._study.found import check_cells, sizes_in
from ipw.runs._study.identity import Placed, claim, place
from ipw.runs._study.plan import Plan, read_plan
from ipw.runs._study.step import Step, advance
from ipw.store import RunFolder, check_writable, locked
from ipw.telemetry import now

_PILOT_QUESTIONS, _FOR_EACH_SLOT = 30, 4
_JOULES_PER_KWH = 3.6e6
_OF_ANY_PILOT = ("unfinished", "few_questions")

_log = logging.getLogger("ipw")


def plan(
    config: str | os.PathLike[str] | None = None,
    *,
    within: float = 0.1,
    pilot: int | None = None,
    electricity_price: float | None = None,
    **settings: Any,
) -> Forecast:
    """Do what `ipw plan` does, and give its JSON. `config` is the YAML file of a run or of a study."""
    return Planner(within, pilot, electricity_price).forecast(config, settings)


class Planner:
    """`pilot` is how many questions each run is asked."""

    def __init__(
        self, within: float, pilot: int | None, usd_per_kwh: float | None, on_progress: OnProgress = None
    ) -> None:
        if not 0.001 <= within < 1:
            raise UsageError(
                f"--within cannot be {within:g}. It is a share from 0.001 to below 1, such as 0.1 for 10%."
            )
        if pilot is not None and not (isinstance(pilot, int) and pilot >= 2):
            raise UsageError(f"--pilot cannot be {pilot}. It should be 2 questions or more.")
        if not 0 <= (usd_per_kwh or 0) < math.inf:
            raise UsageError("--electricity-price is dollars for each kWh. Give a number of 0 or more, such as 0.15.")
        self._within, self._pilot, self._usd_per_kwh, self._on_progress = within, pilot, usd_per_kwh, on_progress

    def forecast(self, file: str | os.PathLike[str] | None, given: dict[str, Any], as_flags: bool = False) -> Forecast:
        """Of the study in `file`, or else of the run that `file` and the settings describe."""
        failures: dict[str, str] = {}
        if file and "grid" in read_yaml(file):
            if extra := [name for name, value in given.items() if value is not None and name != "output_dir"]:
                raise UsageError(f"{file} is a study, which takes its settings from the file. Put {extra[0]} there.")
            folder = os.fspath(given.get("output_dir") or "")
            runs = self._of_study(read_plan(file, folder), failures)
            words = ["study", os.fspath(file), *["--output-dir", folder] * bool(folder)]
        else:
            runs = [self._of_run(resolve_config(file, given, as_flags=as_flags))]
            words = ["resume", runs[0]["path"], *(["--config", os.fspath(file)] if file else [])]
        command = shlex.join(["ipw", *words])
        return {
            **_summed(runs, failures),
            "within": self._within,
            "command": command,
            "runs": runs,
            "failures": failures,
        }

    def _size(self, config: RunConfig) -> int:
        return self._pilot or max(_PILOT_QUESTIONS, _FOR_EACH_SLOT * config.concurrency)

    def _of_run(self, config: RunConfig) -> RunForecast:
        with open_questions(config) as questions:
            is_endless = questions.is_made_to_size
        paths: list[Path] = []

        def ask(passes: int) -> Results:
            if paths:
                folder = RunFolder(paths[0])
                outcome = go_on(folder, settings_of(config), self._on_progress, passes=passes, pilot=size)
            else:
                outcome = start(config, self._on_progress, passes=passes, pilot=size)
                paths.append(outcome.folder.path)
            if outcome.stopped_by:
                _log.warning("The pilot stopped. To finish the whole run: %s", outcome.resume_command)
            return outcome.unwrapped()

        size = self._size(config)
        return self._piloted(ask, config, None, is_endless)

    def _of_study(self, study: Plan, failures: dict[str, str]) -> list[RunForecast]:
        check_writable(str(study.path))
        found = check_cells(study.cells, sizes_in(study.path))
        study.path.mkdir(parents=True, exist_ok=True)
        runs = []
        with locked(study.path):
            for label, placed in place(study, found).items():
                claim(placed)
                try:
                    runs.append(self._of_cell(placed))
                except IpwError as error:
                    _log.warning("%s failed: %s", label, error)
                    failures[label] = str(error)
        return runs

    def _of_cell(self, placed: Placed) -> RunForecast:
        config, label = placed.cell.config, placed.cell.label

        def ask(passes: int) -> Results:
            _log.info("%s: the pilot's pass %d", label, passes)
            if failure := advance(Step(placed, passes, pilot=self._size(config)), placed.path, self._on_progress):
                raise IpwError(failure)
            return load(placed.path)

        return self._piloted(ask, config, label, placed.found.is_made_to_size)

    def _piloted(
        self, ask: Callable[[int], Results], config: RunConfig, label: str | None, endless: bool
    ) -> RunForecast:
        began_unix = now()
        results = ask(1)
        if not results.summary["statuses"]["ok"]:
            raise IpwError(f"Every query of the pilot failed: {results.queries.error.iloc[0]}")
        fresh = results.queries.start_unix[results.queries.start_unix > began_unix]
        setup_seconds = float(fresh.min() - began_unix) if len(fresh) else config.idle_seconds
        scope, count = results.record["energy_scope"], count_of(results.record)
        available = math.inf if endless else results.record["dataset"]["available"] or count
        sample = _fair_sample(results, self._size(config))
        need = needed(sample, scope, self._within, available)
        if need["passes"] is None and config.repeats > 1 and sample.correct.any():
            # The questions do not suffice, and only a second pass shows what passes give.
            sample = _fair_sample(results := ask(2), self._size(config))
            need = needed(sample, scope, self._within, available)
        seconds, joules, usd = totals(sample, scope, count, config.repeats, config.concurrency)
        kwh = _scaled(joules, 1 / _JOULES_PER_KWH)
        is_electricity = self._usd_per_kwh is not None and usd["value"] is None and kwh["value"] is not None
        warnings = [Note(**own) for own in results.summary["warning_records"]]
        return {
            "label": label,
            "path": str(results.path),
            "queries": count * config.repeats,
            "questions": count,
            "passes": config.repeats,
            "pilot_queries": len(sample),
            "seconds": seconds,
            # A study sets a cell up again for each pass.
            "setup_seconds": setup_seconds * (config.repeats if label else 1),
            "kwh": kwh,
            "usd": _scaled(kwh, self._usd_per_kwh or 0) if is_electricity else usd,
            "kwh_is_estimate": any(device["source"] == "estimate" for device in results.summary["energy_basis"]),
            "usd_is_electricity": is_electricity,
            "needed": need,
            "notes": [
                *_notes(sample, config, usd),
                *(str(note) for note in warnings if note.code not in _OF_ANY_PILOT),
            ],
        }


def _fair_sample(results: Results, size: int) -> pd.DataFrame:
    """The rows of the passes that are whole, or else those of the pilot's questions, as far as all have them."""
    folder, queries = RunFolder(results.path), results.queries
    positions = {line["attempt"]: line["position"] for line in folder.journal if line["type"] == "end"}
    for wanted in (order := pilot_order(folder)), order[:size]:
        own = queries[queries.attempt.map(positions).isin(wanted)]
        if len(own := own[own.repeat.map(own.repeat.value_counts()) == len(wanted)]):
            return own
    raise IpwError(f"The pilot in {results.path} is not whole. Mend the server, and plan again.")


def _notes(sample: pd.DataFrame, config: RunConfig, usd: Metric) -> list[str]:
    notes = []
    if config.max_cost and (usd["high"] or usd["value"] or 0) > config.max_cost:
        notes.append(f"--max-cost {config.max_cost:g} may stop the run before its end.")
    if config.judge_model:
        notes.append("The judge's time and dollars come on top.")
    if failed := (sample.status != "ok").sum():
        notes.append(f"{failed} of the pilot's {len(sample)} queries failed, and as large a share is taken to.")
    return notes


def _scaled(metric: Metric, factor: float) -> Metric:
    value, low, high = (end and end * factor for end in (metric["value"], metric["low"], metric["high"]))
    return {**metric, "value": value, "low": low, "high": high}


def _summed(runs: list[RunForecast], failures: dict[str, str]) -> Costs:
    """The ranges' ends are added, since cells that share questions err together."""

    def total(metrics: list[Metric]) -> Metric:
        if failures:
            return {"value": None, "low": None, "high": None, "reason": "A cell's pilot failed."}
        whole: Metric = {"value": None, "low": None, "high": None}
        for run, metric in zip(runs, metrics, strict=True):
            if "reason" in metric and (metric["value"] is None or "reason" not in whole):
                whole = {**metric, "reason": ": ".join(filter(None, [run["label"], metric["reason"]]))}
        ends = zip(*((own["value"], own["low"], own["high"]) for own in metrics), strict=True)
        value, low, high = (None if None in own else sum(own) for own in ends)
        return {**whole, "value": value, "low": low, "high": high}

    return {
        "queries": sum(run["queries"] for run in runs),
        "seconds": total([run["seconds"] for run in runs]),
        "setup_seconds": sum(run["setup_seconds"] for run in runs),
        "kwh": total([run["kwh"] for run in runs]),
        "usd": total([run["usd"] for run in runs]),
        "kwh_is_estimate": any(run["kwh_is_estimate"] for run in runs),
        "usd_is_electricity": bool(runs) and all(run["usd_is_electricity"] for run in runs),
    }
