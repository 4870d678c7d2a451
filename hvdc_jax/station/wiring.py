"""Which current each sensor measures, which way round and at what ratio.

Every assignment that the fundamentals allow is tried. The DC parts rule out all but 24, which are the converter's
symmetries: its phases in any order, upper for lower, and every sign reversed. Capacitor voltages and the direction of
power rule out more. Of the rest, the one with the fewest mistakes against the channels' names is taken, and only if no
other comes close.
"""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from hvdc_jax.data.mmc_names import ARMS
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.station.currents import MOST_LOAD, Currents, require_load
from hvdc_jax.station.naming import AC, LOWER, UPPER, Kind
from hvdc_jax.station.ratios import sensor_ratios
from hvdc_jax.station.sensors import current_channel
from hvdc_jax.station.survey import typical

_DC_SLACK = 0.05  # Per unit. Sensors' offsets can make a wrong assignment fit the DC parts better by less than this.
_MOST_DC_MISFIT = 0.25  # Per unit.
_LEAST_CHARGING = 0.5  # Below this, an arm's capacitors follow no current: they are too noisy, or logged too slowly.
_CHARGING_SLACK = 0.85  # Of the best. The nearest wrong current reaches about 0.6.
_CLOSE_FIT, _LOOSE_FIT = 0.1, 0.3  # Of the apparent power. Voltages 60 degrees off give 0.5 at a power factor of 1.

# Mistakes are counted in sensors, so an exchange is two.
_MARGIN = 2
_FEW_MISTAKES = 4
_ORDER_COST = 2  # Of phase order A-C-B.
_VOLTAGE_COST = 9 + _MARGIN  # Of AC voltages that do not fit, even with two exchanged. They outvote all the currents.


@dataclasses.dataclass(frozen=True, eq=False)
class Wiring:
    """What each current's sensor measures.

    Attributes:
        place: [current] UPPER, LOWER or AC.
        phase: [current] 0 to 2, for a to c.
        sign: [current] -1 where the sensor is reversed.
        ratio: [current] what it reads over what flows. It is exactly 1 within the tolerance, and NaN if unknown.
        is_acb: Whether phase c comes before b.
        voltage_phases: The phase of each AC voltage. Empty if there are none, or they do not fit.
        capacitors_fit: False if the capacitor voltages were set aside.
        mistakes: Pairs of a sensor's index and the way in which it differs from its name.
    """

    place: np.ndarray
    phase: np.ndarray
    sign: np.ndarray
    ratio: np.ndarray
    is_acb: bool
    voltage_phases: tuple[int, ...] = ()
    capacitors_fit: bool = True
    mistakes: frozenset[tuple[int, str]] = frozenset()

    @property
    def channels(self) -> list[str]:
        """The model's name for each current."""
        return [current_channel(place, phase) for place, phase in zip(self.place, self.phase, strict=True)]

    @property
    def cost(self) -> int:
        """How unlikely it is, in mistakes."""
        return len(self.mistakes) + _ORDER_COST * self.is_acb

    @property
    def voltage_cost(self) -> int:
        """The part of the cost that is the AC voltages'."""
        return sum(way == "voltage" for _, way in self.mistakes)

    def rivals(self, best: "Wiring") -> bool:
        """Whether it has other mistakes, and hardly more. A sensor in the wrong place and phase may count once."""

        def costs(wiring: Wiring) -> np.ndarray:
            twice = sum(way == "place" and (index, "phase") in wiring.mistakes for index, way in wiring.mistakes)
            return np.array([wiring.cost, wiring.cost - twice])

        is_other = (self.mistakes, self.is_acb) != (best.mistakes, best.is_acb)
        return is_other and bool((costs(self) < costs(best) + _MARGIN).any())

    @property
    def arms(self) -> np.ndarray:
        """[arm] the index of its current."""
        return np.argsort(3 * self.place + self.phase)[: len(ARMS)]

    def arm_values(self, values: np.ndarray) -> np.ndarray:
        """[window, current] values as [window, upper or lower, phase], mended."""
        return (values * self.sign / np.nan_to_num(self.ratio, nan=1))[:, self.arms].reshape(-1, 2, 3)


@dataclasses.dataclass(frozen=True, eq=False)
class PhaseVoltages:
    """The three AC voltages, with the polarity of a phase against earth.

    Attributes:
        phasor: [window, voltage] complex peak values, over half the DC voltage.
        claims: The phase that each one's name gives, or None.
    """

    phasor: np.ndarray
    claims: tuple[int | None, ...]


