"""What is left of one cell, and one step of that."""

import contextlib
import dataclasses
from pathlib import Path

from ipw._records.run import count_of
from ipw.errors import IpwError
from ipw.runs._past import past_of
from ipw.runs._provenance import stored, with_packages
from ipw.runs._resume import go_on
from ipw.runs._run import start
from ipw.runs._runner import OnProgress
from ipw.runs._scoring import open_scorer, score_folder
from ipw.runs._study.identity import AMENDABLE, Placed
from ipw.runs._study.plan import Plan
from ipw.store import RunFolder, cell_record, write_cell_record


@dataclasses.dataclass(frozen=True, slots=True)
class Step:
    """Bring a cell up to `passes` passes. A step that asks nothing only scores, or amends the run's record."""

    placed: Placed
    passes: int
    retry_errors: bool = False
    asks: bool = True
    # How many of the questions are asked, if only a pilot's are.
    pilot: int | None = None

    def __str__(self) -> str:
        cell = self.placed.cell
        work = f"pass {self.passes} of {cell.config.repeats}" if self.asks else "scoring the stored replies"
        return f"{cell.label}: {work}"


def steps_left(placed: Placed, retry_errors: bool, *, afresh: bool = False) -> list[Step]:
    """None for a cell that is done. A damaged one is not done; running it says why."""
    repeats = placed.cell.config.repeats
    steps = [Step(placed, passes, retry_errors and passes == repeats) for passes in range(1, repeats + 1)]
    if not afresh:
        with contextlib.suppress(IpwError):
            folder = RunFolder(placed.path)
            if count_of(folder.record) < placed.found.questions:
                return steps
            pasts = {retry: past_of(folder, retry_errors=retry) for retry in {False, retry_errors}}
            steps = [step for step in steps if not pasts[step.retry_errors].has_passes(folder, step.passes)]
            if not steps and (folder.lacks_verdicts() or _is_outdated(placed, folder)):
                return [Step(placed, repeats, asks=False)]
    return steps


def in_order(plan: Plan, steps: list[Step]) -> list[Step]:
    """Every cell's first pass, then every cell's second."""
    named = {(step.passes, step.placed.cell.label): step for step in steps}
    turns = (
        (passes, cell.label) for passes in sorted({step.passes for step in steps}) for cell in plan.order(passes - 1)
    )
    return [named[turn] for turn in turns if turn in named]


def advance(step: Step, path: Path, on_progress: OnProgress = None) -> str | None:
    """Take the step in the run folder `path`. What goes wrong is returned, so that other cells go on."""
    placed, cell = step.placed, step.placed.cell
    try:
        if path.exists():
            _amend(placed, RunFolder(path))
        with cell.server.running() if cell.server and step.asks else contextlib.nullcontext():
            if path.exists():
                settings = cell.settings | {"max_queries": placed.found.questions}
                outcome = go_on(
                    RunFolder(path),
                    settings,
                    on_progress,
                    retry_errors=step.retry_errors,
                    passes=step.passes,
                    pilot=step.pilot,
                )
            else:
                config = dataclasses.replace(cell.config, output_dir=str(path.parent))
                outcome = start(
                    config,
                    on_progress,
                    name=path.name,
                    passes=step.passes,
                    pilot=step.pilot,
                    on_folder=lambda folder: write_cell_record(folder.path, placed.record),
                )
        results = outcome.unwrapped()
    except Exception as error:
        return str(error) if isinstance(error, IpwError) else f"{type(error).__name__}: {error}"
    return None if results.summary["statuses"]["ok"] else f"Every query failed: {results.queries.error.iloc[0]}"


def _amendments(placed: Placed) -> dict[str, object]:
    return dict(stored({name: getattr(placed.cell.config, name) for name in AMENDABLE}))


def _is_outdated(placed: Placed, folder: RunFolder) -> bool:
    config = folder.record["config"]
    return (
        config | _amendments(placed) != config
        or _scorer_was_edited(placed, folder)
        or _has_other_verdicts(placed, folder)
    )


def _scorer_was_edited(placed: Placed, folder: RunFolder) -> bool:
    kept = cell_record(folder.path)
    return kept is not None and kept["scorer_source"] != placed.found.scorer_source


def _has_other_verdicts(placed: Placed, folder: RunFolder) -> bool:
    latest = {line["attempt"]: line["scorer"] for line in folder.scores}
    return any(scorer != placed.found.scorer for scorer in latest.values())


def _amend(placed: Placed, folder: RunFolder) -> None:
    """Make the run's record and verdicts those of the cell as it is now."""
    config, found = placed.cell.config, placed.found
    with folder.locked():
        edited = _scorer_was_edited(placed, folder)
        if edited or _has_other_verdicts(placed, folder):
            with open_scorer(config.scorer or found.scorer, config) as scorer:
                score_folder(folder, scorer, again=edited and not scorer.needs_judge)
            write_cell_record(folder.path, placed.record)
        record = folder.record.copy()
        record["config"] = record["config"] | _amendments(placed)
        if record["scorer"] != found.scorer:
            record["versions"] = with_packages(record["versions"], found.packages)
        # The study may have been moved. It is from here that its questions were checked.
        record["scorer"], record["working_directory"] = found.scorer, str(Path.cwd())
        if record != folder.record:
            folder.amend(record)
