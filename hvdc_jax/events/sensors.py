"""Failed sensors: a reading that breaks a law of the circuit, where the other readings keep it.

Each function returns the terminal with the failed reading replaced, so that it is not taken for an event.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from hvdc_jax.data.mmc_names import ARM_LABELS, ARMS
from hvdc_jax.decision.verdict import SENSOR, Finding
from hvdc_jax.events import cycles
from hvdc_jax.events.cycles import CYCLE
from hvdc_jax.events.terminal import AC_CURRENTS, AC_VOLTAGES, ARM_CURRENTS, DC_VOLTAGE, Terminal

STUCK, WRONG_GAIN, REVERSED = "stuck", "wrong_gain", "reversed"
# Kirchhoff's law, on the six arm currents and then the three AC currents.
_LEG_LAWS = np.hstack([np.eye(3), -np.eye(3), -np.eye(3)])
_STAR_LAW = np.repeat([[1.0, -1.0]], 3, axis=1)
_MISFIT_FLOOR, _MISFIT_SHARE = 0.02, 0.05  # RMS that sound sensors may disagree by: pu, and a share of the current.
_UNEXPLAINED = 0.35  # Of the misfit: what a gain and an offset may leave of it.
_SMOOTHING = CYCLE // 20
_NO_GAIN = 0.1
_FLAT = 0.02  # Of a reading's peak.
_VOLTAGE_ERROR, _VOLTAGE_MATCH = 0.1, 0.05  # Of the voltage: a wrong reading, and how alike the sound phases are.
_LEAST_LOAD = 0.15  # pu. Under it, the currents would hardly answer a true change of voltage.
_ANSWER = 0.1  # The least change of the currents that a true change of voltage brings, both in per unit of their own.


class _Fit(NamedTuple):
    """One sensor's reading as a gain and an offset on what the others imply."""

    doubt: float  # The RMS current that this leaves unexplained.
    column: int
    gain: float
    currents: np.ndarray  # All, with that one replaced.


