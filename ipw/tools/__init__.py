"""Built-in tools, and adapters for the user's own."""

# name -> the function or class that is the tool; a class takes the tool's settings as keywords.
_BUILT_IN = {
    "calculator": "ipw.tools._calculator:Calculator",
    "read_file": "ipw.tools._read_file:ReadFile",
    "python": "ipw.tools._python:Python",
    "web_search": "ipw.tools._web_search:WebSearch",
    "fetch_url": "ipw.tools._fetch_url:FetchUrl",
    "knowledge_search": "ipw.tools._knowledge:KnowledgeSearch",
    "mcp": "ipw.tools._mcp:McpServer",
}
