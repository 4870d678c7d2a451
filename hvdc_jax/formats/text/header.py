"""Names, units and settings from the rows above a table's numbers, and from the columns beside them."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

from hvdc_jax.data import units
from hvdc_jax.data.names import fold
from hvdc_jax.errors import listed, require
from hvdc_jax.formats.headings import is_time_name, split_heading
from hvdc_jax.formats.notes import note
from hvdc_jax.formats.text import numerals, sheets

# What instruments call their settings, as `fold` spells it.
_SETTINGS = {
    "name": re.compile(r"source|tracename"),
    "unit": re.compile(r"(vertical|y|v|channel|signal)?units?(label)?|einheit(en)?"),
    "time unit": re.compile(r"(horizontal|x|h|time)units?"),
    "step": re.compile(r"sampl(e|ing)(interval|period)|timestep|dt|deltax|hresolution"),
    "rate": re.compile(r"sampl(e|ing)(rate|frequency)|fs|abtastrate"),
    "other": re.compile(r".*(probe|coupling|range|scale|offset|model|date|label|type|mode|comment|title|length).*"),
}
_SETTING_IN_ONE_CELL = re.compile(r"[#%\s]*([^:=]+?)\s*[:=]\s*(.+)")
_QUANTITY = re.compile(r"([-+\d.,]+(?:[eE][-+]?\d+)?)\s*(\S*)")
_VALUE = re.compile(r"[-+]?[\d.,:/ TZ+-]+\s*[^\W\d]{0,3}")  # A number, a date or a quantity.
# PowerFactory puts an object above each variable, which is like "m:u1" unless the user has it spelt out.
_OBJECT_VARIABLE, _OBJECTS = re.compile(r"[a-z]:\w"), "All calculations"


@dataclasses.dataclass(frozen=True)
class TableHeader:
    """Headings and units by position, empty where there is none, and the sample rate if a setting states it."""

    names: list[str]
    units: list[str]
    sample_rate: float | None


def setting_kind(key: str) -> str | None:
    """Which of the settings a cell names, if any."""
    name = fold(units.split_unit(key.rstrip(":= "))[0]).lstrip("#%")
    kinds = (kind for kind, pattern in _SETTINGS.items() if pattern.fullmatch(name))
    return next(kinds, "other" if key.endswith((":", "=")) else None)


def read_header(above: Sequence[tuple[int, list[str]]], filled: list[int], width: int, separator: str) -> TableHeader:
    """From the numbered rows above the data. `filled` are the positions of the columns of numbers."""
    rows = [_join_units(cells, width) if separator == sheets.WHITESPACE else cells for _, cells in above]
    rows = [[cells[0].lstrip("#% ") or cells[0], *cells[1:]] if cells else [""] for cells in rows]
    end = _end_of_header(rows, filled)
    column_units: list[str] = []
    if end > 1 and _are_units(rows[end - 1], rows[end - 2], filled):
        column_units, end = [cell.strip("()[] ") for cell in rows[end - 1]], end - 1
        column_units[0] = "" if setting_kind(column_units[0]) else column_units[0]
    names = rows[end - 1] if end else [""]
    if filled[0] == 1 and (titled := [cells for cells in rows if setting_kind(cells[0]) == "name"]):
        names = ["", *titled[0][1:]]  # Yokogawa keeps the first column for the names of its settings.
    elif _stated_rate([names]) or not (end and (any(names[1:]) or filled == [0] or is_time_name(names[0]))):
        names = []
    else:
        require(
            len(names) == width if separator == sheets.WHITESPACE else len(names) > filled[-1],
            f"the row above the numbers has {len(names)} name(s) for {width} columns. Give each column one"
            " name, and check that no number contains the separator.",
        )
        adjacent = [k for k in range(end - 1) if above[end - 1][0] - above[k][0] == end - 1 - k]
        names = _with_upper_rows(names, [rows[k] for k in adjacent], filled, separator)
    header = TableHeader(_padded(names, width), _padded(column_units, width), _stated_rate(rows))
    others = rows[: end - bool(names)] + rows[end:]
    channels = {header.names[k] for k in filled if not is_time_name(header.names[k])}
    listing = next((cells for cells in others if len(channels) > 1 and channels <= set(cells) - {""}), [])
    for cells in others:
        _apply_units(header, cells, filled, listing)
    return header


def apply_side_settings(header: TableHeader, settings: Sequence[Sequence[str]], columns: list[int]) -> None:
    """Takes (key, value) pairs that stand to the left of a time and a channel, as Tektronix writes them."""
    stated = {setting_kind(key): value for key, value in reversed(settings)}
    channel = columns[-1]
    header.names[channel] = header.names[channel] or stated.get("name", "")
    header.units[channel] = stated.get("unit", "")
    if len(columns) == 2:
        header.names[columns[0]], header.units[columns[0]] = "time", stated.get("time unit", "")


def _end_of_header(rows: list[list[str]], filled: list[int]) -> int:
    """How many rows reach down to the header's last. A remark or a run's title may follow that."""
    end = len(rows)
    while end and len(filled) > 1 and not is_time_name(rows[end - 1][0]) and _is_remark(rows[end - 1], filled):
        end -= 1
    is_header = end and any(is_time_name(cell) for cells in rows[max(0, end - 2) : end] for cell in cells)
    return end if is_header else len(rows)


def _is_remark(cells: list[str], filled: list[int]) -> bool:
    return not any(cells[1:]) or (len(cells) <= filled[-1] and not units.is_known(cells[-1].strip("()[]")))


def _with_upper_rows(names: list[str], rows: list[list[str]], filled: list[int], separator: str) -> list[str]:
    """Names that go on in the rows right above them. Titles and settings stand there too, and are no part of a name."""
    block = list(itertools.takewhile(lambda cells: _spans_channels(cells, filled), reversed(rows)))
    # Settings come among others of their kind, and between spaces any title has many cells.
    among_settings = (
        any(setting_kind(_key(cells)) for cells in rows[-len(block) - 1 :]) or separator == sheets.WHITESPACE
    )
    corner = next(k for k, name in enumerate(names) if name or k in filled)
    for cells in block:
        if _holds_units(cells, filled):
            continue
        uppers = _padded(cells, len(names))[: len(names)]
        for k in range(corner + 2, filled[-1] + 1):  # A merged cell is saved as its text and then empty ones.
            uppers[k] = uppers[k] or uppers[k - 1]
        joined = [
            name if is_time_name(name) or upper == name else upper if is_time_name(upper) else f"{upper} {name}".strip()
            for upper, name in zip(uppers, names, strict=True)
        ]
        is_needed = len({joined[k] for k in filled}) > len({names[k] for k in filled})
        is_needed = is_needed or any(not names[k] or _OBJECT_VARIABLE.match(names[k]) for k in filled[1:])
        is_setting = setting_kind(uppers[corner]) or any(_VALUE.fullmatch(uppers[k]) for k in filled[1:])
        is_cornered = not uppers[corner] or is_time_name(uppers[corner]) or uppers[corner] == _OBJECTS
        is_full = len(filled) > 2 and all(_padded(cells, filled[-1] + 1)[k] for k in filled) and not among_settings
        if not (is_needed or (not is_setting and (is_cornered or is_full))):
            if not (is_setting or among_settings):
                note("the row above its header is taken for a title, and is no part of the names: %s.", listed(cells))
            break
        names = joined
    return names


def _spans_channels(cells: list[str], filled: list[int]) -> bool:
    over_channels = [k for k in filled[1:] if k < len(cells) and cells[k]]
    return (len(cells) > filled[-1] or not cells[0]) and len(over_channels) >= max(1, min(2, len(filled) - 1))


def _apply_units(header: TableHeader, cells: list[str], filled: list[int], listing: list[str]) -> None:
    """Fills in the units that a row outside the header gives, and names those that find no column.

    `listing` is a setting that names all channels, if there is one. The other settings keep to its order.
    """
    cells = [*joined.groups(), *cells[1:]] if (joined := _SETTING_IN_ONE_CELL.fullmatch(cells[0])) else cells
    names, key = header.names, _key(cells)
    kind, times = setting_kind(key), [k for k in filled if is_time_name(names[k])]
    in_place = {k: cell.strip("()[] ") for k, cell in enumerate(cells) if cell and (cell != key or not kind)}
    given = list(in_place.values())
    if kind == "time unit":
        stated = dict(zip(times, given, strict=False))
        given = [unit for unit in given if unit != "s"]  # Seconds are the default, so they cannot be lost.
    elif own := [k for k in filled if names[k] and fold(key) in (f"{fold(names[k])}unit", f"{fold(names[k])}units")]:
        given = [unit for unit in given if unit != key]
        stated = dict(zip(own, given, strict=False))
    elif kind == "unit" and (by_name := dict(re.findall(r"([^\s:]+):(\S+)", " ".join(given)))):  # CH1:V
        stated, given = {k: by_name[names[k]] for k in filled if names[k] in by_name}, []
    elif kind == "unit" and listing and not joined:
        by_name = {listing[k]: unit for k, unit in in_place.items() if k < len(listing)}
        stated = {k: by_name[names[k]] for k in filled if names[k] in by_name}
    elif kind == "unit" or (_holds_units(cells, filled) and (not key or units.is_known(key))):
        stated = _placed(in_place, filled, times)
    else:
        return
    # An unknown unit of time is kept, so that it is refused and not taken for seconds.
    stated = {k: unit for k, unit in stated.items() if units.is_known(unit) or kind == "time unit"}
    for k, unit in stated.items():
        if not header.units[k] and not split_heading(names[k])[1]:
            header.units[k] = unit
    if lost := [unit for unit in given if unit not in stated.values() and not units.is_blank(unit)]:
        note("these units above its header are unknown, or fit no column for sure, and are not used: %s.", listed(lost))


def _placed(in_place: dict[int, str], filled: list[int], times: list[int]) -> dict[int, str]:
    """A row's units by column: one for each in order, or where they stand, or one for all channels; else none."""
    given, channels = list(in_place.values()), [k for k in filled if k not in times]
    readings = [dict(zip(filled, given, strict=True))] if len(given) == len(filled) else []
    readings.append(in_place)
    if len(given) == len(channels) and len(set(given)) == 1:
        readings.append(dict.fromkeys(channels, given[0]))
    for reading in readings:
        if all(units.are_compatible(reading[k], "s") or units.is_blank(reading[k]) for k in times if k in reading):
            return {k: unit for k, unit in reading.items() if k in filled}
    return {}


