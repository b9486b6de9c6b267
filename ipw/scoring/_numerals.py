"""Read numbers as people and models write them: in prose, markdown and LaTeX."""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction

from ipw.scoring._case import unstyled

_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_ONES = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen \
seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NAMES = {name: n for n, name in enumerate(_ONES.split())} | {name: 10 * n for n, name in enumerate(_TENS.split(), 2)}
_PRONOUN = r"(?!(?:(?<=no )|(?<=the )|(?<=this )|(?<=that )|(?<=which ))one)"
_NAME = re.compile(rf"\b{_PRONOUN}({'|'.join(_NAMES)})(?:[ -]({'|'.join(_ONES.split()[1:10])}))?\b", re.I)

_SUPERSCRIPTS = "\u207b\u2070\xb9\xb2\xb3\u2074-\u2079"
# In order. They leave plain text such as "-1,000.5", "3/4" and "2 x 10^3".
_REWRITES = (
    (rf"[{_SUPERSCRIPTS}]+", lambda found: "^" + unicodedata.normalize("NFKC", found[0])),
    (r"[\xbc-\xbe\u2150-\u215e]", lambda found: " " + unicodedata.normalize("NFKC", found[0]).replace("\u2044", "/")),
    (r"[\u2212\u2013]", "-"),
    (r"\b[Nn]egative (?=\d)", "-"),
    (r"(?<=\d)k\b", " thousand"),
    (r"\{,\}", ","),
    (r"\\!|\\?[$\u20ac\xa3\xa5\u20b9]|`|\\(?=%)|\\[()\[\]]", ""),
    (r"\\[,;: ]|[~\xa0\u2009\u202f]", " "),
    (r"\\[dt]?frac(?:\{(-?[\d.,]{1,99})\}|(\d))(?:\{([\d.,]{1,99})\}|(\d))", r" \1\2/\3\4"),
    (r"(?<![\w)] )(?<![\w)])- (?=[\d.,]{1,99}/)", "-"),
    (r"\\times|\\cdot|[\xd7\xb7]", "x"),
    (r"\^\{(-?\d{1,3})\}", r"^\1"),
    # The digits in m^2 and x_1 are no numbers.
    (r"(?<=[A-Za-z])[_^]\{?-?\d+", ""),
)
# The commonest answer, which needs none of the work below.
_INTEGER = re.compile(r"[0-9]{1,100}")
_NUMBER = re.compile(
    r"""(?P<sign>(?<![\w)-])-)? (?<![A-Za-z\d]) (?<!\d\.) (?<!sqrt\{) (?<!\u221a)
    (?> (?:(?P<whole>\d{1,99})\ {1,2}(?=\d{1,2}/\d))?                                   # the 2 of 2 1/2
        (?: (?P<comma>(?:\d{1,3}(?:[. ]\d{3}){1,99},\d{1,99}                            # 1.234,5
                       | \d{1,99},\d{1,2} | 0,\d{1,99})(?!,?\d))                        # 2,5 and 0,125
          | (?P<point>(?:[1-9]\d{0,2}(?:,\d\d){0,9}(?:,\d{3}){1,99}(?!\d)               # 1,234 and 1,00,000
                       | [1-9]\d{0,2}(?:\ \d{3}){1,99}(?!\d)                            # 1 234
                       | \d{1,999} | (?<!\.)(?=\.\d))(?:\.\d{1,999})?) )                # 12.5 and .5
        (?: /(?P<under>0{0,9}[1-9]\d{0,99})
          | (?:e|\ ?[x*]\ ?10\^)(?P<tens>[-+]?\d{1,3})
          | \^(?P<power>-?\d{1,2}) )? )
    (?!\d|\ ?(?:\\pi|\\sqrt|[\u03c0\u221a]))                                            # 2 pi is not 2
    (?:\ (?P<scale>SCALES)\b)? (?P<percent>\ ?(?:%|percent\b))?""".replace("SCALES", "|".join(_SCALES)),
    re.X | re.I,
)


@dataclass(frozen=True, slots=True)
class Numeral:
    """A number in a text. "1.5 million" has the value 1,500,000 and the `scale` "million"."""

    text: str
    value: Fraction
    scale: str | None
    percent: bool
    start: int
    end: int

    @property
    def unscaled(self) -> Fraction:
        """The value without its scale word."""
        return self.value / _SCALES.get(self.scale or "", 1)


def simplified(text: str) -> str:
    """`text` with its numbers in the plain form that `numerals` reads."""
    text = unstyled(text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def in_digits(text: str) -> str:
    """`text` with the words for 0 to 999 as digits."""
    text = _NAME.sub(lambda found: str(sum(_NAMES.get(word.lower(), 0) for word in found.groups(""))), text)
    return re.sub(r"\b(\d) hundred (?:and )?(\d\d?)\b", lambda found: found[1] + found[2].zfill(2), text)


def numerals(text: str) -> list[Numeral]:
    """The numbers in a `simplified` text."""
    return [_numeral(found) for found in _NUMBER.finditer(text)]


def numeral_of(text: str) -> Numeral | None:
    """The number that `text` is, if it is nothing else."""
    if _INTEGER.fullmatch(digits := text.strip()):
        return Numeral(digits, Fraction(int(digits)), None, False, 0, len(digits))
    found = _NUMBER.fullmatch(simplified(text).strip().removeprefix("+"))
    return _numeral(found) if found else None


def _numeral(found: re.Match[str]) -> Numeral:
    digits = re.sub("[, ]", "", found["point"] or re.sub("[. ]", "", found["comma"]).replace(",", "."))
    value = Fraction(digits) / int(found["under"] or 1) * Fraction(10) ** int(found["tens"] or 0)
    value = (value and value ** int(found["power"] or 1)) + int(found["whole"] or 0)
    scale = found["scale"] and found["scale"].lower()
    value *= _SCALES.get(scale, 1) * (-1 if found["sign"] else 1)
    text = found[0].replace(",", "") if found["point"] else found[0]
    return Numeral(text, value, scale, bool(found["percent"]), *found.span())
