"""Show a run's progress on standard error: one live line on a terminal, and a few plain ones in a pipe."""

import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

# Drawing costs energy on the machine that is being metered.
_SECONDS_BETWEEN = {"terminal": 0.5, "pipe": 30}


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a run has come."""

    done: int
    planned: int
    correct: int
    scored: int
    watts: float | None
    # For each device, whether its power is an estimate.
    estimated: tuple[bool, ...]
    seconds_left: float | None

    def __str__(self) -> str:
        parts = [f"{self.done}/{self.planned} done"]
        if self.scored:
            parts.append(f"{self.correct / self.scored:.0%} correct")
        if self.watts is not None:
            note = " (estimated)" if all(self.estimated) else " (partly estimated)" * any(self.estimated)
            parts.append(f"{self.watts:.1f} W{note}")
        if self.seconds_left is not None:
            parts.append(f"{timedelta(seconds=round(self.seconds_left))} left")
        return ", ".join(parts)


class ProgressDisplay:
    """A context manager to call with each `Progress`."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._next = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()

    def __call__(self, progress: Progress) -> None:
        if time.monotonic() < self._next and progress.done < progress.planned:
            return
        self._next = time.monotonic() + _SECONDS_BETWEEN["terminal" if self._console.is_interactive else "pipe"]
        if not self._console.is_interactive:
            self._console.print(str(progress), soft_wrap=True)
            return
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(progress.planned, progress.done, width=20), str(progress))
        self._live.start()
        self._live.update(line, refresh=True)
