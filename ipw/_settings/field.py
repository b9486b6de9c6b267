"""Declare a setting, and check the values given for it."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from ipw._names import suggestion
from ipw._secrets import is_secret, masked
from ipw._settings.parameters import parameters_from
from ipw.errors import UsageError

_Settings = TypeVar("_Settings")


def setting(
    default: Any,
    help: str,
    *,
    metavar: str | None = None,
    flags: tuple[str, ...] = (),
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    commas: bool = False,
) -> Any:
    """A dataclass field. `flags` replaces the flag made from its name; `commas` reads `a,b` as a list."""
    limits = {"ge": at_least, "gt": above, "le": at_most}
    metadata = {"help": help, "metavar": metavar, "flags": flags, "limits": limits, "commas": commas}
    return dataclasses.field(default=default, metadata=metadata)


def flags_of(field: dataclasses.Field[Any]) -> tuple[str, ...]:
    """The setting's flag, then its aliases."""
    return field.metadata["flags"] or (f"--{field.name.replace('_', '-')}",)


def field_named(kind: type, key: object, place: str = "", also: tuple[str, ...] = ()) -> dataclasses.Field[Any]:
    """The setting that `key` stands for, spelled as a name or as a flag. An error may suggest `also`."""
    fields = dataclasses.fields(kind)
    for field in fields:
        if key == field.name or f"--{key}".replace("_", "-") in flags_of(field):
            return field
    if is_secret(str(key)):
        advice = "Keys go in the environment: OPENAI_API_KEY, IPW_API_KEY for another server, or HF_TOKEN."
    else:
        advice = suggestion(str(key), [*(f.name for f in fields), *also], "The settings are those of ipw run --help.")
    raise UsageError(f"{place}Unknown setting {key!r}. {advice}")


def checked(kind: Callable[..., _Settings], given: Mapping[str, Any], *, as_flags: bool = False) -> _Settings:
    """Settings of class `kind` from what the user gave."""
    assert isinstance(kind, type)
    values = {}
    for key, value in given.items():
        field = field_named(kind, key)
        values[field.name] = checked_value(field, value, flags_of(field)[0] if as_flags else key)
    return kind(**values)


def checked_value(field: dataclasses.Field[Any], value: Any, label: str) -> Any:
    """`value` in the field's type. `label` is what an error calls it."""
    import pydantic

    if value is None:
        return field.default
    if value is True and field.type is not bool:
        # It would pass as the number 1.
        raise UsageError(f"{label} is no switch. Give it a value.")
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if "dict" in str(field.type):
        return parameters_from(value, label)
    if "tuple" in str(field.type):
        value = list(value) if isinstance(value, list | tuple) else [value]
        if field.metadata["commas"]:
            value = [part.strip() for item in value for part in str(item).split(",") if part.strip()]
    try:
        return _adapter(field).validate_python(value)
    except pydantic.ValidationError as error:
        rule = error.errors()[0]["msg"].replace("Input should", "It should").partition(", unable")[0]
        raise UsageError(f"{label} cannot be {masked(value)!r:.80}. {rule}.") from None


@functools.cache
def _adapter(field: dataclasses.Field[Any]) -> Any:
    import pydantic

    config = pydantic.ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    kind: Any = Annotated[field.type, pydantic.Field(**field.metadata["limits"])]
    return pydantic.TypeAdapter(kind, config=config)
