"""Names, units and settings from the rows above a table's numbers, and from the columns beside them."""

import dataclasses
import re
from collections.abc import Sequence

from hvdc_jax.data import units
from hvdc_jax.data.names import fold
from hvdc_jax.errors import require
from hvdc_jax.formats.headings import is_time_name, split_heading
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
_OBJECT_VARIABLE = re.compile(r"[a-z]:\w")  # PowerFactory heads a column with its object above its variable, m:u1.


@dataclasses.dataclass(frozen=True)
class Header:
    """Headings and units by position, empty where there is none, and the sample rate if a setting states it."""

    names: list[str]
    units: list[str]
    sample_rate: float | None


def setting_kind(key: str) -> str | None:
    """Which of the settings a cell names, if any."""
    name = fold(units.split_unit(key.rstrip(":= "))[0]).lstrip("#%")
    kinds = (kind for kind, pattern in _SETTINGS.items() if pattern.fullmatch(name))
    return next(kinds, "other" if key.endswith((":", "=")) else None)


def read_header(above: Sequence[tuple[int, list[str]]], filled: list[int], width: int, separator: str) -> Header:
    """From the numbered rows above the data. `filled` are the positions of the columns of numbers."""
    rows = [_join_units(cells, width) if separator == sheets.WHITESPACE else cells for _, cells in above]
    rows = [[cells[0].lstrip("#% ") or cells[0], *cells[1:]] if cells else [""] for cells in rows]
    end = _end_of_header(rows, filled)
    column_units: list[str] = []
    if end > 1 and _are_units(rows[end - 1], rows[end - 2], filled):
        column_units, end = [cell.strip("()[] ") for cell in rows[end - 1]], end - 1
        column_units[0] = "" if setting_kind(column_units[0]) else column_units[0]
    names: list[str] = []
    if (
        end
        and not _stated_rate(rows[end - 1 : end])
        and (any(rows[end - 1][1:]) or filled == [0] or is_time_name(rows[end - 1][0]))
    ):
        names = rows[end - 1]
    if names:
        require(
            len(names) == width if separator == sheets.WHITESPACE else len(names) > filled[-1],
            f"the row above the numbers has {len(names)} name(s) for {width} columns. Give each column one"
            " name, and check that no number contains the separator.",
        )
        if separator != sheets.WHITESPACE:
            names = _with_upper_rows(names, rows[: end - 1], [line for line, _ in above[:end]], filled)
    header = Header(_padded(names, width), _padded(column_units, width), _stated_rate(rows))
    for cells in rows[: end - bool(names)] + rows[end:]:
        _apply_setting(header, cells, filled)
    return header


def apply_side_settings(header: Header, settings: Sequence[Sequence[str]], columns: list[int]) -> None:
    """Takes (key, value) pairs that stand to the left of a time and a channel, as Tektronix writes them."""
    stated = {setting_kind(key): value for key, value in reversed(settings)}
    if len(columns) == 2:
        time, channel = columns
        header.names[time], header.units[time] = header.names[time] or "time", stated.get("time unit", "")
    else:
        channel = columns[-1]
    header.names[channel], header.units[channel] = (
        header.names[channel] or stated.get("name", ""),
        stated.get("unit", ""),
    )


def _end_of_header(rows: list[list[str]], filled: list[int]) -> int:
    """How many rows reach down to the header's last. A remark or a run's title may follow that."""
    end = len(rows)
    while end and len(filled) > 1 and not is_time_name(rows[end - 1][0]) and _is_remark(rows[end - 1], filled):
        end -= 1
    is_header = end and any(is_time_name(cell) for cells in rows[max(0, end - 2) : end] for cell in cells)
    return end if is_header else len(rows)


def _is_remark(cells: list[str], filled: list[int]) -> bool:
    return not any(cells[1:]) or (len(cells) <= filled[-1] and not units.is_known(cells[-1].strip("()[]")))


