"""MATLAB's values as mat-io gives them. Each function gives nothing for a value of another kind."""

from collections.abc import Mapping

import numpy as np

Fields = Mapping[str, object]


def items_of(value: object) -> list[object]:
    """The elements of a cell, structure or object array."""
    if not isinstance(value, np.ndarray) or not value.dtype.hasobject:
        return []
    names = value.dtype.names
    return [{name: item[name] for name in names} if names else item for item in np.ravel(value, "F")]


def fields_of(value: object) -> Fields:
    """Of one structure or object. A class that saves itself puts its own under "any"."""
    value = getattr(value, "properties", value)
    if len(items := items_of(value)) == 1:
        return fields_of(items[0])
    return {**value, **fields_of(value.get("any"))} if isinstance(value, Mapping) else {}


def numbers_of(value: object) -> np.ndarray:
    """A numeric array as it is."""
    return np.asarray(value) if isinstance(value, np.ndarray) and value.dtype.kind in "iufbc" else np.empty(0)


def text_of(fields: Fields, key: str) -> str:
    """One field as a string."""
    return " ".join(texts_of(fields.get(key)))


def texts_of(value: object) -> list[str]:
    """The strings of a character, string or cell array."""
    if isinstance(value, str):
        return [value.strip()] if value.strip() else []
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "UTO" or not value.nbytes:
        return []
    if value.dtype.kind != "O":
        return [str(item).strip() for item in value.ravel()]
    cells = [
        texts_of(item) or ([""] if isinstance(item, np.ndarray) and not item.size else []) for item in value.ravel()
    ]
    return [texts[0] for texts in cells] if all(len(texts) == 1 for texts in cells) else []
