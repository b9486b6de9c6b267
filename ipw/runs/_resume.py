"""Go on with a run, once it is certain that the rest will be comparable with what is there."""

import contextlib
import dataclasses
import json
import logging
import os
import re
from pathlib import Path
from typing import Any

from ipw._records.run import RunFacts, RunRecord, count_of, is_open_ended
from ipw._secrets import HIDDEN, masked
from ipw._settings import RunConfig
from ipw._settings.field import checked, field_named
from ipw._settings.file import every_agent_in
from ipw.analysis import Results
from ipw.datasets import Questions
from ipw.errors import UsageError
from ipw.runs._code import refuse_other_source
from ipw.runs._past import past_of
from ipw.runs._provenance import OBJECT, record_of, refuse_changes, stored
from ipw.runs._run import Outcome, record_and_report, report
from ipw.runs._runner import OnProgress
from ipw.runs._scoring import open_scorer, score_folder
from ipw.runs._setup import open_questions, set_up
from ipw.store import RunFolder

# These do not change what is measured.
_MAY_CHANGE = ("max_cost", "verbose", "output_dir", "wait_for_server")
_MAY_GROW = ("max_queries", "repeats")

_log = logging.getLogger("ipw")


def resume(
    folder: str | os.PathLike[str],
    *,
    retry_errors: bool = False,
    config: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Results:
    """Do what `ipw resume` does. `config` and `settings` give again what the folder cannot hold: keys and objects.

    A higher `max_queries` or `repeats` extends the run.
    Beside those, only `max_cost`, `wait_for_server` and `verbose` may differ from the run's own.
    """
    return go_on(RunFolder(folder), settings, config_file=config, retry_errors=retry_errors).unwrapped()


def go_on(
    folder: RunFolder,
    settings: dict[str, Any],
    on_progress: OnProgress = None,
    *,
    config_file: str | os.PathLike[str] | None = None,
    retry_errors: bool = False,
    passes: int | None = None,
    pilot: int | None = None,
) -> Outcome:
    """Ask what is left, score it and report. An error from before the recording starts is raised."""
    folder.path = folder.path.absolute()
    if "working_directory" not in folder.record:
        raise UsageError(f"{folder.path} is a shareable copy, which cannot go on. Resume the original.")
    if is_open_ended(folder.record):
        raise UsageError(
            f"{folder.path} cannot be resumed: your own program chose its queries, so ipw cannot ask the rest.\n"
            "Record the program again. ipw report shows what this folder holds."
        )
    config = _config(folder.record["config"], settings, config_file)
    # The hub may have moved on.
    config = dataclasses.replace(config, revision=folder.record["dataset"].get("commit", config.revision))
    home, passes = Path(folder.record["working_directory"]), passes or config.repeats
    with folder.locked(), contextlib.chdir(home if home.is_dir() else "."):
        # Another process may have extended it before this one had the lock.
        if RunFolder(folder.path).record != folder.record:
            raise UsageError(f"Another process has just changed {folder.path}. Run this again.")
        past, record = past_of(folder, retry_errors=retry_errors), _extended(folder.record, config)
        config = dataclasses.replace(config, max_queries=record["config"]["max_queries"])
        if record == folder.record:
            past.narrow_to(pilot, folder, passes)
            if past.has_passes(folder, passes):
                return _finish(folder, config)
            # Before the model is loaded, which may take minutes.
            with open_questions(config, record) as questions:
                _refuse_other_questions(record, questions.facts["fingerprint"])
        with set_up(config, record) as setup:
            refuse_changes(record, now := record_of(setup))
            refuse_other_source(record.get("code"), config)
            if record != folder.record:
                _refuse_other_tools(record, now)
                # One atomic write, before anything new is asked: a kill leaves the run as it was, or extended.
                folder.amend(record)
                past.narrow_to(pilot, folder, passes)
            return record_and_report(setup, folder, past, passes, on_progress)


def counts_of(record: RunFacts) -> tuple[int, ...]:
    """Each number of questions that the run has had, and last the one that it has."""
    return (*record["dataset"].get("extended_from", ()), count_of(record))


def _extended(record: RunRecord, config: RunConfig) -> RunRecord:
    """The record with the questions and passes of `config`, which may not be fewer."""
    count, before, grown = count_of(record), record["config"], record.copy()
    for flag, had, wanted in (
        ("--max-queries", count, config.max_queries),
        ("--repeats", before["repeats"], config.repeats),
    ):
        if wanted and wanted < had:
            raise UsageError(f"{flag} is for the whole run, which already has {had}. Give more, or start a new run.")
    grown["config"] = before | {"repeats": config.repeats}
    if config.max_queries not in (before["max_queries"], count):
        with contextlib.closing(Questions(config, counts_of(record))) as questions:
            _refuse_other_questions(record, questions.fingerprint_at(counts_of(record)))
            if questions.count < (config.max_queries or 0):
                _log.warning("Note: %s has only %d questions.", config.dataset, questions.count)
            if questions.count > count:
                grown["dataset"] = stored(questions.facts)
                grown["config"]["max_queries"] = config.max_queries
    return grown


def _refuse_other_questions(record: RunFacts, fingerprint: str) -> None:
    if fingerprint != record["dataset"]["fingerprint"]:
        raise UsageError(
            f"Cannot resume: the questions of {record['dataset']['name']} have changed since the run began.\n"
            "Restore them, or start a new run."
        )


def _refuse_other_tools(record: RunFacts, now: RunFacts) -> None:
    """A first attachment among the new questions brings tools that the earlier ones were asked without."""
    old, new = ({tool["name"] for tool in own["agent_facts"].get("tools", [])} for own in (record, now))
    if new - old:
        raise UsageError(
            f"Cannot extend the run: the agent would now also have {' and '.join(sorted(new - old))}.\n"
            "Start a new run; in a study, delete the cell's folder."
        )


def _finish(folder: RunFolder, config: RunConfig) -> Outcome:
    """Every question has been asked; a judge or the report may have been cut short."""
    if folder.lacks_verdicts():
        # A judge's name ends in that of its model.
        recorded = folder.record["scorer"].removesuffix(f":{config.judge_model}")
        with open_scorer(config.scorer or recorded, config) as scorer:
            score_folder(folder, scorer)
    return report(folder)


def _config(recorded: dict[str, Any], settings: dict[str, Any], file: str | os.PathLike[str] | None) -> RunConfig:
    given = {field_named(RunConfig, key).name: value for key, value in settings.items() if value is not None}
    lost = {name: str(value) for name, value in recorded.items() if name not in given}
    hidden = [name for name, text in lost.items() if HIDDEN in text or OBJECT in text]
    if hidden and file:
        # Of a file's several agents, the one that was run is the one whose settings match.
        found = [own for own in every_agent_in(file) if all(_fits(n, own.get(n), recorded[n]) for n in hidden)]
        given |= {name: found[0][name] for name in hidden if found}
    for name in set(hidden) - given.keys():
        raise UsageError(
            f"The setting {name} held {'a key' if HIDDEN in lost[name] else 'a Python object'}, which was not stored.\n"
            f"Give it again with --config FILE, or in Python with ipw.resume(folder, {name}=...)."
        )
    config = checked(RunConfig, recorded | given)
    defaults = {field.name: field.default for field in dataclasses.fields(RunConfig)}
    for name in given.keys() - {*_MAY_CHANGE, *_MAY_GROW}:
        if not _fits(name, getattr(config, name), before := recorded.get(name, stored(defaults[name]))):
            raise UsageError(f"Cannot resume with another {name}: the run has {masked(before)!r}. Start a new run.")
    return config


def _fits(name: str, given: object, recorded: object) -> bool:
    """Whether a setting is the recorded one, but for its keys. What is hidden depends on the environment."""
    new, old = (stored({name: value})[name] for value in (given, recorded))
    pattern = re.escape(json.dumps(old, sort_keys=True)).replace(re.escape(HIDDEN), '[^"]*')
    return new == old or bool(re.fullmatch(pattern, json.dumps(new, sort_keys=True)))
