"""Frozen dataclasses as plain values, and back again with each name and type checked."""

import dataclasses
import numbers
from collections.abc import Iterable, Mapping
from typing import ClassVar, Protocol, TypeVar, overload

import numpy as np

from hvdc_jax.errors import InputError, require, unknown_name

Settings = TypeVar("Settings")
Value = TypeVar("Value")


class Searchable(Protocol):
    """Settings of which some may be given as several values to choose among."""

    SEARCHABLE: ClassVar[tuple[str, ...]]


def to_values(settings: object) -> dict[str, object]:
    """The fields that a config can hold: numbers, text, tuples of them, and nested dataclasses."""
    values = {field.name: getattr(settings, field.name) for field in dataclasses.fields(settings)}  # type: ignore[arg-type]
    return {
        name: to_values(value) if dataclasses.is_dataclass(value) else value
        for name, value in values.items()
        if dataclasses.is_dataclass(value) or _is_plain(value)
    }


def with_values(settings: Settings, values: Mapping[str, object]) -> Settings:
    """A copy with some fields replaced."""
    known = to_values(settings)
    changes: dict[str, object] = {}
    for name, value in values.items():
        if name not in known:
            raise unknown_name("setting", name, known)
        default = getattr(settings, name)
        if name in getattr(settings, "SEARCHABLE", ()):
            changes[name] = one_or_several(name, value)
        elif not dataclasses.is_dataclass(default):
            changes[name] = like(default, value, name)
        elif isinstance(value, Mapping):
            changes[name] = with_values(default, value)
        else:
            raise InputError(f"{name} has fields of its own. Set one of those.")
    return dataclasses.replace(settings, **changes)  # type: ignore[type-var]


@overload
def like(default: tuple[Value, ...], value: object, name: str) -> tuple[Value, ...]: ...
@overload
def like(default: Value, value: object, name: str) -> Value: ...
def like(default: object, value: object, name: str) -> object:
    """`value` in the type of `default`. One item stands for a tuple of one."""
    if isinstance(default, tuple):
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        if default and all(type(item) is type(default[0]) for item in default):
            return tuple(like(default[0], item, name) for item in items)
        return tuple(like((), item, name) if isinstance(item, list) else item for item in items)
    if isinstance(default, bool | str):
        if isinstance(value, type(default)):
            return value
    elif isinstance(value, numbers.Real) and not isinstance(value, bool):
        if isinstance(default, float) and not np.isnan(float(value)):
            return float(value)
        if float(value).is_integer():
            return int(value)  # type: ignore[call-overload]
    kind = {bool: "True or False", str: "text", int: "a whole number"}.get(type(default), "a number")
    raise InputError(f"{name} must be {kind}, not {value!r}.")


def one_or_several(name: str, value: object) -> float | tuple[float, ...]:
    """A number, or the distinct numbers to choose among, for a field that its dataclass names in `SEARCHABLE`."""
    values = tuple(dict.fromkeys(like((0.0,), value, name)))
    require(values, f"{name} is empty. Give at least one value.")
    return values if len(values) > 1 else values[0]


def tidy_searchable(settings: Searchable) -> None:
    """For `__post_init__`: lets a constructor take lists too, though a frozen dataclass must be hashable."""
    for name in settings.SEARCHABLE:
        object.__setattr__(settings, name, one_or_several(name, getattr(settings, name)))


def whole_number(name: str, value: object, least: int) -> int:
    """`value` as an int, if it is one and at least `least`."""
    number = like(0, value, name)
    require(number >= least, f"{name} must be at least {least}, not {value}.")
    return number


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, int | float | str)
