"""Intelligence per watt: what a correct answer costs an LLM agent, in joules."""

import os as _os
import typing as _typing

from ipw._offers import on_first_use as _on_first_use

if _typing.TYPE_CHECKING:
    from ipw.analysis import Comparison, Results, Routing, compare, load, route
    from ipw.runs import Meter, Study, plan, resume, run, study
else:
    __getattr__, _ = _on_first_use(__name__)

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "Meter",
    "Results",
    "Routing",
    "Study",
    "compare",
    "load",
    "plan",
    "resume",
    "route",
    "run",
    "study",
]

# The hub client reports usage unless this is set before it is imported.
_os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
