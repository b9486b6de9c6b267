"""The ways in which a reply states its answer, and the one rule for which statement counts."""

import re
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ipw.scoring._markup import BOX, box_end, unmarked, unstyled

_MOST_STATEMENTS = 1000
# How many characters around a mark are looked at, so that the work for each stays small.
_NEAR = 300
_QUOTES = {"'": "'", '"': '"', "\u2018": "\u2019", "\u201c": "\u201d", "\xab": "\xbb", "(": ")", "[": "]"}
# With a colon anywhere, or as a heading. Empty quotes with more of a sentence behind them only repeat the prompt.
_FINAL = re.compile(
    r"""final(?:_|[^\S\n])answer[*_ \xa0\u202f]{0,9}[:\uff1a](?!\ ?['"\u2019\u201d](?:\ (?-i:[a-z]{2})|[.,]\s))
      | ^[#*_ ]{0,9}final\ answer[*_ \r]{0,9}$""",
    re.I | re.M | re.X,
)
# What follows "the answer is" where that speaks about an answer, and gives none.
_REMARK = r"""\ (?:not|never|also|in|from|because|between|consistent|independent|accurate|reasonable|valid|unique
    |(?:un)?clear|easy|simple|obvious|straightforward
    |(?:in)?correct|wrong|right(?=,|\ [a-z])|the\ same|at\ (?:least|most)|(?:less|more|greater|smaller)\ than
    |an?\ (?:\w{1,20}\ )?(?:integer|number|multiple|fraction|polynomial|function|guess|estimate)|\d{1,3}\ digits
    |well\ known
    |(?-i:[a-z]{2,20}ed|given|found|shown|known|written)\ (?:by|from|on|in|to|with|using|as|above|below))\b"""
_ANSWER = r"(?:answer(?:\ to\ (?:the|this|your)\ (?:question|problem))?|(?:correct|best|right)\ (?:option|choice))"
_MARK = re.compile(
    rf"""(?P<box>{BOX})
      # GSM8K's mark is also markdown's fourth heading, as in "#### 2. Add the rest".
      | \#{{4}}(?P<hashes>(?=[ *$\\]{{0,9}}[^\w\s]?\$?\.?\d|\ [A-J]\s*+\Z)(?![ *]{{0,9}}\d++[.):]\ +\S))
      | ^(?P<label>A:(?=[ $-]{{0,9}}\d.*+\s*+\Z)|[#*_ ]{{1,9}}+(?i:answer)[*_ \r]{{0,9}}$)
      | (?P<tag><(?i:answer)>)
      | (?<![A-Za-z])(?=[A-Za-z(])(?:
          (?i:(?:if|whether|suppose|check|checking|verify|verifying)\ (?:the|our|my|your)\ answer
            | th(?:is|at)\ answer\ is | the\ answer:\ (?-i:[a-z]{{2}}))
        | (?P<phrase>(?i:{_ANSWER}
            (?: [*_]{{0,2}}[^\S\n](?:is|would\ be|should\ be|must\ be)\b
                (?:\ not\ [^\n]{{1,30}}?(?:[,.;]\ it(?:\ is|'s)|\ but)\b|(?!{_REMARK}))[*_]{{0,2}}[:\u2014]?
              | [*_"' ]{{0,3}}[:\uff1a] | \ =(?!=))))
        | (?P<pick>I(?:\ would|\ will|'ll|'d)?\ (?:choose|pick|select|go\ with)(?=\ (?:option\ )?[*(]{{0,3}}[A-J]\b)
            | (?<!\()(?=\(?[A-J][)*]{{0,3}}\ is\ the\ (?:correct|right|best)\ (?:answer|option|choice))))""",
    re.M | re.X,
)
# These two read a sentence up to the end of its mark. The first is an answer that the reply does not share.
_DISOWNED = re.compile(
    r"(?:wrong|incorrect|tempting|naive) answer(?: \w++){0,2}\W*+\Z|(?:might|may) (?:think|guess|expect) th", re.I
)
# After an answer: that of another case, another form of it, or a heading about it.
_AFTERWORD = re.compile(
    r"""\b(?:if|unless|without|otherwise|had|before)\b.*\ would\ be\W*+\Z
      | \A\W*+(?:as\ a\ (?:decimal|fraction|percent)|in\ \w++\ form|numerically)
      | \b(?:in|of|for|on|about|behind)\ (?:(?:the|this|that|my|our)\ )?answer\W*+\Z""",
    re.I | re.X,
)
_STEPS = re.compile(r"[*_ \r]{0,9}\n\s{0,9}[*#]{0,4} ?(?:1[.)]|Step 1\W)\*{0,2} +\S")
_HEDGE = re.compile(r"\b(?:maybe|perhaps|possibly|suppose|wonder|if)\b", re.I)
_SENTENCE_START = re.compile(r"(?s:.*)(?:\n|[.!?;]\W{0,3} |\bbut |, so )")
# What may stand between the boxes of a list. Boxes on lines of their own need a comma or a word.
_FILLER = r"(?:[$*]|\\[()\[\],;! ]|\\q?quad|\b[a-z](?:_\{?\d\}?)? ?=|[^\S\n])"
_JOINER = r"(?:[,;&]|\b(?:and|or)\b)"
_BETWEEN_BOXES = re.compile(rf"{_FILLER}*+(?:\s*+{_FILLER}*+{_JOINER}(?:{_FILLER}|{_JOINER}|\s)*+)?")
_LIST_GOES_ON = re.compile(rf"{_FILLER}*+{_JOINER}(?:{_FILLER}|{_JOINER})*+(?:\\[a-z]*+(?:\{{.*+)?)?")
_OPENS_BLOCK = re.compile(r"\s*+(?:```\w*+|\$\$|\\\[)\s*+")
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)(?<!\bvs)\.\s|\.$|,? (?:because|since)\b")
_SECOND_THOUGHT = re.compile(r"\b(?:wait|actually|no[,.]|hmm|sorry|mistake|slip|wrong|correction|instead)", re.I)
# A line that the cut left open is settled up to the last of these.
_SETTLED = re.compile(
    r"""(?<!\b[A-Z][a-z])(?:[.!?]|\u3002)(?=\s)|(?<=[a-z]{4}|...[)*$]|..\ [A-J])[.!]\Z|\u3002|</answer>|\([A-J]\)\Z
      | (?<=\w)\*\*\Z|(?=,?\ (?:because|since)\ |,\ (?:which|as|(?:and|but|so)\ (?:I|we|to|now|let|that|this))\ )""",
    re.X,
)
_ANSWERED = re.compile(r"####[ $-]{0,3}\d|\\boxed|answer(?: is|[*_ ]{0,9}:)", re.I)
_NEXT_QUESTION = re.compile(r"(?:\bQuestion|^[ *]{0,9}(?:Q|Problem))\*{0,2}:", re.M)

