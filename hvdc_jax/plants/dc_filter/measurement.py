"""From waveforms to the recorder's 32 channels: one-cycle RMS, sensor errors and protection flags."""

import functools
import operator
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from hvdc_jax.plants.dc_filter.parameters import Protection, Sensors

TRANSFORMER_CHANNELS = (
    *("IZ1T11rms", "IZ1T12rms", "IZ1Mrms", "IZ1L2rms", "IZ1Rrms", "IZ1L1rms"),
    *("IZ2T21rms", "IZ2Mrms", "IZ2L2rms", "IZ2Rrms", "IZ2L1rms"),
    *("IZrms", "IZPrms", "DIFrms"),
)
LINE_UNITS = {
    f"{quantity}_{station}{pole}": unit
    for station in "AB"
    for quantity, unit in (("UdCH", "kV"), ("IdLH", "kA"))
    for pole in (1, 2)
}
# Each flag's threshold in `Protection`, and the channels that it watches.
FLAGS = {
    "SER1DCP1": ("differential", ("DIFrms",)),
    "SER2DCP1": ("filter1_unbalance", ("IZ1T11rms", "IZ1T12rms")),
    "SER3DCP1": ("filter2_unbalance", ("IZ2T21rms",)),
    "SER1DCP2": ("l11_overload", ("IZ1L1rms",)),
    "SER2DCP2": ("l12_overload", ("IZ1L2rms",)),
    "SER3DCP2": ("r1_overload", ("IZ1Rrms",)),
    "SER1DCP3": ("l21_overload", ("IZ2L1rms",)),
    "SER2DCP3": ("l22_overload", ("IZ2L2rms",)),
    "SER3DCP3": ("r2_overload", ("IZ2Rrms",)),
    "SER1DCP4": ("undervoltage", ("UdCH_A1",)),
}
ANALOG_CHANNELS = (*TRANSFORMER_CHANNELS, *LINE_UNITS)
UNITS = dict.fromkeys(TRANSFORMER_CHANNELS, "A") | dict.fromkeys(FLAGS, "") | LINE_UNITS


def one_cycle_rms(pieces: Sequence[jax.Array], steps_per_sample: int, samples_per_cycle: int) -> jax.Array:
    """[sample, analog channel] RMS from consecutive [step, analog channel] pieces of whole samples.

    The first sample ends the first full cycle. The filter's current transformers pass no DC, so their
    channels lose the cycle's mean.
    """

    def cycle_mean(power: int) -> jax.Array:
        sums = []
        for piece in pieces:
            steps = piece.reshape(-1, steps_per_sample, piece.shape[1])
            # On the CPU, XLA adds slices much faster than it reduces a middle axis.
            sums.append(functools.reduce(operator.add, (steps[:, k] ** power for k in range(steps_per_sample))))
        return _moving_sum(jnp.concatenate(sums), samples_per_cycle) / (steps_per_sample * samples_per_cycle)

    blocked = jnp.where(np.isin(ANALOG_CHANNELS, TRANSFORMER_CHANNELS), cycle_mean(1), 0)
    return jnp.sqrt(jnp.maximum(cycle_mean(2) - blocked**2, 0))


def _moving_sum(values: jax.Array, width: int) -> jax.Array:
    """Sums of `width` rows, by doubling. A running total would lose small values after large ones."""
    if width == 1:
        return values
    if width % 2:
        return _moving_sum(values[:-1], width - 1) + values[width - 1 :]
    halves = _moving_sum(values, width // 2)
    return halves[: -(width // 2)] + halves[width // 2 :]


def with_sensor_errors(key: jax.Array, readings: jax.Array, sensors: Sensors) -> jax.Array:
    """[sample, channel] readings with a gain error per channel and white noise per sample."""
    gain_key, noise_key = jax.random.split(key)
    gain = 1 + sensors.gain_error * jax.random.normal(gain_key, readings.shape[1:], readings.dtype)
    return readings * gain * (1 + sensors.noise * jax.random.normal(noise_key, readings.shape, readings.dtype))


def with_flags(readings: jax.Array, protection: Protection, sample_rate: float) -> jax.Array:
    """[sample, analog channel] readings -> all 32 channels. A raised flag stays raised, and trips nothing."""
    crossed = []
    for setting, channels in FLAGS.values():
        reading = functools.reduce(jnp.maximum, (readings[:, ANALOG_CHANNELS.index(name)] for name in channels))
        threshold = getattr(protection, setting)
        crossed.append(reading < threshold if setting == "undervoltage" else reading > threshold)
    flags = _latch(jnp.stack(crossed, axis=1), delay=round(protection.pickup_time * sample_rate))
    split = len(TRANSFORMER_CHANNELS)
    return jnp.hstack([readings[:, :split], flags.astype(readings.dtype), readings[:, split:]])


def _latch(crossed: jax.Array, delay: int) -> jax.Array:
    """[sample, flag], true from `delay` samples into the first crossing that lasts so long."""

    def advance(timer: jax.Array, now: jax.Array) -> tuple[jax.Array, jax.Array]:
        timer = jnp.where(now | (timer > delay), timer + 1, 0)
        return timer, timer > delay

    return jax.lax.scan(advance, jnp.zeros(crossed.shape[1], jnp.int32), crossed)[1]
