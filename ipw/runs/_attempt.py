"""One attempt at one query: its work, and its lines for the journal."""

import hashlib
import json
from pathlib import Path
from typing import Any

from ipw._records.blame import Blame, blame_of
from ipw._records.lines import Bill, EndLine, Interrupted, Interruption, Place, StartLine, TraceStep
from ipw._settings import RunConfig
from ipw.agents import AgentRunResult, Episode, Solver, Step
from ipw.datasets import Question
from ipw.errors import IpwError, QueryTimeoutError
from ipw.models import Prices
from ipw.telemetry import Event, now, pair_events, total_tokens
from ipw.tools import attach, detach

# A query: its repeat and its position.
Key = tuple[int, int]
# An attempt that lost more than this to a server's fault, and then went on, would be charged for the wait.
_MOST_LOST_SECONDS = 0.25
_RATE_LIMITED = "The model server answered 429"


class Attempt:
    """Made and finished by the runner's thread; only the agent's work lies between its two times."""

    def __init__(self, number: int, repeat: int, position: int, question: Question, config: RunConfig) -> None:
        self.number, self.question, self.key = number, question, (repeat, position)
        self.blame: Blame | None = None
        self._drained_unix: float | None = None
        self.result: AgentRunResult | None = None
        self.error: BaseException | None = None
        self._place: Place = {"attempt": number, "query_id": question.id, "repeat": repeat, "position": position}
        self._store_trace = config.store_trace
        self.episode = Episode(
            label=f"query {question.id}",
            timeout_seconds=config.query_timeout,
            verbose=config.verbose,
            seed=None if config.seed is None else int(_digest(config.seed, repeat)[:7], 16),
        )
        if question.attachment:
            tools = () if config.agent == "simple" else config.tools
            attach(self.episode, Path(question.attachment), config.model_takes or (), tools)

    def start_line(self) -> StartLine:
        """What the journal says before the work starts."""
        return {"type": "start", **self._place, "start_unix": now()}

    def work(self, agent: Solver) -> None:
        """Ask the agent. Whatever happens is kept, not raised."""
        self.episode.start_unix = now()
        try:
            self.result = self.episode.carry_out(lambda: agent.solve(self.question.prompt, self.episode))
        except BaseException as error:
            self.error = error
        self.end_unix = now()

    def end_line(self, prices: Prices, interrupted: Interruption | None) -> EndLine:
        """What the journal says once the work has ended, well or badly."""
        question, episode, error = self.question, self.episode, self.error
        events = episode.recorder.get_events()
        apart: Interrupted = {"interrupted": interrupted} if interrupted else {}
        return {
            "type": "end",
            **self._place,
            **apart,
            "start_unix": episode.start_unix,
            "end_unix": self.end_unix,
            "question": question.text,
            "question_hash": _digest(question.text, question.expected),
            "category": question.category,
            "expected": question.expected,
            "status": "ok" if self.result else "timeout" if isinstance(error, QueryTimeoutError) else "error",
            "stop_reason": self.result.stop_reason if self.result else None,
            "error": None if self.result else self.message,
            "reply": self.result.reply if self.result else None,
            "flags": sorted(episode.flags),
            **total_tokens(self.calls()),
            **self.bill(prices),
            "events": [
                (e.event_type, self._drained_unix or e.timestamp if _is_abandoned(e) else e.timestamp, e.metadata)
                for e in events
            ],
            "trace": [_traced(step) for step in episode.steps] if self._store_trace else None,
        }

    def bill(self, prices: Prices) -> Bill:
        """What its calls cost. The prices are those of the run's own model."""
        is_priced = prices.facts and "second_model" not in self.episode.flags
        return prices.of(pair_events(self.episode.recorder.get_events()) if is_priced else ())

    @property
    def message(self) -> str:
        """Why it failed; or, if it did not, why its last call that failed did."""
        if self.result:
            return str(next((call["error"] for call in reversed(self.calls()) if "error" in call), ""))
        return str(self.error) if isinstance(self.error, IpwError) else f"{type(self.error).__name__}: {self.error}"

    def find_blame(self, *, is_metered: bool) -> Blame | None:
        """Set `blame`, if a server's fault may have decided how it ended or what it cost."""
        events = [e for e in self.episode.recorder.get_events() if e.event_type.startswith("lm_inference")]
        failed = [(place, blame) for place, e in enumerate(events) if (blame := blame_of(e.metadata.get("error")))]
        if not failed:
            return None
        timed_out = isinstance(self.error, QueryTimeoutError)
        # A user's agent may have hidden the failure, or have died of it in words of its own.
        if failed[-1][0] == len(events) - 1 and not (self.result and failed[-1][1] != "server"):
            self.blame = failed[-1][1]
        elif faults := [place for place, blame in failed if blame == "server"]:
            # A limit on the rate is part of what the run's concurrency costs.
            waits = [place for place in faults if not events[place].metadata["error"].startswith(_RATE_LIMITED)]
            lost = sum(events[place + 1].timestamp - events[place].timestamp for place in waits)
            self.blame = "server" if timed_out or (is_metered and lost > _MOST_LOST_SECONDS) else None
        return self.blame

    @property
    def left_a_call(self) -> bool:
        """Whether it hung up on a model call."""
        return any(map(_is_abandoned, self.episode.recorder.get_events()))

    def lasts_until(self, drained_unix: float) -> None:
        """The server went on with its call for this long."""
        self._drained_unix = self.end_unix = max(drained_unix, self.end_unix)
        self.episode.flags.add("drained")

    def calls(self) -> list[dict[str, Any]]:
        """What is known of each model call, failed ones included."""
        return [e.metadata for e in self.episode.recorder.get_events() if e.event_type == "lm_inference_end"]

    def close(self) -> None:
        """Stop whatever still runs, and delete the attachment's copy."""
        self.episode.stop()
        detach(self.episode)


def _is_abandoned(event: Event) -> bool:
    return event.event_type == "lm_inference_end" and event.metadata.get("error") == "stopped"


def _traced(step: Step) -> TraceStep:
    return {
        "thought": step.thought,
        "action": step.action,
        "input": step.input,
        "observation": step.observation,
        "answer": step.answer,
        "seconds": step.seconds,
        "span_ids": list(step.span_ids),
    }


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]
