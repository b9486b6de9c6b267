"""A user's own file of questions, and the attachments beside it."""

import functools
import os
from pathlib import Path

from ipw.datasets._dataset import Dataset
from ipw.datasets._formats import read_rows
from ipw.datasets._table import reader
from ipw.errors import UsageError


def from_file(name: str, path: Path, *, own_scorer: bool) -> Dataset:
    """The dataset in a local file. Attachments are named from its folder."""
    read = reader(name, functools.partial(read_rows, path), own_scorer=own_scorer)
    return Dataset("Your own questions.", read, fetch=functools.partial(_beside, path))


def _beside(questions: Path, attachment: str) -> Path:
    path = questions.parent.resolve() / attachment
    # In the hub's cache, the questions and their attachments are all links into one other folder.
    target, folders = Path(os.path.realpath(path)), (questions.parent.resolve(), questions.resolve().parent)
    if not any(map(target.is_relative_to, folders)) or target == questions.resolve():
        raise UsageError(
            f"{attachment!r} cannot be attached: it is a link to {target}.\n"
            "Put the file itself in or below the folder of the questions."
        )
    return path
