"""ipw route"""

import json
from pathlib import Path
from typing import Annotated

import typer

from ipw._text import inert
from ipw.cli._options import ElectricityPrice, Json


def command(
    local: Annotated[Path, typer.Argument(help="The local model's run, or a table with query_id and correct.")],
    cloud: Annotated[Path, typer.Argument(help="The same for the model that questions may be sent to.")],
    electricity_price: ElectricityPrice = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="The tables' encoding. Default: UTF-8.")] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet, where the tables are workbooks.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The page. Default: route.html beside the local run, or here for a table."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say which questions can stay with a local model, and what sending the rest away gives.

    \b
    Examples:
      ipw route results/LOCAL results/CLOUD --electricity-price 0.15
      ipw route local.csv cloud.csv --json
    """
    from ipw.analysis import route
    from ipw.cli._folders import default_page
    from ipw.report import print_route, write_route

    routing = route(local, cloud, electricity_price=electricity_price, encoding=encoding, sheet=sheet)
    page = output or (default_page([local]).parent if local.expanduser().is_dir() else Path()) / "route.html"
    write_route(routing, page)
    if as_json:
        print(json.dumps(routing.to_dict() | {"page": str(page)}, indent=2))
    else:
        print_route(routing)
        print(inert(f"Page: {page}"))
