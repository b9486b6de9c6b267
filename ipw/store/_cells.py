"""A study's cells: which are current, what each keeps beside its run, and their way to another machine and back."""

import contextlib
import json
import secrets
from functools import partial
from pathlib import Path
from typing import cast

from ipw._records.study import CellRecord, ListedCell
from ipw.errors import UsageError
from ipw.store._folder import RunFolder, locked, replace_file
from ipw.store._study import cell_path, page_path


def is_study(path: Path) -> bool:
    """Whether ipw study made this folder."""
    return not (path / "run.json").exists() and ((path / "study.json").exists() or cell_path(path, "").is_dir())


def runs_in(study: Path) -> list[RunFolder]:
    """Every run that the study holds, current or not. Whatever else lies among them is passed over."""
    runs = []
    for path in sorted(cell_path(study, "").glob("[!.]*")):
        with contextlib.suppress(UsageError):
            if not (run := RunFolder(path)).record.get("shareable"):
                runs.append(run)
    return runs


def current_cells(study: Path) -> list[ListedCell]:
    """The cells that the study's file had when it was last run. One that has not begun has no folder."""
    file = study / "study.json"
    if not file.exists():
        return _tabled_cells(study)
    try:
        listed = json.loads(file.read_bytes())["cells"]
        return [{"label": own["label"], "axes": own["axes"], "folder": own["folder"]} for own in listed]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{file} is damaged. Run ipw study again, which writes it anew.") from error


def _tabled_cells(study: Path) -> list[ListedCell]:
    """An older study names its cells only in its table. Without that, every run counts."""
    import pandas as pd

    folders = {run.record["run_id"]: run.path.name for run in runs_in(study)}
    try:
        rows = pd.read_parquet(study / "queries.parquet").drop_duplicates("cell").to_dict("records")
    except (OSError, ValueError, KeyError):
        rows = []
    return [
        {
            "label": row["cell"],
            "axes": {str(name)[5:]: value for name, value in row.items() if str(name).startswith("grid_")},
            "folder": folders[row["run_id"]],
        }
        for row in rows
        if row["run_id"] in folders
    ] or [{"label": name, "axes": {}, "folder": name} for name in folders.values()]


def list_cells(study: Path, cells: list[ListedCell]) -> None:
    """Make these the current cells. A table and a page of other cells go."""
    file, text = study / "study.json", json.dumps({"cells": cells}, indent=2).encode()
    if not (file.exists() and file.read_bytes() == text):
        _write(file, text)
        for stale in (page_path(study), study / "queries.csv", study / "queries.parquet"):
            stale.unlink(missing_ok=True)


def cell_record(run: Path) -> CellRecord | None:
    """An older study's cell has none, nor has one that was killed before its first query."""
    with contextlib.suppress(OSError, ValueError):
        return cast(CellRecord, json.loads((run / "cell.json").read_bytes()))
    return None


def write_cell_record(run: Path, record: CellRecord) -> None:
    """Write cell.json."""
    _write(run / "cell.json", json.dumps(record, indent=2).encode())


def files_of(run: Path) -> dict[str, bytes]:
    """A run folder's files, to be sent to another machine; none if it was never made."""
    return {path.name: path.read_bytes() for path in run.glob("[!.]*") if path.is_file()}


def place_cell(path: Path, files: dict[str, bytes], *, goes_on: bool = False) -> None:
    """Write a cell's folder. Unless the files go on from the run that is there, that one is kept apart."""
    if goes_on:
        with locked(path):
            # With the journal last, no query is ever there without its readings and its verdict.
            for name in sorted(files, key="journal.jsonl".__eq__):
                _write(path / Path(name).name, files[name])
        return
    spare = f"{path.name}-{secrets.token_hex(2)}"
    unnamed, replaced = path.with_name(f".{spare}"), path.parent.parent / "replaced"
    unnamed.mkdir(parents=True)
    for name, data in files.items():
        (unnamed / Path(name).name).write_bytes(data)
    if path.exists():
        replaced.mkdir(exist_ok=True)
        path.rename(replaced / spare)
    unnamed.rename(path)


def _write(path: Path, data: bytes) -> None:
    replace_file(path, partial(Path.write_bytes, data=data))
