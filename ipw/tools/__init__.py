"""Built-in tools, and adapters for the user's own."""

from typing import TYPE_CHECKING

from ipw._offers import on_first_use

if TYPE_CHECKING:
    from ipw.tools._adapt import as_tools
    from ipw.tools._agno_tools import PAUSING_NAMES, OwnFunction, described, for_agno, refuse_pauses, shared
    from ipw.tools._async import background_loop, finished, in_a_thread, started, wait_for
    from ipw.tools._attachment import attach, detach
    from ipw.tools._chosen import tools_for
    from ipw.tools._context import CURRENT, Media, QueryContext, current_query
    from ipw.tools._tool import Tool, ToolError, as_text
else:
    __getattr__, __dir__ = on_first_use(__name__)

# name -> the function or class that is the tool; a class takes its params as keywords,
# and gets those that are named in `ToolSettings` from the run.
_BUILT_IN = {
    "calculator": "ipw.tools._calculator:Calculator",
    "read_file": "ipw.tools._read_file:ReadFile",
    "python": "ipw.tools._python:Python",
    "web_search": "ipw.tools._web_search:WebSearch",
    "fetch_url": "ipw.tools._fetch_url:FetchUrl",
    "knowledge_search": "ipw.tools._knowledge:KnowledgeSearch",
    "mcp": "ipw.tools._mcp:McpServer",
}
