"""Hand a query its attachment."""

import shutil
import tempfile
from pathlib import Path

from ipw._settings.tools import ToolSettings
from ipw.tools._context import QueryContext


def attach(query: QueryContext, source: Path, settings: ToolSettings) -> None:
    """Before the query starts: copy `source` into a folder of its own, since answers may lie beside it."""
    query.attachment = Path(shutil.copy(source, tempfile.mkdtemp(prefix="ipw-")))


def detach(query: QueryContext) -> None:
    """After the query has ended, and before its flags are read: delete the copy."""
    if query.attachment:
        shutil.rmtree(query.attachment.parent, ignore_errors=True)
