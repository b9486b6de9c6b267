"""A run or a comparison as plain text and tables, which the terminal, the page and the exports all show."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ipw._records.rows import Story
from ipw._records.summary import Group, Metric, Summary, Totals
from ipw.analysis import counted, dollars, figure, listed, percent, with_interval

OUTCOME_NAMES = {
    "correct": "Correct",
    "wrong": "Wrong",
    "loop": "Looped",
    "truncated": "Truncated",
    "timeout": "Timed out",
    "error": "Error",
    "unscored": "Unscored",
}
_PHASES = {
    "server": "from the server's timings",
    "stream": "from the times of streamed tokens",
    "fitted": "estimated from token counts",
}
_OVER_THE_WALL = "The devices drew more than the whole machine. Check that its meter sees every supply of this one."


@dataclass(frozen=True, slots=True)
class Table:
    """Cells of plain text. `notes` go wherever the table goes.

    The columns after the first may fall into equal `groups`. Their headings then read `GROUP: HEADING`.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)


def title_of(summary: Summary) -> str:
    """What ran."""
    return f"{summary['agent']} with {listed(models_of(summary))} on {summary['dataset']}"


def models_of(summary: Summary) -> list[str]:
    """The models that were called, or the run's if no call was seen."""
    return [row["model"] for row in summary["by_model"]] or [summary["model"]]


def source_of(summary: Summary | Story) -> str:
    """What kind of joules a run's are."""
    source = summary["energy_source"].replace("mixed", "partly estimated")
    return source + (", the client's alone" if summary["energy_scope"] == "client" else "")


def selection_of(summary: Summary) -> str:
    """How the questions were chosen."""
    chosen = summary["selection"]
    count, available = f"{chosen['count']:,}", f"{chosen['available']:,}"
    said = {
        "first": f"the first {count} of {available} questions",
        "sample": f"a sample of {count} of {available} questions",
    }.get(chosen["method"], f"all {count} questions" if chosen["count"] > 1 else "one question")
    return (
        said
        + f" of the {chosen['split']} split" * bool(chosen["split"])
        + f", seed {chosen['seed']}" * (chosen["seed"] is not None)
    )


def explained(metric: Metric, unit: str = "", word: Callable[[float | None], str] = figure) -> str:
    """A metric with its interval, and why, if it has no value."""
    return with_interval(metric, unit, word) + (f". {metric['reason']}" if metric["value"] is None else "")


def parts_of(totals: Totals) -> dict[str, float]:
    """The parts that add up to a run's joules, where those are known."""
    model, tools, rest = totals["lm_joules"], totals["tool_joules"], totals["overhead_joules"]
    if model is None or rest is None:
        return {}
    if tools is None:
        return {"model": model, "tools and overhead": rest}
    return {"model": model, "tools": tools, "overhead": rest}


def wall_parts(summary: Summary) -> dict[str, float]:
    """How the whole machine's joules divide, where those of its devices are known too."""
    devices, total = summary["energy_basis"], summary["totals"]["machine_joules"]
    # The client's devices are no part of another host's machine.
    hosts = {own.get("host_meter") for own in summary["machines"] if own not in devices}
    inside = [own for own in devices if own.get("host_meter") in hosts]
    if not total or not inside or any(own["joules"] is None for own in inside):
        return {}
    parts: dict[str, float] = {}
    for own in sorted(inside, key=lambda own: ("gpu", "cpu", "dram").index(own["kind"])):
        name = own["kind"].upper() + " (estimated)" * (own["source"] == "estimate")
        parts[name] = parts.get(name, 0) + (own["joules"] or 0)
    return parts | {"the rest": total - sum(parts.values())}


def _left_out(metric: Metric, of: str) -> str:
    return f"; leaves out {count:,} of the {of}" if (count := metric.get("left_out")) else ""


