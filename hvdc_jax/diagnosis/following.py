"""Running a `Monitor` over a file or standard input."""

from collections.abc import Iterator
from typing import Unpack

from hvdc_jax.data.recording import Recording
from hvdc_jax.decision.alarm import Alarm
from hvdc_jax.decision.verdict import UNKNOWN
from hvdc_jax.diagnosis.model import Model, as_model
from hvdc_jax.diagnosis.monitoring import Monitor, stream_rule
from hvdc_jax.files import PathLike, as_path
from hvdc_jax.formats.channel_map import ChannelMap, ChannelMapLike
from hvdc_jax.formats.options import ReadKeywords, ReadOptions
from hvdc_jax.formats.stream.events import Notice, Samples
from hvdc_jax.formats.stream.source import read_stream


def monitor(
    model: Model | PathLike,
    source: PathLike,
    channel_map: ChannelMapLike = None,
    wait: bool = False,
    threshold: float | None = None,
    **reading: Unpack[ReadKeywords],
) -> Iterator[Alarm]:
    """Yields each alarm in a file, or with "-" in standard input, as soon as its samples have been read.

    Args:
        model: One whose method can watch a stream.
        source: Delimited text is read in constant memory, and a file of another kind is read whole.
        channel_map: Which of the file's channels are the model's.
        wait: Whether to wait for a text file to grow or to be replaced, and not stop at its end.
        threshold: In place of the model's own.
        reading: `sample_rate`, `encoding`, `table` and `time`, as for `read_recording`.
    """
    model = as_model(model)
    path, options = as_path(source, "The stream"), ReadOptions(**reading)
    rule, wiring = stream_rule(model, "Monitoring"), model.wiring(ChannelMap.of(channel_map, options.encoding))
    Monitor(model, threshold=threshold)  # It checks the threshold before anything is read.

    def inputs(piece: Recording) -> tuple[list[str], list[str]]:
        columns = rule.columns_in(model, piece, wiring)
        names, units = rule.further_channels(piece, wiring)
        return [model.channels[k] for k in columns] + names, [model.units[k] for k in columns] + units

    events = read_stream(path, inputs, wiring, options, wait)
    return _alarms(model, events, threshold)


def _alarms(model: Model, events: Iterator[Samples | Notice], threshold: float | None) -> Iterator[Alarm]:
    for event in events:
        if isinstance(event, Notice):
            yield Alarm(event.time, UNKNOWN, reason=event.reason)
            continue
        if not event.before:
            watcher = Monitor(model, event.rate, threshold, event.channels)
            state = watcher.start()
        state, alarms = watcher.step(state, event.values)
        yield from (alarm.later(event.offset(alarm.time)) for alarm in alarms)
