"""Built-in tools, and adapters for the user's own."""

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
