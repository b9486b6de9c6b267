"""A gate's result in the terminal, and a comparison as Markdown for a pull request."""

import re

from ipw._text import inert
from ipw.analysis import Comparison
from ipw.report._markup import markdown, markdown_text
from ipw.report._paper import paper_tables
from ipw.report._ranking import ranking_tables, settings_table
from ipw.report._verdicts import gate_sentences, verdicts_of


def print_gate(comparison: Comparison) -> None:
    """It comes last, where the reader of a log looks."""
    if sentences := gate_sentences(comparison):
        print(inert("\n" + "\n".join(own.text for own in sentences)))


def pull_request(comparison: Comparison) -> str:
    """The verdicts, the figures, the settings that differ and the caveats. It holds no question and no answer."""
    heading, *checks = [own.text for own in gate_sentences(comparison)] or [
        f"{comparison.by.title()} per correct answer"
    ]
    said = checks or [own.text for sentences in verdicts_of(comparison) for own in sentences]
    if checks:
        # The pair's first sentences set the same figures against no limit.
        said += comparison.pairs[0]["causes"]
    settings = settings_table(comparison)
    warnings = [f"{row['label']}: {warning}" for row in comparison.rows for warning in row["warnings"]]
    parts = [
        f"### ipw: {heading.rstrip('.')}\n",
        _bullets(said),
        *(markdown(table, []) for table in [*paper_tables(comparison), *ranking_tables(comparison)]),
        markdown(settings, []) if settings.rows else "No recorded setting differs.\n",
        _bullets(comparison.notes),
        f"<details><summary>The runs' warnings</summary>\n\n{_bullets(warnings)}\n</details>\n" * bool(warnings),
    ]
    # A word joiner keeps @name from calling a person, and #1 from citing an issue.
    return re.sub(r"@(?=\w)|#(?=\d)", r"\g<0>&#8288;", "\n".join(filter(None, parts)))


def _bullets(sentences: list[str]) -> str:
    return "".join(f"- {markdown_text(sentence)}\n" for sentence in sentences)
