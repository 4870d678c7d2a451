"""The channels of NI's TDMS and ASAM's MDF files, by the libraries of the `instruments` extra."""

import datetime
import importlib.util
from pathlib import Path

import numpy as np

from hvdc_jax.data import units
from hvdc_jax.errors import require
from hvdc_jax.formats.isolation import parse_apart
from hvdc_jax.formats.limits import check_size
from hvdc_jax.formats.variables import Variable

_NO_TDMS_DATE = np.datetime64("1905")  # Its clock counts from 1904, and stays there where time is relative.
_MDF_TIME = 1  # Of the kinds of master channel. The others are angle, distance and index.


def read_tdms(path: Path) -> list[Variable]:
    """Each channel under its group, scaled. A waveform has its own time."""
    _require_library("nptdms", "TDMS")
    return parse_apart(_load_tdms, path, "a TDMS file")


def read_mdf(path: Path) -> list[Variable]:
    """Each channel under its group, in physical values. Samples that are marked invalid are NaN."""
    _require_library("asammdf", "MDF")
    return parse_apart(_load_mdf, path, "an MDF file")


def _require_library(module: str, kind: str) -> None:
    require(importlib.util.find_spec(module), f'reading {kind} needs {module}: pip install "hvdc_jax[instruments]".')


def _load_tdms(path: Path) -> list[Variable]:
    import nptdms

    with nptdms.TdmsFile.open(path) as file:
        require(not file.file_status.incomplete_final_segment, "it is cut off. Copy it again, once it is written.")
        channels = [channel for group in file.groups() for channel in group.channels()]
        check_size(sum(map(len, channels)), 1)
        starts = [channel.properties.get("wf_start_time") for channel in channels]
        origin = min((start for start in starts if start is not None and start > _NO_TDMS_DATE), default=None)
        found = []
        for channel, start in zip(channels, starts, strict=True):
            place, about, values = (channel.group_name, channel.name), channel.properties, channel[:]
            unit, time_unit = str(about.get("unit_string", "")), str(about.get("wf_xunit_string") or "s")
            if values.dtype.kind not in "iufbM" or not units.are_compatible(time_unit, "s"):
                found.append(Variable(place))
            # LabVIEW gives a step of 1 to a plain array.
            elif values.dtype.kind == "M" or about.get("wf_increment", 1) == 1:
                found.append(Variable(place, values, unit=unit))
            else:
                time = about.get("wf_start_offset", 0) + about["wf_increment"] * np.arange(len(values))
                time = time * units.conversion_factor(time_unit, "s")
                if origin is not None and start is not None and start >= origin:
                    time += (start - origin) / np.timedelta64(1, "s")
                date = None if origin is None else origin.astype("datetime64[us]").item().replace(tzinfo=datetime.UTC)
                found.append(Variable(place, values[None], time=time, unit=unit, start=date))
    return found


def _load_mdf(path: Path) -> list[Variable]:
    import asammdf

    found = []
    with asammdf.MDF(path) as file:
        check_size(sum(group.channel_group.cycles_nr * len(group.channels) for group in file.groups), 1)
        for number in range(len(file.groups)):
            group = file.groups[number]
            owner = getattr(group.channel_group, "acq_name", "") or f"group {number + 1}"
            wanted = [(None, number, k) for k in range(len(group.channels)) if k != file.masters_db.get(number)]
            for signal in file.select(wanted, copy_master=False, ignore_value2text_conversions=True):
                is_timed = number in file.masters_db and (signal.master_metadata or ("", _MDF_TIME))[1] == _MDF_TIME
                if signal.samples.ndim != 1 or signal.samples.dtype.kind not in "iufb" or not is_timed:
                    found.append(Variable((owner, signal.name)))
                    continue
                is_invalid = False if signal.invalidation_bits is None else np.asarray(signal.invalidation_bits)
                values, time = np.where(is_invalid, np.nan, signal.samples)[None], signal.timestamps
                found.append(Variable((owner, signal.name), values, time=time, unit=signal.unit, start=file.start_time))
    return found
