"""All use of the `datasets` library: it resolves a card's subsets and splits, and streams Parquet and Arrow.

It would guess the types of CSV and JSON cells, making 7.0 of 007, so those files go to ipw's own readers.
"""

import glob
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import datasets
import huggingface_hub
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

from ipw._hub import download, explained, gated
from ipw.datasets._formats import SUFFIXES, read_rows
from ipw.datasets._formats.parquet import rows_of
from ipw.datasets._formats.row import Row
from ipw.errors import UsageError

# Else each load sends the dataset's name to a counter. The variable for this is read only on the library's import.
datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False

_PACKED = re.compile(r"\.(?:gz|bz2|xz|zst|lz4)$")
# What a card can tell the library's own readers that would make a table of other rows than its files hold.
_ROW_OPTIONS = {"filters", "nrows", "skipfooter", "comment", "sample_by"}
_BATCH_ROWS = 256


class UnresolvedError(UsageError):
    """The library finds no table that ipw can read."""


class Subset(NamedTuple):
    """The files of each split, and the names of the classes in each column that has them."""

    name: str
    splits: dict[str, list[str]]
    classes: Mapping[str, Sequence[str]]


class Repository:
    """One commit of a dataset's repository. The library runs no loader script; it refuses a repository with one."""

    def __init__(self, name: str, commit: str, files: list[str]) -> None:
        self.name, self.commit, self.files = name, commit, files
        card = download(name, "README.md", kind="dataset", revision=commit) if "README.md" in files else None
        try:
            configs = huggingface_hub.metadata_load(card)["configs"] if card else []  # type: ignore[index]
            # The subsets that the card declares, each with the options that it sets.
            self.subsets = {str(config["config_name"]): set(config) for config in configs}
        except Exception:
            self.subsets = {}

    def resolve(self, subset: str | None) -> Subset:
        """A subset by its name, or the default one."""
        with explained(self.name, "dataset"):
            try:
                # Without the prefix, a local folder of this name would be read.
                builder = datasets.load_dataset_builder(f"hf://datasets/{self.name}", subset, revision=self.commit)
                urls = dict(builder.config.data_files)
            except (httpx.HTTPError, ConnectionError):
                raise
            except datasets.exceptions.DatasetNotFoundError as error:
                # Its files were listed, so it exists.
                raise gated(self.name, "dataset") from error
            except Exception as error:
                if not subset and len(self.subsets) > 1:
                    raise UnresolvedError(
                        f"{self.name} has several subsets: {', '.join(self.subsets):.300}.\n"
                        f"Name one, as in --subset {next(iter(self.subsets))}."
                    ) from error
                raise self._unresolved(" ".join(str(error).split())[:200].rstrip(".")) from error
        if options := self.subsets.get(builder.config.name, set()) & _ROW_OPTIONS:
            raise self._unresolved(f"it picks rows with {min(options)!r}, which ipw does not apply")
        root = f"hf://datasets/{self.name}@{self.commit}/"
        splits = {str(split): [url.removeprefix(root) for url in each] for split, each in urls.items()}
        for file in itertools.chain(*splits.values()):
            if not _PACKED.sub("", file.lower()).endswith((*SUFFIXES, ".arrow")):
                raise self._unresolved(f"{file:.200} is in a format that ipw does not read")
        return Subset(builder.config.name, splits, _classes(builder.info.features))

    def _unresolved(self, cause: str) -> UnresolvedError:
        return UnresolvedError(
            f"The card of {self.name} cannot be followed: {cause}.\nName a data file: --dataset hf:{self.name}/FILE."
        )


def rows(
    repository: str, commit: str, file: str, columns: Sequence[str], encoding: str | None, sheet: str | None
) -> Iterator[Row]:
    """The rows of one file. Each shard is read alone, or its cells would be cast to the types of the first."""
    name, kind = f"hf:{repository}/{file}", file.lower().rpartition(".")[2]
    with explained(repository, "dataset", file):
        if kind in ("parquet", "arrow") and not sheet:
            url, number = glob.escape(f"hf://datasets/{repository}@{commit}/{file}"), 0
            try:
                table = datasets.load_dataset(kind, data_files=url, split="train", streaming=True)
                classes = _classes(table.features)
                # As Arrow, so that no image or sound is decoded.
                for batch in table.with_format("arrow").iter(_BATCH_ROWS):
                    for cells in rows_of(batch):
                        yield Row(number := number + 1, f"{name}, row {number}", cells, classes)
                return
            except Exception:
                # The library lacks some of Parquet's types. A whole copy reads, or shows what is wrong.
                if number or kind == "arrow":
                    raise
        path = download(repository, file, kind="dataset", revision=commit)
        if _PACKED.search(name):
            path = Path(datasets.DownloadManager().extract(str(path)))
    yield from read_rows(path, columns, encoding, sheet, _PACKED.sub("", name))


def _classes(features: Mapping[str, Any] | None) -> dict[str, list[str]]:
    kinds = (features or {}).items()
    return {column: [*map(str, kind.names)] for column, kind in kinds if isinstance(kind, datasets.ClassLabel)}
