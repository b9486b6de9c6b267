"""What a cell's settings name, as it is now: questions, documents, code and weights can change under the same name."""

import contextlib
import hashlib
import shlex
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ipw._parts import Kind, built_in, find
from ipw._settings import RunConfig
from ipw.errors import IpwError, UsageError
from ipw.runs._code import SOURCE_SUFFIXES, source_hashes
from ipw.runs._provenance import outside_packages
from ipw.runs._resume import counts_of
from ipw.runs._setup import check
from ipw.runs._study.plan import Cell
from ipw.store import runs_in
from ipw.tools import as_tools

_NEVER_WRITTEN = (*SOURCE_SUFFIXES, ".gguf")
_SAMPLES, _SAMPLE_BYTES = 64, 65536


@dataclass(frozen=True, slots=True)
class Found:
    """`documents` has a hash for each tool that reads some, and `files` one for each file of code or weights."""

    questions: int
    # Of the first questions, for the `counts_of` each run that is there and has no more than these.
    fingerprints: dict[tuple[int, ...], str]
    is_made_to_size: bool
    documents: dict[str, object]
    files: dict[str, str]
    scorer: str
    scorer_source: str | None
    packages: dict[str, str]


def sizes_in(study: Path) -> set[tuple[int, ...]]:
    """The `counts_of` the runs that a study has."""
    return {counts_of(run.record) for run in runs_in(study)}


def check_cells(cells: list[Cell], sizes: set[tuple[int, ...]]) -> list[Found]:
    """Open each cell's questions, tools and scorer. Nothing is run."""
    found = []
    for cell in cells:
        try:
            if cell.server:
                cell.server.check()
            found.append(_found(cell, sizes))
        except IpwError as error:
            raise UsageError(f"Cell {cell.label}: {error}") from None
    return found


def _found(cell: Cell, sizes: set[tuple[int, ...]]) -> Found:
    config = cell.config
    with contextlib.ExitStack() as stack:
        _, questions, scorer, tools = check(config, stack)
        if config.knowledge and config.agent != "simple":
            (search,) = as_tools({"class": "knowledge_search", "params": {"folder": config.knowledge}})
            if search.close:
                stack.callback(search.close)
            tools = [*tools, search]
        scorer_file = _module_file("scorer", config.scorer or questions.dataset.scorer)
        return Found(
            questions=questions.count,
            fingerprints={own: questions.fingerprint_at(own) for own in sizes if own[-1] <= questions.count},
            is_made_to_size=questions.is_made_to_size,
            documents={tool.name: own for tool in tools if (own := tool.settings.get("fingerprint"))},
            files=source_hashes(config)
            | {file.name: _hash(file) for file in _files(config, cell) if file and file.is_file()},
            scorer=scorer.name,
            scorer_source=_hash(scorer_file) if scorer_file else None,
            packages=outside_packages(config, questions, scorer.name),
        )


def _files(config: RunConfig, cell: Cell) -> Iterator[Path | None]:
    yield _module_file("agent", config.agent)
    for tool in config.tools or ():
        yield _module_file("tool", tool.get("class") if isinstance(tool, Mapping) else tool)
    words = [config.model, *shlex.split(config.agent_command or ""), *(cell.server.command if cell.server else ())]
    yield from (Path(word).expanduser() for word in words if word.lower().endswith(_NEVER_WRITTEN))


def _module_file(kind: Kind, name: object) -> Path | None:
    """The file of a part of the user's, which `check` has imported."""
    if not isinstance(name, str) or name in built_in(kind) or not (part := find(kind, name)):
        return None
    file = getattr(sys.modules.get(part.target.partition(":")[0]), "__file__", None)
    return Path(file) if file and Path(file).is_file() else None


def _hash(path: Path) -> str:
    """Of the whole of a small file, and of evenly spaced samples of one as large as a model's weights."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(start)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
