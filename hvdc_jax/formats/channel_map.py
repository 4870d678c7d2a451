"""Which channels of a file to use, under what names, and how to scale them."""

import csv
import dataclasses
import functools
import logging
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from hvdc_jax.data import units
from hvdc_jax.data.names import NameIndex, fold
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import InputError, require, unknown_name
from hvdc_jax.files import PathLike, check_output, staged
from hvdc_jax.formats.sums import Terms, parse_sum
from hvdc_jax.formats.text import numerals, tables

Settings: TypeAlias = Mapping[str, str | float]  # One row of a map, by column.
_SAVED_HEADER = "channel,source,scale,reverse,unit".encode("utf-8-sig")
ChannelMapLike: TypeAlias = "ChannelMap | Mapping[str, str | Settings] | PathLike | None"

_COLUMNS = {
    "channel": ("name", "to", "target", "new name", "rename"),
    "source": ("from", "file channel", "source channel", "old name"),
    "scale": ("factor", "gain", "multiplier", "ratio"),
    "reverse": ("reversed", "invert", "inverted", "flip"),
    "unit": ("units",),
    "sign": ("polarity",),
}
_YES, _NO = ("yes", "y", "true", "1", "1.0", "x"), ("", "no", "n", "false", "0", "0.0")
# Text that a spreadsheet would take for a formula, a number or a date. An apostrophe before it keeps it text.
_NOT_TEXT = re.compile(r"'*(?:[-+=@].*|[\d\s.,:/-]+)", re.DOTALL)
_logger = logging.getLogger("hvdc_jax")


@dataclasses.dataclass(frozen=True)
class Rule:
    """One row of a channel map.

    Attributes:
        channel: The name in the data set or model.
        source: The name in the file, or a weighted sum of such names: `iap - ian`, `0.5*Ia + Icirc`.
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
        if isinstance(value, str | os.PathLike):
            return cls.load(value, encoding)
        require(isinstance(value, Mapping), f"A channel map is a path or a dict, not {type(value).__name__}.")
        rows: list[Settings] = [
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
        _account_for_other_columns(table)
        rows = [{name: _unguarded(text) for name, text in row.items()} for row in table.rows]
        scales = table.numbers("scale")
        rules = [
            _rule({**row, "scale": 1.0 if row.get("scale", "") in ("", "-") else scale}, f"{path}, row {line}")
            for line, row, scale in zip(table.lines, rows, scales, strict=True)
        ]
        seen = set()
        for line, rule in zip(table.lines, rules, strict=True):
            pair = (rule.channel, rule.source)
            require(pair not in seen, f"{path}, row {line}: {rule.source!r} is mapped twice. Keep one row.")
            seen.add(pair)
        return cls(tuple(rules))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Writes a CSV file that `load` reads back, and that a spreadsheet opens with all names as text."""
        require(self.rules, "The channel map has no rules, so there is nothing to save.")
        check_output(path, overwrite, "channel map", lambda file: file.read_bytes().startswith(_SAVED_HEADER))
        with staged(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["channel", "source", "scale", "reverse", "unit"])
            for rule in self.rules:
                channel, source, unit = map(_guarded, (rule.channel, rule.source, rule.unit))
                writer.writerow([channel, source, abs(float(rule.scale)), "yes" if rule.scale < 0 else "no", unit])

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
        picks = {}
        for channel in channels:
            for rule in self._rules_for(channel):
                if terms := _terms(rule, index):
                    picks[channel] = _apply(rule, _sum(recording, terms, rule.source))
                    break
        # Folding must not make one channel of the file stand in for two, such as "Ia" and "ia".
        exact = {pick.source for channel, pick in picks.items() if pick.source in self.sources(channel)}
        return {
            channel: pick
            for channel, pick in picks.items()
            if pick.source in self.sources(channel) or pick.source not in exact or self.rules
        }

    def _rules_for(self, channel: str) -> list[Rule]:
        folded = self._by_fold.get(fold(channel), [])
        return [rule for rule in folded if rule.channel == channel] or folded or [Rule(channel, channel)]

    @functools.cached_property
    def _by_fold(self) -> dict[str, list[Rule]]:
        rules: dict[str, list[Rule]] = {}
        for rule in self.rules:
            rules.setdefault(fold(rule.channel), []).append(rule)
        return rules


def _terms(rule: Rule, index: NameIndex) -> Terms | None:
    if name := index.find(rule.source):
        return [(1.0, name)]
    # A model's channel "Ia-Ib" is a name. Only a source that someone wrote is a sum.
    return None if rule.source == rule.channel else parse_sum(rule.source, index.find)


def _sum(recording: Recording, terms: Terms, source: str) -> Pick:
    """In the unit of the first term that has one."""
    picks = [_channel(recording, name, weight) for weight, name in terms]
    if len(picks) == 1:
        return picks[0]
    unit = next((pick.unit for pick in picks if not units.is_blank(pick.unit)), "")
    try:
        factors = np.array([pick.factor * units.conversion_factor(pick.unit, unit) for pick in picks])
    except InputError as error:
        raise InputError(f"the channels in {source!r} cannot be added: {error}. Correct the channel map.") from None
    with np.errstate(over="ignore", invalid="ignore"):  # What overflows is reported where it is used.
        return Pick(source, (np.column_stack([pick.values for pick in picks]) * factors).sum(axis=1), 1.0, unit)


def _channel(recording: Recording, name: str, weight: float) -> Pick:
    if name in recording.status:
        return Pick(name, recording.status[name], weight, "")
    column = recording.columns[name]
    ratio = 1.0 if recording.to_primary is None else float(recording.to_primary[column])
    return Pick(name, recording.values[:, column], weight * ratio, recording.units[column])


def _apply(rule: Rule, pick: Pick) -> Pick:
    """A rule's unit converts an unscaled channel, and names what a scale makes of one."""
    factor = pick.factor * rule.scale
    if abs(rule.scale) == 1 and units.are_compatible(pick.unit, rule.unit):
        factor *= units.conversion_factor(pick.unit, rule.unit)
    return Pick(pick.source, pick.values, factor, rule.unit or pick.unit)


def _account_for_other_columns(table: tables.Table) -> None:
    """Numbers or yes and no under an unknown heading were meant to have an effect. Other text is a remark."""
    row_numbers = [str(number) for number in range(1, len(table.rows) + 1)]
    for column in [name for name in table.rows[0] if name not in _COLUMNS]:
        cells = [row[column] for row in table.rows if not numerals.is_missing(row[column])]
        is_setting = all(fold(cell) in _YES + _NO or re.fullmatch(r"[-+\d.,:/ eE]+", cell) for cell in cells)
        require(
            not cells or not is_setting or cells == row_numbers,
            f"{table.path}: the column {column!r} would have no effect. Remove it, or name it one of"
            f" {', '.join(_COLUMNS)}.",
        )
        if cells:
            _logger.warning("%s: the column %r has no effect.", table.path, column)


def _guarded(text: str) -> str:
    return f"'{text}" if _NOT_TEXT.fullmatch(text) else text


def _unguarded(text: str) -> str:
    return text.removeprefix("'") if _NOT_TEXT.fullmatch(text) else text


def _rule(row: Settings, place: str) -> Rule:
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
