"""The tool that reads a query's attachment."""

from pathlib import PurePath

from ipw._settings.tools import ToolSettings
from ipw.tools._attachment import UNREAD, medium_of
from ipw.tools._context import ToolError, current_query
from ipw.tools._pages import CONVERSION_SECONDS, CONVERTER, page_of, positive
from ipw.tools._workers import Workers


class ReadFile:
    """The question's attachment as text: CSV, xlsx, PDF, docx, pptx, zip and more."""

    name = "read_file"

    def __init__(self, page_chars: int = ToolSettings.page_chars, workers: int = 1) -> None:
        positive("page_chars", page_chars)
        self.settings = {"page_chars": page_chars, "workers": workers}
        self._converter = Workers(CONVERTER, workers)
        self.close = self._converter.close

    def execute(self, path: str, page: int = 1) -> str:
        """Read the attached file as text (also xlsx, PDF, docx, pptx, and all that is in a zip), a page at a time.

        Args:
            path: The attached file's name
        """
        query = current_query()
        if (file := query.attachment) is None:
            raise ToolError("this question has no attached file")
        # The model's path is only compared, never opened.
        if PurePath(path.strip()).name.lower() != file.name.lower():
            raise ToolError(f"the only file that can be read is {file.name}")
        if query.media:
            return f"{file.name} came with the question; it has no text to read."
        if medium := medium_of(file):
            raise ToolError(f"cannot read {file.name}: this model takes no {medium}")
        if file.name not in query.documents:
            try:
                text = self._converter.call(CONVERSION_SECONDS, path=str(file), suffix=file.suffix)
                if not text.strip() and file.suffix.lower() == ".pdf":
                    raise ToolError("its pages are pictures, with no text")
            except ToolError as error:
                if not query.stopped.is_set():
                    query.flags.add(UNREAD)
                raise ToolError(f"cannot read {file.name}: {error}") from None
            query.documents[file.name] = text
        return page_of(query.documents[file.name], page, self.settings["page_chars"])
