"""A forecast in words."""

import shlex
from collections.abc import Iterator

from ipw._records.forecast import Costs, Forecast, RunForecast
from ipw._records.summary import Metric
from ipw._text import inert
from ipw.analysis import dollars, figure, with_interval


def forecast_as_text(forecast: Forecast) -> str:
    """Each run, a study's total, and the command that does the rest."""
    lines = []
    for run in forecast["runs"]:
        title = f"{run['queries']:,} queries, forecast from {run['pilot_queries']:,}"
        lines += [f"{run['label']}: {title}" if run["label"] else title, *_costs(run)]
        lines += [*_needed(run, forecast["within"]), *(f"  Note: {note}" for note in run["notes"]), ""]
    if len(forecast["runs"]) > 1 and not forecast["failures"]:
        lines += [f"The whole study: {forecast['queries']:,} queries", *_costs(forecast), ""]
    lines.append(f"Ranges are 90%, and include the pilot, which is kept. To ask the rest: {forecast['command']}")
    return "\n".join(map(inert, lines))


def _costs(costs: Costs) -> Iterator[str]:
    def line(name: str, metric: Metric, known: str) -> str:
        return f"  {name:<8} {known if metric['value'] is not None else 'unknown. ' + metric.get('reason', '')}"

    seconds, kwh, usd = costs["seconds"], costs["kwh"], costs["usd"]
    yield line("Time", seconds, f"{with_interval(seconds, word=_time)}, and {_time(costs['setup_seconds'])} to set up")
    yield line("Energy", kwh, with_interval(kwh, " kWh") + ", from a sensor's estimate" * costs["kwh_is_estimate"])
    yield line("Dollars", usd, with_interval(usd, word=dollars) + ", electricity alone" * costs["usd_is_electricity"])


def _needed(run: RunForecast, within: float) -> Iterator[str]:
    need = run["needed"]
    metric = need["metric"].replace("usd", "dollars").replace("correct", "correct answer").replace("_", " ")
    goal, questions, passes = f"  For {metric} within {100 * within:g}%:", need["questions"], need["passes"]
    if not (questions and passes):
        yield f"{goal} {need['reason']}"
        return
    yield f"{goal} about {questions:,} questions, in {'one pass' if passes == 1 else f'{passes:,} passes'}."
    if not run["label"] and (questions > run["questions"] or passes > run["passes"]):
        flags = f" --max-queries {questions}" * (questions > run["questions"])
        flags += f" --repeats {passes}" * (passes > run["passes"])
        yield f"  That is more than this forecast covers. To ask it: ipw resume {shlex.quote(run['path'])}{flags}"


def _time(seconds: float | None) -> str:
    size, unit = next((own for own in ((3600, "h"), (60, "min")) if (seconds or 0) >= 2 * own[0]), (1, "s"))
    return f"{figure(seconds and seconds / size, 2)} {unit}"
