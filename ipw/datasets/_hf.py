"""Any dataset on the Hugging Face hub: which files of which commit hold the table that was asked for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ipw._hub import dataset_files, download
from ipw._names import suggestion
from ipw._records.note import Note
from ipw.datasets import _library
from ipw.datasets._dataset import Dataset
from ipw.datasets._formats import SUFFIXES
from ipw.datasets._formats.row import Row
from ipw.datasets._notes import warn
from ipw.datasets._source import SPLITS, split_of
from ipw.datasets._table import reader
from ipw.errors import UsageError

_SHARD = re.compile(r"[-_]\d+-of-\d+[^/]*$|(?<=/)\d+\.parquet$")
_NOT_DATA = re.compile(r"(?:^|/)(?:\.|(?:dataset_infos?|dataset_dict|state|config|licen[sc]e|readme)\.\w+$)", re.I)


class Table(NamedTuple):
    """The files of one split."""

    files: list[str]
    split: str | None


class FromHub(NamedTuple):
    """A dataset, and where on the hub it was found."""

    dataset: Dataset
    commit: str
    subset: str | None


def from_hub(name: str, subset: str | None, split: str | None, revision: str | None, *, own_scorer: bool) -> FromHub:
    """The dataset at hf:ORG/NAME, or in one subset, folder or file of it: hf:ORG/NAME/PART."""
    parts = name.removeprefix("hf:").strip("/").split("/", 2)
    if len(parts) < 2:
        raise UsageError(f"{name!r} names no dataset on the hub. Write hf:ORG/NAME.")
    repository, part = "/".join(parts[:2]), "".join(parts[2:])
    if part and subset and part != subset:
        raise UsageError(f"{name} names a part already. Write hf:{repository}, or leave out --subset.")
    commit, files = dataset_files(repository, revision)
    table, resolved = _chosen(name, _library.Repository(repository, commit, files), part, subset, split)
    holds_it = resolved is not None and any(set(table.files) <= set(each) for each in resolved.splits.values())
    classes = resolved.classes if resolved and holds_it else {}

    def rows(columns: Sequence[str], encoding: str | None, sheet: str | None) -> Iterator[Row]:
        for file in table.files:
            for row in _library.rows(repository, commit, file, columns, encoding, sheet):
                yield row._replace(classes=classes) if classes and not row.classes else row

    def fetch(attachment: str) -> Path:
        file = PurePosixPath(table.files[0]).parent / attachment
        return download(repository, str(file), kind="dataset", revision=commit)

    read, splits = reader(name, rows, own_scorer=own_scorer), [table.split] if table.split else []
    dataset = Dataset("A dataset on the hub.", read, splits=splits, answers_at=[repository], fetch=fetch)
    return FromHub(dataset, commit, resolved.name if resolved and holds_it else None)


def _chosen(
    name: str, repository: _library.Repository, part: str, subset: str | None, split: str | None
) -> tuple[Table, _library.Subset | None]:
    """With --subset the card decides. Without, files' names do where they leave no doubt: a name keeps its meaning."""
    part, subsets = subset or part, repository.subsets
    files = [file for file in repository.files if not part or f"{file}/".startswith(f"{part}/")]
    files = [file for file in files if file.lower().endswith(SUFFIXES) and not _NOT_DATA.search(file)]
    resolved, refusal = None, None
    if not part or part in (subsets or ["default"]):
        try:
            resolved = repository.resolve(part or None)
        except _library.UnresolvedError as error:
            refusal = error
    if subset in subsets and refusal:
        raise refusal
    if subset and resolved:
        return _on_card(name, resolved.splits, split), resolved
    try:
        table = _by_name(name, repository.name, files, split)
    except UsageError as error:
        # Without a card, the library would join unrelated tables.
        if resolved and (subsets or not files):
            return _on_card(name, resolved.splits, split), resolved
        if refusal and subsets:
            raise refusal from None
        if part and not files and (subsets or subset):
            known = suggestion(part, subsets, "" if subsets else "Its card names none; leave out --subset.")
            raise UsageError(f"{repository.name} has no subset or data file {part!r}. {known:.400}") from error
        raise
    by_name = f"By the files' names, {name} is {', '.join(table.files):.200}"
    if refusal and subsets:
        cause, _, remedy = str(refusal).partition("\n")
        warn(Note("card_not_followed", f"{by_name}. {cause}", remedy))
    if resolved and subsets and (not split or split in resolved.splits):
        on_card = _on_card(name, resolved.splits, split)
        if set(on_card.files) != set(table.files):
            cause = f"{by_name}, but its card gives {', '.join(on_card.files):.200}."
            warn(Note("card_not_followed", cause, f"For those, add --subset {resolved.name}."))
    return table, resolved


def _on_card(name: str, splits: Mapping[str, list[str]], split: str | None) -> Table:
    order = [*SPLITS, None]
    split = split or min(splits, key=lambda each: (order.index(split_of(each)), each not in SPLITS))
    if split not in splits:
        raise UsageError(f"{name} has no split {split!r}. {suggestion(split, splits)}")
    return Table(splits[split], split)


def _by_name(name: str, repository: str, files: list[str], split: str | None) -> Table:
    """The shards of the one table that a split's files make, in the best format that they have."""
    if not files:
        raise UsageError(f"{name} holds no data file ({', '.join(SUFFIXES)}). Check its page on the hub.")
    splits = [each for each in SPLITS if each in map(split_of, files)]
    if (split := split or next(iter(splits), None)) in splits:
        files = [file for file in files if split_of(file) == split]
    # An unusual split goes by its own name.
    elif split and not (files := [file for file in files if split in re.split("[-./]", file)]):
        raise UsageError(f"{name} has no split {split!r}. {suggestion(split, splits)}")
    best = next(suffix for suffix in SUFFIXES if any(file.lower().endswith(suffix) for file in files))
    files = sorted(file for file in files if file.lower().endswith(best))
    if len(tables := {_SHARD.sub("", file): file for file in files}) > 1:
        # A table is named by its folder, unless it shares that.
        folders = sorted({str(PurePosixPath(file).parent) for file in files} - {"."})
        names = folders if len(folders) == len(tables) else list(tables.values())
        raise UsageError(
            f"{repository} holds several tables: {', '.join(names):.300}.\n"
            f"Name one, as in --dataset hf:{repository}/{names[0]}."
        )
    return Table(files, split)
