"""The one error that a user's mistake raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file or setting, the cause and the remedy."""


def require(condition: object, message: str) -> None:
    """Raises `InputError(message)` unless the condition holds."""
    if not condition:
        raise InputError(message)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name: it offers the nearest one, or else all of them."""
    known = list(known)
    nearest = difflib.get_close_matches(name, known, n=1)
    remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(known)}."
    return InputError(f"Unknown {kind} {name!r}. {remedy}")


def listed(items: Iterable[object], most: int = 6) -> str:
    """Items for a message, cut short where there are many."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
