"""Learn which of the parameters that ipw adds to a request a server refuses, and do without them."""

import contextlib
import itertools
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from agno.models.base import Model

# The names that APIs, and their Agno classes, have for the cap on a reply.
CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_REFUSALS = (400, 422)
_CAP = re.compile(r"max_\w*tokens|completion|output tokens", re.IGNORECASE)
_TOO_HIGH = re.compile(r"context|max_model_len|too (large|high)|must be (<=|less)|at most|exceed", re.IGNORECASE)
_LIMIT = re.compile(r"(?:context (?:length|size|window)(?: is| of)?|at most|<=|equal to|max_model_len)\W{1,3}(\d+)")
_WITHOUT = {
    "seed": "so --seed does not fix the model's sampling",
    "stop": "so a turn may run on past its action",
    "stream_options": "so streamed replies may have no token counts",
    "return_meta_info": "so it gives no timings",
}

Parameters = Mapping[str, object]

_log = logging.getLogger("ipw")


@dataclass
class Dialect:
    """What one server has refused. All copies of its model share this."""

    refused: frozenset[str] = frozenset()
    # During the warm-up: what later calls will add, and this one would not.
    probe: Parameters | None = field(default=None, repr=False)

    @contextlib.contextmanager
    def probing(self, later: Parameters) -> Iterator[None]:
        """In the block, calls also send `later`, and a refusal that names no cause is searched for one."""
        self.probe = later
        try:
            yield
        finally:
            self.probe = None


def dialect_of(model: Model) -> Dialect:
    """The model's own, which copies made from now on share."""
    return vars(model).setdefault("_ipw_dialect", Dialect())


class Offer:
    """ipw's own parameters for one call, with as few left out as the server allows. `sent` is what to try next."""

    def __init__(self, model: Model, added: Parameters) -> None:
        self._dialect = dialect = dialect_of(model)
        self._added = {**(dialect.probe or {}), **added}
        self._left_out = self._learnt = dialect.refused
        self._suspects: list[str] = []
        self._tried: list[Parameters] = []
        self._has_repeated = False
        self.sent = _without(self._added, self._left_out)

    def gives_way(self, status: int | None, message: str) -> bool:
        """Whether `sent` now holds something else to try, after this failure."""
        if status not in _REFUSALS:
            return False
        self._tried.append(self.sent)
        cap = next((value for name, value in self.sent.items() if name in CAPS), None)
        if isinstance(cap, int) and _CAP.search(message) and _TOO_HIGH.search(message):
            # The server's own limit is then the tighter one, so a reply still keeps to the cap.
            self._left_out |= set(CAPS)
            if any(int(limit) <= cap for limit in _LIMIT.findall(message)):
                self._learnt |= set(CAPS)
            self.sent = _without(self._added, self._left_out)
            return True
        named = [name for name in self.sent if re.search(rf"\b{name}\b", message)]
        suspects = named or (list(self.sent) if self._dialect.probe is not None else [])
        if suspects and len(named) != 1 and not self._has_repeated:
            # Or a passing fault would be laid at the first parameter's door.
            self._has_repeated = True
            return True
        # The cap goes last, since a server may ignore its other name.
        self._suspects = sorted({*self._suspects, *suspects}, key=lambda name: (name in CAPS, name))
        return self._leave_out_others()

    def taken(self) -> None:
        """Keep what the call showed. Only one that worked shows anything, since a refusal may quote all that it got."""
        if new := self._learnt - self._dialect.refused:
            self._dialect.refused |= new
            cap = next((name for name in self.sent if name in CAPS), None)
            notes = [f"{name}, {_WITHOUT[name]}" for name in sorted(new & _WITHOUT.keys())]
            if new & set(CAPS):
                notes.append(f"the cap's name, so it gets {cap}" if cap else "the cap, so its own limit ends a reply")
            _log.warning("Note: The server refuses %s.", "; and ".join(notes))

    def _leave_out_others(self) -> bool:
        dropped = set(CAPS) if self._left_out >= set(CAPS) else set()
        known = self._dialect.refused | (self._learnt & dropped)
        for size in range(1, len(self._suspects) + 1):
            for names in itertools.combinations(self._suspects, size):
                if (sent := _without(self._added, left_out := known.union(names, dropped))) not in self._tried:
                    self.sent, self._left_out, self._learnt = sent, left_out, known.union(names)
                    return True
        return False


def _without(added: Parameters, refused: frozenset[str]) -> Parameters:
    renamed = {_OTHER_NAME.get(name, name) if name in refused else name: value for name, value in added.items()}
    return {name: value for name, value in renamed.items() if name not in refused}
