"""Cutting a recording into windows of one length, on either side of a fault's onset."""

import dataclasses

# Exports of one duration differ by a few samples. A rest this small is cut off, not given a window.
SLACK = 0.02


@dataclasses.dataclass(frozen=True)
class Window:
    """`first` is its first sample; `before_onset` says that it ends before the fault begins."""

    first: int
    before_onset: bool = False


def fits_once(samples: int, length: int) -> bool:
    """Whether one window holds all of a recording, but for the slack."""
    return samples - length <= max(1, SLACK * length)


def cut(samples: int, length: int, onset: int | None) -> list[Window]:
    """Windows that cover a recording. `onset` is the first sample of the fault.

    They are laid out from the onset, so that none holds just a sliver of the fault. The outermost
    overlap their neighbours to reach the ends.
    """
    if onset is None or onset <= 0:
        return [Window(first) for first in _cover(samples, length)]
    if onset >= samples:
        return [Window(first, before_onset=True) for first in _cover(samples, length)]
    if fits_once(samples, length):
        return [Window(0 if onset < length else samples - length)]
    lead = [onset - length - first for first in _cover(onset, length)] if onset >= length else []
    pivot = min(onset, samples - length)
    fault = [Window(pivot + first) for first in _cover(samples - pivot, length)]
    return [Window(first, before_onset=True) for first in reversed(lead)] + fault


def _cover(samples: int, length: int) -> list[int]:
    firsts = list(range(0, samples - length + 1, length))
    return firsts if fits_once(samples - firsts[-1], length) else [*firsts, samples - length]
