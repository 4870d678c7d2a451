"""The steps of an import: read every file, bring all to one standard, and cut them into records."""

import copy
import dataclasses
import functools
import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from hvdc_jax.data import time_axis
from hvdc_jax.data.dataset import Dataset, Label, find_healthy
from hvdc_jax.data.names import fold
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import InputError, listed, require
from hvdc_jax.files import PathLike, as_path
from hvdc_jax.formats.channel_map import ChannelMap, ChannelMapLike
from hvdc_jax.formats.conform import TooSlow, conform
from hvdc_jax.formats.importing import labelling, reporting, standard
from hvdc_jax.formats.importing.labelling import Piece, Record
from hvdc_jax.formats.importing.manifest import Entry, as_given, label_numbers, list_entries
from hvdc_jax.formats.importing.shelf import Shelf, temporary_shelf
from hvdc_jax.formats.options import ReadOptions, require_positive
from hvdc_jax.formats.read import read_recording


@dataclasses.dataclass(frozen=True, eq=False)
class _Part:
    """An entry that was read. `outline` has its channels but no samples, and `whole` fetches its file's."""

    entry: Entry
    whole: Callable[[], Recording]
    outline: Recording
    typical_rate: float
    slowest_rate: float


Item = TypeVar("Item", Entry, _Part, Piece)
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
    time: str | None = None,
    regression: bool | None = None,
) -> Dataset:
    """Builds a data set, or raises an InputError that lists every file that stands in the way.

    Args:
        source: A folder with a folder for each class, or a manifest.
        channel_map: The channels to take. By default, the analog channels that the files share.
        healthy: The label that means "no fault". By default, the one with a usual name, such as "normal".
        sample_rate: In Hz, of files without time.
        resample_to: The data set's rate in Hz. By default, the lowest among the files.
        window: The records' length in seconds. By default, that of the shortest file.
        crop: Take one record from each file, at its onset or else its start, and leave the rest out.
        encoding: Of the recordings, and of a manifest or map that is not Unicode. By default it is guessed.
        table: The sheet or variable to read, in files that have several.
        time: The time column, as for `read_recording`.
        regression: Whether the labels are numbers to estimate. By default, if they have a unit or mostly differ.
    """
    source, options = as_path(source, "The source"), ReadOptions(sample_rate, encoding, table, time)
    require_positive("resample_to", resample_to)
    require_positive("window", window)
    mapping = ChannelMap.of(channel_map, options.encoding)
    # Rate, channels and length are known only after the last file, so the samples wait on a shelf.
    with reporting.few_notes_of_a_kind(), temporary_shelf() as shelf:
        entries, problems = list_entries(source, options.encoding)
        require(not regression or healthy is None, "Labels to estimate have no healthy class. Leave out --healthy.")
        numbers = label_numbers(entries, regression if healthy is None else False)
        healthy = _healthy_label(healthy, entries)
        parts = _each(entries, _part_reader(options, shelf), problems)
        reporting.refuse(source, [] if parts else problems)
        outlines = [part.outline for part in parts]
        channels = mapping.channels or standard.shared_channels(outlines)
        units = standard.usual_units(outlines, channels, mapping)
        rate = resample_to or standard.lowest_rate([p.typical_rate for p in parts], [p.slowest_rate for p in parts])
        pieces = _each(parts, lambda part: _conformed(part, channels, units, rate, mapping, shelf), problems)
        reporting.refuse(source, [] if pieces else problems)
        lengths = [piece.samples for piece in pieces]
        length = standard.shortest_length(lengths, rate) if window is None else round(window * rate)
        require(length > 1, f"A window of {window} s holds under 2 samples at {rate:g} Hz. Give it in seconds.")
        plan = labelling.CuttingPlan(rate, length, healthy, crop, length_is_chosen=window is not None)
        cuts = _each(pieces, lambda piece: labelling.records_of(piece, plan), problems)
        reporting.refuse(source, problems)
        labelling.report(pieces, cuts, plan)
        data = _assemble([record for records in cuts for record in records], plan, channels, units, numbers)
        reporting.report_duplicates(data)
        reporting.report_given_away(data)
    return data


