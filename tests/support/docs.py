"""The examples of the manual."""

import re

from tests.support.files import ROOT


def blocks(page, language):
    """The text of each fenced block in that language. `page` is relative to the project's root."""
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert found, f"{page} has no {language} example"
    return found


def run_examples(page):
    """Run the page's Python examples one after another, and return their variables."""
    variables = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), variables)
    return variables
