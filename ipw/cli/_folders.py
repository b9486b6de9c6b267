"""The runs that the folders on a command line stand for."""

import logging
from pathlib import Path

from ipw.errors import UsageError
from ipw.store import cell_path, current_cells, is_study, page_path

_log = logging.getLogger("ipw")


def cells_of(study: Path) -> dict[str, Path]:
    """The folders of a study's current cells, by name."""
    cells = {cell["label"]: cell_path(study, cell["folder"]) for cell in current_cells(study)}
    begun = {label: folder for label, folder in cells.items() if folder.exists()}
    if not begun:
        raise UsageError(f"No cell of the study {study} has a run. Go on with ipw study FILE.")
    if missing := [label for label in cells if label not in begun]:
        _log.warning("Note: %s has no run yet of %s. Go on with ipw study FILE.", study, "; ".join(missing))
    return begun


def runs_among(paths: list[Path]) -> tuple[list[Path], list[str] | None]:
    """The run folders and, if any is a study's cell, a name for each. A study stands for its current cells."""
    found: list[tuple[Path, Path | None, str | None]] = []
    for path in _folders(paths):
        if is_study(path):
            found += [(folder, path.resolve(), label) for label, folder in cells_of(path).items()]
        elif not (study := _study_around(path)):
            found.append((path, None, None))
        elif (path / "run.json").exists():
            label = {cell["folder"]: cell["label"] for cell in current_cells(study)}.get(path.resolve().name)
            if not label:
                _log.warning("Note: %s is no longer a cell of its study. For those that are, name %s.", path, study)
            found.append((path, study, label))
    folders, mixed = [folder for folder, _, _ in found], len({study for _, study, _ in found}) > 1
    if not any(label for _, _, label in found):
        return folders, None
    labels = [
        f"{study.name}: {label}" if study and label and mixed else label or folder.resolve().name
        for folder, study, label in found
    ]
    return folders, [f"{own} #{place}" if labels.count(own) > 1 else own for place, own in enumerate(labels, 1)]


def default_page(paths: list[Path]) -> Path:
    """A study's own page for a study alone. Any other comparison goes beside the first run, or beside its study."""
    first, *others = _folders(paths)
    if is_study(first) and not others:
        return page_path(first.resolve())
    return (_study_around(first) or first.resolve()).parent / "comparison.html"


def _folders(paths: list[Path]) -> list[Path]:
    """A shell's wildcard also matches the files that lie beside the runs. A study's `cells` stands for the study."""
    folders = [path.expanduser() for path in paths if not path.is_file()]
    return [path.resolve().parent if _holds_cells(path) else path for path in folders]


def _holds_cells(path: Path) -> bool:
    return path.resolve() == cell_path(path.resolve().parent, "") and is_study(path.resolve().parent)


def _study_around(run: Path) -> Path | None:
    return run.resolve().parents[1] if run.exists() and _holds_cells(run.resolve().parent) else None
