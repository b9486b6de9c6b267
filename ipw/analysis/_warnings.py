"""What a reader should know before trusting a run's figures. Each warning gives cause and remedy."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from ipw._records.blame import blame_of
from ipw._records.note import Note
from ipw._records.summary import Summary
from ipw.analysis._serving import serving_warnings
from ipw.analysis._unseen import CUT_OFF, NO_COUNTS

_FEW_QUESTIONS = 30
_FEW_CORRECT = 10
_NOTABLE_SHARE = 0.1
_HEAVY_CACHE = 0.5
_MOST_OFTEN = " Most often: "

# These causes follow "N of M queries".
_FAILED = Note("queries_failed", "failed; they count as wrong.", "Mend what ipw report --query ID shows.")
_FAILED_OUTSIDE = replace(
    _FAILED, cause="failed. Any verdict that they have stands; without one, accuracy leaves them out."
)
_SERVERS = Note(
    "server_failed",
    "failed at the server each time, though it served others; they count as wrong.",
    "See the server's log. ipw resume asks them again.",
)
_TRUNCATED = Note("reply_truncated", "had a reply truncated at the token cap.", "Raise --max-tokens.")
_TOKEN_NOTES = {
    CUT_OFF: Note(
        "call_cut_off",
        "had a model call that was cut off, so their tokens are unknown. Figures per token leave them out.",
        "Raise --query-timeout, or see the error column of the spans table.",
    ),
    NO_COUNTS: Note(
        "usage_missing",
        "got a reply without token counts, so their tokens are unknown. Figures per token leave them out.",
        "Have the server, and any gateway before it, send usage with every reply.",
    ),
}
_LOWER_BOUND = Note(
    "cost_lower_bound",
    "made calls of unknown cost, so the dollars are a lower bound, and so is what --max-cost counts.",
    "The token_note column says which; the provider's bill has the whole.",
)
# Each of these codes is a flag on a row.
_FLAGS = (
    Note(
        "unparsed_tool_call",
        "wrote a tool call, in its text or its thinking, that the server did not parse.",
        "Try --tool-protocol text.",
    ),
    Note(
        "prompt_truncated",
        "had a prompt that the server counted as shorter than it was, as if cut.",
        "Raise the server's context size.",
    ),
    Note(
        "left_stray_work",
        "timed out with work that could not be stopped.",
        "Make that tool async, or give it a time limit.",
    ),
    Note(
        "overlaps_stray_work",
        "may overlap work of a timed-out query that went on, in a tool or in the server, and be charged for it.",
        "Mend what could not be stopped, or raise --query-timeout, and run again.",
    ),
    Note(
        "drained",
        "timed out, and the server went on with the call. Their seconds and joules include that work.",
        "Lower --max-tokens, or use a server that stops when its client hangs up.",
    ),
    Note(
        "stood_still",
        "stood still in each of three tries, as if suspended, and are charged for that time.",
        "Look for a tool that blocks the whole process.",
    ),
    Note(
        "retried",
        "retried a model call; the waits count as overhead.",
        "Lower --concurrency if the server limits its rate.",
    ),
    Note(
        "server_fault",
        "had a call that the server failed. The lost time is in their joules, and a wrong answer may be its doing.",
        "See the server's log, and record again.",
    ),
    Note(
        "second_model",
        "also called another model than the run's. Its tokens count, but it has no price, and its joules are "
        "seen only if it runs on the metered devices.",
        "The spans table names each call's model.",
    ),
    Note(
        "same_model",
        "named a model that the server answered under the same name as another, so the models in the breakdown "
        "may be one.",
        "Use a server that holds each of them, or leave --keep-models out.",
    ),
    Note(
        "tool_cache",
        "called a tool that caches its results, so repeats and later runs may cost less.",
        "Switch cache_results off, or compare like with like.",
    ),
    Note(
        "shared_state",
        "had a file system or a knowledge base that outlasts a query, so they may have read each other's work.",
        "Give the agent nothing that it can write to.",
    ),
    Note(
        "agno_warning",
        "went on after a fault that Agno only warns of, such as a hook that raised or a tool that did not connect.",
        "The run printed Agno's words; mend the agent.",
    ),
    Note(
        "beside_unmarked_call",
        "ran beside a model or tool call that was in no query. They lack its tokens, and may be charged for it.",
        "Start a query's threads with contextvars.copy_context().run, and judge answers when no query runs.",
    ),
    Note("scorer_error", "could not be scored, and are left out of accuracy.", "See scores.jsonl for the errors."),
    Note(
        "scorer_timeout",
        "gave an answer that took too long to compare; they count as wrong.",
        "See scores.jsonl for which.",
    ),
    Note(
        "unread_attachment", "had an attachment that the agent did not read.", "Add --tool read_file, or --model-takes."
    ),
    Note(
        "no_network", "called a web tool that had no network.", "Check it and --searxng-url, or replay a --web-cache."
    ),
    Note(
        "web_blocked",
        "had a search or a page refused by its server, as happens after too many requests.",
        "Lower --concurrency, or give --searxng-url, and run again.",
    ),
    Note(
        "web_replayed",
        "got web replies from --web-cache, so their joules omit the download.",
        "Compare like with like.",
    ),
    Note(
        "no_answer_found",
        "gave a reply with no answer to take; they count as wrong.",
        "Read one with ipw report --query ID.",
    ),
    Note(
        "key_hidden",
        "have a key hidden in their stored reply. A judge reads it so, and scoring again keeps the earlier verdict "
        "where the answer may be affected.",
        "If it is no secret, unset the variable that holds it, and run again.",
    ),
    Note(
        "no_model_call",
        "made no model call through the proxy, so their tokens and the joules of their calls are unknown.",
        "Make the program use OPENAI_BASE_URL and OPENAI_API_KEY.",
    ),
)

# Where the user's own program asks, ipw run's flags and ipw resume are no help.
_OWN_REMEDIES = {
    "reply_truncated": "Raise the cap in your program.",
    "call_cut_off": "Raise your program's timeout, or see the error column of the spans table.",
    "retried": "The spans table has each failed call's error.",
    "unparsed_tool_call": "Check that the server parses this model's tool calls.",
    "few_questions": "Ask 100 or more before you publish.",
    "readings_missing": "See ipw doctor, and record again.",
}


def for_own_program(note: Note) -> Note:
    """`note` with a remedy that fits an open-ended run."""
    return replace(note, remedy=_OWN_REMEDIES.get(note.code, note.remedy))


def flag_counts(queries: pd.DataFrame) -> Counter[str]:
    """How many rows carry each flag."""
    return Counter(" ".join(queries["flags"].dropna()).split())


def warnings_of(
    summary: Summary,
    queries: pd.DataFrame,
    spans: pd.DataFrame,
    phase_notes: list[str],
    *,
    starts_cold: bool,
    is_open_ended: bool = False,
) -> Iterator[Note]:
    """The warnings that a run's tables, and the rest of its summary, give rise to."""
    if summary["statuses"]["ok"] < len(queries):
        errors, failed = (
            Counter(queries.error.dropna()),
            _counted(_FAILED_OUTSIDE if is_open_ended else _FAILED, (queries.status != "ok").sum(), len(queries)),
        )
        commonest = errors.most_common(1)[0][0][:300] if errors else "see the error column"
        yield replace(failed, cause=f"{failed.cause}{_MOST_OFTEN}{commonest.rstrip().removesuffix('.')}.")
    counts = {_TRUNCATED: (queries.stop_reason == "truncated").sum()}
    counts[_SERVERS] = 0 if is_open_ended else sum(blame_of(error) == "server" for error in queries.error.dropna())
    counts |= {note: summary["flags"].get(note.code, 0) for note in _FLAGS}
    counts |= {note: (queries.token_note == why).sum() for why, note in _TOKEN_NOTES.items()}
    counts[_LOWER_BOUND] = queries.token_note.count() * summary["cost_is_lower_bound"]
    yield from (_counted(note, count, len(queries)) for note, count in counts.items() if count)
    yield from _size(summary, is_open_ended=is_open_ended)
    if summary["energy_scope"] == "client":
        cause = "The energy scope is client: no sensor saw the model."
        yield Note("client_scope", cause, "If its host is yours, add --meter.")
        return
    yield from serving_warnings(summary, spans, phase_notes)
    yield from _drift(summary)
    yield from () if starts_cold else _cache(spans)
    yield from _harness(summary, queries.joules.sum())


