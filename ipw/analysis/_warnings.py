"""What a reader should know before trusting a run's figures. Each warning gives cause and remedy."""

from typing import Any

import pandas as pd

# A flag on a row -> what it means, said after "N queries".
_FLAGS = {
    "unparsed_tool_call": "wrote a tool call that the server did not parse. Try --tool-protocol text.",
    "prompt_truncated": "had a prompt that stopped growing, as if truncated. Raise the server's context size.",
    "left_stray_work": "timed out with work that could not be stopped. Make that tool async, or give it a time limit.",
    "overlaps_stray_work": "overlap unstopped work of a timed-out query, and are charged for its energy.",
    "retried": "retried a model call; the waits count as overhead. Lower --concurrency if the server limits its rate.",
    "scorer_error": "could not be scored, and are left out of accuracy. See scores.jsonl for the errors.",
}


def warnings_of(record: dict[str, Any], queries: pd.DataFrame) -> list[str]:
    """The warnings that the queries table gives rise to."""
    failed = queries[queries.status != "ok"]
    commonest = failed.error.mode().iloc[0][:300] if failed.error.count() else "see the error column."
    flags = queries["flags"].dropna().str.split().explode().value_counts()
    counted = {
        f"failed; they count as wrong. Most often: {commonest}": len(failed),
        "had a reply truncated at the token cap. Raise --max-tokens.": (queries.stop_reason == "truncated").sum(),
        **{meaning: flags.get(flag, 0) for flag, meaning in _FLAGS.items()},
    }
    return [f"{count} of {len(queries)} queries {meaning}" for meaning, count in counted.items() if count]
