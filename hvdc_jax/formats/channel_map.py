"""Which channels of a file to use, under what names, and how to scale them."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from hvdc_jax.data import units
from hvdc_jax.data.names import NameIndex, fold
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import InputError, require, unknown_name
from hvdc_jax.files import PathLike
from hvdc_jax.formats.text import tables

ChannelMapLike: TypeAlias = "ChannelMap | Mapping[str, Any] | PathLike | None"

_COLUMNS = {
    "channel": ("name", "to", "target", "new name", "rename"),
    "source": ("from", "file channel", "source channel", "old name"),
    "scale": ("factor", "gain", "multiplier"),
    "reverse": ("reversed", "invert", "inverted", "flip"),
    "unit": ("units",),
    "sign": ("polarity",),
}
_YES, _NO = ("yes", "y", "true", "1", "1.0", "x"), ("", "no", "n", "false", "0", "0.0")


@dataclasses.dataclass(frozen=True)
class Rule:
    """One row of a channel map.

    Attributes:
        channel: The name in the data set or model.
        source: The name in the file.
        scale: Multiplies the primary values; negative for a reversed sensor.
        unit: The unit of the result; empty for the file's own.
    """

    channel: str
    source: str
    scale: float = 1.0
    unit: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Pick:
    """A channel found in a recording: `values * factor` is in `unit`."""

    source: str
    values: np.ndarray
    factor: float
    unit: str


@dataclasses.dataclass(frozen=True)
class ChannelMap:
    """Rules that pick, rename, scale and reverse channels. Several for one channel are alternatives."""

    rules: tuple[Rule, ...] = ()

    @classmethod
    def of(cls, value: ChannelMapLike, encoding: str | None = None) -> "ChannelMap":
        """From None, a path, a map, `{channel: source}` or `{channel: {"source": ..., "scale": ...}}`."""
        if value is None or isinstance(value, ChannelMap):
            return value or cls()
        if not isinstance(value, Mapping):
            return cls.load(value, encoding)
        rows = [
            {"channel": channel, **(entry if isinstance(entry, Mapping) else {"source": entry})}
            for channel, entry in value.items()
        ]
        for key in {key for row in rows for key in row} - set(_COLUMNS):
            raise unknown_name("channel map setting", str(key), _COLUMNS)
        return cls(tuple(_rule(row, f"Channel map, {row['channel']!r}") for row in rows))

    @classmethod
    def load(cls, path: PathLike, encoding: str | None = None) -> "ChannelMap":
        """Reads a table with the column `channel`, and any of `source`, `scale`, `reverse` and `unit`."""
        table = tables.read_table(path, _COLUMNS, required=("channel",), encoding=encoding)
        scales = table.numbers("scale")
        rules = [
            _rule({**row, "scale": 1.0 if row.get("scale", "") in ("", "-") else scale}, f"{path}, row {line}")
            for line, row, scale in zip(table.lines, table.rows, scales, strict=True)
        ]
        seen = set()
        for line, rule in zip(table.lines, rules, strict=True):
            pair = (rule.channel, rule.source)
            require(pair not in seen, f"{path}, row {line}: {rule.source!r} is mapped twice. Keep one row.")
            seen.add(pair)
        return cls(tuple(rules))

    @property
    def channels(self) -> tuple[str, ...]:
        """The channels that it makes, in order."""
        return tuple(dict.fromkeys(rule.channel for rule in self.rules))

    def sources(self, channel: str) -> list[str]:
        """The names that a channel may have in a file."""
        return [rule.source for rule in self._rules_for(channel)]

    def pick(self, recording: Recording, channels: Sequence[str]) -> dict[str, Pick]:
        """Those of the channels that the recording has, in primary values."""
        index = NameIndex([*recording.channels, *recording.status])
        columns = {name: column for column, name in enumerate(recording.channels)}
        picks = {}
        for channel in channels:
            found = ((rule, index.find(rule.source)) for rule in self._rules_for(channel))
            rule, source = next((pair for pair in found if pair[1] is not None), (None, None))
            if rule is None or source is None:
                continue
            if source in columns:
                column = columns[source]
                ratio = 1.0 if recording.to_primary is None else float(recording.to_primary[column])
                found_as = Pick(source, recording.values[:, column], ratio, recording.units[column])
            else:
                found_as = Pick(source, recording.status[source], 1.0, "")
            picks[channel] = _apply(rule, found_as)
        # Folding must not make one channel of the file stand in for two, such as "Ia" and "ia".
        exact = {pick.source for channel, pick in picks.items() if pick.source in self.sources(channel)}
        return {
            channel: pick
            for channel, pick in picks.items()
            if pick.source in self.sources(channel) or pick.source not in exact or self.rules
        }

    def _rules_for(self, channel: str) -> list[Rule]:
        exact = [rule for rule in self.rules if rule.channel == channel]
        folded = exact or [rule for rule in self.rules if fold(rule.channel) == fold(channel)]
        return folded or [Rule(channel, channel)]


def _apply(rule: Rule, pick: Pick) -> Pick:
    """A rule's unit converts an unscaled channel, and names what a scale makes of one."""
    factor, size = pick.factor * rule.scale, abs(rule.scale)
    if rule.unit and units.are_compatible(pick.unit, rule.unit):
        conversion = units.conversion_factor(pick.unit, rule.unit)
        require(
            size == 1 or conversion == 1 or math.isclose(size, conversion),
            f"channel {pick.source!r} is in {pick.unit}, and it is unclear whether the channel map's scale of"
            f" {size:g} includes the change to {rule.unit}. Give the scale that yields {pick.unit}.",
        )
        factor *= conversion if size == 1 else 1
    return Pick(pick.source, pick.values, factor, rule.unit or pick.unit)


def _rule(row: Mapping[str, Any], place: str) -> Rule:
    channel, source = (str(row.get(name) or "").strip() for name in ("channel", "source"))
    require(channel or source, f"{place}: the channel has no name. Fill it in.")
    try:
        scale = float(row.get("scale", 1.0))
    except (TypeError, ValueError):
        raise InputError(f"{place}: the scale {row['scale']!r} is not a number.") from None
    require(math.isfinite(scale) and scale, f"{place}: the scale must be finite and not 0, but is {scale:g}.")
    reverse, sign = (fold(str(row.get(name) or "")) for name in ("reverse", "sign"))
    require(reverse in _YES + _NO, f"{place}: reverse must be yes or no, not {reverse!r}.")
    require(sign in ("", "+", "1", "+1", "-", "-1"), f"{place}: sign must be 1 or -1, not {sign!r}.")
    reversals = (scale < 0) + (reverse in _YES) + sign.startswith("-")
    require(reversals < 2, f"{place}: it is reversed twice. Keep one of a negative scale, reverse and sign.")
    unit = str(row.get("unit") or "").strip()
    return Rule(channel or source, source or channel, -abs(scale) if reversals else scale, unit)
