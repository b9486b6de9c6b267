"""The folder of a study: a run folder for each cell, the combined table and the page."""

from pathlib import Path


def cell_path(study: Path, name: str) -> Path:
    """Where a cell's run folder is, or will be."""
    return study / "cells" / name


def page_path(study: Path) -> Path:
    """The comparison of the cells."""
    return study / "comparison.html"
