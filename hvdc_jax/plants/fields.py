"""The checks that every plant's dataclass of values makes on itself."""

import dataclasses
import math
import numbers
import typing
from collections.abc import Collection
from typing import ClassVar, Protocol

from hvdc_jax.errors import require


class HasFields(Protocol):
    """An instance of a dataclass."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field]]


def check_fields(settings: HasFields, may_be_zero: Collection[str] = (), signed: Collection[str] = ()) -> None:
    """Requires each field to have its declared type, and numbers to be finite and, by default, positive.

    A field whose name ends in `_range` holds a lowest and a highest value.
    """
    for field in dataclasses.fields(settings):
        name, value = f"{type(settings).__name__}.{field.name}", getattr(settings, field.name)
        kind, items = typing.cast(type, field.type), [value]
        if typing.get_origin(kind) is tuple:
            require(isinstance(value, tuple | list), f"{name} must be a tuple, not {value!r}.")
            kind, items = typing.get_args(kind)[0], value
        for item in items:
            if kind not in (int, float):
                require(isinstance(item, kind), f"{name} must be a {kind.__name__}, not {item!r}.")
                continue
            is_number = isinstance(item, numbers.Integral if kind is int else numbers.Real)
            require(
                is_number and not isinstance(item, bool) and math.isfinite(item),
                f"{name} must be a {'whole' if kind is int else 'finite'} number, not {item!r}.",
            )
            if field.name in may_be_zero:
                require(item >= 0, f"{name} must be zero or more, not {item!r}.")
            elif field.name not in signed:
                require(item > 0, f"{name} must be more than zero, not {item!r}.")
        if field.name.endswith("_range"):
            require(len(value) == 2 and value[0] <= value[1], f"{name} must be (lowest, highest), not {value}.")


def whole_ratio(span_name: str, span: float, unit_name: str, unit: float) -> int:
    """How many units make the span, both in seconds. It must be a whole number of them."""
    count = round(span / unit)
    require(
        math.isclose(count * unit, span, rel_tol=1e-6),
        f"{span_name} ({span:g} s) must be a whole multiple of {unit_name} ({unit:g} s).",
    )
    return count
