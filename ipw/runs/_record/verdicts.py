"""Give a recording's queries their verdicts from outside, and say what matched nothing."""

from collections.abc import Iterator
from pathlib import Path

from ipw._records.blame import blame_of
from ipw._records.note import Note
from ipw.errors import UsageError
from ipw.runs._record import harbor, lm_eval, table
from ipw.runs._record.matching import Matched, Metrics
from ipw.runs._record.queries import Sorted, Verdict

_KINDS = "lm-eval's --output_path (run it with --log_samples), a job's folder of Harbor, or a table"


def give_verdicts(found: Sorted, given: str | None, metric: str | None, began_unix: float) -> list[Note]:
    """This may merge and rename the queries of `found`. The notes hold counts, and no text of the run."""
    metrics = Metrics(metric)
    if not given:
        notes = list(_from_hook(found, metrics))
        if metric and not metrics.used:
            raise UsageError("--verdict-metric chooses among a harness's scores, and there are none. Add --verdicts.")
        return [*notes, *_on_scores(found, metrics)]
    matched = _read(Path(given).expanduser(), found, metrics, began_unix)
    is_old = any(file.stat().st_mtime < began_unix for file in matched.files)
    if is_old and found.exit and (found.exit["status"] or found.exit["interrupted"]):
        raise UsageError(f"{given} is from before this recording, whose command did not finish. Record it again.")
    without = sum(not query.verdict for query in found.queries)
    if without == len(found.queries):
        raise UsageError(
            f"None of the {matched.left_over:,} verdicts in {given} matches one of the {without:,} queries. "
            + matched.remedy
        )
    notes = list(_on_scores(found, metrics))
    if without or matched.left_over:
        cause = (
            f"{without:,} of {len(found.queries):,} queries got no verdict from --verdicts, and {matched.left_over:,} "
            "of its rows match no query, or match in more than one way. Figures per correct answer leave out queries "
            "without a verdict, and their joules."
        )
        notes.append(Note("verdicts_unmatched", cause, matched.remedy))
    if is_old:
        cause = "The verdicts were written before the recording began, so they may be of other answers."
        notes.append(Note("verdicts_old", cause, "Give those that this command wrote, with ipw report --verdicts."))
    return notes


def _read(path: Path, found: Sorted, metrics: Metrics, began_unix: float) -> Matched:
    if not path.exists() and not (path.suffix == ".json" and lm_eval.files_in(path.parent, began_unix)):
        raise UsageError(f"--verdicts {path} does not exist. Give {_KINDS}.")
    try:
        # Given FILE.json, lm-eval writes beside it.
        if files := lm_eval.files_in(path if path.exists() else path.parent, began_unix):
            return lm_eval.match(files, found, metrics)
        if trials := harbor.trials_in(path):
            return harbor.match(trials, found, metrics)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"Cannot read the verdicts in {path}: {error!r:.200}. Give the files as written.") from error
    if path.is_dir():
        raise UsageError(f"{path} holds no samples_*.jsonl and no trial's result.json. Give {_KINDS}.")
    return table.match(path, found, metrics)


def _from_hook(found: Sorted, metrics: Metrics) -> Iterator[Note]:
    results = [(query, query.result) for query in found.queries if query.result]
    names: dict[str | None, dict[str, object]] = {}
    for query, result in results:
        names.setdefault(query.task, {}).update(result["scores"])
    chosen = {task: metrics.choose(list(own)) for task, own in names.items() if own}
    failed = unscored = 0
    for query, result in results:
        if not (name := chosen.get(query.task)) or result["cancelled"]:
            continue
        if name in result["scores"]:
            query.verdict = Verdict(f"Inspect {name}", result["scores"][name], result["answers"][name])
        elif result["error"] and not any(blame_of(turn.error) == "server" for turn in query.turns):
            query.verdict, failed = Verdict(f"Inspect {name}", 0), failed + 1
        else:
            unscored += 1
    if failed:
        cause = f"{failed:,} samples failed unscored. They count as wrong here; Inspect's accuracy leaves them out."
        yield Note("verdicts_for_failures", cause, "Mend what ipw report --query ID shows.")
    if unscored:
        cause = f"{unscored:,} samples have no score, so figures per correct answer leave them out."
        yield Note("verdicts_unmatched", cause, "See Inspect's log, and the server's.")


def _on_scores(found: Sorted, metrics: Metrics) -> Iterator[Note]:
    if metrics.others and not metrics.wanted:
        cause = (
            f"The verdicts are by {'; '.join(metrics.used)}. The harness also gives {'; '.join(metrics.others):.300}."
        )
        yield Note("verdict_metric_chosen", cause, "Choose with --verdict-metric, here or in ipw report.")
    scores = [query.verdict.score for query in found.queries if query.verdict]
    if partial := sum(score not in (0, 1) for score in scores):
        cause = (
            f"{partial:,} scores are neither 0 nor 1, and only 1 or more counts as correct. "
            f"The mean score is {sum(scores) / len(scores):.3g}."
        )
        yield Note("verdicts_partial", cause, "Choose a metric of right and wrong with --verdict-metric.")
