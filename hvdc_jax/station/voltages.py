"""A survey's voltages: which channels they are, and whether they bear out the nameplate."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from hvdc_jax.data.mmc_names import ARMS, TERMINAL_VOLTAGES
from hvdc_jax.errors import listed, require
from hvdc_jax.formats.channel_map import Rule
from hvdc_jax.station.nameplate import Station
from hvdc_jax.station.naming import Kind
from hvdc_jax.station.outcome import Outcome
from hvdc_jax.station.sensors import Sensor
from hvdc_jax.station.survey import Survey, typical
from hvdc_jax.station.wiring import PhaseVoltages

_KILO = 1000.0
_AS_RATED = 0.85, 1.15  # Of a voltage over its rating.
_DC_POSSIBLE = 0.4, _AS_RATED[1]  # A pole may be measured against earth, and a link may run at reduced voltage.
_AUXILIARY = 0.05  # A DC voltage under this share of the rating is some other, such as a battery's.
_CAPACITOR_AS_RATED = 0.9, 1.15  # Bypassed spares raise the others' voltage.
_CAPACITOR_POSSIBLE = 0.75, 1.35
_MOST_UNBALANCE = 0.15  # The three AC voltages' sum over one of them.
_POLARITIES = np.array([[1, 1, 1], [-1, 1, 1], [1, -1, 1], [1, 1, -1]])


@dataclasses.dataclass(frozen=True, eq=False)
class AcVoltages(PhaseVoltages):
    """With their sensors, each one's sign, and the unit of those that state none."""

    sensors: tuple[Sensor, ...]
    signs: tuple[int, ...]
    units: tuple[str, ...]

    def outcome(self, phases: Sequence[int]) -> Outcome:
        """Given the phase of each, or none if they do not fit the currents."""
        if not phases:
            names = listed(repr(sensor.name) for sensor in self.sensors)
            cause = "they may be taken behind a transformer's phase shift, or ac_voltage or dc_voltage is wrong"
            note = f"The AC voltages {names} do not give the DC side's power, and are not used: {cause}."
            return Outcome(notes=(note,))
        outcome = Outcome()
        for sensor, sign, unit, phase in zip(self.sensors, self.signs, self.units, phases, strict=True):
            channel = TERMINAL_VOLTAGES[phase]
            parts = [f"measures {channel}"] * (sensor.meaning.phase not in (None, phase)) + ["is reversed"] * (sign < 0)
            mended = (f"{sensor.name!r} {' and '.join(parts)}",) * bool(parts)
            outcome += Outcome(sensor.as_channel(channel, sign, unit), mended)
        return outcome


def ac_voltages(survey: Survey, station: Station) -> tuple[AcVoltages | None, Outcome]:
    """The three that have the nameplate's level and sum to zero, or else a note on why there are none."""
    rated = station.ac_voltage * np.sqrt(2 / 3)
    named = survey.of_kind(Kind.PHASE_VOLTAGE)
    candidates = named or [c for c in survey.of_kind(Kind.SOME_VOLTAGE) if survey.alternates[:, c].mean() > 0.5]
    if not candidates:
        return None, Outcome()
    levels = {c: _level(survey.sensors[c], np.abs(survey.phasor[:, c]), rated) for c in candidates}
    columns = [column for column, (level, _) in levels.items() if _is_within(level, _AS_RATED)]
    if len(columns) != 3:
        readings = listed(f"{survey.sensors[c].name!r} {level:.3g}" for c, (level, _) in levels.items())
        note = (
            f"The AC voltages are not used: three must match ac_voltage, and over its phase voltage they read"
            f" {readings}. If they are the converter side's, from phase to earth, correct the station file."
        )
        return None, Outcome(notes=(note,))
    turns = np.exp(1j * np.angle(survey.phasor[:, columns]))
    sums = typical(np.abs(turns @ _POLARITIES.T))
    if not sums.min() < _MOST_UNBALANCE:
        note = f"The AC voltages {listed(survey.names(columns))} are not 120 degrees apart, and are not used."
        return None, Outcome(notes=(note,))
    signs, sensors = _POLARITIES[sums.argmin()], tuple(survey.sensors[column] for column in columns)
    volts = [_KILO if levels[column][1] == "kV" else 1 for column in columns]
    phasor = survey.phasor[:, columns] * signs * volts / (station.dc_voltage / 2)
    claims, units = tuple(sensor.meaning.phase for sensor in sensors), tuple(levels[c][1] for c in columns)
    return AcVoltages(phasor, claims, sensors, tuple(signs.tolist()), units), Outcome()


