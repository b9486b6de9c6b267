"""The same mathematical value, by math-verify in a process of its own.

An answer such as 9^{9^{9^9}} keeps SymPy in one C call for ever, which only the end of its process can stop.
"""

import atexit
import faulthandler
import functools
import importlib.util
import re
import threading
from unicodedata import normalize

from ipw._child import Child, Parent
from ipw._extras import how_to_install
from ipw.errors import IpwError, UsageError
from ipw.scoring._case import Case, Verdict
from ipw.scoring._markup import as_typed, unboxed, unstyled
from ipw.scoring._statements import Statement, last_statement, own_part

_LIMIT_SECONDS = 10.0
_MOST_CHARACTERS = 2000
_LOCK = threading.Lock()
_DELIMITER = re.compile(r"(?<!\\)\$|\\[(\[]")
_TWO_WORDS = re.compile(r"(?<![\\\w{])[A-Za-z]{2,} [A-Za-z]{2,}\b(?![^{]*})")
# What stands between the words of a sentence.
_BETWEEN_WORDS = re.compile(r"(?<!\S)(?:(?![A-Za-z]{2,}[.,:;]?(?!\S))\S++ *+)++")
_ROOT = r"(?:\u221a|(?<![\\A-Za-z])sqrt|(?:times )?(?:the )?square root of|(?<=\d )root(?: of)?)"
_TO_LATEX = (
    (rf"{_ROOT} ?(?:\(([^()]++)\)|\{{([^{{}}]++)\}}|(\d++(?:\.\d++)?|[a-z]\b))", r"\\sqrt{\1\2\3}"),
    (r"\u221b(\d++)", r"\\sqrt[3]{\1}"),
    (r"(?:times )?(?:\u03c0|(?<![\\A-Za-z{])pi\b)", r"\\pi "),
    (r"(?<=[\d)])(?:\xb2| squared\b)", "^2"),
    (r"(?<=[\d)])(?:\xb3| cubed\b)", "^3"),
    (r"(?<=\d) to the power of (\d++)", r"^{\1}"),
    (r"[\xbc-\xbe\u2150-\u215e]", lambda found: r"\frac{" + normalize("NFKD", found[0]).replace("\u2044", "}{") + "}"),
    (r"(?<=\d) over (?=\d)", "/"),
)


def score(case: Case) -> Verdict:
    """The same mathematical value, by math-verify (the extra math)."""
    reply, is_word = own_part(case.reply), not re.search(r"[\d\\]", unstyled(case.expected))

    def is_mathematics(statement: Statement) -> object:
        if statement.mark in ("line", "pick"):
            return statement.mark == "line" and re.fullmatch(r"-?\d++", statement.text)
        return statement.mark == "box" or is_word or re.search(r"[\d$\\=^+\u03c0]", statement.words)

    statement = last_statement(reply, is_mathematics, truncated=case.truncated)
    if not (answer := statement.words if statement else "" if case.truncated else reply.strip()):
        return Verdict(None, False)
    if answer == case.expected:
        return Verdict(answer, True)
    if statement and statement.mark not in ("box", "final") and re.search(r"\d [a-z]{2}", answer):
        # The rest of a sentence, such as "18 crates", is still prose.
        answer = f"it is {answer}"
    answer = answer[-_MOST_CHARACTERS:]
    with _LOCK:
        worker = _worker()
        try:
            result = worker.ask([_in_latex(answer), as_typed(unboxed(case.expected)), _LIMIT_SECONDS])
        except IpwError:
            _worker.cache_clear()
            worker.close()
            return Verdict(answer, False, f"math-verify could not compare it within {_LIMIT_SECONDS:g} s.")
    return Verdict(result["answer"], result["correct"])


def _in_latex(text: str) -> str:
    r"""Outside dollar signs, math-verify would take the 3 of "the side is 3\sqrt{5}"."""
    text = as_typed(text)
    for pattern, replacement in _TO_LATEX:
        text = re.sub(pattern, replacement, text)
    return _BETWEEN_WORDS.sub(_delimited, text) if _TWO_WORDS.search(text) and not _DELIMITER.search(text) else text


def _delimited(part: re.Match[str]) -> str:
    is_expression = re.search(r"\\[A-Za-z]|(?<![A-Za-z]{2})(?<!\d m)\^|\d[inxyz]\b", part[0])
    return f"${part[0].rstrip(' .,')}$ " if is_expression else part[0]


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
        prose = _DELIMITER.search(answer) or _TWO_WORDS.search(answer)
        given = parse(answer if prose else rf"\boxed{{{answer.removesuffix('.')}}}", parsing_timeout=None)
        correct = verify(parse(rf"\boxed{{{truth}}}", parsing_timeout=None), given, timeout_seconds=None)
        faulthandler.cancel_dump_traceback_later()
        parent.reply({"answer": (str(given[-1]) if prose else answer) if given else None, "correct": correct})


if __name__ == "__main__":
    _serve()
