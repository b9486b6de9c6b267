"""Hand a query its attachment."""

import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from agno.media import Audio, Image

from ipw.tools._context import QueryContext

UNREAD = "unread_attachment"
# The sandbox has no module that opens these.
_PACKED = (".xlsx", ".docx", ".pptx", ".epub", ".zip", ".pdf")
_MEDIA = {
    "images": (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff"),
    "audio": (".mp3", ".wav", ".m4a", ".flac", ".ogg"),
    "video": (".mp4", ".mov", ".avi", ".mkv", ".webm"),
}


def medium_of(file: Path) -> str | None:
    """'images', 'audio' or 'video', for a file that has no text."""
    return next((medium for medium, suffixes in _MEDIA.items() if file.suffix.lower() in suffixes), None)


def attach(query: QueryContext, source: Path, takes: Collection[str], tools: Sequence[object] | None) -> None:
    """Before the query starts: copy `source` into a folder of its own, since answers may lie beside it.

    `takes` are the media that the model can be sent. `tools` are those that the user chose, or None for the default.
    """
    query.attachment = copy = Path(tempfile.mkdtemp(prefix="ipw-"), source.name)
    shutil.copyfile(source, copy)
    medium, kind = medium_of(copy), copy.suffix[1:].lower()
    if medium == "images" and medium in takes:
        kind = {"jpg": "jpeg", "tif": "tiff"}.get(kind, kind)
        query.media = {"images": [Image(content=copy.read_bytes(), format=kind, mime_type=f"image/{kind}")]}
    elif medium == "audio" and medium in takes:
        query.media = {"audio": [Audio(content=copy.read_bytes(), format=kind)]}
    elif medium or not (tools is None or _has_a_reader(tools, copy)):
        query.flags.add(UNREAD)


def _has_a_reader(tools: Sequence[object], file: Path) -> bool:
    names = [tool.get("class") if isinstance(tool, Mapping) else tool for tool in tools]
    return "read_file" in names or ("python" in names and file.suffix.lower() not in _PACKED)


def detach(query: QueryContext) -> None:
    """After the query has ended: delete the copy."""
    if query.attachment:
        shutil.rmtree(query.attachment.parent, ignore_errors=True)
