"""A package offers what its `__init__` imports under `if TYPE_CHECKING:`, and imports each name on its first use.

So `ipw --help` and the helper processes load only what they need, while mypy and readers see plain imports.
"""

import ast
import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable


def on_first_use(package: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """The package's `__getattr__` and `__dir__`."""

    def load(name: str) -> object:
        if not (home := _homes(package).get(name)):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        setattr(sys.modules[package], name, found := getattr(importlib.import_module(home), name))
        return found

    return load, lambda: [*{*vars(sys.modules[package]), *_homes(package)}]


@functools.cache
def _homes(package: str) -> dict[str, str | None]:
    source = ast.parse(pkgutil.get_data(package, "__init__.py") or b"")
    lines = [line for block in source.body if isinstance(block, ast.If) for line in block.body]
    return {alias.name: line.module for line in lines if isinstance(line, ast.ImportFrom) for alias in line.names}
