"""Play a walkthrough of the manual: save its files, run its commands, and keep what they print.

A fenced block whose first line is `# NAME.EXT` is a file. Any other `sh` block is run, and must end with status 0.
A `text` block straight after it is its output.
"""

import difflib
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ADDRESS = "localhost:8080"
_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
_PROGRESS = re.compile(r"^(\d+/\d+ done, .* left|.*: (the pilot's pass \d+|pass \d+ of \d+))\n", re.MULTILINE)
_FILE = re.compile(r"# ([\w./-]+\.\w+)\n")


@dataclass(frozen=True)
class Step:
    commands: str
    shown: str
    printed: str
    place: tuple[int, int]


def play(page, address):
    """The steps that show an output. They run in the current folder, with the server at `address` for the page's."""
    for block in _BLOCK.finditer(page):
        language, body, shown = block.groups()
        body = body.replace(ADDRESS, address)
        if file := _FILE.match(body):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(body)
            continue
        assert language == "sh", f"this block is no file, command or output:\n{body}"
        line = ["bash", "-e", "-o", "pipefail", "-c", body]
        ended = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900)
        print(body, ended.stdout, sep="\n")
        assert ended.returncode == 0, f"{body}{ended.stdout}"
        if shown is not None:
            printed = _PROGRESS.sub("", ended.stdout).replace(address, ADDRESS).replace(f"{Path.cwd()}/", "")
            yield Step(block[2], shown, printed, block.span(3))


def rewritten(page, steps):
    for step in reversed(steps):
        page = page[: step.place[0]] + step.printed + page[step.place[1] :]
    return page


def likeness(step):
    """The share of words that the page and the output have in common, with any word that has a digit taken as one."""
    shown, printed = (re.sub(r"\S*\d\S*|─+", "#", text).split() for text in (step.shown, step.printed))
    return difflib.SequenceMatcher(None, shown, printed, autojunk=False).ratio()
