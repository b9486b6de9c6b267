"""Score a run from its journal: after metering for a judge, and at any later time for another scorer."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from typing import Any

from ipw._records.lines import EndLine, ScoreLine
from ipw._records.run import is_open_ended
from ipw._settings import RunConfig
from ipw._settings.dataset import DatasetSettings
from ipw._settings.field import checked
from ipw.errors import UsageError
from ipw.scoring import Scorer, find_scorer
from ipw.store import RunFolder

_log = logging.getLogger("ipw")


class _Judge:
    """Connects at its first call, so that no judge is loaded while a run is being metered."""

    def __init__(self, spec: str, base_url: str | None) -> None:
        from ipw.models import check_spec

        check_spec(spec, base_url)
        self._spec, self._base_url = spec, base_url
        self._agent: Any = None

    def __call__(self, prompt: str) -> str:
        from ipw.agents import React

        self._agent = self._agent or React(self._spec, instructions="You grade answers.", base_url=self._base_url)
        result = self._agent.run(prompt)
        # A cut can turn "VERDICT: CORRECT only in part" into a verdict.
        return str(result.reply.rpartition("\n")[0] if result.stop_reason == "truncated" else result.reply)

    def close(self) -> None:
        if self._agent:
            self._agent.close()


@contextlib.contextmanager
def open_scorer(given: Any, settings: DatasetSettings) -> Iterator[Scorer]:
    """The scorer, with the judge that `settings` names."""
    if not settings.judge_model:
        yield find_scorer(given)
        return
    with contextlib.closing(_Judge(settings.judge_model, settings.judge_base_url)) as judge:
        scorer = find_scorer(given, judge)
        if not scorer.needs_judge:
            raise UsageError(f"The scorer {scorer.name} uses no judge. Add --scorer judge, or drop --judge-model.")
        yield dataclasses.replace(scorer, name=f"{scorer.name}:{settings.judge_model}")


def verdict_line(scorer: Scorer, end: EndLine) -> ScoreLine:
    """The line of scores.jsonl for the attempt that `end` closes."""
    verdict = scorer.verdict(
        end["question"], end["reply"], end["expected"], truncated=end["stop_reason"] == "truncated"
    )
    return {
        "attempt": end["attempt"],
        "query_id": end["query_id"],
        "repeat": end["repeat"],
        "scorer": scorer.name,
        "answer": verdict.answer,
        "correct": verdict.correct,
        "error": verdict.error,
        "score": verdict.score,
    }


def score_folder(folder: RunFolder, scorer: Scorer, *, again: bool = False) -> None:
    """Append a verdict for each attempt whose last one is not a sound one by `scorer`; with `again`, for all."""
    settled: set[int] = set()
    for line in () if again else folder.scores:
        is_sound = line["scorer"] == scorer.name and not (line["error"] and scorer.needs_judge)
        (settled.add if is_sound else settled.discard)(line["attempt"])
    if scorer.needs_judge:
        _log.info("Judging the answers; this is not metered.")
    with contextlib.closing(folder.scores.appender()) as scores:
        for end in folder.journal:
            if end["type"] == "end" and end["attempt"] not in settled and "interrupted" not in end:
                if end["status"] == "ok" and end.get("reply") is None:
                    raise UsageError(f"{folder.path} is a shareable copy, with no replies. Score the original.")
                scores.add(verdict_line(scorer, end))


def score_again(folder: RunFolder, scorer: str | None, judge_model: str | None, judge_base_url: str | None) -> None:
    """Score the stored replies with `scorer`. The earlier verdicts stay in scores.jsonl."""
    settings = checked(RunConfig, {"judge_model": judge_model, "judge_base_url": judge_base_url})
    truths = (line.get("expected") for line in folder.journal if line["type"] == "end")
    if is_open_ended(folder.record) and not any(truths):
        # Scoring would put "unknown" in the place of each verdict.
        raise UsageError(f"{folder.path} holds no expected answers to score by. Give it verdicts with --verdicts.")
    with open_scorer(scorer or "judge", settings) as opened, folder.locked():
        score_folder(folder, opened, again=not opened.needs_judge)
