"""Run the user's command as a shell would: on ipw's own terminal, and with its signals."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

from ipw._keeper import Keeper
from ipw.errors import UsageError

_LOOK_SECONDS = 0.5
_MOST_SIGNALS = 3


def check_command(arguments: list[str]) -> None:
    """Refuse what cannot be run, before a model is loaded for it."""
    if os.name != "posix":
        raise UsageError("ipw record needs Linux or macOS. On Windows use WSL.")
    if not arguments:
        raise UsageError("Name the command to record after --, as in: ipw record --model NAME -- python my_eval.py")
    if not shutil.which(program := arguments[0]):
        if Path(program).is_file():
            raise UsageError(f"Cannot run {program} by itself. Name its interpreter, as in: -- python my_eval.py")
        raise UsageError(
            f"Cannot find the program {program[:60]!r}. Give its path, and its arguments as separate words. "
            "For a shell's syntax, write: -- sh -c '...'"
        )


def run_command(
    arguments: list[str], environment: dict[str, str], keeper: Keeper, tick: Callable[[], object], *, quiet: bool
) -> tuple[int, bool]:
    """Its status, and whether it was interrupted. `tick` is called while it runs; if that raises, it is killed.

    With `quiet`, its standard output goes to standard error.
    """
    # On a terminal it must be in ipw's group to read it. Elsewhere a group of its own gets each signal just once.
    has_terminal, signals = _foreground_group() is not None, 0
    try:
        process = subprocess.Popen(
            arguments, env=environment, stdout=2 if quiet else None, process_group=None if has_terminal else 0
        )
    except OSError as error:
        raise UsageError(f"Cannot start {arguments[0]}: {error.strerror}. Name its interpreter.") from error

    def send(number: int) -> None:
        with contextlib.suppress(OSError):
            process.send_signal(number) if has_terminal else os.killpg(process.pid, number)

    def pass_on(number: int, frame: object) -> None:
        nonlocal signals
        signals += 1
        if signals >= _MOST_SIGNALS:
            send(signal.SIGKILL)
        elif number != signal.SIGINT or _foreground_group() != os.getpgrp():
            send(number)

    handlers = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        keeper.watch(process.pid)
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(_LOOK_SECONDS), bool(signals)
            tick()
    finally:
        if process.poll() is None:
            send(signal.SIGKILL)
            process.wait()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _foreground_group() -> int | None:
    """The processes that get the terminal's Ctrl-C, if there is a terminal."""
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno())
    except OSError:
        return None
