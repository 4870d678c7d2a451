"""From a recording as its file holds it to the channels, units and rate of a data set or model."""

import difflib
from collections.abc import Sequence

import numpy as np

from hvdc_jax.data import time_axis
from hvdc_jax.data.recording import Recording, check_time
from hvdc_jax.data.resampling import RATE_TOLERANCE, resample, resample_uneven
from hvdc_jax.data.units import conversion_factor
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.formats.channel_map import ChannelMap, ChannelMapLike, Pick


class TooSlow(InputError):
    """A recording, or a part of it, has a lower sample rate than is needed. Both rates are in Hz."""

    def __init__(self, message: str, rate: float = 0.0, needed: float = 0.0) -> None:
        super().__init__(message)
        self.rate, self.needed = rate, needed


def conform(
    recording: Recording,
    channels: Sequence[str],
    units: Sequence[str],
    sample_rate: float,
    channel_map: ChannelMapLike = None,
) -> tuple[float, np.ndarray]:
    """The time of the first sample, and float32 [time, channel] primary values as asked for.

    A channel that the map does not list is matched by its name.
    """
    channel_map, time = ChannelMap.of(channel_map), np.asarray(recording.time, np.float64)
    try:
        check_time(time)
        values, sources = picked(recording, channels, units, channel_map)
        _require_finite(time, values, sources)
        _require_rate(time, sample_rate)
    except InputError as error:
        error.args = (f"{recording.source or 'The recording'}: {error}",)
        raise
    if time_axis.is_even_at(time, sample_rate):
        return float(time[0]), values.astype(np.float32)
    rate = time_axis.even_rate(time)
    resampled = resample(values, rate, sample_rate) if rate else resample_uneven(time, values, sample_rate)
    return float(time[0]), resampled


def picked(
    recording: Recording, channels: Sequence[str], units: Sequence[str], channel_map: ChannelMapLike = None
) -> tuple[np.ndarray, list[str]]:
    """[time, channel] primary values at the recording's own times, gaps included, and their names in the file."""
    channel_map = ChannelMap.of(channel_map)
    picks = channel_map.pick(recording, channels)
    _require_channels(recording, channels, picks, channel_map)
    values = np.stack([_converted(picks[c], unit) for c, unit in zip(channels, units, strict=True)], 1)
    return values, [picks[channel].source for channel in channels]


def _require_channels(
    recording: Recording, channels: Sequence[str], picks: dict[str, Pick], channel_map: ChannelMap
) -> None:
    missing = [name for channel in channels if channel not in picks for name in channel_map.sources(channel)]
    if missing:
        present = [*recording.channels, *recording.status]
        nearest = difflib.get_close_matches(missing[0], present, n=6, cutoff=0.5)
        raise InputError(
            f"no channel {listed(map(repr, missing))}. It has {listed(dict.fromkeys(nearest + present))}."
            " Name the channels to use in a channel map (--channel_map)."
        )


def _converted(pick: Pick, unit: str) -> np.ndarray:
    try:
        factor = pick.factor * conversion_factor(pick.unit, unit)
    except InputError as error:
        raise InputError(
            f"channel {pick.source!r} has the wrong unit: {error}. Give its scale and unit in a channel map."
        ) from None
    with np.errstate(over="ignore", invalid="ignore"):  # `_require_finite` names what overflows.
        return np.asarray(pick.values, np.float64) * factor


def _require_finite(time: np.ndarray, values: np.ndarray, names: Sequence[str]) -> None:
    bad = ~(np.abs(values) <= np.finfo(np.float32).max)
    if bad.any():
        sample, channel = np.argwhere(bad)[0]
        raise InputError(
            f"channel {names[channel]!r} has a gap: {bad[:, channel].sum()} of {len(time)} values are missing"
            f" or infinite, the first at {time[sample]:g} s. Repair them, or leave out that part or channel."
        )


def _require_rate(time: np.ndarray, needed: float) -> None:
    require(0 < needed < np.inf, f"the sample rate must be a positive number of Hz, not {needed!r}.")
    too_long = time_axis.long_steps(time, needed)
    if not too_long.any():
        return
    rate = time_axis.even_rate(time)
    if rate and rate * (1 + RATE_TOLERANCE) >= needed:  # Only the rounding of its times made a step long.
        return
    if rate or too_long.mean() > 0.98:
        rate = time_axis.typical_rate(time)
        raise TooSlow(f"it is sampled at {rate:g} Hz, and {needed:g} Hz is needed.", rate, needed)
    first = int(too_long.argmax())
    steps = int(np.r_[too_long[first:], False].argmin())
    span = f"from {time[first]:g} s to {time[first + steps]:g} s"
    require(
        steps > 2 or time[first + steps] - time[first] < 1.5 * steps / needed,
        f"it has a gap: there are no samples {span}. Use the part before or after it.",
    )
    rate = float(f"{1 / np.median(np.diff(time[first : first + steps + 1])):.4g}")
    raise TooSlow(f"{span} it is sampled at {rate:g} Hz, and {needed:g} Hz is needed.", rate, needed)
