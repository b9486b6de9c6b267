"""Intelligence per watt: what a correct answer costs an LLM agent, in joules."""

import os as _os
import pkgutil as _pkgutil
import typing as _typing

if _typing.TYPE_CHECKING:
    from ipw.analysis._compare import Comparison, compare
    from ipw.analysis._results import Results, load
    from ipw.runs._meter import Meter
    from ipw.runs._resume import resume
    from ipw.runs._run import run
    from ipw.runs._study.whole import Study, study

__version__ = "0.1.0"
__all__ = ["Comparison", "Meter", "Results", "Study", "compare", "load", "resume", "run", "study"]

# The hub client reports usage unless this is set before it is imported.
_os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# Imported on first use, so that `import ipw` and `ipw --help` stay quick.
_HOMES = {
    "Comparison": "ipw.analysis._compare",
    "Meter": "ipw.runs._meter",
    "Results": "ipw.analysis._results",
    "Study": "ipw.runs._study.whole",
    "compare": "ipw.analysis._compare",
    "load": "ipw.analysis._results",
    "resume": "ipw.runs._resume",
    "run": "ipw.runs._run",
    "study": "ipw.runs._study.whole",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ipw' has no attribute {name!r}")
    return _pkgutil.resolve_name(f"{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
