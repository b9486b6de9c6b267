"""The tool that searches a folder of documents."""

import hashlib
import logging
import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from ipw._text import inert
from ipw.errors import UsageError
from ipw.tools._context import ToolError
from ipw.tools._formats import text_of
from ipw.tools._pages import positive

_log = logging.getLogger("ipw")
_MAX_FILE_BYTES = 100_000_000
_MAX_WORDS = 64
# Up to 800 characters, ending at the last paragraph, else sentence or line, else word.
_PASSAGE = re.compile(r"(?=\S)(?:.{1,800}\Z|.{200,800}(?=\n\n)|.{200,800}(?<=[.!?\n])\s|.{1,800}\s|.{800})", re.DOTALL)
# Scripts without spaces between words are indexed a character at a time.
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff])")


class KnowledgeSearch:
    """Ranked passages from a folder of documents (--knowledge DIR)."""

    name = "knowledge_search"

    def __init__(self, folder: str | os.PathLike[str], max_results: int = 4) -> None:
        positive("max_results", max_results)
        root = Path(folder).expanduser()
        if not root.is_dir():
            raise UsageError(f"The knowledge folder {folder} is not a folder. Check its path.")
        self._lock = threading.Lock()
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute(
            "CREATE VIRTUAL TABLE passages USING "
            "fts5(source UNINDEXED, text UNINDEXED, words, tokenize='porter unicode61 remove_diacritics 2')"
        )
        digest, count = hashlib.sha256(), 0
        for source, text in _documents(root):
            digest.update(f"{source}\0{text}\0".encode())
            count += 1
            rows = ((source, passage.strip(), _spaced(passage)) for passage in _PASSAGE.findall(text))
            self._index.executemany("INSERT INTO passages VALUES (?, ?, ?)", rows)
        if not count:
            self.close()
            raise UsageError(f"The knowledge folder {folder} has no readable document. Add text, PDF or Office files.")
        self.settings = {
            "folder": os.fspath(folder),
            "max_results": max_results,
            "documents": count,
            "fingerprint": digest.hexdigest()[:16],
        }

    def execute(self, query: str) -> str:
        """Search the user's documents, and get the best passages with their sources.

        Args:
            query: The words to search for
        """
        # Each word is quoted, so that nothing in a query is FTS5's syntax.
        words = re.sub(r'["\0\ud800-\udfff]', " ", _spaced(query))
        match = " OR ".join(f'"{word}"' for word in re.split(r"[\s,;/'\u2019]+", words)[:_MAX_WORDS])
        with self._lock:
            rows = self._index.execute(
                "SELECT source, text FROM passages WHERE passages MATCH ? ORDER BY rank LIMIT ?",
                (match, self.settings["max_results"]),
            ).fetchall()
        found = (f"{number}. Source: {source}\n{text}" for number, (source, text) in enumerate(rows, 1))
        return "\n\n".join(found) or "No passage has any of those words."

    def close(self) -> None:
        """Free the index."""
        with self._lock:
            self._index.close()


def _spaced(text: str) -> str:
    return _UNSPACED.sub(r" \1 ", text)


def _documents(root: Path) -> Iterator[tuple[str, str]]:
    """Each document's name and text. Hidden files and folders are left out."""
    for file in sorted(root.rglob("*")):
        place = file.relative_to(root)
        if not file.is_file() or any(part.startswith(".") for part in place.parts):
            continue
        source = inert(place.as_posix())
        try:
            if file.stat().st_size > _MAX_FILE_BYTES:
                raise ToolError(f"it is larger than {_MAX_FILE_BYTES // 10**6} MB")
            if not (text := text_of(file, file.suffix)).strip():
                raise ToolError("it holds no text")
        except (ToolError, OSError) as error:
            _log.warning("%s is left out of the knowledge folder: %s.", source, inert(error))
        else:
            yield source, text
