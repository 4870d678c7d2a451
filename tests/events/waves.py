"""Events in closed form, on the healthy converter of `tests.station.sinusoids`."""

import dataclasses
import datetime

import numpy as np

from hvdc_jax.data.mmc_names import CURRENTS
from tests.station.sinusoids import RATE, STATION, recording

START = datetime.datetime(2026, 3, 4, 23, 59, 59, 950_000)


def during(signals, first, last=np.inf):
    time = np.arange(len(signals["iap"])) / RATE
    return (time >= first) & (time < last)


def changed(signals, first, last=np.inf, **new):
    return signals | {name: np.where(during(signals, first, last), new[name], signals[name]) for name in new}


def earth_fault(signals, phases, retained, first, last=np.inf):
    return changed(signals, first, last, **{f"V{phase}": retained * signals[f"V{phase}"] for phase in phases})


def phase_fault(signals, phases, retained, first, last):
    """The voltage between two phases falls to `retained`."""
    one, other = (signals[f"V{phase}"] for phase in phases)
    middle, half = (one + other) / 2, retained * (one - other) / 2
    return changed(signals, first, last, **{f"V{phases[0]}": middle + half, f"V{phases[1]}": middle - half})


def blocked(signals, first):
    noise = np.random.default_rng(0).standard_normal((9, len(signals["iap"]))) * 0.01 * STATION.rated_arm_current
    return changed(signals, first, **dict(zip(CURRENTS, noise, strict=True)))


def pole_short(signals, first):
    """The capacitors discharge through the arm reactors into a resistance."""
    rise = 1 - np.exp(-np.cumsum(during(signals, first)) / RATE / 0.01)
    arms = {name: signals[name] - 3 * STATION.rated_arm_current * rise for name in CURRENTS[3:]}
    return signals | arms | {"Vdc": signals["Vdc"] * (1 - 0.7 * rise)}


def as_file(signals, trigger=0.1, **status):
    """With a start, a trigger, and status channels that rise at the given times."""
    return dataclasses.replace(
        recording(signals),
        start=START,
        trigger=START + datetime.timedelta(seconds=trigger),
        status={name: during(signals, time).astype(np.uint8) for name, time in status.items()},
    )