def without_error_text(summary: Summary) -> list[Note]:
    """A run's warnings without the message of any error, which may quote a question."""
    notes = [Note(**own) for own in summary["warning_records"]]
    return [replace(note, cause=note.cause.partition(_MOST_OFTEN)[0]) for note in notes]


def _counted(note: Note, count: int, queries: int) -> Note:
    return replace(note, cause=f"{count} of {queries} queries {note.cause}")


def _size(summary: Summary, *, is_open_ended: bool) -> Iterator[Note]:
    if is_open_ended and not summary["finished"]:
        cause = f"The recording was cut short after {summary['queries']} queries."
        yield Note("unfinished", cause, "Record it again for the whole.")
    elif not summary["finished"]:
        cause = f"The run is unfinished: {summary['queries']} of {summary['planned']} queries."
        yield Note("unfinished", cause, "ipw resume completes it.")
    if 0 < summary["questions"] < _FEW_QUESTIONS:
        cause = f"Too few questions ({summary['questions']}) for a narrow interval."
        yield Note("few_questions", cause, "Ask 100 or more (--max-queries) before you publish.")
    elif summary["scored"] and summary["correct"] < _FEW_CORRECT:
        cause = f"Too few correct answers ({summary['correct']}) to fix the cost of one."
        yield Note("few_correct", cause, "Ask more questions.")


