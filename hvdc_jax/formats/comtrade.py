"""COMTRADE (IEEE C37.111, IEC 60255-24): a .cfg with its .dat, or both in one .cff."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from hvdc_jax.data.recording import Recording, named_recording
from hvdc_jax.errors import InputError, require
from hvdc_jax.formats.comtrade_header import DATA_TYPES, Header, parse_header
from hvdc_jax.formats.limits import check_bytes
from hvdc_jax.formats.notes import note
from hvdc_jax.formats.text import sheets

MAX_HEADER_BYTES = 16 * 2**20
_NO_STAMP = 0xFFFFFFFF
_NOTABLE_SKEW = 0.1  # Of a time step.
# Writers take liberties with the dashes and the colon of "--- file type: DAT BINARY: 4214 ---".
_SECTION = re.compile(rb"-[^\w\r\n-]*file[^\w\r\n]*type[^\w\r\n]*([a-z]{3})[^\r\n]*(?:\r\n?|\n)", re.I)

RawSamples = tuple[np.ndarray, np.ndarray, np.ndarray]  # Time stamps (NaN if absent), analog counts, states.


def read_pair(cfg: Path, dat: Path, encoding: str | None, sample_rate: float | None) -> Recording:
    """Reads a .cfg and its .dat."""
    header = read_header(cfg, encoding)
    check_bytes(dat.stat().st_size)
    return _recording(header, dat.read_bytes(), sample_rate)


def read_combined(path: Path, encoding: str | None, sample_rate: float | None) -> Recording:
    """Reads a .cff."""
    head = _read_at_most(path, MAX_HEADER_BYTES)
    markers = []
    for marker in _SECTION.finditer(head):
        markers.append(marker)
        if marker[1].upper() == b"DAT":
            break
    kinds = [marker[1].upper() for marker in markers]
    require(
        kinds[:1] == [b"CFG"] and kinds[-1] == b"DAT",
        "a .cff needs the lines '--- file type: CFG ---' and '--- file type: DAT ... ---'. Copy it again.",
    )
    header = _header(head[markers[0].end() : markers[1].start()].rstrip(b"-"), encoding)
    with path.open("rb") as file:
        file.seek(markers[-1].end())
        return _recording(header, file.read(), sample_rate)


def read_header(cfg: Path, encoding: str | None) -> Header:
    """Reads a .cfg alone."""
    return _header(_read_at_most(cfg, MAX_HEADER_BYTES), encoding)


def scaled(header: Header, time: np.ndarray, counts: np.ndarray, states: np.ndarray) -> Recording:
    """[time, channel] counts and states as a recording."""
    gain, offset = (np.array([getattr(channel, name) for channel in header.analog]) for name in "ab")
    gain[~np.isfinite(gain + offset)] = np.nan
    values = counts * gain
    values += offset
    values[_missing(header, counts)] = np.nan
    names = [*(channel.name for channel in header.analog), *header.status]
    ratios = np.array([_to_primary(c.primary, c.secondary, c.pors) for c in header.analog])
    return dataclasses.replace(
        named_recording(time, values, names, [channel.uu for channel in header.analog], states),
        start=header.start,
        trigger=header.trigger,
        to_primary=ratios if (ratios != 1).any() else None,
    )


def _read_at_most(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(min(size, path.stat().st_size))


def _header(data: bytes, encoding: str | None) -> Header:
    data = data.rstrip(b"\x1a")
    return parse_header(data.decode(sheets.find_encoding(data, encoding), "replace"))


def _recording(header: Header, data: bytes, sample_rate: float | None) -> Recording:
    require(header.samples > 1, f"the .cfg declares {header.samples} sample(s). Export it again.")
    stamps, counts, states = (_ascii if header.data_type == "ASCII" else _binary)(header, data)
    time = _time(header, stamps * header.tick, sample_rate)
    skew = max((abs(channel.skew) for channel in header.analog), default=0)
    if 1e-6 * skew > _NOTABLE_SKEW * (time[1] - time[0]) > 0:
        note("its channels are skewed by up to %g us, which is not corrected.", skew)
    return scaled(header, time, counts, states)


def _binary(header: Header, data: bytes) -> RawSamples:
    analog = (DATA_TYPES[header.data_type], (len(header.analog),))
    status = ("u1", (2 * -(-len(header.status) // 16),))
    row = np.dtype([("number", "<u4"), ("stamp", "<u4"), ("analog", *analog), ("status", *status)])
    _require_samples(header, len(data) // row.itemsize)
    rows = np.frombuffer(data, row, header.samples)
    # Rows of another size than the .cfg implies would be read as plausible noise. Counters may wrap.
    steps = np.diff(rows["number"][:1000])
    require(
        2 * np.count_nonzero(steps == 1) >= len(steps) or not rows["number"].any(),
        "the data's sample numbers do not count up, so it does not belong to this .cfg or is not"
        f" {header.data_type}. Copy both files again.",
    )
    states = np.unpackbits(rows["status"], axis=1, count=len(header.status), bitorder="little")
    return np.where(rows["stamp"] == _NO_STAMP, np.nan, rows["stamp"]), rows["analog"], states.view(np.int8)


def _ascii(header: Header, data: bytes) -> RawSamples:
    analog, width = len(header.analog), 2 + len(header.analog) + len(header.status)
    data = data.removeprefix(b"\xef\xbb\xbf").rstrip(b"\x1a\0 \r\n").replace(b",,", b",nan,")
    lines = [line for line in data.splitlines() if line.strip()]
    _require_samples(header, len(lines))
    lines = lines[: header.samples]
    try:
        table = np.loadtxt(lines, delimiter=",", comments=None, encoding="latin-1")
        require(table.shape[1:] == (width,), "")
    except ValueError:
        table = np.empty((len(lines), width))
        for sample, line in enumerate(lines):
            table[sample] = _ascii_row(sample + 1, line, width)
    states = table[:, 2 + analog :]
    wrong = (states != 0) & (states != 1)
    if wrong.any():
        sample, channel = np.argwhere(wrong)[0]
        raise InputError(f"sample {sample + 1} of status channel {header.status[channel]!r} is not 0 or 1.")
    return table[:, 1], table[:, 2 : 2 + analog], states.astype(np.int8)


def _ascii_row(sample: int, line: bytes, width: int) -> list[float]:
    fields = line.split(b",")
    require(
        len(fields) >= width and not b"".join(fields[width:]).strip(),
        f"sample {sample} has {len(fields)} fields, and the .cfg declares {width}. Copy both files again.",
    )
    try:
        return [float(field.strip() or "nan") for field in fields[:width]]
    except ValueError:
        raise InputError(f"sample {sample} has a field that is not a number: {line[:60]!r}.") from None


def _require_samples(header: Header, held: int) -> None:
    require(
        held >= header.samples,
        f"the header declares {header.samples:,} samples, but the data holds {held:,}. It is cut off:"
        " copy it again, or correct the last sample number in the header.",
    )


def _missing(header: Header, counts: np.ndarray) -> np.ndarray:
    """Where the counts hold their format's marker for a missing value."""
    low, high = (np.array([getattr(channel, name) for channel in header.analog]) for name in ("cmin", "cmax"))
    if header.data_type == "FLOAT32":
        return counts == np.finfo(np.float32).min
    if header.data_type == "ASCII":  # A declared range may take in the marker: of 32-bit counts, or since 2013.
        is_value = high >= 99_999 if header.revision >= 2013 else high > 99_999
        return counts == (999_999 if header.revision == 1991 else np.where(is_value, np.nan, 99_999))
    if header.revision == 1991 and header.data_type == "BINARY":  # 0xFFFF is also -1, which any AC signal passes.
        return counts == np.where(low >= 0, -1, np.nan)
    return counts == np.iinfo(counts.dtype).min


