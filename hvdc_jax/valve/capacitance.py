"""Each capacitor's capacitance, from the charge balance of every cycle in which it followed its commands."""

from typing import NamedTuple

import jax
import numpy as np
from scipy import special

from hvdc_jax.valve import failures
from hvdc_jax.valve.watch import Watch, learn

LEAST_CYCLES = 3
_COVERAGE = 0.95


class Estimate(NamedTuple):
    """Arrays are [arm, place], and NaN where fewer than `LEAST_CYCLES` cycles show the capacitance."""

    capacitance: np.ndarray  # In units of current times samples, over units of voltage.
    uncertainty: np.ndarray  # As a share of it: half the width of its 95 % interval.
    has_failed: np.ndarray  # Such a sub-module counts only until it failed.


def estimate(watch: Watch, currents: np.ndarray, values: np.ndarray, sensor_error: float) -> Estimate:
    """From the six [time, arm] currents and the valve's values. Each sensor's gain is within `sensor_error`."""
    state, shape = watch.through(currents, values), watch.channels.numbers.shape
    sound_until = np.full(shape, np.inf)
    for failure in failures.failures(watch, state):
        place = failure.arm, watch.channels.numbers[failure.arm] == failure.submodule
        sound_until[place] = np.minimum(sound_until[place], failure.onset)

    known, elastances, weights, misfits = state.known, [np.zeros(shape)], [np.zeros(shape)], [np.zeros(shape)]
    for number, cycle in enumerate(watch.cycles(currents, values), 1):
        known, fit = jax.device_get(learn(known, *cycle[:3]))
        counts = fit.is_good & (number * watch.cycle <= sound_until)
        elastances.append(np.where(counts, np.abs(fit.elastance), 0))
        weights.append(np.where(counts, fit.information, 0))
        misfits.append(np.where(counts, watch.cycle * fit.variance, 0))

    cycles, information = np.count_nonzero(weights, axis=0), np.sum(weights, axis=0)
    with np.errstate(all="ignore"):
        shares = np.array(weights) / np.where(cycles >= LEAST_CYCLES, information, np.nan)
        elastance = np.sum(shares * elastances, axis=0)
        # The cycles are as good as independent, so their scatter gives the standard error.
        variance = np.sum((shares * (elastances / elastance - 1)) ** 2, axis=0) * cycles / (cycles - 1)
        by_scatter = special.stdtrit(cycles - 1, (1 + _COVERAGE) / 2) * np.sqrt(variance)
        # If all that a fit leaves were the charge's error, it would flatten the slope by this much.
        by_misfit = np.sum(misfits, axis=0) / (information * elastance**2)
    by_sensors = special.ndtri((1 + _COVERAGE) / 2) * sensor_error * np.sqrt(2 / 3)  # Two gains, each uniform.
    return Estimate(1 / elastance, np.sqrt(by_scatter**2 + by_misfit**2 + by_sensors**2), np.isfinite(sound_until))
