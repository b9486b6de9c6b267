"""A whole recording of a command: set up, run it behind the proxy, gather its queries, and report."""

import contextlib
import dataclasses
import importlib.metadata
import logging
import platform
import re
import shlex
import threading
from datetime import UTC, datetime
from pathlib import Path

import ipw
from ipw._keeper import Keeper
from ipw._records.heard import HeardLine, RequestLine
from ipw._records.lines import JournalLine
from ipw._records.run import RunFacts
from ipw._settings import RunConfig
from ipw.agents import listening, maker_for, storable
from ipw.errors import IpwError, UsageError
from ipw.models import Connection, Prices, allow_connections, check_spec
from ipw.runs._code import code_of
from ipw.runs._counters import logging_counters
from ipw.runs._pauses import Pauses
from ipw.runs._provenance import _PACKAGES, machine_facts, settings_of, stored
from ipw.runs._record.gather import NO_SCORER, ending_of, gather
from ipw.runs._record.hook import Hook
from ipw.runs._record.program import check_command, run_command
from ipw.runs._recorder import Recorder
from ipw.runs._run import Outcome, report
from ipw.runs._setup import _ready, open_sampler
from ipw.runs._verify.kept import kept
from ipw.store import Hider, RunFolder, check_writable
from ipw.telemetry import Sampler

_MOST_STREAMS = 1024
_OF_REQUESTS = {
    "temperature": "the temperature",
    "max_tokens": "the cap",
    "reasoning_effort": "the reasoning effort",
    "model_params": "the model's parameters",
}
_INTERPRETER = re.compile(r"python[\d.]*|node|bash|sh|uvx?|run")

_log = logging.getLogger("ipw")


def record_command(
    config: RunConfig,
    arguments: list[str],
    *,
    name: str | None = None,
    verdicts: str | None = None,
    metric: str | None = None,
    quiet: bool = False,
) -> Outcome:
    """Do what `ipw record` does. An error from before the folder is made is raised."""
    check_command(arguments)
    if given := [name for name in _OF_REQUESTS if getattr(config, name) not in (None, {})]:
        raise UsageError(f"ipw record leaves requests as they are. Set {_OF_REQUESTS[given[0]]} in your command.")
    check_writable(config.output_dir)
    check_spec(config.model, config.base_url)
    allow_connections(_MOST_STREAMS)
    with contextlib.ExitStack() as stack:
        connection = _ready(config, lambda on: maker_for("simple", None, config)(on, []), stack)[0]
        sampler = stack.enter_context(contextlib.closing(open_sampler(config, connection)))
        for warning in sampler.facts["warnings"]:
            _log.warning("Note: %s", warning)
        prices, stopped_by = Prices(connection), None
        with (
            _Calls(needs_text=bool(verdicts)) as calls,
            listening(connection, prices, calls.add, keep_models=config.keep_models) as (url, environment),
        ):
            facts = _facts(config, connection, sampler, prices, storable(arguments), name)
            folder = RunFolder.create(config.output_dir, facts)
            stack.enter_context(folder.locked())
            calls.open(folder, Hider(config, keys=[environment["OPENAI_API_KEY"]]))
            try:
                command = [word.replace("{base_url}", url) for word in arguments]
                stopped_by = _record(config, connection, sampler, folder, calls, command, environment, quiet=quiet)
            except (KeyboardInterrupt, IpwError, OSError) as error:
                stopped_by = error
        connection.close()
        try:
            gather(folder, verdicts, metric)
        except UsageError as error:
            gather(folder)
            again = f"ipw report {shlex.quote(str(folder.path))} --verdicts PATH"
            stopped_by = stopped_by or IpwError(f"{error}\nTo give verdicts later: {again}")
        return report(folder, stopped_by)


