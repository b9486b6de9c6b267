"""Find a benchmark's file, on the hub or in a local copy."""

import re
from collections.abc import Sequence
from pathlib import Path

from ipw.datasets._formats import SUFFIXES
from ipw.errors import UsageError

# The words in a file's path that stand for each split, in the order in which one is picked.
SPLITS = {"test": {"test", "eval"}, "validation": {"validation", "valid", "val", "dev"}, "train": {"train", "training"}}


def split_of(path: str) -> str | None:
    """The split that a file's name, or else its nearest folder's, says it holds."""
    words = reversed(re.findall("[a-z]+", path.lower()))
    return next((split for word in words for split, names in SPLITS.items() if word in names), None)


def locate(repository: str, files: Sequence[str], split: str, data_path: str | None) -> Path:
    """The first of `files` in the hub's repository, or in a local copy of any part of it."""
    if data_path is None:
        from ipw._hub import MissingFileError, download

        for file in files[:-1]:
            try:
                return download(repository, file, kind="dataset")
            except MissingFileError:
                continue
        return download(repository, files[-1], kind="dataset")
    root = Path(data_path).expanduser()
    if not root.exists():
        raise UsageError(f"There is no {data_path}. Give --data-path a folder or a file that exists.")
    tails = (root.joinpath(*parts[i:]) for file in files for parts in [file.split("/")] for i in range(len(parts)))
    if found := next((path for path in (root, *tails) if path.is_file()), None):
        return found
    # A folder's only data file will do, unless its name is that of another split.
    others = SPLITS.keys() - {split}
    data = [path for path in root.iterdir() if path.suffix.lower() in SUFFIXES and path.is_file()]
    data = [path for path in data if split_of(path.name) not in others]
    if len(data) == 1:
        return data[0]
    raise UsageError(f"{data_path} holds no {' or '.join(files)}. Give --data-path the data file itself.")
