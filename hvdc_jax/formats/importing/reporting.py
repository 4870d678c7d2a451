"""What `import` tells the user about many files at once."""

import collections
import contextlib
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from hvdc_jax.data.dataset import Dataset
from hvdc_jax.data.names import fold
from hvdc_jax.errors import listed, require
from hvdc_jax.files import PathLike

_NOTES_OF_A_KIND = 10
_logger = logging.getLogger("hvdc_jax")

Item = TypeVar("Item")


def refuse(source: PathLike, problems: Sequence[str]) -> None:
    """Raises one error for all problems, if there are any. Files with the same cause share its text."""
    files_by_cause = collections.defaultdict(list)
    for problem in problems:
        match = re.fullmatch(r"(.*?\.\w+): (.*)", problem, re.DOTALL)
        files_by_cause[match[2] if match else problem].append(match[1] if match else "")
    lines = "".join(
        "".join(f"\n  {file}:" for file in files) + f" {cause}" if any(files) else f"\n  {cause}"
        for cause, files in files_by_cause.items()
    )
    require(not problems, f"{source}: nothing was imported, because of {len(problems)} problem(s):{lines}")


def report_alike(labels: Sequence[str]) -> None:
    """Points out labels that differ only in case, spaces or underscores."""
    for alike in _sets_of(labels, map(fold, labels)):
        _logger.warning("The labels %s look alike, but are kept as separate classes.", listed(map(repr, alike)))


def report_given_away(data: Dataset) -> None:
    """Points out channels that are constant in each record, or step once, to a value that goes with the class."""
    for channel, name in enumerate(data.channels):
        traces, levels = data.signals[:, :, channel], data.signals[:, -1, channel]
        is_steps = all(np.count_nonzero(np.diff(trace)) < 2 for trace in traces)
        pairs = set(zip(data.labels.tolist(), levels.tolist(), strict=True))
        if is_steps and np.ptp(levels) and len(pairs) == len(data.classes):
            _logger.warning(
                "The channel %r merely repeats the label: it has one value for each class. A model would learn that"
                " and nothing else, so leave it out with --channel_map.",
                name,
            )


def report_duplicates(data: Dataset) -> None:
    """Points out records with equal samples."""
    for rows in _sets_of(range(len(data)), data.digests):
        files = listed(dict.fromkeys(f"{data.meta['file'][row]} ({data.labels[row]})" for row in rows))
        if len({data.labels[row] for row in rows}) > 1:
            _logger.warning("Duplicate records have different labels, so one is wrong: %s.", files)
        else:
            _logger.warning("Duplicate records, which a split keeps on one side: %s.", files)


@contextlib.contextmanager
def few_notes_of_a_kind() -> Iterator[None]:
    """Keeps a note that is true of a thousand files from burying the others."""
    counts: collections.Counter[str] = collections.Counter()
    last = {}
    seen = set()

    def is_among_first(note: logging.LogRecord) -> bool:
        if note.getMessage() in seen:
            return False
        seen.add(note.getMessage())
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


def _sets_of(items: Iterable[Item], keys: Iterable[str]) -> list[list[Item]]:
    """The items that share their key with another."""
    by_key = collections.defaultdict(list)
    for item, key in zip(items, keys, strict=True):
        by_key[key].append(item)
    return [same for same in by_key.values() if len(same) > 1]
