"""A second simulator of a valve, in NumPy, that shares no code with the library's.

Sinusoidal arm currents are imposed. The controller ranks the capacitors by their measured voltages, and swaps two only
when they are a band apart. It is never told of a bypass, unless `aware` says so.
"""

from typing import NamedTuple

import numpy as np

import hvdc_jax as hj

ARMS = ("ap", "bp", "cp", "an", "bn", "cn")
LABELS = ("a_upper", "b_upper", "c_upper", "a_lower", "b_lower", "c_lower")
_SUBSTEPS = 4


class Valve(NamedTuple):
    recording: hj.Recording
    capacitance: np.ndarray  # [arm, sub-module] in F
    stray: np.ndarray  # [arm, sub-module], as a share of the rated charge
    first_exposure: np.ndarray  # [arm, sub-module] in s


def station(submodules, frequency=50):
    """Sub-modules of 2 kV and 10 mF, at 1.06 kA RMS."""
    return hj.Station(4e6 * submodules, 2e3 * submodules, 1.05e3 * submodules, frequency, submodules, 0.01)


def simulate(plate, faults=(), seed=0, load=0.8, band=0.03, duration=0.2, rate=10e3, noise=1e-3, aware=False, loss=0.0):
    """Each fault is (arm, number, "T1", "T2" or "bypass", onset). A negative load is a rectifier's."""
    rng, count, samples = np.random.default_rng(seed), plate.submodules, round(duration * rate) + 1
    rated, shape = plate.dc_voltage / count, (6, count)
    capacitance = plate.capacitance * np.random.default_rng(count).uniform(0.97, 1.05, shape) * (1 - loss)
    gains = 1 + np.random.default_rng(count + 1).uniform(-0.005, 0.005, (6, count + 1))
    index, side = plate.ac_voltage * np.sqrt(8 / 3) / plate.dc_voltage, np.repeat([1, -1], 3)
    phases, lag = rng.uniform(0, 2 * np.pi) - 2 * np.pi / 3 * np.tile(np.arange(3), 2), rng.uniform(-0.3, 0.3)
    direct = load * plate.rated_power / plate.dc_voltage / 3
    onsets = {kind: np.full(shape, np.inf) for kind in ("T1", "T2", "bypass")}
    for arm, number, kind, onset in faults:
        onsets[kind][arm, number - 1] = onset

    def current_at(time):
        return direct * (1 + side * 2 / index / np.cos(lag) * np.cos(2 * np.pi * plate.frequency * time + phases + lag))

    voltage, gates, rows = np.full(shape, rated), np.zeros(shape, bool), []
    stray, first_exposure = np.zeros(shape), np.full(shape, np.nan)
    for time in np.arange(-round(0.06 * rate), samples) / rate:
        measured = voltage * gains[:, 1:] + noise * rated * rng.standard_normal(shape)
        t1_open, t2_open, bypassed = (time >= onset for onset in onsets.values())
        wanted = (1 - side * index * np.cos(2 * np.pi * plate.frequency * (time + 0.5 / rate) + phases)) / 2
        order = measured * np.sign(current_at(time))[:, None] - band * rated * gates + 1e9 * (aware & bypassed)
        gates = order.argsort(axis=1).argsort(axis=1) < np.round(count * wanted)[:, None]
        gates &= ~(aware & bypassed)
        if time >= 0:
            rows.append(np.r_[current_at(time) * gains[:, 0], measured.ravel(), gates.ravel()])
        for step in (np.arange(_SUBSTEPS) + 0.5) / _SUBSTEPS:
            current = current_at(time + step / rate)[:, None]
            inserted = np.where(current > 0, gates | t2_open, gates & ~t1_open) & ~bypassed
            rise = current / capacitance / rate / _SUBSTEPS
            voltage = voltage + inserted * rise
            exposed = (inserted != gates) & ~bypassed & (time >= 0)
            stray += exposed * np.abs(rise) / rated
            first_exposure[exposed & np.isnan(first_exposure)] = time
    values = np.array(rows)
    values[:, :6] += 5 * rng.uniform(-1, 1, 6) + 3e3 * noise * rng.standard_normal((samples, 6))
    places = [f"{arm}{number}" for arm in ARMS for number in range(1, count + 1)]
    names = [f"i{arm}" for arm in ARMS] + [f"{letter}{place}" for letter in "vg" for place in places]
    units = ("A",) * 6 + ("V",) * len(places) + ("",) * len(places)
    return Valve(
        hj.Recording(np.arange(samples) / rate, values, tuple(names), units), capacitance, stray, first_exposure
    )


def only(recording, keep):
    """With the channels whose names pass `keep`."""
    columns = [k for k, name in enumerate(recording.channels) if keep(name)]
    names, units = (tuple(texts[k] for k in columns) for texts in (recording.channels, recording.units))
    return hj.Recording(recording.time, recording.values[:, columns], names, units)


def without_commands(recording):
    return only(recording, lambda name: not name.startswith("g"))


def summarised(recording):
    """With each arm's highest, lowest and mean voltage in place of the valve's channels."""
    voltages = only(recording, lambda name: name.startswith("v")).values.reshape(len(recording.time), 6, -1)
    summaries = np.stack([voltages.max(axis=2), voltages.min(axis=2), voltages.mean(axis=2)], axis=2)
    names = (*recording.channels[:6], *(f"v{arm}_{name}" for arm in ARMS for name in ("max", "min", "mean")))
    values = np.hstack([recording.values[:, :6], summaries.reshape(-1, 18)])
    return hj.Recording(recording.time, values, names, ("A",) * 6 + ("V",) * 18)