# A mark's name, start and end, and what a run of boxes holds.
_Mark = tuple[str, int, int, list[str] | None]


class Statement(NamedTuple):
    """`text` is what a box holds, or what follows another mark."""

    # final, line (the reply's last), or the name of a group in `_MARK`
    mark: str
    text: str
    # The two ends of what stands between the last FINAL ANSWER and this later statement.
    since_final: str | None = None

    @property
    def words(self) -> str:
        """The answer alone, without markdown: a box's content, a FINAL ANSWER's line, or else one sentence."""
        if self.mark == "box":
            return self.text
        lines = (unmarked(line) for line in self.text.strip().splitlines() if not _OPENS_BLOCK.fullmatch(line))
        line = next(filter(None, lines), "")
        if self.mark == "final":
            return line
        in_json = re.match(r'"([^"]*+)" ?(?:\}|, ?"|,$)', line)
        return in_json[1] if in_json else unmarked(_SENTENCE_END.split(line, maxsplit=1)[0])


def last_statement(reply: str, fits: Callable[[Statement], object], *, truncated: bool = False) -> Statement | None:
    """The last statement that `fits` the kind of answer wanted. A FINAL ANSWER always does."""
    final = next(iter(deque(_FINAL.finditer(reply), 1)), None)
    text = reply[final.end() :] if final else reply
    marks = _own_marks(text, after_one=bool(final))
    if not (final or truncated) and fits(line := Statement("line", text.rstrip().rpartition("\n")[2].strip())):
        return line
    end = len(text)
    for mark, start, stop, held in reversed(marks):
        said = _unquoted(text, start, text[stop:end]).partition("</answer>")[0] if held is None else _listed(held)
        between = text[: min(start, _NEAR)] + text[max(start - _NEAR, _NEAR) : start] if final else None
        statement, end = Statement(mark, said, between), start
        if between and _repeats(statement, between):
            break
        # What a model only weighed before the cut is no answer.
        if said.strip() and fits(statement) and not (truncated and _HEDGE.search(_lead(text, start))):
            return statement
    return Statement("final", _unquoted(reply, final.start(), text)) if final else None


def _repeats(statement: Statement, since_final: str) -> bool:
    """Whether it only says the FINAL ANSWER again, perhaps with words behind it."""
    words, final = statement.words, Statement("final", since_final).words.rstrip(".")
    same = final and words.startswith(final) and re.match(r"\Z|,? [a-z]{2}", words[len(final) :])
    return bool(same) and not _SECOND_THOUGHT.search(since_final)


