"""A file or standard input as evenly spaced samples of the wanted channels, and notices of what is wrong with it."""

import collections
import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hvdc_jax.data.recording import Recording
from hvdc_jax.data.resampling import RATE_TOLERANCE
from hvdc_jax.errors import require
from hvdc_jax.formats import comtrade, folders, notes
from hvdc_jax.formats.channel_map import ChannelMap
from hvdc_jax.formats.conform import note_positions, picked
from hvdc_jax.formats.options import ReadOptions
from hvdc_jax.formats.read import read_file
from hvdc_jax.formats.stream import arrivals, dialects, pacing, rows
from hvdc_jax.formats.stream.events import Flaw, Notice, Samples

STANDARD_INPUT = Path("-")
_NOTICES_OF_A_KIND, _NOTICE_SECONDS = 3, 60  # At most so many in that much of a stream.

Inputs = Callable[[Recording], tuple[Sequence[str], Sequence[str]]]  # The channels to take from it, and their units.


class Rows(NamedTuple):
    time: np.ndarray
    values: np.ndarray  # [time, channel]
    channels: tuple[str, ...]


def read_stream(
    source: Path,
    inputs: Inputs,
    channel_map: ChannelMap,
    options: ReadOptions,
    wait: bool = False,
) -> Iterator[Samples | Notice]:
    """Yields samples as soon as they have been read. With `wait`, the end of a file is not the end."""
    events = _with_few_notices(_paced(_picked(_pieces(source, options, wait), inputs, channel_map)))
    while True:
        with notes.naming("standard input" if source == STANDARD_INPUT else source), np.errstate(all="ignore"):
            event = next(events, None)
        if event is None:
            return
        yield event


def _pieces(source: Path, options: ReadOptions, wait: bool) -> Iterator[Recording | Flaw]:
    reader = rows.RowReader(functools.partial(dialects.table_dialect, options=options))
    if source == STANDARD_INPUT or source.is_fifo():
        pipe = sys.stdin.fileno() if source == STANDARD_INPUT else source
        with open(pipe, "rb", buffering=0, closefd=source != STANDARD_INPUT) as file:
            yield from reader.read(arrivals.whole_lines(arrivals.from_pipe(file), options.encoding))
        return
    require(source.is_file(), "it is a folder. Give the name of a file." if source.is_dir() else "no such file.")
    cfg = folders.beside(source, source.stem, ".cfg") if source.suffix.lower() in (".cfg", ".dat") else None
    if cfg and wait and comtrade.read_header(cfg, options.encoding).data_type == "ASCII":
        source = folders.data_file(cfg)
        reader = rows.RowReader(functools.partial(dialects.comtrade_dialect, cfg=cfg, options=options), True)
    elif cfg or not folders.is_delimited_text(source) or (options.table and not wait):
        require(not wait, "only delimited text and ASCII COMTRADE can be followed as they grow.")
        yield read_file(source, options)
        return
    yield from reader.read(arrivals.whole_lines(arrivals.from_file(source, wait), options.encoding))


def _picked(pieces: Iterator[Recording | Flaw], inputs: Inputs, channel_map: ChannelMap) -> Iterator[Rows | Flaw]:
    known_channels = None
    for piece in pieces:
        if isinstance(piece, Flaw):
            yield piece
            continue
        if is_new := piece.channels != known_channels:
            channels, units = inputs(piece)
        values, sources = picked(piece, channels, units, channel_map)
        if is_new:
            note_positions(piece, sources)
            known_channels = piece.channels
        yield Rows(piece.time, values, tuple(channels))


def _paced(events: Iterator[Rows | Flaw]) -> Iterator[Samples | Flaw]:
    """The rate is learned from the first rows, and again from those of each new file. Until then they wait."""
    pacer, is_learning = None, True
    waiting: list[Rows | Flaw] = []
    for event in itertools.chain(events, [None]):
        waiting += [] if event is None else [event]
        if is_learning:
            count = sum(1 if isinstance(held, Flaw) else len(held.time) for held in waiting)
            if count < rows.FIRST_ROWS and event is not None and event is not rows.NEW_FILE:
                continue
            pacer = _pacer_for([held for held in waiting if not isinstance(held, Flaw)], pacer)
        for held in waiting:
            yield from [held] if isinstance(held, Flaw) else pacer.take(held.time, held.values) if pacer else []
        if pacer and event is rows.NEW_FILE:
            pacer.forget_rows()
        waiting, is_learning = [], pacer is None or event is rows.NEW_FILE


def _pacer_for(first: list[Rows], pacer: pacing.Pacer | None) -> pacing.Pacer | None:
    """The one at hand, unless these rows come at another rate, or have other channels."""
    time = np.concatenate([np.empty(0), *(held.time for held in first)])[: rows.FIRST_ROWS]
    if np.isfinite(time).sum() < 2:
        return pacer
    rate = pacing.usual_rate(time)
    if pacer and abs(rate / pacer.rate - 1) <= RATE_TOLERANCE and pacer.channels == first[0].channels:
        return pacer
    return pacing.Pacer(rate, first[0].channels)


def _with_few_notices(events: Iterator[Samples | Flaw]) -> Iterator[Samples | Notice]:
    """Tells the first flaws of each kind at once. Further ones are counted into its next notice."""
    told: dict[str, collections.deque[float]] = collections.defaultdict(
        lambda: collections.deque([-np.inf] * _NOTICES_OF_A_KIND, _NOTICES_OF_A_KIND)
    )
    withheld: dict[str, tuple[int, str]] = {}
    now, elapsed, step = 0.0, 0.0, 0.0
    for event in events:
        if isinstance(event, Samples):
            step = 1 / event.rate
            now, elapsed = float(event.time[-1]), elapsed + step * len(event.time)
            yield event
            due = [kind for kind in withheld if elapsed - told[kind][0] >= _NOTICE_SECONDS]
        else:
            elapsed += step  # So that a stream of nothing but flaws is not silent.
            withheld[event.kind] = withheld.get(event.kind, (0, ""))[0] + 1, event.reason
            is_due = event is rows.NEW_FILE or elapsed - told[event.kind][0] >= _NOTICE_SECONDS
            due = [event.kind] * is_due
        for kind in due:
            told[kind].append(elapsed)
            yield _notice(now, *withheld.pop(kind))
    yield from (_notice(now, *last) for last in withheld.values())


def _notice(time: float, count: int, reason: str) -> Notice:
    return Notice(time, reason if count == 1 else f"{reason} ({count} of this kind since the last notice)")
