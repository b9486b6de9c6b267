"""A whole run: settings in, results out."""

import contextlib
import dataclasses
import errno
import logging
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ipw._settings import RunConfig
from ipw._settings.file import resolve_config
from ipw.agents import ping
from ipw.analysis import Results
from ipw.errors import IpwError, ModelError, QueryTimeoutError, UsageError
from ipw.report import rebuild
from ipw.runs._past import Past
from ipw.runs._provenance import record_of, refuse_changes
from ipw.runs._runner import OnProgress, OutageError, Runner, StoppedError, SuspendedError
from ipw.runs._scoring import score_folder
from ipw.runs._setup import Setup, open_sampler, set_up
from ipw.runs._waiting import PING_SECONDS, wait_for_server
from ipw.store import RunFolder, check_writable
from ipw.telemetry import now

_log = logging.getLogger("ipw")


@dataclass(frozen=True, slots=True)
class Outcome:
    """A run's folder, its results if they could be written, and what stopped it early, if anything did."""

    folder: RunFolder
    results: Results | None
    stopped_by: BaseException | None = None

    @property
    def resume_command(self) -> str:
        """What to type to go on."""
        flags = getattr(self.stopped_by, "flags", "")
        return f"ipw resume {shlex.quote(str(self.folder.path))} {flags}".strip()

    def unwrapped(self) -> Results:
        """The results of a run that was not stopped."""
        if self.stopped_by:
            self.stopped_by.add_note(f"What finished is kept. To go on: {self.resume_command}")
            raise self.stopped_by
        assert self.results
        return self.results


def run(config: str | os.PathLike[str] | None = None, **settings: Any) -> Results:
    """Do what `ipw run` does. Keywords are its flags with underscores, and override the YAML file `config`.

    A run that stops early raises, after its folder and its report have been written.
    """
    return start(resolve_config(config, settings)).unwrapped()


def start(
    config: RunConfig,
    on_progress: OnProgress = None,
    *,
    name: str | None = None,
    passes: int | None = None,
    pilot: int | None = None,
    on_folder: Callable[[RunFolder], object] = lambda folder: None,
) -> Outcome:
    """Set up, record and report. An error from before the folder is made is raised.

    With `pilot`, only so many of the questions are asked, and the run is left unfinished. `on_folder` is called
    before any is.
    """
    check_writable(config.output_dir)
    with contextlib.ExitStack() as stack:
        setup = stack.enter_context(set_up(config))
        folder = RunFolder.create(config.output_dir, record_of(setup), name)
        stack.enter_context(folder.locked())
        on_folder(folder)
        past, passes = Past(), passes or config.repeats
        past.narrow_to(pilot, folder, passes)
        return record_and_report(setup, folder, past, passes, on_progress)


def record_and_report(setup: Setup, folder: RunFolder, past: Past, passes: int, on_progress: OnProgress) -> Outcome:
    """Record what is left of the first `passes` passes, score it, and write the derived files."""
    stopped_by = None
    try:
        _record(setup, folder, past, passes, on_progress)
        # An embedded judge may need the memory.
        setup.connection.close()
        score_folder(folder, setup.scorer)
    except (KeyboardInterrupt, IpwError, OSError) as error:
        stopped_by = error
    return report(folder, stopped_by)


def _record(setup: Setup, folder: RunFolder, past: Past, passes: int, on_progress: OnProgress) -> None:
    """One recording, and a new one after each suspension and each outage that is waited out."""
    config, connection = setup.config, setup.connection
    down_since, done_then = 0.0, -1
    while True:
        try:
            with contextlib.closing(setup.sampler):
                Runner(setup, folder, past, passes, on_progress).record()
            return
        except SuspendedError as pause:
            _log.warning("%s The queries that were in flight are asked again.", pause)
        except OutageError as outage:
            if len(past.done) > done_then:
                down_since, done_then = now(), len(past.done)
            try:
                wait_for_server(
                    lambda: ping(connection, PING_SECONDS), outage.error, down_since, config.wait_for_server
                )
            except (ModelError, QueryTimeoutError):
                advice = "Mend it. With --wait-for-server SECONDS, ipw waits for a server that restarts."
                raise StoppedError(f"{outage}\nThe queries that it failed are not counted. {advice}") from None
            with contextlib.suppress(ModelError):
                setup.agent.warm_up()
        setup = dataclasses.replace(setup, sampler=open_sampler(config, connection, folder.record))
        try:
            refuse_changes(folder.record, record_of(setup))
        except UsageError:
            setup.sampler.close()
            raise


def report(folder: RunFolder, stopped_by: BaseException | None = None) -> Outcome:
    """Write the derived files, if the disk and the user allow it."""
    results = None
    try:
        results = rebuild(folder)
    except (KeyboardInterrupt, OSError) as error:
        stopped_by = error
    if isinstance(stopped_by, OSError) and stopped_by.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        stopped_by = StoppedError(f"Cannot write the run's files: {stopped_by.strerror}. Make room.")
    return Outcome(folder, results, stopped_by)
