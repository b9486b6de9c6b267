"""The text of a document. Nothing is unpacked to disk, and nothing is sent anywhere."""

import csv
import importlib
import io
import os
import re
import sys
import zipfile
from pathlib import Path, PurePath
from types import ModuleType
from urllib.parse import urljoin

from ipw.datasets import sheets
from ipw.tools._context import ToolError

_MAX_UNPACKED_BYTES = 500_000_000
_MAX_DEPTH = 4
_BYTE_ORDER_MARK = "\ufeff"
_HTML = (".html", ".htm")
_RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^\s()\[\]]+")
# Named one by one: markitdown's own choice includes converters that call speech and video services.
_CONVERTERS = {
    ".pdf": "PdfConverter",
    ".docx": "DocxConverter",
    ".pptx": "PptxConverter",
    ".epub": "EpubConverter",
    **dict.fromkeys(_HTML, "HtmlConverter"),
}


class _TooLargeError(ToolError):
    pass


def _load_markitdown() -> ModuleType:
    """markitdown, which takes seconds to import, and brings onnxruntime with its usage reports."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import markitdown

    return markitdown


def text_of(path: str | Path, suffix: str, charset: str | None = None, url: str | None = None) -> str:
    """The file at `path`, read as the kind of file that `suffix` stands for. Links start from `url`."""
    text = _Reading(charset).text(Path(path).read_bytes(), suffix.lower(), 0)
    if url and suffix in _HTML:
        text = _RELATIVE_LINK.sub(lambda link: urljoin(url, link[0]), text)
    return text.replace("\r\n", "\n").removeprefix(_BYTE_ORDER_MARK).strip("\n\f")


class _Reading:
    """One file, whose nested archives share a limit."""

    def __init__(self, charset: str | None) -> None:
        self._charset, self._unpacked_bytes = charset, 0

    def text(self, data: bytes, suffix: str, depth: int) -> str:
        suffix = ".pdf" if data.startswith(b"%PDF-") else suffix
        try:
            if data.startswith(b"PK\x03\x04"):
                archive = self._opened(data, depth)
                if "xl/workbook.xml" in archive.namelist():
                    return _sheets(data)
                if suffix not in _CONVERTERS:
                    return "\n\n".join(self._member(archive, m, depth) for m in archive.infolist() if not m.is_dir())
            return _converted(data, suffix, self._charset) if suffix in _CONVERTERS else _decoded(data, self._charset)
        except ToolError:
            raise
        except Exception as error:
            raise ToolError(f"it is damaged or locked ({type(error).__name__}: {str(error)[:200]})") from error

    def _opened(self, data: bytes, depth: int) -> zipfile.ZipFile:
        archive = zipfile.ZipFile(io.BytesIO(data))
        self._unpacked_bytes += sum(member.file_size for member in archive.infolist())
        if self._unpacked_bytes > _MAX_UNPACKED_BYTES:
            raise _TooLargeError(f"it unpacks to more than {_MAX_UNPACKED_BYTES // 10**6} MB, the limit for an archive")
        if depth >= _MAX_DEPTH:
            raise ToolError(f"it lies inside {depth} other archives")
        # Under other methods, zipfile does not stop at a member's declared size.
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in archive.infolist()):
            raise ToolError("it is compressed by a method other than deflate")
        return archive

    def _member(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, depth: int) -> str:
        with archive.open(member) as stream:
            data = stream.read(member.file_size)
        try:
            text = self.text(data, PurePath(member.filename).suffix.lower(), depth + 1)
        except _TooLargeError:
            raise
        except ToolError as error:
            text = f"[Not shown: {error}.]"
        return f"## File: {member.filename}\n\n{text.removeprefix(_BYTE_ORDER_MARK)}"


def _decoded(data: bytes, charset: str | None) -> str:
    from bs4.dammit import EncodingDetector

    data, marked = EncodingDetector.strip_byte_order_mark(data)
    charset = marked or charset
    try:
        if "\0" not in (text := data.decode(charset or "utf-8")):
            return text
    except (UnicodeError, LookupError):
        pass
    raise ToolError(f"it is not text in {charset or 'UTF-8'}, or a kind of document that can be read")


def _converted(data: bytes, suffix: str, charset: str | None) -> str:
    markitdown = _load_markitdown()
    # Its own limits are lower, and count each time that a member is read.
    size = _MAX_UNPACKED_BYTES
    limits = markitdown.ArchiveLimits(max_member_bytes=size, max_total_bytes=4 * size, ratio_grace_bytes=size)
    converter = getattr(markitdown.converters, _CONVERTERS[suffix])()
    kind = markitdown.StreamInfo(extension=suffix, charset=charset)
    return converter.convert(io.BytesIO(data), kind, archive_limits=limits).markdown


def _sheets(data: bytes) -> str:
    """Each sheet as CSV. markitdown goes through pandas, which rounds numbers and rewrites 007 and NA."""
    text = io.StringIO()
    for title, rows in sheets(io.BytesIO(data)):
        text.write(f"\n## Sheet: {title}\n")
        csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


if __name__ == "__main__":
    from ipw.tools._workers import serve

    # Most of markitdown's start-up goes on these, for converters and a guesser of file types that ipw never calls.
    sys.modules.update(numpy=None, pandas=None, magika=ModuleType("magika"))  # type: ignore[call-overload]
    _load_markitdown()
    importlib.import_module("openpyxl")
    serve(text_of)
