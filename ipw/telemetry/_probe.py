"""Try a device before metering: how often its counter moves, and whether it agrees with the power it reports."""

import dataclasses
import itertools
import random
import statistics
import time
from dataclasses import dataclass
from typing import Any

from ipw.energy._device import MOST_MISMATCH
from ipw.telemetry.sensors._channel import Channel

# Between reads: in the probe, at most for a counter that ticks, and for anything else.
_PROBE_SECONDS, _FAST_SECONDS, _SLOW_SECONDS = 0.01, 0.02, 0.05
_LEAST_SECONDS, _MOST_SECONDS, _QUIET_SECONDS = 0.4, 2.2, 1.2
# A counter may fall this short of power when read fast.
_MOST_LOSS = 0.03


@dataclass(frozen=True, slots=True)
class _Move:
    """The counter became `joules` within `slack` seconds of `at`."""

    at: float
    slack: float
    joules: float


def probe(channel: Channel) -> tuple[Channel, dict[str, Any]]:
    """The channel with its source and rate chosen, and what was found. A sound counter takes about half a second."""
    if channel.poll_seconds:
        estimate = channel.device.source == "estimate"
        reason = "Busy time is read, since no counter is." if estimate else "The counter can be read at any rate."
        return channel, {"poll_seconds": channel.poll_seconds, "reason": reason}
    has_power = bool(channel.read("watts"))
    if channel.read("joules") is None:
        if has_power:
            return _chosen(channel, "It has no energy counter, so its power is integrated.", power=True)
        reason = (
            "It reports neither energy nor power, so its joules are unknown. Leave it out with --gpus or --sensors."
        )
        return _chosen(channel, reason, power=True, faulty=True)

    moves, watts = _watch(channel)
    tick = _period(moves)
    if not watts:
        return _chosen(channel, "It reports no power, so its counter is unchecked.", tick=tick, faulty=True)
    fast = _kept(moves[0], moves[-1], watts) if tick else 0.0
    found: dict[str, Any] = {"tick": tick, "kept_when_fast": fast}
    if abs(fast - 1) > _MOST_LOSS:
        found["kept_when_slow"] = slow = _kept_when_quiet(channel, moves[-1] if tick else None, tick)
        if fast < 1 and slow - fast > _MOST_LOSS and slow > 1 - MOST_MISMATCH:
            reason = f"Its counter keeps only {fast:.0%} of the energy when read fast, so its power is integrated."
            return _chosen(channel, reason, power=True, faulty=True, **found)
        if abs(fast - 1) > MOST_MISMATCH:
            reason = f"Its counter gains {fast:.0%} of what its power implies, so its power is integrated."
            return _chosen(channel, reason, power=True, faulty=True, **found)
    return _chosen(channel, "Its counter agrees with its power when read fast.", **found)


def _chosen(
    channel: Channel, reason: str, *, power: bool = False, faulty: bool = False, tick: float | None = None, **found: Any
) -> tuple[Channel, dict[str, Any]]:
    # Fast reads serve to find the moment of each tick, so a counter that moves at every read needs none.
    poll = min(tick / 2.5, _FAST_SECONDS) if not power and tick and tick > 1.5 * _PROBE_SECONDS else _SLOW_SECONDS
    device = dataclasses.replace(channel.device, source="power" if power else "counter", tick_seconds=tick)
    return Channel(device, channel.reads, poll), {"poll_seconds": poll, "reason": reason, "faulty": faulty, **found}


def _watch(channel: Channel) -> tuple[list[_Move], list[float]]:
    """Read fast, until the counter is seen to be sound or time is up."""
    moves: list[_Move] = []
    watts: list[float] = []
    start = before = time.perf_counter()
    last = channel.read("joules")
    while before - start < _MOST_SECONDS:
        time.sleep(_PROBE_SECONDS * random.uniform(0.6, 1.2))
        began, joules, ended = time.perf_counter(), channel.read("joules"), time.perf_counter()
        watts += filter(None, [channel.read("watts")])
        if joules is not None and joules != last:
            # A fall is a reset, so start again from it.
            moves = moves if last is not None and joules > last else []
            moves.append(_Move((before + ended) / 2, (ended - before) / 2, joules))
            last, seconds = joules, moves[-1].at - moves[0].at
            sharp = len(moves) > 3 and seconds > max(_LEAST_SECONDS, (moves[0].slack + moves[-1].slack) / _MOST_LOSS)
            if sharp and (not watts or abs(_kept(moves[0], moves[-1], watts) - 1) < _MOST_LOSS / 3):
                break
        before = began
    return moves, watts


def _period(moves: list[_Move]) -> float | None:
    gaps = [later.at - earlier.at for earlier, later in itertools.pairwise(moves)]
    return sum(gaps) / sum(max(round(gap / statistics.median(gaps)), 1) for gap in gaps) if gaps else None


def _kept(first: _Move, last: _Move, watts: list[float]) -> float:
    """The counter's watts over the reported watts: as near to 1 as the timing and an unsteady load allow."""
    seconds, slack, joules = last.at - first.at, first.slack + last.slack, last.joules - first.joules
    return min(max(1.0, joules / max(watts) / (seconds + slack)), joules / min(watts) / max(seconds - slack, 1e-6))


def _kept_when_quiet(channel: Channel, since: _Move | None, tick: float | None) -> float:
    """As `_kept`, over a stretch in which only power is read."""
    since = since or _Move(time.perf_counter(), 0, channel.read("joules") or 0)
    watts: list[float] = []
    for _ in range(round(_QUIET_SECONDS / _SLOW_SECONDS)):
        time.sleep(_SLOW_SECONDS)
        watts += filter(None, [channel.read("watts")])
    seconds, joules = time.perf_counter() - since.at, channel.read("joules") or 0
    last = _Move(since.at + (seconds // tick * tick if tick and tick < seconds else seconds), since.slack, joules)
    return _kept(since, last, watts) if watts else 0.0
