"""A data set from the user's own recordings."""

import collections
import contextlib
import logging
import math
import re
import statistics
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from hvdc_jax.data import time_axis, units
from hvdc_jax.data.channel_map import ChannelMap, ChannelMapLike
from hvdc_jax.data.conform import TooSlow, conform
from hvdc_jax.data.dataset import Dataset, Label
from hvdc_jax.data.names import fold
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats import labelling
from hvdc_jax.formats.labelling import Piece, Record
from hvdc_jax.formats.manifest import Entry, as_given, list_entries
from hvdc_jax.formats.read import read_recording

# A file this many times slower or shorter than the median is reported, and does not set the standard.
_OUTLIER = 10
_NOTES_OF_A_KIND = 10
_logger = logging.getLogger("hvdc_jax")

Item = TypeVar("Item", Entry, Piece, "tuple[Entry, Recording]")
Result = TypeVar("Result")


def import_recordings(
    source: PathLike,
    *,
    channel_map: ChannelMapLike = None,
    healthy: Label | None = None,
    sample_rate: float | None = None,
    resample_to: float | None = None,
    window: float | None = None,
    crop: bool = False,
    encoding: str | None = None,
    table: str | None = None,
) -> Dataset:
    """Builds a data set, or raises an InputError that lists every file that stands in the way.

    Args:
        source: A folder with a folder for each class, or a manifest.
        channel_map: The channels to take. By default, the analog channels that the files share.
        healthy: The label that means "no fault". By default "normal", if that is a label.
        sample_rate: In Hz, of files without time.
        resample_to: The data set's rate in Hz. By default, the lowest among the files.
        window: The records' length in seconds. By default, that of the shortest file.
        crop: Take one record from each file, at its onset or else its start, and leave the rest out.
        encoding: Of the recordings, and of a manifest or map that is not Unicode. By default it is guessed.
        table: The sheet or variable to read, in files that have several.
    """
    for name, value in {"sample_rate": sample_rate, "resample_to": resample_to, "window": window}.items():
        require(value is None or 0 < value < np.inf, f"{name} must be a positive number, not {value!r}.")
    mapping = ChannelMap.of(channel_map, encoding)
    with _few_notes_of_a_kind():
        entries, problems = list_entries(Path(source), encoding)
        healthy = _healthy_label(healthy, entries)
        parts = _each(entries, _part_reader(sample_rate, encoding, table), problems)
        _refuse(source, [] if parts else problems)
        recordings = [recording for _, recording in parts]
        channels = mapping.channels or _shared_channels(recordings)
        channel_units = _usual_units(recordings, channels, mapping)
        rate = resample_to or _lowest_rate(recordings)
        pieces = _each(parts, lambda part: _conformed(*part, channels, channel_units, rate, mapping), problems)
        _refuse(source, [] if pieces else problems)
        length = _shortest_length(pieces, rate) if window is None else round(window * rate)
        require(length > 1, f"A window of {window} s holds under 2 samples at {rate:g} Hz. Give it in seconds.")
        plan = labelling.Plan(rate, length, healthy, crop, length_is_chosen=window is not None)
        cuts = _each(pieces, lambda piece: labelling.records_of(piece, plan), problems)
        _refuse(source, problems)
        labelling.report(pieces, cuts, plan)
        data = _assemble([record for records in cuts for record in records], plan, channels, channel_units)
        _report_duplicates(data)
    return data


def _each(items: Iterable[Item], step: Callable[[Item], Result], problems: list[str]) -> list[Result]:
    """Takes a step with every item, and adds what fails to `problems`."""
    results = []
    for item in items:
        try:
            results.append(step(item))
        except InputError as error:
            entry = item if isinstance(item, Entry) else item.entry if isinstance(item, Piece) else item[0]
            problems.append(f"{entry.place}: {error}" if entry.place else str(error))
    return results


def _refuse(source: PathLike, problems: list[str]) -> None:
    files_by_cause = collections.defaultdict(list)
    for problem in problems:
        match = re.fullmatch(r"(.*?\.\w+): (.*)", problem, re.DOTALL)
        files_by_cause[match[2] if match else problem].append(match[1] if match else "")
    lines = "".join(
        "".join(f"\n  {file}:" for file in files) + f" {cause}" if any(files) else f"\n  {cause}"
        for cause, files in files_by_cause.items()
    )
    require(not problems, f"{source}: nothing was imported, because of {len(problems)} problem(s):{lines}")


def _healthy_label(healthy: Label | None, entries: Sequence[Entry]) -> str | None:
    labels = list(dict.fromkeys(entry.label for entry in entries))
    for alike in _sets_of(labels, map(fold, labels)):
        _logger.warning("The labels %s look alike, but are kept as separate classes.", listed(map(repr, alike)))
    if healthy is None:
        return next((label for label in labels if label.lower() == "normal"), None)
    name = unicodedata.normalize("NFC", str(healthy))
    same = [name] if name in labels else [label for label in labels if fold(label) == fold(name)]
    # A manifest of faults alone gets its healthy records from before their onsets.
    require(
        same or not entries or any(entry.onset is not None for entry in entries),
        f"The healthy label {name!r} is not among the labels: {listed(map(repr, labels), 20)}.",
    )
    return same[0] if same else name


