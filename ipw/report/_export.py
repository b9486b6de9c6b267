"""Write a run, or a comparison of several, in forms that other tools take."""

import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from ipw._names import suggestion
from ipw.analysis._compare import compare
from ipw.analysis._likeness import machine_of
from ipw.analysis._results import Results
from ipw.errors import UsageError
from ipw.report._charts import comparison_charts, run_charts
from ipw.report._facts import Table, figures_of, ranking_table, title_of, verdicts_of
from ipw.report._files import rebuild, write_text
from ipw.report._markup import latex, markdown
from ipw.report._methods import methods_of
from ipw.report._perfetto import trace_of
from ipw.store._folder import RunFolder
from ipw.store._shareable import write_shareable

# A name with no suffix is a folder.
_NAMES = {
    "markdown": "table.md",
    "latex": "table.tex",
    "plots": "plots",
    "perfetto": "trace.json",
    "share": "share",
    "gaia": "submission.jsonl",
}
_FOR_SEVERAL = ["markdown", "latex", "plots"]


def export(runs: Sequence[Results], formats: Sequence[str], output: Path | None, repeat: int = 0) -> Iterator[Path]:
    """Write each format, or all that apply, and give its path. With one format, `output` is that path."""
    for form in formats:
        if form not in _NAMES:
            raise UsageError(f"{form!r} is no format. {suggestion(form, _NAMES)}")
        if len(runs) > 1 and form not in _FOR_SEVERAL:
            raise UsageError(f"--format {form} takes one run. Export the runs one at a time.")
    folder = output or (runs[0].path if len(runs) == 1 else Path()) / "export"
    for form in dict.fromkeys(formats or _applicable(runs)):
        path = folder / _NAMES[form]
        if output and len(formats) == 1 and not (path.suffix and output.is_dir()):
            path = output
        try:
            _write(form, runs, path, repeat)
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another --output.") from error
        yield path


def _applicable(runs: Sequence[Results]) -> list[str]:
    if len(runs) > 1:
        return _FOR_SEVERAL
    summary = runs[0].summary
    submits = summary["dataset"] == "gaia" and summary["finished"] and not runs[0].record.get("shareable")
    return [*_FOR_SEVERAL, *["perfetto"] * bool(summary["queries"]), "share", *["gaia"] * submits]


def _write(form: str, runs: Sequence[Results], path: Path, repeat: int) -> None:
    first = runs[0]
    match form:
        case "markdown" | "latex":
            write_text(path, (markdown if form == "markdown" else latex)(*_table_and_paragraphs(runs)))
        case "plots":
            from ipw.report._plots import write_plots

            if not (charts := run_charts(first) if len(runs) == 1 else comparison_charts(compare(runs))):
                logging.getLogger("ipw").warning("There is nothing to plot: no query has known joules.")
            write_plots(charts, path)
        case "perfetto":
            write_text(path, trace_of(first))
        case "share":
            copy = write_shareable(RunFolder(first.path), path, machine_of(first.record))
            rebuild(copy, first.summary.get("carbon_grams_per_kwh"))
        case "gaia":
            write_text(path, _submission(first, repeat))


def _table_and_paragraphs(runs: Sequence[Results]) -> tuple[Table, list[str]]:
    if len(runs) == 1:
        summary = runs[0].summary
        rows = [list(row) for row in figures_of(summary).items()]
        return Table(title_of(summary), ["Figure", "Value (95% interval)"], rows), [methods_of(runs[0])]
    comparison = compare(runs)
    said = [" ".join(sentences) for sentences in [*verdicts_of(comparison), comparison.notes] if sentences]
    for row, run in zip(comparison.rows, runs, strict=True):
        grams = [f" {name}: {value}." for name, value in figures_of(run.summary).items() if name.startswith("CO2e")]
        said.append(f"{row['label']}: {methods_of(run)}{''.join(grams)}")
    return ranking_table(comparison), said


def _submission(results: Results, repeat: int) -> str:
    """GAIA's leaderboard wants each question exactly once. One that failed gets an empty answer."""
    chosen, rows = results.summary["selection"], results.queries[results.queries.repeat == repeat]
    if results.summary["dataset"] != "gaia":
        raise UsageError(f"{results.path} is a run on {results.summary['dataset']}. Submit one with --dataset gaia.")
    if results.record.get("shareable"):
        raise UsageError(f"{results.path} is a shareable copy, with no answers. Export the original.")
    if repeat >= (repeats := results.record["config"]["repeats"]):
        raise UsageError(f"This run has no repeat {repeat}. Give --repeat a number from 0 to {repeats - 1}.")
    if len(rows) < chosen["count"]:
        raise UsageError(f"Only {len(rows)} of {chosen['count']} questions were asked. Finish with ipw resume.")
    if chosen["count"] < chosen["available"] or results.record["config"].get("level"):
        logging.getLogger("ipw").warning("This run asked only part of the split; the leaderboard wants all of it.")
    answers = zip(rows.query_id, rows.answer.fillna(""), strict=True)
    return "".join(json.dumps({"task_id": task, "model_answer": answer}) + "\n" for task, answer in answers)
