"""Decide whether a failed attempt was the model's doing or the server's, by what happens around it."""

from collections import Counter
from collections.abc import Collection, Iterator

from ipw.runs._attempt import Attempt, Key

# After so many failures in a row, the server is looked at before it is asked anything more.
STREAK = 5


class Doubts:
    """Holds failed attempts until there is evidence. `failed_before` are the queries that a server stopped earlier."""

    def __init__(self, failed_before: Collection[Key]) -> None:
        self.held: list[Attempt] = []
        self._failed_before = failed_before
        self._tries: Counter[Key] = Counter()
        # The failures since the last success, and those that ever had a neighbour among these.
        self._streak: list[Key] = []
        self._in_streaks: set[Key] = set()
        self._looked_at = 0
        self._served_unix = 0.0

    @property
    def call_for_a_look(self) -> bool:
        """Whether so many have failed in a row that the server may be down."""
        return len(self._streak) >= max(self._looked_at + STREAK, 2 * self._looked_at)

    def hold(self, attempt: Attempt) -> None:
        """Take an attempt that has a `blame`, or that timed out in a call, as all do at a server that hangs."""
        self.held.append(attempt)
        # Timeouts come in waves, and a look would empty the batch of a server that has served meanwhile.
        if not attempt.blame and attempt.episode.start_unix < self._served_unix:
            return
        self._streak.append(attempt.key)
        if len(last := set(self._streak[-2:])) > 1:
            self._in_streaks |= last

    def cleared_by(self, success: Attempt) -> Iterator[tuple[Attempt, bool]]:
        """Each attempt that had failed before `success` began, and whether it is to be asked again."""
        self._streak, self._looked_at = [], 0
        self._served_unix = max(self._served_unix, success.end_unix)
        return self._settled([own for own in self.held if own.end_unix <= success.episode.start_unix])

    def cleared_by_a_ping(self) -> Iterator[tuple[Attempt, bool]]:
        """The same for all, once the server has answered a call of ipw's own."""
        self._looked_at = len(self._streak)
        return self._settled(self.held)

    def nothing_gets_through(self) -> bool:
        """Whether a server that answers a ping has failed the same queries twice, with no success in between."""
        counts = Counter(self._streak)
        twice = [own for own in self.held if counts[own.key] > 1]
        surely = sum(own.blame == "server" for own in twice)
        if all(own.key in self._failed_before for own in twice):
            # Or a few questions that the server always fails would keep the run from ever ending.
            return surely >= STREAK
        return surely > 1 or sum(own.blame == "either" for own in twice) >= STREAK

    def _settled(self, attempts: list[Attempt]) -> Iterator[tuple[Attempt, bool]]:
        for attempt in list(attempts):
            self.held.remove(attempt)
            self._tries[attempt.key] += 1
            further = {"server": 2, "either": attempt.key in self._in_streaks}.get(str(attempt.blame), 0)
            yield attempt, self._tries[attempt.key] <= further
