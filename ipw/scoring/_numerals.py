"""Read numbers as people and models write them: in prose, markdown and LaTeX."""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

from ipw.scoring._markup import as_typed, unstyled

_LARGE = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALES = {"dozen": 12, "hundred": 100, **_LARGE}
_SHORT_SCALES = {"K": "thousand", "M": "million", "B": "billion"}
_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen \
seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NAMES = {name: n for n, name in enumerate(_ONES.split())} | {name: 10 * n for n, name in enumerate(_TENS.split(), 2)}
_PRONOUN = r"(?!(?:(?<=no )|(?<=the )|(?<=this )|(?<=that )|(?<=which ))one|one (?:that|of|which)\b)"
_TO_99 = rf"(?:(?:{_TENS.replace(' ', '|')})[ -](?:{'|'.join(_ONES.split()[1:10])})|{'|'.join(_NAMES)})\b"
_TO_999 = rf"{_TO_99}(?: hundred(?:(?: and)? {_TO_99})?)?"
_TIMES = rf" (?:{'|'.join(_LARGE)})\b"
# A lone "million" stays a word, since the question may name it. "Two thirds" is not 2.
_IN_WORDS = re.compile(
    rf"\b{_PRONOUN}(?>{_TO_999}(?:(?:{_TIMES}(?:,| and)? {_TO_999}){{1,4}}(?:{_TIMES})?)?)"
    r"(?![ -](?:half|third|quarter|(?:four|fif|six|seven|eigh|nin|ten)th)s?\b)",
    re.I,
)
_SYMBOL = re.compile(
    r"sqrt|cbrt|[\u03c0\u221a-\u221c]|(?<![A-Za-z])[Pp]i\b|\\(?:[dt]?frac|overline|bar|ln|log|sin|cos|tan)"
    r"|[\d)]\^(?!-?\d{1,2}(?!\.?\d))(?<!10\^)|10\^(?![-+]?\d{1,3}(?!\.?\d))|\d/[abknxyz(]\b|\de\^"
    r"|\di\b|(?<!\d)(?<!\d )(?:\xb1|\\pm)\d"
)
# What `simplified` leaves of an expression with digits in it, such as 3\sqrt{5}. It is no numeral.
EXPRESSION = "0\u03c0"

_SUPERSCRIPTS = "\u207b\u2070\xb9\xb2\xb3\u2074-\u2079\u207f\u02e3"
# In order. They leave plain text such as "-1,000.5", "3/4" and "2 x 10^3".
_REWRITES = (
    (rf"[{_SUPERSCRIPTS}]+", lambda found: "^" + as_typed(unicodedata.normalize("NFKC", found[0]))),
    (r"[\xbc-\xbe\u2150-\u215e]", lambda found: " " + unicodedata.normalize("NFKC", found[0]).replace("\u2044", "/")),
    (r"\^\{?(?:\\circ|o\b|st|nd|rd|th)\}?", ""),
    (r"(?<=\d) squared\b", "^2"),
    (r"(?<=\d) cubed\b", "^3"),
    (r"(?<=\d) (?:raised )?to the (?:power(?: of)? (?=\d)|(?=\w{1,20} power))", "^"),
    (r"(?<=\d) (?:over|\\over) (?=\d)", "/"),
    (r"(?:(?<=\d) (?:times )?(?:the )?(?:square |cube )?root(?: of)?|(?:square|cube) root of) (?=\d)", "sqrt"),
    (r"(?<=\d) {1,3}(?:times )?(?=pi\b|\\pi|\\?sqrt|[\u03c0\u221a])", ""),
    (r"(?<=\d) (?:halves|thirds|(?:four|fif|six|seven|eigh|nin|ten)ths)\b", "/n"),
    (r"(?<=\d)\*\*(?=\d)", "^"),
    (r"(?:\b[Nn]egative|(?:(?<![\w)] )|(?<=\bis ))\b[Mm]inus) (?=\d)", "-"),
    (r"(?<=\d) and a half\b", " 1/2"),
    (r"(?<=\d)k\b", " thousand"),
    (r"(?<=\d) ?bn\b", " billion"),
    # Without a currency, K and M may be kelvin and molar.
    (r"([$\u20ac\xa3][\d.,]{1,99})([KMB])\b", lambda found: f"{found[1]} {_SHORT_SCALES[found[2]]}"),
    (r"\{,\}", ","),
    (r"\\!|\\?[$\u20ac\xa3\xa5\u20b9]|`|\\(?=%)|\\[()\[\]]", ""),
    (r"\\[,;: ]|~", " "),
    (r"\\[dt]?frac(?:\{(-?[\d.,]{1,99})\}|(\d))(?:\{([\d.,]{1,99})\}|(\d))", r" \1\2/\3\4"),
    (r"(?<![\w)] )(?<![\w)])- (?=[\d.,]{1,99}/)", "-"),
    (r"\\times|\\cdot|[\xd7\xb7]", "x"),
    (r"(?<=\d) \^ ?", "^"),
    (r"\^[{(](-?\d{1,3})[})]", r"^\1"),
    # The digits in m^2 and x_1 are no numbers.
    (r"(?<=[A-Za-z])(?<!\de)[_^]\{?-?\d+", ""),
    (r"\bnot -?\d++(?:[,./]\d++)*+", "not"),
    (r"(sqrt|\xb1|\\pm) (?=\d)", r"\1"),
)
_NUMBER = re.compile(
    r"""(?P<sign>(?<![\w)-])-)? (?<![A-Za-z\d]) (?<!\d\.) (?<!\u03c0\ [-+x*/]\ )
    (?> (?:(?P<whole>\d{1,99})\ {1,2}(?=\d{1,2}/\d))?                                   # the 2 of 2 1/2
        (?: (?P<comma>(?:\d{1,3}(?:[. ]\d{3}){1,99},\d{1,99}                            # 1.234,5
                       | \d{1,99},\d{1,2} | 0,\d{1,99})(?!,?\d))                        # 2,5 and 0,125
          | (?P<point>(?:[1-9]\d{0,2}(?:,\d\d){0,9}(?:,\d{3}){1,99}(?!\d)               # 1,234 and 1,00,000
                       | [1-9]\d{0,2}(?:\ \d{3}){1,99}(?!\d)                            # 1 234
                       | \d{1,999} | (?<!\.)(?=\.\d))(?:\.\d{1,999})?) )                # 12.5 and .5
        (?: /(?P<under>0{0,9}[1-9]\d{0,99}(?:\.\d{1,99})?)
          | (?:e|\ ?[x*]\ ?10\^)(?P<tens>[-+]?\d{1,3})
          | \^(?P<power>-?\d{1,2}) )? )
    (?!\.?\d|\ {0,3}[-+x*/]?\ {0,3}0?\u03c0)                                             # 2 pi is not 2
    (?:\ (?P<scale>SCALES)\b)? (?P<percent>\ ?(?:%|percent\b))?""".replace("SCALES", "|".join(_SCALES)),
    re.X | re.I,
)


