"""Read settings from a YAML file, with its named prompts, tools and agents."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from ipw._names import suggestion
from ipw._parts import find
from ipw._settings import RunConfig
from ipw._settings.choice import FOR_BUILT_IN_AGENTS, is_built_in
from ipw._settings.field import checked, checked_value, field_named
from ipw._settings.parameters import layered, overlap
from ipw.errors import UsageError

_MAX_BYTES = 1_000_000
_MAX_VALUES = 200_000
_REFERENCE = re.compile(r"xref:(\w+)\[(.+)\]")


class _Located(dict[Any, Any]):
    """A mapping that knows where each of its keys stands."""

    places: dict[Any, str]


class _Loader(yaml.SafeLoader):
    def construct_located(self, node: yaml.MappingNode) -> _Located:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        mapping = _Located(self.construct_mapping(node, deep=True))
        mapping.places = {
            self.construct_object(k): f"{self.name}, line {k.start_mark.line + 1}: " for k, _ in node.value
        }
        return mapping


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_located)


def place_of(mapping: dict[Any, Any], key: Any) -> str:
    """The start of an error message about `key`: its file and line."""
    return getattr(mapping, "places", {}).get(key, "")


def read_yaml(file: str | os.PathLike[str]) -> dict[Any, Any]:
    """The mapping in `file`, safely loaded."""
    try:
        with Path(file).expanduser().open("rb") as stream:
            data = stream.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise UsageError(f"{file} is larger than 1 MB, the limit for a config file.")
        loader = _Loader(data)
        loader.name = str(file)
        root = loader.get_single_node()
        if root and _size(root, {}) > _MAX_VALUES:
            raise UsageError(f"{file} expands to more than {_MAX_VALUES} values. Use fewer nested aliases.")
        content = loader.construct_document(root) if root else {}
    except OSError as error:
        raise UsageError(f"Cannot read the config file {file}: {error.strerror}. Check its path.") from error
    except RecursionError:
        raise UsageError(f"{file} nests too deeply, or has an alias that holds itself.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise UsageError(f"{file}, line {line}: {problem}. Correct the YAML there.") from error
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"{file} has a value that YAML cannot read: {error}. Put it in quotes.") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{file} is not YAML text: {str(error).splitlines()[0]}. Save it as UTF-8.") from error
    if not isinstance(content, dict):
        raise UsageError(f"{file} holds no settings. Write one on each line, like 'model: local'.")
    return content


def _size(node: yaml.Node, known: dict[int, int]) -> int:
    """How many values `node` holds with its aliases written out."""
    if id(node) not in known:
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        parts = (part for child in children for part in (child if isinstance(child, tuple) else [child]))
        known[id(node)] = 1 + sum(_size(part, known) for part in parts)
    return known[id(node)]


def resolve_config(file: str | os.PathLike[str] | None, given: dict[str, Any], *, as_flags: bool = False) -> RunConfig:
    """Flags or keywords override the file, which overrides the defaults."""
    given = {field_named(RunConfig, key).name: value for key, value in given.items() if value is not None}
    return checked(RunConfig, settings_in(read_yaml(file), given, str(file)) if file else given, as_flags=as_flags)


def every_agent_in(file: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The settings of each agent that `file` describes."""
    content = read_yaml(file)
    picks = [{"agent": str(name)} for name in _section(content, "agents")]
    return [settings_in(content, own, str(file)) for own in picks or [{}]]


def settings_in(content: dict[Any, Any], own: dict[str, Any], file: str, besides: Iterable[str] = ()) -> dict[str, Any]:
    """A file's checked settings under `own`, which may pick one of its agents. Keys in `besides` are the caller's."""
    if "grid" in content and "grid" not in besides:
        raise UsageError(f"{file} has a grid, so it is a study. Run it with: ipw study {file}")
    shared = _settings(content, content, skip={"agents", *_definitions(content), *besides})
    # Every agent is checked, so that a mistake shows before the day that it is picked.
    agents = {str(name): _settings(entry, content) for name, entry in _section(content, "agents").items()}
    chooser = own if _names_an_agent(own) else shared
    agent = chooser.get("agent") if _names_an_agent(chooser) or len(agents) != 1 else next(iter(agents))
    if isinstance(agent, str) and agent in agents:
        picked = _layered(shared, {"agent": "react"} | agents[agent])
        return _layered(picked, {name: value for name, value in own.items() if name != "agent"})
    if agents and not _is_outside(chooser) and not is_built_in(agent):
        problem = f"has no agent {agent!r}" if agent else "has several agents; name one with --agent"
        raise UsageError(f"{file} {problem}. {suggestion(agent or '', agents)}")
    if isinstance(content.get("tools"), dict):
        shared["tools"] = tuple(_definitions(content)["tools"].values())
    return _layered(shared, own)


