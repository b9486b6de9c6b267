"""A table and its paragraphs as Markdown or as LaTeX, in which every name stays text."""

import re
from collections.abc import Callable, Sequence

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
    return "\n\n".join([f"**{text(table.title)}**", "\n".join(lines), *map(text, paragraphs)]) + "\n"


def latex(table: Table, paragraphs: Sequence[str]) -> str:
    """It needs the booktabs package."""
    text = _escaper(lambda words: words.translate(_LATEX))
    header, *rows = (rf"    {' & '.join(map(text, row))} \\" for row in [table.header, *table.rows])
    lines = [
        r"\begin{table}",
        r"  \centering\small",
        rf"  \caption{{{text(table.title)}}}",
        rf"  \begin{{tabular}}{{{'l' * len(table.header)}}}",
        *[r"    \toprule", header, r"    \midrule", *rows, r"    \bottomrule"],
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n\n".join(["\n".join(lines), *map(text, paragraphs)]) + "\n"


def _escaper(escape: Callable[[str], str]) -> Callable[[str], str]:
    return lambda words: escape(" ".join(inert(words).split()))
