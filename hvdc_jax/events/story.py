"""All that an MMC's terminals tell of a recording."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

from hvdc_jax.decision.verdict import AC_FAULT, BLOCKING, DC_FAULT, Finding
from hvdc_jax.events import ac_faults, blocking, dc_faults, sensors
from hvdc_jax.events.cycles import CYCLE
from hvdc_jax.events.terminal import Terminal

_TIMED_TOGETHER = CYCLE // 5


class Story(NamedTuple):
    """The events in order of time, what the recording could not have shown, and the seconds in a cycle."""

    findings: tuple[Finding, ...]
    not_checked: tuple[str, ...]
    cycle: float

    @property
    def stop(self) -> float:
        """The time of the first DC fault or blocking, from which the arms no longer follow their commands."""
        return min((one.time for one in self.findings if one.kind in (DC_FAULT, BLOCKING)), default=math.inf)


def story(terminal: Terminal) -> Story:
    """Failed sensors are found first and left out, so that they pass for no event."""
    findings, not_checked, cycle = [], tuple(_not_checked(terminal)), 1 / terminal.frequency
    for check in sensors.of_currents, sensors.of_ac_voltages, sensors.of_dc_voltage:
        failed, terminal = check(terminal)
        findings += failed
    findings += blocking.find(terminal) + ac_faults.by_voltages(terminal)

    def first(kind: str) -> int:
        return min((terminal.sample(one.time) for one in findings if one.kind == kind), default=len(terminal))

    for fault in dc_faults.find(terminal, first(BLOCKING), first(AC_FAULT)):
        # An earthed pole's shift of the AC side upsets the RMS voltages for a cycle.
        findings = [one for one in findings if one.kind != AC_FAULT or not _is_brief_after(one, fault, cycle)]
        # A fault at the terminals blocks the converter sooner than the two can be timed apart.
        is_cause = 0 <= terminal.sample(fault.time) - first(BLOCKING) < _TIMED_TOGETHER
        findings.append(dataclasses.replace(fault, time=terminal.time(first(BLOCKING))) if is_cause else fault)
    if terminal.ac_voltages is None:
        findings += ac_faults.by_currents(terminal, min(first(BLOCKING), first(DC_FAULT)))
    findings.sort(key=lambda one: (one.time, one.kind != DC_FAULT))
    return Story(tuple(findings), not_checked, cycle)


def _is_brief_after(dip: Finding, fault: Finding, cycle: float) -> bool:
    return fault.time - cycle / 4 < dip.time and float(dip.details.get("end", math.inf)) < fault.time + cycle


def _not_checked(terminal: Terminal) -> Iterator[str]:
    if terminal.ac_voltages is None:
        yield "AC faults that leave the currents balanced, a fault's phases, and de-energising: they need Va, Vb and Vc"
    if terminal.dc_voltage is None:
        yield "DC faults to earth, or that draw under 1.5 times the rated current: they need Vdc"
