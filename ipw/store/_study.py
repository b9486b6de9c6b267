"""The folder of a study: a run folder for each cell, the combined table and the page."""

import secrets
from pathlib import Path


def cell_path(study: Path, name: str) -> Path:
    """Where a cell's run folder is, or will be."""
    return study / "cells" / name


def page_path(study: Path) -> Path:
    """The comparison of the cells."""
    return study / "comparison.html"


def files_of(run: Path) -> dict[str, bytes]:
    """A run folder's files, to be sent to another machine; none if it was never made."""
    return {path.name: path.read_bytes() for path in run.glob("[!.]*")}


def place_cell(study: Path, name: str, files: dict[str, bytes]) -> None:
    """Write a cell's folder, whole or not at all. An earlier, unfinished one is kept apart."""
    path, suffix = cell_path(study, name), secrets.token_hex(2)
    unnamed = path.with_name(f".{name}-{suffix}")
    unnamed.mkdir(parents=True)
    for file, data in files.items():
        (unnamed / Path(file).name).write_bytes(data)
    if path.exists():
        (study / "replaced").mkdir(exist_ok=True)
        path.rename(study / "replaced" / f"{name}-{suffix}")
    unnamed.rename(path)