def work_out(currents: Currents, voltages: PhaseVoltages | None, dc_sign: int = 0) -> tuple[Wiring, list[Wiring]]:
    """The wiring, and the others that nothing but names and conventions speak against.

    `dc_sign` is 1 if the converter is known to invert, and -1 if it is known to rectify.
    """
    by_names = sorted((_judged(one, currents, voltages) for one in _with_one_dc_part(currents)), key=_preference)
    ranked = _following_capacitors(currents, by_names)
    # Capacitor voltages that lag by a sixth of a cycle follow the next phase's currents. That is likelier than that
    # currents which fit their names are all misnamed alike.
    is_named = all(sensor.meaning.phase is not None for sensor in currents.sensors)
    if is_named and by_names[0].cost <= _FEW_MISTAKES and (ranked[0].phase != by_names[0].phase).all():
        ranked = [dataclasses.replace(one, capacitors_fit=False) for one in by_names]
    if dc_sign:
        ranked = [one for one in ranked if dc_sign * np.median(one.arm_values(currents.dc)) > -_DC_SLACK / 2]
        require(
            ranked,
            f"The capacitor voltages show that the converter {'rectifies' if dc_sign > 0 else 'inverts'}."
            " Correct --operation, or leave it out.",
        )
    best = ranked[0]
    _require_ratios(best, currents)
    rival = next((one for one in ranked if one.rivals(best)), None)
    if rival and best.cost > best.voltage_cost:
        raise InputError(
            f"The wiring cannot be worked out. Either {_summary(best, currents)}; or {_summary(rival, currents)}."
            " Check those sensors, and put what you find in a channel map (--channel_map). Capacitor voltages in the"
            " recordings would settle it, and so may AC voltages, --operation, or more active power."
        )
    return best, [one for one in ranked[1:] if one.voltage_cost <= best.voltage_cost]


def _preference(wiring: Wiring) -> tuple[int, list[tuple[int, int]]]:
    """Where names are silent, the file's first arm current is taken for the upper arm of phase a."""
    return wiring.cost, [pair for pair in zip(wiring.place, wiring.phase, strict=True) if pair[0] != AC]


def _with_one_dc_part(currents: Currents) -> Iterator[Wiring]:
    """The assignments in which the arms share one DC part, and the AC currents have none."""
    axis, count = currents.step % 3, len(currents.step) // 3
    places = np.zeros((len(list(itertools.permutations(range(count)))) ** 3, len(axis)), int)
    places[:, np.argsort(axis, kind="stable")] = np.reshape(
        list(itertools.product(itertools.permutations(range(count)), repeat=3)), places.shape
    )
    # Steps 0, 2 and 4 are three phases. A lower arm's fundamental opposes that of its phase.
    signs = np.where((currents.step % 2 == 0) == (places != LOWER), 1, -1)
    # Taken over its own fundamental, a sensor's DC part does not depend on its ratio.
    peaks = np.abs(currents.phasor)
    load = np.minimum(np.quantile(peaks, 0.4, axis=1, method="higher", keepdims=True), MOST_LOAD)
    parts = signs[:, None] * (currents.dc / peaks * load)  # [assignment, window, current]
    is_arm = np.broadcast_to((places != AC)[:, None], parts.shape)
    spread = parts.max(axis=2, where=is_arm, initial=-np.inf) - parts.min(axis=2, where=is_arm, initial=np.inf)
    misfit = np.median(np.maximum(spread, np.abs(parts).max(axis=2, where=~is_arm, initial=0)), axis=1)
    shares = zip(currents.survey.names(currents.columns), typical(currents.dc / peaks), strict=True)
    require(
        misfit.min() < _MOST_DC_MISFIT,
        "No wiring gives the six arms one DC part. Over each fundamental's peak, it is"
        f" {listed((f'{name} {share:.2f}' for name, share in shares), 9)}. A sensor may have a large offset or pass no"
        " DC, a channel may be no arm's current, or the converter has a fault. Check the sensors and the recordings.",
    )
    fits = misfit <= misfit.min() + _DC_SLACK
    for place, sign in zip(places[fits], signs[fits], strict=True):
        ratio = sensor_ratios(currents, place, sign)
        for polarity, phases in itertools.product((1, -1), itertools.permutations(range(3))):
            # Axis 1 holds step 4, which lags step 0 by 120 degrees.
            yield Wiring(place, np.array(phases)[axis], polarity * sign, ratio, (phases[1] - phases[0]) % 3 == 2)


