"""From a recording as its file holds it to the channels, units and rate of a data set or model."""

import difflib
import logging
from collections.abc import Sequence

import numpy as np

from hvdc_jax.data import time_axis
from hvdc_jax.data.gaps import bridged, with_lost_rows
from hvdc_jax.data.recording import Recording, check_time
from hvdc_jax.data.resampling import RATE_TOLERANCE, SAME_INSTANT, resample, resample_uneven, with_commands_held
from hvdc_jax.data.units import conversion_factor
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.formats.channel_map import ChannelMap, ChannelMapLike, Pick
from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.notes import naming

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_logger = logging.getLogger("hvdc_jax")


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
    *,
    gaps: bool = False,
    least_rate: float | None = None,
) -> tuple[float, np.ndarray]:
    """The time of the first sample, and float32 [time, channel] primary values as asked for.

    Args:
        recording: As its file holds it.
        channels: One that the map does not list is matched by its name.
        units: One for each channel. Where it is empty, the file's own stays.
        sample_rate: In Hz.
        channel_map: Which of the file's channels are meant.
        gaps: Accept missing values and holes in time. Up to two lost samples in a row are interpolated. For more,
            the result is NaN from the last good sample to the next, both excluded, in the channels that lack them.
        least_rate: In Hz. A recording slower than `sample_rate` but at least this fast is interpolated up.
    """
    channel_map, time = ChannelMap.of(channel_map), np.asarray(recording.time, np.float64)
    with naming(recording.source or "The recording"):
        require(0 < sample_rate < np.inf, f"the sample rate must be a positive number of Hz, not {sample_rate!r}.")
        needed = min(sample_rate, least_rate or sample_rate)
        check_time(time)
        values, sources = picked(recording, channels, units, channel_map)
        note_positions(recording, sources)
        if gaps:
            lost = time_axis.lost_samples(time, needed)
            check_size(len(time) + int(lost.sum()), len(channels))
            time, values = with_lost_rows(time, np.where(np.abs(values) <= _FLOAT32_MAX, values, np.nan), lost)
            values = bridged(time, values)
        else:
            _require_finite(time, values, sources)
        _require_rate(time, needed)
    return float(time[0]), _at_rate(time, values, sample_rate, channels)


def picked(
    recording: Recording, channels: Sequence[str], units: Sequence[str], channel_map: ChannelMapLike = None
) -> tuple[np.ndarray, list[str]]:
    """[time, channel] primary values at the recording's own times, gaps included, and their names in the file."""
    channel_map = ChannelMap.of(channel_map)
    picks = channel_map.pick(recording, channels)
    _require_channels(recording, channels, picks, channel_map)
    values = np.stack([_converted(picks[c], unit) for c, unit in zip(channels, units, strict=True)]).T
    return values, [picks[channel].source for channel in channels]


def note_positions(recording: Recording, sources: Sequence[str]) -> None:
    """Says which of the channels that were picked are told by nothing but their place in the file."""
    if placed := [name for name in sources if name in recording.by_position]:
        _logger.warning(
            "These channels have no names of their own, and are matched by position: %s. Every file must hold them in"
            " the same order.",
            listed(placed),
        )


def _at_rate(time: np.ndarray, values: np.ndarray, sample_rate: float, channels: Sequence[str]) -> np.ndarray:
    if time_axis.is_even_at(time, sample_rate):
        return values.astype(np.float32)
    # The filter would spread a NaN over its whole length, so it sees a straight line there.
    rate, whole = time_axis.even_rate(time), bridged(time, values, most=None)
    result = resample(whole, rate, sample_rate) if rate else resample_uneven(time, whole, sample_rate)
    missing, new_time = np.isnan(values), time[0] + np.arange(len(result)) / sample_rate
    for channel in np.flatnonzero(missing.any(axis=0)):
        result[np.interp(new_time, time, missing[:, channel]) > SAME_INSTANT, channel] = np.nan
    return with_commands_held(result, sample_rate, values, time - time[0], channels)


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
    bad = ~(np.abs(values) <= _FLOAT32_MAX)
    if bad.any():
        sample, channel = np.argwhere(bad)[0]
        raise InputError(
            f"channel {names[channel]!r} has a gap: {bad[:, channel].sum()} of {len(time)} values are missing,"
            f" overloaded or infinite, the first at {time[sample]:g} s. Repair them, or leave out that part or channel."
        )


def _require_rate(time: np.ndarray, needed: float) -> None:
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
