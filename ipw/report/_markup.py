"""A table and its paragraphs as Markdown or as LaTeX, in which every name stays text."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence

from ipw._text import inert
from ipw.report._facts import Table

_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


def markdown_text(words: str) -> str:
    """One line, in which nothing is markup."""
    return _escaper(lambda line: re.sub(r"[\\`*_\[\]<>|&~$]|^[#+-]", r"\\\g<0>", line))(words)


def markdown(table: Table, paragraphs: Sequence[str]) -> str:
    """GitHub's flavour."""
    text = markdown_text
    lines = [f"| {' | '.join(map(text, row))} |" for row in [table.header, *table.rows]]
    lines.insert(1, "|---" * len(table.header) + "|")
    return "\n\n".join([f"**{text(table.title)}**", "\n".join(lines), *map(text, [*table.notes, *paragraphs])]) + "\n"


def latex(table: Table, paragraphs: Sequence[str]) -> str:
    """It needs the booktabs package."""
    text = _escaper(lambda words: words.translate(_LATEX))
    header, *rows = (rf"    {' & '.join(map(text, row))} \\" for row in [table.header, *table.rows])
    columns, kind, caption = "l" * len(table.header), "table", table.title
    if table.notes or table.groups:
        header, *rows = _stacked(table, text)
        columns, caption = "l".ljust(len(columns), "c"), " ".join([f"{table.title}.", *table.notes])
        # Across both columns of a paper that has two.
        kind += "*" * (len(columns) > 3)
    lines = [
        rf"\begin{{{kind}}}",
        r"  \centering\small",
        rf"  \caption{{{text(caption)}}}",
        rf"  \begin{{tabular}}{{{columns}}}",
        *[r"    \toprule", header, r"    \midrule", *rows, r"    \bottomrule"],
        r"  \end{tabular}",
        rf"\end{{{kind}}}",
    ]
    return "\n\n".join(["\n".join(lines), *map(text, paragraphs)]) + "\n"


def _stacked(table: Table, text: Callable[[str], str]) -> Iterator[str]:
    """The heading, then the rows, made narrow: groups above their headings, and intervals below their figures."""

    def line(cells: Iterable[str]) -> str:
        return rf"    {' & '.join(cells)} \\"

    (corner, *headings), above = table.header, []
    if table.groups:
        span = len(headings) // len(table.groups)
        headings = [own.removeprefix(f"{table.groups[place // span]}: ") for place, own in enumerate(headings)]
        above.append(line(["", *(rf"\multicolumn{{{span}}}{{c}}{{{text(group)}}}" for group in table.groups)]))
        above.append(
            "    " + "".join(rf"\cmidrule(lr){{{n}-{n + span - 1}}}" for n in range(2, len(headings) + 2, span))
        )
    broken = (r"\\".join(map(text, textwrap.wrap(own, 14, break_long_words=False))) for own in headings)
    yield "\n".join([*above, line([text(corner), *(rf"\shortstack{{{own}}}" for own in broken)])])
    for name, *cells in table.rows:
        parts = [cell.partition(" (") for cell in cells]
        yield line(map(text, [name, *(figure for figure, _, _ in parts)]))
        if any(below for _, _, below in parts):
            yield line(["", *(below and rf"{{\scriptsize ({text(below)}}}" for _, _, below in parts)])


def _escaper(escape: Callable[[str], str]) -> Callable[[str], str]:
    return lambda words: escape(" ".join(inert(words).split()))
