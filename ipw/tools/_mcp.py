"""The tools of an MCP server that speaks over stdio."""

import asyncio
import contextlib
import functools
import json
import os
import shlex
import tempfile
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import psutil

from ipw._extras import how_to_install
from ipw._keeper import Keeper
from ipw._names import suggestion
from ipw._secrets import scrub
from ipw.errors import UsageError
from ipw.tools._async import background_loop, wait_for
from ipw.tools._context import ToolError
from ipw.tools._tool import Tool

# The client library does not tell its server's process id, so the process carries this variable.
_MARK = "IPW_MCP_SERVER"


class McpServer:
    """The tools of an MCP server (YAML or Python: class mcp, with params.command)."""

    def __init__(
        self,
        command: str | Sequence[str],
        args: Sequence[str] = (),
        env: Mapping[str, Any] | Sequence[str] = (),
        cwd: str | None = None,
        only: Sequence[str] | None = None,
        start_seconds: float = 60,
    ) -> None:
        try:
            import mcp
        except ImportError as error:
            raise UsageError(f"MCP tools need an extra. {how_to_install('mcp')}") from error

        self._program, *arguments = map(str, [*_words(command), *_words(args)])
        self._env = _environment(env)
        self._server = mcp.StdioServerParameters(
            command=self._program, args=arguments, env=self._env | {_MARK: uuid.uuid4().hex}, cwd=cwd
        )
        with contextlib.ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            self._keeper = stack.enter_context(contextlib.closing(Keeper()))
            listed = {tool.name: tool for tool in self._connect(start_seconds, stack)}
            for name in set(_words(only or ())) - listed.keys():
                raise UsageError(f"The MCP server {self._program} has no tool {name!r}. {suggestion(name, listed)}")
            if not listed:
                raise UsageError(f"The MCP server {self._program} has no tools. Check its command.")
            self._tools = [self._as_tool(listed[name]) for name in _words(only or list(listed))]
            self.close = stack.pop_all().close

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    def _connect(self, seconds: float, stack: contextlib.ExitStack) -> list[Any]:
        """The server's tools. One task holds the connection, since it must end in the task that began it."""
        import mcp

        listed: Future[list[Any]] = Future()

        async def hold() -> None:
            try:
                async with mcp.Client(self._transport()) as self._client:
                    tools = list((page := await self._client.list_tools()).tools)
                    while page.next_cursor:
                        tools += (page := await self._client.list_tools(cursor=page.next_cursor)).tools
                    listed.set_result(tools)
                    await asyncio.Event().wait()
            except Exception as error:
                if not listed.done():
                    listed.set_exception(error)

        async def start() -> asyncio.Task[None]:
            return asyncio.create_task(hold())

        async def end() -> None:
            task.cancel()
            await asyncio.wait([task])

        task = wait_for(start(), background_loop())
        stack.callback(lambda: asyncio.run_coroutine_threadsafe(end(), background_loop()).result())
        try:
            return listed.result(seconds)
        except Exception as error:
            cause = self._cause(error) if listed.done() else f"no answer within {seconds:g} s (start_seconds)"
            raise UsageError(f"The MCP server {self._program} did not start: {cause}\nCheck its command.") from None

    @contextlib.asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        import mcp

        async with mcp.stdio_client(self._server, self._log) as streams:
            for child in psutil.Process().children():
                with contextlib.suppress(psutil.Error):
                    if child.environ().get(_MARK) == (self._server.env or {})[_MARK]:
                        self._keeper.watch(child.pid)
            yield streams

    def _as_tool(self, tool: Any) -> Tool:
        call = functools.partial(self._call, tool.name)
        return Tool(tool.name, tool.description or "", tool.input_schema, call, settings={"env": sorted(self._env)})

    def _call(self, name: str, arguments: dict[str, Any]) -> str:
        try:
            result = wait_for(self._client.call_tool(name, arguments), background_loop())
        except Exception as error:
            raise ToolError(f"the MCP server failed: {self._cause(error)}") from None
        text = "\n".join(map(_text_of, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(scrub(text, list(self._env.values())))
        return text

    def _cause(self, error: BaseException) -> str:
        """The error, and the server's last words if it has gone."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        last = []
        if "closed" in str(error).lower():
            self._log.seek(0)
            last = self._log.read().strip().splitlines()[-1:]
        return scrub(". ".join([str(error), *last]), list(self._env.values()))[:500]


def _words(given: str | Sequence[str]) -> Sequence[str]:
    if not isinstance(given, str):
        return given
    # On Windows a backslash is part of a path, and shlex then leaves the quotes on.
    return shlex.split(given) if os.name == "posix" else [word.strip('"') for word in shlex.split(given, posix=False)]


def _environment(env: Mapping[str, Any] | Sequence[str]) -> dict[str, str]:
    """Variables with their values, or the names of those to pass on from this process."""
    if isinstance(env, Mapping):
        return {name: str(value) for name, value in env.items()}
    for name in set(_words(env)) - os.environ.keys():
        raise UsageError(f"The MCP server's env names {name}, which is not set. Export it first.")
    return {name: os.environ[name] for name in _words(env)}


def _text_of(part: Any) -> str:
    inner = getattr(part, "resource", part)
    return getattr(inner, "text", str(getattr(inner, "uri", f"[{part.type}, not shown]")))
