"""Which samples of a recording become records, and which label each one gets."""

import dataclasses
import logging
import math
from collections.abc import Callable, Sequence

import numpy as np

from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import listed, require
from hvdc_jax.formats.importing import cutting
from hvdc_jax.formats.importing.manifest import Entry

_logger = logging.getLogger("hvdc_jax")


@dataclasses.dataclass(frozen=True)
class CuttingPlan:
    """How all files are cut: into records of `length` samples at `rate` Hz."""

    rate: float
    length: int
    healthy: str | None
    crop: bool
    length_is_chosen: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Piece:
    """An entry at the data set's rate. `fetch` gives its [time, channel] values. Times are on the file's own axis."""

    entry: Entry
    start: float
    samples: int
    fetch: Callable[[], np.ndarray]
    trigger: float | None


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    """One window of a piece, from sample `first`. `start` is on the file's axis, and `onset` counts from `start`."""

    piece: Piece
    first: int
    label: str
    start: float
    onset: float | None


def part_of(recording: Recording, entry: Entry) -> Recording:
    """The samples from the entry's start up to its end."""
    time = recording.time
    first_step, last_step = time[1] - time[0], time[-1] - time[-2]
    for name in ("start", "end", "onset"):
        value = getattr(entry, name)
        # A recording may well begin after its fault did.
        earliest = -np.inf if name == "onset" else time[0] - 1.001 * first_step
        require(
            value is None or earliest <= value <= time[-1] + 1.5 * last_step,
            f"{entry.path}: it runs from {time[0]:g} s to {time[-1]:g} s, so its {name} cannot be at"
            f" {value} s. Give it in seconds on that axis.",
        )
    margin = 1e-3 * min(first_step, last_step)  # A time typed as 0.3 means the sample at 0.29999999.
    first = 0 if entry.start is None else int(np.searchsorted(time, entry.start - margin))
    end = len(time) if entry.end is None else int(np.searchsorted(time, entry.end - margin))
    require(end - first > 1, f"{entry.path}: fewer than 2 samples lie between its start and its end.")
    return recording.select(slice(first, end))


def records_of(piece: Piece, plan: CuttingPlan) -> list[Record]:
    """Cuts a piece into records. None that ends before the onset carries the fault's label."""
    entry, samples = piece.entry, piece.samples
    duration, window = f"{samples / plan.rate:g} s", f"{plan.length / plan.rate:g} s"
    require(
        samples >= plan.length,
        f"{entry.path}: it lasts {duration}, and the records are to last {window}."
        " Remove it, or give a shorter --window.",
    )
    onset = _onset(piece, plan)
    require(
        onset is not None or not _is_long_fault(piece, plan) or plan.length_is_chosen or plan.crop,
        f"{entry.path}: it lasts {duration} and the shortest file {window}, and nothing says where its fault"
        " is. Give its onset in a manifest, or pass --crop to keep its beginning, or"
        f" --window={plan.length / plan.rate:g} if its label holds throughout.",
    )
    first_faulty = None if onset is None else math.ceil((onset - piece.start) * plan.rate - 1e-3)
    windows = cutting.cut(samples, plan.length, first_faulty)
    if plan.crop:
        windows = [next((window for window in windows if not window.before_onset), windows[0])]
    # A trigger follows its fault by an unknown delay, so what precedes it is not known to be healthy.
    before_label = None if entry.onset is None else plan.healthy
    records = []
    for cut in windows:
        label = before_label if cut.before_onset else entry.label
        start = piece.start + cut.first / plan.rate
        own_onset = None if onset is None or entry.onset is None or cut.before_onset else onset - start
        if label is not None:
            records.append(Record(piece, cut.first, label, start, own_onset))
    require(records, f"{entry.path}: all of it lies before its onset. Name the label for that with --healthy.")
    return records


def report(pieces: Sequence[Piece], cuts: Sequence[Sequence[Record]], plan: CuttingPlan) -> None:
    """Tells the user how files were cut, and what of them is in no record."""
    window = plan.length / plan.rate
    if split := sum(len(records) > 1 for records in cuts):
        _logger.warning("%d file(s) were cut into several records of %g s.", split, window)
    long_faults = [piece for piece in pieces if _is_long_fault(piece, plan) and piece.entry.onset is None]
    if triggered := [piece.entry.name for piece in long_faults if _onset(piece, plan) is not None]:
        _logger.warning(
            "Without an onset in a manifest, these files are used from their trigger on: %s.",
            listed(triggered),
        )
    if not plan.crop and (whole := [p.entry.name for p in long_faults if _onset(p, plan) is None]):
        _logger.warning("These files have no onset, so every window carries their label: %s.", listed(whole))
    unused = []
    for piece, records in zip(pieces, cuts, strict=True):
        used = np.minimum(np.diff([record.start for record in records]), window).sum() + window
        if (rest := piece.samples / plan.rate - used) > 0.5 / plan.rate:
            unused.append((rest, piece.entry.name))
    if unused:
        has_onsets = plan.healthy is None and any(piece.entry.onset is not None for piece in pieces)
        _logger.warning(
            "Records last %g s, which leaves out parts of %s.%s",
            window,
            listed(f"{name} ({rest:.3g} s)" for rest, name in sorted(unused, reverse=True)),
            " With --healthy=LABEL, windows before an onset are kept under that label." * has_onsets,
        )


def _is_long_fault(piece: Piece, plan: CuttingPlan) -> bool:
    return piece.entry.label != plan.healthy and not cutting.fits_once(piece.samples, plan.length)


def _onset(piece: Piece, plan: CuttingPlan) -> float | None:
    """The manifest's onset or, for a fault longer than a record, a trigger within it."""
    if piece.entry.onset is not None:
        return None if piece.entry.label == plan.healthy else piece.entry.onset
    end = piece.start + (piece.samples - 1) / plan.rate
    is_within = piece.trigger is not None and piece.start < piece.trigger < end
    return piece.trigger if is_within and _is_long_fault(piece, plan) else None
