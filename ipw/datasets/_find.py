"""Find the dataset that --dataset names, and check that it and the settings fit each other."""

import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from ipw import _parts
from ipw._names import suggestion
from ipw.datasets import _BUILT_IN
from ipw.datasets._dataset import Dataset
from ipw.datasets._file import from_file
from ipw.datasets._formats import SUFFIXES
from ipw.errors import UsageError

# The settings that `read` and `fetch` may name. One that is given must be named, but for those that choose a sample.
_SAMPLING = ("seed", "max_queries")
OFFERED = (
    *("split", "subset", "revision", "data_path", "level", "encoding", "sheet"),
    *("question_column", "answer_column", "id_column", "choices_column", *_SAMPLING),
)
_TARGET = re.compile(r"(?!\d)[\w.]+:(?!\d)[\w.]+")


def find(name: str, *, own_scorer: bool) -> Dataset:
    """A built-in dataset, else a file, else a package's or a module's dataset."""
    path = Path(name).expanduser()
    if name not in _BUILT_IN and path.is_file():
        return from_file(name, path, own_scorer=own_scorer)
    # The path of a missing file may hold a colon too.
    may_be_part = ":" not in name or (_TARGET.fullmatch(name) and not name.lower().endswith(SUFFIXES))
    if may_be_part and (part := _parts.find("dataset", name)):
        if not isinstance(dataset := part.load(), Dataset):
            raise UsageError(
                f"{name} is a {type(dataset).__name__}, not a dataset.\n"
                "Name an ipw.datasets.Dataset, such as Dataset(about=..., read=read)."
            )
        return dataset
    if path.is_dir():
        raise UsageError(f"{name} is a folder. Name a file in it, or a built-in dataset with --data-path {name}.")
    advice = "Check its path, or write hf:ORG/NAME or module:attribute."
    advice = advice if re.search("[./:]", name) else suggestion(name, _parts.names("dataset"))
    raise UsageError(f"{name!r} is no built-in dataset and no file. {advice}")


def check(name: str, dataset: Dataset, given: Mapping[str, object]) -> None:
    """Refuse a parameter that nothing would fill, and a `given` setting that would change nothing."""
    reads = _parameters(name, "read", dataset.read)
    takes = reads | _parameters(name, "fetch", dataset.fetch, "attachment")
    if len(dataset.splits) > 1 and "split" not in reads:
        raise UsageError(f"{name} has several splits, but its read cannot tell them apart. Give it a parameter split.")
    if (split := given.get("split")) and dataset.splits and split not in dataset.splits:
        raise UsageError(f"{name} has no split {split!r}. {suggestion(str(split), dataset.splits)}")
    for setting, value in given.items():
        if value is not None and setting not in (*takes, *_SAMPLING) and not (setting == "split" and dataset.splits):
            raise UsageError(f"--{setting.replace('_', '-')} does not apply to {name}. Leave it out, or set --dataset.")


def default_split(dataset: Dataset) -> str | None:
    """The first of its splits, else the default of its `read`."""
    parameter = inspect.signature(dataset.read).parameters.get("split")
    return next(iter(dataset.splits), parameter.default if parameter and isinstance(parameter.default, str) else None)


def _parameters(name: str, role: str, function: Callable[..., object], *first: str) -> set[str]:
    """The settings that `function` names."""
    if not callable(function):
        raise UsageError(f"The {role} of {name} is a {type(function).__name__}. Give the function itself, uncalled.")
    try:
        signature = inspect.signature(function)
        named = signature.parameters.keys() & set(OFFERED)
        signature.bind(*first, **dict.fromkeys(named))
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"The {role} of {name} cannot be called: {error}.\n"
            f"It gets {'the attachment, then ' if first else ''}by keyword those it names of: {', '.join(OFFERED)}."
        ) from None
    return named
