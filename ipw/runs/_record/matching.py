"""What the readers of verdicts have in common."""

from dataclasses import dataclass, field
from pathlib import Path

from ipw.errors import UsageError


@dataclass(frozen=True, slots=True)
class Matched:
    """The files that were used, how many of their rows found no query, and what would help."""

    files: list[Path]
    left_over: int
    remedy: str


@dataclass(slots=True)
class Metrics:
    """Chooses among each task's scores, and remembers what it chose and what it passed over."""

    wanted: str | None
    used: dict[str, None] = field(default_factory=dict)
    others: dict[str, None] = field(default_factory=dict)

    def choose(self, names: list[str]) -> str:
        """The first, or the one that is wanted. Of lm-eval's `metric,filter`, either half will do."""
        fitting = [name for name in names if name == self.wanted]
        fitting = fitting or [name for name in names if not self.wanted or self.wanted in name.split(",")]
        if not fitting or (self.wanted and len(fitting) > 1):
            raise UsageError(
                f"--verdict-metric {self.wanted} names {'several' if fitting else 'none'} of the scores. "
                f"Give one of: {'; '.join(names)}."
            )
        self.used[fitting[0]] = None
        self.others |= dict.fromkeys(name for name in names if name != fitting[0])
        return fitting[0]
