"""Which tools the agent has."""

from dataclasses import dataclass
from typing import Any, Literal

from ipw._settings.field import setting


@dataclass(frozen=True, kw_only=True)
class ToolSettings:
    """Tools"""

    tools: tuple[Any, ...] | None = setting(
        None,
        "A name from ipw list, or module:attribute; repeat for more. Default: the dataset's. 'none' gives none.",
        metavar="NAME",
        flags=("--tool",),
    )
    model_takes: tuple[Literal["images", "audio"], ...] | None = setting(
        None, "Attachments that the model can be sent as they are.", metavar="images,audio", commas=True
    )
    page_chars: int = setting(5000, "The size of a page of read_file and fetch_url.", at_least=1)
    web_cache: str | None = setting(None, "Record the web's replies here, and replay those on record.", metavar="DIR")
    searxng_url: str | None = setting(None, "Search through this SearXNG server, not ddgs.", metavar="URL")
    allow_private_addresses: bool = setting(False, "Let fetch_url reach this machine and private networks.")