def dc_voltage(survey: Survey, station: Station) -> Outcome:
    """Maps the DC voltage that is nearest to the nameplate's, and refuses if none can be that converter's."""
    readings = [
        (*_level(survey.sensors[column], survey.dc[:, column], station.dc_voltage), survey.sensors[column])
        for column in survey.of_kind(Kind.DC_VOLTAGE)
        if survey.sensors[column].base_unit == "V" and np.isfinite(survey.dc[:, column]).any()
    ]
    readings = [reading for reading in readings if abs(reading[0]) > _AUXILIARY]
    if not readings:
        return Outcome()
    level, unit, sensor = min(readings, key=lambda reading: abs(abs(reading[0]) - 1))
    rated = station.dc_voltage
    reads = f"{sensor.name!r} reads {abs(level) * rated:.4g} V, and dc_voltage is {rated:.4g} V"
    require(
        _is_within(abs(level), _DC_POSSIBLE),
        f"{reads}. Correct the station file, where it is from pole to pole, or give Vdc's scale in a channel map.",
    )
    if not _is_within(abs(level), _AS_RATED):
        return Outcome(notes=(f"{reads}. Unless it is one pole's, or the link ran reduced, correct the station file.",))
    return Outcome(
        sensor.as_channel("Vdc", float(np.sign(level)), unit), (f"{sensor.name!r} is reversed",) * (level < 0)
    )


def capacitor_voltages(survey: Survey, sensors: Sequence[Sensor], station: Station) -> Outcome:
    """Maps all capacitors among the sensors, and checks their count and their voltage against the nameplate."""
    capacitors = [sensor for sensor in sensors if sensor.meaning.kind == Kind.CAPACITOR_VOLTAGE]
    if not capacitors:
        return Outcome()
    require(
        len({sensor.meaning for sensor in capacitors}) == len(capacitors),
        f"Several of the capacitor voltages {listed(repr(sensor.name) for sensor in capacitors)} seem to be one"
        " sub-module's. Name them in a channel map (--channel_map).",
    )
    numbers = [sensor.meaning.member for sensor in capacitors if isinstance(sensor.meaning.member, int)]
    shift = int(0 in numbers)
    highest = max(numbers, default=0) + shift
    require(
        highest <= station.submodules,
        f"The recordings have capacitor voltages up to sub-module {highest}, and the station has {station.submodules}"
        " an arm. Correct submodules in the station file.",
    )
    notes = ["The recordings number the sub-modules from 0, and verdicts from 1."] * shift
    unit, rated = "", station.dc_voltage / station.submodules
    if columns := [c for c in survey.of_kind(Kind.CAPACITOR_VOLTAGE) if survey.sensors[c].base_unit == "V"]:
        level, unit = _level(survey.sensors[columns[0]], np.abs(survey.dc[:, columns]).ravel(), rated)
        reads = (
            f"The capacitors stand at {level * rated:.4g} V, and dc_voltage over {station.submodules} submodules is"
            f" {rated:.4g} V."
        )
        require(
            _is_within(level, _CAPACITOR_POSSIBLE),
            f"{reads} Correct submodules or dc_voltage in the station file, or give their scale in a channel map.",
        )
        notes += [reads] * (not _is_within(level, _CAPACITOR_AS_RATED))
    rules = [rule for sensor in capacitors for rule in sensor.as_channel(_capacitor_channel(sensor, shift), unit=unit)]
    return Outcome(tuple(rule for rule in rules if rule != Rule(rule.source, rule.source)), notes=tuple(notes))


def _capacitor_channel(sensor: Sensor, shift: int) -> str:
    member = sensor.meaning.member
    return f"v{ARMS[sensor.arm or 0]}{member + shift if isinstance(member, int) else f'_{member}'}"


def _level(sensor: Sensor, values: np.ndarray, rated: float) -> tuple[float, str]:
    """The typical value over the rating, and V or kV, whichever comes nearer, for a sensor that states no unit."""
    level = float(typical(values)) / rated
    return (level * _KILO, "kV") if not sensor.unit and abs(level) < _KILO**-0.5 else (level, "V")


def _is_within(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] <= value <= limits[1]