@dataclass(frozen=True, slots=True)
class Numeral:
    """A number in a text. "1.5 million" has the value 1,500,000 and the `scale` "million"."""

    found: re.Match[str]

    @property
    def text(self) -> str:
        """As it was written, without thousands commas."""
        return self.found[0].replace(",", "") if self.found["point"] else self.found[0]

    @property
    def scale(self) -> str:
        """Its scale word, if it has one."""
        return (self.found["scale"] or "").lower()

    @property
    def percent(self) -> bool:
        """Whether a percent sign follows. It is no part of the value."""
        return bool(self.found["percent"])

    @property
    def unscaled(self) -> Fraction:
        """The value without its scale word."""
        found = self.found
        digits = re.sub("[, ]", "", found["point"] or re.sub("[. ]", "", found["comma"]).replace(",", "."))
        value = Fraction(digits) / Fraction(found["under"] or 1) * Fraction(10) ** int(found["tens"] or 0)
        value = (value and value ** int(found["power"] or 1)) + int(found["whole"] or 0)
        return -value if found["sign"] else value

    @property
    def value(self) -> Fraction:
        """The exact value."""
        return self.unscaled * _SCALES.get(self.scale, 1)


def simplified(text: str) -> str:
    """`text` with its numbers in the plain form that `numerals` reads."""
    text = unstyled(as_typed(text))
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return re.sub(r"[^\s=\u2248]+", _without_digits, text) if _SYMBOL.search(text) else text


def _without_digits(word: re.Match[str]) -> str:
    """The 2 of sqrt(2) is no answer, so each such expression becomes a pi."""
    if not _SYMBOL.search(word[0]):
        return word[0]
    return (EXPRESSION if re.search(r"\d", word[0]) else "\u03c0") + "." * word[0].endswith(".")


def in_digits(text: str) -> str:
    """A `simplified` text with its number words as digits."""
    text = _IN_WORDS.sub(_spelled, text)
    return simplified(re.sub(r"(?<=\d) point((?: \d)+)", lambda found: "." + found[1].replace(" ", ""), text))


def _spelled(found: re.Match[str]) -> str:
    total = group = 0
    for word in re.findall(r"\w+", found[0].lower()):
        if word in _LARGE:
            total, group = total + group * _LARGE[word], 0
        else:
            group = group * 100 if word == "hundred" else group + _NAMES.get(word, 0)
    return str(total + group)


def numerals(text: str) -> list[Numeral]:
    """The numbers in a `simplified` text."""
    return list(map(Numeral, _NUMBER.finditer(text)))


def numeral_of(text: str) -> Numeral | None:
    """The number that `text` is, if it is nothing else."""
    found = _NUMBER.fullmatch(
        text if text.isascii() and text.isdecimal() else simplified(text).strip().removeprefix("+")
    )
    return Numeral(found) if found else None
