"""What needs no model, cycle by cycle: voltage sensors that are dead or stuck, and sub-modules out of service.

A controller that knows of a bypass stops commanding the sub-module. So a reading of 0 V, or one that stays just the
same, is the sensor's fault while the commands go on. Once they have stopped, it is a bypass or a short.
"""

from typing import NamedTuple

import numpy as np

from hvdc_jax.valve.balance import LEAST_LEVEL, NOT_RAISED
from hvdc_jax.valve.channels import ValveSamples

_MOST_SPREAD = 0.3  # Of an energised valve's voltages, between their quartiles.
_MOST_REPEATS = 0.25  # The share of samples that equal the last, in voltages with noise.
_SAMPLED_PLACES = 16  # In each arm, to measure noise and switching.
_MOST_DEAD_AT_START = 3  # In an arm. More are a part that the recorder fills with zeros.
# Where sub-modules are switched in less often than this in a cycle, a sound one may rest for several.
_BUSY_SWITCHING = 1.6
_IDLE_CYCLES_IF_BUSY, _IDLE_CYCLES_IF_CALM = 2, 4
_COMMANDED = 0.5


class Activity(NamedTuple):
    """Arrays are [arm, place], and times are numbers of samples."""

    is_noisy: bool  # Whether the voltages carry noise, so that a constant one is stuck.
    is_live: np.ndarray  # Whether its voltage was a working capacitor's throughout the last cycle.
    was_live: np.ndarray  # In any cycle.
    last_live: np.ndarray
    last_command: np.ndarray
    idle_cycles: np.ndarray  # In a row, without a command while most others had one.
    longest_rest: int  # The most idle cycles from which any sub-module came back.
    sensor_raised: np.ndarray
    bypass_raised: np.ndarray

    @classmethod
    def start(cls, shape: tuple[int, ...]) -> "Activity":
        no, never = np.zeros(shape, bool), np.full(shape, NOT_RAISED)
        return cls(True, no, no, never, never, np.zeros(shape, int), 0, never, never)

    def after(self, cycle: ValveSamples, first: int) -> "Activity":
        """With one more cycle, whose first sample has this number."""
        voltages, end = cycle.voltages, first + len(cycle.voltages) - 1
        lowest, highest = voltages.min(axis=0), voltages.max(axis=0)
        floor = LEAST_LEVEL * _working_level(highest)
        is_noisy = _is_noisy(voltages, lowest > floor)
        is_off = (highest < floor) | (is_noisy & (highest == lowest) & np.isfinite(floor))
        is_live = (lowest > floor) & ~is_off
        last_live = np.where(is_off, self.last_live, end)
        # One that is low, or just the same, at the cycle's end may have failed within it.
        ending = ~is_off & ((voltages[-1] < floor) | (is_noisy & (voltages[-1] == voltages[-2])))
        is_other = (voltages[:, ending] > floor) & (voltages[:, ending] != voltages[-1, ending])
        last_live[ending] = end - is_other[::-1].argmax(axis=0)

        has_command = np.isfinite(cycle.commands.max(axis=0))
        last_in_cycle = (cycle.commands[::-1] > _COMMANDED).argmax(axis=0)
        is_commanded = has_command & (cycle.commands.max(axis=0) > _COMMANDED)
        is_running = 2 * np.sum(is_commanded & is_live) > np.sum(has_command & is_live)
        is_idle = has_command & ~is_commanded & is_running
        idle_cycles = np.where(is_commanded, 0, self.idle_cycles + is_idle)
        longest_rest = int(self.idle_cycles.max(where=is_commanded, initial=self.longest_rest))

        never_live = is_off & ~self.was_live
        is_off &= ~(never_live & (never_live.sum(axis=1, keepdims=True) > _MOST_DEAD_AT_START))
        too_long = 2 * longest_rest + (
            _IDLE_CYCLES_IF_BUSY if _is_busy(cycle.commands, is_commanded) else _IDLE_CYCLES_IF_CALM
        )
        has_stopped = is_idle & (is_off | (is_live & (idle_cycles >= too_long)))
        bypass_raised = np.where(is_commanded, NOT_RAISED, _first_time(self.bypass_raised, has_stopped, end))
        return Activity(
            is_noisy,
            is_live,
            self.was_live | is_live,
            np.where(self.sensor_raised == NOT_RAISED, last_live, self.last_live),
            np.where(is_commanded, end - last_in_cycle, self.last_command),
            idle_cycles,
            longest_rest,
            _first_time(self.sensor_raised, is_off & (bypass_raised == NOT_RAISED), end),
            bypass_raised,
        )


def _working_level(voltages: np.ndarray) -> float:
    """That of most capacitors, however many sensors are dead. NaN if the valve is not energised."""
    known = voltages[voltages > 0]
    if not known.size:
        return np.nan
    low, middle, high = np.quantile(known[known > LEAST_LEVEL * np.quantile(known, 0.9)], [0.25, 0.5, 0.75])
    return float(middle) if high - low < _MOST_SPREAD * middle else np.nan


def _is_noisy(voltages: np.ndarray, is_charged: np.ndarray) -> bool:
    some = voltages[:, :, :_SAMPLED_PLACES][:, is_charged[:, :_SAMPLED_PLACES]]
    return bool(some.size and np.median(np.mean(some[1:] == some[:-1], axis=0)) < _MOST_REPEATS)


def _is_busy(commands: np.ndarray, is_commanded: np.ndarray) -> bool:
    some = commands[:, :, :_SAMPLED_PLACES][:, is_commanded[:, :_SAMPLED_PLACES]] > _COMMANDED
    return bool(np.sum(some[1:] & ~some[:-1]) > _BUSY_SWITCHING * some.shape[1])


def _first_time(raised: np.ndarray, is_due: np.ndarray, now: int) -> np.ndarray:
    return np.where((raised == NOT_RAISED) & is_due, now, raised)
