"""What a reader should know before trusting a run's figures. Each warning gives cause and remedy."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ipw.analysis._serving import serving_warnings

_FEW_QUESTIONS = 30
_FEW_CORRECT = 10
_NOTABLE_SHARE = 0.1
_HEAVY_CACHE = 0.5

# A flag on a row -> what it means, said after "N queries".
_FLAGS = {
    "unparsed_tool_call": "wrote a tool call that the server did not parse. Try --tool-protocol text.",
    "prompt_truncated": "had a prompt that stopped growing, as if truncated. Raise the server's context size.",
    "left_stray_work": "timed out with work that could not be stopped. Make that tool async, or give it a time limit.",
    "overlaps_stray_work": "overlap unstopped work of a timed-out query, and are charged for its energy.",
    "retried": "retried a model call; the waits count as overhead. Lower --concurrency if the server limits its rate.",
    "scorer_error": "could not be scored, and are left out of accuracy. See scores.jsonl for the errors.",
    "scorer_timeout": "gave an answer that took too long to compare; they count as wrong. See scores.jsonl for which.",
    "unread_attachment": "had an attachment that the agent did not read. Add --tool read_file, or --model-takes.",
    "no_network": "called a web tool that had no network. Check it and --searxng-url, or replay a --web-cache.",
    "web_replayed": "got web replies from --web-cache, so their joules omit the download. Compare like with like.",
    "no_answer_found": "gave a reply with no answer to take; they count as wrong. Read one with ipw report --query ID.",
    "no_model_call": "made no model call through the proxy, so their tokens are unknown. "
    "Make the program use OPENAI_BASE_URL and OPENAI_API_KEY.",
}


def flag_counts(queries: pd.DataFrame) -> Counter[str]:
    """How many rows carry each flag."""
    return Counter(" ".join(queries["flags"].dropna()).split())


def warnings_of(
    record: dict[str, Any], summary: dict[str, Any], queries: pd.DataFrame, spans: pd.DataFrame
) -> list[str]:
    """The warnings that a run's tables, and the rest of its summary, give rise to."""
    errors = Counter(queries.error.dropna())
    commonest = errors.most_common(1)[0][0][:300] if errors else "see the error column."
    counted = {
        f"failed; they count as wrong. Most often: {commonest}": len(queries) - summary["statuses"]["ok"],
        "had a reply truncated at the token cap. Raise --max-tokens.": (queries.stop_reason == "truncated").sum(),
        **{meaning: summary["flags"].get(flag, 0) for flag, meaning in _FLAGS.items()},
    }
    warnings = [f"{count} of {len(queries)} queries {meaning}" for meaning, count in counted.items() if count]
    warnings += _size(summary)
    if summary["energy_scope"] == "client":
        warnings.append("The energy scope is client: no sensor saw the model. If its host is yours, add --meter.")
    else:
        warnings += [
            *serving_warnings(summary, spans),
            *_drift(summary),
            *_cache(record, spans),
            *_harness(summary, queries),
        ]
    return warnings


def _size(summary: dict[str, Any]) -> Iterator[str]:
    if not summary["finished"]:
        yield f"The run is unfinished: {summary['queries']} of {summary['planned']} queries. ipw resume completes it."
    if 0 < summary["questions"] < _FEW_QUESTIONS:
        yield (
            f"Too few questions ({summary['questions']}) for a narrow interval. "
            "Ask 100 or more (--max-queries) before you publish."
        )
    elif summary["scored"] and summary["correct"] < _FEW_CORRECT:
        yield (f"Too few correct answers ({summary['correct']}) to fix the cost of one. Ask more questions.")


def _drift(summary: dict[str, Any]) -> Iterator[str]:
    remedy = "Look for heat or other work on the machine, and interleave the runs that you compare with ipw study."
    if change := summary["drift_over_run"]:
        amount = f"{abs(change):.0%} {'more' if change > 0 else 'fewer'}"
        yield f"Energy drifted: the same tokens took {amount} joules in the run's second half. {remedy}"
    elif ((summary["pass_spread"] or {}).get("joules") or 0) > _NOTABLE_SHARE:
        yield f"Joules vary by {summary['pass_spread']['joules']:.0%} between passes, by drift or by chance. {remedy}"


def _cache(record: dict[str, Any], spans: pd.DataFrame) -> Iterator[str]:
    """Later calls of a query reuse its own prompt anywhere. What a first call finds cached, another query paid for."""
    if "threads" in (record.get("server") or {}) and record["config"]["repeats"] == 1:
        # The embedded engine starts cold, so in one pass it can cache only the instructions, at this run's own cost.
        return
    firsts = spans.loc[spans.kind == "lm", ["query_id", "repeat", "input_tokens", "cached_tokens"]]
    firsts = firsts.drop_duplicates(["query_id", "repeat"])
    given, cached = firsts.input_tokens.sum(), firsts.cached_tokens.sum()
    if given and cached / given > _HEAVY_CACHE:
        yield (
            f"The prompt cache held {cached / given:.0%} of each query's first prompt, so a cold server would take "
            "more. Compare only with runs that cache alike, or switch the server's cache off."
        )


def _harness(summary: dict[str, Any], queries: pd.DataFrame) -> Iterator[str]:
    harness, machine, joules = summary["harness_cpu_seconds"], summary["machine_cpu_seconds"], queries.joules.sum()
    cpus = [device for device in summary["energy_basis"] if device["kind"] == "cpu" and not device["meter"]]
    here = sum(device["joules"] or 0 for device in cpus)
    if harness and machine and joules and min(harness / machine, 1) * here / joules > _NOTABLE_SHARE:
        yield (
            f"ipw's own work was {min(harness / machine, 1):.0%} of the machine's busy time, and is in these joules. "
            "It matters less with longer queries; --sensors nvml on a GPU, or none with --meter, leaves it out."
        )
