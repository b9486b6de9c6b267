"""The identity of the user's code: a hash of the agent's and tools' source, and the commit around it."""

import ast
import contextlib
import hashlib
import inspect
import itertools
import os
import re
import shlex
import subprocess
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from ipw._names import name_of
from ipw._parts import Kind, find
from ipw._records.run import CodeFacts
from ipw._settings import RunConfig
from ipw.errors import UsageError

# Any other file on a command line may be one that the program writes.
SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh")
_NOT_THE_USERS = {"ipw", "agno", *sys.stdlib_module_names}
_INSTALLED = {"site-packages", "dist-packages"}
_SCRIPT_IMPORT = re.compile(rb"""\b(?:from|import|require)[\s(]*["'](\.\.?/[\w./-]+)["']""")
_GIT_SECONDS = 30

# A file, and the folder in which its absolute imports start.
_Source = tuple[Path, Path]


def code_of(config: RunConfig) -> CodeFacts:
    """What run.json says of the code. The parts that `config` names must have been imported."""
    hashes, files = _sources(config)
    own = [file for file in files if not _INSTALLED.intersection(file.parts)]
    # Names have no part in it, so that a checkout in another folder has the same source.
    source = _digest(" ".join(sorted(hashes.values())).encode()) if hashes else None
    facts: CodeFacts = {"commit": None, "clean": None, "source": source, "files": hashes}
    try:
        top, commit = _git(own[0].parent if own else Path.cwd(), "rev-parse", "--show-toplevel", "HEAD").splitlines()
        inside = [str(file) for file in own if file.is_relative_to(top)]
        # Files that git does not track, such as results, count only if they are part of the source.
        changed = _git(Path(top), "status", "--porcelain", "--untracked-files=no")
        untracked = inside and _git(Path(top), "ls-files", "--others", "--", *inside)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        said = str(getattr(error, "stderr", None) or error).strip().partition("\n")[0]
        return {**facts, "reason": f"git gave no commit: {said}"}
    return {**facts, "commit": commit, "clean": not (changed or untracked)}


def source_hashes(config: RunConfig) -> dict[str, str]:
    """A hash for each file of the agent and the tools, and for each of the user's files that those import."""
    return _sources(config)[0]


def refuse_other_source(before: CodeFacts | None, config: RunConfig) -> None:
    """Raise if the source is not that with which a run began. A new commit alone is no change."""
    then, now = before.get("files", {}) if before else {}, source_hashes(config)
    if changed := [name for name, held in then.items() if now.get(name, held) != held]:
        raise UsageError(
            f"Cannot resume: {', '.join(changed)} changed since the run began, so it would mix two agents.\n"
            "Restore the code, or start a new run."
        )


def _sources(config: RunConfig) -> tuple[dict[str, str], list[Path]]:
    hashes, waiting = {}, [*_of_command(config.agent_command or "")]
    for part in _parts(config):
        module = part if isinstance(part, str) else name_of(part).partition(":")[0]
        file = getattr(sys.modules.get(module), "__file__", None)
        if module == "__main__":
            # The rest of a script or a notebook is what calls ipw.
            with contextlib.suppress(OSError, TypeError):
                text = inspect.getsource(part if inspect.isroutine(part) else type(part))
                hashes[name_of(part)] = _digest(text.encode())
        elif file and module.partition(".")[0] not in _NOT_THE_USERS:
            path = Path(file).resolve()
            waiting.append((path, path.parents[: module.count(".") + 1 + (path.stem == "__init__")][-1]))
    seen: dict[Path, None] = {}
    while waiting:
        path, root = waiting.pop(0)
        if path not in seen and os.access(path, os.R_OK) and path.is_file():
            seen[path], content = None, path.read_bytes()
            name = path.relative_to(next((own for own in (root, Path.cwd()) if path.is_relative_to(own)), path.parent))
            hashes[str(path) if name.as_posix() in hashes else name.as_posix()] = _digest(content)
            waiting += [(file.resolve(), root) for file in _imported(path, root, content)]
    return hashes, [*seen]


def _parts(config: RunConfig) -> Iterator[object]:
    """The module of each part that is named, and each that is given as an object."""
    given: list[tuple[Kind, object]] = [("agent", config.agent)]
    for tool in config.tools or ():
        given.append(("tool", tool.get("class") if isinstance(tool, Mapping) else tool))
    if isinstance(held := getattr(config.agent, "tools", None), list):
        given += [("tool", tool) for tool in held]
    for kind, own in given:
        if not isinstance(own, str):
            # Agno's @tool and functools.partial each keep the function that they wrap.
            yield getattr(own, "entrypoint", None) or getattr(own, "func", None) or own
        elif part := find(kind, own):
            yield part.target.partition(":")[0]


def _of_command(command: str) -> Iterator[_Source]:
    """Its scripts, the module after -m, and a program that lies in this folder. Those in `sh -c '...'` count too."""
    here, words = Path.cwd().resolve(), shlex.split(command)
    words += [inner for word in words for inner in re.split(r"""[\s;|&'"]+""", word) if inner != word]
    # Inspect AI names one task of a file as FILE@TASK.
    words = [re.sub(r"(?<=\.py)@\w+$", "", word) for word in words]
    program = next((word for word in words if "=" not in word), "")
    for before, word in itertools.pairwise(["", *words]):
        path = Path(os.path.realpath(Path.home() / word[2:] if word.startswith("~/") else word))
        is_own = word == program and "/" in word and path.is_relative_to(here)
        if word.lower().endswith(SOURCE_SUFFIXES) or (is_own and not (path.parent.parent / "pyvenv.cfg").exists()):
            yield path, path.parent
        elif before == "-m":
            for root in (here, here / "src"):
                yield from ((file, root) for file in _module_files(root, f"{word}.__main__"))


def _imported(path: Path, root: Path, content: bytes) -> Iterator[Path]:
    """Where the files that it imports would lie. They are read off its text, so a late import counts too."""
    if path.suffix not in (".py", ""):
        for name in _SCRIPT_IMPORT.findall(content):
            yield from (path.parent / f"{name.decode()}{end}" for end in ("", path.suffix, f"/index{path.suffix}"))
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = [node for node in ast.walk(ast.parse(content)) if isinstance(node, ast.Import | ast.ImportFrom)]
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in nodes:
        module, level = getattr(node, "module", None), getattr(node, "level", 0)
        for name in (".".join(filter(None, [module, alias.name])) for alias in node.names):
            top = name.partition(".")[0]
            if level:
                yield from _module_files(path.parents[:level][-1], name)
            # Beside an installed package lie all the others.
            elif top not in _NOT_THE_USERS and (root.name not in _INSTALLED or path.is_relative_to(root / top)):
                yield from (file for start in (root, Path.cwd()) for file in _module_files(start, name))


def _module_files(root: Path, name: str) -> Iterator[Path]:
    for part in name.split("."):
        yield from (root / f"{part}.py", root / part / "__init__.py")
        root /= part


def _digest(content: bytes) -> str:
    """A checkout on Windows may have other line ends."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _git(folder: Path, *arguments: str) -> str:
    """It takes no lock and starts no daemon."""
    line = ["git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false", *arguments]
    ended = subprocess.run(
        line, cwd=folder, capture_output=True, text=True, errors="replace", check=True, timeout=_GIT_SECONDS
    )
    return ended.stdout