def figures_of(summary: Summary) -> dict[str, str]:
    """A run's main figures by name. Those in brackets are 95% intervals."""
    totals, count, latency = summary["totals"], max(summary["queries"], 1), summary["latency_seconds"]

    def each(total: int | None) -> str:
        return "unknown" if total is None else f"{total / count:,.0f}"

    shown = {
        "Queries": f"{summary['queries']} of {summary['planned']}; {selection_of(summary)}",
        "Accuracy": explained(summary["accuracy"], word=percent),
        "Joules per correct answer": explained(summary["joules_per_correct"], " J"),
        "Joules per query": with_interval(summary["joules_per_query"], " J"),
    }
    if summary["scored"]:
        shown["Accuracy"] += f"; {summary['correct']} of {summary['scored']} by the {summary['scorer']} scorer"
    if not summary["scored"] and summary["joules_per_query"]["value"] is None:
        shown["Joules per query"] = explained(summary["joules_per_query"])
    if replaced := summary["replaced"]:
        first = with_interval(replaced["accuracy"], word=percent), with_interval(replaced["joules_per_correct"], " J")
        shown["On first attempts"] = "{}, {} per correct answer".format(*first) + f"; {replaced['attempts']:,} replaced"
    if outside := summary["outside_queries"]:
        shown["Outside every query"] = f"{figure(outside['joules'])} J, in {outside['calls']:,} of the model calls"
    if totals["cost_usd"] is not None:
        shown["Dollars per correct answer"] = explained(summary["usd_per_correct"], word=dollars)
        total = "at least " * summary["cost_is_lower_bound"] + dollars(totals["cost_usd"])
        shown["Dollars per query"] = f"{explained(summary['usd_per_query'], word=dollars)}; {total} in all"
    if (price := summary.get("electricity_usd_per_kwh")) is not None:
        shown["Electricity"] = f"${price:g} a kWh; energy {source_of(summary)}; no hardware, cooling or idle hours"
    if totals["provider_joules_low"] is not None and totals["provider_joules_high"] is not None:
        low, high = (figure(end / count, 2) for end in (totals["provider_joules_low"], totals["provider_joules_high"]))
        shown["Provider's energy"] = f"{low} to {high} J per query; EcoLogits' estimate, not measured"
    if "carbon_grams_per_kwh" in summary:
        per = "correct answer" if summary["scored"] else "query"
        grams = summary["co2e_grams_per_correct"] if summary["scored"] else summary["co2e_grams_per_query"]
        shown[f"CO2e per {per}"] = f"{with_interval(grams, ' g')} at {summary['carbon_grams_per_kwh']:g} g/kWh"
    if (per_token := summary["joules_per_output_token"])["value"] is not None:
        shown["Joules per output token"] = with_interval(per_token, " J") + _left_out(per_token, "queries")
    tokens = f"{each(totals['input_tokens'])} in, {each(totals['output_tokens'])} out"
    shown["Tokens per query"] = tokens.replace("unknown in, unknown out", "unknown")
    if summary["queries"]:
        shown["Seconds per query"] = f"median {figure(latency['p50']['value'])}, p95 {figure(latency['p95']['value'])}"
    return shown | _energy(summary) | (_serving(summary) if summary["energy_scope"] != "client" else {})


def phases_of(summary: Summary) -> str:
    """Where the calls' phases come from, such as `from the server's timings`."""
    calls = {name: count for name, count in summary["phases"]["calls"].items() if count}
    return listed([_PHASES[name] + f" ({count:,} calls)" * (len(calls) > 1) for name, count in calls.items()])


def _serving(summary: Summary) -> dict[str, str]:
    phases, totals, shown = summary["phases"], summary["totals"], {}
    read = "input token" + " not cached" * phases["cached_tokens_known"]
    for name, rate, joules, token in [
        ("Prefill", summary["joules_per_input_token"], totals["prefill_joules"], read),
        ("Decode", summary["joules_per_decoded_token"], totals["decode_joules"], "output token"),
    ]:
        if rate["value"] is not None:
            shown[name] = f"{with_interval(rate, ' J')} per {token}{_left_out(rate, 'calls')}"
            if joules is not None and totals["joules"]:
                shown[name] += f"; {figure(joules)} J in all, {percent(joules / totals['joules'])}"
    if summary["mean_batch"] is not None:
        shown["Mean batch"] = f"{summary['mean_batch']:.1f} calls served at once"
    if source := phases_of(summary):
        source = source if "Prefill" in shown or not phases["remedy"] else "prefill and decode are unknown"
        shown["Phases"] = ". ".join(filter(None, [source, phases["remedy"]]))
    verification = summary["verification"]
    return shown | ({"Verification": verification["sentence"]} if verification else {})


