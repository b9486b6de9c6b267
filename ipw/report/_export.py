"""Write a run, or a comparison of several, in forms that other tools take."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ipw._extras import how_to_install
from ipw._names import suggestion
from ipw._secrets import masked
from ipw.analysis import Comparison, Results, machine_of
from ipw.errors import UsageError
from ipw.report._charts import run_charts
from ipw.report._comparison_charts import comparison_charts
from ipw.report._facts import Table, figures_of, title_of
from ipw.report._files import rebuild, write_text
from ipw.report._markup import latex, markdown
from ipw.report._methods import methods_of
from ipw.report._paper import paper_tables
from ipw.report._perfetto import trace_of
from ipw.report._ranking import ranking_tables
from ipw.report._verdicts import verdicts_of
from ipw.store import RunFolder, write_shareable

# A name with no suffix is a folder.
_NAMES = {
    "markdown": "table.md",
    "latex": "table.tex",
    "plots": "plots",
    "perfetto": "trace.json",
    "otlp": "otlp.jsonl",
    "share": "share",
    "gaia": "submission.jsonl",
}
_FOR_SEVERAL = ["markdown", "latex", "plots"]
_TRACES = "/v1/traces"


def export(
    source: Results | Comparison,
    formats: Sequence[str],
    output: Path | None,
    repeat: int = 0,
    endpoint: str | None = None,
) -> Iterator[Path | str]:
    """Write each format, or all that apply, and give its path or address. With one format, `output` is that path."""
    for form in formats:
        if form not in _NAMES:
            raise UsageError(f"{form!r} is no format. {suggestion(form, _NAMES)}")
        if isinstance(source, Comparison) and form not in _FOR_SEVERAL:
            raise UsageError(f"--format {form} takes one run. Export the runs one at a time.")
    collector = _collector(formats, output, endpoint)
    folder = output or (source.path if isinstance(source, Results) else Path()) / "export"
    for form in dict.fromkeys(formats or _applicable(source)):
        if form == "otlp" and collector and not output:
            continue
        path = folder / _NAMES[form]
        if output and len(formats) == 1 and not (path.suffix and output.is_dir()):
            path = output
        try:
            _write(form, source, path, repeat)
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another --output.") from error
        yield path
    if collector and isinstance(source, Results):
        _otlp(source, collector)
        yield masked(collector)


def _collector(formats: Sequence[str], output: Path | None, endpoint: str | None) -> str | None:
    """Where spans are to be sent, if anywhere. The variables count only for `--format otlp` without `--output`."""
    if output and output.parts[:1] in (("http:",), ("https:",)):
        raise UsageError("--output is a path. To send spans to an address, use --format otlp --endpoint URL.")
    if endpoint is not None and "otlp" not in formats:
        raise UsageError("--endpoint takes OpenTelemetry spans. Add --format otlp.")
    whole = None
    if endpoint is None and "otlp" in formats and not output:
        whole = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        endpoint = whole or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or None
    if endpoint is None:
        return None
    if not endpoint.lower().startswith(("http://", "https://")):
        raise UsageError(f"{masked(endpoint)!r} is no address of a collector. Start it with http:// or https://.")
    base, mark, query = endpoint.strip().partition("?")
    return whole or f"{base.rstrip('/').removesuffix(_TRACES)}{_TRACES}{mark}{query}"


def _otlp(run: Results, to: Path | str) -> None:
    """Write the spans to a path, or send them to an address."""
    try:
        from ipw.report._otlp import spans_of
        from ipw.report._otlp_wire import lines_of, send
    except ImportError as error:
        raise UsageError(f"--format otlp needs the OpenTelemetry libraries. {how_to_install('otel')}") from error
    if run.queries.empty:
        raise UsageError(f"{run.path} has no finished query to export. Name a run that has one.")
    if isinstance(to, Path):
        write_text(to, "".join(lines_of(spans_of(run))))
    else:
        send(spans_of(run), to)


def _applicable(source: Results | Comparison) -> list[str]:
    if isinstance(source, Comparison):
        return _FOR_SEVERAL
    summary = source.summary
    submits = summary["dataset"] == "gaia" and summary["finished"] and not source.record.get("shareable")
    return [*_FOR_SEVERAL, *["perfetto"] * bool(summary["queries"]), "share", *["gaia"] * submits]


def _write(form: str, source: Results | Comparison, path: Path, repeat: int) -> None:
    match form, source:
        case "markdown" | "latex", _:
            (*tables, last), said = _of_run(source) if isinstance(source, Results) else _of_comparison(source)
            markup = markdown if form == "markdown" else latex
            write_text(path, "\n".join([*(markup(table, []) for table in tables), markup(last, said)]))
        case "plots", _:
            from ipw.report._plots import write_plots

            if not (charts := run_charts(source) if isinstance(source, Results) else comparison_charts(source)):
                logging.getLogger("ipw").warning("There is nothing to plot: no query has a known cost.")
            write_plots(charts, path)
        case "perfetto", Results() as run:
            write_text(path, trace_of(run))
        case "otlp", Results() as run:
            _otlp(run, path)
        case "share", Results() as run:
            copy = write_shareable(RunFolder(run.path), path, machine_of(run.record["hardware"]))
            rebuild(copy, run.summary.get("carbon_grams_per_kwh"), run.summary.get("electricity_usd_per_kwh"))
        case "gaia", Results() as run:
            write_text(path, _submission(run, repeat))


def _of_run(run: Results) -> tuple[list[Table], list[str]]:
    rows = [list(row) for row in figures_of(run.summary).items()]
    return [Table(title_of(run.summary), ["Figure", "Value (95% interval)"], rows)], [methods_of(run)]


def _of_comparison(comparison: Comparison) -> tuple[list[Table], list[str]]:
    said = [" ".join(own.text for own in sentences) for sentences in verdicts_of(comparison)]
    said += [" ".join(comparison.notes)] * bool(comparison.notes)
    for row, run in zip(comparison.rows, comparison.runs, strict=True):
        grams = [f" {name}: {value}." for name, value in figures_of(run.summary).items() if name.startswith("CO2e")]
        said.append(f"{row['label']}: {methods_of(run)}{''.join(grams)}")
    return [*paper_tables(comparison), *ranking_tables(comparison)], said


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
