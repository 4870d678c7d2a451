"""What `inspect` says of a recording's events, and of a folder of recordings."""

import dataclasses
from pathlib import Path
from typing import Any

from hvdc_jax.data import time_axis
from hvdc_jax.data.recording import Recording
from hvdc_jax.errors import InputError
from hvdc_jax.events import status
from hvdc_jax.events.survey import survey
from hvdc_jax.formats.folders import expand
from hvdc_jax.formats.read import read_recording


@dataclasses.dataclass(frozen=True)
class Folder:
    """A folder of recordings, with the arguments of `read_recording` for them."""

    path: Path
    reading: dict[str, Any]

    def facts(self) -> dict[str, Any]:
        """A row for each recording in and below it. Those that cannot be read are listed apart."""
        files = expand([str(self.path)])
        rows = [{"file": str(Path(file).relative_to(self.path))} | _row(file, self.reading) for file in files]
        failed = [row for row in rows if "error" in row]
        return {"kind": "folder", "files": [row for row in rows if "error" not in row], "unreadable": failed}


def events(recording: Recording) -> dict[str, Any]:
    """The status changes and the voltage dips as tables, and how far each list goes."""
    (changes, busy), found = status.changes(recording), survey(recording)
    return {
        "trigger_s": recording.trigger_time,
        "only_first_change_of": busy,
        "searched_for_dips": found.channels or "no channel is a live AC voltage",
        "too_slow_for_dips": [f"{first:.6g} to {last:.6g} s" for first, last in found.too_slow],
        "status_changes": [_when(recording, change.time) | dict(change.details) for change in changes],
        "voltage_dips": [
            _when(recording, dip.start)
            | {"end_s": dip.end, "retained": dip.retained, "channels": ", ".join(dip.channels)}
            for dip in found.dips
        ],
    }


def _row(file: str, reading: dict[str, Any]) -> dict[str, Any]:
    try:
        recording = read_recording(file, **reading)
    except InputError as error:
        return {"error": str(error).removeprefix(f"{file}: ")}
    dips = survey(recording).dips
    return {
        "start": recording.start and recording.start.isoformat(" ", "milliseconds"),
        "seconds": float(recording.time[-1] - recording.time[0]),
        "sample_rate_hz": float(time_axis.typical_rate(recording.time)),
        "analog": len(recording.channels),
        "status": len(recording.status),
        "status_changes": len(status.changes(recording)[0]),
        "dips": len(dips),
        "lowest_retained": min((dip.retained for dip in dips), default=None),
    }


def _when(recording: Recording, time: float | None) -> dict[str, Any]:
    if time is None:
        return dict.fromkeys(("time_s", "clock", "from_trigger_s"))
    clock = recording.clock(time)
    return {
        "time_s": time,
        "clock": clock and clock.isoformat(timespec="microseconds"),
        "from_trigger_s": recording.from_trigger(time),
    }