class _Calls(contextlib.ExitStack):
    """calls.jsonl, for two threads. A write that fails on the proxy's is raised on the other."""

    def __init__(self, *, needs_text: bool) -> None:
        super().__init__()
        self._needs_text = needs_text
        self._lock = threading.Lock()
        self._failure: OSError | None = None

    def open(self, folder: RunFolder, hider: Hider) -> None:
        self._file = self.enter_context(contextlib.closing(folder.calls.appender(hider)))

    def add(self, line: HeardLine) -> None:
        # Said at once, since an evaluation may take hours.
        if self._needs_text and line["type"] == "request" and _is_token_ids(line):
            self._needs_text = False
            _log.warning(
                "Note: The command sends token ids, in which no verdict's question can be found. "
                "For lm-eval, add tokenized_requests=False to --model_args."
            )
        with self._lock:
            try:
                if not self._failure:
                    self._file.add(line)
            except OSError as error:
                self._failure = error

    def sync(self) -> None:
        if self._failure:
            raise self._failure
        self._file.sync()


def _is_token_ids(line: RequestLine) -> bool:
    return line["path"] == "completions" and not line["query"] and line["prompts"][0]["text"] is None


def _record(
    config: RunConfig,
    connection: Connection,
    sampler: Sampler,
    folder: RunFolder,
    calls: _Calls,
    command: list[str],
    environment: dict[str, str],
    *,
    quiet: bool,
) -> BaseException | None:
    """Run the command, and give what went wrong, if anything did."""
    with contextlib.ExitStack() as stack:
        journal = stack.enter_context(contextlib.closing(folder.journal.appender(Hider(config))))
        hook, keeper = (
            stack.enter_context(contextlib.closing(Hook())),
            stack.enter_context(contextlib.closing(Keeper())),
        )

        def frame(line: JournalLine) -> None:
            journal.add(line)
            journal.sync()

        def tick() -> None:
            for line in hook.news():
                calls.add(line)
            calls.sync()

        # No other client has the embedded engine's key.
        if not connection.engine and folder.record["energy_scope"] == "full":
            stack.enter_context(logging_counters(connection.model, folder, 0))
        recorder = Recorder(sampler, folder.readings_path(0), idle_seconds=config.idle_seconds, add=frame)
        with recorder, Pauses() as pauses:
            status, interrupted = run_command(command, environment | hook.variables(), keeper, tick, quiet=quiet)
            calls.add({"type": "exit", "status": status, "interrupted": interrupted, "paused_seconds": pauses.seconds})
            tick()
    if interrupted:
        return KeyboardInterrupt()
    # The command is not stopped for these, since its own results are still worth having.
    failure = recorder.failure or (connection.engine and connection.engine.failure())
    return IpwError(failure or ending_of(status)) if failure or status else None


def _facts(
    config: RunConfig, connection: Connection, sampler: Sampler, prices: Prices, arguments: list[str], name: str | None
) -> RunFacts:
    facts = machine_facts(config, connection, sampler)
    words = [Path(word).name for word in arguments if not word.startswith("-")]
    program = next((word for word in words if not _INTERPRETER.fullmatch(word)), "")
    record: RunFacts = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        # After `sh -c` comes a script, which may hold a prompt.
        "agent": name or (program if re.fullmatch(r"[\w.-]+", program) and "-c" not in arguments[:2] else words[0]),
        **facts,
        "dataset": {
            "name": "its own questions",
            "split": None,
            "available": None,
            "count": None,
            "selection": "all",
            "fingerprint": "",
        },
        "scorer": NO_SCORER,
        "config": settings_of(config),
        "working_directory": str(Path.cwd()),
        "agent_facts": {"kind": "record", "arguments": arguments},
        "requests": {"api": None, "refused": []},
        "code": code_of(dataclasses.replace(config, agent_command=shlex.join(arguments))),
        "price": prices.facts,
        "verification": kept(facts),
        "versions": {
            "ipw": ipw.__version__,
            "python": platform.python_version(),
            **{package: importlib.metadata.version(package) for package in _PACKAGES},
        },
    }
    return stored(record)
