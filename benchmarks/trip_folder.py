"""Times `diagnose --report` on a folder of simulated COMTRADE records of 3 s, and takes its peak memory.

    python -m benchmarks.trip_folder FOLDER [COUNT:PAGES ...]

The folder is filled if it is empty. Each run is a process of its own, on the first COUNT records. Unix only.
"""

import argparse
import datetime
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hvdc_jax as hj
from benchmarks.trips import CONTROL, RECORDER
from hvdc_jax.data.mmc_names import ARM_LABELS

STATION, SECONDS, RECORDS = "medium_voltage_50hz", 3.0, 500
_FULL_SCALE = 32767


def write_comtrade(
    path: Path, data: hj.Dataset, values: np.ndarray, status: dict[str, float], start: datetime.datetime, trigger: float
) -> None:
    """Binary, with up to 16 status channels that rise at the given times."""
    seconds, steps = np.arange(len(values)) / data.sample_rate, np.abs(values).max(axis=0) / _FULL_SCALE
    analog = enumerate(zip(data.channels, data.units, steps, strict=True), 1)
    lines = ["station,recorder,1999", f"{len(steps) + len(status)},{len(steps)}A,{len(status)}D"]
    lines += [
        f"{k},{name},,,{unit},{step:.9g},0,0,-{_FULL_SCALE},{_FULL_SCALE},1,1,P" for k, (name, unit, step) in analog
    ]
    lines += [f"{k},{name},,,0" for k, name in enumerate(status, 1)]
    dates = (f"{start + datetime.timedelta(seconds=after):%d/%m/%Y,%H:%M:%S.%f}" for after in (0, trigger))
    path.write_text(
        "\n".join([*lines, "50", "1", f"{data.sample_rate:g},{len(values)}", *dates, "BINARY", "1\n"]), "utf-8"
    )
    rows = np.zeros(len(values), [("number", "<u4"), ("us", "<u4"), ("analog", "<i2", len(steps)), ("status", "<u2")])
    rows["number"], rows["us"], rows["analog"] = np.arange(len(values)) + 1, 1e6 * seconds, np.round(values / steps)
    rows["status"] = sum((seconds >= rise) << bit for bit, rise in enumerate(status.values()))
    rows.tofile(path.with_suffix(".dat"))


def fill(folder: Path) -> None:
    """64 records in turn: a quarter with an open switch, a fifth with a trip, and a third with a disturbance."""
    times = {"duration": SECONDS, "disturbance_interval": SECONDS, "earliest_onset": 0.9, "latest_onset": 1.1}
    mix = {"labels": ("normal",) * 6 + ARM_LABELS[::3], "records_per_class": 8, "trip_share": 0.2}
    data = hj.Station.load(STATION).simulate(seed=3000, **times, **mix, **RECORDER, **CONTROL)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(RECORDS):
        facts, start = (
            data.meta.iloc[number % len(data)],
            datetime.datetime(2026, 1, 1) + datetime.timedelta(hours=17.3 * number),
        )
        status = {"Valves blocked": facts["block_time"], "AC breaker open": facts["opening_time"]}
        write_comtrade(folder / f"{number:03}.cfg", data, data.signals[number % len(data)], status, start, 1.0)


def timed(files: list[Path], pages: str) -> str:
    with tempfile.TemporaryDirectory() as report:
        command = [
            "-m",
            "hvdc_jax.experiments.diagnose",
            f"--station={STATION}",
            f"--report={report}",
            f"--pages={pages}",
        ]
        started = time.perf_counter()
        _, failure, usage = os.wait4(
            subprocess.Popen([sys.executable, *command, *files], stdout=subprocess.DEVNULL).pid, 0
        )
        seconds, size = time.perf_counter() - started, sum(file.stat().st_size for file in Path(report).iterdir())
    assert not failure
    return (
        f"{len(files)} records, pages {pages}: {seconds:.1f} s, {SECONDS * len(files) / seconds:.1f} times real time,"
        f" {usage.ru_utime + usage.ru_stime:.0f} core-s, peak {usage.ru_maxrss / 1e3:.0f} MB, files {size / 1e6:.1f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", nargs="*", default=["64:none", "500:none", "64:all", "500:all"])
    flags = parser.parse_args()
    if not any(flags.folder.glob("*")):
        fill(flags.folder)
    for count, pages in (run.split(":") for run in flags.runs):
        print(timed(sorted(flags.folder.glob("*.cfg"))[: int(count)], pages), flush=True)


if __name__ == "__main__":
    main()
