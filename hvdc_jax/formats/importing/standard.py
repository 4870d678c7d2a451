"""What files of different channels, units, rates and lengths are brought to, unless the user says."""

import collections
import contextlib
import logging
import statistics
from collections.abc import Sequence

import numpy as np

from hvdc_jax.data import units
from hvdc_jax.data.names import fold
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.formats.channel_map import ChannelMap

# A file this many times slower or shorter than the median is reported, and does not set the standard.
_OUTLIER = 10
_logger = logging.getLogger("hvdc_jax")


def shared_channels(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """The channels that at least half the files have. A file that lacks one of them is a bad file."""
    layouts = collections.Counter(recording.channels for recording in recordings)
    spellings: dict[str, str] = {}
    counts: collections.Counter[str] = collections.Counter()
    for names, files in layouts.most_common():
        folded = collections.Counter(map(fold, names))
        for name in names:
            counts[spellings.setdefault(fold(name) if folded[fold(name)] == 1 else name, name)] += files
    shared = tuple(name for name, files in counts.items() if 2 * files >= len(recordings))
    require(
        shared,
        f"The files share no analog channel; among them are {listed(counts) or 'none'}."
        " Name the channels to use in a channel map (--channel_map).",
    )
    if rare := [name for name in counts if name not in shared]:
        _logger.warning("Most files lack these channels, so they are left out: %s.", listed(rare, 20))
    return shared


def usual_units(recordings: Sequence[Recording], channels: Sequence[str], mapping: ChannelMap) -> list[str]:
    """Each channel's most frequent unit."""
    found: dict[str, collections.Counter[str]] = {channel: collections.Counter() for channel in channels}
    for recording in recordings:
        with contextlib.suppress(InputError):  # Conforming the file reports it.
            for channel, pick in mapping.pick(recording, channels).items():
                found[channel]["" if units.is_blank(pick.unit) else pick.unit] += 1
    usual = [max(counts.keys() - {""}, key=lambda u: (counts[u], u), default="") for counts in found.values()]
    if partly := [f"{c} ({unit})" for c, unit in zip(channels, usual, strict=True) if unit and found[c][""]]:
        _logger.warning("Some files give no unit, and are taken to have that of the rest: %s.", listed(partly))
    return usual


def lowest_rate(typical: Sequence[float], slowest: Sequence[float]) -> float:
    """From each file's typical and slowest rate."""
    rate = min(rate for rate in (*slowest, *typical) if rate * _OUTLIER >= np.median(typical))
    # Rounded time stamps give a rate a little off the nominal one, which most files will have.
    rate = statistics.mode([other for other in typical if abs(other / rate - 1) < 0.01] or [rate])
    if max(typical) > 1.01 * rate:
        _logger.warning(
            "The rates go up to %g Hz. All are resampled to the lowest, %g Hz; --resample_to sets another.",
            max(typical),
            rate,
        )
    return rate


def shortest_length(lengths: Sequence[int], rate: float) -> int:
    """From each file's number of samples at that rate."""
    length = min(samples for samples in lengths if samples * _OUTLIER >= np.median(lengths))
    require(length > 1, f"At {rate:g} Hz the files have under 2 samples. Give a higher --resample_to.")
    return length
