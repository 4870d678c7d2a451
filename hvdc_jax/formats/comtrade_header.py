"""The .cfg part of a COMTRADE record, tidied for the `comtrade` package to parse."""

import dataclasses
import datetime
import io
import re
from typing import TYPE_CHECKING

from hvdc_jax.errors import InputError, require
from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.notes import note

if TYPE_CHECKING:
    from comtrade import AnalogChannel

DATA_TYPES = {"ASCII": "", "BINARY": "<i2", "BINARY32": "<i4", "FLOAT32": "<f4"}
_FIELDS, _FIELDS_1991 = 13, 10  # Of an analog channel.
_MOMENT = re.compile(r"(\d+)[/.-](\d+)[/.-](\d+)\s*,\s*(\d+):(\d+):(\d+)(?:\.(\d*))?")


@dataclasses.dataclass(frozen=True)
class Header:
    """What a .cfg declares.

    Attributes:
        analog: The `comtrade` package's descriptions of the analog channels.
        status: The status channels' names.
        rates: (Hz, number of the last sample) for each rate. 0 Hz leaves the time to the time stamps.
        data_type: A key of `DATA_TYPES`.
        tick: Seconds per unit of a time stamp.
        revision: The year of the standard that it follows.
        start: Date and time of the first sample.
        trigger: Date and time of the trigger.
    """

    analog: list["AnalogChannel"]
    status: list[str]
    rates: list[tuple[float, int]]
    data_type: str
    tick: float
    revision: int
    start: datetime.datetime | None
    trigger: datetime.datetime | None

    @property
    def samples(self) -> int:
        """How many samples it declares."""
        return self.rates[-1][1]


def parse_header(text: str) -> Header:
    """Parses the text of a .cfg."""
    import comtrade

    lines = [line for raw in re.split(r"\r\n?|\n", text) if (line := raw.replace("\x1a", "").strip())]
    counts = re.match(r"\d+\s*,\s*(\d{1,15})\s*A\s*,\s*(\d{1,15})\s*D", "".join(lines[1:2]), re.IGNORECASE)
    if not counts:
        raise InputError("it is not COMTRADE: the second line of a .cfg counts the channels, like 8,4A,4D.")
    analog, status = int(counts[1]), int(counts[2])
    check_size(1, analog + status)
    end = 2 + analog + status
    kinds = [k for k in range(end + 2, len(lines)) if lines[k].upper() in DATA_TYPES]
    require(
        kinds,
        f"the .cfg declares {analog + status} channels, but is cut off or has no line after them that gives"
        f" the data type ({', '.join(DATA_TYPES)}). Copy it again.",
    )
    _require_fields(lines[2 : 2 + analog])
    timing, moments = _split_timing(lines[end : kinds[0]])
    # The package trips over station names with commas, odd revisions and dates, so it gets none of them.
    tidy = [",,1999", f"{analog + status},{analog}A,{status}D", *map(_fill_blanks, lines[2 : 2 + analog])]
    tidy += [f"0,{line.partition(',')[2].split(',')[0]}" for line in lines[2 + analog : end]]
    tidy += [*timing, "", "", lines[kinds[0]].upper(), *lines[kinds[0] + 1 : kinds[0] + 2]]
    stream = io.StringIO("\n".join(tidy) + "\n")
    config = comtrade.Cfg(ignore_warnings=True)
    try:
        config.read(stream)
        require(config.ft in DATA_TYPES and len(config.sample_rates) == len(timing) - 2, "")
    except (ValueError, TypeError):  # The latter where it takes another line for a date.
        line = stream.getvalue()[: stream.tell()].split("\n")[-2]
        raise InputError(
            f"the .cfg is malformed at or before the line {line[:80]!r}. Check it, and the counts of"
            " channels and sample rates."
        ) from None
    rates = [(rate, last) for rate, last in config.sample_rates]
    ends = [0, *(last for _, last in rates)]
    require(
        all(0 <= rate < 1e12 for rate, _ in rates) and ends == sorted(ends) and len(ends) > 1,
        "the .cfg's sample rates must be positive, and their last sample numbers must rise.",
    )
    check_size(ends[-1], analog + status)
    year = lines[0].rsplit(",", 1)[1].strip() if lines[0].count(",") > 1 else ""
    revision = int(year) if re.fullmatch("[0-9]{4}", year) else 1999 if year else 1991
    start, trigger = (_moment(line, month_first=revision == 1991) for line in [*moments, "", ""][:2])
    for name, moment, line in zip(("start", "trigger"), (start, trigger), moments, strict=False):
        if moment is None and line.strip(", "):
            note("its %s time %r cannot be read, and is left out.", name, line[:40])
    tick = config.timemult * (1e-9 if any(re.search(r"\.\d{7}", line) for line in moments) else 1e-6)
    names = [channel.name for channel in config.status_channels]
    return Header(config.analog_channels, names, rates, config.ft, tick, revision, start, trigger)


def _split_timing(lines: list[str]) -> tuple[list[str], list[str]]:
    """The lines on frequency and rates, and the two dates after them."""
    timing = [line for line in lines if ":" not in line and "/" not in line and line != ","]
    if "," in "".join(timing[1:2]):  # The line frequency may be left blank.
        timing.insert(0, "")
    return timing, lines[-2:]


def _require_fields(lines: list[str]) -> None:
    """A decimal comma, or one in a name, moves every number after it into the wrong field."""
    for number, line in enumerate(lines, 3):
        if line.count(",") == _FIELDS - 1 and line[-1] in "PSps":
            continue
        fields = [field.strip().upper() for field in line.rstrip(", ").split(",")]
        is_shifted = len(fields) > _FIELDS_1991 and (
            any(fields[_FIELDS:]) or (len(fields) < _FIELDS and not fields[-1].isalpha() and fields[5] in ("0", "-0"))
        )
        require(
            not is_shifted or fields[_FIELDS - 1 : _FIELDS] in (["P"], ["S"]),
            f"line {number} of the .cfg, {line[:80]!r}, has {len(fields)} fields where an analog channel has"
            f" {_FIELDS} ({_FIELDS_1991} in 1991). Write its numbers with a decimal point, and no comma in its names.",
        )


def _fill_blanks(line: str) -> str:
    """Recorders leave the range and the ratio empty."""
    fields = line.split(",")
    return ",".join(fields[:8] + [field.strip() or "0" for field in fields[8:]])


def _moment(line: str, month_first: bool) -> datetime.datetime | None:
    """None for a date that the recorder left out or got wrong: no sample depends on it."""
    match = _MOMENT.match(line)
    if not match:
        return None
    try:
        day, month, year, hour, minute, second = map(int, match.groups()[:6])
        if len(match[1]) == 4:
            year, day = day, year
        elif month > 12 or (month_first and day <= 12):
            day, month = month, day
        if year < 100:
            year += 2000 if year < 69 else 1900
        microsecond = int((match[7] or "")[:6].ljust(6, "0"))
        return datetime.datetime(year, month, day, hour, minute, second, microsecond)
    except (ValueError, OverflowError):
        return None
