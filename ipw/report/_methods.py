"""A methods paragraph, made from a run's own record."""

from ipw._records.run import is_open_ended
from ipw._settings.parameters import leaves
from ipw.analysis import Results, counted, electricity_in_words, in_flight, listed, replaced_in_words, worded
from ipw.report._facts import models_of, phases_of, selection_of, source_of

_HOW = {
    "counter": "measured with the energy counter of",
    "power": "measured by integrating the power readings of",
    "estimate": "estimated, not measured, for",
}


def methods_of(results: Results) -> str:
    """What ran, on what, how it was metered, and what the intervals mean."""
    record, summary, config = results.record, results.summary, results.record["config"]
    server, hardware = record["server"], record["hardware"]
    tools = [tool["name"] for tool in record["agent_facts"].get("tools", [])]
    served = [" ".join(filter(None, [server["software"], server["version"]])), server["quantization"]]
    unset = "the caller's settings" if is_open_ended(record) else "the server's temperature"
    served.append(unset if config["temperature"] is None else f"temperature {config['temperature']:g}")
    served.append(config["max_tokens"] and f"at most {config['max_tokens']:,} tokens a reply")
    served.append(config.get("reasoning_effort") and f"reasoning effort {config['reasoning_effort']}")
    served += [f"{name}={worded(value)}" for name, value in leaves(config.get("model_params"))]
    outside, is_marked = is_open_ended(record), record["agent_facts"].get("kind") == "meter"
    repeats = max(len(summary["by_pass"]), 1) if outside else config["repeats"]
    passes = "one pass" if repeats == 1 else f"{repeats} passes"
    at_once = in_flight(results.queries) if outside else config["concurrency"]
    pace = f"with {at_once:.1f} in flight on average" if outside else f"at concurrency {at_once}"
    unfinished = f"Only {summary['queries']:,} of the {summary['planned']:,} queries finished."
    failures = (
        "its verdicts stand for errors and timeouts too"
        if outside and not is_marked
        else "errors and timeouts ({:,}) count as wrong"
    )
    sources: dict[str, list[str]] = {}
    for device in summary["energy_basis"]:
        sources.setdefault(device["source"], []).append(device["name"])
    failed = summary["queries"] - summary["statuses"]["ok"]
    on_hub = [f"{key} {value}" for key in ("subset", "commit") if (value := record["dataset"].get(key))]
    version = f" ({', '.join(on_hub)})" if on_hub else ""
    price = summary.get("electricity_usd_per_kwh")
    sentences = [
        f"The {summary['agent']} agent{f' (tools: {listed(tools)})' if tools else ''} ran {record['model']} "
        f"({', '.join(filter(None, served))}) on {summary['dataset']}{version}: {selection_of(summary)}, in {passes} "
        f"{pace}.",
        models_of(summary) != [record["model"]] and f"Its calls went to {listed(models_of(summary))}.",
        not summary["finished"] and ("The recording was cut short." if outside else unfinished),
        summary["scored"]
        and f"Answers were judged by the {summary['scorer']} scorer; {failures.format(failed)}, "
        "and the energy of wrong answers is counted.",
        summary["replaced"] and replaced_in_words(summary["replaced"]),
        f"Energy was {listed([f'{_HOW[source]} {listed(counted(names))}' for source, names in sources.items()])}.",
        "It is the client's alone, as the model ran on another machine, and gives no efficiency figure."
        if summary["energy_scope"] == "client"
        else "It includes idle power while a query ran, and all that the program did inside the queries that it marked."
        if is_marked
        else "It includes idle power while a query ran, and leaves out model loading, warm-up and scoring.",
        at_once > 1
        and "Calls that overlap pay for their own prefill and share the decode steps that they are in, and the CPU "
        "energy of any rule-based scoring that ran meanwhile is theirs too.",
        summary["energy_scope"] != "client"
        and summary["mean_batch"] is not None
        and f"The calls' phases are {phases_of(summary)}, and the mean batch was {summary['mean_batch']:.1f}.",
        summary["verification"] and summary["verification"]["sentence"],
        summary["totals"]["cost_usd"] is not None and "Dollars are list prices for the tokens that the server counted."
        if price is None
        else electricity_in_words("this run", price, f"energy {source_of(summary)}"),
        summary["cost_is_lower_bound"] and "They are a lower bound, since the tokens of some calls are unknown.",
        "carbon_grams_per_kwh" in summary and f"CO2e assumes {summary['carbon_grams_per_kwh']:g} g/kWh.",
        "Intervals are 95%, with the question as the unit: Wilson's for accuracy, Student's t on the logarithm with "
        "a correction for skew for means, and the two combined (MOVER) for costs per correct answer. They do not "
        "cover the sensors' calibration or drift between runs.",
        at_once > 1 and "They are widened for the dependence between queries that overlap.",
        f"The run was made on {record['created'][:10]} with ipw {record['versions']['ipw']} on {hardware['cpu']} "
        f"({hardware['logical_cpus']} logical CPUs).",
    ]
    return " ".join(sentence for sentence in sentences if sentence)
