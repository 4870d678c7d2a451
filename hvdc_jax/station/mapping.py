"""The channel map that healthy recordings call for, with what was mended and what they cannot show."""

from collections.abc import Iterable, Sequence

import numpy as np

from hvdc_jax.data import mmc_ratings
from hvdc_jax.data.mmc_names import CURRENTS
from hvdc_jax.data.names import NameIndex
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import listed, require, unknown_name
from hvdc_jax.formats.channel_map import ChannelMap, Rule
from hvdc_jax.station import voltages
from hvdc_jax.station.currents import Currents, currents_of
from hvdc_jax.station.nameplate import Station
from hvdc_jax.station.naming import AC, LOWER, UPPER, Kind
from hvdc_jax.station.outcome import Outcome
from hvdc_jax.station.sensors import Sensor, current_channel, rules_for_other_channels, sensors_of
from hvdc_jax.station.survey import Survey
from hvdc_jax.station.wiring import Wiring, changes, work_out

_DC_SIGNS = {"inverter": 1, "rectifier": -1}
_POWER_FACTOR = 0.7, 1.25  # Below the first it is noted. The second allows for a tap changer and the sensors' offsets.
_BY_NAMES, _BY_ORDER = "most of the names", "the order of the channels alone"
_UNITS = {1.0: "A", 1000.0: "kA", 0.001: "mA"}


def propose_map(
    station: Station, recordings: Iterable[Recording], given: ChannelMap, operation: str | None = None
) -> Outcome:
    """Works out the wiring, and checks the nameplate. The first recording's channels are the ones considered."""
    if operation is not None and operation not in _DC_SIGNS:
        raise unknown_name("operation", str(operation), _DC_SIGNS)
    sensors: list[Sensor] = []
    parts = []
    for recording in recordings:
        sensors = sensors or sensors_of(recording, given)
        require(sensors, f"{recording.source}: no channel is a current. Name the arm currents in a channel map.")
        parts.append(Survey.of(recording, sensors, station.frequency))
        del recording  # Before the next is read.
    currents = currents_of(Survey.joined(parts), station.rated_arm_current)
    ac, why_no_ac = voltages.ac_voltages(currents.survey, station)
    wiring, others = work_out(currents, ac, _DC_SIGNS.get(operation or "", 0))
    return (
        _mapped(wiring, currents)
        + _without_ac_currents(wiring, currents)
        + _current_ratio(wiring, currents, station)
        + (ac.outcome(wiring.voltage_phases) if ac else why_no_ac)
        + voltages.dc_voltage(currents.survey, station)
        + voltages.capacitor_voltages(currents.survey, sensors, station)
        + Outcome(rules_for_other_channels(given), cannot_tell=tuple(_open_questions(wiring, others, currents)))
    )


def _mapped(wiring: Wiring, currents: Currents) -> Outcome:
    rules: list[Rule] = []
    for index in np.argsort([CURRENTS.index(channel) for channel in wiring.channels]):
        sensor, amperes = currents.sensors[index], currents.amperes[index]
        scale = wiring.sign[index] / wiring.ratio[index] * (amperes if sensor.unit else 1)
        rules += sensor.as_channel(wiring.channels[index], float(f"{scale:.4g}"), _UNITS[amperes])
    guessed = {_UNITS[amperes] for one, amperes in zip(currents.sensors, currents.amperes, strict=True) if not one.unit}
    notes = [f"Currents that state no unit are in {' and '.join(sorted(guessed))}, by the rating."] * bool(guessed)
    notes += ["The phase order is A-C-B. That needs no mending, and verdicts keep these phase names."] * wiring.is_acb
    notes += [
        "The capacitor voltages follow another phase's currents, and are not used for the wiring. Unless they are"
        " logged late, they or the currents are named for the wrong phases: correct that in a channel map."
    ] * (not wiring.capacitors_fit)
    return Outcome(tuple(rules), tuple(changes(wiring, currents)), tuple(notes))


