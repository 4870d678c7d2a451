"""Running a `Monitor` over a file or standard input."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hvdc_jax.data import time_axis
from hvdc_jax.data.recording import Recording
from hvdc_jax.diagnosis.model import Model
from hvdc_jax.diagnosis.monitoring import Alarm, Monitor
from hvdc_jax.diagnosis.verdict import UNKNOWN
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats import stream
from hvdc_jax.formats.channel_map import ChannelMap, ChannelMapLike
from hvdc_jax.formats.conform import picked
from hvdc_jax.formats.read import read_recording

_SHORTEST_STEP, _LONGEST_STEP = 0.4, 1.6  # Between samples, as a share of the usual. Printed times are rounded.


def monitor(
    model: Model,
    source: PathLike,
    channel_map: ChannelMapLike = None,
    wait: bool = False,
    threshold: float | None = None,
    **reading: Any,
) -> Iterator[Alarm]:
    """Yields each alarm in a file, or with "-" in standard input, as soon as its samples have been read.

    Args:
        model: An `arm_net` model.
        source: Delimited text is read in constant memory, and a file of another kind is read whole.
        channel_map: Which of the file's channels are the nine currents.
        wait: Whether to wait for a text file to grow, and not stop at its end.
        threshold: In place of the model's own.
        reading: `sample_rate`, `encoding` and `table`, as for `read_recording`.
    """
    channels, units = Monitor(model, threshold=threshold).inputs
    channel_map, watcher = ChannelMap.of(channel_map, reading.get("encoding")), None
    for piece in _pieces(source, wait, **reading):
        try:
            if watcher is None:
                rate = time_axis.typical_rate(piece.time[: stream.FIRST_ROWS])
                watcher, end = Monitor(model, rate, threshold), piece.time[0] - 1 / rate
                state = watcher.start()
            values = picked(piece, channels, units, channel_map)[0]
            steps = np.diff(piece.time, prepend=end) * rate
            require(
                steps.min() > _SHORTEST_STEP, f"its samples do not keep to {rate:g} Hz. `diagnose` takes uneven times."
            )
        except InputError as error:
            raise InputError(f"{piece.source}: {error}") from None
        gaps = np.flatnonzero(steps > _LONGEST_STEP)
        for first, last in zip([0, *gaps], [*gaps, len(steps)], strict=True):
            if first < last and steps[first] > _LONGEST_STEP:
                require(
                    last == len(steps) or last - first > 1 or steps[last : last + 8].min() <= _LONGEST_STEP,
                    f"{piece.source}: from {piece.time[first]:g} s it is sampled slower than {rate:g} Hz.",
                )
                yield Alarm(float(piece.time[first]), UNKNOWN, reason=f"{steps[first] - 1:.0f} samples are missing")
                state = watcher.start()
            before, times = state.received, piece.time[first:last]
            state, alarms = watcher.step(state, values[first:last])
            for alarm in alarms:  # The stream's own clock may drift from the count of samples.
                sample = min(max(round(alarm.time * rate) - before, 0), len(times) - 1)
                yield alarm.later(float(times[sample]) - (before + sample) / rate)
        end = piece.time[-1]


def _pieces(
    source: PathLike,
    wait: bool,
    sample_rate: float | None = None,
    encoding: str | None = None,
    table: str | None = None,
) -> Iterator[Recording]:
    if source == "-":
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as file:
            yield from stream.text_pieces(file, "standard input", sample_rate, encoding)
    elif Path(source).suffix.lower() in stream.TEXT_SUFFIXES or Path(source).is_fifo():
        with Path(source).open("rb", buffering=0) as file:
            yield from stream.text_pieces(file, str(source), sample_rate, encoding, wait)
    else:
        require(not wait, f"{source}: only delimited text can be followed as it grows.")
        yield read_recording(source, sample_rate, encoding, table)
