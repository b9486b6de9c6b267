"""Any dataset on the Hugging Face hub, read like a user's file. No code of its own is run."""

import dataclasses
import re
from pathlib import Path, PurePosixPath

from ipw._hub import dataset_files, download
from ipw._settings.dataset import DatasetSettings
from ipw.datasets._dataset import Dataset
from ipw.datasets._file import from_file, questions_in
from ipw.datasets._formats import SUFFIXES
from ipw.datasets._source import SPLITS, split_of
from ipw.errors import UsageError

_SHARD = re.compile(r"[-_]\d+-of-\d+[^/]*$|(?<=/)\d+\.parquet$")
_NOT_DATA = re.compile(r"(?:^|/)(?:\.|(?:dataset_infos?|dataset_dict|state|config|licen[sc]e|readme)\.\w+$)", re.I)


def from_hub(settings: DatasetSettings) -> Dataset:
    """The dataset at hf:ORG/NAME, or in one folder or file of it: hf:ORG/NAME/PATH."""
    parts = settings.dataset.removeprefix("hf:").strip("/").split("/", 2)
    if len(parts) < 2:
        raise UsageError(f"{settings.dataset!r} names no dataset on the hub. Write hf:ORG/NAME.")
    repository, inside = "/".join(parts[:2]), "".join(parts[2:])
    files = [file for file in dataset_files(repository) if not inside or f"{file}/".startswith(f"{inside}/")]
    files = [file for file in files if file.lower().endswith(SUFFIXES) and not _NOT_DATA.search(file)]
    if not files:
        raise UsageError(f"{settings.dataset} holds no data file ({', '.join(SUFFIXES)}). Check its page on the hub.")
    splits = [split for split in SPLITS if split in map(split_of, files)]
    if settings.split and settings.split not in splits:
        # An unusual split goes by its own name. If no file has it, the caller refuses it.
        own = [file for file in files if settings.split in re.split("[-./]", file)]
        files, splits = own or files, [settings.split] if own else splits
    elif splits:
        files = [file for file in files if split_of(file) == (settings.split or splits[0])]

    def fetch(file: str) -> Path:
        return download(repository, file, kind="dataset")

    return dataclasses.replace(
        from_file(Path()),
        read=lambda settings: questions_in(map(fetch, _one_table(files, repository)), settings),
        splits=tuple(splits),
        fetch=lambda settings, attachment: fetch(
            str(PurePosixPath(_one_table(files, repository)[0]).parent / attachment)
        ),
    )


def _one_table(files: list[str], repository: str) -> list[str]:
    """The shards of the one table among `files`, in the best format that they have."""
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
    return files
