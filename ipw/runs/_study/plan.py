"""Read a study file into its cells."""

import functools
import itertools
import math
import os
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipw._settings import RunConfig
from ipw._settings.field import checked
from ipw._settings.file import place_of, read_yaml, setting_from, settings_in
from ipw._settings.parameters import layered, leaves, overlap
from ipw.errors import UsageError
from ipw.runs._provenance import stored
from ipw.runs._study.server import Server, read_server

_MOST_CELLS = 1000


@dataclass(frozen=True, slots=True)
class Cell:
    """One combination of the grid. `axes` has its value on each axis, as text."""

    axes: dict[str, str]
    settings: dict[str, Any]
    server: Server | None

    @property
    def label(self) -> str:
        """What people call it."""
        return ", ".join(f"{axis}={value}" for axis, value in self.axes.items())

    @property
    def config(self) -> RunConfig:
        """Its run's settings."""
        return checked(RunConfig, self.settings)


@dataclass(frozen=True, slots=True)
class Plan:
    """The cells of a study, and where it goes."""

    path: Path
    cells: list[Cell]
    seed: int

    def order(self, repeat: int) -> list[Cell]:
        """The cells that have this pass, shuffled anew for each pass so that drift favours none."""
        cells = [cell for cell in self.cells if repeat < cell.config.repeats]
        return random.Random(f"{self.seed} {repeat}").sample(cells, len(cells))


def read_plan(file: str | os.PathLike[str], output_dir: str | None = None) -> Plan:
    """Every key and value is checked; `check_cells` checks what they name."""
    content = read_yaml(file)
    grid = content.get("grid")
    if not (isinstance(grid, dict) and grid):
        raise UsageError(f"{file} has no grid. Add one, like 'grid: {{agent: [simple, react]}}', or use ipw run.")
    axes = {str(axis): _choices(axis, values, place_of(grid, axis), content) for axis, values in grid.items()}
    if math.prod(map(len, axes.values())) > _MOST_CELLS:
        raise UsageError(f"The grid of {file} has more than {_MOST_CELLS} cells. Split the study.")
    _refuse_overlap(axes, grid)
    cells: dict[str, Cell] = {}
    for chosen in itertools.product(*axes.values()):
        own: dict[str, Any] = functools.reduce(layered, (settings for _, settings in chosen), {})
        server = own.pop("server", None) or read_server(content.get("server"), place_of(content, "server"))
        settings = settings_in(content, own, str(file), besides={"grid", "server"})
        cell = Cell(dict(zip(axes, (label for label, _ in chosen), strict=True)), settings, server)
        if cells.setdefault(cell.label, cell) is not cell:
            raise UsageError(f"{file} has the cell {cell.label} twice. Remove one, or give each a name.")
    first = next(iter(cells.values())).config
    return Plan(Path(output_dir or first.output_dir).expanduser() / Path(file).stem, [*cells.values()], first.seed or 0)


def _refuse_overlap(axes: dict[str, list[tuple[str, dict[str, Any]]]], grid: dict[Any, Any]) -> None:
    """One axis would override the other, and a cell would not be what its label says."""
    for first, axis in itertools.combinations(axes, 2):
        for (_, one), (_, other) in itertools.product(axes[first], axes[axis]):
            if name := overlap(one, other):
                raise UsageError(f"{place_of(grid, axis)}The axes {first} and {axis} both set {name}. Make them one.")


def _choices(axis: Any, values: Any, place: str, content: dict[Any, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Each value's label and settings. A mapping sets several at once."""
    if not (isinstance(values, list) and values):
        raise UsageError(f"{place}The axis {axis} needs a list of values, like [a, b].")
    choices = []
    for value in values:
        is_bundle = isinstance(value, dict) and "class" not in value
        # On an axis of request parameters, a mapping is those parameters.
        if is_bundle and str(axis).replace("-", "_").startswith("model_param"):
            is_bundle = axis in value
        bundle = value if is_bundle else {axis: value}
        settings: dict[str, Any] = {}
        for key, given in bundle.items():
            if key == "server":
                settings["server"] = read_server(given, place_of(bundle, key) or place)
            elif key != "name":
                name, own = setting_from(key, given, place_of(bundle, key) or place, content)
                settings = layered(settings, {name: (own or {}) if name == "model_params" else own})
        shown = bundle.get("name", bundle.get(axis, [v for k, v in bundle.items() if k != "server"]))
        if "name" not in bundle and settings.keys() == {"model_params"}:
            # By their names, the keys among them are hidden.
            named = dict(leaves(stored(settings["model_params"])))
            inner = str(axis).partition(".")[2]
            shown = [own if name == inner else f"{name}={own}" for name, own in named.items()]
        choices.append((_label(stored(shown)), settings))
    return choices


def _label(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_label, value)) or "none"
    if isinstance(value, dict):
        return str(value["class"]) if "class" in value else _label([f"{name}={own}" for name, own in leaves(value)])
    return str(value).removeprefix("xref:")