def _require_ratios(wiring: Wiring, currents: Currents) -> None:
    is_open = np.isnan(wiring.ratio)
    names = [listed(currents.survey.names(currents.columns[which]), 9) for which in (~is_open, is_open)]
    require(
        not is_open.any(),
        f"The sensors' ratios disagree, and no majority tells which are right: {names[0]} read unlike {names[1]}."
        " Give the true scales in a channel map (--channel_map).",
    )
    rms = np.hypot(wiring.arm_values(currents.dc), np.abs(wiring.arm_values(currents.phasor)) / np.sqrt(2))
    require_load(float(np.quantile(np.median(rms, axis=(1, 2)), 0.75)))


def _following_capacitors(currents: Currents, wirings: list[Wiring]) -> list[Wiring]:
    """Those in which each arm's current charges that arm's capacitors."""
    charging = typical(currents.survey.charging[:, :, currents.columns])  # [arm, current]
    scores = np.array([(charging * one.sign)[range(len(ARMS)), one.arms] for one in wirings])
    best = scores.max(axis=0)
    fits = (scores >= _CHARGING_SLACK * best)[:, best > _LEAST_CHARGING].all(axis=1)
    names = currents.survey.names(currents.survey.of_kind(Kind.CAPACITOR_VOLTAGE))
    require(
        fits.any(),
        "No wiring lets every arm's current charge that arm's capacitors, so some capacitor voltages are named for the"
        f" wrong arm. Check {listed(names)}, and correct them in a channel map (--channel_map).",
    )
    return list(itertools.compress(wirings, fits))


def _judged(wiring: Wiring, currents: Currents, voltages: PhaseVoltages | None) -> Wiring:
    """With its mistakes, and the phases of the AC voltages."""
    mistakes = set()
    for index, meaning in enumerate(sensor.meaning for sensor in currents.sensors):
        places = (UPPER, LOWER) if meaning.kind == Kind.ARM_CURRENT else (UPPER, LOWER, AC)
        is_placed = wiring.place[index] in places and meaning.place in (None, wiring.place[index])
        ways = {
            "place": not is_placed,
            "phase": meaning.phase not in (None, wiring.phase[index]),
            "sign": wiring.sign[index] < 0,
            "ratio": wiring.ratio[index] != 1,
        }
        mistakes |= {(index, way) for way, is_wrong in ways.items() if is_wrong}
    cost, phases = _voltage_fit(wiring, currents, voltages) if voltages else (0, ())
    mistakes |= {(index, "voltage") for index in range(cost)}
    return dataclasses.replace(wiring, voltage_phases=phases, mistakes=frozenset(mistakes))


def _voltage_fit(wiring: Wiring, currents: Currents, voltages: PhaseVoltages) -> tuple[int, tuple[int, ...]]:
    """The cost and the phases of the voltages, such that each phase gives the AC side what its leg takes as DC."""
    arms = wiring.arm_values(currents.phasor)
    power = voltages.phasor[:, :, None] * (arms[:, UPPER] - arms[:, LOWER]).conj()[:, None] / 4
    dc = wiring.arm_values(currents.dc).mean(axis=(1, 2))[:, None, None]
    misfits = typical(np.abs(power.real - dc) / np.abs(power))  # [voltage, phase]
    options: list[tuple[int, tuple[int, ...]]] = [(_VOLTAGE_COST, ())]
    for phases in itertools.permutations(range(3)):
        misplaced = sum(claim not in (None, phase) for claim, phase in zip(voltages.claims, phases, strict=True))
        if misplaced < 3 and (misfit := misfits[range(3), phases].max()) < _LOOSE_FIT:
            options.append((misplaced + _MARGIN * int(misfit > _CLOSE_FIT), phases))
    return min(options)


def changes(wiring: Wiring, currents: Currents) -> list[str]:
    """How each sensor differs from its name, in words."""
    found = []
    for index, (sensor, channel) in enumerate(zip(currents.sensors, wiring.channels, strict=True)):
        ways = {way for one, way in wiring.mistakes if one == index}
        parts = [f"measures {channel}"] * bool(ways & {"place", "phase"}) + ["is reversed"] * ("sign" in ways)
        ratio = wiring.ratio[index] / (currents.amperes[index] if sensor.unit else 1)
        parts += [f"reads {ratio:.4g} times the current"] * bool(np.isfinite(ratio) and ratio != 1)
        found += [f"{sensor.name!r} {' and '.join(parts)}"] * bool(parts)
    return found


def _summary(wiring: Wiring, currents: Currents) -> str:
    further = ["the phase order is A-C-B"] * wiring.is_acb + ["the AC voltages are miswired"] * bool(
        wiring.voltage_cost
    )
    return listed(changes(wiring, currents) + further, 11) or "all is as named"
