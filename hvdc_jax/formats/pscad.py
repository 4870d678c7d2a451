"""PSCAD's text output: NAME.inf lists the channels, and NAME_01.out, NAME_02.out ... hold ten each."""

import re
from pathlib import Path

import numpy as np

from hvdc_jax.data.names import qualified
from hvdc_jax.data.recording import Recording, named_recording
from hvdc_jax.errors import listed, require
from hvdc_jax.formats import folders
from hvdc_jax.formats.columns import Arrays
from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.notes import naming
from hvdc_jax.formats.options import ReadOptions
from hvdc_jax.formats.text import sheets, tabular

CHANNELS_PER_PART = 10
_CHANNEL = re.compile(
    r'PGB\(\s*(\d{1,9})\s*\).*?Desc="([^"]*)"(?:.*?Group="([^"]*)")?(?:.*?Units="([^"]*)")?', re.IGNORECASE
)


def read_run(inf: Path, encoding: str | None) -> Recording:
    """Reads a run from its .inf."""
    data = inf.read_bytes()
    entries = _CHANNEL.findall(data.decode(sheets.find_encoding(data, encoding), "replace"))
    require(entries, 'it lists no PSCAD channels, such as PGB(1) Output Desc="Ia". Is it a PSCAD .inf?')
    check_size(1, len(entries))
    require(
        [int(number) for number, *_ in entries] == list(range(1, len(entries) + 1)),
        "its PGB numbers do not count up from 1, so names cannot be matched to columns. Run the case again.",
    )
    time, values = np.empty(0), np.empty((0, 0))
    for index, part in enumerate(_parts(inf, len(entries))):
        first = index * CHANNELS_PER_PART
        columns = _read_part(part, min(CHANNELS_PER_PART, len(entries) - first))
        if index == 0:
            check_size(len(columns[0]), len(entries))
            time, values = np.array(columns[0], np.float64), np.empty((len(entries), len(columns[0])))
        require(
            np.array_equal(columns[0], time, equal_nan=True),
            f"{part.name} has other times ({len(columns[0])} rows) than the first part ({len(time)} rows)."
            " It is cut off or left from another run: run the case again.",
        )
        for channel, column in enumerate(columns[1:], first):
            values[channel] = column
    _, names, groups, units = ([field.strip() for field in fields] for fields in zip(*entries, strict=True))
    return named_recording(time, values.T, qualified(names, groups), units)


def _parts(inf: Path, channels: int) -> list[Path]:
    endings = [f"_{k + 1:02}.out" for k in range(-(-channels // CHANNELS_PER_PART))]
    parts = {inf.stem + ending: folders.beside(inf, inf.stem, ending) for ending in endings}
    missing = [name for name, part in parts.items() if part is None]
    require(not missing, f"its data is missing: {listed(missing)}. Copy every part beside it.")
    return [part for part in parts.values() if part]


def _read_part(part: Path, channels: int) -> Arrays:
    with naming(part.name):
        table = tabular.read_columns(part, ReadOptions(encoding="utf-8"))
    require(not table.remarks, f"{part.name} has text among its numbers. Run the case again.")
    require(
        len(table.values) == channels + 1,
        f"{part.name} has {len(table.values) - 1} channels where the .inf lists {channels}. Run the case again.",
    )
    return table.values
