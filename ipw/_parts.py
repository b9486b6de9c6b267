"""Find an agent, dataset, tool, scorer or sensor by its name: ipw's own, an installed package's, or a module's."""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ipw._names import suggestion
from ipw.errors import UsageError

Kind = Literal["agent", "dataset", "tool", "scorer", "sensor"]
# Each of these has a table `_BUILT_IN`, from a name to its module:attribute.
PACKAGES: dict[Kind, str] = {
    "agent": "ipw.agents",
    "dataset": "ipw.datasets",
    "tool": "ipw.tools",
    "scorer": "ipw.scoring",
    "sensor": "ipw.telemetry.sensors",
}


@dataclass(frozen=True, slots=True)
class Part:
    """A part that has not been imported yet."""

    kind: Kind
    name: str
    target: str
    # The installed package that declares it.
    package: str | None = None
    version: str = ""

    @property
    def origin(self) -> str:
        """Where it is from."""
        return f"{self.package} {self.version}" if self.package else "ipw"

    def load(self) -> Any:
        """Import it. A failure is one line."""
        if self.name == self.target and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            return pkgutil.resolve_name(self.target)
        except (Exception, SystemExit) as error:
            if self.target.startswith("ipw.") and self.name != self.target:
                raise
            cause = f"{type(error).__name__}: {' '.join(str(error).split())[:500].rstrip('.')}"
            if self.package:
                raise UsageError(
                    f"Cannot load the {self.kind} {self.name!r} of the package {self.package}: {cause}. "
                    "Mend or uninstall that package."
                ) from error
            raise UsageError(
                f"Cannot load the {self.kind} {self.name!r}: {cause}.\n"
                "Write module:attribute, for a module that is installed or in the current folder."
            ) from error


def built_in(kind: Kind) -> Mapping[str, str]:
    """ipw's own names."""
    return importlib.import_module(PACKAGES[kind])._BUILT_IN


def every(kind: Kind) -> list[Part]:
    """ipw's own parts, then those of installed packages."""
    return [*(Part(kind, *entry) for entry in built_in(kind).items()), *installed(kind)]


def installed(kind: Kind) -> list[Part]:
    """What packages declare in the entry-point group, such as `ipw.datasets`."""
    from importlib.metadata import entry_points

    declared = entry_points(group=f"ipw.{kind}s")
    # Extras in brackets may follow a target.
    parts = {
        Part(kind, point.name, point.value.partition("[")[0].replace(" ", ""), dist.name, dist.version)
        for point in declared
        if (dist := point.dist)
    }
    return sorted(parts, key=lambda part: (part.name, part.package))


def find(kind: Kind, name: str) -> Part | None:
    """The part of this name, if there is one. ipw's own names cannot be taken over."""
    if name in (table := built_in(kind)):
        return Part(kind, name, table[name])
    if ":" in name:
        return Part(kind, name, name)
    found = [part for part in installed(kind) if part.name == name]
    if len(found) > 1:
        raise UsageError(
            f"The packages {found[0].package} and {found[1].package} both have a {kind} {name!r}. "
            f"Write {found[0].target} or {found[1].target} instead."
        )
    return next(iter(found), None)


def packages_of(used: Mapping[Kind, Iterable[object]]) -> dict[str, str]:
    """The version of each installed package that one of these names is from."""
    parts = (find(kind, name) for kind, given in used.items() for name in given if isinstance(name, str))
    return {part.package: part.version for part in parts if part and part.package}


def names(kind: Kind) -> list[str]:
    """Every name that `find` knows, for a suggestion."""
    return [*dict.fromkeys(part.name for part in every(kind))]


def resolve(kind: Kind, name: str) -> Any:
    """The part of this name, imported."""
    if not (part := find(kind, name)):
        raise UsageError(f"Unknown {kind} {name!r}. {suggestion(name, names(kind))}")
    return part.load()


def named_by(function: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the `offered` settings that `function` names. An unset one leaves a parameter its own default."""
    return {
        name: offered[name]
        for name, parameter in inspect.signature(function).parameters.items()
        if name in offered and (offered[name] is not None or parameter.default is parameter.empty)
    }
