"""What a query's spans cannot show: the tokens of a call that was cut off, and calls that went past ipw."""

from collections.abc import Iterable, Mapping

from ipw._records.calls import Tokens, is_cut_off, lacks_counts
from ipw._records.lines import EndLine
from ipw._records.run import RunRecord
from ipw.telemetry import Span

NO_CALLS = "ipw could not see the agent's model calls or its tools"
NO_TOOLS = "ipw saw the agent's model calls but cannot see its tools"
NO_MODEL = "ipw saw the agent's tools but cannot see its model calls"
CUT_OFF = "a model call was cut off"
NO_COUNTS = "a reply came without token counts"
NO_TOKENS = dict.fromkeys(Tokens.__annotations__)
# The ledger's columns that are 0 for want of a span.
OF_MODEL_CALLS = ["lm_joules", "prefill_joules", "decode_joules", "queue_seconds"]


def unseen_calls(record: RunRecord, end: EndLine, spans: list[Span]) -> str | None:
    """Which of a query's calls have no spans, if any."""
    asked = {span.metadata.get("tools_asked") for span in spans} - {None}
    if (source := record["dataset"].get("queries_from")) and spans:
        # A hook sees the tools, and lm-eval has none. A lone call without tools leaves no time for one in plain text.
        has_none = asked == {0} or (len(spans) == 1 and not asked)
        is_seen = source in ("hook", "verdicts") or has_none or any(span.kind == "tool" for span in spans)
        return None if is_seen else NO_TOOLS
    # After a warm-up that failed, the agent's kind is not recorded. Only the proxy notes `asked_model`.
    is_outside = (
        record["agent_facts"].get("kind") in ("function", "command")
        or record["config"].get("agent_command")
        or "no_model_call" in end["flags"]
        or any("asked_model" in span.metadata for span in spans)
    )
    if not is_outside or asked == {0} or any(span.kind == "tool" for span in spans):
        return None
    return NO_TOOLS if spans else NO_CALLS


def unmarked_calls(record: RunRecord, spans: Iterable[Span]) -> str | None:
    """Which calls a `Meter`'s caller does not mark, to judge by all the spans of the run."""
    if record["agent_facts"].get("kind") != "meter":
        return None
    kinds = {span.kind for span in spans}
    if "lm" in kinds:
        return None if "tool" in kinds else NO_TOOLS
    return NO_MODEL if "tool" in kinds else NO_CALLS


def unknown_tokens(end: EndLine, spans: list[Span], unseen: str | None) -> Mapping[str, object]:
    """The cells that replace the journal's where some of a query's tokens are unknown."""
    calls = [span.metadata for span in spans if span.kind == "lm"]
    if unseen in (NO_CALLS, NO_MODEL):
        return {"token_note": "its model calls were not seen"}
    if not any(map(lacks_counts, calls)):
        return {}
    if not any(map(is_cut_off, calls)):
        return {"token_note": NO_COUNTS}
    # Older journals hold the sums of the calls that finished, even if none did.
    bill = {"cost_usd": end.get("cost_usd") or None, "provider_joules_low": None, "provider_joules_high": None}
    return {**NO_TOKENS, **bill, "token_note": CUT_OFF}


def unseen_reasons(notes: str) -> dict[str, str]:
    """Why a run's joules of each kind of call are unknown, if they are, given its queries' `energy_note`s."""
    if NO_CALLS in notes:
        return dict.fromkeys(["lm_joules", "tool_joules"], f"{NO_CALLS}, in some queries or in all.")
    if NO_MODEL in notes:
        return {"lm_joules": f"{NO_MODEL}."}
    return {"tool_joules": f"{NO_TOOLS}."} if NO_TOOLS in notes else {}