def _without_ac_currents(wiring: Wiring, currents: Currents) -> Outcome:
    """AC currents that do not fit the arms must not be picked up by their names, so the arms' differences stand in."""
    named = currents.survey.of_kind(Kind.AC_CURRENT)
    if AC in wiring.place or not named:
        return Outcome()
    note = (
        f"The AC currents {listed(currents.survey.names(named))} are not used: three must be in phase with the arms."
        " They may be taken behind a transformer."
    )
    index = NameIndex([sensor.name for sensor in currents.survey.sensors])
    if not all(map(index.find, CURRENTS[:3])):
        return Outcome(notes=(note,))
    arms = {rule.channel: rule for rule in reversed(_mapped(wiring, currents).rules)}
    rules = []
    for phase in range(3):
        upper, lower = (arms[current_channel(place, phase)] for place in (UPPER, LOWER))
        source = f"{upper.scale:g}*({upper.source}) - {lower.scale:g}*({lower.source})"
        rules.append(Rule(current_channel(AC, phase), source, unit=upper.unit))
    return Outcome(tuple(rules), notes=(note,))


def _current_ratio(wiring: Wiring, currents: Currents, station: Station) -> Outcome:
    """Power balance makes a leg's DC current m cos(phi) / 4 of the AC current's peak, for the modulation index m."""
    arms = wiring.arm_values(currents.phasor)
    peak = np.abs(arms[:, UPPER] - arms[:, LOWER]).mean(axis=1)
    dc = np.abs(wiring.arm_values(currents.dc).mean(axis=(1, 2)))
    index = mmc_ratings.modulation_index(station.dc_voltage, station.ac_voltage)
    factor = float(np.quantile(4 * dc / (index * peak), 0.75))
    finding = f"By ac_voltage and dc_voltage, the ratio of DC to AC current means a power factor of {factor:.2f}"
    require(
        factor <= _POWER_FACTOR[1],
        f"{finding}. Correct the station file: ac_voltage is from line to line on the converter side, and dc_voltage"
        " from pole to pole.",
    )
    is_low = factor < _POWER_FACTOR[0] and not wiring.voltage_phases
    return Outcome(notes=(f"{finding}. If it was higher, correct those two.",) * is_low)


def _open_questions(wiring: Wiring, others: Sequence[Wiring], currents: Currents) -> Iterable[str]:
    """What rests on names and conventions, since other wirings would give the same recordings."""
    meanings, arms = [sensor.meaning for sensor in currents.sensors], wiring.arms
    first = currents.sensors[arms[0]].name
    if any((one.sign != wiring.sign)[arms].all() for one in others):
        yield (
            "Whether all arm sensors are reversed, which would turn T1 into T2. Most are taken to count from the + pole"
            " to the - pole. Capacitor voltages or --operation settle it."
        )
    is_named = any(meaning.phase is not None for meaning in meanings)
    same_phases = [one for one in others if not is_named or (one.phase == wiring.phase).all()]
    if any((one.place != wiring.place)[arms].all() for one in same_phases):
        basis = "AC currents that count outwards" if AC in wiring.place else _BY_ORDER
        basis = _BY_NAMES if any(meanings[arm].place is not None for arm in arms) else basis
        yield (
            f"Whether upper and lower are swapped in all phases, which would name the other arm of a leg. That"
            f" {first!r} is an upper arm rests on {basis}. Capacitor voltages settle it, and so do AC voltages under"
            " active power."
        )
    if any((one.phase != wiring.phase).any() for one in others):
        basis = _BY_NAMES if is_named else _BY_ORDER
        yield f"Which phase is which. That {first!r} is in phase a rests on {basis}. In doubt, the order is A-B-C."
    if any(0 < (one.sign != wiring.sign)[arms].sum() < len(arms) for one in others):
        yield "Whether a leg's two arms are both swapped and reversed. Recordings with more active power settle it."
    yield "A wrong ratio that all current sensors share, while it keeps the currents within the rating."