def of_currents(terminal: Terminal) -> tuple[list[Finding], Terminal]:
    """The one current sensor that explains a lasting break of Kirchhoff's law, if one does."""
    has_ac = terminal.ac_currents is not None
    currents = terminal.arms if terminal.ac_currents is None else np.hstack([terminal.arms, terminal.ac_currents])
    laws = _laws(currents)
    misfits = cycles.mean(currents @ laws.T, _SMOOTHING)
    sizes = np.sqrt(np.maximum(cycles.rms(misfits) ** 2 - cycles.mean(misfits) ** 2, 0))  # Offsets do no harm.
    allowed = _MISFIT_FLOOR + _MISFIT_SHARE * np.median(cycles.rms(terminal.arms), axis=1)
    for first, end in cycles.runs(sizes.max(axis=1) > allowed, CYCLE // 2):
        law = int(sizes[first:end].sum(axis=0).argmax())
        start = 0 if first < CYCLE else cycles.onset(cycles.superimposed(misfits), first - CYCLE, first + CYCLE // 4)
        span = slice(max(start + _SMOOTHING, first), min(first + 2 * CYCLE, end if end == len(sizes) else end - CYCLE))
        if span.stop - span.start < CYCLE // 2:
            continue
        fits = [_fit(currents, column, span) for column in np.flatnonzero(laws[law]).tolist()]
        best, size = min(fits, key=lambda fit: fit.doubt + _imbalance(fit.currents, span)), misfits[span, law].std()
        left = cycles.mean(best.currents @ laws.T, _SMOOTHING)[span].std(axis=0).max()
        is_likelier = has_ac or _imbalance(best.currents, span) < _imbalance(currents, span)
        if max(best.doubt, left) < _UNEXPLAINED * size + _MISFIT_FLOOR / 2 and is_likelier:
            is_arm = best.column < len(ARMS)
            place = {"arm": ARM_LABELS[best.column]} if is_arm else {"phases": "abc"[best.column - len(ARMS)]}
            channel, sure = (*ARM_CURRENTS, *AC_CURRENTS)[best.column], cycles.confidence(size, allowed[first])
            arms, ac = np.hsplit(best.currents, [len(ARMS)])
            repaired = dataclasses.replace(terminal, arms=arms, ac_currents=ac if has_ac else None)
            start = _frozen_since(currents[:, best.column], start) if abs(best.gain) < _NO_GAIN else start
            return [_finding(terminal, channel, start, sure, best.gain, **place)], repaired
    return [], terminal


def implied(currents: np.ndarray, column: int) -> np.ndarray:
    """What the others make of one of [time, channel] currents: six arms', and then any three AC currents."""
    law = next(law for law in _laws(currents) if law[column])
    return currents[:, column] - currents @ law / law[column]


def _laws(currents: np.ndarray) -> np.ndarray:
    """The legs' laws hold even where an earthed star point carries current, but need the AC currents."""
    return _LEG_LAWS if currents.shape[1] > len(ARMS) else _STAR_LAW


def _fit(currents: np.ndarray, column: int, span: slice) -> _Fit:
    repaired = currents.copy()
    repaired[:, column] = implied(currents, column)
    read, true = (cycles.mean(values[:, column], _SMOOTHING)[span] for values in (currents, repaired))
    gain = np.mean((read - read.mean()) * true) / max(true.var(), _MISFIT_FLOOR**2)
    return _Fit(float(np.std(read - gain * true)), column, float(gain), repaired)


def _imbalance(currents: np.ndarray, span: slice) -> float:
    """What a sound converter has next to none of: a fundamental from pole to pole, and current in the star point."""
    upper, lower = currents[:, :3], currents[:, 3:6]
    fundamental = np.abs(cycles.phasor(upper + lower)[span.stop - 1]).sum()
    return float(fundamental + cycles.mean((upper - lower).sum(axis=1), _SMOOTHING)[span].std())


def of_ac_voltages(terminal: Terminal) -> tuple[list[Finding], Terminal]:
    """One phase that stays wrong beside two sound ones, in a way that no fault explains: fuse-failure supervision."""
    if (voltages := terminal.ac_voltages) is None:
        return [], terminal
    phasors = cycles.phasor(voltages)
    residual = np.abs(phasors.sum(axis=1))
    for phase, name in enumerate(AC_VOLTAGES):
        others = np.delete(phasors[-1], phase)
        size = abs(others.sum())
        if np.ptp([*np.abs(others), size]) >= _VOLTAGE_MATCH * size or residual[-1] < _VOLTAGE_ERROR * size:
            continue
        gain, first = -phasors[-1, phase] / others.sum(), cycles.runs(residual > _VOLTAGE_ERROR * size / 2)[-1][0]
        start = 0 if first < CYCLE else cycles.onset(cycles.superimposed(voltages), first - CYCLE, first + CYCLE // 4)
        is_frozen = abs(gain) < _NO_GAIN and abs(voltages[-CYCLE:, phase].mean()) > _VOLTAGE_ERROR * size
        is_no_fault = is_frozen or gain.real < -_NO_GAIN or _ignores(terminal, start, abs(1 - gain))
        if abs(gain.imag) < _VOLTAGE_ERROR and is_no_fault:
            start = _frozen_since(voltages[:, phase], start) if is_frozen else start
            repaired = voltages.copy()
            repaired[start:, phase] -= voltages[start:].sum(axis=1)
            sure = cycles.confidence(abs(1 - gain), _VOLTAGE_ERROR)
            finding = _finding(terminal, name, start, sure, gain.real, phases="abc"[phase])
            return [finding], dataclasses.replace(terminal, ac_voltages=repaired)
    return [], terminal


def of_dc_voltage(terminal: Terminal) -> tuple[list[Finding], Terminal]:
    """A lasting step of the DC voltage that the currents do not answer."""
    if (voltage := terminal.dc_voltage) is None or not (usual := np.median(voltage[:CYCLE])):
        return [], terminal
    error = np.abs(voltage / usual - 1)
    for first, end in cycles.runs(error > 2 * _VOLTAGE_ERROR, CYCLE)[-1:]:
        is_step = first > _SMOOTHING and error[first - _SMOOTHING] < _VOLTAGE_ERROR
        if end == len(error) and is_step and _ignores(terminal, first, 1):
            gain, sure = np.median(voltage[first:]) / usual, cycles.confidence(error[-1], 2 * _VOLTAGE_ERROR)
            return [_finding(terminal, DC_VOLTAGE, first, sure, gain)], dataclasses.replace(terminal, dc_voltage=None)
    return [], terminal


def _ignores(terminal: Terminal, start: int, change: float) -> bool:
    """Whether a loaded converter runs on, balanced and as before, although a voltage seems to change by this share."""
    if len(terminal) - start < 3 * CYCLE // 2:
        return False
    before, after = max(start - 1, 0), slice(start + CYCLE, start + 3 * CYCLE)
    load = cycles.rms(terminal.arms)[before].mean()
    # Each leg carries its own phase's power, and an unbalanced system's pulsates at twice the frequency.
    means, pulsation = cycles.mean(terminal.legs), np.abs(cycles.phasor(terminal.legs.mean(axis=1), 2))
    unbalance = np.abs(means[after] - (means[before] if start else means[before].mean())).max()
    return bool(load > _LEAST_LOAD and max(unbalance, pulsation[after].max()) < _ANSWER * change * load)


def _frozen_since(read: np.ndarray, noticed: int) -> int:
    """A reading that freezes near a peak is hardly wrong for a while, but is flat at once."""
    first, frozen = max(noticed - CYCLE // 2, 0), read[noticed + _SMOOTHING :][: CYCLE // 4]
    if not frozen.size:
        return noticed
    moves = np.abs(read[first:noticed] - np.median(frozen)) > 2 * np.ptp(frozen) + _FLAT * np.abs(read).max()
    return first + int(np.flatnonzero(moves).max(initial=-1)) + 1


def _finding(terminal: Terminal, channel: str, sample: int, sure: float, gain: float, **place: str) -> Finding:
    failure = STUCK if abs(gain) < _NO_GAIN else REVERSED if gain < 0 else WRONG_GAIN
    told = {} if failure == STUCK else {"gain": round(float(gain), 2)}
    return terminal.finding(SENSOR, sample, sure, channel=terminal.names[channel], failure=failure, **told, **place)