def _drift(summary: Summary) -> Iterator[Note]:
    remedy = "Look for heat or other work on the machine, and interleave the runs that you compare with ipw study."
    if change := summary["drift_over_run"]:
        amount = f"{abs(change):.0%} {'more' if change > 0 else 'fewer'}"
        cause = f"Energy drifted: the same tokens took {amount} joules in the run's second half."
        yield Note("energy_drifted", cause, remedy)
    elif (spread := summary["pass_spread"]) and (spread["joules"] or 0) > _NOTABLE_SHARE:
        cause = f"Joules vary by {spread['joules']:.0%} between passes, by drift or by chance."
        yield Note("passes_vary", cause, remedy)


def _cache(spans: pd.DataFrame) -> Iterator[Note]:
    """Later calls of a query reuse its own prompt anywhere. What a first call finds cached, another query paid for."""
    firsts = spans.loc[spans.kind == "lm", ["query_id", "repeat", "input_tokens", "cached_tokens"]]
    firsts = firsts.drop_duplicates(["query_id", "repeat"])
    given, cached = firsts.input_tokens.sum(), firsts.cached_tokens.sum()
    if given and cached / given > _HEAVY_CACHE:
        yield Note(
            "prompt_cache",
            f"The prompt cache held {cached / given:.0%} of each query's first prompt, so a cold server would take "
            "more.",
            "Compare only with runs that cache alike, or switch the server's cache off.",
        )


def _harness(summary: Summary, joules: float) -> Iterator[Note]:
    harness, machine = summary["harness_cpu_seconds"], summary["machine_cpu_seconds"]
    cpus = [device for device in summary["energy_basis"] if device["kind"] == "cpu" and not device["meter"]]
    here = sum(device["joules"] or 0 for device in cpus)
    if harness and machine and joules and min(harness / machine, 1) * here / joules > _NOTABLE_SHARE:
        yield Note(
            "harness_overhead",
            f"ipw's own work was {min(harness / machine, 1):.0%} of the machine's busy time, and is in these joules.",
            "It matters less with longer queries; --sensors nvml on a GPU, or none with --meter, leaves it out.",
        )
