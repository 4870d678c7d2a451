"""What a column's heading says: its name, its unit, and whether it is time."""

import collections
import functools
import re
from collections.abc import Sequence

from hvdc_jax.data import units
from hvdc_jax.data.names import fold

TIME_NAMES = {"time", "times", "timestamp", "datetime", "seconds", "tout", "domain", "simtime"}
TIME_NAMES |= {"elapsedtime", "relativetime", "zeit", "temps", "tiempo", "tempo", "время", "时间", "時間"}
MAYBE_TIME_NAMES = {"t", "x", "x-axis", "xvalue", "second"}  # Also phase T, and the first axis of an accelerometer.
INDEX_NAMES = {"index", "idx", "sample", "samples", "sequence", "n", "no", "no.", "nr", "#", "unnamed:0"}
_NOT_SECONDS = re.compile(r"h|hrs?|hours?|d|days?|cyc|cycles?|periods?|pu|deg|degrees?|div|ticks?", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W\d_]+")
_PHASES_OR_UNITS = ("A", "S", "V", "W")


def is_time_name(heading: str) -> bool:
    """Whether a heading may be that of the time column."""
    name = fold(split_heading(heading)[0])
    return name in TIME_NAMES or name in MAYBE_TIME_NAMES


def mentions_time(name: str) -> bool:
    """Whether a name has a word for time in it, as in `Time.1`, `Ia time` or `t2`."""
    return bool(re.fullmatch(r"t([\d_.].*)?", name)) or any(word.lower() in TIME_NAMES for word in _WORD.findall(name))


def time_unit_in(name: str) -> str:
    """A fraction of a second among a name's words, as in `Tid/us` and `TimeMs`, or a lone `s`. `I_s` is a current."""
    words = (word for word in _WORD.findall(name) if units.are_compatible(word, "s"))
    return (
        name if name in ("s", "sec") else next((word for word in words if units.conversion_factor(word, "s") < 1), "")
    )


def names_and_units(headings: Sequence[str], stated_units: Sequence[str]) -> tuple[list[str], list[str]]:
    """Each column's name and unit. A unit that the file states apart from the heading comes first."""
    stems = collections.Counter(re.split(r"\s*[(\[]", heading)[0] for heading in headings)
    repeats = collections.Counter(headings)
    names, column_units = [], []
    for heading, stated in zip(headings, stated_units, strict=True):
        name, unit = split_heading(heading)
        # In I(A), I(B), I(C) the brackets hold phases.
        if unit.upper() in _PHASES_OR_UNITS and stems[name] > repeats[heading] and not is_time_name(name):
            name, unit = heading, ""
        unit = unit if units.is_blank(stated) else stated
        names.append(name)
        column_units.append("" if units.is_blank(unit) else unit)
    return names, column_units


@functools.lru_cache(maxsize=1024)
def split_heading(heading: str) -> tuple[str, str]:
    """Name and unit. Time also comes as time_ms or t/s; for a channel, I_A could be a phase."""
    match = re.fullmatch(r"(.+?)(?: in |\s*[_/ ,]\s*|\s*[(\[])([^\W\d_]+)[)\]]?", heading)
    if match and fold(match[1]) in TIME_NAMES | {"t"} and units.are_compatible(match[2], "s"):
        return match[1], match[2]
    name, _, unit = heading.rpartition(" in ")  # As PowerFactory heads its columns.
    if name and units.is_known(unit):
        return name, unit
    name, unit = units.split_unit(heading)
    if (
        match
        and not unit
        and fold(match[1]) in TIME_NAMES
        and (heading[-1] in ")]" or _NOT_SECONDS.fullmatch(match[2]))
    ):
        return match[1], match[2]  # An unknown unit of time must be refused, not taken for seconds.
    return name, unit
