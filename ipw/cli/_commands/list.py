"""ipw list"""

import importlib
import inspect
import pkgutil

_KINDS = {
    "Agents (--agent)": "ipw.agents",
    "Datasets (--dataset)": "ipw.datasets",
    "Tools (--tool)": "ipw.tools",
    "Scorers (--scorer)": "ipw.scoring",
    "Sensors (--sensors)": "ipw.telemetry.sensors",
}


def command() -> None:
    """Show the built-in agents, datasets, tools, scorers and sensors."""
    for title, package in _KINDS.items():
        print(title)
        for name, target in importlib.import_module(package)._BUILT_IN.items():
            built_in = pkgutil.resolve_name(target)
            about = getattr(built_in, "about", None) or (inspect.getdoc(built_in) or "").partition("\n")[0]
            print(f"  {name:<18}{about}")
