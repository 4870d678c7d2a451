"""The condition of a station's capacitors: their capacitance in each recording, and its loss over time."""

import dataclasses
import datetime
import re
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from hvdc_jax.data import units
from hvdc_jax.data.mmc_names import ARM_LABELS, ARMS, CURRENTS
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import InputError, require
from hvdc_jax.files import PathLike
from hvdc_jax.formats.channel_map import ChannelMap, ChannelMapLike
from hvdc_jax.formats.options import ReadKeywords
from hvdc_jax.formats.read import Recordings, read_recording, sources_of
from hvdc_jax.station.nameplate import Station
from hvdc_jax.valve import capacitance
from hvdc_jax.valve.channels import ValveChannels
from hvdc_jax.valve.watch import Watch

WORN_OUT = 0.05  # The loss that ends a film capacitor's life.
SENSOR_ERROR = 0.005
_MOST_UNCERTAINTY = 0.04  # A wider interval could not tell such a loss.
_PLAUSIBLE = (0.75, 1.25)  # An arm's median, over the nameplate's capacitance.
_DATE_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?(0[1-9]|[12]\d|3[01])(?!\d)")
_YEAR = pd.Timedelta(days=365.25)
_COLUMNS = ["file", "date", "arm", "submodule", "capacitance", "low", "high", "reason"]


@dataclasses.dataclass(frozen=True, eq=False)
class Condition:
    """What `condition` found.

    Attributes:
        table: A row for each capacitor of each recording, worst first. docs/valves.md lists the columns.
        notes: What the recordings could not show, and what was assumed.
        errors: Why a file could not be read, by its name.
        station: The nameplate.
    """

    table: pd.DataFrame
    notes: tuple[str, ...]
    errors: dict[str, str]
    station: Station

    @property
    def latest(self) -> pd.DataFrame:
        """Each capacitor's last row with a number, worst first. Undated recordings count as the earliest."""
        known = self.table.dropna(subset="capacitance").sort_values(["date", "file"], na_position="first")
        return known.drop_duplicates(["arm", "submodule"], keep="last").sort_index()


def condition(
    station: Station | PathLike,
    recordings: Recordings,
    channel_map: ChannelMapLike = None,
    sensor_error: float = SENSOR_ERROR,
    **reading: Unpack[ReadKeywords],
) -> Condition:
    """Measures each capacitor from its voltage, its commands and its arm's current.

    Args:
        station: The nameplate, or its file.
        recordings: Any number of recordings, files and folders. They are read one at a time.
        channel_map: Which of the files' channels are which.
        sensor_error: How far each sensor's gain may be off, as a share. The intervals allow for it.
        reading: `sample_rate`, `encoding`, `table` and `time`, as for `read_recording`.
    """
    station = station if isinstance(station, Station) else Station.load(station)
    require(0 <= sensor_error < 0.1, f"sensor_error is a share under 0.1, such as 0.005, not {sensor_error}.")
    wiring = ChannelMap.of(channel_map, reading.get("encoding"))
    tables, notes, errors = [], [], {}
    for source in sources_of(recordings):
        file = source.source if isinstance(source, Recording) else source
        try:
            recording = source if isinstance(source, Recording) else read_recording(source, **reading)
            table, remarks = _measured(station, recording, wiring, sensor_error)
        except InputError as error:
            errors[file] = str(error)
            continue
        tables.append(table.assign(file=file, date=_date_of(recording, file)))
        notes += [f"{file}: {remark}" for remark in remarks]
    table = pd.concat(tables or [pd.DataFrame(columns=_COLUMNS)], ignore_index=True)[_COLUMNS]
    table = _with_loss(
        table.astype({"date": "datetime64[us]", "capacitance": float, "low": float, "high": float}), station
    )
    if len(tables) > 1 and table["date"].isna().any():
        notes.append("recordings without a date are left out of the trend. A name such as valve_2026-03-01 gives one")
    table = table.sort_values(["worn", "capacitance"], ascending=[False, True], kind="stable", ignore_index=True)
    return Condition(table, tuple(notes), errors, station)


