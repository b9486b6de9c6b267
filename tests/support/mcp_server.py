"""A real MCP server over stdio."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("for tests")


@server.tool()
async def nap(seconds: float) -> str:
    """Sleep."""
    await asyncio.sleep(seconds)
    return "rested"


@server.tool(name="env.get")
def variable(name: str) -> str:
    """An environment variable."""
    return os.environ.get(name, "unset")


@server.tool()
def refuse() -> str:
    """Fail."""
    raise ToolError(f"not with {os.environ.get('DATABASE')}")


@server.tool()
async def hang(sign: str) -> str:
    """Start a process, and never look at the input again."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    Path(sign).touch()
    time.sleep(60)
    return "woke"


@server.tool()
def crash() -> str:
    """Die."""
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(1)


server.run()