def _part_reader(
    sample_rate: float | None, encoding: str | None, table: str | None
) -> Callable[[Entry], tuple[Entry, Recording]]:
    recordings: dict[tuple[Path, str | None], Recording] = {}  # Many rows may label parts of one file.

    def read_part(entry: Entry) -> tuple[Entry, Recording]:
        key = (entry.path, entry.table)
        if key not in recordings:
            recordings[key] = read_recording(entry.path, sample_rate, encoding, entry.table or table)
        return entry, labelling.part_of(recordings[key], entry)

    return read_part


def _shared_channels(recordings: Sequence[Recording]) -> tuple[str, ...]:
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


def _usual_units(recordings: Sequence[Recording], channels: Sequence[str], mapping: ChannelMap) -> list[str]:
    found: dict[str, collections.Counter[str]] = {channel: collections.Counter() for channel in channels}
    for recording in recordings:
        with contextlib.suppress(InputError):  # Conforming the file reports it.
            for channel, pick in mapping.pick(recording, channels).items():
                found[channel]["" if units.is_blank(pick.unit) else pick.unit] += 1
    usual = [max(counts.keys() - {""}, key=lambda u: (counts[u], u), default="") for counts in found.values()]
    if partly := [f"{c} ({unit})" for c, unit in zip(channels, usual, strict=True) if unit and found[c][""]]:
        _logger.warning("Some files give no unit, and are taken to have that of the rest: %s.", listed(partly))
    return usual


def _lowest_rate(recordings: Sequence[Recording]) -> float:
    typical = [time_axis.typical_rate(recording.time) for recording in recordings]
    slowest = [time_axis.slowest_rate(recording.time) for recording in recordings]
    rate = min(rate for rate in slowest + typical if rate * _OUTLIER >= np.median(typical))
    # Rounded time stamps give a rate a little off the nominal one, which most files will have.
    rate = statistics.mode([other for other in typical if abs(other / rate - 1) < 0.01] or [rate])
    if max(typical) > 1.01 * rate:
        _logger.warning(
            "The rates go up to %g Hz. All are resampled to the lowest, %g Hz; --resample_to sets another.",
            max(typical),
            rate,
        )
    return rate


def _conformed(
    entry: Entry,
    recording: Recording,
    channels: Sequence[str],
    channel_units: Sequence[str],
    rate: float,
    mapping: ChannelMap,
) -> Piece:
    try:
        start, values = conform(recording, channels, channel_units, rate, mapping)
    except TooSlow as error:
        raise InputError(
            f"{error} Pass --resample_to={error.rate:g}, or pick a part by a manifest's start and end."
        ) from None
    trigger = None
    if recording.start and recording.trigger:
        trigger = start + (recording.trigger - recording.start).total_seconds()
    return Piece(entry, start, values, trigger)


def _shortest_length(pieces: Sequence[Piece], rate: float) -> int:
    lengths = [len(piece.values) for piece in pieces]
    length = min(samples for samples in lengths if samples * _OUTLIER >= np.median(lengths))
    require(length > 1, f"At {rate:g} Hz the files have under 2 samples. Give a higher --resample_to.")
    return length


def _assemble(
    records: Sequence[Record], plan: labelling.Plan, channels: Sequence[str], channel_units: Sequence[str]
) -> Dataset:
    entries = [record.entry for record in records]
    labels = as_given([record.label for record in records])
    healthy = next((given for given in labels if str(given) == plan.healthy), None)
    if healthy is None and plan.healthy is not None:
        raise InputError(f"No record has the healthy label {plan.healthy!r}: no window fits before an onset.")
    files: dict[Path, str] = {}  # Every spelling of a path is one file.
    for entry in entries:
        files.setdefault(entry.path.resolve(), entry.name)
    groups = as_given([entry.group or files[entry.path.resolve()] for entry in entries])
    is_grouped = len(files) < len(records) or any(entry.group for entry in entries)
    meta = pd.DataFrame(
        {"file": r.entry.name, "start": r.start, "onset": math.nan if r.onset is None else r.onset}
        | dict(r.entry.facts)
        for r in records
    )
    signals = np.stack([record.values for record in records])
    return Dataset.from_arrays(
        signals, labels, plan.rate, channels, channel_units, groups if is_grouped else None, meta, healthy
    )


def _report_duplicates(data: Dataset) -> None:
    for rows in _sets_of(range(len(data)), data.digests):
        files = listed(dict.fromkeys(f"{data.meta['file'][row]} ({data.labels[row]})" for row in rows))
        if len({data.labels[row] for row in rows}) > 1:
            _logger.warning("Duplicate records have different labels, so one is wrong: %s.", files)
        else:
            _logger.warning("Duplicate records, which a split keeps on one side: %s.", files)


def _sets_of(items: Iterable[Result], keys: Iterable[str]) -> list[list[Result]]:
    """The items that share their key with another."""
    by_key = collections.defaultdict(list)
    for item, key in zip(items, keys, strict=True):
        by_key[key].append(item)
    return [same for same in by_key.values() if len(same) > 1]


@contextlib.contextmanager
def _few_notes_of_a_kind() -> Iterator[None]:
    """Keeps a note that is true of a thousand files from burying the others."""
    counts: collections.Counter[str] = collections.Counter()
    last = {}

    def is_among_first(note: logging.LogRecord) -> bool:
        counts[note.msg] += 1
        last[note.msg] = note
        return counts[note.msg] <= _NOTES_OF_A_KIND

    _logger.addFilter(is_among_first)
    try:
        yield
    finally:
        _logger.removeFilter(is_among_first)
        for kind, count in counts.items():
            if count > _NOTES_OF_A_KIND:
                _logger.warning("%d more notes like this: %s", count - _NOTES_OF_A_KIND, last[kind].getMessage())
