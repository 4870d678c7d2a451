"""The variables of a MATLAB or NumPy file as plain arrays and tables, whatever they were nested in."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def flatten(variables: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted name: arrays of numbers or times, tables, and lists of strings. Anything else is dropped."""
    found: dict[str, Any] = {}
    for name, value in _leaves("", variables):
        if isinstance(value, np.ndarray) and value.dtype.kind in "iufbcmM":
            found[name] = np.asarray(value)
        elif hasattr(value, "columns"):
            found[name] = value
        elif texts := _texts(value):
            found[name] = texts
    return found


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays and tables inside structures and cells, under dotted names."""
    fields = value.dtype.names if isinstance(value, np.ndarray | np.void) else None
    if isinstance(value, Mapping):
        if "values" in value and _texts(value.get("label")):  # One of Simulink's logged signals.
            yield f"{name.rpartition('.')[0]}.{_texts(value['label'])[0]}".lstrip("."), value["values"]
            return
        for key, item in value.items():
            yield from _leaves(f"{name}.{key}" if name else key, item)
    elif fields and not value.dtype.hasobject:
        yield from _leaves(name, {field: value[field] for field in fields})
    elif fields or (isinstance(value, np.ndarray) and value.dtype == object and not _texts(value)):
        items = np.ravel(value, "F")
        for number, item in enumerate(items, 1):
            element = {field: item[field] for field in fields} if fields else item
            yield from _leaves(name if len(items) == 1 else f"{name}({number})", element)
    else:
        yield name, value


def _texts(value: Any) -> list[str]:
    """The strings of a character, string or cell array; none for anything else."""
    if isinstance(value, str):
        return [value.strip()] if value.strip() else []
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "UTO" or not value.nbytes:
        return []
    if value.dtype.kind != "O":
        return [str(item).strip() for item in value.ravel()]
    cells = [_texts(item) or ([""] if np.size(item) == 0 else []) for item in value.ravel()]
    return [texts[0] for texts in cells] if all(len(texts) == 1 for texts in cells) else []