def _marks(text: str) -> deque[_Mark]:
    marks: deque[_Mark] = deque(maxlen=_MOST_STATEMENTS)
    for found in _MARK.finditer(text):
        _, start, stop, held = marks[-1] if marks else ("", 0, 0, None)
        if found.start() < stop or not found.lastgroup:
            continue
        if not found["box"]:
            marks.append((found.lastgroup, *found.span(), None))
        elif (end := box_end(text, found.end())) is not None:
            if held and _BETWEEN_BOXES.fullmatch(unstyled(text[stop : found.start()])):
                marks.pop()
            else:
                start, held = found.start(), []
            held.append(text[found.end() : end].strip())
            marks.append(("box", start, end + 1, held))
    return marks


def _lead(text: str, start: int) -> str:
    """The part of its sentence that stands before a mark."""
    before = text[max(start - _NEAR // 2, 0) : start]
    return before[found.end() :] if (found := _SENTENCE_START.match(before)) else before


def _own_marks(text: str, *, after_one: bool) -> list[_Mark]:
    """The marks, without those that speak of an answer and do not give the reply's."""
    own, fences, place = list[_Mark](), 0, 0
    for mark in _marks(text):
        name, start, stop, _ = mark
        fences, place = fences + text.count("```", place, start), start
        if name == "phrase":
            sentence = _lead(text, start) + text[start:stop]
            if (fences % 2 and sentence.endswith("=")) or _STEPS.match(text, stop) or _DISOWNED.search(sentence):
                continue
            if (after_one or own) and _AFTERWORD.search(sentence) and not _SECOND_THOUGHT.match(sentence):
                continue
        own.append(mark)
    return own


def _listed(boxes: list[str]) -> str:
    return boxes[0] if len(set(boxes)) == 1 else ", ".join(filter(None, boxes))


def _unquoted(text: str, mark_start: int, said: str) -> str:
    """`said` without the closing quote, where one opens before its mark."""
    before = re.sub(r"(?i)(?:the )?(?:final |correct )?\Z", "", text[max(mark_start - 20, 0) : mark_start]).rstrip("*_")
    if not (quote := _QUOTES.get(before[-1:])) or text[mark_start : mark_start + 7].endswith(quote):
        return said
    line, newline, rest = said.partition("\n")
    if line.lstrip().startswith(quote) and line.count(quote) == 1:
        return said.replace(quote, "", 1)
    inside, closed, _ = line.rpartition(quote)
    return inside + newline + rest if closed else said


def _in_words(statement: Statement) -> bool:
    """Any words can be an answer, so those that only discuss a FINAL ANSWER must be told from a new one."""
    if statement.mark in ("line", "pick") or not (words := statement.words):
        return False
    if (between := statement.since_final) is None:
        return True
    if "\n" not in between.lstrip():
        return statement.mark == "box" or bool(_SECOND_THOUGHT.search(between))
    return bool(_SECOND_THOUGHT.search(between)) or not words[0].islower() or statement.mark == "box"


def marked_final(reply: str) -> Statement | None:
    """The last FINAL ANSWER, whatever follows it."""
    return last_statement(reply, lambda statement: False)


def stated_words(reply: str, *, truncated: bool = False) -> Statement | None:
    """The statement that counts where the answer is any text."""
    return last_statement(reply, _in_words, truncated=truncated)


def final_answer(reply: str, *, truncated: bool = False) -> str:
    """The answer as text: the one that is stated, else the whole reply if that is whole."""
    if statement := stated_words(reply, truncated=truncated):
        return unstyled(statement.words) if statement.mark == "box" else statement.words
    return "" if truncated else reply.strip()


def before_the_cut(reply: str) -> str:
    """A reply that was cut off, without the end that more tokens could have changed."""
    whole, newline, line = reply.rpartition("\n")
    settled = max((found.end() for found in _SETTLED.finditer(line)), default=0)
    for mark, start, stop, _ in _marks(line):
        if mark == "box" and _LIST_GOES_ON.fullmatch(line[stop : stop + _NEAR]):
            settled = min(settled, start)
        elif mark == "box":
            settled = max(settled, stop)
    reply = whole + newline + line[:settled]
    # A FINAL ANSWER with nothing after it would hide the statement before.
    final = next(iter(deque(_FINAL.finditer(reply), 1)), None)
    return reply[: final.start()] if final and not Statement("final", reply[final.end() :]).words else reply


def own_part(reply: str) -> str:
    """`reply` without the further questions that a base model invents once it has answered."""
    # An invented question is answered in the manner of the first, so none comes before the first FINAL ANSWER.
    answered = _FINAL.search(reply) or _ANSWERED.search(reply)
    invented = answered and _NEXT_QUESTION.search(reply, answered.end())
    return reply[: invented.start()] if invented else reply
