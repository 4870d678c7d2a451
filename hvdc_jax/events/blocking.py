"""Blocking, from the arm currents.

A running converter's arm currents only pass through zero, and have both signs at every instant. With all IGBTs off it
is a diode bridge, whose arms rest at zero in turn while the others conduct, mostly from the - pole to the + pole.
"""

import numpy as np

from hvdc_jax.decision.verdict import BLOCKED, BLOCKING, Finding
from hvdc_jax.events import cycles
from hvdc_jax.events.cycles import CYCLE
from hvdc_jax.events.terminal import Terminal

_SMOOTHING = 2
_OFFSET, _OFFSET_SHARE = 0.035, 0.01  # What a sensor may read at no current: pu, and a share of the largest current.
_MEDIAN_STEP = 0.6745 * np.sqrt(12)  # Of the sum of six white noises, each of 1 RMS.
_NOISE_MARGIN = 2.0
_CLEAR_OF_ZERO = 2.8  # pu, times the arms at rest. Beside so large a current, they are not there by chance.
_LEAST_CURRENT = 0.08  # RMS, just before. From less, blocking looks like idling.
_PICK_UP, _DROP_OFF = 0.9, 0.6  # Shares of half a cycle in which the currents are a diode bridge's.
_LEAST_RESTING = 0.1  # Of a cycle, for all arms but one. An open switch holds only its own arm at zero.
_KINK = CYCLE // 25  # Samples on either side, over which slopes are compared.
_KINK_SHARE = 0.6  # Of the sharpest. The diodes' later commutations may be as sharp.


def find(terminal: Terminal) -> list[Finding]:
    """Each time that a converter under load stopped switching."""
    arms = cycles.mean(terminal.arms, _SMOOTHING)
    peak = np.abs(arms).max(axis=1)
    # The star point carries next to no current, so what the six arms leave of it from sample to sample is noise.
    noise = np.median(np.abs(np.diff(terminal.phases.sum(axis=1)))) / _MEDIAN_STEP
    zero = max(_OFFSET, _OFFSET / 2 + _NOISE_MARGIN * noise) + _OFFSET_SHARE * peak
    is_resting = np.abs(arms) < zero[:, None]
    resting = is_resting.sum(axis=1)
    is_one_way = (arms.max(axis=1) < zero) | ((arms.min(axis=1) > -zero) & (resting > 1))
    is_bridge = is_one_way | (resting * peak > _CLEAR_OF_ZERO)
    share, rest = cycles.mean(is_bridge, CYCLE // 2), np.sort(cycles.mean(is_resting), axis=1)[:, 1]
    levels, findings = cycles.rms(terminal.arms, CYCLE // 4).mean(axis=1), []
    for first, end in cycles.runs(share > _DROP_OFF):
        is_sure = (share[first:end] > _PICK_UP) & (rest[first:end] > _LEAST_RESTING)
        if not first or not is_sure.any() or (end - first < 2 * CYCLE and end < len(arms)):
            continue
        sure = first + int(is_sure.argmax())
        start, rests = (
            cycles.onset(flags * 1.0, sure - 2 * CYCLE, sure + CYCLE, threshold=_DROP_OFF)
            for flags in (is_bridge, is_bridge & (resting > 0))
        )
        # A DC fault drives all currents one way before the converter blocks, and keeps them from resting after it.
        sample = _kink(terminal, max(min(start, rests) - CYCLE // 10, 0), rests + CYCLE // 10)
        if levels[sample] > _LEAST_CURRENT:
            confidence = cycles.confidence(levels[sample], _LEAST_CURRENT)
            findings.append(terminal.finding(BLOCKING, sample, confidence, stage=BLOCKED))
    return findings


def _kink(terminal: Terminal, first: int, end: int) -> int:
    """The converter's AC voltage jumps as it blocks, which puts a kink in the AC currents."""
    currents = np.pad(terminal.phases, [(_KINK, _KINK), (0, 0)], "edge")
    kinks = np.abs(currents[2 * _KINK :] + currents[: -2 * _KINK] - 2 * terminal.phases).max(axis=1)[first:end]
    start, stop = cycles.runs(kinks >= _KINK_SHARE * kinks.max())[0]
    return first + start + int(kinks[start:stop].argmax())