def _layered(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """An agent in `own` replaces the shared one. An outside agent inherits nothing that it could not use."""
    dropped = ("agent", "agent_command", *(FOR_BUILT_IN_AGENTS if _is_outside(own) else ()))
    return layered({name: shared[name] for name in shared if not (_names_an_agent(own) and name in dropped)}, own)


def _names_an_agent(settings: dict[str, Any]) -> bool:
    return settings.get("agent") is not None or settings.get("agent_command") is not None


def _is_outside(settings: dict[str, Any]) -> bool:
    agent = settings.get("agent")
    is_known = agent is not None and not is_built_in(agent) and (not isinstance(agent, str) or find("agent", agent))
    return settings.get("agent_command") is not None or bool(is_known)


def _definitions(content: dict[Any, Any]) -> dict[str, dict[Any, Any]]:
    """What an xref can point at. `tools` defines tools when it is a mapping, and picks them when it is a list."""
    found = {"prompts": _section(content, "prompts")}
    if isinstance(tools := content.get("tools"), dict):
        found["tools"] = {name: _tool(entry, place_of(tools, name), str(name)) for name, entry in tools.items()}
    return found


def _section(content: dict[Any, Any], name: str) -> dict[Any, Any]:
    if not isinstance(section := content.get(name) or {}, dict):
        raise UsageError(f"{place_of(content, name)}{name} must map names to definitions.")
    return section


def _tool(entry: Any, place: str, name: str | None = None) -> Any:
    """A checked tool. One that is defined under a name has that name as its default class."""
    if isinstance(entry := {} if entry is None and name else entry, str):
        return entry
    if not isinstance(entry, dict):
        raise UsageError(f"{place}A tool is a name, or has a class and params. For no tools, write 'tools: none'.")
    for key in entry.keys() - {"class", "params"}:
        advice = suggestion(str(key), ["class", "params"])
        raise UsageError(f"{place_of(entry, key)}A tool has no setting {key!r}. {advice}")
    return {"class": name, **entry} if name else entry


def _settings(mapping: Any, content: dict[Any, Any], skip: set[str] | None = None) -> dict[str, Any]:
    if not isinstance(mapping := mapping or {}, dict):
        raise UsageError(f"{place_of(content, 'agents')}An agent is a mapping of settings, not {mapping!r:.60}.")
    settings: dict[str, Any] = {}
    for key in [key for key in mapping if key not in (skip or ())]:
        name, value = setting_from(key, mapping[key], place_of(mapping, key), content)
        if clash := overlap(settings, {name: value}):
            raise UsageError(f"{place_of(mapping, key)}{clash} is given twice, in two spellings. Remove one.")
        settings = layered(settings, {name: value})
    return settings


def setting_from(key: Any, value: Any, place: str, content: dict[Any, Any]) -> tuple[str, Any]:
    """One setting's name and checked value, with its xrefs followed. `model_params.KEY` is one parameter."""
    if str(key).replace("-", "_").startswith(("model_params.", "model_param.")):
        key, value = "model_params", {key.partition(".")[2]: value}
    field = field_named(RunConfig, key, place, also=("agents", "prompts"))
    value = _followed(value, _definitions(content), place)
    value = checked_value(field, value, f"{place}{key}")
    for entry in value or () if field.name == "tools" else ():
        _tool(entry, place)
    if field.type is Any and not isinstance(value, str | None):
        raise UsageError(f"{place}{key} takes one name. Its other settings stand beside it, not under it.")
    return field.name, value


def _followed(value: Any, defined: dict[str, dict[Any, Any]], place: str) -> Any:
    if isinstance(value, list):
        return [_followed(item, defined, place) for item in value]
    if not (isinstance(value, str) and value.startswith("xref:")):
        return value
    if not (reference := _REFERENCE.fullmatch(value)) or reference[1] not in ("tools", "prompts"):
        raise UsageError(f"{place}Cannot read {value!r}. Write xref:tools[NAME] or xref:prompts[NAME].")
    section, name = defined.get(reference[1], {}), reference[2]
    if name not in section:
        raise UsageError(f"{place}{reference[1]} has no entry {name!r}. {suggestion(name, map(str, section))}")
    return section[name]