def _key(cells: list[str]) -> str:
    """The cell that says what a row holds: its first or, for units in a table whose columns are reversed, its last."""
    return cells[-1] if setting_kind(cells[-1]) in ("unit", "time unit") else cells[0]


def _stated_rate(rows: list[list[str]]) -> float | None:
    for cells in rows:
        joined = _SETTING_IN_ONE_CELL.fullmatch(" ".join(cells))
        key, value = joined.groups() if joined else (cells[0], " ".join(cells[1:3]))
        kind, quantity = setting_kind(key), _QUANTITY.match(value)
        if kind not in ("step", "rate") or not quantity or not (number := numerals.parse(quantity[1], ".")):
            continue
        base = "s" if kind == "step" else "Hz"
        unit = "" if numerals.is_number(quantity[2]) else re.sub(r"Sa?/s$", "Hz", quantity[2])
        unit = unit or units.split_unit(key)[1]
        # Without a unit, a step of 10 or a rate of 0.1 is not in s or Hz. 1,000 may be 1 or 1000.
        is_clear = units.are_compatible(unit, base) if unit else (number < 1 if kind == "step" else number >= 100)
        if is_clear and 1e-15 < number < 1e15 and "," not in quantity[1]:
            number *= units.conversion_factor(unit, base)
            return float(f"{1 / number:.12g}") if kind == "step" else number
    return None


