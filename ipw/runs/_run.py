"""A whole run: settings in, results out."""

import os
from dataclasses import dataclass
from typing import Any

from ipw._settings import RunConfig
from ipw._settings.file import resolve_config
from ipw.analysis._results import Results
from ipw.errors import IpwError
from ipw.report._files import rebuild
from ipw.runs._provenance import record_of
from ipw.runs._runner import OnProgress, Runner
from ipw.runs._setup import set_up
from ipw.store._folder import RunFolder, check_writable


@dataclass(frozen=True, slots=True)
class Outcome:
    """The results so far, and what stopped the run early, if anything did."""

    results: Results
    stopped_by: BaseException | None


def run(config: str | os.PathLike[str] | None = None, **settings: Any) -> Results:
    """Do what `ipw run` does. Keywords are its flags with underscores, and override the YAML file `config`.

    A run that stops early raises, after its folder and its report have been written.
    """
    outcome = execute(resolve_config(config, settings))
    if outcome.stopped_by:
        outcome.stopped_by.add_note(f"What finished is in {outcome.results.path}.")
        raise outcome.stopped_by
    return outcome.results


def execute(config: RunConfig, on_progress: OnProgress = None) -> Outcome:
    """Set up, record and report. An error before the folder is made is raised."""
    check_writable(config.output_dir)
    stopped_by = None
    with set_up(config) as setup:
        folder = RunFolder.create(config.output_dir, record_of(setup))
        try:
            Runner(setup, folder, on_progress).record()
        except (KeyboardInterrupt, IpwError) as error:
            stopped_by = error
    return Outcome(rebuild(folder), stopped_by)
