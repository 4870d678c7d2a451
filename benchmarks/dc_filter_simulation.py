"""The DC filter simulator beside ngspice, per record: the same circuit, span and step.

Our time covers the whole data set, with compilation, RMS, sensor errors and flags. ngspice runs an evenly
spread sample of the records, one process per core, and its time covers only solving and returning waveforms.
"""

import dataclasses
import itertools
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np

from benchmarks.measure import Options, Row, measured, operations
from hvdc_jax.plants.dc_filter.faults import FAULT_POINTS
from hvdc_jax.plants.dc_filter.recorder import record
from hvdc_jax.plants.dc_filter.scenario import PaperScenario, simulate
from hvdc_jax.plants.dc_filter.transient import build_case
from hvdc_jax.runtime import usable_cores
from tests.plants import dc_filter_netlist, ngspice

TARGET = 20
_CHANNEL = "IdLH_A1"  # At this step ngspice's own error is some per cent in the harmonics, so the check is on the line.


def rows(options: Options) -> Iterator[Row]:
    paper, cores = PaperScenario(), usable_cores()
    scenario = dataclasses.replace(paper, stored_from=0.0, stored_until=paper.duration)
    with measured() as usage:
        data = simulate(scenario)
    records = list(itertools.product(scenario.operating_states(), scenario.fault_points))
    case = build_case(scenario.plant, records[0][0], FAULT_POINTS[records[0][1]], scenario.fault_resistance)
    with jax.enable_x64(True):
        usage.operations = len(data) * operations(lambda one: record(scenario.recorder(), jax.random.key(0), one), case)
    usage.traffic = data.signals.nbytes

    sample = np.linspace(0, len(records) - 1, cores * (2 if options.short else 8)).astype(int)
    settings = scenario.fault_resistance, scenario.fault_time, scenario.duration, scenario.step
    netlists = [dc_filter_netlist.netlist(scenario.plant, *records[index], *settings) for index in sample]

    def solve(netlist: str) -> float:
        """The channel's RMS over the last second."""
        with tempfile.TemporaryDirectory() as folder:
            times, vectors = ngspice.run(netlist, Path(folder), dc_filter_netlist.VECTORS)
        if not np.isclose(times[-1], scenario.duration):
            raise RuntimeError(f"ngspice stopped at {times[-1]} s.")
        ((vector, factor),) = dc_filter_netlist.CHANNELS[_CHANNEL].items()
        return factor * float(np.sqrt(np.mean(vectors[vector][times > times[-1] - 1] ** 2)))

    start = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        theirs = list(pool.map(solve, netlists))
    seconds = (time.perf_counter() - start) * len(data) / len(sample)
    ours = data.signals[sample, -round(data.sample_rate) :, data.channels.index(_CHANNEL)].mean(axis=1)
    error = float(np.abs(ours / theirs - 1).max())
    yield Row(
        f"DC filter, {len(data)} records",
        usage,
        "ngspice",
        seconds,
        TARGET,
        error < 0.02,
        f"{_CHANNEL} within {error:.1%}",
    )