def _join_units(words: list[str], width: int) -> list[str]:
    """Spaces split "Ia (kA)" in two."""
    if len(words) == width and words[0] not in ("#", "%"):
        return words
    return re.findall(r"\S+(?: [(\[][^)\]]*[)\]])?", " ".join(words).lstrip("#% "))


def _are_units(row: list[str], above: list[str], filled: list[int]) -> bool:
    """Whether a row under a row of names holds their units."""
    if len(above) <= filled[-1] or not all(above[k] for k in filled[1:]):
        return False
    cells = [_padded(row, filled[-1] + 1)[k] for k in filled]
    if any(map(is_time_name, cells)) and not units.are_compatible(cells[0], "s"):
        return False
    unit_like = sum(units.is_blank(cell) or units.is_known(cell) or cell[0] in "([" for cell in cells)
    names = [above[k] for k in filled[1:]]
    if len(set(names)) < len(names) == len(set(cells[1:])) and not all(map(units.is_known, cells[1:])):
        return False  # They are phases, or whatever else tells equal names apart.
    is_under_time = any(is_time_name(above[k]) and cell for k, cell in zip(filled, cells, strict=True))
    return 2 * unit_like > len(cells) or is_under_time


def _holds_units(cells: list[str], filled: list[int]) -> bool:
    stated = [cells[k].strip("()[] ") for k in filled[1:] if k < len(cells) and cells[k]]
    return setting_kind(_key(cells)) in ("unit", "time unit") or (bool(stated) and all(map(units.is_known, stated)))


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))
