"""Faults in the AC system, and the loss of the AC supply."""

import numpy as np

from hvdc_jax.decision.verdict import AC_FAULT, BLOCKING, DE_ENERGISED, Finding
from hvdc_jax.events import cycles, dips
from hvdc_jax.events.cycles import CYCLE
from hvdc_jax.events.terminal import Terminal

_NO_CURRENT = 0.05  # pu
_FAULT_CURRENT = 1.3  # Times the peak before. A converter that feeds a fault draws more, and one that is cut off less.
_SEQUENCES = np.exp(2j * np.pi / 3 * np.outer(range(3), [1, -1])) / 3  # From phases to positive and negative sequence.
_UNBALANCE = 0.06  # pu
_CLEARLY = 2.0  # Times what the recording began with, and what an open switch would cause.
_LEAST_UNBALANCED = 4 * CYCLE // 5  # Any step of the currents looks unbalanced while the filter's window holds it.


def by_voltages(terminal: Terminal) -> list[Finding]:
    """A finding for each dip, and for the loss of the supply."""
    if terminal.ac_voltages is None:
        return []
    findings: list[Finding] = []
    for dip in dips.find(terminal.ac_voltages):
        sure = cycles.confidence(1 - dip.retained, 1 - dips.DIP)
        follows_fault = findings and "end" not in findings[-1].details
        if dip.is_interruption and (follows_fault or _is_cut_off(terminal, dip.first)):
            findings.append(terminal.finding(BLOCKING, dip.first, sure, stage=DE_ENERGISED))
        elif dip.first or dip.retained > dips.INTERRUPTION or _level(terminal, 0, CYCLE) > _NO_CURRENT:
            phases = "".join("abc"[phase] for phase in dip.phases) or "abc"
            end = {} if dip.end is None else {"end": terminal.time(dip.end)}
            findings.append(
                terminal.finding(AC_FAULT, dip.first, sure, phases=phases, retained=round(dip.retained, 3), **end)
            )
    return findings


def by_currents(terminal: Terminal, running: int) -> list[Finding]:
    """The first unbalanced fault before the sample `running`, where the currents alone must tell.

    An unbalanced system draws negative-sequence current, or unequal power from the legs, or pulsating power. Unlike an
    open switch, it treats a leg's two arms alike, so the AC currents gain no DC part and the legs no fundamental.
    """
    sequences = np.abs(cycles.phasor(terminal.phases) @ _SEQUENCES)
    negative = sequences[:, sequences[0].argmin()]  # Whatever the phase order.
    pulsation = 2 * np.abs(cycles.phasor(terminal.legs.mean(axis=1), 2))
    unbalance = np.maximum.reduce([negative, np.ptp(cycles.mean(terminal.legs), axis=1), pulsation])
    one_sided = np.abs(np.hstack([cycles.phasor(terminal.legs), cycles.mean(terminal.phases)])).max(axis=1)
    pickup = max(_UNBALANCE, _CLEARLY * np.maximum(unbalance, one_sided)[: 3 * CYCLE // 2].max())
    is_unbalanced = unbalance > np.maximum(pickup, _CLEARLY * one_sided)
    for first, end in cycles.runs(is_unbalanced[:running], _LEAST_UNBALANCED)[:1]:
        risen = cycles.runs(unbalance[: first + 1] > pickup)[-1][0]
        start = cycles.onset(cycles.mean(cycles.superimposed(terminal.arms), 3), risen - 3 * CYCLE // 2, risen)
        return [terminal.finding(AC_FAULT, start, cycles.confidence(unbalance[first:end].max(), pickup))]
    return []


def _is_cut_off(terminal: Terminal, sample: int) -> bool:
    """Whether the voltage went because the breaker opened, and not because of a short of all three phases."""
    before, after = (
        np.abs(terminal.phases[max(k, 0) : k + CYCLE]).max(initial=0) for k in (sample - CYCLE + 1, sample)
    )
    return after <= _FAULT_CURRENT * max(before, _NO_CURRENT) and (
        _level(terminal, min(sample + CYCLE, len(terminal) - CYCLE // 2), CYCLE) < _NO_CURRENT
    )


def _level(terminal: Terminal, first: int, length: int) -> float:
    return float(terminal.phases[first : first + length].std(axis=0).max())