def _to_primary(primary: float, secondary: float, scaled_as: str) -> float:
    usable = scaled_as.upper().startswith("S") and 0 < abs(primary) < np.inf and 0 < abs(secondary) < np.inf
    return primary / secondary if usable else 1.0


def _time(header: Header, stamps: np.ndarray, sample_rate: float | None) -> np.ndarray:
    """Seconds from the first sample: by the rates, unless the time stamps know better."""
    rates, ends = (np.array(column) for column in zip(*header.rates, strict=True))
    if not rates.all():
        if sample_rate and not np.nan_to_num(stamps).any():
            return np.arange(header.samples) / sample_rate
        require(
            np.nan_to_num(stamps).any(),
            "it has neither a sample rate nor time stamps. Give the rate with --sample_rate.",
        )
        return stamps - stamps[0]
    counts = np.diff(ends, prepend=0)
    steps = np.repeat(1 / rates, counts)[1:]
    time = np.arange(header.samples) / rates[0] if np.ptp(rates) == 0 else np.r_[0, np.cumsum(steps)]
    # Only the stamps show a pause between two parts, or on which side of a sample the rate changes.
    stamped = np.diff(stamps)
    departs = np.abs(stamped - steps) > steps / 2 + header.tick
    trusted = departs.any() and (stamped > 0).all() and abs(np.median(stamped / steps) - 1) < 0.05
    return stamps - stamps[0] if trusted else time
