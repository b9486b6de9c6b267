"""Where tests find files, and how they write small ones."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def outside_data(name):
    """A public data file, which the project does not hold. The test is skipped without it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data file {name} is not beside the checkout")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
