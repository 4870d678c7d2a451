"""Which sub-module of a faulty arm has the open switch, from its capacitors' voltages.

An open T1 keeps its capacitor from discharging, and an open T2 lets every positive current into it. Either way it
ends above the others, and balancing goes on choosing it for just what it cannot do.
"""

import itertools
import re

import numpy as np
from scipy import ndimage, special

from hvdc_jax.data.dataset import Label
from hvdc_jax.data.mmc_names import SWITCHES, capacitor_channel
from hvdc_jax.data.names import fold
from hvdc_jax.data.recording import Recording
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.formats.conform import conform

_CAPACITOR = re.compile(r"v[abc][pn](\d{1,4})")
_BEFORE, _LEAST_BEFORE, _AFTER = 0.04, 0.005, 0.3  # Seconds around the onset.
_EARLY = 0.002  # Seconds that the onset may lie before its estimate, and still leave the levels before it sound.
_SMOOTHING = 1.4e-3  # Seconds.
_NEAR_ZERO = 0.035  # Of the model's unit of current.
# Of charge kept, height above the others, and never falling. Rounded from a conditional logit fit to 770 simulated
# faults, so that the softmax of the score is near the chance of being right.
_WEIGHTS = {"T1": (1.2, 1.1, 0.9), "T2": (2.0, 1.0, 0.0)}


def capacitor_voltages(recording: Recording, channel_map: ChannelMap, arm: int, rate: float) -> np.ndarray | None:
    """[time, sub-module] at this rate, if the recording has two or more of the arm's, numbered from 1."""
    names = [capacitor_channel(arm, number) for number in range(1, len(recording.channels) + 1)]
    names = list(itertools.takewhile(channel_map.pick(recording, names).__contains__, names))
    if len(names) < 2:
        return None
    return conform(recording, names, [""] * len(names), rate, channel_map, gaps=True, least_rate=rate / 2)[1]


def highest_number(recording: Recording, channel_map: ChannelMap) -> int:
    """The highest number of a sub-module whose capacitor voltage the recording has, or 0."""
    matches = (_CAPACITOR.fullmatch(fold(name)) for name in (*recording.channels, *channel_map.channels))
    return max((int(match[1]) for match in matches if match), default=0)


def faulty_submodule(
    voltages: np.ndarray, current: np.ndarray, rate: float, onset: float, switch: Label | None
) -> dict[str, float]:
    """The details `submodule` and `submodule_confidence`. `onset` is in seconds from the first sample."""
    start = min(max(round((onset - _EARLY) * rate), 0), len(voltages) - 2)
    before, after = voltages[max(start - round(_BEFORE * rate), 0) : start], slice(start, start + round(_AFTER * rate))
    # Balancing keeps the capacitors alike while all is well, so their levels then show the sensors' gains.
    levels = before.mean(axis=0, dtype=float) if len(before) >= _LEAST_BEFORE * rate else voltages.mean(dtype=float)
    # A dead sensor could be the faulty sub-module's.
    if not np.all(np.abs(levels) > 0) or np.isnan(voltages[after]).any():
        return {}
    voltages, current = (
        ndimage.uniform_filter1d(np.nan_to_num(values), max(round(_SMOOTHING * rate), 1), axis=0, mode="nearest")[after]
        for values in (voltages / levels, current[: len(voltages)] / _NEAR_ZERO)
    )
    scores = []
    for name in [str(switch)] if switch else SWITCHES:
        needing = current if name == "T2" else -current  # Above 0 where the current needs the open switch.
        signs = (
            np.clip(needing[1:], 0, 1) @ np.diff(voltages, axis=0),
            (needing > -0.7) @ voltages if name == "T2" else (np.abs(needing) < 0.7) @ voltages,
            (voltages - np.maximum.accumulate(voltages)).mean(axis=0),
        )
        scores.append(sum(weight * _z_score(sign) for weight, sign in zip(_WEIGHTS[name], signs, strict=True)))
    chances = special.softmax(np.max(scores, axis=0))
    return {"submodule": int(chances.argmax()) + 1, "submodule_confidence": round(float(chances.max()), 3)}


def _z_score(values: np.ndarray) -> np.ndarray:
    return (values - np.median(values)) / (values.std() or 1)