def _measured(
    station: Station, recording: Recording, wiring: ChannelMap, sensor_error: float
) -> tuple[pd.DataFrame, list[str]]:
    """One recording's rows, and what is to be said of it as a whole."""
    channels, currents = ValveChannels.of(recording, wiring), CURRENTS[-len(ARMS) :]
    farads, spread, has_failed = (np.full(channels.numbers.shape, value) for value in (np.nan, np.nan, False))
    notes = []
    if channels.has_command.any():
        rate, arms, values = channels.read(recording, wiring, currents, "A", "V")
        watch = Watch.of(channels, rate, station.frequency, station.submodules)
        farads, spread, has_failed = capacitance.estimate(watch, arms, values, sensor_error)
        farads = np.where(spread <= _MOST_UNCERTAINTY, farads / rate, np.nan)
    if np.isfinite(farads).any():
        picks = wiring.pick(recording, [*currents, channels.names[0]]).values()
        thousands = round(np.log10(np.nanmedian(farads) / station.capacitance) / 3)
        if thousands and any(units.is_blank(pick.unit) for pick in picks):
            farads /= 1e3**thousands
            notes.append("some channels have no unit. The nameplate decides between V and kV, and between A and kA")
        share = np.nanmedian(farads) / station.capacitance
        if "capacitance" not in station.assumed and not _PLAUSIBLE[0] < share < _PLAUSIBLE[1]:
            notes.append(f"the median is {share:.0%} of the nameplate's. Check that, and the sensors' ratios")
    reason = np.select(
        [np.isfinite(farads), ~channels.has_command, has_failed],
        ["", "its commands were not recorded", "the sub-module or its sensor has failed"],
        "its voltage does not follow its commands clearly enough. Record for longer or at a higher load",
    )
    columns = {"arm": np.array(ARM_LABELS)[:, None], "submodule": channels.numbers, "reason": reason}
    columns |= {"capacitance": farads, "low": farads * (1 - spread), "high": farads * (1 + spread)}
    table = pd.DataFrame(
        {name: np.broadcast_to(values, farads.shape)[channels.has_voltage] for name, values in columns.items()}
    )
    for why, count in table.loc[table["reason"] != "", "reason"].value_counts().items():
        notes.append(f"no number for {count} capacitor(s), since {why}")
    if unrecorded := len(ARMS) * max(station.submodules, channels.numbers.max()) - len(table):
        notes.append(f"no number for {unrecorded} capacitor(s), whose voltages (vap1, vap2 ...) were not recorded")
    return table, notes


def _date_of(recording: Recording, file: str) -> datetime.datetime | None:
    if recording.start:
        return recording.start.replace(tzinfo=None)
    match = _DATE_IN_NAME.search(Path(file).name)
    return pd.to_datetime("-".join(match.groups()), errors="coerce") if match else None


def _with_loss(table: pd.DataFrame, station: Station) -> pd.DataFrame:
    """Adds each row's share of the nameplate, its loss since the first dated recording, the trend, and the flag."""
    dated = table.dropna(subset=["date", "capacitance"]).sort_values("date", kind="stable")
    capacitors = [dated["arm"], dated["submodule"]]

    def each(values: pd.Series, statistic: str) -> pd.Series:
        return values.groupby(capacitors).transform(statistic)

    loss = 1 - dated["capacitance"] / each(dated["capacitance"], "first")
    years = (dated["date"] - dated["date"].min()) / _YEAR
    years -= each(years, "mean")
    has_trend = each(dated["date"], "nunique") > 1
    rated = np.nan if "capacitance" in station.assumed else station.capacitance
    table = table.assign(
        of_nameplate=table["capacitance"] / rated,
        loss=loss[has_trend],
        loss_per_year=(each(years * loss, "sum") / each(years**2, "sum"))[has_trend],
    )
    return table.assign(worn=(table["loss"] >= WORN_OUT) | (table["high"] <= (1 - WORN_OUT) * rated))
