"""ipw list"""

import contextlib
import inspect
import logging
import sys

from ipw._text import inert
from ipw.errors import UsageError

_TITLES = {
    "agent": "Agents (--agent)",
    "dataset": "Datasets (--dataset)",
    "tool": "Tools (--tool)",
    "scorer": "Scorers (--scorer)",
    "sensor": "Sensors (--sensors)",
}


def command() -> None:
    """Show the agents, datasets, tools, scorers and sensors, and the package that each is from."""
    from ipw._parts import PACKAGES, every

    for kind in PACKAGES:
        print(_TITLES[kind])
        for part in (parts := every(kind)):
            try:
                with contextlib.redirect_stdout(sys.stderr):
                    about = _about(part.load())
            except UsageError as error:
                logging.getLogger("ipw").warning("Note: %s", error)
                continue
            if sum(other.name == part.name for other in parts) > 1 and part.package:
                about = f"Its name is taken; write {part.target}. {about}"
            width = max(len(other.origin) for other in parts)
            print(inert(f"  {part.name:<17} {part.origin:<{width}}  {about}").rstrip())


def _about(part: object) -> str:
    """The first line that it has of itself. An instance's docstring would be that of its class."""
    docstring = part.__doc__ if inspect.isroutine(part) or inspect.isclass(part) else None
    about = docstring or getattr(part, "about", None) or getattr(part, "description", None) or ""
    return str(about).strip().partition("\n")[0]