def _with_upper_rows(names: list[str], rows: list[list[str]], lines: list[int], filled: list[int]) -> list[str]:
    """Names that go on in the rows above them. Titles and settings stand there too, and are no part of a name."""
    is_time = [is_time_name(name) for name in names]
    first = len(rows)
    while first and lines[first - 1] == lines[first] - 1 and _may_name(rows[first - 1], filled):
        first -= 1
    is_block = first == 0 or lines[first - 1] < lines[first] - 1  # Settings come among others of their kind.
    for cells in reversed(rows[first:]):
        cells, own = _padded(cells, len(names))[: len(names)], [names[k] for k in filled]
        if _holds_units(cells, filled):
            continue
        is_needed = len(set(own)) < len(own) or "" in own[1:] or _OBJECT_VARIABLE.match(own[-1])
        is_cornered = not cells[filled[0]] or is_time_name(cells[filled[0]])
        if not (is_needed or is_cornered or (is_block and len(filled) > 2 and all(cells[k] for k in filled))):
            break
        # A merged cell is saved as its text and then empty ones. A first cell above time names no channel.
        for k in range(2, filled[-1] + 1):
            cells[k] = cells[k] or cells[k - 1]
        names = [
            name if time or upper == name else upper if is_time_name(upper) else f"{upper} {name}".strip()
            for upper, name, time in zip(cells, names, is_time, strict=True)
        ]
    return names


def _may_name(cells: list[str], filled: list[int]) -> bool:
    over_channels = [cells[k] for k in filled[1:] if k < len(cells) and cells[k]]
    is_spread = len(over_channels) >= max(1, min(2, len(filled) - 1))
    is_wide = len(cells) > filled[-1] or not cells[0]
    has_values = any(re.fullmatch(r"[-+]?[\d.,:/ TZ+-]+\s*[^\W\d]{0,3}", cell) for cell in over_channels)
    return bool(is_spread and is_wide and not has_values and setting_kind(cells[0]) in (None, "unit"))


def _apply_setting(header: Header, cells: list[str], filled: list[int]) -> None:
    """Fills in the units that a row outside the header gives for the columns below it."""
    kind = setting_kind(cells[0])
    time = next((k for k in filled if is_time_name(header.names[k])), None)
    stated: dict[int, str] = {}
    if kind == "time unit" and time is not None and len(cells) > 1 and units.are_compatible(cells[1], "s"):
        stated = {time: cells[1]}
    elif kind == "unit" or (not cells[0] and _holds_units(cells, filled)):
        by_name = dict(re.findall(r"([^\s:]+):(\S+)", " ".join(cells[1:])))  # As in CH1:V.
        stated = {k: by_name.get(header.names[k], "") for k in filled} if by_name else dict(enumerate(cells))
    for k in filled:
        unit = stated.get(k, "").strip("()[] ")
        is_fitting = units.is_known(unit) and (k != time or units.are_compatible(unit, "s"))
        if is_fitting and not header.units[k] and not split_heading(header.names[k])[1]:
            header.units[k] = unit


def _stated_rate(rows: list[list[str]]) -> float | None:
    for cells in rows:
        joined = _SETTING_IN_ONE_CELL.fullmatch(" ".join(cells))
        key, value = joined.groups() if joined else (cells[0], " ".join(cells[1:3]))
        kind, quantity = setting_kind(key), _QUANTITY.match(value)
        if kind not in ("step", "rate") or not quantity or not (number := numerals.parse(quantity[1], ".")):
            continue
        base = "s" if kind == "step" else "Hz"
        unit = (
            re.sub(r"Sa?/s$", "Hz", "" if numerals.is_number(quantity[2]) else quantity[2]) or units.split_unit(key)[1]
        )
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
    is_under_time = any(is_time_name(above[k]) and cell for k, cell in zip(filled, cells, strict=True))
    return 2 * unit_like > len(cells) or is_under_time


def _holds_units(cells: list[str], filled: list[int]) -> bool:
    stated = [cells[k].strip("()[] ") for k in filled[1:] if k < len(cells) and cells[k]]
    return setting_kind(cells[0]) == "unit" or (bool(stated) and all(map(units.is_known, stated)))


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))
