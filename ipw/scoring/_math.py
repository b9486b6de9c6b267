"""The same mathematical value, by math-verify in a process of its own.

An answer such as 9^{9^{9^9}} keeps SymPy in one C call for ever, which only the end of its process can stop.
"""

import atexit
import faulthandler
import functools
import importlib.util
import re
import threading

from ipw._child import Child, Parent
from ipw._extras import how_to_install
from ipw.errors import IpwError, UsageError
from ipw.scoring._case import Case, Verdict, after_marker, boxed, final_answer, own_part

_LIMIT_SECONDS = 10.0
_MOST_CHARACTERS = 2000
_LOCK = threading.Lock()


def score(case: Case) -> Verdict:
    """The same mathematical value, by math-verify (the extra math)."""
    reply = own_part(case.reply)
    if not (answer := boxed(after_marker(reply) or reply) or final_answer(reply)):
        return Verdict(None, False)
    if answer == case.expected:
        return Verdict(answer, True)
    answer = answer[-_MOST_CHARACTERS:]
    with _LOCK:
        worker = _worker()
        try:
            result = worker.ask([answer, boxed(case.expected) or case.expected, _LIMIT_SECONDS])
        except IpwError:
            _worker.cache_clear()
            worker.close()
            return Verdict(answer, False, f"math-verify could not compare it within {_LIMIT_SECONDS:g} s.")
    return Verdict(result["answer"], result["correct"])


def prepare() -> None:
    """Load math-verify now, so that no query is charged for the import."""
    if not importlib.util.find_spec("math_verify"):
        raise UsageError(f"The math scorer needs math-verify. {how_to_install('math')}")
    with _LOCK:
        _worker()


@functools.cache
def _worker() -> Child:
    worker = Child("math-verify", __name__)
    atexit.register(worker.close)
    worker.ask([r"\frac{1}{2}", "x + 1", 120])
    return worker


def _serve() -> None:
    parent = Parent()
    from math_verify import parse, verify

    while True:
        answer, truth, seconds = parent.request()
        faulthandler.dump_traceback_later(seconds, exit=True)
        # Prose is searched for its mathematics; anything else is one expression.
        prose = re.search(r"(?<!\\)\$|\\[(\[]|(?<![\\\w{])[A-Za-z]{2,} [A-Za-z]{2,}\b(?![^{]*})", answer)
        given = parse(answer if prose else rf"\boxed{{{answer.removesuffix('.')}}}", parsing_timeout=None)
        correct = verify(parse(rf"\boxed{{{truth}}}", parsing_timeout=None), given, timeout_seconds=None)
        faulthandler.cancel_dump_traceback_later()
        parent.reply({"answer": (str(given[-1]) if prose else answer) if given else None, "correct": correct})


if __name__ == "__main__":
    _serve()
