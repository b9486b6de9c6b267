"""The files of one run."""

import contextlib
import itertools
import json
import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import filelock

from ipw._records.heard import HeardLine
from ipw._records.lines import CounterLine, JournalLine, ScoreLine
from ipw._records.run import RunFacts, RunRecord, Stamp
from ipw._records.summary import Summary
from ipw.errors import UsageError
from ipw.store._lines import Log
from ipw.store._study import cell_path

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1


class RunFolder:
    """A run folder that exists. `record` is its run.json."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        try:
            self.record: RunRecord = json.loads((self.path / "run.json").read_bytes())
            version = int(self.record["format_version"])
        except OSError as error:
            if (cells := cell_path(self.path, "")).is_dir():
                raise UsageError(f"{path} is a study. Go on with ipw study FILE, or name a run in {cells}.") from error
            raise UsageError(
                f"{path} is no run folder: it has no readable run.json. Name a folder that ipw run made."
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{self.path / 'run.json'} is damaged. Restore it from a copy.") from error
        if version > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format {version}, and this ipw reads up to format {FORMAT_VERSION}. Upgrade ipw."
            )

    @classmethod
    def create(cls, output_dir: str, facts: RunFacts, name: str | None = None) -> Self:
        """A new folder, which gets its name only once it is whole. By default that is the run's id."""
        words = (re.sub(r"[^\w.]+", "-", Path(own).name)[:24] for own in (facts["agent"], facts["model"]))
        run_id = "-".join([time.strftime("%Y%m%d-%H%M%S"), *words, secrets.token_hex(2)])
        stamp: Stamp = {"format_version": FORMAT_VERSION, "run_id": run_id}
        parent = Path(output_dir).expanduser()
        parent.mkdir(parents=True, exist_ok=True)
        unnamed = parent / f".{run_id}"
        unnamed.mkdir()
        try:
            with (unnamed / "run.json").open("w") as file:
                json.dump({**stamp, **facts}, file, indent=2)
                file.flush()
                os.fsync(file.fileno())
            return cls(unnamed.rename(parent / (name or run_id)))
        finally:
            shutil.rmtree(unnamed, ignore_errors=True)

    def amend(self, record: RunRecord) -> None:
        """Replace run.json, when the run is to have more passes or another scorer."""

        def write(path: Path) -> None:
            with path.open("w") as file:
                json.dump(record, file, indent=2)
                file.flush()
                os.fsync(file.fileno())

        replace_file(self.path / "run.json", write)
        self.record = record

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Be the one process that appends to this folder."""
        return locked(self.path)

    def next_recording(self, at_least: int) -> int:
        """A number that has no readings yet. A power cut may keep a file whose journal line it lost."""
        return next(n for n in itertools.count(at_least) if not self.readings_path(n).exists())

    @property
    def journal(self) -> Log[JournalLine]:
        """What happened."""
        return Log(self.path / "journal.jsonl")

    @property
    def scores(self) -> Log[ScoreLine]:
        """The verdicts."""
        return Log(self.path / "scores.jsonl")

    @property
    def counters(self) -> Log[CounterLine]:
        """The server's own counts of tokens."""
        return Log(self.path / "counters.jsonl")

    @property
    def calls(self) -> Log[HeardLine]:
        """What `ipw record` heard. The journal's queries are gathered from it."""
        return Log(self.path / "calls.jsonl")

    def has_calls(self) -> bool:
        """Whether `ipw record` made this very folder."""
        return (self.path / "calls.jsonl").exists()

    def lacks_verdicts(self) -> bool:
        """Whether an attempt has ended that no scorer could judge, or has yet."""
        scored = {line["attempt"] for line in self.scores if line["correct"] is not None or not line["error"]}
        ends = (line for line in self.journal if line["type"] == "end" and "interrupted" not in line)
        return any(line["attempt"] not in scored for line in ends)

    def may_warn_of(self, code: str) -> bool:
        """False only if summary.json is as new as the journal, and has no warning with this code."""
        summary, journal = self.path / "summary.json", self.path / "journal.jsonl"
        with contextlib.suppress(OSError):
            return summary.stat().st_mtime < journal.stat().st_mtime or code.encode() in summary.read_bytes()
        return True

    def readings_path(self, recording: int) -> Path:
        """Where the sampler of this recording appends."""
        return self.path / f"readings-{recording}.csv"

    def write_table(self, name: Literal["queries", "spans"], frame: "pd.DataFrame") -> None:
        """Write a table in each of its formats."""
        write_table(self.path, name, frame)

    def write_summary(self, summary: Summary) -> None:
        """Write summary.json."""
        text = json.dumps(summary, indent=2, allow_nan=False) + "\n"
        replace_file(self.path / "summary.json", lambda path: path.write_text(text))

    def write_page(self, html: str) -> None:
        """Write report.html."""
        replace_file(self.path / "report.html", lambda path: path.write_text(html, encoding="utf-8"))


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Refuse a folder that another process writes. The system frees the lock when its holder dies."""
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(f"Another process is writing {folder}. Wait for it to end, or stop it.") from None
    with held:
        yield


def write_table(folder: Path, name: str, frame: "pd.DataFrame") -> None:
    """Write a table in each of its formats."""
    from ipw.store._tables import table_writers

    for suffix, write in table_writers(frame).items():
        replace_file(folder / f"{name}.{suffix}", write)


def replace_file(path: Path, write: Callable[[Path], object]) -> None:
    """Write under another name first, so that a reader never sees half a file."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        write(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(output_dir: str) -> None:
    """Refuse, without making anything, a place where no run folder can be made."""
    wanted = Path(output_dir).expanduser().absolute()
    try:
        tempfile.TemporaryFile(dir=next(path for path in (wanted, *wanted.parents) if path.exists())).close()
    except OSError as error:
        raise UsageError(f"Cannot write in {output_dir}: {error.strerror}. Choose another --output-dir.") from error
