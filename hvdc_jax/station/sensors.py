"""The channels of a recording that may belong to the converter, each with what its name or a channel map claims."""

import dataclasses
import re

from hvdc_jax.data import units
from hvdc_jax.data.mmc_names import ARMS, CURRENTS
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import listed, require
from hvdc_jax.formats.channel_map import ChannelMap, Rule
from hvdc_jax.station.naming import AC, Kind, Meaning, meaning_of

CURRENT_KINDS = (Kind.ARM_CURRENT, Kind.AC_CURRENT, Kind.SOME_CURRENT)
_OUR_CHANNEL = re.compile(r"[iv][abc]|vdc|i[abc][pn]|v[abc][pn](\d+|_max|_min|_mean)", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Sensor:
    """One channel, or one sum that a channel map names.

    Attributes:
        name: In the file.
        meaning: What it is claimed to be.
        unit: Of its values, once its rules are applied. Empty if none is given.
        rules: The alternatives that read it.
    """

    name: str
    meaning: Meaning
    unit: str
    rules: tuple[Rule, ...]

    @property
    def base_unit(self) -> str:
        """The unit that it is surveyed in: A or V, unless its own cannot be converted."""
        base = "A" if self.meaning.kind in CURRENT_KINDS else "V"
        return base if not self.unit or units.are_compatible(self.unit, base) else self.unit

    @property
    def arm(self) -> int | None:
        """The index of a capacitor's arm. None for any other sensor."""
        kind, phase, place, _ = dataclasses.astuple(self.meaning)
        return 3 * place + phase if kind == Kind.CAPACITOR_VOLTAGE else None

    def as_channel(self, channel: str, scale: float = 1.0, unit: str = "") -> tuple[Rule, ...]:
        """The rules that make it this channel, scaled. The unit is for a sensor that has none."""
        return tuple(
            Rule(channel, rule.source, rule.scale * scale, rule.unit if self.unit else unit) for rule in self.rules
        )


def current_channel(place: int, phase: int) -> str:
    """The model's name for a current."""
    return CURRENTS[phase] if place == AC else f"i{ARMS[3 * place + phase]}"


def sensors_of(recording: Recording, given: ChannelMap) -> list[Sensor]:
    """Those that the channel map names, and then the others that are not plainly unrelated, in the file's order."""
    ours = [channel for channel in given.channels if _OUR_CHANNEL.fullmatch(channel)]
    picks = given.pick(recording, ours)
    lacking = [source for channel in ours if channel not in picks for source in given.sources(channel)]
    require(
        not lacking,
        f"{recording.source or 'The recording'}: it has no channel {listed(map(repr, lacking))}, which the channel map"
        f" names. It has {listed(recording.channels)}. Correct the map.",
    )
    file_units = dict(zip(recording.channels, recording.units, strict=True))
    mapped = []
    for channel, pick in picks.items():
        rules = tuple(
            _scalable(rule, file_units.get(pick.source, "")) for rule in given.rules if rule.channel == channel
        )
        mapped.append(Sensor(pick.source, meaning_of(channel), _stated(pick.unit), rules))
    taken_names, taken_meanings = {sensor.name for sensor in mapped}, {sensor.meaning for sensor in mapped}
    others = [
        Sensor(name, meaning_of(name, unit), _stated(unit), (Rule(name, name),))
        for name, unit in file_units.items()
        if name not in taken_names
    ]
    return mapped + [one for one in others if one.meaning not in taken_meanings and one.meaning.kind != Kind.UNRELATED]


def rules_for_other_channels(given: ChannelMap) -> tuple[Rule, ...]:
    """The rules that make no sensor, such as those of gate commands."""
    return tuple(rule for rule in given.rules if not _OUR_CHANNEL.fullmatch(rule.channel))


def _stated(unit: str) -> str:
    return "" if units.is_blank(unit) else unit


def _scalable(rule: Rule, file_unit: str) -> Rule:
    """Without a unit that only converts: beside a scale, it would name the result instead."""
    converts = abs(rule.scale) == 1 and units.are_compatible(file_unit, rule.unit)
    return dataclasses.replace(rule, unit="") if converts else rule
