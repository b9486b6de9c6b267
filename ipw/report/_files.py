"""Write a run's derived files, and the pages of comparisons."""

import os
from pathlib import Path

from ipw.analysis import Comparison, Results, Routing, load, with_carbon, with_electricity
from ipw.errors import UsageError
from ipw.report._comparison_page import comparison_page, route_page
from ipw.report._page import run_page
from ipw.store import RunFolder, is_recorded, replace_file


def rebuild(folder: RunFolder, grams_per_kwh: float | None = None, usd_per_kwh: float | None = None) -> Results:
    """Derive the tables, the summary and the page again, and write them."""
    results = with_electricity(with_carbon(load(folder.path), grams_per_kwh), usd_per_kwh)
    folder.write_table("queries", results.queries)
    folder.write_table("spans", results.spans)
    folder.write_summary(results.summary)
    folder.write_page(run_page(results))
    return results


def write_comparison(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    """Write the comparison's page to the file `path`."""
    write_text(_page_file(path), comparison_page(comparison))


def write_route(routing: Routing, path: str | os.PathLike[str]) -> None:
    """Write the page of `ipw route` to the file `path`."""
    write_text(_page_file(path), route_page(routing))


def _page_file(path: str | os.PathLike[str]) -> Path:
    file = Path(path).expanduser()
    if file.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{path} is no name for a page. Give --output a file name that ends in .html.")
    return file


def write_text(path: Path, text: str) -> None:
    """Write a file that the user has named, whole or not at all."""
    if is_recorded(path):
        raise UsageError(f"{path} is part of a run's record, and must stay. Choose another --output.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, lambda partial: partial.write_text(text, encoding="utf-8"))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another --output.") from error