def _each(items: Iterable[Item], step: Callable[[Item], Result], problems: list[str]) -> list[Result]:
    """Takes a step with every item, and adds what fails to `problems`."""
    results = []
    for item in items:
        try:
            results.append(step(item))
        except InputError as error:
            entry = item if isinstance(item, Entry) else item.entry
            problems.append(f"{entry.place}: {error}" if entry.place else str(error))
    return results


def _healthy_label(healthy: Label | None, entries: Sequence[Entry]) -> str | None:
    labels = list(dict.fromkeys(entry.label for entry in entries))
    reporting.report_alike(labels)
    if healthy is None:
        return None if (usual := find_healthy(None, labels)) is None else str(usual)
    name = unicodedata.normalize("NFC", str(healthy))
    same = [name] if name in labels else [label for label in labels if fold(label) == fold(name)]
    # A manifest of faults alone gets its healthy records from before their onsets.
    require(
        same or not entries or any(entry.onset is not None for entry in entries),
        f"The healthy label {name!r} is not among the labels: {listed(map(repr, labels), 20)}.",
    )
    return same[0] if same else name


def _part_reader(options: ReadOptions, shelf: Shelf) -> Callable[[Entry], _Part]:
    @functools.cache  # Many rows may label parts of one file.
    def shelved(path: Path, own_table: str | None) -> Callable[[], Recording]:
        return shelf.put(
            read_recording(path, options.sample_rate, options.encoding, own_table or options.table, options.time)
        )

    def read_part(entry: Entry) -> _Part:
        whole = shelved(entry.path, entry.table)
        part = labelling.part_of(whole(), entry)
        outline = copy.deepcopy(part.select(slice(0)))  # An empty view would keep all the samples in memory.
        return _Part(entry, whole, outline, time_axis.typical_rate(part.time), time_axis.slowest_rate(part.time))

    return read_part


def _conformed(
    part: _Part, channels: Sequence[str], units: Sequence[str], rate: float, mapping: ChannelMap, shelf: Shelf
) -> Piece:
    recording = labelling.part_of(part.whole(), part.entry)
    try:
        start, values = conform(recording, channels, units, rate, mapping)
    except TooSlow as error:
        raise InputError(
            f"{error} Pass --resample_to={error.rate:g}, or pick a part by a manifest's start and end."
        ) from None
    trigger = None
    if recording.start and recording.trigger:
        trigger = start + (recording.trigger - recording.start).total_seconds()
    return Piece(part.entry, start, len(values), shelf.put(values), trigger)


def _assemble(
    records: Sequence[Record],
    plan: labelling.CuttingPlan,
    channels: Sequence[str],
    units: Sequence[str],
    numbers: dict[str, float] | None,
) -> Dataset:
    entries = [record.piece.entry for record in records]
    texts = [record.label for record in records]
    labels: Sequence[Label] = [numbers[text] for text in texts] if numbers else as_given(texts)
    healthy = next((given for given in labels if str(given) == plan.healthy), None)
    if healthy is None and plan.healthy is not None:
        raise InputError(f"No record has the healthy label {plan.healthy!r}: no window fits before an onset.")
    files: dict[Path, str] = {}  # Every spelling of a path is one file.
    for entry in entries:
        files.setdefault(entry.path.resolve(), entry.name)
    groups = as_given([entry.group or files[entry.path.resolve()] for entry in entries])
    is_grouped = len(files) < len(records) or any(entry.group for entry in entries)
    meta = pd.DataFrame(
        {"file": r.piece.entry.name, "start": r.start, "onset": math.nan if r.onset is None else r.onset}
        | dict(r.piece.entry.facts)
        for r in records
    )
    if meta["onset"].isna().all():  # A method must not take it for something to learn.
        meta = meta.drop(columns="onset")
    signals = np.empty((len(records), plan.length, len(channels)), np.float32)
    for row, record in enumerate(records):
        signals[row] = record.piece.fetch()[record.first : record.first + plan.length]
    return Dataset.from_arrays(
        signals,
        labels,
        plan.rate,
        channels,
        units,
        groups if is_grouped else None,
        meta,
        healthy,
        regression=bool(numbers),
        label_unit=entries[0].unit,
    )