def _energy(summary: Summary) -> dict[str, str]:
    totals, devices = summary["totals"], summary["energy_basis"]
    shown = {"Energy": f"{source_of(summary)} ({', '.join(counted(device['name'] for device in devices))})"}
    if len(devices) > 1:
        shown["By device"] = ", ".join(
            f"{own['id']} {figure(own['joules'])} J {'estimated' if own['source'] == 'estimate' else 'measured'}"
            for own in devices
        )
    if machines := [own for own in summary["machines"] if own not in devices]:
        source = "estimated" if any(own["source"] == "estimate" for own in machines) else "measured"
        joules = sum(math.nan if own["joules"] is None else own["joules"] for own in machines)
        is_over = (wall := wall_parts(summary)).get("the rest", 0) < 0
        shown["Whole machine"] = f"{figure(joules)} J {source}" + ", of which its devices drew a part" * (not is_over)
        if wall:
            divided = ", ".join(f"{name} {percent(own / sum(wall.values()))}" for name, own in wall.items())
            shown["At the wall"] = _OVER_THE_WALL if is_over else divided
    if totals["joules"] and summary["energy_scope"] != "client":
        split = ", ".join(f"{name} {percent(joules / totals['joules'])}" for name, joules in parts_of(totals).items())
        shown["Split"] = ". ".join(filter(None, [split or "unknown", summary["energy_reasons"].get("tool_joules")]))
        if lost := [row for row in summary["by_outcome"] if row["outcome"] not in ("correct", "unscored")]:
            shown["Spent on failures"] = ", ".join(
                f"{OUTCOME_NAMES[row['outcome']].lower()} {percent(row['share'])}" for row in lost
            )
    if spread := summary["pass_spread"]:
        parts = [f"joules {spread['joules']:.1%}"] if spread["joules"] is not None else []
        parts += [f"accuracy {100 * spread['accuracy']:.1f} points"] if spread["accuracy"] is not None else []
        shown["Spread between passes"] = f"{', '.join(parts) or 'unknown'} (standard deviation of {spread['passes']})"
    return shown


def breakdown_tables(summary: Summary) -> list[Table]:
    """The breakdowns that have something to show."""

    def groups(name: str, heading: str, named: Iterable[tuple[str, Group]]) -> Table:
        rows = [
            [
                label,
                f"{row['queries']:,}",
                with_interval(row["accuracy"], word=percent),
                *(with_interval(row[key]) for key in ("joules_per_query", "joules_per_correct")),
            ]
            for label, row in named
        ]
        header = [heading, "Queries", "Accuracy", "J per query", "J per correct answer"]
        known = [place for place in range(len(header)) if not place or any(row[place] != "unknown" for row in rows)]
        header, *rows = ([row[place] for place in known] for row in [header, *rows])
        return Table(f"By {name}", header, rows if len(rows) > 1 else [])

    tools = [
        [
            row["tool"],
            f"{row['calls']:,}",
            f"{row['errors']:,}",
            figure(row["seconds"]),
            figure(row["joules"]),
            percent(row["share"]),
        ]
        for row in summary["by_tool"]
    ]
    inferred = ", inferred from the time between model calls" * any(row["inferred"] for row in summary["by_tool"])
    tables = [
        groups("category", "Category", ((row["category"], row) for row in summary["by_category"])),
        model_table(summary),
        Table(f"By tool{inferred}", ["Tool", "Calls", "Errors", "Seconds", "Joules", "Share"], tools),
        groups("pass", "Repeat", ((str(row["repeat"]), row) for row in summary["by_pass"])),
    ]
    return [table for table in tables if table.rows]


def model_table(summary: Summary) -> Table:
    """Empty where every call went to the run's own model."""
    rows = [
        [
            row["model"],
            *("unknown" if n is None else f"{n:,}" for n in (row["calls"], row["input_tokens"], row["output_tokens"])),
            figure(row["seconds"]),
            figure(row["joules"]),
            percent(row["share"]),
        ]
        for row in summary["by_model"]
    ]
    joules = "Client's joules" if summary["energy_scope"] == "client" else "Joules"
    header = ["Model", "Calls", "Tokens in", "Tokens out", "Seconds", joules, "Share"]
    return Table("By model", header, rows if models_of(summary) != [summary["model"]] else [])
