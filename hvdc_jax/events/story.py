"""All that an MMC's terminals tell of a recording."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.verdict import AC_FAULT, BLOCKING, DC_FAULT, Finding
from hvdc_jax.events import ac_faults, blocking, cycles, dc_faults, sensors
from hvdc_jax.events.terminal import Terminal

_TIMING_ERROR = 0.2  # Cycles by which an event may be placed late.
_LEAST_POWER, _POWER_LEFT = 0.08, 0.3  # pu, and a share of it.
_DEEP, _RECOVERY = 0.5, 4  # The retained voltage, and the cycles that the arms take to settle after such a dip.
_IMPLAUSIBLE = 2.5  # pu. A recording that begins above it may have the wrong ratios, and no measure holds.


class Story(NamedTuple):
    """Times are in seconds on the recording's axis, and infinite for what did not happen."""

    findings: tuple[Finding, ...]  # In order of time.
    not_checked: tuple[str, ...]
    cycle: float  # Its length.
    misread: float  # From when a current sensor is wrong.
    power_lost: bool  # Whether most of the power stops flowing, as when the far end blocks.

    @classmethod
    def of(cls, terminal: Terminal) -> "Story":
        """Failed sensors are found first and left out, so that they pass for no event."""
        not_checked = tuple(_not_checked(terminal))
        if cycles.rms(terminal.arms[: cycles.CYCLE]).mean() > _IMPLAUSIBLE:
            return cls((), not_checked, 1 / terminal.frequency, math.inf, False)
        of_current, terminal = sensors.of_currents(terminal)
        of_ac_voltage, terminal = sensors.of_ac_voltages(terminal)
        of_dc_voltage, terminal = sensors.of_dc_voltage(terminal)
        findings = sorted([*of_current, *of_ac_voltage, *of_dc_voltage, *_events(terminal)], key=lambda one: one.time)
        misread = of_current[0].time if of_current else math.inf
        power = np.abs(cycles.mean(terminal.outflow))
        power_lost = bool(power[0] > _LEAST_POWER and power.min() < _POWER_LEFT * power[0])
        return cls(tuple(findings), not_checked, 1 / terminal.frequency, misread, power_lost)

    @property
    def stop(self) -> float:
        """The time of the first DC fault or blocking, from which the arms no longer follow their commands."""
        return min((one.time for one in self.findings if one.kind in (DC_FAULT, BLOCKING)), default=math.inf)

    def in_deep_dip(self, times: np.ndarray) -> np.ndarray:
        """Which of these times lie in an AC fault that takes over half of the voltage, or in the swings after it."""
        is_within = np.zeros(times.shape, bool)
        for one in self.findings:
            if float(one.details.get("retained", 1)) < _DEEP:
                end = float(one.details.get("end", math.inf)) + _RECOVERY * self.cycle
                is_within |= (one.time <= times) & (times < end)
        return is_within

    def while_running(self, recording: Recording) -> Recording:
        """The part of the recording before `stop`, or all of it if that would leave under two cycles."""
        end = self.stop - _TIMING_ERROR * self.cycle
        is_cut = recording.time[0] + 2 * self.cycle < end < math.inf
        return recording.select(slice(recording.time.searchsorted(end))) if is_cut else recording


def _events(terminal: Terminal) -> list[Finding]:
    events, cycle = blocking.find(terminal) + ac_faults.by_voltages(terminal), 1 / terminal.frequency

    def first(kind: str) -> int:
        return min((terminal.sample(one.time) for one in events if one.kind == kind), default=len(terminal))

    for fault in dc_faults.find(terminal, first(BLOCKING), first(AC_FAULT)):
        # A fault at the terminals blocks the converter sooner than the two can be timed apart.
        blocked = terminal.time(first(BLOCKING))
        time = blocked if 0 <= fault.time - blocked < _TIMING_ERROR * cycle else fault.time
        # An earthed pole's shift of the AC side upsets the RMS voltages for a cycle.
        others = [one for one in events if one.kind != AC_FAULT or not _is_brief_after(one, fault, cycle)]
        events = [dataclasses.replace(fault, time=time), *others]
    if terminal.ac_voltages is None:
        events += ac_faults.by_currents(terminal, min(first(BLOCKING), first(DC_FAULT)))
    return events


def _is_brief_after(dip: Finding, fault: Finding, cycle: float) -> bool:
    return fault.time - cycle / 4 < dip.time and float(dip.details.get("end", math.inf)) < fault.time + cycle


def _not_checked(terminal: Terminal) -> Iterator[str]:
    if terminal.ac_voltages is None:
        yield "AC faults that leave the currents balanced, a fault's phases, and de-energising: they need Va, Vb and Vc"
    if terminal.dc_voltage is None:
        yield "DC faults to earth, or that draw under 1.5 times the rated current: they need Vdc"
