"""Matching the names of channels and columns as people type them."""

import collections
import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

from hvdc_jax.errors import listed, require


@functools.lru_cache(maxsize=2**15)
def fold(name: str) -> str:
    """A name without its letter case, spaces and underscores. Signs stay: Vdc+ is not Vdc-."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def storable(text: str) -> str:
    """Text without what HDF5 and UTF-8 cannot hold: NULs, and the stand-ins for bytes that were not decoded."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text.replace("\0", ""))


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """Names that all differ: an empty one becomes ch<position>, and repeats become name#1, name#2 ..."""
    given = [storable(name) or f"ch{position + 1}" for position, name in enumerate(names)]
    counts = collections.Counter(given)
    seen: collections.Counter[str] = collections.Counter()
    result = []
    for name in given:
        seen[name] += 1
        result.append(name if counts[name] == 1 else f"{name}#{seen[name]}")
    return tuple(result) if len(set(result)) == len(result) else distinct(result)


def qualified(names: Sequence[str], groups: Sequence[str]) -> list[str]:
    """The names, but with its group before each one that occurs in several groups."""
    counts = collections.Counter(name for name, _ in set(zip(names, groups, strict=True)))
    return [f"{group} {name}".strip() if counts[name] > 1 else name for name, group in zip(names, groups, strict=True)]


class NameIndex:
    """Finds a name exactly or, failing that, folded."""

    def __init__(self, names: Sequence[str]) -> None:
        self._by_fold = collections.defaultdict(list)
        for name in names:
            self._by_fold[fold(name)].append(name)

    def find(self, name: str) -> str | None:
        """The name as the index spells it, or None."""
        matches = self._by_fold.get(fold(name), [])
        if name in matches:
            return name
        require(len(matches) < 2, f"{name!r} could be any of {listed(map(repr, matches))}. Spell it exactly.")
        return matches[0] if matches else None
