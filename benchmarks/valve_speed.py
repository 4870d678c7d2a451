"""A valve of 400 sub-modules an arm: simulating it beside pulsim, and diagnosing its 4,800 channels at 10 kHz.

Both simulators take one step in each control period of 50 us, and sort the capacitors in each. pulsim gets a process on
every core and one healthy terminal in open loop. The command's start-up and its reading of the file are on the clock.
"""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import hvdc_jax as hj
from benchmarks.measure import Options, Row, measured
from benchmarks.mmc_simulation import time_pulsim
from hvdc_jax.plants.mmc.frames import TERMINALS
from hvdc_jax.plants.mmc.scenario import PaperScenario

_STATION, _PERIOD, _SECONDS, _RATE = "inelfe_like", 50e-6, 1.0, 10_000
_TIMING = {"step": _PERIOD, "sample_interval": 1 / _RATE, "duration": _SECONDS}


def simulation(options: Options) -> Iterator[Row]:
    paper = PaperScenario()
    control = dataclasses.replace(paper.control, period=_PERIOD)
    peer = dataclasses.replace(paper, circuit=paper.circuit.with_submodules(400), control=control, **_TIMING)
    cost, theirs = time_pulsim(peer, runs_per_core=1 if options.short else 3)
    same = {
        "least_power": 0.5,
        "most_power": 0.5,
        "most_reactive_power": 0.0,
        "disturbed_share": 0.0,
        "settling_time": 0.01,
    }
    for state in "compiling", "compiled":
        with measured() as usage:
            data = hj.simulate(
                "mmc_field", submodules=400, records_per_class=4, control={"period": _PERIOD}, **_TIMING, **same
            )
        ours = float(np.sqrt(np.mean(data.signals[data.labels == data.healthy, :, 0] ** 2)))
        check, seconds = f"Ia {ours:.2f} kA RMS, peer {theirs:.2f}", cost * len(data) * len(TERMINALS) * _SECONDS
        yield Row(f"28 links of 400, {state}", usage, "pulsim", seconds, 10, abs(ours / theirs - 1) < 0.1, check)


def diagnosis() -> Iterator[Row]:
    station, own = (
        hj.Station.load(_STATION),
        {"labels": "b_lower", "fault_kinds": "open_switch", "multiple_fault_share": 0},
    )
    data = station.simulate("mmc_valve", records_per_class=1, duration=_SECONDS, **own)
    (values,), number = data.signals, data.meta["submodule"][0]
    monitor = hj.Monitor(station.model(), _RATE, channels=data.channels)
    monitor.step(monitor.start(), values[:1000])
    for milliseconds in 100, 10, 1:
        with measured() as usage:
            state, named = monitor.start(), []
            for chunk in np.split(values[:-1], round(1e3 * _SECONDS / milliseconds)):
                state, alarms = monitor.step(state, chunk)
                named += [alarm.submodule for alarm in alarms]
        yield Row(f"valve step, {milliseconds} ms chunks", usage, "real time", _SECONDS, 1, number in named, f"{named}")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "valve.npz"), values=values, channels=data.channels, units=data.units, fs=_RATE)
        command = [sys.executable, "-m", "hvdc_jax.experiments.diagnose", f"--station={_STATION}", file, "--json"]
        for state in "cold", "warm":
            environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder}
            with (
                measured() as usage,
                subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as run,
            ):
                child, peak = psutil.Process(run.pid), 0  # Its own `ru_maxrss` would start from this process's.
                while run.poll() is None:
                    peak = max(peak, child.memory_info().rss)
                    time.sleep(0.02)
                line = run.stdout.read()
            usage.peak_bytes = peak
            yield Row(
                f"valve diagnose, {state}",
                usage,
                "10 s",
                10,
                1,
                f'"submodule": {number},' in line,
                f"sub-module {number}",
            )


def rows(options: Options) -> Iterator[Row]:
    yield from simulation(options)
    yield from diagnosis()
