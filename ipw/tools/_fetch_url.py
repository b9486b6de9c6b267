"""The tool that reads a web page."""

import base64
import email.message
import mimetypes
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import httpx

from ipw._settings.tools import ToolSettings
from ipw.errors import UsageError
from ipw.tools._addresses import checked_url, is_public
from ipw.tools._context import ToolError, current_query
from ipw.tools._pages import CONVERSION_SECONDS, CONVERTER, page_of, positive
from ipw.tools._web import BLOCKED, Web
from ipw.tools._web_cache import WebCache
from ipw.tools._workers import Workers


class FetchUrl:
    """A public web page or document as text."""

    name = "fetch_url"

    def __init__(
        self,
        page_chars: int = ToolSettings.page_chars,
        allow_private_addresses: bool = False,
        refuse: Sequence[str] = (),
        web_cache: str | None = None,
        workers: int = 1,
    ) -> None:
        positive("page_chars", page_chars)
        if not isinstance(allow_private_addresses, bool):
            raise UsageError(f"allow_private_addresses cannot be {allow_private_addresses!r}. Give true or false.")
        self._refuse = (refuse,) if isinstance(refuse, str) else tuple(refuse)
        self._page_chars = page_chars
        self.settings = {
            "page_chars": page_chars,
            "allow_private_addresses": allow_private_addresses,
            "refuse": self._refuse,
            "web_cache": web_cache,
            "workers": workers,
        }
        self._cache = WebCache(web_cache)
        self._web = Web(lambda address: allow_private_addresses or is_public(address), self._refuse)
        self._converter = Workers(CONVERTER, workers)
        self.close = self._converter.close
        mimetypes.init()

    def execute(self, url: str, page: int = 1) -> str:
        """Read a web page or an online document as text, a page at a time.

        Args:
            url: An http or https address
        """
        address, documents = checked_url(url, self._refuse), current_query().documents
        if str(address) not in documents:
            request = {"url": str(address), "private": self.settings["allow_private_addresses"]}
            documents[str(address)] = self._text(**self._cache.reply(request, lambda: self._download(address)))
        return page_of(documents[str(address)], page, self._page_chars)

    def _download(self, address: httpx.URL) -> dict[str, str | int]:
        got = self._web.get(address)
        if got.status == 429:
            current_query().flags.add(BLOCKED)
        if got.status in (408, 429) or got.status >= 500:  # these pass, so they are not recorded
            raise _refusal(got.status)
        body = base64.b64encode(got.body).decode()
        return {"url": str(got.url), "status": got.status, "content_type": got.content_type, "body": body}

    def _text(self, url: str, status: int, content_type: str, body: str) -> str:
        path = checked_url(url, self._refuse).path
        if status >= 300:
            raise _refusal(status)
        header = email.message.Message()
        header["content-type"] = content_type or "application/octet-stream"
        kind = header.get_content_type().replace("application/xhtml+xml", "text/html")
        suffix = kind != "application/octet-stream" and mimetypes.guess_extension(kind)
        with tempfile.TemporaryDirectory(prefix="ipw-") as folder:
            (file := Path(folder, "page")).write_bytes(base64.b64decode(body))
            try:
                return self._converter.call(
                    CONVERSION_SECONDS,
                    path=str(file),
                    suffix=suffix or PurePosixPath(path).suffix,
                    charset=header.get_content_charset(),
                    url=url,
                )
            except ToolError as error:
                raise ToolError(f"cannot read the page ({kind}): {error}") from None


def _refusal(status: int) -> ToolError:
    return ToolError(f"the server answered {status} {httpx.codes.get_reason_phrase(status)}")
