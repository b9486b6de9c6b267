"""The list of commands, and the one place where errors become messages and exit statuses."""

import io
import logging
import pkgutil
import signal
import sys
from typing import Annotated, Any

import typer

import ipw
from ipw._secrets import environment_keys, masked, scrub
from ipw._text import inert
from ipw.cli import _commands
from ipw.cli._options import GroupedCommand
from ipw.errors import IpwError, UsageError

app = typer.Typer(name="ipw", rich_markup_mode=None, pretty_exceptions_enable=False)
for _file in pkgutil.iter_modules(_commands.__path__):
    _command = pkgutil.resolve_name(f"{_commands.__name__}.{_file.name}:command")
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_file.name)
    else:
        app.command(_file.name, cls=GroupedCommand, short_help=_command.__doc__.partition("\n")[0])(_command)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """What a correct answer costs your LLM agent, in joules. Start with: ipw run"""
    if version or not context.invoked_subcommand:
        print(f"ipw {ipw.__version__}" if version else context.get_help())
        raise typer.Exit


def dispatch() -> None:
    """Run the command in `sys.argv`. An error becomes a message and an exit status."""
    # A stream may be unable to encode a category or a path, as cp1252 is on Windows.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A batch scheduler's SIGTERM acts like Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log = logging.getLogger("ipw")
    log.addHandler(_Messages())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        sys.exit(app(prog_name="ipw", standalone_mode=False))
    except typer.TyperException as error:
        refusal: Any = error
        command = refusal.ctx.command_path if getattr(refusal, "ctx", None) else "ipw"
        log.error("Error: %s\nSee %s --help.", refusal.format_message(), command)
        sys.exit(2)
    except (IpwError, OSError) as error:
        log.error("Error: %s", error)
        sys.exit(2 if isinstance(error, UsageError) else 1)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(inert(masked(scrub(record.getMessage(), environment_keys()))), file=sys.stderr, flush=True)
