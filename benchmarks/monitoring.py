"""`monitor` against real time: nine channels at 50 kHz on one core, as arrays and as a CSV file.

The model is trained briefly, since its weights do not affect the time. The command's start-up is on the clock.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import hvdc_jax as hj
from benchmarks.measure import Options, Row, measured, operations

TARGET = 20
_RATE = 50_000


def rows(options: Options) -> Iterator[Row]:
    data = hj.simulate("mmc_field", records_per_class=9, sample_rate=_RATE, frequency_drift=0.0, disturbed_share=0.0)
    model = hj.train(data.resampled(5000), "arm_net", settings={"epochs": 4}, progress=False)
    seconds, faulty = (
        60 if options.short else 180,
        data.signals[data.meta["load"].where(data.labels != "normal").argmax()],
    )
    # A healthy cycle over and over, and then the rest of its record with the fault.
    stream = np.concatenate([np.tile(faulty[: _RATE // 50], (50 * seconds, 1)), faulty])
    watcher, framing = hj.Monitor(model, _RATE), model.rule.framing(model)
    second = np.zeros((framing.lead + framing.reach + 999 * framing.hop, 9), np.float32)
    work = seconds * operations(lambda x: model.rule.frames(model, x), second)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        cells = [",".join(f"{value:.4f}" for value in row) for row in faulty]
        with Path(folder, "stream.csv").open("w") as file:
            file.write(f"time,{','.join(data.channels)}\n")
            order = np.r_[np.arange(seconds * _RATE) % (_RATE // 50), np.arange(len(faulty))].tolist()
            file.writelines(f"{number / _RATE:.5f},{cells[row]}\n" for number, row in enumerate(order))
        _keep_to_one_core()
        found = {}
        for name, size in {"1 s chunks": _RATE, "10 ms chunks": _RATE // 100}.items():
            with measured() as usage:
                state, found[name] = watcher.start(), []
                for first in range(0, len(stream), size):
                    state, alarms = watcher.step(state, stream[first : first + size])
                    found[name] += alarms
            usage.operations, same = work, found[name] == found["1 s chunks"]
            yield Row(f"monitor, {name}", usage, "real time", seconds, TARGET, same, f"{len(found[name])} alarm(s)")
        command = [sys.executable, "-m", "hvdc_jax.experiments.monitor", "--model=model", "stream.csv"]
        with measured() as usage:
            lines = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.splitlines()
        usage.operations, usage.peak_bytes = work, np.nan
        same = [line.split()[2] for line in lines] == [alarm.label for alarm in found["1 s chunks"]]
        yield Row("monitor command, CSV", usage, "real time", seconds, TARGET, same, f"{len(lines)} alarm(s)")


def _keep_to_one_core() -> None:
    """Every thread, and the processes that they start."""
    process = psutil.Process()
    core = process.cpu_affinity()[:1]
    for task in [thread.id for thread in process.threads()] if psutil.LINUX else [process.pid]:
        psutil.Process(task).cpu_affinity(core)
