"""A healthy converter in closed form, and ways to miswire it."""

import numpy as np

import hvdc_jax as hj
from hvdc_jax.data.mmc_names import ARMS, CURRENTS, TERMINAL_VOLTAGES

STATION = hj.Station.load("medium_voltage_50hz")
RATE = 4000.0


def healthy(seed=0, power=0.8, reactive=0.1, frequency=50.05, acb=False, seconds=0.25, circulating=0.0):
    """Amperes and volts by channel, with sensors' errors of 1 %. Power is in per unit, and positive in an inverter."""
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * RATE))[:, None] / RATE
    angle = 2 * np.pi * (frequency * time + rng.random() - np.array([0, 2, 1] if acb else [0, 1, 2]) / 3)
    peak = STATION.ac_voltage * np.sqrt(2 / 3)
    voltage = peak * np.cos(angle)
    ac = STATION.rated_power / (1.5 * peak) * (power * np.cos(angle) + reactive * np.sin(angle))
    common = power * STATION.rated_power / (3 * STATION.dc_voltage) + 0.1 * np.abs(ac).max() * np.cos(2 * angle + 1)
    common = common + circulating * (ac[:, [1, 0, 2]] / 2)
    arms = np.hstack([common + ac / 2, common - ac / 2])
    inserted = 0.5 + np.hstack([-voltage, voltage]) / STATION.dc_voltage
    cells = STATION.dc_voltage / STATION.submodules + np.cumsum(inserted * arms, axis=0) / RATE / STATION.capacitance
    currents = np.hstack([ac, arms]) * rng.uniform(0.99, 1.01, 9)
    currents += 0.01 * STATION.rated_arm_current * (rng.uniform(-1, 1, 9) + rng.standard_normal(currents.shape))
    values = np.hstack([currents, voltage, np.full_like(time, STATION.dc_voltage), cells])
    return dict(zip([*CURRENTS, *TERMINAL_VOLTAGES, *(f"v{arm}1" for arm in ARMS)], values.T, strict=True))


def recording(signals, channels=None, names=None, units=None, source="made.csv"):
    channels = list(channels or signals)
    units = units or ["A" if channel[0] in "iI" else "V" for channel in channels]
    values = np.column_stack([signals[channel] for channel in channels])
    return hj.Recording(np.arange(len(values)) / RATE, values, tuple(names or channels), tuple(units), source=source)


def miswired(signals, exchanged=(), **scales):
    signals = dict(signals)
    for first, second in exchanged:
        signals[first], signals[second] = signals[second], signals[first]
    return signals | {channel: signals[channel] * scale for channel, scale in scales.items()}
