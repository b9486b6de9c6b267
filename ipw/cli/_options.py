"""Flags made from the settings' declarations, and help that groups them."""

import dataclasses
import inspect
import typing
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer
import typer.core

from ipw._settings.field import flags_of

_Command = TypeVar("_Command", bound=Callable[..., Any])
Metrics = Annotated[
    list[str] | None,
    typer.Option(
        "--metric",
        metavar="NAME",
        help="A column of the table of systems, such as accuracy, intelligence_per_watt, intelligence_per_joule, "
        "p95_latency, throughput or mean_batch; repeat it, or use commas.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
ElectricityPrice = Annotated[
    float | None, typer.Option(metavar="USD_PER_KWH", help="Gives a local run dollars, for its electricity alone.")
]


def with_flags(*groups: type) -> Callable[[_Command], _Command]:
    """Give a command's `**settings` a flag for each field of `groups`. One that is not given is None."""

    def decorate(command: Any) -> Any:
        signature = inspect.signature(command)
        own = [parameter for parameter in signature.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD]
        made = [_parameter(field, group.__doc__) for group in groups for field in dataclasses.fields(group)]
        command.__signature__ = signature.replace(parameters=[*own, *made])
        return command

    return decorate


def _parameter(field: dataclasses.Field[Any], group: str | None) -> inspect.Parameter:
    """Values are taken as text, and checked where those of YAML and Python are."""
    flags, about, default = flags_of(field), field.metadata["help"], field.default
    kind: Any = list[str] if str(field.type).startswith(("tuple", "dict")) else str
    if field.type is bool:
        kind, flags = bool, (f"{flags[0]}/--no-{flags[0][2:]}",)
    elif default is not None:
        about += f" Default: {','.join(default) if isinstance(default, tuple) else default}."
    literals = [
        part for part in (field.type, *typing.get_args(field.type)) if typing.get_origin(part) is typing.Literal
    ]
    metavar = "|".join(typing.get_args(literals[0])) if literals else field.metadata["metavar"] or "N"
    option = typer.Option(*flags, help=about, metavar=metavar, rich_help_panel=group, show_default=False)
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


class GroupedCommand(typer.core.TyperCommand):
    """Plain help in sections, which is ten times as quick to show as typer's panels."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in sorted(self.get_params(ctx), key=lambda p: not getattr(p, "rich_help_panel", None)):
            if record := parameter.get_help_record(ctx):
                sections[getattr(parameter, "rich_help_panel", None) or "Other"].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
